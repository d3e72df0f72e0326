"""A design whose rows are spread over several devices, and stay there."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from jaxreg._design.dense import DenseDesign, Rows
from jaxreg._runtime.arrays import Array, is_traced, pad_to
from jaxreg._runtime.parallel import add_into
from jaxreg._runtime.sharding import mesh_of, rows_for_columns

# Rows that a device multiplies at a time. The last block of a fold is filled up with others.
_BLOCK_ROWS = 8192


@jax.jit
def _kernel(X: Array, shift: Array, stretch: Array) -> Array:
    block = (rows_for_columns(X, rows=0, columns=1) - shift) * stretch
    return block @ block.T


@functools.partial(jax.jit, static_argnums=0)
def _products(size: int, X: Array, shift: Array, root: Array, *rights: Array) -> tuple[Array, ...]:
    """Let each device read only those of its rows that have weight, `size` at a time."""
    mesh = mesh_of(X)
    by_rows = PartitionSpec(mesh.axis_names)

    def on_device(shift: Array, X: Array, root: Array, *rights: Array) -> tuple[Array, ...]:
        order, count = jnp.argsort(root == 0, stable=True), jnp.count_nonzero(root)

        def term(at: Array) -> tuple[Array, ...]:
            places = at * size + jnp.arange(size)
            rows = order[places]
            block = (X[rows] - shift) * (root[rows] * (places < count))[:, None]
            return block.T @ block, *(right[rows].T @ block for right in rights)

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, 0))
        own = lax.fori_loop(
            0, -(-count // size), lambda at, total: add_into(total, term(at)), zeros
        )
        return lax.psum(own, mesh.axis_names)

    arrays = X, root, *(right.T for right in rights)
    padded = [pad_to(array, (len(X) + -len(X) % mesh.size, *array.shape[1:])) for array in arrays]
    specs = PartitionSpec(), *[by_rows] * len(arrays)
    shared = jax.shard_map(
        on_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )
    return shared(shift, *padded)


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
        rights = tuple(on_all_rows(one, len(one)) for one in rights)
        if (count := len(np.arange(self.shape[0])[rows])) == self.shape[0]:
            return super().products(slice(None), root, *rights)
        size = min(-(-count // mesh_of(self.X).size), _BLOCK_ROWS)
        return _products(size, self.X, self.shift, root, *rights)

    def kernel(self, stretch: Array | None = None) -> Array:
        return _kernel(self.X, self.shift, 1 if stretch is None else stretch)

    def predict(self, coef: Array, rows: Rows, features: Rows = slice(None)) -> Array:
        return super().predict(coef, slice(None), features)[:, rows]
