"""Putting a data set where it will be fitted."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._arrays import Array, is_csr
from jaxreg._devices import Settings
from jaxreg._problem.design import Data, make_design
from jaxreg._problem.magnitudes import check_columns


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
    if traced and is_csr(X):
        raise TypeError(
            "X is sparse, which cannot be traced. Call this outside jit, vmap and grad, or pass "
            "`X.toarray()`."
        )
    xp = np if settings.host_arrays and not traced else jnp
    dtype = jax.dtypes.canonicalize_dtype(settings.precise_dtype)

    def placed(array: Array) -> Array:
        # Nothing wider than the precise dtype may reach a device, which may not have it.
        return xp.asarray(array, dtype if array.dtype.itemsize > dtype.itemsize else None)

    X, y = X if is_csr(X) else placed(X), placed(y).reshape(len(y), -1)
    check_columns("y", y, dtype)
    weight = xp.ones(len(y), dtype) if weight is None else xp.asarray(weight, dtype)
    offset = None if offset is None else xp.asarray(offset, dtype)
    design = make_design(X, weight, fit_intercept)
    return Data(design, y.T, weight, fit_intercept, offset)
