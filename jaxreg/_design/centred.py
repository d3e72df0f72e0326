"""A sparse matrix whose columns are centred without being filled."""

import functools
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from jaxreg._runtime.arrays import Array, chunks

# A SciPy CSR array. SciPy's module is imported only once one has been met.
type Csr = Any

# A multiplication in a product of two sparse matrices costs as much as this many in a dense one.
_SPARSE_COST = 200
# Entries that may be dense at a time.
DENSE_ENTRIES = 2**21


def csr(data: Array, indices: Array, indptr: Array, n_columns: int) -> Csr:
    return csr_array((data, indices, indptr), shape=(len(indptr) - 1, n_columns))


def with_entries(matrix: Csr, data: Array) -> Csr:
    """Return a matrix with other values in the same places."""
    return csr(data, matrix.indices, matrix.indptr, matrix.shape[1])


def rescaled(matrix: Csr, left: Array | None, right: Array | None) -> Csr:
    """Return `diag(left) @ matrix @ diag(right)`."""
    data = matrix.data if left is None else matrix.data * np.repeat(left, np.diff(matrix.indptr))
    data = data if right is None else data * right.take(matrix.indices)
    return with_entries(matrix, data)


def inner_products(left: Csr, right: Csr) -> np.ndarray:
    """Return `left @ right.T` as a dense matrix, by dense blocks if they are well filled."""
    (height, length), right = left.shape, right.T.tocsr()
    result = np.zeros((height, right.shape[1]), left.dtype)
    pairs = np.diff(right.indptr).take(left.indices).sum(dtype=float)
    if _SPARSE_COST * pairs < result.size * length:
        for part in chunks(height, DENSE_ENTRIES // right.shape[1]):
            (left[part] @ right).toarray(out=result[part])
        return result
    left = left.T.tocsr()
    for part in chunks(length, DENSE_ENTRIES // max(result.shape)):
        result += left[part].toarray().T @ right[part].toarray()
    return result


class Centred:
    """The matrix `columns.T - outer(root, mean)`, (rows, features), as an operator."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`

    def __init__(self, columns: Csr, mean: Array, root: Array) -> None:
        self.columns, self.mean, self.root = columns, mean, root
        self.shape = columns.shape[::-1]
        self.size = columns.nnz + len(root)  # the entries that a product reads

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, position: tuple[slice, Any]) -> Centred:
        """Return `self[:, features]`."""
        _, features = position
        return Centred(self.columns[features], self.mean[features], self.root)

    def scaled(self, by_row: Array, by_feature: Array | None = None) -> Centred:
        columns = rescaled(self.columns, by_feature, by_row)
        if not columns.data.all():  # A fold leaves rows out, and products need not read them.
            columns = columns.copy()
            columns.eliminate_zeros()
        mean = self.mean if by_feature is None else self.mean * by_feature
        return Centred(columns, mean, self.root * by_row)

    def astype(self, dtype: Any) -> Centred:
        columns = with_entries(self.columns, self.columns.data.astype(dtype, copy=False))
        return Centred(columns, self.mean.astype(dtype), self.root.astype(dtype))

    @functools.cached_property
    def _stacked(self) -> tuple[Csr, Any]:
        """The columns with `root` as one more, which centres them within the sparse product."""
        matrix, n_rows = self.columns, len(self)
        index_type = matrix.indices.dtype if self.size < 2**31 else np.int64
        stacked = csr(
            np.concatenate([matrix.data, self.root]),
            np.concatenate([matrix.indices, np.arange(n_rows)], dtype=index_type),
            np.concatenate([matrix.indptr, [self.size]], dtype=index_type),
            n_rows,
        )
        return stacked, stacked.T

    def predict(self, coef: Array) -> Array:
        """Return `coef @ self.T`, (problems, rows), in Fortran order."""
        extended = np.empty((coef.shape[1] + 1, len(coef)), coef.dtype)
        extended[:-1], extended[-1] = coef.T, -(coef @ self.mean)
        return (self._stacked[1] @ extended).T

    def __rmatmul__(self, vectors: Array) -> Array:
        products = self._stacked[0] @ vectors.T
        result = np.multiply.outer(-products[-1], self.mean)
        result += products[:-1].T
        return result

    def squares(self, weights: Array) -> Array:
        """Return `weights @ self**2`, (sets, features)."""
        squares = with_entries(self.columns, self.columns.data**2) @ weights.T
        rooted = weights * self.root
        cross = (self.columns @ rooted.T).T
        return squares.T + self.mean * (np.outer(rooted @ self.root, self.mean) - 2 * cross)

    def gram(self, other: Centred) -> np.ndarray:
        """Return `self.T @ other`."""
        gram = inner_products(self.columns, other.columns)
        left = np.stack([self.columns @ other.root, self.mean])
        gram -= left.T @ np.concatenate([other.mean[None], self.root[None] @ other])
        return gram
