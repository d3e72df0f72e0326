"""A smooth loss on standardised columns for every fold, with the intercept's column in front."""

import jax
import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.duplicates import later_duplicates
from jaxreg._design.memory import ADVICE, require_memory
from jaxreg._design.scales import penalty_scale
from jaxreg._design.tails import UNCENTRED_SQUARE
from jaxreg._design.units import Units
from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.gaps import SATURATED
from jaxreg._objective.hessian import LARGEST_HESSIAN
from jaxreg._objective.smooth_loss import SmoothLoss
from jaxreg._objective.standardise import smooth_loss, standardise
from jaxreg._problems.batch import Pieces, StandardisedBatch
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import Array, is_traced, namespace, on_host, probes, select, stack
from jaxreg._runtime.parallel import CACHED_ENTRIES, matmul
from jaxreg._runtime.shapes import Columns
from jaxreg._terms.smooth_dual import Baseline, Unpenalised
from jaxreg._terms.smooth_term import SmoothTerm
from jaxreg.datafits._datafit import over_outputs
from jaxreg.penalties import Blocks
from jaxreg.penalties._bounds import Bounds

# Under a trace, a batch can certify a fit with at most this many unpenalised columns.
_MOST_TRACED_FREE = 16
# Folds share a working set. On wide data with this many rows, their supports differ so much that
# they are better solved apart.
_FOLDS_APART = 150
# From this many features for each row on, X counts as wide.
_WIDE = 1.5
# With fewer targets in a piece, its products are slow.
_LEAST_TARGETS = 16


def is_wide(data: Data) -> bool:
    """Tell whether the routes for wide data apply. They run only on the host."""
    n_rows, n_features = data.design.shape
    few_rows = _WIDE * n_rows < n_features and n_rows <= LARGEST_HESSIAN
    return on_host(data.weight) and (few_rows or data.design.prefers_products)


def after_intercept(first: Array | float, rest: Array) -> Array:
    """Put the intercept's entry in front of those of the features."""
    xp = namespace(rest)
    return xp.concatenate([xp.full((*rest.shape[:-1], 1), first, rest.dtype), rest], axis=-1)


