"""The squared loss of every fold, in units where columns and targets have unit variance."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._arrays import Array, divide, namespace, probes
from jaxreg._parallel import matmul
from jaxreg._problem.design import Data
from jaxreg._problem.features import gather
from jaxreg._problem.moments import FoldSums, Units, column_units, shift_targets, spread
from jaxreg._problem.quadratic import Factor, Gram, Quadratic


def _by_target(array: Array, n_targets: int) -> Array:
    """Split the problems of (folds, problems, size) into (targets, candidates)."""
    return array.reshape(len(array), n_targets, -1, array.shape[-1])


class GramLoss(NamedTuple):
    """The loss through second moments, for data with more rows than features."""

    gram: Array  # (folds, working set, features)
    xy: Array  # (folds, targets, features)
    yy: Array  # (folds, targets) one, or zero for a constant target
    working_set: Array | None = None

    def part(self, folds: slice, targets: slice) -> "GramLoss":
        return GramLoss(self.gram[folds], self.xy[folds, targets], self.yy[folds, targets])

    def gradient_at_zero(self) -> Array:
        return -self.xy

    def restrict(self, index: Array | None) -> "GramLoss":
        """Return the loss as a function of a working set alone."""
        if index is None:
            return self
        return self._replace(
            gram=self.gram[np.arange(len(index))[:, None], index], working_set=index
        )

    def evaluate(self, coef: Array) -> tuple[Array, Array]:
        """Return the gradient for all features, and the mean squared residual."""
        xp, n_targets = namespace(coef), self.xy.shape[1]
        gradient = _by_target(matmul(coef, self.gram), n_targets)
        gradient -= self.xy[:, :, None]
        slope = gather(gradient, self.working_set) - gather(self.xy, self.working_set)[:, :, None]
        error = self.yy[:, :, None] + xp.vecdot(slope, _by_target(coef, n_targets))
        batch = coef.shape[:2]
        return gradient.reshape(*batch, -1), xp.maximum(error, 0).reshape(batch)

    def quadratic(self, dtype: Any) -> Quadratic:
        return Gram(gather(self.gram, self.working_set).astype(dtype, copy=False))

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

    def part(self, folds: slice, targets: slice) -> "RowsLoss":
        per_fold = self.x_mean[folds], self.per_scale[folds], self.root[folds]
        return RowsLoss(self.columns, *per_fold, self.y[folds, targets])

    def gradient_at_zero(self) -> Array:
        return -self._project(self.y)

    def restrict(self, index: Array | None) -> "RowsLoss":
        """Return the loss as a function of a working set alone."""
        xp = namespace(self.columns)
        if index is None:
            chosen = self.columns - self.x_mean[:, :, None]
        else:
            chosen = xp.take(self.columns, index, axis=0)
            chosen -= gather(self.x_mean, index)[:, :, None]
        chosen *= gather(self.per_scale, index)[:, :, None]
        chosen *= self.root[:, None, :]
        return self._replace(chosen=chosen)

    def _project(self, vectors: Array) -> Array:
        """Multiply (folds, problems, rows) by every column. The vectors must be centred."""
        weighted = (vectors * self.root[:, None, :]).reshape(-1, vectors.shape[-1])
        products = matmul(weighted, self.columns.T).reshape(*vectors.shape[:2], -1)
        products *= self.per_scale[:, None, :]
        return products

    def evaluate(self, coef: Array) -> tuple[Array, Array]:
        """Return the gradient for all features, and the mean squared residual."""
        residual = _by_target(matmul(coef, self.chosen), self.y.shape[1]) - self.y[:, :, None]
        residual = residual.reshape(*coef.shape[:2], -1)
        return self._project(residual), namespace(coef).vecdot(residual, residual)

    def quadratic(self, dtype: Any) -> Quadratic:
        assert self.chosen is not None
        columns = self.chosen.astype(dtype, copy=False)
        _, size, n_rows = columns.shape
        # A Gram matrix is the cheaper product up to twice the rows, but is never p × p for p > n.
        partial = size < len(self.columns)
        return (
            Gram(matmul(columns, columns.mT)) if size <= (1 + partial) * n_rows else Factor(columns)
        )

    def fingerprints(self) -> Array:
        """Return random projections of the columns, (folds, 2, features)."""
        vectors = probes(2, self.root.shape[1]).astype(self.root.dtype)[None]
        centre = (self.root @ vectors[0].T)[:, :, None] * (self.x_mean * self.per_scale)[:, None]
        return self._project(namespace(self.root).repeat(vectors, len(self.root), axis=0)) - centre


SquaredLoss = GramLoss | RowsLoss


def gram_loss(sums: FoldSums) -> tuple[GramLoss, Units]:
    """Standardise the second moments of each fold."""
    units, gram, xy = sums.training_moments(standardised=True)
    return GramLoss(gram, xy, (units.y_scale > 0).astype(xy.dtype)), units


def rows_loss(data: Data, train: Array) -> tuple[RowsLoss, Units]:
    """Standardise X and y for each fold, without a copy of X for each."""
    xp = namespace(data.y)
    weight = train * data.weight
    total = weight.sum(axis=1)
    share = weight / total[:, None]
    x_mean, x_scale = column_units(data, share)
    y, y_shift = shift_targets(data)
    y_mean = share @ y.T * data.fit_intercept
    y_scale = spread(y_mean, share @ (y * y).T)
    root = xp.sqrt(share)
    y = divide(y - y_mean[:, :, None], y_scale[:, :, None]) * root[:, None, :]
    loss = RowsLoss(data.design.columns, x_mean, divide(1, x_scale), root, y)
    return loss, Units(total, x_mean, y_mean + y_shift, x_scale, y_scale)
