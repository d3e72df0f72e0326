"""Putting a data set where it will be fitted."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._arrays import Array
from jaxreg._devices import Settings
from jaxreg._problem.design import Data, make_design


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
    xp = np if settings.host_arrays and not traced else jnp
    dtype = jax.dtypes.canonicalize_dtype(settings.precise_dtype)
    # Nothing wider than the precise dtype may reach a device, which may not have it.
    X, y = (xp.asarray(a, dtype if a.dtype.itemsize > dtype.itemsize else None) for a in (X, y))
    weight = xp.ones(len(y), dtype) if weight is None else xp.asarray(weight, dtype)
    offset = None if offset is None else xp.asarray(offset, dtype)
    design = make_design(X, weight, fit_intercept)
    return Data(design, y.reshape(len(y), -1).T, weight, fit_intercept, offset)
