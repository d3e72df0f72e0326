"""Putting a data set where it will be fitted."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._design.data import Data, make_design
from jaxreg._design.magnitudes import check_columns
from jaxreg._runtime.arrays import Array, is_csr, is_traced
from jaxreg._runtime.devices import Settings, device_of
from jaxreg._runtime.resident import Resident, accelerator
from jaxreg._runtime.sharding import is_sharded, mesh_of, relabelled, replicated, to_host
from jaxreg._runtime.streamed import Streamed
from jaxreg._runtime.triplets import Triplets

# On a device, a sparse X of up to this many entries is made dense, which opens every solver to it.
_SMALL_SPARSE = 2**23


def _moved(array: Array, traced: bool) -> Array:
    """Bring a JAX array to the device or mesh of the fit, with its sharding if it lies there."""
    if not isinstance(array, jax.Array) or is_traced(array):
        return array
    if traced:  # A program that only closes over a sharded array would run on one device.
        sharding = array.sharding
        return jax.lax.with_sharding_constraint(array, sharding) if is_sharded(array) else array
    if (mesh := jax.sharding.get_mesh()).empty:
        return jax.device_put(array, device_of())
    array = relabelled(array)
    return array if mesh_of(array) == mesh else replicated(array, mesh)


def place(
    X: Array,
    y: Array,
    weight: Array | None,
    fit_intercept: bool,
    settings: Settings,
    offset: Array | None = None,
    traced: bool = False,
) -> Data:
    """Return the data as host arrays on a CPU, and as JAX arrays elsewhere and under a trace.

    y is (rows,) or (rows, targets). A JAX array on the CPU is viewed, not copied.
    """
    if X.dtype == np.float64 and settings.precise_dtype is not np.float64:
        raise ValueError(
            "X is float64, which a TPU does not have. Pass `X.astype('float32')`, or fit a NumPy X "
            "on the CPU, inside `with jax.default_device('cpu'):`."
        )
    xp = np if settings.host_arrays and not traced else jnp
    dtype = jax.dtypes.canonicalize_dtype(settings.precise_dtype)

    def placed(array: Array) -> Array:
        # Nothing wider than the precise dtype may reach a device, which may not have it.
        array = to_host(array) if xp is np else _moved(array, traced)
        return xp.asarray(array, dtype if array.dtype.itemsize > dtype.itemsize else None)

    if xp is np and accelerator.value is not None and X.size >= (settings.least_resident or 0):
        stored = X.sendable(X.stored) if isinstance(X, Streamed) else X
        X = Resident(jax.device_put(stored, accelerator.value), X.dtype)
    elif isinstance(X, Streamed):
        if xp is jnp:  # It fits on the device, and is converted there.
            X = placed(X.sendable(X.stored)).astype(
                min(X.dtype, dtype, key=lambda kind: kind.itemsize)
            )
    elif isinstance(X, Triplets):
        X = jax.tree.map(placed, X)
        X = jax.lax.optimization_barrier(X) if traced else X
        X = X.toarray() if math.prod(X.shape) <= _SMALL_SPARSE else X
    elif not is_csr(X):
        X = placed(X)
    y = placed(y).reshape(len(y), -1)
    check_columns("y", y, dtype)
    weight = xp.ones(len(y), dtype) if weight is None else xp.asarray(weight, dtype)
    if traced:  # XLA would sum known weights as it compiles, which takes seconds on tall data.
        weight = jax.lax.optimization_barrier(weight)
    offset = None if offset is None else xp.asarray(offset, dtype).T
    return Data(make_design(X, weight, fit_intercept), y.T, weight, fit_intercept, offset)