class SmoothFolds:
    """See `StandardisedFolds`."""

    sums = None

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        xp, weight = namespace(data.y), train * data.weight
        self.data, self.train, self.options, self.total = data, train, options, weight.sum(axis=1)
        design, self.x_mean, self.x_scale = standardise(data)
        y = xp.asarray(data.y, weight.dtype).reshape(-1, data.n_outputs, len(data.weight))
        offset = data.offset
        if offset is not None:
            offset = offset[None, None] if offset.ndim == 1 else offset.reshape(y.shape)
        self.loss = smooth_loss(data.datafit, design, y, weight / self.total[:, None], offset)
        least = xp.asarray(data.datafit.least(y))
        may_be_straight = not (data.datafit.self_concordant or data.datafit.couples_rows)
        self.loss = self.loss._replace(least=least if may_be_straight else None)
        self.baseline, self.free = self._baseline(least), self._unpenalised()
        self.weights = self._weights()

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        n_rows, n_features = data.design.shape
        size = 0 if data.design.prefers_products else min(n_rows, n_features, LARGEST_HESSIAN)
        return 16 * len(data.y) * (size**2 + n_features * n_candidates + n_rows)

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        # The standardised X, and at least the targets and coefficients of each fold.
        entries = n_folds * len(data.y) * sum(data.design.shape)
        copy = data.design.copy_bytes * (data.design.needs_copy or data.datafit.couples_rows)
        require_memory(copy + entries * data.weight.dtype.itemsize, data, ADVICE)

    def _baseline(self, least: Array) -> Baseline:
        """Measure the constant models."""
        xp, (datafit, _, y, share, offset, _) = namespace(self.total), self.loss
        zeros, rows = xp.zeros_like(self.data.weight), share[:, None, None]
        intercept = centre = xp.asarray(datafit.null_intercept(y, zeros, rows))
        if offset is not None:
            intercept = xp.asarray(datafit.null_intercept(y, offset, rows))
        intercept = intercept * self.data.fit_intercept

        def measure(fold: Array) -> tuple[Array, ...]:
            linear = intercept[fold, ..., None] + (zeros if offset is None else offset)
            given = self.loss.given(share[fold][None], np.zeros(1, int))
            null = over_outputs(xp.asarray(given.datafit.loss_and_slope(y, linear)[0]))
            slope, curvature, _ = given.derivatives(y, centre[fold, ..., None] + zeros)
            return null @ share[fold], abs(slope) @ share[fold], curvature @ share[fold]

        folds = np.arange(len(share))
        null, slope, curvature = (
            stack(list(map(measure, folds))) if xp is np else jax.vmap(measure)(folds)
        )
        least = share @ over_outputs(least).T
        # A constant y is fitted exactly, but for the rounding of its intercept.
        missed = (curvature * (64 * np.finfo(null.dtype).eps * intercept) ** 2).sum(axis=-1)
        least = xp.where(abs(least) <= missed, 0, least)
        null = xp.where(null - least <= missed, least, null)
        floor, total = SATURATED * datafit.saturates, curvature.sum(axis=-1)
        slope = xp.maximum(total, slope.sum(axis=-1) / 2)
        sizes = (xp.where(slope > floor, size, 1) for size in (total, slope))
        stretch = self.train.max(axis=1) * self.data.weight.sum() / self.total
        column_norm = xp.broadcast_to((UNCENTRED_SQUARE * stretch[:, None]) ** 0.5, null.shape)
        present = (curvature > floor) | (not datafit.saturates)
        return Baseline(*sizes, null, least, intercept, present, column_norm)  # type: ignore[call-arg]

    def _unpenalised(self) -> Unpenalised:
        xp, factor = namespace(self.total), self.options.penalty_factor
        if factor is not None and is_traced(factor):
            features = xp.argsort(factor != 0, stable=True)[:_MOST_TRACED_FREE]
            used, complete = factor[features] == 0, (factor == 0).sum() <= len(features)
        else:
            features = np.flatnonzero([] if factor is None else np.asarray(factor) == 0)
            used, complete = np.ones(len(features), bool), np.True_
        features, used = (
            after_intercept(0, features + 1),
            after_intercept(not self.data.datafit.couples_rows, used),
        )
        return Unpenalised(features, self.loss.dense_columns(features) * used[:, None], complete)

    def _varies(self) -> Columns:
        """Mark the columns that are not constant on a fold's training rows."""
        xp, share = namespace(self.total), self.loss.share
        probe = xp.asarray(probes(2, share.shape[1]), share.dtype)[:, None]
        contrast = share * (probe - xp.vecdot(probe, share)[..., None])
        sums = matmul(xp.concatenate([share, *contrast]), self.loss.design)[:, 1:]
        mean, *variation = sums.reshape(3, len(share), -1)
        return ~(xp.hypot(*variation) < 64 * np.finfo(share.dtype).eps * abs(mean))

    def _weights(self) -> FeatureWeights:
        xp, data, options = namespace(self.total), self.data, self.options
        scale = penalty_scale(data, self.train, self.x_scale, options.standardize, options.stretch)
        omits_rows = is_traced(self.train) or not self.train.all()
        if data.fit_intercept and options.bounds is None and omits_rows:
            scale = scale * self._varies()  # The intercept does a constant column's work.
        factor, labels = options.penalty_factor, options.blocks.labels
        factor = after_intercept(
            0, np.ones(len(self.x_scale), scale.dtype) if factor is None else factor
        )
        blocks = Blocks(None if labels is None else after_intercept(0, labels + 1))
        scale = after_intercept(data.fit_intercept, scale)
        weights = FeatureWeights.of(scale, factor, options.penalty, blocks)
        if options.bounds is None:
            return weights
        bounds = Bounds(*map(after_intercept, (-np.inf, np.inf), options.bounds, strict=True))
        return weights.within(
            bounds, xp.broadcast_to(after_intercept(1, self.x_scale), weights.l1.shape)
        )

    def together(self) -> int:
        apart = is_wide(self.data) and len(self.data.weight) >= _FOLDS_APART
        return 1 if apart else len(self.total)

    def pieces(self, n_folds: int, grid: Grid) -> Pieces:
        needed = self.bytes_per_fold(self.data, grid.size) * n_folds
        size = self.options.settings.chunk_bytes * len(self.data.y) // needed
        if grid.size > 1 or not on_host(self.total) or type(self.loss) is not SmoothLoss:
            return Pieces(size, False, self.options)
        # Threads take the targets in pieces whose predictions stay in cache.
        cached = max(2 * CACHED_ENTRIES // (n_folds * len(self.data.weight)), _LEAST_TARGETS)
        return Pieces(min(size // 2, cached), True, self.options)

    def batch(self, folds: slice, targets: slice) -> StandardisedBatch:
        xp, total = namespace(self.total), self.total[folds]
        by_target = self.loss.y, self.loss.least, self.loss.offset
        y, least, offset = jax.tree.map(lambda a: a[targets] if len(a) > 1 else a, by_target)
        loss = self.loss._replace(y=y, share=self.loss.share[folds], least=least, offset=offset)
        loss = loss.given(loss.share, np.arange(len(total)))  # The loss may keep what they imply.
        term = SmoothTerm(loss, self.free, select(self.baseline, (folds, targets)))
        ones = xp.ones((len(total), len(loss.y) * self.data.n_outputs), total.dtype)
        mean, scale = (
            xp.broadcast_to(a, (len(total), len(a))) for a in (self.x_mean, self.x_scale)
        )
        weights = self.weights.map(lambda array: array[folds])
        return StandardisedBatch(
            term, weights, Units(total, mean, 0 * ones, scale, ones), self.data.n_outputs
        )

    def duplicates(self, folds: slice, weights: FeatureWeights) -> Array:
        design, weight = self.loss.design, self.data.weight
        vectors = probes(2, len(design)) * namespace(weight).sqrt(weight / weight.sum())
        scale = weights.inverse[:, 0, 0, 1:]
        fingerprints = np.broadcast_to(
            np.asarray(vectors @ design)[:, 1:], (len(scale), 2, scale.shape[1])
        )
        return after_intercept(False, later_duplicates(fingerprints, scale, self.options.bounds))
