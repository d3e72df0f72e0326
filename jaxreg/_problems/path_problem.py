"""Any datafit with any penalty as a `Problem`."""

import contextlib
import functools
import math
from collections.abc import Callable

from jaxreg._design.data import Data
from jaxreg._design.tails import far_rows
from jaxreg._objective.gaps import is_certified
from jaxreg._objective.quadratic import Gram, inverse_norm
from jaxreg._objective.squared_loss import GramLoss
from jaxreg._problems.adaptive import first_fit, stretch_from
from jaxreg._problems.batch import StandardisedFolds, without_duplicates
from jaxreg._problems.free_basis import FreeBasis
from jaxreg._problems.grid import Grid
from jaxreg._problems.pinball_folds import PinballFolds
from jaxreg._problems.problem import FoldModels, PathModels
from jaxreg._problems.quadratic_folds import QuadraticFolds
from jaxreg._problems.repair import batch_options, repair
from jaxreg._problems.result import Options, Path, join_paths
from jaxreg._problems.row_space import RowSpace, stays_in_row_space
from jaxreg._problems.screening import Screening
from jaxreg._problems.smooth_folds import SmoothFolds
from jaxreg._runtime.arrays import Array, chunks, divide, is_traced, select
from jaxreg._runtime.parallel import parallel_map
from jaxreg._terms.quadratic_term import QuadraticTerm

# A tail that raises the first alpha this many times would leave half a grid without a useful one.
_TAIL_GAIN = 30


def _set_up(data: Data) -> type[QuadraticFolds | SmoothFolds]:
    if data.datafit.is_quadratic:
        return QuadraticFolds
    return SmoothFolds if data.datafit.smooth else PinballFolds


