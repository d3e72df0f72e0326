"""Some folds and targets in standardised units, and the way to the path loop and back."""

import copy
import itertools
import math
from typing import NamedTuple, Protocol

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.units import Units, is_finite
from jaxreg._homotopy.starts import exact_starts, suits_homotopy
from jaxreg._objective.feature_weights import FeatureWeights, may_be_free
from jaxreg._objective.squared_loss import GramLoss
from jaxreg._path.refinement import AlphaBlock
from jaxreg._path.spans import edges_by_ratio, edges_by_size
from jaxreg._path.walk import Plan, solve_path
from jaxreg._path.working_set import first_working_set, is_shared
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options, Path, join_paths
from jaxreg._runtime.arrays import Array, chunks, divide, is_traced, namespace, on_host
from jaxreg._runtime.gather import gather, scatter
from jaxreg._runtime.parallel import parallel_map
from jaxreg._runtime.shapes import PerPath
from jaxreg._terms.quadratic_term import QuadraticTerm
from jaxreg._terms.smooth_term import SmoothTerm
from jaxreg.penalties._weighted import OWN

# From this share of the penalty on, the L2 term makes supports several times larger.
_DENSE_L2_SHARE = 0.7
# l1_ratios that are solved as one batch. More wait for their slowest, and suit one inverse less.
_RATIOS_TOGETHER = 3
# An alpha that was solved for is rounded up, or the first feature enters at the size of a rounding.
_ALPHA_ROUNDINGS = 4096


class Pieces(NamedTuple):
    """How the targets of some folds are cut up."""

    n_targets: int  # in each piece
    threaded: bool
    options: Options


class StandardisedFolds(Protocol):
    """What all the batches of a problem share."""

    data: Data

    def together(self) -> int:
        """Return how many folds are best solved as one batch."""

    def pieces(self, n_folds: int, grid: Grid) -> Pieces: ...

    def batch(self, folds: slice, targets: slice) -> StandardisedBatch: ...

    def duplicates(self, folds: slice, weights: FeatureWeights) -> Array:
        """Mark the columns that repeat an earlier one, (folds or 1, features)."""


