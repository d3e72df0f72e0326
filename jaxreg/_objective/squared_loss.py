"""The squared loss of every fold, in units where columns and targets have unit variance."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.streamed import StreamedColumns
from jaxreg._objective.quadratic import Factor, Gram, Quadratic
from jaxreg._objective.sparse_squared_loss import SparseRowsLoss
from jaxreg._runtime.arrays import Array, namespace, on_host, probes
from jaxreg._runtime.gather import gather, scatter
from jaxreg._runtime.parallel import PASS, matmul, stack_of


def _by_target(array: Array, n_targets: int) -> Array:
    """Split the problems of (folds, problems, size) into (targets, candidates)."""
    return array.reshape(len(array), n_targets, -1, array.shape[-1])


class GramLoss(NamedTuple):
    """The loss through second moments, for data with more rows than features."""

    gram: Array  # (folds, features, features)
    xy: Array  # (folds, targets, features)
    yy: Array  # (folds, targets) one, or zero for a constant target
    working_set: Array | None = None

    @property
    def matrix_free(self) -> bool:
        """Whether `quadratic` offers only products, on the host."""
        return False

    def part(self, folds: slice, targets: slice) -> GramLoss:
        return GramLoss(self.gram[folds], self.xy[folds, targets], self.yy[folds, targets])

    def with_targets_times(self, factor: Array) -> GramLoss:
        return self._replace(xy=self.xy * factor[:, :, None], yy=self.yy * factor**2)

    def gradient_at_zero(self) -> Array:
        return -self.xy

    def restrict(self, index: Array | None) -> GramLoss:
        """Return the loss as a function of a working set alone."""
        return self._replace(working_set=index)

    def evaluate(self, coef: Array) -> tuple[Array, Array]:
        """Return the gradient for all features, and the mean squared residual."""
        xp, index, (n_folds, n_targets, n_features) = (
            namespace(coef),
            self.working_set,
            self.xy.shape,
        )
        if index is not None and 4 * index.shape[1] < n_features:
            product = matmul(coef, self.gram[np.arange(n_folds)[:, None], index])
        else:
            product = matmul(scatter(coef, index, n_features), self.gram)
        gradient = _by_target(product, n_targets)
        gradient -= self.xy[:, :, None]
        slope = gather(gradient, index) - gather(self.xy, index)[:, :, None]
        error = self.yy[:, :, None] + xp.vecdot(slope, _by_target(coef, n_targets))
        batch = coef.shape[:2]
        return gradient.reshape(*batch, -1), xp.maximum(error, 0).reshape(batch)

    def quadratic(self, dtype: Any) -> Quadratic:
        index = self.working_set
        if index is None:
            return Gram(self.gram.astype(dtype, copy=False))

        def block(fold: int) -> Array:
            return self.gram[fold][index[fold, :, None], index[fold]].astype(dtype)

        return Gram(stack_of(block, len(index), 4 * PASS * index.size * index.shape[1]))

    def fingerprints(self) -> Array:
        """Return random projections of the columns, (folds, 2, features)."""
        size = self.gram.shape[1]
        return probes(2, size).astype(self.gram.dtype) / size**0.5 @ self.gram


class RowsLoss(NamedTuple):
    """The loss through products with X, for wide data and for single sparse fits."""

    columns: Array  # (features, rows) of the shifted design
    x_mean: Array  # (folds, features)
    per_scale: Array  # (folds, features) zero for a constant column
    root: Array  # (folds, rows) the root of each row's share of the weight
    y: Array  # (folds, targets, rows) standardised, times `root`
    chosen: Array | None = None  # (folds, working set, rows) standardised, times `root`

    @property
    def matrix_free(self) -> bool:
        return False

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.columns, StreamedColumns) and self.columns.T.is_streamed

    def part(self, folds: slice | Array, targets: slice) -> RowsLoss:
        per_fold = self.x_mean[folds], self.per_scale[folds], self.root[folds]
        return type(self)(self.columns, *per_fold, self.y[folds, targets])

    def with_targets_times(self, factor: Array) -> RowsLoss:
        return self._replace(y=self.y * factor[:, :, None])

    def gradient_at_zero(self) -> Array:
        return -self.project(self.y)

    def standardised(self, fold: int, features: Array) -> Array:
        """Return some columns as a fold sees them, (features, rows)."""
        chosen = namespace(self.columns).take(self.columns, features, axis=0)
        chosen -= self.x_mean[fold, features, None]
        chosen *= self.per_scale[fold, features, None]
        chosen *= self.root[fold]
        return chosen

    def restrict(self, index: Array | None) -> RowsLoss:
        """Return the loss as a function of a working set alone."""
        everything = np.arange(len(self.columns))

        def standardised(fold: int) -> Array:
            return self.standardised(fold, everything if index is None else index[fold])

        size = len(everything) if index is None else index.shape[1]
        return self._replace(
            chosen=stack_of(standardised, len(self.root), 4 * PASS * size * self.root.size)
        )

    def _combine_rows(self, weights: Array) -> Array:
        return matmul(weights, self.columns.T)

    def _predict(self, coef: Array) -> Array:
        return matmul(coef, self.chosen)

    def project(self, vectors: Array) -> Array:
        """Multiply (folds, problems, rows) by every standardised column."""
        root = self.root[:, None, :]
        weighted = vectors * root
        # What rounding leaves of a vector's mean would be multiplied by each column's.
        weighted -= weighted.sum(-1, keepdims=True) * (root**2 * self.x_mean.any(-1)[:, None, None])
        weighted = weighted.reshape(-1, vectors.shape[-1])
        products = self._combine_rows(weighted).reshape(*vectors.shape[:2], -1)
        products *= self.per_scale[:, None, :]
        return products

    def evaluate(self, coef: Array) -> tuple[Array, Array]:
        """Return the gradient for all features, and the mean squared residual."""
        residual = _by_target(self._predict(coef), self.y.shape[1]) - self.y[:, :, None]
        residual = residual.reshape(*coef.shape[:2], -1)
        return self.project(residual), namespace(coef).vecdot(residual, residual)

    def quadratic(self, dtype: Any) -> Quadratic:
        assert self.chosen is not None
        columns = self.chosen.astype(dtype, copy=False)
        if on_host(columns) and not (used := self.root.any(axis=0)).all():
            columns = columns.compress(used, axis=2)  # Rows that no fold trains on are zero.
        _, size, n_rows = columns.shape
        # A Gram matrix is the cheaper product up to twice the rows, but is never p × p for p > n.
        partial = size < len(self.columns)
        return (
            Gram(matmul(columns, columns.mT)) if size <= (1 + partial) * n_rows else Factor(columns)
        )

    def fingerprints(self) -> Array:
        """Return random projections of the columns, (folds, 2, features)."""
        vectors = probes(2, self.root.shape[1]).astype(self.root.dtype)[None]
        return self.project(namespace(self.root).repeat(vectors, len(self.root), axis=0))


SquaredLoss = GramLoss | RowsLoss | SparseRowsLoss
