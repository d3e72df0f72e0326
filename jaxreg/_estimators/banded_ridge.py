"""Banded ridge."""


class BandedRidgeCV: ...
