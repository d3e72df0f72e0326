"""The design matrix, shifted so that large column means do not cancel."""

import functools
from typing import NamedTuple

import numpy as np

from jaxreg._arrays import Array, chunks, concatenate, is_csr, namespace, on_host
from jaxreg._parallel import PASS, for_each, matmul, parallel_map, sum_of
from jaxreg._problem.magnitudes import quietly
from jaxreg._problem.sparse_design import SparseDesign

# Rows whose median is the shift. A median, unlike a mean, leaves indicator columns exact and is
# not dragged away by an outlier that some folds never see.
_SHIFT_SAMPLE = 9
# Entries converted at a time: few enough to stay in cache, enough for products to run at speed.
_BLOCK_ENTRIES = 2**20

Rows = np.ndarray | slice


def typical_rows(weight: Array, rows: Rows = slice(None)) -> Array:
    """Pick a few of these rows, spread evenly over their weight."""
    xp = namespace(weight)
    total = xp.cumsum(weight[rows])
    quantiles = (xp.arange(_SHIFT_SAMPLE, dtype=total.dtype) + 0.5) / _SHIFT_SAMPLE
    picked = xp.searchsorted(total, total[-1] * quantiles)
    return picked + (rows.start or 0) if isinstance(rows, slice) else xp.asarray(rows)[picked]


def middle(sample: Array) -> Array:
    """Return the median along the first axis, of odd length."""
    return namespace(sample).sort(sample, axis=0)[len(sample) // 2]


class DenseDesign:
    """The matrix `X - shift`, in the dtype of `shift`. X itself is never changed."""

    # How many entries `rows` may be asked for at once.
    dense_entries = float("inf")
    # Whether iterating with products is far cheaper than factorising a Gram matrix or a kernel.
    prefers_products = False

    def __init__(self, X: Array, shift: Array) -> None:
        self.X, self.shift, self.shape = X, shift, X.shape
        self.is_tall = X.shape[0] >= X.shape[1]
        self.copy_bytes = X.size * shift.dtype.itemsize

    def sample(self, rows: Array) -> Array:
        """Return a few rows of X itself."""
        return self.X[rows]

    def shifted(self, shift: Array, weight: Array, rows: Rows) -> "DenseDesign":
        """Return X less another shift, which is typical of those of the rows that have weight."""
        return DenseDesign(self.X, shift)

    def largest(self, features: Rows) -> Array:
        """Return the largest magnitude in each of these columns."""
        return abs(self.rows(features=features)).max(axis=0)

    def rows(self, rows: Rows = slice(None), features: Rows = slice(None)) -> Array:
        """Return a dense block, (rows, features)."""
        return self.X[rows][:, features] - self.shift[features]

    def _column_blocks(self, least: int) -> list[slice]:
        n_rows, n_features = self.shape
        size = max(_BLOCK_ENTRIES // (8 * n_rows), least) if on_host(self.X) else n_features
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
        moments = quietly(lambda block: (share @ block, share @ block**2))
        sums = parallel_map(moments, blocks, 2 * PASS * self.X.size)
        return concatenate(list(sums), axis=1)

    def row_blocks(self, rows: Rows) -> list[Rows]:
        """Cut rows into blocks that are converted one at a time."""
        if not on_host(self.X):
            return [rows]
        size = max(_BLOCK_ENTRIES // self.shape[1], self.shape[1] if self.is_tall else 16)
        if isinstance(rows, slice):
            span = range(self.shape[0])[rows]
            parts = (span[part] for part in chunks(len(span), size))
            return [slice(part.start, part.stop) for part in parts]
        return [rows[part] for part in chunks(len(rows), size)]

    def products(self, rows: Rows, root: Array | None, right: Array) -> tuple[Array, Array]:
        """Return ZᵀZ and `right @ Z`, where Z is these rows, each times its `root`."""
        block = self.rows(rows)
        if root is not None:
            block *= root[:, None]
        return block.T @ block, right @ block

    def kernel(self, stretch: Array | None = None) -> Array:
        """Return the products of all pairs of rows, each column times its `stretch`."""

        @quietly
        def product(features: slice) -> Array:
            block = self.rows(features=features)
            if stretch is not None:
                block *= stretch[features]
            return block @ block.T

        parts = self._column_blocks(max(2 * self.shape[0], 1024))
        return sum_of(product, parts, self.X.size * (self.shape[0] + PASS))

    def combine_rows(self, weights: Array) -> Array:
        """Return `weights @ design`, (problems, features)."""
        parts, flops = self._column_blocks(256), self.X.size * (2 * len(weights) + PASS)
        products = parallel_map(lambda part: weights @ self.rows(features=part), parts, flops)
        return concatenate(list(products), axis=-1)

    def predict(self, coef: Array, rows: Rows, features: Rows = slice(None)) -> Array:
        """Return `coef @ design.T`, (problems, rows), for coefficients on `features`."""
        blocks = self.row_blocks(rows)
        flops = len(blocks) * _BLOCK_ENTRIES * len(coef)
        parts = parallel_map(
            lambda block: matmul(coef, self.rows(block, features).T), blocks, flops
        )
        return concatenate(list(parts), axis=-1)


Design = DenseDesign | SparseDesign


class Data(NamedTuple):
    """A data set, placed where it will be fitted."""

    design: Design
    y: Array  # (targets, rows)
    weight: Array  # (rows,)
    fit_intercept: bool
    offset: Array | None = None  # (rows,) added to the linear predictor


def make_design(X: Array, weight: Array, fit_intercept: bool) -> Design:
    """Wrap X, to be computed with in the dtype of `weight`."""
    kind = SparseDesign if is_csr(X) else DenseDesign
    design = kind(X, namespace(X).zeros(X.shape[1], weight.dtype))
    return recentred(design, weight) if fit_intercept else design


def recentred(design: Design, weight: Array, rows: Rows = slice(None)) -> Design:
    """Shift each column of X by a value that is typical of these rows, under their weights."""
    shift = middle(design.sample(typical_rows(weight, rows))).astype(weight.dtype)
    return design.shifted(shift, weight, rows)
