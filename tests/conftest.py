"""Fixtures that any test may use."""

import gc
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from jaxreg._devices import SETTINGS

# The least that XLA can spend on a program. JAX 0.11 refuses the last of these options.
QUICK_COMPILER = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
}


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


@pytest.fixture(autouse=True)
def _quick_compilation(request, monkeypatch):
    """Compile traced code without optimising it, which takes a sixth of the time on JAX 0.10.

    The estimators' programs bring options of their own, and are compiled as they are for users.
    So is everything in a test marked `optimised`, in a new process, or on a later JAX.
    """
    if jax.__version_info__ >= (0, 11) or request.node.get_closest_marker("optimised"):
        return
    # JAX's public setting, XLA_FLAGS, holds for a whole process.
    original = jax._src.compiler.get_compile_options

    def quick(*args, env_options_overrides=None, **kwargs):
        options = env_options_overrides or dict(QUICK_COMPILER)
        return original(*args, env_options_overrides=options, **kwargs)

    monkeypatch.setattr(jax._src.compiler, "get_compile_options", quick)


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
def use_settings(monkeypatch):
    """Return a function that gives the CPU the settings of a platform, with changes."""

    def use(platform="cpu", **changes):
        monkeypatch.setitem(SETTINGS, "cpu", SETTINGS[platform]._replace(**changes))

    return use
