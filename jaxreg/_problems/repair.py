"""Solving again, one by one and on X itself, the models that a batch could not certify.

The batched solvers work on Gram matrices and shared Hessians. Those fail on columns that are
collinear to half the precision, and on heavy tails. Ordinary data never come here.
"""

import copy
import functools
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.duplicates import is_discrete_or_copy
from jaxreg._design.scales import deviations, penalty_scale
from jaxreg._design.units import fold_units
from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.gaps import SATURATED, is_certified
from jaxreg._objective.row_loss import RowLoss
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options, Path
from jaxreg._problems.smooth_folds import after_intercept
from jaxreg._runtime.arrays import (
    Array,
    assign,
    divide,
    is_traced,
    namespace,
    staged,
    when,
    while_loop,
)
from jaxreg._solvers.root_newton import ColumnSizes, Repaired, RootNewton
from jaxreg.datafits import Datafit
from jaxreg.penalties import L1
from jaxreg.penalties._bounds import Bounds
from jaxreg.penalties._coordinates import WeightedCoordinates

# The shorter side and the entries of the largest square root of a Hessian that is decomposed.
_LARGEST_SIDE, _MOST_ENTRIES = 2048, 2**25
# Up to this many flops in a step, a repair is cheaper than waiting for a slow batch.
_CHEAP_STEP = 2e9
# The share of `max_iter` that a batch leaves for a cheap repair that is likely to help, or another.
_RESERVES = 0.6, 0.1
# With no more than this, a batch keeps it all.
_LEAST_BATCH_ITER = 10


def _coupled_outputs(data: Data) -> int:
    return len(data.y) if data.datafit.couples_outputs else 1


def _root_shape(data: Data) -> tuple[int, int]:
    n_outputs = _coupled_outputs(data)
    return n_outputs * data.design.shape[0], n_outputs * (data.design.shape[1] + 1)


def _can_repair(data: Data, options: Options) -> bool:
    suits = data.datafit.smooth and not data.datafit.couples_rows and options.penalty.convex
    if not (suits and data.design.dense_entries):
        return False
    shape = _root_shape(data)
    return min(shape) <= _LARGEST_SIDE and min(shape) * shape[1] <= _MOST_ENTRIES


def batch_options(data: Data, options: Options) -> Options:
    """Keep back some of `max_iter`, so that a problem on which a batch crawls can be repaired."""
    if not _can_repair(data, options):
        return options
    n_rows, n_columns = _root_shape(data)
    is_dear = n_rows * n_columns * min(n_rows, n_columns) > _CHEAP_STEP
    reserve = _RESERVES[is_dear or not options.penalty.separable]
    xp, max_iter = namespace(options.max_iter), options.max_iter
    kept = xp.maximum(max_iter - xp.int32(reserve * max_iter), _LEAST_BATCH_ITER)
    return options._replace(max_iter=xp.minimum(max_iter, kept))


class _Models(NamedTuple):
    """A path whose models are (folds, candidates, targets)."""

    coef: Array  # (..., outputs, columns) the intercept first
    gap: Array
    n_iter: Array
    pending: Array
    unit: Array  # of the gap


class _Posed(NamedTuple):
    """What varies between fits of one shape."""

    X: Array
    shift: Array
    y: Array
    weight: Array
    offset: Array | None
    datafit: Datafit
    train: Array
    strengths: tuple[Array, Array]  # L1 and L2, (folds, candidates, targets)
    factor: Array | None
    bounds: Bounds | None
    tol: Array
    max_iter: Array
    stretch: Array | None


def repair(
    path: Path, data: Data, train: Array, grid: Grid, options: Options, finish: bool
) -> Path:
    """Return the path with its models certified, as far as the precision permits.

    A batch's model that is not `converged` has too large a gap, or only an estimate of it.
    """
    separable = options.penalty.separable
    certified = (
        is_certified(path.gap, 0.0 if finish and separable else options.tol) & path.converged
    )
    pending = ~certified & (path.n_iter < options.max_iter)
    if _can_repair(data, options) and (is_traced(pending) or pending.any()):
        posed = path, pending, data, train, grid, options
        path = _solved_again(*posed)[0] if separable else _or_unpenalised(*posed)
    return path._replace(converged=is_certified(path.gap, options.tol))


