"""Fixtures that any test may use."""

import os
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from jaxreg._devices import SETTINGS


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Keep the BLAS threads of parallel test workers from competing for cores."""
    import scipy.linalg  # noqa: F401  (It loads a second BLAS.)

    with threadpool_limits(1):
        yield


@pytest.fixture
def load():
    """Return a reader of the real data sets."""
    if not (folder := os.environ.get("JAXREG_DATA")):
        pytest.skip("JAXREG_DATA is not set")
    return lambda name: dict(np.load(Path(folder, f"{name}.npz"), allow_pickle=False))


@pytest.fixture
def use_settings(monkeypatch):
    """Return a function that gives the CPU the settings of a platform, with changes."""

    def use(platform="cpu", **changes):
        monkeypatch.setitem(SETTINGS, "cpu", SETTINGS[platform]._replace(**changes))

    return use
