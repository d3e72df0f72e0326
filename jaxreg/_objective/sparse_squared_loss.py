"""The squared loss through products with a sparse X."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.centred import Centred, Csr
from jaxreg._objective.quadratic import Gram, Quadratic
from jaxreg._objective.sparse_quadratic import SparseFactor, is_matrix_free
from jaxreg._runtime.arrays import Array, chunks, probes
from jaxreg._runtime.parallel import CACHED_ENTRIES


class SparseRowsLoss(NamedTuple):
    """The counterpart of `RowsLoss`, whose fields and methods it has."""

    columns: Csr
    x_mean: Array
    per_scale: Array
    root: Array
    y: Array
    chosen: tuple[Centred, ...] = ()

    def part(self, folds: slice, targets: slice) -> SparseRowsLoss:
        per_fold = self.x_mean[folds], self.per_scale[folds], self.root[folds]
        return SparseRowsLoss(self.columns, *per_fold, self.y[folds, targets])

    def with_targets_times(self, factor: Array) -> SparseRowsLoss:
        return self._replace(y=self.y * factor[:, :, None])

    def gradient_at_zero(self) -> Array:
        return -self._project(self.y)

    def restrict(self, index: Array | None) -> SparseRowsLoss:
        def standardised(fold: int) -> Centred:
            features = slice(None) if index is None else index[fold]
            root = self.root[fold]
            centred = Centred(self.columns[features], self.x_mean[fold, features], root**0)
            return centred.scaled(root, self.per_scale[fold, features])

        return self._replace(chosen=tuple(map(standardised, range(len(self.root)))))

    def _project(self, vectors: Array) -> Array:
        products = np.empty((*vectors.shape[:2], self.columns.shape[0]))
        for fold, own in enumerate(vectors):
            product = self.columns @ (own * self.root[fold]).T
            # Transposing is several times faster on pieces that stay in cache.
            for part in chunks(len(product), CACHED_ENTRIES // len(own)):
                np.multiply(product[part].T, self.per_scale[fold, part], products[fold, :, part])
        return products

    def evaluate(self, coef: Array) -> tuple[Array, Array]:
        residual = np.repeat(-self.y, coef.shape[1] // self.y.shape[1], axis=1)
        for fold, chosen in enumerate(self.chosen):
            residual[fold] += chosen.predict(coef[fold])
        return self._project(residual), np.vecdot(residual, residual)

    @property
    def matrix_free(self) -> bool:
        return is_matrix_free(self.chosen[0].shape[1], self.chosen[0].size)

    def quadratic(self, dtype: Any) -> Quadratic:
        factor = SparseFactor([[chosen.astype(dtype)] for chosen in self.chosen])
        return factor if self.matrix_free else Gram(factor.matrices())

    def fingerprints(self) -> Array:
        vectors = probes(2, self.root.shape[1])
        centre = (self.root @ vectors.T)[:, :, None] * (self.x_mean * self.per_scale)[:, None]
        return self._project(np.repeat(vectors[None], len(self.root), axis=0)) - centre
