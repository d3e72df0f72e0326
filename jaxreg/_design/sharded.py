"""A design whose rows are spread over several devices, and stay there."""

import math

import jax
import jax.numpy as jnp

from jaxreg._design.dense import DenseDesign, Rows
from jaxreg._runtime.arrays import Array, is_traced
from jaxreg._runtime.sharding import rows_for_columns


@jax.jit
def _kernel(X: Array, shift: Array, stretch: Array) -> Array:
    block = (rows_for_columns(X, rows=0, columns=1) - shift) * stretch
    return block @ block.T


class ShardedDesign(DenseDesign):
    """XLA gathers an array to slice across its shards, so rows are chosen by weights of zero."""

    def __init__(self, X: Array, shift: Array) -> None:
        super().__init__(X, shift)
        if not is_traced(X):  # Memory is counted for one device.
            self.copy_bytes = math.prod(X.sharding.shard_shape(X.shape)) * shift.dtype.itemsize

    def products(self, rows: Rows, root: Array | None, *rights: Array) -> tuple[Array, ...]:
        def on_all_rows(values: Array, *lead: int) -> Array:
            return jnp.zeros((*lead, self.shape[0]), self.shift.dtype).at[..., rows].set(values)

        root = on_all_rows(1 if root is None else root)
        return super().products(slice(None), root, *(on_all_rows(one, len(one)) for one in rights))

    def kernel(self, stretch: Array | None = None) -> Array:
        return _kernel(self.X, self.shift, 1 if stretch is None else stretch)

    def predict(self, coef: Array, rows: Rows, features: Rows = slice(None)) -> Array:
        return super().predict(coef, slice(None), features)[:, rows]