def _strengths(data: Data, train: Array, grid: Grid) -> tuple[Array, ...]:
    """Return the L1 and the L2 strengths, (folds, candidates, targets or 1)."""
    l1, l2, restore = grid.descending((train * data.weight).sum(axis=1))
    return tuple(array.reshape(*array.shape[:2], -1)[..., restore].mT for array in (l1, l2))


def _solved_again(
    path: Path, pending: Array, data: Data, train: Array, grid: Grid, options: Options
) -> tuple[Path, Array]:
    """Also returns the units of the new gaps."""
    xp, n_outputs = namespace(path.gap), _coupled_outputs(data)
    gap, n_iter, pending = (a[..., ::n_outputs].copy() for a in (path.gap, path.n_iter, pending))
    l1, l2 = (xp.broadcast_to(array, gap.shape) for array in _strengths(data, train, grid))
    coef = xp.concatenate([path.level[..., None], path.dense(data.design.shape[1])], axis=-1)
    terms = _Posed(
        *(data.design.X, data.design.shift, data.y, data.weight, data.offset, data.datafit, train),
        *((l1, l2), options.penalty_factor, options.bounds, options.tol, options.max_iter),
        options.stretch,
    )
    coef, gap, n_iter, _, unit = _repair_each(
        _Models(coef.reshape(*gap.shape, n_outputs, -1), gap, n_iter, pending, xp.ones_like(gap)),
        terms,
        kind=type(data.design),
        flags=(data.fit_intercept, options.standardize, options.relax),
    )
    coef = coef.reshape(*path.level.shape, -1)
    gap, n_iter, unit = (array.repeat(n_outputs, axis=2) for array in (gap, n_iter, unit))
    return Path(coef[..., 1:], coef[..., 0], gap, n_iter, path.converged), unit


def _or_unpenalised(
    path: Path, pending: Array, data: Data, train: Array, grid: Grid, options: Options
) -> Path:
    """Take the unpenalised fit where it is the better proven. Its penalty adds to its gap.

    That is all that a repair, which knows no blocks, can do for them.
    """
    xp, n_features, n_outputs = namespace(path.gap), data.design.shape[1], data.n_outputs
    plain, unit = _solved_again(
        path, pending, data, train, grid._replace(alphas=0 * grid.alphas), options
    )
    ones = xp.ones(n_features, path.gap.dtype)
    scale = penalty_scale(data, train, ones, options.standardize, options.stretch)
    weights = FeatureWeights.of(scale, options.penalty_factor, options.penalty, options.blocks)

    def by_model(array: Array) -> Array:
        array = xp.broadcast_to(array, path.gap.shape + array.shape[3:])
        return array.reshape(len(array), -1, n_outputs, *array.shape[3:])

    l1, l2 = (by_model(array)[..., 0] for array in _strengths(data, train, grid))
    cost = weights.at(l1, l2).value(by_model(plain.coef))
    gap = by_model(plain.gap).max(axis=2) + cost / by_model(unit).max(axis=2)
    gap, cost = (array.repeat(n_outputs, axis=1).reshape(path.gap.shape) for array in (gap, cost))
    better = pending & ((gap < path.gap) | (cost == 0))
    coef = xp.where(better[..., None], plain.coef, path.dense(n_features))
    level, gap = xp.where(better, plain.level, path.level), xp.where(better, gap, path.gap)
    return Path(coef, level, gap, path.n_iter, path.converged)


def _unit_penalty(
    data: Data, train: Array, terms: _Posed, standardize: bool, fold: Array
) -> tuple[WeightedCoordinates, ColumnSizes]:
    """Return one fold's penalty for L1 and L2 strengths of one, and its columns."""
    xp, ((mean,), (scale,)) = namespace(data.weight), fold_units(data, train)
    unit = deviations(data, train, scale[None])[0] if standardize else 1
    factor = xp.ones_like(scale) if terms.factor is None else xp.asarray(terms.factor)
    barred = (scale == 0) | xp.isinf(factor)
    if terms.stretch is not None:
        unit = divide(1, terms.stretch[fold])
        barred |= unit == 0
    factor, bounds = xp.where(barred, 0, factor), terms.bounds
    if bounds is not None:
        bounds = Bounds(*map(after_intercept, (-np.inf, np.inf), bounds, strict=True))
    l1, l2 = (after_intercept(0, factor * unit**power) for power in (1, 2))
    barred = after_intercept(not data.fit_intercept, barred)
    penalty = WeightedCoordinates(l1, l2, barred, bounds, L1())
    norm = after_intercept(1, xp.hypot(mean, scale))
    exact = None
    if norm.dtype == np.float32:
        exact = after_intercept(True, is_discrete_or_copy(data.design.X))
    return penalty, ColumnSizes(norm, after_intercept(0, data.design.shift), exact)


