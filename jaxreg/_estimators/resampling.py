"""Resampling."""


def bootstrap() -> None: ...


def stability_selection() -> None: ...
