"""A sparse matrix that JAX can trace, differentiate and multiply on any device."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy from scipy.sparse import coo_array

from jaxreg._runtime.arrays import Array, chunks, is_traced, pad_to
from jaxreg._runtime.record import Record

# Entries that are multiplied at a time. That bounds memory, and the rounding of long sums.
_BLOCK_ENTRIES = 2**16


class Triplets(Record):
    """Entries with their rows and columns. Only zeros may share a place with another entry."""

    static_fields = ("shape",)

    data: Array
    rows: Array
    columns: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Any) -> Triplets:
        """Read a canonical SciPy matrix."""
        matrix = matrix.tocoo()
        return cls(matrix.data, matrix.row, matrix.col, matrix.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def T(self) -> Triplets:
        return Triplets(self.data, self.columns, self.rows, self.shape[::-1])

    def with_entries(self, data: Array) -> Triplets:
        return copy.replace(self, data=data)

    def take(self, columns: Array) -> Triplets:
        """Keep these distinct columns."""
        places = jnp.full(self.shape[1], -1).at[columns].set(np.arange(len(columns)))[self.columns]
        data, shape = jnp.where(places < 0, 0, self.data), (self.shape[0], len(columns))
        return Triplets(data, self.rows, jnp.maximum(places, 0), shape)

    def toarray(self) -> Array:
        return jnp.zeros(self.shape, self.dtype).at[self.rows, self.columns].add(self.data)

    def tocsr(self) -> Any:
        data, *places = jax.device_get((self.data, self.rows, self.columns))
        return coo_array((data, tuple(places)), shape=self.shape).tocsr()

    @jax.jit
    def __matmul__(self, right: Array) -> Array:
        vectors, n_rows = right.reshape(len(right), -1), self.shape[0]
        count = len(chunks(len(self.data), max(_BLOCK_ENTRIES, n_rows)))
        size = -(-len(self.data) // count)

        def add_block(total: Array, block: list[Array]) -> tuple[Array, None]:
            data, rows, columns = block
            return total + jax.ops.segment_sum(data[:, None] * vectors[columns], rows, n_rows), None

        blocks = [pad_to(a, (count * size,)).reshape(count, size) for a in jax.tree.leaves(self)]
        zeros = jnp.zeros((n_rows, vectors.shape[1]), jnp.result_type(self.data, vectors))
        return jax.lax.scan(add_block, zeros, blocks)[0].reshape(n_rows, *right.shape[1:])


def known_as_scipy(X: Any) -> Any:
    """Bring `Triplets` that are not traced to the host. Any other X is left as it is."""
    return X.tocsr() if isinstance(X, Triplets) and not is_traced(X) else X
