"""The design matrix of a SciPy sparse X, which stays on the host and is never dense as a whole."""

import functools

import numpy as np

from jaxreg._design.centred import (
    DENSE_ENTRIES,
    Centred,
    Csr,
    csr,
    inner_products,
    rescaled,
    with_entries,
)
from jaxreg._design.dense import Rows
from jaxreg._design.magnitudes import quietly
from jaxreg._runtime.arrays import Array

# Only columns filled to this share are shifted, which fills them. The rest have small means.
_FILLED = 0.25
# Up to this side, a Gram matrix or a kernel is factorised in about a second, at any conditioning.
_LARGEST_FACTORISED = 2048


def _subtract(matrix: Csr, shift: Array) -> Csr:
    matrix, features = matrix.astype(shift.dtype, copy=False), np.flatnonzero(shift)
    if not len(features):
        return matrix
    n_rows, n_features = matrix.shape
    indptr = np.arange(n_rows + 1) * len(features)
    filled = csr(np.tile(shift[features], n_rows), np.tile(features, n_rows), indptr, n_features)
    return matrix - filled


def _block(matrix: Csr, rows: Rows, features: Rows = slice(None)) -> Csr:
    """Index a matrix, without the copy that SciPy makes of a whole one."""
    if not (isinstance(rows, slice) and rows == slice(None)):
        matrix = matrix[rows]
    return (
        matrix if isinstance(features, slice) and features == slice(None) else matrix[:, features]
    )


class SparseDesign:
    """The matrix `X - shift`, with the methods of `DenseDesign`."""

    dense_entries: float = DENSE_ENTRIES
    is_streamed, needs_copy = False, True

    def __init__(self, X: Csr, shift: Array) -> None:
        self.X, self.shift, self.shape = X, shift, X.shape
        self.prefers_products = min(X.shape) > _LARGEST_FACTORISED
        self.copy_bytes = 12 * X.nnz

    def sample(self, rows: Array) -> Array:
        return self.X[rows].toarray()

    def shifted(self, shift: Array, weight: Array, rows: Rows) -> SparseDesign:
        if shift.any():
            X, weighted = _block(self.X, rows), weight[rows] > 0
            features = X.indices[np.repeat(weighted, np.diff(X.indptr))]
            filled = np.bincount(features, minlength=len(shift)) > _FILLED * weighted.sum()
            shift = np.where(filled, shift, 0)
        return SparseDesign(self.X, shift)

    @functools.cached_property
    def matrix(self) -> Csr:
        return _subtract(self.X, self.shift)

    @functools.cached_property
    def columns(self) -> Csr:
        return self.matrix.T.tocsr()

    def rows(self, rows: Rows = slice(None), features: Rows = slice(None)) -> Array:
        return _block(self.matrix, rows, features).toarray()

    def largest(self, features: Rows) -> Array:
        return abs(self.columns[features]).max(axis=1).toarray().ravel()

    @quietly
    def column_moments(self, share: Array) -> tuple[Array, Array]:
        squares = with_entries(self.columns, self.columns.data**2)
        return self.combine_rows(share), np.ascontiguousarray((squares @ share.T).T)

    def standardised(self, mean: Array, per_scale: Array, first: bool) -> Centred:
        columns, n_rows = rescaled(self.columns, per_scale, None), self.shape[0]
        # The intercept's column is an empty one, less a mean of -1.
        columns = csr(columns.data, columns.indices, np.insert(columns.indptr, 0, 0), n_rows)
        return Centred(columns, np.insert(mean * per_scale, 0, -float(first)), np.ones(n_rows))

    def row_blocks(self, rows: Rows) -> list[Rows]:
        return [rows]

    def products(self, rows: Rows, root: Array | None, *rights: Array) -> tuple[Array, ...]:
        columns = rescaled(_subtract(self.X[rows], self.shift), root, None).T.tocsr()
        return inner_products(columns, columns), *((columns @ right.T).T for right in rights)

    @quietly
    def kernel(self, stretch: Array | None = None) -> Array:
        matrix = rescaled(self.matrix, None, stretch)
        return inner_products(matrix, matrix)

    def combine_rows(self, weights: Array) -> Array:
        return np.ascontiguousarray((self.columns @ weights.T).T)

    def predict(self, coef: Array, rows: Rows, features: Rows = slice(None)) -> Array:
        return np.ascontiguousarray((_block(self.matrix, rows, features) @ coef.T).T)
