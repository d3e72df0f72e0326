"""What differs between kinds of device, and the scope in which a fit runs."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._arrays import Array, is_csr
from jaxreg._parallel import host_threads


class Settings(NamedTuple):
    """The tuning of one kind of device."""

    # Whether paths run on host arrays, with working sets that follow the data, or as one program.
    host_arrays: bool
    # Alphas solved together. Wider blocks make better products and worse warm starts.
    block_width: int
    # The dtype of the inner iterations, which only compute corrections to a precise point.
    working_dtype: type
    # The dtype of Gram matrices, gradients and certificates.
    precise_dtype: type
    # Bytes that one chunk of folds or targets may take.
    chunk_bytes: int


SETTINGS = {
    "cpu": Settings(True, 16, np.float32, np.float64, 2**30),
    "gpu": Settings(False, 50, np.float32, np.float64, 2**33),
    "tpu": Settings(False, 50, np.float32, np.float32, 2**32),
}


def device_of(array: Any = None) -> Any:
    """Return the device that holds a JAX array, or else JAX's default device."""
    if isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer):
        return min(array.devices(), key=lambda device: device.id)
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]


def settings_for(array: Any = None) -> Settings:
    """Return the settings of the device that will fit this array."""
    if is_csr(array):  # SciPy multiplies it, wherever the compiled solvers run.
        return SETTINGS["cpu"]._replace(host_arrays=True, precise_dtype=np.float64)
    return SETTINGS[device_of(array).platform]


@contextlib.contextmanager
def fitting(X: Any) -> Iterator[Settings]:
    """Enter the scope of a fit outside any trace. JAX's global settings are left alone."""
    settings = settings_for(X)
    with (
        host_threads() if settings.host_arrays else contextlib.nullcontext(),
        jax.core.eval_context(),
        jax.enable_x64(True),
        jax.default_device(device_of(X)),
        jax.default_matmul_precision("highest"),
    ):
        yield settings


def like(X: Any, array: Array, dtype: Any = None) -> Array:
    """Return a result as the kind of array that X is, on its device, and by default its dtype."""
    dtype = dtype or X.dtype
    if not isinstance(X, jax.Array):
        return np.array(array, dtype)
    with jax.enable_x64(True):
        return jax.device_put(array.astype(dtype), device_of(X))
