"""A progress bar for long fits. The fit only counts, and a thread of its own draws."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

lazy from tqdm import tqdm

# Seconds before a bar appears, and between its updates.
_DELAY, _INTERVAL = 2.0, 0.2
# Shown while there is nothing to count: in a fit of one model, and before the first of many.
_CLOCK_ALONE = "{desc}: fitting [{elapsed}]"


@dataclass
class _Tally:
    done: int = 0
    total: int = 0

    @property
    def bar_format(self) -> str | None:
        return None if self.done and self.total else _CLOCK_ALONE


_TALLY: ContextVar[_Tally | None] = ContextVar("tally", default=None)


def expect(n_models: int) -> None:
    """Say how many models the running fit will solve."""
    if tally := _TALLY.get():
        tally.total = n_models


def advance(n_models: int) -> None:
    """Count more models as solved."""
    if tally := _TALLY.get():
        tally.done += n_models


def reach(n_models: int) -> None:
    """Count at least this many models as solved, where a solver has not counted them itself."""
    if tally := _TALLY.get():
        tally.done = max(tally.done, n_models)


@contextlib.contextmanager
def counted_as(n_models: int) -> Iterator[None]:
    """Count the body as so many models, whatever the fits inside it count."""
    token = _TALLY.set(None)
    try:
        yield
    finally:
        _TALLY.reset(token)
    advance(n_models)


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _draw(tally: _Tally, ended: threading.Event) -> None:
    if ended.wait(_DELAY):
        return
    with tqdm(
        desc="jaxreg",
        total=tally.total,
        initial=min(tally.done, tally.total),
        unit=" models",
        bar_format=tally.bar_format,
        leave=False,
    ) as bar:
        while not ended.wait(_INTERVAL):
            bar.bar_format = tally.bar_format
            bar.total, bar.n = tally.total, min(tally.done, tally.total)
            bar.refresh()


@contextlib.contextmanager
def progress_bar(progress: bool | str) -> Iterator[None]:
    """Show a bar once the body has run for a while. "auto" shows it in terminals and notebooks."""
    if not (_is_watched() if progress == "auto" else progress):
        yield
        return
    tally, ended = _Tally(), threading.Event()
    drawer = threading.Thread(target=_draw, args=(tally, ended), daemon=True)
    token = _TALLY.set(tally)
    drawer.start()
    try:
        yield
    finally:
        _TALLY.reset(token)
        ended.set()
        drawer.join()