@staged("kind", "flags")
def _repair_each(
    models: _Models, terms: _Posed, *, kind: type, flags: tuple[bool, bool, bool]
) -> _Models:
    xp, (fit_intercept, standardize, relax) = namespace(models.coef), flags
    data = Data(
        kind(terms.X, terms.shift),
        terms.y,
        terms.weight,
        fit_intercept,
        terms.offset,
        terms.datafit,
    )
    n_targets, n_outputs, n_columns = models.coef.shape[2:]
    targets = xp.asarray(data.y, data.weight.dtype).reshape(n_targets, n_outputs, -1)
    offsets = xp.zeros_like(data.weight) if data.offset is None else data.offset
    offsets = xp.broadcast_to(offsets, data.y.shape).reshape(targets.shape)

    def repair_fold(models: _Models) -> _Models:
        fold = models.pending.any(axis=(1, 2)).argmax()
        train = xp.asarray(terms.train)[fold]
        share = train * data.weight / (train @ data.weight)
        per_alpha, columns = _unit_penalty(data, train[None], terms, standardize, fold)
        per_alpha = per_alpha.map(lambda array: xp.broadcast_to(array, (n_outputs, n_columns)))
        root, datafit = None, data.datafit
        if datafit.is_quadratic:
            root = RowLoss(data, targets[0], share).root(xp.ones_like(targets[0]), None)

        def repair_one(models: _Models) -> _Models:
            candidate, target = xp.divmod(models.pending[fold].argmax(), n_targets)
            at, offset = (fold, candidate, target), offsets[target]
            rows = RowLoss(data._replace(offset=offset), targets[target], share)
            l1, l2 = (strength[at] for strength in terms.strengths)
            level = (
                xp.asarray(datafit.null_intercept(rows.y, offset, share))[:, None] * fit_intercept
            )
            null = xp.pad(level.astype(share.dtype), ((0, 0), (0, n_columns - 1)))
            curvature = (rows.derivatives(null[:, :1]).curvature @ share)[:, None]
            # The intercept of a class that the fold lacks stays at its floor.
            absent = (curvature < SATURATED * datafit.saturates) & (np.arange(n_columns) == 0)
            weights = {"l1": l1 * per_alpha.l1, "l2": l2 * per_alpha.l2}
            penalty = copy.replace(per_alpha, **weights, barred=per_alpha.barred | absent)
            newton = RootNewton(rows, penalty, columns, null, curvature, root)
            starts = models.coef[fold, xp.stack([candidate, xp.maximum(candidate - 1, 0)]), target]
            found = newton.solve(starts, terms.tol, terms.max_iter - models.n_iter[at])
            found = _relaxed(newton, found, terms) if relax else found
            new = found.coef, found.gap, models.n_iter[at] + found.steps, False, found.unit
            return _Models(*(assign(old, at, one) for old, one in zip(models, new, strict=True)))

        return while_loop(lambda models: models.pending[fold].any(), repair_one, models)

    repair_all = functools.partial(while_loop, lambda models: models.pending.any(), repair_fold)
    return when(models.pending.any(), repair_all, models)


def _relaxed(newton: RootNewton, lasso: Repaired, terms: _Posed) -> Repaired:
    penalty = newton.penalty
    barred = penalty.barred | ((lasso.coef == 0) & (penalty.l1 > 0))
    newton = newton._replace(penalty=copy.replace(penalty, l1=0 * penalty.l1, barred=barred))
    found = newton.solve(lasso.coef[None], terms.tol, terms.max_iter)
    gap = namespace(found.gap).maximum(found.gap, lasso.gap)
    return found._replace(gap=gap, steps=found.steps + lasso.steps)
