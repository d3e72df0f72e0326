"""One batch of training sets, each with a grid of its own."""

import copy
import math
from typing import Any, NamedTuple

from jaxreg._design.data import Data
from jaxreg._problems.batch import StandardisedBatch
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.result import Options, Path, join_paths
from jaxreg._runtime.arrays import Array, chunks
from jaxreg._runtime.parallel import parallel_map

# Gram matrices that one thread takes. Fewer repeat more calls, and more leave threads idle.
_GRAM_BATCH = 8
# With fewer features, a solve is mostly calls, and threads would only wait for the GIL.
_THREADED_FEATURES = 64


class _OneFold(NamedTuple):
    """One of many standardised folds, as if it were the only one."""

    whole: Any
    fold: int

    @property
    def options(self) -> Options:
        return self.whole.options

    def batch(self, _: slice, targets: slice) -> StandardisedBatch:
        return self.whole.batch(slice(self.fold, self.fold + 1), targets)


class SeveralGrids(PathProblem):
    """A `PathProblem` on the host, whose grids come from `Grid.per_fold`."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        super().__init__(data, train, test, options)
        self._given_options = options

    def alone(self, fold: int) -> PathProblem:
        """Return what a grid is made from, for a fit that saw only one fold's training rows."""
        data = self.data._replace(weight=self.data.weight * self.train[fold])
        if not data.datafit.is_quadratic:
            train = self.train[fold : fold + 1].clip(max=1)
            return PathProblem(data, train, 0 * train, self._given_options)
        # Its moments are at hand, and another pass over X would cost as much as all the fits.
        view = copy.copy(self)
        vars(view).update(data=data, folds=_OneFold(self.folds, fold))
        return view

    def finish(self, folds: slice, grid: Grid, start: Path) -> Path:
        """Solve these folds to the end. `grid` and `start` hold them alone."""
        return super()._solve(folds, grid, start, finish=True)

    def _solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        n_features = self.data.design.shape[1]
        if self.folds.sums is None or start is not None or n_features < _THREADED_FEATURES:
            return super()._solve(folds, grid.for_folds(folds), start, finish)
        first, stop, _ = folds.indices(len(self.train))

        def solve(part: slice) -> Path:
            own = slice(first + part.start, first + part.stop)
            return PathProblem._solve(self, own, grid.for_folds(own), start, finish)

        paths = parallel_map(solve, chunks(stop - first, _GRAM_BATCH), math.inf)
        return join_paths(list(paths), n_features, axis=0)
