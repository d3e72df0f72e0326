"""The lasso and the elastic net as a `Problem`."""

import math
from collections.abc import Callable

from jaxreg._design.data import Data
from jaxreg._design.memory import ADVICE, require_memory
from jaxreg._design.moments import FoldSums
from jaxreg._design.scales import penalty_scale
from jaxreg._objective.losses.squared import Squared
from jaxreg._objective.squared_loss import SquaredLoss, gram_loss, rows_loss
from jaxreg._path.elastic_net import elastic_net_path, largest_pull
from jaxreg._path.free_basis import FreeBasis
from jaxreg._path.grid import Grid
from jaxreg._path.problem import FoldModels, PathModels
from jaxreg._path.repair import batch_options, repair
from jaxreg._path.result import Options, Path, join_paths
from jaxreg._runtime.arrays import Array, chunks, is_traced, on_host, select
from jaxreg._runtime.parallel import CACHED_ENTRIES, parallel_map
from jaxreg._runtime.streamed import has_slow_passes

# For one fold, a Gram matrix of this many features costs what the passes over X that it saves do.
_CHEAP_GRAM = 1000
# The same where each pass may read a file. Beyond it, the Gram matrices themselves crowd memory.
_STREAMED_GRAM = 5000
# Bytes per problem and feature while a block is solved, and alphas in a block of many targets.
_BLOCK_BYTES, _BLOCK_ALPHAS = 160, 4
# From this many rows of wide data or features of tall data on, threads take this many folds each.
# Below it, the calls that every batch repeats cost more than the threads gain.
_LARGE_SIDE, _LARGE_GRAM, _LARGE_BATCH = 200, 450, 3
# Vectors as long as the features that even one problem holds.
_VECTORS = 8
# The share of `tol` to which a device solves folds. Without the host's exact starts, their scores
# would be rough enough to choose a neighbouring alpha.
_DEVICE_AIM = 0.01


def _uses_gram(data: Data, n_folds: int) -> bool:
    n_rows, n_features = data.design.shape
    if data.design.prefers_products:
        return False
    cheap = _CHEAP_GRAM * n_folds + 64 * len(data.y)
    return n_features <= min(n_rows, max(cheap, _STREAMED_GRAM * has_slow_passes(data.design.X)))


class SquaredLossMemory:
    """The memory estimates of every `Problem` that iterates on a `SquaredLoss`."""

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        n_rows, n_features = data.design.shape
        side = 0 if data.design.prefers_products else min(n_rows, n_features)
        # Folds that are solved together share their passes over a streamed X, so its path is
        # counted at a lasso's true size: on the features in use, at most one for each row.
        in_use = side if data.design.is_streamed else n_features
        return 24 * (side**2 + (n_rows + n_features + in_use * n_candidates) * len(data.y))

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        (n_rows, n_features), item = data.design.shape, data.weight.dtype.itemsize
        if _uses_gram(data, n_folds):
            needed = 2 * item * n_folds * n_features * (n_features + len(data.y))
        else:
            needed = 0 if data.design.is_streamed else data.design.copy_bytes
            needed += item * n_folds * len(data.y) * (n_rows + n_features)
            needed += _VECTORS * item * n_features
        require_memory(needed, data, ADVICE)


class LeastSquaresProblem(SquaredLossMemory):
    """Minimises half the mean squared residual plus an elastic-net penalty; see `Problem`."""

    loss: SquaredLoss
    joint = False

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.train, self.options, self.sums = data, train, options, None
        self.basis = FreeBasis.of(data, train, options)
        data = self.basis.data
        if _uses_gram(data, len(train)):
            self.sums = FoldSums(data, train, test)
            self.loss, self.units = gram_loss(self.sums)
        else:
            self.loss, self.units = rows_loss(data, train)
        self.scale = penalty_scale(data, train, self.units.x_scale, options.standardize)

    def largest_pull(self) -> Array:
        loss, units = self.loss.part(slice(1), slice(None)), select(self.units, slice(1))
        return largest_pull(loss, units, self.scale[:1], self.basis.options)

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        n_folds, n_features = self.units.x_scale.shape
        parts = chunks(n_folds, self._folds_together(n_folds))
        paths = parallel_map(lambda folds: self._solve(folds, grid, None, finish), parts, math.inf)
        path = join_paths(list(paths), n_features, axis=0)
        sums = self.sums if self.basis.data is self.data else None
        return lambda fold: PathModels(self.data, path.take(fold), sums, fold), path

    def _folds_together(self, n_folds: int) -> int:
        design = self.data.design
        if design.prefers_products:  # They gain nothing from a batch, which waits for its slowest.
            return 1
        shares_passes = design.is_streamed and self.sums is None
        side = _LARGE_SIDE if self.sums is None else _LARGE_GRAM
        large = on_host(self.units) and min(design.shape) >= side and not shares_passes
        return _LARGE_BATCH if large else n_folds

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        return self._solve(slice(1), grid, start, finish).take(0)

    def _solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        units, start = select(self.units, folds), self.basis.into(start)
        n_folds, n_features = units.x_scale.shape
        n_problems = n_folds * grid.alphas.shape[1] * min(grid.alphas.shape[2], _BLOCK_ALPHAS)
        settings = self.options.settings
        size = settings.chunk_bytes // (_BLOCK_BYTES * n_problems * n_features)
        # With a great many features even one target's blocks must be narrow.
        width = min(settings.block_width, max(size, 1) * _BLOCK_ALPHAS)
        options = batch_options(self.data, self.joint, self.basis.options)
        options = options._replace(settings=settings._replace(block_width=width))
        if n_folds > 1 and not on_host(units) and not is_traced(units):
            options = options._replace(tol=_DEVICE_AIM * options.tol)

        def solve(targets: slice) -> Path:
            l1, l2, restore = grid.for_targets(targets).descending(units.total)
            return elastic_net_path(
                self.loss.part(folds, targets),
                units._replace(y_mean=units.y_mean[:, targets], y_scale=units.y_scale[:, targets]),
                self.scale[folds],
                (l1, l2),
                options,
                None if start is None else start.dense(n_features)[None, targets],
                finish,
            ).reordered(restore)

        if self.sums is not None and on_host(units):
            # Threads take the targets in pieces that stay in cache, but repay their own inverses.
            cached = max(
                CACHED_ENTRIES // (n_problems * n_features), n_features // _BLOCK_ALPHAS**2
            )
            paths = parallel_map(solve, chunks(len(self.data.y), min(size // 2, cached)), math.inf)
        else:
            paths = map(solve, chunks(len(self.data.y), size))
        path = self.basis.out_of(join_paths(list(paths), n_features, axis=2))
        posed = self.data, self.train[folds], grid, self.basis.options
        return repair(path, Squared(), self.joint, posed, finish)
