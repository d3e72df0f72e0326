"""The progress bar."""

import io
import time

import pytest

from jaxreg import LassoCV
from jaxreg._runtime import progress as _progress
from tests.support import regression


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, delay, **parameters):
    """Return what a fit writes, when its scorer is slow enough for a bar to be drawn."""
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(_progress, "_DELAY", delay)
    monkeypatch.setattr(_progress, "_INTERVAL", 0.001)
    wait = 20 if delay == 0 and parameters.pop("expected", False) else 0.05

    def scorer(*_):
        deadline = time.monotonic() + wait
        while "6/6" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.005)
        return 0.0

    LassoCV(alphas=2, cv=2, scoring=scorer, **parameters).fit(*regression())
    return stream.getvalue()


@pytest.mark.parametrize(("stream", "progress"), [(Terminal, "auto"), (io.StringIO, True)])
def test_a_long_fit_counts_its_models(monkeypatch, stream, progress):
    assert "6/6" in shown(monkeypatch, stream(), 0, progress=progress, expected=True)


def test_a_fit_on_a_gpu_counts_its_models(monkeypatch, shrink, use_device):
    shrink(least_resident=0)
    use_device("gpu")
    assert "6/6" in shown(monkeypatch, Terminal(), 0, expected=True)


@pytest.mark.parametrize(
    ("stream", "delay", "progress"),
    [(io.StringIO, 0, "auto"), (Terminal, 0, False), (Terminal, 1000, "auto")],
    ids=["redirected", "switched off", "quick"],
)
def test_nothing_is_printed(monkeypatch, stream, delay, progress):
    assert shown(monkeypatch, stream(), delay, progress=progress) == ""


@pytest.mark.parametrize(("total", "done"), [(0, 0), (0, 1), (6, 0)], ids=["one", "done", "many"])
def test_with_nothing_to_count_only_the_time_is_shown(monkeypatch, total, done):
    monkeypatch.setattr("sys.stderr", stream := Terminal())
    monkeypatch.setattr(_progress, "_DELAY", 0)
    monkeypatch.setattr(_progress, "_INTERVAL", 0.001)
    with _progress.progress_bar("auto"):
        _progress.expect(total)
        _progress.advance(done)
        frames, deadline = stream.getvalue().count("jaxreg") + 2, time.monotonic() + 20
        while stream.getvalue().count("jaxreg") < frames and time.monotonic() < deadline:
            time.sleep(0.005)
    assert "jaxreg: fitting [00:" in stream.getvalue()
    assert "models" not in stream.getvalue()