class StandardisedBatch(NamedTuple):
    """A smooth term has the intercept as one more feature, the first. `units` lack it."""

    term: QuadraticTerm | SmoothTerm
    weights: FeatureWeights
    units: Units  # of each output. Those of one model have one `y_scale`.
    n_outputs: int

    @property
    def _y_scale(self) -> Array:
        return namespace(self.units.y_scale).where(self.units.y_scale > 0, self.units.y_scale, 1)

    def _by_target(self, array: Array) -> Array:
        """Split the outputs of (folds, all outputs, ...) into (targets, outputs)."""
        return array.reshape(len(array), -1, self.n_outputs, *array.shape[2:])

    def standardised(self, start: Path | None) -> Array:
        """Return (folds, candidates or 1, all outputs, features): constant models by default."""
        xp, units, n_features = namespace(self.units.total), self.units, self.units.x_scale.shape[1]
        if start is None:
            coef = xp.zeros(
                (len(units.total), 1, *units.y_scale.shape[1:], n_features), units.total.dtype
            )
        else:
            start = start if start.level.ndim > 1 else start.take(None, None)
            coef = start.dense(n_features)
        scaled = coef * units.x_scale[:, None, None] / self._y_scale[:, None, :, None]
        if isinstance(self.term, QuadraticTerm):
            return scaled
        intercept = self.term.baseline.intercept.reshape(len(scaled), 1, -1)
        if start is not None:
            intercept = start.level + xp.vecdot(coef, units.x_mean[:, None, None])
        return xp.concatenate([intercept[..., None], scaled], axis=-1)

    def restored(self, block: AlphaBlock, options: Options) -> Path:
        """Turn solved paths into models of X."""
        xp, units = namespace(block.coef), self.units

        def by_candidate(array: Array) -> Array:
            """From (folds, paths, alphas, outputs, ...) to (folds, candidates, targets, ...)."""
            n_folds, n_all = units.y_scale.shape
            tail, n_candidates = array.shape[4:], math.prod(array.shape[1:4]) // n_all
            array = array.reshape(n_folds, -1, n_candidates, self.n_outputs, *tail)
            return array.swapaxes(1, 2).reshape(n_folds, n_candidates, n_all, *tail)

        coef, features, level = by_candidate(block.coef), block.working_set, units.y_mean[:, None]
        gap, n_iter, converged = (
            by_candidate(array[..., None].repeat(self.n_outputs, axis=-1)) for array in block.report
        )
        gap = xp.where(is_finite(units.x_scale, units.y_scale)[:, None], gap, xp.nan)
        if isinstance(self.term, SmoothTerm):
            coef, level = coef[..., 1:], coef[..., 0]
            features = None if features is None else features[1:] - 1
        features = slice(None) if features is None else features
        coef = coef * divide(self._y_scale[:, :, None], units.x_scale[:, None, features])[:, None]
        path = Path(coef, level, gap, n_iter, converged, features).within(options.bounds)
        x_mean = units.x_mean[:, None, None, path.features]
        return path._replace(level=level - xp.vecdot(path.coef, x_mean))

    def solve(self, grid: Grid, options: Options, start: Path | None, finish: bool) -> Path:
        """Solve a grid from one model for each target, or on the host from a whole path."""
        xp, coef = namespace(self.units.total), self.standardised(start)

        def solve_run(run: slice) -> Path:
            l1, l2, restore = grid.for_ratios(run).descending(self.units.total)
            own = coef[:, :, None]  # (folds, l1_ratios or 1, alphas or 1, all outputs, features)
            if coef.shape[1] > 1:
                own = coef.reshape(len(coef), -1, l1.shape[-1], *coef.shape[2:])[:, run]
                own = own.reshape(len(own), -1, *coef.shape[2:])[:, xp.argsort(restore)]
                own = own.reshape(len(own), -1, l1.shape[-1], *coef.shape[2:])
            own = xp.moveaxis(own.reshape(*own.shape[:3], -1, self.n_outputs, own.shape[-1]), 3, 1)
            y_scale = self._by_target(self._y_scale)[..., :1, None]
            l1, l2 = xp.broadcast_arrays(l1 / y_scale, l2)
            own = xp.broadcast_to(own, (*l1.shape[:3], *own.shape[3:]))
            l1, l2, own = (a.reshape(len(a), -1, *a.shape[3:]) for a in (l1, l2, own))
            return self.restored(self._walk(l1, l2, own, options, finish), options).reordered(
                restore
            )

        paths = parallel_map(solve_run, self._alike(grid), math.inf)
        return join_paths(list(paths), self.units.x_scale.shape[1], axis=1)

    def _alike(self, grid: Grid) -> list[slice]:
        """Cut the l1_ratios into short runs with similar supports. The lasso runs alone."""
        if not on_host(self.units, grid) or len(ratios := grid.l1_ratios[0]) == 1:
            return [slice(None)]
        wide = not isinstance(self.term.loss, GramLoss)
        kind = np.where(ratios == 1, -1, wide & (1 - ratios > _DENSE_L2_SHARE))
        edges = [0, *(np.flatnonzero(np.diff(kind)) + 1), len(kind)]
        return [
            slice(first + part.start, first + part.stop)
            for first, last in itertools.pairwise(edges)
            for part in chunks(last - first, _RATIOS_TOGETHER)
        ]

    def _walk(
        self, l1: PerPath, l2: PerPath, coef: Array, options: Options, finish: bool
    ) -> AlphaBlock:
        term, weights, settings, index, n_exact = self.term, self.weights, options.settings, None, 0
        unshrunk = None
        if isinstance(term, QuadraticTerm):
            lasso = (
                on_host(l1)
                and l1.all()
                and not l2.any()
                and l1.shape[:2] == self.units.y_scale.shape
            )
            if lasso and not coef.any() and suits_homotopy(term.loss, l1, weights):
                index, both, n_exact = exact_starts(term.loss, l1, weights, options.relax)
                coef, unshrunk = both[..., :1, :], both[..., 1:, :] if options.relax else None
            shape = len(l1), l1.shape[1] * self.n_outputs, l1.shape[2], weights.n_features
            edges = edges_by_size(shape, n_exact, settings.block_width)
        else:
            edges = edges_by_ratio(l1 + l2, settings.block_width)
        plan = Plan(edges, settings.working_dtype, finish, options.relax, n_exact)
        limits = options.tol, options.max_iter
        return solve_path(term, weights, (l1, l2), (index, coef), limits, unshrunk, plan=plan)

    def alpha_max(self, options: Options, exact_null: bool) -> Array:
        """Return each target's least L1 strength at which no penalised coefficient moves."""
        xp, term, weights = namespace(self.units.total), self.term, self.weights
        coef = self._by_target(self.standardised(None)[:, 0]) + weights.nearest_zero()
        if (
            exact_null
            and not may_be_free(options.penalty_factor)
            and not weights.nearest_zero().any()
        ):
            gradient = self._by_target(term.null_gradient())
        else:
            ones, pinned = xp.ones((*coef.shape[:2], 1), coef.dtype), weights.pinned()
            batch, options = self._replace(weights=pinned), options._replace(relax=False)
            null = batch._walk(ones, 0 * ones, coef[:, :, None], options, finish=True)
            features = None if null.working_set is None else null.working_set[None]
            coef, index = scatter(null.coef[:, :, 0], features, weights.n_features), None
            if on_host(coef):
                index = first_working_set(coef.any(axis=(1, 2)), weights, is_shared(term, weights))
            penalty = pinned.on(index).at(ones[..., 0], 0 * ones[..., 0])
            term = term.for_path(weights, index, coef.shape[1])
            gradient = term.evaluate(index, penalty, gather(coef, index)).gradient
            gradient = gradient * (1 + _ALPHA_ROUNDINGS * np.finfo(np.float64).eps)
        entry = weights.entry_strengths(gradient, coef=coef).max(axis=OWN)
        return (entry * self._by_target(self.units.y_scale)[..., 0]).max(axis=0)


def without_duplicates(
    batch: StandardisedBatch, source: StandardisedFolds, folds: slice, grid: Grid
) -> StandardisedBatch:
    """Let the lasso leave each column that repeats another to the first of them."""
    weights = batch.weights
    if not weights.penalty.separable or is_traced(batch, grid):
        return batch
    if not np.asarray(grid.alphas * (1 - grid.l1_ratios[..., None]) == 0).any():
        return batch
    duplicates = np.broadcast_to(source.duplicates(folds, weights)[:, None, None], weights.l1.shape)
    return batch._replace(weights=copy.replace(weights, duplicates=duplicates))
