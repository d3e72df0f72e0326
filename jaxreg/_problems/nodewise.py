"""Scaled lassos of columns of X on all the others, solved together.

Each regression takes the place of a fold: it has its own working set, on which its own column is
barred, and one product with X gives the gradients of all.
"""

from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.standardise import rows_loss
from jaxreg._path.certificate import Problems
from jaxreg._path.refinement import AlphaBlock, Limits, refine
from jaxreg._path.working_set import first_working_set
from jaxreg._runtime.arrays import Array, chunks
from jaxreg._runtime.gather import gather, scatter
from jaxreg._solvers.history import History
from jaxreg._terms.quadratic_term import QuadraticTerm
from jaxreg.penalties import L1, Blocks

# The correlation that a residual may keep with another column, as a share of the largest that
# chance would give it. Less removes more bias, and widens the intervals.
_SHARE_OF_CHANCE, _MOST_CORRELATION = 0.5, 0.5
# An alpha has settled once its residual asks for this share of it or more.
_SETTLED = 0.75
# A residual this small against its column is no information: a few other columns reproduce it.
_REPRODUCED = 1e-3
# The gap, against the variance of the last residual. Any residual gives a valid interval.
_TOL, _MAX_ITER = 1e-2, 100
# Regressions in one solve. Each size has its own programs, so a short batch repeats some.
_BATCH = 32


class Nodewise:
    """Regresses columns on the `usable` others, with the rows weighted by `data.weight`."""

    def __init__(self, data: Data, usable: np.ndarray, dtype: type) -> None:
        self.design, self.dtype = data.design, dtype
        loss: Any = rows_loss(data, np.ones((1, len(data.weight))))[0]
        self.loss = loss._replace(per_scale=loss.per_scale * usable)
        n_rows = 1 / (self.loss.root**4).sum()  # the effective number
        chance = np.sqrt(2 * np.log(usable.sum() + 1) / n_rows)
        self.correlation = min(_SHARE_OF_CHANCE * chance, _MOST_CORRELATION)

    def residuals(self, features: np.ndarray) -> Array:
        """Return what the others leave of these standardised columns, (features, rows).

        Each alpha is lowered until it is `correlation` times its residual's spread, or nearly.
        """
        mean, per_scale, root = self.loss.x_mean[0], self.loss.per_scale[0], self.loss.root[0]
        targets = (self.design.rows(features=features) - mean[features]).T
        targets *= per_scale[features, None]
        residuals, coef = targets.copy(), np.zeros((len(features), len(mean)))
        # What the nearest column alone would leave is a first guess at the spread.
        correlations = self.design.combine_rows(targets * root**2) * per_scale
        correlations[range(len(features)), features] = 0
        spread = np.sqrt(np.maximum(1 - (correlations**2).max(axis=1), 0))
        unsettled = np.flatnonzero((per_scale[features] > 0) & (spread > _REPRODUCED))
        while len(unsettled):
            for part in chunks(len(unsettled), _BATCH):
                own = np.resize(unsettled[part], _BATCH)
                coef[own] = self._lassos(features[own], targets[own] * root, spread[own], coef[own])
            unscaled = coef[unsettled] * per_scale
            fitted = self.design.predict(unscaled, slice(None)) - (unscaled @ mean)[:, None]
            residuals[unsettled] = targets[unsettled] - fitted
            before, now = spread[unsettled], np.linalg.norm(residuals[unsettled] * root, axis=1)
            spread[unsettled] = now
            unsettled = unsettled[(now < _SETTLED * before) & (now > _REPRODUCED)]
        return residuals * (spread > _REPRODUCED)[:, None]

    def _lassos(self, features: np.ndarray, targets: Array, spread: Array, start: Array) -> Array:
        """Return standardised coefficients, (regressions, all features)."""
        n_regressions, n_features = start.shape
        loss = self.loss.part(np.zeros(n_regressions, int), slice(None))
        # In units of the last residual, so that the gap is measured against it.
        loss = loss._replace(y=(targets / spread[:, None])[:, None])
        others = (loss.per_scale > 0) & (np.arange(n_features) != features[:, None])
        weights = FeatureWeights.of(others.astype(np.float64), None, L1(), Blocks())
        index = first_working_set(start != 0, weights, shared=False)
        alpha = np.full((n_regressions, 1), self.correlation)
        term = QuadraticTerm(loss).for_path(weights, index, 1)
        coef = gather((start / spread[:, None])[:, None, None], index)
        solved = refine(
            Problems(term, weights, alpha, 0 * alpha),
            AlphaBlock(index, coef, History()),
            Limits(_TOL, _MAX_ITER, self.dtype),
            finish=False,
        )
        return scatter(solved.coef, solved.working_set, n_features)[:, 0, 0] * spread[:, None]
