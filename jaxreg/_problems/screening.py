"""One sparse model on tall data, without the Gram matrix of the columns that it does not use."""

from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.dense import DenseDesign
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import PathModels, Problem
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import Array, on_host

# With fewer features or entries, the whole Gram matrix costs little more than the passes here.
_LEAST_FEATURES, _LEAST_ENTRIES = 300, 2**23
# The trial fit takes this many rows for each feature, which may be at most this share of them all.
# More rows guess the support better, and are wasted if it turns out large.
_TRIAL_ROWS, _TRIAL_SHARE = 8, 1 / 6
# The trial's alpha and the gradient at which a column joins, as shares of the true ones. Smaller
# shares keep more columns, and need fewer attempts.
_MARGIN = 0.7
# Beyond this share of the columns, or this many attempts, the whole Gram matrix is the cheaper.
_MOST_KEPT, _MOST_ATTEMPTS = 0.35, 3
# A column whose gradient is this near the L1 weight may be a copy of one in use.
_TIED = 1 - 1e-6


class Screening(NamedTuple):
    """Tries the columns that a trial fit uses.

    If no other column's gradient exceeds the L1 weight, the model and its duality gap are those of
    the whole problem.
    """

    kind: type[Problem]
    data: Data
    train: Array  # (1, rows)
    options: Options
    grid: Grid

    def suits(self) -> bool:
        design, options, grid = self.data.design, self.options, self.grid
        if type(design) is not DenseDesign or not on_host(design.X, self.train, grid):
            return False
        n_rows, n_features = np.count_nonzero(self.train[0] * self.data.weight), design.shape[1]
        return (
            len(self.data.y) == grid.alphas.size == 1
            and self.data.datafit.is_quadratic
            and options.penalty.separable
            and options.penalty.convex
            and options.stretch is None
            and not grid.summed
            and bool((grid.alphas * grid.l1_ratios).all())
            and options.penalty_factor is None
            and options.bounds is None
            and not (options.standardize or options.relax)
            and _LEAST_FEATURES <= n_features <= _TRIAL_SHARE * n_rows / _TRIAL_ROWS
            and n_rows * n_features >= _LEAST_ENTRIES
        )

    def fit(self) -> Path | None:
        """Return the finished model, unless it needs too many columns."""
        l1, kept = (self.grid.alphas * self.grid.l1_ratios).item(), self._trial_support()
        for _ in range(_MOST_ATTEMPTS):
            if kept.mean() > _MOST_KEPT:
                break
            model, gradient = self._fit_on(np.flatnonzero(kept))
            if (gradient[~kept] < _TIED * l1).all():
                return model
            kept |= ~(gradient < _MARGIN * l1)
        return None

    def _trial_support(self) -> np.ndarray:
        """Mark the columns that a weaker penalty uses on evenly spread rows, or at least one."""
        n_features, train = self.data.design.shape[1], np.zeros_like(self.train)
        rows = np.flatnonzero(self.train[0] * self.data.weight)
        train[0, rows[:: len(rows) // (_TRIAL_ROWS * n_features)]] = 1
        trial = self.kind(self.data, train, 0 * train, Options(self.options.settings))
        _, path = trial.fit_folds(self.grid._replace(alphas=_MARGIN * self.grid.alphas))
        assert path is not None
        kept = path.dense(n_features).ravel() != 0
        kept[0] |= not kept.any()
        return kept

    def _fit_on(self, features: np.ndarray) -> tuple[Path, np.ndarray]:
        """Return the model on these columns, and the size of its gradient for all of them."""
        design, train = self.data.design, self.train
        assert isinstance(design, DenseDesign)
        part = self.data._replace(design=design.with_columns(features))
        model = self.kind(part, train, 0 * train, self.options).fit(self.grid)
        weight = train[0] * self.data.weight
        residual = PathModels(part, model).predict(slice(None), slice(None))[0] - self.data.y
        gradient = abs(design.combine_rows(residual * weight / weight.sum()))[0]
        return model._replace(features=features[model.features]), gradient
