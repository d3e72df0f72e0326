"""A smooth loss and its Hessians through products with a sparse X, held as a `Centred`."""

from typing import Any

import numpy as np

from jaxreg._design.centred import Centred
from jaxreg._objective.hessian import Hessian
from jaxreg._objective.quadratic import Gram, Quadratic
from jaxreg._objective.smooth_loss import SmoothLoss
from jaxreg._objective.sparse_quadratic import SparseFactor, is_matrix_free
from jaxreg._runtime.arrays import Array, divide

# With up to this many rows for each column, a model can nearly order the rows, and the terms
# between them then matter. They are formed from a dense copy of at most this many entries.
_FEW_ROWS, _MOST_DENSE = 4, 2**23


class SparseSmoothLoss(SmoothLoss):
    __slots__ = ()

    def _row_blocks(self, size: int) -> list[slice]:
        return [slice(None)]

    def _take(self, columns: Array) -> Centred:
        return self.design[:, columns]

    def dense_columns(self, columns: Array) -> Array:
        return np.ascontiguousarray(self._take(columns).predict(np.eye(len(columns))))

    def _squares(self, weights: Array, rows: slice) -> Array:
        return self.design.squares(weights)

    def _predict(self, coef: Array, rows: slice) -> Array:
        return np.ascontiguousarray(self.design.predict(coef))

    def _project(self, slope: Array, design: Centred, rows: slice) -> Array:
        return slope @ design

    @property
    def cheap_hessian(self) -> bool:
        return True

    def _as_dense(self) -> SmoothLoss | None:
        n_rows, n_columns = self.design.shape
        if n_rows > _FEW_ROWS * n_columns or n_rows * n_columns > _MOST_DENSE:
            return None
        return SmoothLoss(*self._replace(design=self.dense_columns(np.arange(n_columns)).T))

    def _hessian(self, *arrays: Any) -> Hessian:
        return SparseHessian(self, *arrays)


class SparseHessian(Hessian):
    """Products couple the outputs at any size, so `cross` is never dropped."""

    __slots__ = ()

    @property
    def matrix_free(self) -> bool:
        return is_matrix_free(self.scale[0].size, self.loss.design.size)

    def quadratic(self, dtype: Any) -> Quadratic:
        def weighted(root: Array, scale: Array) -> Centred:
            return self.loss.design.scaled(root, 1 / scale).astype(dtype)

        # Dropping what cannot matter also keeps slow subnormal numbers out of the products.
        root = np.sqrt(self.own)
        root *= root > np.finfo(dtype).eps * self.scale.min(axis=-1, keepdims=True)
        coupling = None if self.cross is None else divide(self.cross, root).astype(dtype)
        factors = [
            list(map(weighted, *group, strict=True)) for group in zip(root, self.scale, strict=True)
        ]
        factor = SparseFactor(factors, coupling)
        return factor if self.matrix_free else Gram(factor.matrices())
