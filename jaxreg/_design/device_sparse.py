"""The design matrix of a sparse X under a trace or on an accelerator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._design.dense import ALL, Rows
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.record import Record
from jaxreg._runtime.triplets import Triplets


def _along_last_axis(matrix: Triplets, vectors: Array) -> Array:
    flat = vectors.reshape(-1, vectors.shape[-1])
    return (matrix @ flat.T).T.reshape(*vectors.shape[:-1], matrix.shape[0])


class DeviceCentred(Record):
    """The matrix `matrix - mean`, (rows, features), with the products of `Centred`."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`

    matrix: Triplets
    mean: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def size(self) -> int:
        return len(self.matrix.data) + len(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, position: tuple[slice, Array]) -> DeviceCentred:
        """Return `self[:, features]`."""
        _, features = position
        return DeviceCentred(self.matrix.take(features), self.mean[features])

    def astype(self, dtype: type) -> DeviceCentred:
        matrix = self.matrix.with_entries(self.matrix.data.astype(dtype))
        return DeviceCentred(matrix, self.mean.astype(dtype))

    def after_constant(self, value: float) -> DeviceCentred:
        """Put a constant column in front: an empty one, less a mean."""
        matrix, (n_rows, n_features) = self.matrix, self.shape
        matrix = Triplets(matrix.data, matrix.rows, matrix.columns + 1, (n_rows, n_features + 1))
        return DeviceCentred(matrix, jnp.pad(self.mean, (1, 0), constant_values=-value))

    def predict(self, coef: Array) -> Array:
        return _along_last_axis(self.matrix, coef) - (coef @ self.mean)[..., None]

    def __rmatmul__(self, weights: Array) -> Array:
        products = _along_last_axis(self.matrix.T, weights)
        return products - weights.sum(axis=-1, keepdims=True) * self.mean

    def squares(self, weights: Array) -> Array:
        """Return `weights @ self**2`."""
        data, mean = self.matrix.data, self.mean
        gained = self.matrix.with_entries(data * (data - 2 * mean[self.matrix.columns]))
        return weights @ DeviceCentred(gained, -(mean**2))


class DeviceSparseDesign:
    """The matrix `X - shift`. No Gram matrix, kernel or working set is ever formed of it."""

    dense_entries: float = 0
    prefers_products = True
    is_streamed, needs_copy = False, True
    # Nothing asks these of a design that prefers products, and so it lacks them.
    products: Any
    kernel: Any
    row_blocks: Any

    def __init__(self, X: Triplets, shift: Array) -> None:
        self.X, self.shift, self.shape = X, shift, X.shape
        self.copy_bytes = len(X.data) * shift.dtype.itemsize

    def _is_full(self) -> Array:
        X = self.X
        return jax.ops.segment_sum(1 * (X.data != 0), X.columns, X.shape[1]) == X.shape[0]

    @property
    def columns(self) -> DeviceCentred:
        """A column without zeros may have any mean, so its shift comes off its entries."""
        X, exact = self.X, self.shift * self._is_full()
        data = X.data - exact[X.columns] * (X.data != 0)
        return DeviceCentred(X.with_entries(data), self.shift - exact)

    def sample(self, rows: Array) -> Array:
        return _along_last_axis(self.X.T, jax.nn.one_hot(rows, self.shape[0], dtype=self.X.dtype))

    def shifted(self, shift: Array, weight: Array, rows: Rows) -> DeviceSparseDesign:
        return DeviceSparseDesign(self.X, shift * self._is_full())

    def rows(self, rows: Rows = ALL, features: Rows = ALL) -> Array:
        if not len(features := np.arange(self.shape[1])[features]):
            return jnp.zeros((self.shape[0], 0), self.shift.dtype)[rows]
        return self.X.take(features).toarray()[rows] - self.shift[features]

    def largest(self, features: Rows) -> Array:
        X = self.columns.matrix
        return jnp.maximum(jax.ops.segment_max(abs(X.data), X.columns, X.shape[1]), 0)[features]

    def column_moments(self, share: Array) -> tuple[Array, Array]:
        return self.combine_rows(share), self.columns.squares(share)

    def combine_rows(self, weights: Array) -> Array:
        return weights @ self.columns

    def predict(self, coef: Array, rows: Rows, features: Rows = ALL) -> Array:
        return self.columns.predict(coef)[:, rows]

    def standardised(self, mean: Array, per_scale: Array, first: bool) -> DeviceCentred:
        matrix, rest = self.columns.matrix, self.columns.mean
        matrix = matrix.with_entries(matrix.data * per_scale[matrix.columns])
        return DeviceCentred(matrix, (rest + mean) * per_scale).after_constant(float(first))
