"""The design matrix of a dense X, on the host or on a device."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg._design.magnitudes import quietly
from jaxreg._runtime.arrays import Array, chunks, concatenate, namespace, on_host
from jaxreg._runtime.parallel import CACHED_ENTRIES, PASS, for_each, matmul, parallel_map, sum_of
from jaxreg._runtime.streamed import BLOCK_ENTRIES, LEAST_ROWS

Rows = np.ndarray | slice
ALL = slice(None)


def weighted_sums(block: Array, weights: Array) -> Array:
    return weights @ block


@quietly
def weighted_moments(block: Array, weights: Array) -> tuple[Array, Array]:
    return weights @ block, weights @ block**2


def _column_products(block: Array, root: Array | None, *rights: Array) -> tuple[Array, ...]:
    if root is not None:
        block *= root[:, None]
    return block.T @ block, *(right @ block for right in rights)


@quietly
def _row_products(block: Array, stretch: Array | None) -> Array:
    if stretch is not None:
        block *= stretch
    return block @ block.T


def _predictions(block: Array, coef: Array) -> Array:
    return matmul(coef, block.T)


class DenseDesign:
    """The matrix `X - shift`, in the dtype of `shift`. X itself is never changed."""

    # How many entries `rows` may be asked for at once.
    dense_entries = float("inf")
    # Whether iterating with products is far cheaper than factorising a Gram matrix or a kernel.
    prefers_products = False
    # Whether X is read in passes, and `columns` holds no copy of it.
    is_streamed = False
    # Whether a smooth loss must hold a standardised copy.
    needs_copy = True

    def __init__(self, X: Array, shift: Array) -> None:
        self.X, self.shift, self.shape = X, shift, X.shape
        self.is_tall = X.shape[0] >= X.shape[1]
        self.copy_bytes = X.size * shift.dtype.itemsize

    def sample(self, rows: Array) -> Array:
        """Return a few rows of X itself."""
        return self.X[rows]

    def shifted(self, shift: Array, weight: Array, rows: Rows) -> DenseDesign:
        """Return X less another shift, which is typical of those of the rows that have weight."""
        return type(self)(self.X, shift)

    def with_columns(self, features: np.ndarray) -> DenseDesign:
        """Return a copy of these columns of a host X."""
        X = np.empty((self.shape[0], len(features)), self.X.dtype)

        def fill(rows: Rows) -> None:
            X[rows] = self.X[rows][:, features]

        for_each(fill, self.row_blocks(ALL), 4 * PASS * X.size)
        return DenseDesign(X, self.shift[features])

    def largest(self, features: Rows) -> Array:
        """Return the largest magnitude in each of these columns."""
        return abs(self.rows(features=features)).max(axis=0)

    def rows(self, rows: Rows = ALL, features: Rows = ALL) -> Array:
        """Return a dense block, (rows, features)."""
        return self.X[rows][:, features] - self.shift[features]

    def _apply(self, product: Callable[..., Any], rows: Rows, features: Rows, *others: Any) -> Any:
        """Return `product(block, *others)`, which may overwrite the block."""
        return product(self.rows(rows, features), *others)

    def _block_side(self, other_side: int, least: int) -> int:
        """Return the rows or columns in a block. A product needs `least` of them to be fast."""
        return max(BLOCK_ENTRIES // other_side, least)

    def _column_blocks(self, least: int) -> list[slice]:
        n_rows, n_features = self.shape
        size = self._block_side(8 * n_rows, least) if on_host(self.X) else n_features
        return chunks(n_features, size)

    @functools.cached_property
    def columns(self) -> Array:
        """The transpose, (features, rows), from which working sets are cheap to gather."""
        if not on_host(self.X):
            return self.X.T - self.shift[:, None]
        columns = np.empty(self.shape[::-1], self.shift.dtype)

        def fill(part: slice) -> None:
            np.subtract(self.X.T[part], self.shift[part, None], out=columns[part])

        for_each(fill, self._column_blocks(16), 4 * PASS * self.X.size)
        return columns

    def column_moments(self, share: Array) -> tuple[Array, Array]:
        """Return weighted sums of the columns and of their squares, (folds, features)."""
        blocks = [self.columns[part].T for part in self._column_blocks(8)]
        moments = functools.partial(weighted_moments, weights=share)
        sums = parallel_map(moments, blocks, 2 * PASS * self.X.size)
        return concatenate(list(sums), axis=1)

    def _cached_blocks(self) -> list[slice]:
        n_rows, n_features = self.shape
        return chunks(n_rows, max(CACHED_ENTRIES // n_features, 16) if on_host(self.X) else n_rows)

    def moments_by_rows(self, share: Array) -> tuple[Array, Array]:
        """Do as `column_moments` for one set of weights, without a transposed copy."""

        def moments(rows: slice) -> tuple[Array, Array]:
            return weighted_moments(self.rows(rows), share[rows])

        return sum_of(moments, self._cached_blocks(), 4 * PASS * self.X.size)

    def standardised(self, mean: Array, per_scale: Array, first: bool) -> Any:
        """Return a column of `first`, and then `(design - mean) * per_scale`."""
        if not on_host(self.X, mean):  # An empty array to fill would lie whole on each device.
            columns = (self.rows() - mean) * per_scale
            return namespace(columns).pad(columns, ((0, 0), (1, 0)), constant_values=first)
        matrix = np.empty((self.shape[0], 1 + self.shape[1]), mean.dtype)

        def fill(rows: slice) -> None:
            block = self.rows(rows)
            block -= mean
            block *= per_scale
            matrix[rows, 0], matrix[rows, 1:] = first, block

        for_each(fill, self._cached_blocks(), 4 * PASS * self.X.size)
        return matrix

    def row_blocks(self, rows: Rows) -> list[Rows]:
        """Cut rows into blocks that are converted one at a time."""
        if not on_host(self.X):
            return [rows]
        size = self._block_side(self.shape[1], self.shape[1] if self.is_tall else LEAST_ROWS)
        if isinstance(rows, slice):
            span = range(self.shape[0])[rows]
            parts = (span[part] for part in chunks(len(span), size))
            return [slice(part.start, part.stop) for part in parts]
        return [rows[part] for part in chunks(len(rows), size)]

    def products(self, rows: Rows, root: Array | None, *rights: Array) -> tuple[Array, ...]:
        """Return ZᵀZ and each `right @ Z`, where Z is these rows, each times its `root`."""
        return self._apply(_column_products, rows, ALL, root, *rights)

    def kernel(self, stretch: Array | None = None) -> Array:
        """Return the products of all pairs of rows, each column times its `stretch`."""

        def product(part: slice) -> Array:
            return self._apply(_row_products, ALL, part, None if stretch is None else stretch[part])

        parts = self._column_blocks(max(2 * self.shape[0], 1024))
        return sum_of(product, parts, self.X.size * (self.shape[0] + PASS))

    def combine_rows(self, weights: Array) -> Array:
        """Return `weights @ design`, (problems, features)."""
        return self._sum_over_rows(weighted_sums, weights)

    def _sum_over_rows(self, product: Callable[..., Any], weights: Array) -> Any:
        flops = self.X.size * (2 * len(weights) + PASS)
        if self.is_tall:
            return sum_of(
                lambda rows: self._apply(product, rows, ALL, weights[:, rows]),
                self.row_blocks(ALL),
                flops,
            )
        parts = self._column_blocks(256)
        sums = parallel_map(lambda part: self._apply(product, ALL, part, weights), parts, flops)
        return concatenate(list(sums), axis=-1)

    def predict(self, coef: Array, rows: Rows, features: Rows = ALL) -> Array:
        """Return `coef @ design.T`, (problems, rows), for coefficients on `features`."""
        blocks = self.row_blocks(rows)
        flops = len(blocks) * BLOCK_ENTRIES * len(coef)
        parts = parallel_map(
            lambda block: self._apply(_predictions, block, features, coef), blocks, flops
        )
        return concatenate(list(parts), axis=-1)
