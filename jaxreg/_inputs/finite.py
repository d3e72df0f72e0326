"""Find NaN and infinity without copying the array, wherever it lies."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._inputs.convert import is_sparse
from jaxreg._inputs.faults import Columns, locate, refuse_missing
from jaxreg._runtime.arrays import Array, chunks
from jaxreg._runtime.devices import fitting, settings_for
from jaxreg._runtime.sharding import relabelled
from jaxreg._runtime.streamed import BLOCK_ENTRIES, Streamed


def check_finite(values: Array, name: str, columns: Columns = None) -> None:
    """Refuse NaN and infinity in a dense or CSR array. A tracer has no values to check."""
    if isinstance(values, jax.core.Tracer):
        return
    if isinstance(values, Streamed):
        return _check_blocks(values, name, columns)
    if isinstance(values, jax.Array) and not settings_for(values).host_arrays:
        return _check_on_device(values, name, columns)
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
            outer, inner = np.argwhere(~finite)[0] + (part.start, 0)
            index = (inner, outer) if axis else (outer, inner)
            refuse_missing(locate(name, index, columns), stored[outer, inner])


def _check_on_device(values: Array, name: str, columns: Columns) -> None:
    with fitting(values):
        values = relabelled(values)
        if np.isfinite(values.sum()):
            return
        index = []
        while values.ndim:
            faulty = ~jnp.isfinite(values).all(axis=range(1, values.ndim))
            index.append(int(faulty.argmax()))
            values = values[np.array(index[-1:])][0]  # XLA would gather the array for a slice.
        if not np.isfinite(values):
            refuse_missing(locate(name, index, columns), float(values))