class PathProblem:
    """Minimises the mean loss of `data.datafit` plus alpha times `options.penalty`."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data = data.less_offset() if data.datafit.is_quadratic else data
        if options.adaptive:
            grid, plain = first_fit(options)
            _, first = PathProblem(data, train, 0 * train, plain).fit_folds(grid, finish=True)
            stretch = stretch_from(first, self.data, train, options)
            options = options._replace(adaptive=False, standardize=False, stretch=stretch)
        self.train, self.test, self.options = train, test, options
        self.basis = FreeBasis.of(self.data, train, options)

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        return _set_up(data).bytes_per_fold(data, n_candidates)

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        _set_up(data).require_memory(data, n_folds, n_candidates)

    @functools.cached_property
    def _batch_options(self) -> Options:
        return batch_options(self.data, self.basis.options)

    @functools.cached_property
    def folds(self) -> QuadraticFolds | SmoothFolds:
        return _set_up(self.data)(self.basis.data, self.train, self.test, self._batch_options)

    @functools.cached_property
    def _row_space(self) -> RowSpace:
        assert isinstance(self.folds, SmoothFolds)
        return RowSpace.of(self.folds)

    @functools.cached_property
    def _without_tails(self) -> SmoothFolds | None:
        """The first fold without the rows in a far tail, if it has any.

        Under a link they are fitted at almost no cost, and so may not decide a grid.
        """
        data, folds = self.basis.data, self.folds
        if not isinstance(folds, SmoothFolds) or not (far := far_rows(data, folds.x_scale)).any():
            return None
        data = data._replace(weight=data.weight * ~far)
        return type(folds)(data, self.train[:1], self.test[:1], self._batch_options)

    def alpha_max(self) -> Array:
        def of(folds: QuadraticFolds | SmoothFolds) -> Array:
            batch = folds.batch(slice(1), slice(None))
            return batch.alpha_max(folds.options, exact_null=self.data.offset is None)

        largest = of(self.folds)
        rest = of(self._without_tails) if self._without_tails else largest
        return rest if 0 < _TAIL_GAIN * rest.max() < largest.max() else largest

    def variances(self) -> Array:
        """Return each column's variance on the first fold, in the units of its L2 penalty."""
        batch = (self._without_tails or self.folds).batch(slice(1), slice(1))
        return divide(1, batch.weights.l2[0, 0, 0])

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        n_folds, size = len(self.train), self.folds.together()
        parts = chunks(
            n_folds, n_folds if stays_in_row_space(self.data, grid, self.options) else size
        )
        paths = parallel_map(lambda folds: self._solve(folds, grid, None, finish), parts, math.inf)
        path = join_paths(list(paths), self.data.design.shape[1], axis=0)
        sums = self.folds.sums if self.basis.data is self.data else None
        return lambda fold: PathModels(self.data, path.take(fold), sums, fold), path

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        screening = Screening(PathProblem, self.data, self.train[:1], self.options, grid)
        if start is None and "folds" not in vars(self) and screening.suits():
            # Only the whole problem can tell which column of X is out of range, if any is.
            with contextlib.suppress(ValueError):
                if (model := screening.fit()) is not None:
                    return model
        return self._solve(slice(1), grid, start, finish).take(0)

    def _solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        path, start = None, self.basis.into(start)
        if stays_in_row_space(self.data, grid, self.options):
            space = self._row_space
            start = space.out_of(self._solve_pieces(space.folds, folds, grid, None, finish))
            # What is returned is certified on X. Fold models need that only if XXᵀ lost digits.
            if not finish and len(self.train[folds]) > 1 and space.keeps_digits(grid):
                path = start
        if path is None:
            path = self.basis.out_of(self._solve_pieces(self.folds, folds, grid, start, finish))
        options = self.basis.options._replace(stretch=select(self.options.stretch, folds))
        path = repair(path, self.data, self.train[folds], grid, options, finish)
        if self.data.datafit.couples_rows:  # No level changes the loss, so there is no intercept.
            return path._replace(level=path.coef @ self.data.design.shift[path.features])
        return self._centred_over_outputs(path, grid) if self.data.datafit.couples_outputs else path

    def _solve_pieces(
        self, source: StandardisedFolds, folds: slice, grid: Grid, start: Path | None, finish: bool
    ) -> Path:
        """Solve every target, in pieces that fit in memory."""
        size, threaded, options = source.pieces(len(self.train[folds]), grid)

        def solve(targets: slice) -> Path:
            batch = without_duplicates(source.batch(folds, targets), source, folds, grid)
            own = start and start.take(*[slice(None)] * (start.level.ndim - 1), targets)
            posed = grid.for_targets(targets), options, own, finish
            path, loss = batch.solve(*posed), batch.term.loss
            if options.penalty.separable or not isinstance(loss, GramLoss) or is_traced(path):
                return path
            if is_certified(path.gap, self.options.tol).all():
                return path
            # Without a repair, a penalty that is lost in rounding needs the curvature to certify.
            varies = batch.weights.inverse[:, 0] > 0
            norm = inverse_norm(Gram(loss.gram), varies, loss.gram.dtype)
            return batch._replace(term=QuadraticTerm(loss, norm)).solve(*posed)

        parts = [slice(None)] if self.data.joint else chunks(len(self.data.y), size)
        paths = list(parallel_map(solve, parts, math.inf if threaded else 0))
        return join_paths(paths, source.data.design.shape[1], axis=2)

    def _centred_over_outputs(self, path: Path, grid: Grid) -> Path:
        """Take off the mean over outputs, which changes no loss, unless a penalty has fixed it."""
        movable = (grid.alphas * grid.l1_ratios[..., None]).reshape(-1, 1, 1) == 0
        if self.options.penalty_factor is not None:
            movable = movable | (self.options.penalty_factor[path.features] == 0)
        if self.options.relax:  # Without an L2 term, so is a feature that every output has kept.
            lasso = (grid.alphas**0 * grid.l1_ratios[..., None]).reshape(-1, 1, 1) == 1
            movable = movable | (lasso & (path.coef != 0).all(axis=2, keepdims=True))
        coef = path.coef - movable * path.coef.mean(axis=2, keepdims=True)
        intercept = path.level - coef @ self.data.design.shift[path.features]
        return path._replace(coef=coef, level=path.level - intercept.mean(axis=2, keepdims=True))
