"""Read arrays of any library as floats."""

import sys
from typing import Any

import jax
import numpy as np

from jaxreg._inputs.faults import is_missing, locate, refuse_missing, refuse_type
from jaxreg._runtime.arrays import Array, is_traced
from jaxreg._runtime.devices import settings_for
from jaxreg._runtime.sharding import readable

# DLPack's devices whose memory NumPy reads in place: the CPU, and what CUDA and ROCm have pinned.
_DLPACK_HOSTS = (1, 3, 11)


def is_sparse(data: Any) -> bool:
    """Tell whether `data` is a SciPy sparse matrix, without importing SciPy to find out."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def as_array(data: Any, name: str) -> Array:
    """Return a plain NumPy or JAX array of any dtype, sharing memory where possible."""
    if type(data) is np.ndarray or isinstance(data, jax.Array):
        data = _in_device_memory(data)
        return data if name == "X" else readable(data)
    if isinstance(data, np.ndarray):
        if np.ma.is_masked(data):
            where = locate(name, np.argwhere(np.ma.getmaskarray(data))[0])
            raise ValueError(f"{where} is masked. Fill in the masked values or drop their rows.")
    elif is_sparse(data):
        raise ValueError(f"{name} is sparse, which only X may be. Pass `{name}.toarray()`.")
    elif hasattr(data, "__dlpack__") and hasattr(data, "dtype"):
        if data.__dlpack_device__()[0] in _DLPACK_HOSTS and "bfloat16" not in str(data.dtype):
            return np.from_dlpack(data)
        with jax.enable_x64(True):  # or JAX would round float64 on the way in
            return _in_device_memory(jax.numpy.from_dlpack(data))
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not an array. Give all its rows the same length.") from error


def _in_device_memory(array: Array) -> Array:
    """Bring back a JAX array that was offloaded to the host, where it could meet no other."""
    if isinstance(array, jax.core.Tracer):
        offloaded = jax.typeof(array).memory_space is jax.memory.Space.Host
        return jax.device_put(array, jax.memory.Space.Device) if offloaded else array
    if not isinstance(array, jax.Array) or array.sharding.memory_kind in (None, "device"):
        return array
    with jax.core.eval_context(), jax.enable_x64(True):
        return jax.device_put(array, array.sharding.with_memory_kind("device"))


def is_single(dtype: np.dtype) -> bool:
    """Tell whether a dtype is a float that float32 can hold."""
    return dtype.itemsize <= 4 and jax.dtypes.issubdtype(dtype, np.floating)


def are_integers_for_float32(values: Array) -> bool:
    """Tell whether these are integers that float32 holds exactly, for a device without float64."""
    if values.dtype.kind not in "biu" or settings_for(values).precise_dtype is np.float64:
        return False
    if values.dtype.itemsize <= 2 or is_traced(values) or not values.size:
        return True
    return max(-int(values.min()), int(values.max())) <= 2**24


def as_float(values: Array, name: str, single: bool = False) -> Array:
    """Keep float32 and float64. Narrower floats become float32, and the rest too if `single`."""
    dtype = values.dtype
    if dtype == np.float64 or dtype == np.float32:
        return values
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {name} is {dtype}. Pass real and imaginary parts apart."
        )
    if dtype.kind in "mM" or dtype.names:
        refuse_type(name, dtype)
    if single or is_single(dtype):
        return values.astype(np.float32)
    try:
        return values.astype(float)  # in JAX, the widest float of the current mode
    except TypeError, ValueError:
        for index, entry in np.ndenumerate(values):
            _check_number(entry, name, index)
        raise


def _check_number(entry: Any, name: str, index: tuple[int, ...]) -> None:
    try:
        float(entry)
    except (TypeError, ValueError) as error:
        where = locate(name, index)
        if isinstance(entry, str | bytes):
            refuse_type(where, f"text ({str(entry)!r})")
        if isinstance(entry, complex):
            refuse_type(where, "complex data")
        if np.ndim(entry) == 0 and is_missing(entry):
            refuse_missing(where)
        raise TypeError(f"{where} is not a number: {error}") from None
