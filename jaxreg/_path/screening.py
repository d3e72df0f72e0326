"""One sparse model on tall data, without the Gram matrix of the columns that it does not use."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.dense import DenseDesign
from jaxreg._path.grid import Grid
from jaxreg._path.least_squares import LeastSquaresProblem, SquaredLossMemory
from jaxreg._path.problem import FoldModels, PathModels
from jaxreg._path.result import Options, Path
from jaxreg._runtime.arrays import Array, on_host

# With fewer features or entries, the whole Gram matrix costs little more than the passes here.
_LEAST_FEATURES, _LEAST_ENTRIES = 300, 2**23
# The trial fit takes this many rows for each feature, which may be at most this share of them all.
# More rows guess the support better, and are wasted if it turns out large.
_TRIAL_ROWS, _TRIAL_SHARE = 8, 1 / 6
# The trial's alpha and the pull at which a column joins, as shares of the true ones. Smaller
# shares keep more columns, and need fewer attempts.
_MARGIN = 0.7
# Beyond this share of the columns, or this many attempts, the whole Gram matrix is the cheaper.
_MOST_KEPT, _MOST_ATTEMPTS = 0.35, 3
# A column that is pulled this nearly to the L1 weight may be the twin of one in use.
_TIED = 1 - 1e-6


class ScreenedProblem(SquaredLossMemory):
    """`LeastSquaresProblem`, which for one model first tries the columns that a trial fit uses.

    If no other column is pulled harder than the L1 weight, the model and its duality gap are those
    of the whole problem.
    """

    joint = False

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.train, self.test, self.options = data, train, test, options

    @functools.cached_property
    def _whole(self) -> LeastSquaresProblem:
        return LeastSquaresProblem(self.data, self.train, self.test, self.options)

    def largest_pull(self) -> Array:
        return self._whole.largest_pull()

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        return self._whole.fit_folds(grid, finish)

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        if start is None and self._suits(grid):
            # Only the whole problem can tell which column of X is out of range, if any is.
            with contextlib.suppress(ValueError):
                if (model := self._screened(grid)) is not None:
                    return model
        return self._whole.fit(grid, start, finish)

    def _suits(self, grid: Grid) -> bool:
        design, options = self.data.design, self.options
        if type(design) is not DenseDesign or not on_host(design.X, self.train, grid):
            return False
        n_rows, n_features = np.count_nonzero(self.train[0] * self.data.weight), design.shape[1]
        return (
            len(self.data.y) == grid.alphas.size == 1
            and not grid.summed
            and bool((grid.alphas * grid.l1_ratios).all())
            and options.penalty_factor is None
            and options.bounds is None
            and not (options.standardize or options.relax)
            and _LEAST_FEATURES <= n_features <= _TRIAL_SHARE * n_rows / _TRIAL_ROWS
            and n_rows * n_features >= _LEAST_ENTRIES
        )

    def _screened(self, grid: Grid) -> Path | None:
        """Return the finished model, unless it needs too many columns."""
        l1, kept = (grid.alphas * grid.l1_ratios).item(), self._trial_support(grid)
        for _ in range(_MOST_ATTEMPTS):
            if kept.mean() > _MOST_KEPT:
                break
            model, pull = self._fit_on(np.flatnonzero(kept), grid)
            if (pull[~kept] < _TIED * l1).all():
                return model
            kept |= ~(pull < _MARGIN * l1)
        return None

    def _trial_support(self, grid: Grid) -> np.ndarray:
        """Mark the columns that a weaker penalty uses on evenly spread rows, or at least one."""
        n_features, train = self.data.design.shape[1], np.zeros_like(self.train[:1])
        rows = np.flatnonzero(self.train[0] * self.data.weight)
        train[0, rows[:: len(rows) // (_TRIAL_ROWS * n_features)]] = 1
        trial = LeastSquaresProblem(self.data, train, 0 * train, Options(self.options.settings))
        path = trial.fit(grid._replace(alphas=_MARGIN * grid.alphas), finish=False)
        kept = path.dense(n_features).ravel() != 0
        kept[0] |= not kept.any()
        return kept

    def _fit_on(self, features: np.ndarray, grid: Grid) -> tuple[Path, np.ndarray]:
        """Return the model on these columns, and the size of its gradient for all of them."""
        design, train = self.data.design, self.train[:1]
        assert isinstance(design, DenseDesign)
        part = self.data._replace(design=design.with_columns(features))
        model = LeastSquaresProblem(part, train, 0 * train, self.options).fit(grid)
        weight = train[0] * self.data.weight
        residual = PathModels(part, model).predict(slice(None), slice(None))[0] - self.data.y
        pull = abs(design.combine_rows(residual * weight / weight.sum()))[0]
        return model._replace(features=features[model.features]), pull
