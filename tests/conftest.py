"""Fixtures that any test may use."""

import contextlib
import gc
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from jaxreg._runtime import devices
from jaxreg._runtime.devices import SETTINGS
from jaxreg.testing import as_device


def pytest_collection_modifyitems(items):
    """Start with the longest tests, which would leave the other workers idle if they came last."""
    items.sort(key=lambda item: item.path.name != "test_sharding.py")


@pytest.fixture(scope="session", autouse=True)
def _few_full_collections():
    """Keep the garbage collector from walking JAX's large caches again and again."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Keep the BLAS threads of parallel test workers from competing for cores."""
    import scipy.linalg  # noqa: F401  (It loads a second BLAS.)

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def _quick_compilation():
    """Compile without optimising, since most tests run a program only once."""
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def optimised():
    """Compile as for users, whose sums are reordered and so round differently."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def load():
    """Return a reader of the real data sets."""
    if not (folder := os.environ.get("JAXREG_DATA")):
        pytest.skip("JAXREG_DATA is not set")
    return lambda name: dict(np.load(Path(folder, f"{name}.npz"), allow_pickle=False))


@pytest.fixture
def use_device(monkeypatch):
    """Return a function that enters `as_device`. Small ridge fits then run as large ones."""
    monkeypatch.setattr(devices, "_LEAST_DIRECT_FLOPS", 0)
    with contextlib.ExitStack() as scopes:
        yield lambda platform: scopes.enter_context(as_device(platform))


@pytest.fixture
def shrink(monkeypatch):
    """Return a function that lowers limits on every device, so that small data is cut up."""

    def lower(**limits):
        for platform, settings in SETTINGS.items():
            monkeypatch.setitem(SETTINGS, platform, settings._replace(**limits))

    return lower
