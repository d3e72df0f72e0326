"""The design matrix of a sparse X under a trace or on an accelerator."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._design.dense import ALL, Rows
from jaxreg._runtime.arrays import Array, divide
from jaxreg._runtime.record import Record
from jaxreg._runtime.triplets import Triplets


def _along_last_axis(matrix: Triplets, vectors: Array) -> Array:
    flat = vectors.reshape(-1, vectors.shape[-1])
    return (matrix @ flat.T).T.reshape(*vectors.shape[:-1], matrix.shape[0])


class DeviceCentred(Record):
    """The matrix `matrix + dense - mean`, (rows, features), with the products of `Centred`."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`

    matrix: Triplets
    dense: Array  # (rows, places) columns that `matrix` lacks
    places: Array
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
        matches = self.places[:, None] == features
        dense, places = self.dense * matches.any(axis=1), matches.argmax(axis=1)
        return DeviceCentred(self.matrix.take(features), dense, places, self.mean[features])

    def toarray(self) -> Array:
        return self.matrix.toarray().at[:, self.places].add(self.dense) - self.mean

    def mapped(self, function: Callable[[Array, Array], Array], mean: Array) -> DeviceCentred:
        """Replace what is stored by `function(entries, their columns)`, which must keep zeros."""
        matrix = self.matrix.with_entries(function(self.matrix.data, self.matrix.columns))
        return DeviceCentred(matrix, function(self.dense, self.places), self.places, mean)

    def astype(self, dtype: type) -> DeviceCentred:
        return self.mapped(lambda entries, _: entries.astype(dtype), self.mean.astype(dtype))

    def after_constant(self, value: float) -> DeviceCentred:
        """Put a constant column in front: an empty one, less a mean."""
        matrix, (n_rows, n_features) = self.matrix, self.shape
        matrix = Triplets(matrix.data, matrix.rows, matrix.columns + 1, (n_rows, n_features + 1))
        mean = jnp.pad(self.mean, (1, 0), constant_values=-value)
        return DeviceCentred(matrix, self.dense, self.places + 1, mean)

    def predict(self, coef: Array) -> Array:
        stored = _along_last_axis(self.matrix, coef) + coef[..., self.places] @ self.dense.T
        return stored - (coef @ self.mean)[..., None]

    def __rmatmul__(self, weights: Array) -> Array:
        stored = _along_last_axis(self.matrix.T, weights)
        stored = stored.at[..., self.places].add(weights @ self.dense)
        return stored - weights.sum(axis=-1, keepdims=True) * self.mean

    def squares(self, weights: Array) -> Array:
        """Return `weights @ self**2`."""
        mean = self.mean
        return weights @ self.mapped(lambda x, at: x * (x - 2 * mean[at]), -(mean**2))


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

    def _foremost(self, priority: Array) -> Array:
        """Choose the columns to hold dense: as many as could be a quarter full."""
        n_rows, n_features = self.shape
        return jax.lax.top_k(priority, min(4 * len(self.X.data) // n_rows + 1, n_features))[1]

    @property
    def columns(self) -> DeviceCentred:
        """A shift would cancel in a product, so the columns that have one are dense."""
        X, places = self.X, self._foremost(1.0 * (self.shift != 0))
        is_sparse = jnp.ones(X.shape[1], self.shift.dtype).at[places].set(0)
        dense = X.take(places).toarray() - self.shift[places]
        matrix = X.with_entries(X.data * is_sparse[X.columns])
        return DeviceCentred(matrix, dense, places, self.shift * is_sparse)

    def sample(self, rows: Array) -> Array:
        return _along_last_axis(self.X.T, jax.nn.one_hot(rows, self.shape[0], dtype=self.X.dtype))

    def shifted(self, shift: Array, weight: Array, rows: Rows) -> DeviceSparseDesign:
        """Keep the shifts that matter most. If more are needed than can be kept, the fit is NaN."""
        gained = abs(self.X.data - shift[self.X.columns]) - abs(shift[self.X.columns])
        distance = self.X.with_entries(gained).T @ (weight / weight.sum()) + abs(shift)
        ratio = divide(abs(shift), jnp.maximum(distance, np.finfo(shift.dtype).eps * abs(shift)))
        kept = jnp.zeros(len(shift), bool).at[self._foremost(ratio)].set(True)
        varies = self.X.with_entries(1.0 * (self.X.data != shift[self.X.columns])).T @ weight > 0
        lost = varies & (ratio > np.finfo(shift.dtype).eps ** -0.25)
        return DeviceSparseDesign(self.X, jnp.where(kept, shift, jnp.where(lost, jnp.nan, 0)))

    def rows(self, rows: Rows = ALL, features: Rows = ALL) -> Array:
        if not len(features := np.arange(self.shape[1])[features]):
            return jnp.zeros((self.shape[0], 0), self.shift.dtype)[rows]
        return self.X.take(features).toarray()[rows] - self.shift[features]

    def largest(self, features: Rows) -> Array:
        X = self.X
        sizes = abs(X.data - self.shift[X.columns]) * (X.data != 0)
        return jnp.maximum(jax.ops.segment_max(sizes, X.columns, X.shape[1]), 0)[features]

    def column_moments(self, share: Array) -> tuple[Array, Array]:
        return self.combine_rows(share), self.columns.squares(share)

    def combine_rows(self, weights: Array) -> Array:
        return weights @ self.columns

    def predict(self, coef: Array, rows: Rows, features: Rows = ALL) -> Array:
        return self.columns.predict(coef)[:, rows]

    def standardised(self, mean: Array, per_scale: Array, first: bool) -> DeviceCentred:
        columns = self.columns
        columns = columns.mapped(lambda x, at: x * per_scale[at], (columns.mean + mean) * per_scale)
        return columns.after_constant(float(first))
