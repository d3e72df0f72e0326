"""A squared loss on standardised columns for every fold: by Gram matrices, or by the rows."""

from jaxreg._design.data import Data
from jaxreg._design.duplicates import later_duplicates
from jaxreg._design.memory import ADVICE, require_memory
from jaxreg._design.moments import FoldSums
from jaxreg._design.scales import penalty_scale
from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.squared_loss import SquaredLoss
from jaxreg._objective.standardise import gram_loss, rows_loss
from jaxreg._problems.batch import Pieces, StandardisedBatch
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import Array, divide, is_traced, namespace, on_host, select
from jaxreg._runtime.parallel import CACHED_ENTRIES
from jaxreg._runtime.streamed import has_slow_passes
from jaxreg._terms.quadratic_term import QuadraticTerm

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
# The share of `tol` to which the traced driver solves folds. Without exact starts, their scores
# would be rough enough to choose a neighbouring alpha.
_TRACED_AIM = 0.01


def _uses_gram(data: Data, n_folds: int) -> bool:
    n_rows, n_features = data.design.shape
    if data.design.prefers_products:
        return False
    cheap = _CHEAP_GRAM * n_folds + 64 * len(data.y)
    return n_features <= min(n_rows, max(cheap, _STREAMED_GRAM * has_slow_passes(data.design.X)))


class QuadraticFolds:
    """See `StandardisedFolds`."""

    loss: SquaredLoss

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.options, self.sums = data, options, None
        if _uses_gram(data, len(train)):
            self.sums = FoldSums(data, train, test)
            self.loss, self.units = gram_loss(self.sums)
        else:
            self.loss, self.units = rows_loss(data, train)
        weighing = options.standardize, options.stretch
        self.scale = penalty_scale(data, train, self.units.x_scale, *weighing)
        # The outputs of one model share a unit, in which their variances sum to one.
        if data.joint:
            xp, own = namespace(self.scale), self.units.y_scale
            common = xp.broadcast_to(xp.linalg.norm(own, axis=1, keepdims=True), own.shape)
            self.loss = self.loss.with_targets_times(divide(own, common))
            self.units = self.units._replace(y_scale=common)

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

    def together(self) -> int:
        design, n_folds = self.data.design, len(self.scale)
        if not on_host(self.units) or (design.is_streamed and self.sums is None):
            return n_folds
        if design.prefers_products:  # They gain nothing from a batch, which waits for its slowest.
            return 1
        side = _LARGE_SIDE if self.sums is None else _LARGE_GRAM
        return _LARGE_BATCH if min(design.shape) >= side else n_folds

    def pieces(self, n_folds: int, grid: Grid) -> Pieces:
        options, settings, n_features = self.options, self.options.settings, self.scale.shape[1]
        n_problems = n_folds * grid.alphas.shape[1] * min(grid.alphas.shape[2], _BLOCK_ALPHAS)
        size = settings.chunk_bytes // (_BLOCK_BYTES * n_problems * n_features)
        # With a great many features even one target's blocks must be narrow.
        width = min(settings.block_width, max(size, 1) * _BLOCK_ALPHAS)
        options = options._replace(settings=settings._replace(block_width=width))
        if n_folds > 1 and not on_host(self.units) and not is_traced(self.units):
            options = options._replace(tol=_TRACED_AIM * options.tol)
        if self.sums is None or not on_host(self.units):
            return Pieces(size, False, options)
        # Threads take the targets in pieces that stay in cache, but repay their own inverses.
        cached = max(CACHED_ENTRIES // (n_problems * n_features), n_features // _BLOCK_ALPHAS**2)
        return Pieces(min(size // 2, cached), True, options)

    def batch(self, folds: slice, targets: slice) -> StandardisedBatch:
        options, units = self.options, select(self.units, folds)
        units = units._replace(y_mean=units.y_mean[:, targets], y_scale=units.y_scale[:, targets])
        factor, scale = options.penalty_factor, self.scale[folds]
        weights = FeatureWeights.of(scale, factor, options.penalty, options.blocks)
        if options.bounds is not None:
            y_scale = namespace(scale).where(units.y_scale > 0, units.y_scale, 1)
            unit = units.x_scale[:, None, None] / y_scale[:, :, None, None]
            weights = weights.within(options.bounds, unit)
        term = QuadraticTerm(self.loss.part(folds, targets))
        return StandardisedBatch(term, weights, units, self.data.n_outputs)

    def duplicates(self, folds: slice, weights: FeatureWeights) -> Array:
        fingerprints = self.loss.part(folds, slice(1)).fingerprints()
        return later_duplicates(fingerprints, weights.inverse[:, 0, 0], self.options.bounds)
