"""What choosing an alpha needs from a kind of model."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from jaxreg._design.data import Data, Rows
from jaxreg._design.moments import FoldSums
from jaxreg._design.scales import check_unpenalised
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import Array, chunks, is_traced

# Predictions held at a time: enough for fast products, and few enough to stay in cache.
_PREDICTION_ENTRIES = 2**21


def target_chunks(n_targets: int, n_candidates: int, n_rows: int) -> list[slice]:
    """Cut the targets so that their predictions fit in cache."""
    return chunks(
        n_targets, max(_PREDICTION_ENTRIES // (n_candidates * n_rows), 256 // n_candidates)
    )


class FoldModels(Protocol):
    """Every candidate, fitted on the training rows of one fold."""

    def predict(self, rows: Rows, targets: slice) -> Array:
        """Return the linear predictor, (candidates, targets, rows)."""

    def test_error(self, rows: Rows, weight: Array) -> Array | None:
        """Return the mean squared error on the fold's test rows, if there is a shortcut to it."""

    def path(self) -> Path:
        """Return the coefficients, (candidates, targets, features)."""


class Problem(Protocol):
    """A loss on several training sets, (folds, rows), of which the first is refitted."""

    data: Data

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None: ...

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        """Estimate the memory that each further fold takes."""

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        """Refuse a problem whose largest arrays cannot fit, with this many folds at a time."""

    def alpha_max(self) -> Array:
        """Return the least L1 weight, against the mean loss, that leaves every coefficient zero.

        There is one for each target, or one for a joint model.
        """

    def variances(self) -> Array:
        """Return each column's variance over its L2 weight, or zero if it has no penalty."""

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path | None]:
        """Return each fold's models, and all of them as a path if they were found by iteration."""

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        """Fit the first training set, (candidates, targets), from a model for each target."""


def error_over_rows(losses: Array, share: Array) -> Array:
    """Return the standard error of the weighted mean of (..., rows) losses on the host."""
    n_rows, spread = np.count_nonzero(share), (losses - (losses @ share)[..., None]) * share
    return np.sqrt(np.vecdot(spread, spread) * n_rows / (n_rows - 1))


@runtime_checkable
class ScoredByRow(Protocol):
    """A problem whose one fold holds a model for each row, so that rows stand in for folds."""

    def standard_error(self, per_target: bool) -> Array:
        """Return that of the mean score of the fitted grid, (candidates, targets or 1)."""


def on_all_rows[Kind: Problem](kind: type[Kind], data: Data, options: Options) -> Kind:
    """Set up a problem with one training set and nothing held out."""
    kind.require_memory(data, 1, 1)
    everything = np.ones((1, len(data.weight)), np.uint8)
    return kind(data, everything, 0 * everything, options)


def fit_all_rows(
    kind: type[Problem],
    data: Data,
    options: Options,
    make_grid: Callable[[Problem], Grid],
    start: Path | None = None,
    finish: bool = True,
) -> tuple[Path, Grid, Problem]:
    """Fit a grid, (candidates, targets). Every front end that has no folds comes here."""
    problem = on_all_rows(kind, data, options)
    grid = make_grid(problem)
    check_unpenalised(data, grid.alphas, options.penalty_factor)
    return problem.fit(grid, start, finish), grid, problem


class OffsetModels(NamedTuple):
    """A fold's models, whose predictions include the offset."""

    models: FoldModels
    offset: Array | None

    def predict(self, rows: Rows, targets: slice) -> Array:
        predicted = self.models.predict(rows, targets)
        if (offset := self.offset) is None:
            return predicted
        return predicted + (offset if offset.ndim == 1 else offset[targets])[..., rows]

    def test_error(self, rows: Rows, weight: Array) -> Array | None:
        return self.models.test_error(rows, weight)

    def path(self) -> Path:
        return self.models.path()


class PathModels(NamedTuple):
    """A fold's models, as coefficients."""

    data: Data
    coefficients: Path
    sums: FoldSums | None = None
    fold: int = 0

    def predict(self, rows: Rows, targets: slice) -> Array:
        path = self.coefficients
        coef, level = path.coef[:, targets], path.level[:, targets, None]
        flat = self.data.design.predict(coef.reshape(level.size, -1), rows, path.features)
        predicted = flat.reshape(*coef.shape[:2], -1)
        predicted += level
        return predicted

    def test_error(self, rows: Rows, weight: Array) -> Array | None:
        path = self.coefficients
        if self.sums is None or is_traced(path.coef):
            return None
        return self.sums.test_error(self.fold, path.dense(self.data.design.shape[1]), path.level)

    def path(self) -> Path:
        return self.coefficients
