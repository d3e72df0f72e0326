"""Read the sparse arrays of `jax.experimental.sparse`."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._inputs.convert import are_integers_for_float32, as_float
from jaxreg._runtime.arrays import is_traced
from jaxreg._runtime.devices import device_of, platform_of
from jaxreg._runtime.triplets import Triplets


def is_jax_sparse(X: Any) -> bool:
    """Tell without importing the module to find out."""
    module = sys.modules.get("jax.experimental.sparse")
    return module is not None and isinstance(X, module.JAXSparse)


def read_jax_sparse(X: Any) -> Any:
    """Return `Triplets` if X is traced, and otherwise a SciPy matrix."""
    if hasattr(X, "to_bcoo"):
        X = X.to_bcoo()
    if (getattr(X, "n_sparse", 0), X.ndim) != (2, 2):
        raise ValueError(
            f"X is {X!r}, but a sparse JAX array must be a BCOO or a BCSR with two sparse axes "
            "and no others. Use `BCOO.fromdense`, `BCOO.from_scipy_sparse` or `update_layout`."
        )
    if traced := is_traced(X):
        wrapped = jnp.where(
            X.indices < 0, X.indices + np.array(X.shape, X.indices.dtype), X.indices
        )
        X = type(X)((X.data, wrapped), shape=X.shape, unique_indices=X.unique_indices)
        X = X if X.unique_indices else X.sum_duplicates(nse=X.nse, remove_zeros=False)
    xp = jnp if traced else np
    data, places = xp.asarray(X.data), xp.asarray(X.indices)
    data = as_float(data, "X", are_integers_for_float32(data))
    # JAX pads with entries whose places lie beyond the shape.
    inside = (places < np.array(X.shape)).all(axis=1)
    places = xp.where(inside[:, None], places % np.array(X.shape, places.dtype), 0)
    matrix = Triplets(xp.where(inside, data, 0), places[:, 0], places[:, 1], X.shape)
    return matrix if traced else matrix.tocsr()


def back_on_accelerator(X: Any, checked: Any) -> Any:
    """Return a checked SciPy matrix to the accelerator that X is on, if it is on one."""
    if platform_of(X.data) == "cpu":
        return checked
    with jax.core.eval_context(), jax.enable_x64(True):
        return jax.device_put(Triplets.of(checked), device_of(X.data))
