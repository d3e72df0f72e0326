"""Read arrays of any library as floats, and find the entry at fault when that fails."""

import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import numpy as np

from jaxreg._arrays import Array, chunks
from jaxreg._devices import first_not_finite, settings_for
from jaxreg._sharding import readable
from jaxreg._streamed import BLOCK_ENTRIES, Streamed

_DLPACK_CPU = 1

Columns = Sequence[Any] | None


def is_sparse(data: Any) -> bool:
    """Tell whether `data` is a SciPy sparse matrix, without importing SciPy to find out."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def as_array(data: Any, name: str) -> Array:
    """Return a plain NumPy or JAX array of any dtype, sharing memory where possible."""
    if type(data) is np.ndarray or isinstance(data, jax.Array):
        return data if name == "X" else readable(data)
    if isinstance(data, np.ndarray):
        if np.ma.is_masked(data):
            where = locate(name, np.argwhere(np.ma.getmaskarray(data))[0])
            raise ValueError(f"{where} is masked. Fill in the masked values or drop their rows.")
    elif is_sparse(data):
        raise ValueError(f"{name} is sparse, which only X may be. Pass `{name}.toarray()`.")
    elif hasattr(data, "__dlpack__") and hasattr(data, "dtype"):
        if data.__dlpack_device__()[0] == _DLPACK_CPU and "bfloat16" not in str(data.dtype):
            return np.from_dlpack(data)
        with jax.enable_x64(True):  # or JAX would round float64 on the way in
            return jax.numpy.from_dlpack(data)
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not an array. Give all its rows the same length.") from error


def is_single(dtype: np.dtype) -> bool:
    """Tell whether a dtype is a float that float32 can hold."""
    return dtype.itemsize <= 4 and jax.dtypes.issubdtype(dtype, np.floating)


def as_float(values: Array, name: str) -> Array:
    """Keep float32 and float64, widen narrower floats to float32, and make the rest float64."""
    dtype = values.dtype
    if dtype == np.float64 or dtype == np.float32:
        return values
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {name} is {dtype}. Pass real and imaginary parts apart."
        )
    if dtype.kind in "mM" or dtype.names:
        refuse_type(name, dtype)
    if is_single(dtype):
        return values.astype(np.float32)
    try:
        return values.astype(float)  # in JAX, the widest float of the current mode
    except (TypeError, ValueError):
        for index, entry in np.ndenumerate(values):
            _check_number(entry, name, index)
        raise


def check_finite(values: Array, name: str, columns: Columns = None) -> None:
    """Refuse NaN and infinity in a dense or CSR array. A tracer has no values to check."""
    if isinstance(values, jax.core.Tracer):
        return
    if isinstance(values, Streamed):
        return _check_blocks(values, name, columns)
    if isinstance(values, jax.Array) and not settings_for(values).host_arrays:
        if (found := first_not_finite(values)) is not None:
            refuse_missing(locate(name, found[0], columns), found[1])
        return
    sparse = is_sparse(values)
    entries = values.data if sparse else np.asarray(values)
    # A sum takes one pass and no memory. It can overflow, so only the search below convicts.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(entries.sum()) or (finite := np.isfinite(entries)).all():
            return
    first = np.unravel_index(finite.argmin(), finite.shape)
    index = [axis[first] for axis in values.tocoo().coords] if sparse else first
    refuse_missing(locate(name, index, columns), entries[first])


def _check_blocks(values: Streamed, name: str, columns: Columns) -> None:
    if values.stored.dtype.kind in "biu":
        return
    # Blocks follow the order in memory, so that a file is read once from start to end.
    axis = int(np.argmax(np.abs(values.stored.strides)))
    stored = values.stored.swapaxes(0, axis)
    for part in chunks(len(stored), BLOCK_ENTRIES // stored.shape[1]):
        if not (finite := np.isfinite(stored[part])).all():
            line, place = np.argwhere(~finite)[0] + (part.start, 0)
            index = (place, line) if axis else (line, place)
            refuse_missing(locate(name, index, columns), stored[line, place])


def locate(name: str, index: Any, columns: Columns = None) -> str:
    """Describe one entry, such as "X, column 'age', row 3,"."""
    if len(index) == 2:
        name += f", column {columns[index[1]]!r}" if columns else f", column {index[1]}"
    return f"{name}, row {index[0]}," if len(index) else name


def is_missing(entry: Any) -> bool:
    """Recognise None, NaN, and pandas' NA and NaT."""
    return entry is None or type(entry).__name__ == "NAType" or entry != entry


def refuse_missing(where: str, entry: Any = None) -> NoReturn:
    fault = "NaN or a missing value" if is_missing(entry) else "infinity"
    raise ValueError(f"{where} contains {fault}. Replace such values or drop their rows.")


def refuse_type(where: str, found: Any) -> NoReturn:
    raise ValueError(f"{where} holds {found}, not real numbers. Encode it as numbers or drop it.")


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
