"""Solving again, one by one and on X itself, the models that a batch could not certify.

The batched solvers work on Gram matrices and shared Hessians. Those fail on columns that are
collinear to half the precision, and on heavy tails. Ordinary data never come here.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.duplicates import is_discrete_or_copy
from jaxreg._design.scales import deviations
from jaxreg._design.units import fold_units
from jaxreg._objective.gaps import SATURATED, is_certified
from jaxreg._objective.losses import Loss
from jaxreg._objective.losses.squared import Squared
from jaxreg._objective.penalty import Bounds, Penalty
from jaxreg._objective.row_loss import RowLoss
from jaxreg._path.grid import Grid
from jaxreg._path.result import Options, Path
from jaxreg._runtime.arrays import Array, assign, is_traced, namespace, staged, while_loop
from jaxreg._solvers.root_newton import Columns, Result, RootNewton

# The shorter side and the entries of the largest square root of a Hessian that is decomposed.
_LARGEST_SIDE, _MOST_ENTRIES = 2048, 2**25
# Up to this many flops in a step, a repair is cheaper than waiting for a slow batch.
_CHEAP_STEP = 2e9
# The share of `max_iter` that a batch leaves for a cheap repair, and for any other.
_RESERVES = 0.6, 0.1
# With no more than this, a batch keeps it all.
_LEAST_BATCH_ITER = 10


def _root_shape(data: Data, joint: bool) -> tuple[int, int]:
    n_outputs = len(data.y) if joint else 1
    return n_outputs * data.design.shape[0], n_outputs * (data.design.shape[1] + 1)


def _can_repair(data: Data, joint: bool) -> bool:
    shape = _root_shape(data, joint)
    return min(shape) <= _LARGEST_SIDE and min(shape) * shape[1] <= _MOST_ENTRIES


def batch_options(data: Data, joint: bool, options: Options) -> Options:
    """Hold back some of `max_iter`, so that a problem on which a batch crawls can be repaired."""
    if not _can_repair(data, joint):
        return options
    n_rows, n_columns = _root_shape(data, joint)
    reserve = _RESERVES[n_rows * n_columns * min(n_rows, n_columns) > _CHEAP_STEP]
    xp, max_iter = namespace(options.max_iter), options.max_iter
    kept = xp.maximum(max_iter - xp.int32(reserve * max_iter), _LEAST_BATCH_ITER)
    return options._replace(max_iter=xp.minimum(max_iter, kept))


class _Models(NamedTuple):
    """A path whose models are (folds, candidates, targets)."""

    coef: Array  # (..., outputs, columns) the intercept first
    gap: Array
    n_iter: Array
    pending: Array


class _Terms(NamedTuple):
    """What varies between fits of one shape."""

    X: Array
    shift: Array
    y: Array
    weight: Array
    offset: Array | None
    train: Array
    strengths: tuple[Array, Array]  # L1 and L2, (folds, candidates, targets)
    factor: Array | None
    bounds: Bounds | None
    tol: Array
    max_iter: Array


def repair(
    path: Path,
    loss: Loss,
    joint: bool,
    problem: tuple[Data, Array, Grid, Options],
    finish: bool,
) -> Path:
    """Return the path with its models certified, as far as the precision permits.

    A batch's model that is not `converged` has too large a gap, or only an estimate of it.
    `problem` holds the data, the training sets, the grid and the options.
    """
    data, train, grid, options = problem
    xp, n_outputs = namespace(path.gap), len(data.y) if joint else 1
    certified = is_certified(path.gap, 0.0 if finish else options.tol) & path.converged
    path = path._replace(converged=is_certified(path.gap, options.tol))
    if not _can_repair(data, joint) or (not is_traced(certified) and certified.all()):
        return path
    l1, l2, restore = grid.descending((train * data.weight).sum(axis=1))
    shape = (*path.gap.shape[:2], len(data.y) // n_outputs)
    l1, l2 = (
        xp.broadcast_to(a.reshape(*a.shape[:2], -1)[..., restore].mT, shape) for a in (l1, l2)
    )
    certified, gap, n_iter = (a[..., ::n_outputs] for a in (certified, path.gap, path.n_iter))
    pending = ~certified & (n_iter < options.max_iter)
    if not is_traced(pending) and not pending.any():
        return path

    coef = xp.concatenate([path.level[..., None], path.dense(data.design.shape[1])], axis=-1)
    terms = _Terms(
        *(data.design.X, data.design.shift, data.y, data.weight, data.offset, train, (l1, l2)),
        *(options.penalty_factor, options.bounds, options.tol, options.max_iter),
    )
    coef, gap, n_iter, _ = _repair_each(
        _Models(coef.reshape(*shape, n_outputs, -1), gap.copy(), n_iter.copy(), pending.copy()),
        terms,
        loss,
        kind=type(data.design),
        flags=(data.fit_intercept, options.standardize, options.relax),
    )
    coef = coef.reshape(*path.level.shape, -1)
    gap, n_iter = (array.repeat(n_outputs, axis=2) for array in (gap, n_iter))
    return Path(coef[..., 1:], coef[..., 0], gap, n_iter, is_certified(gap, options.tol))


def _with_intercept(first: Any, rest: Array) -> Array:
    xp = namespace(first, rest)
    return xp.concatenate([xp.full(1, first, rest.dtype), rest])


def _penalty_profile(
    data: Data, train: Array, terms: _Terms, standardize: bool
) -> tuple[Penalty, Columns]:
    """Return one fold's penalty for L1 and L2 strengths of one, and its columns."""
    xp, ((mean,), (scale,)) = namespace(data.weight), fold_units(data, train)
    unit = deviations(data, train, scale[None])[0] if standardize else 1
    factor = xp.ones_like(scale) if terms.factor is None else xp.asarray(terms.factor)
    barred = (scale == 0) | xp.isinf(factor)
    factor, bounds = xp.where(barred, 0, factor), terms.bounds
    if bounds is not None:
        bounds = Bounds(*map(_with_intercept, (-np.inf, np.inf), bounds, strict=True))
    l1, l2 = (_with_intercept(0, factor * unit**power) for power in (1, 2))
    penalty = Penalty(l1, l2, _with_intercept(not data.fit_intercept, barred), bounds)
    norm = _with_intercept(1, xp.hypot(mean, scale))
    exact = None
    if norm.dtype == np.float32:
        exact = _with_intercept(True, is_discrete_or_copy(data.design.X))
    return penalty, Columns(norm, _with_intercept(0, data.design.shift), exact)


@staged("kind", "flags")
def _repair_each(
    models: _Models, terms: _Terms, loss: Loss, *, kind: type, flags: tuple[bool, bool, bool]
) -> _Models:
    xp, (fit_intercept, standardize, relax) = namespace(models.coef), flags
    data = Data(kind(terms.X, terms.shift), terms.y, terms.weight, fit_intercept, terms.offset)
    n_targets, n_outputs, n_columns = models.coef.shape[2:]
    targets = xp.asarray(data.y, data.weight.dtype).reshape(n_targets, n_outputs, -1)
    offset = xp.zeros_like(data.weight) if data.offset is None else data.offset

    def repair_fold(models: _Models) -> _Models:
        fold = models.pending.any(axis=(1, 2)).argmax()
        train = xp.asarray(terms.train)[fold]
        share = train * data.weight / (train @ data.weight)
        profile, columns = _penalty_profile(data, train[None], terms, standardize)
        profile = jax.tree.map(lambda a: xp.broadcast_to(a, (n_outputs, n_columns)), profile)
        root = None
        if isinstance(loss, Squared):
            root = RowLoss(loss, data, targets[0], share).root(*loss.curvature(targets[0]))

        def repair_one(models: _Models) -> _Models:
            candidate, target = xp.divmod(models.pending[fold].argmax(), n_targets)
            at, y = (fold, candidate, target), targets[target]
            l1, l2 = (strength[at] for strength in terms.strengths)
            level = loss.constant(y @ share, offset, share)[:, None] * fit_intercept
            null = xp.pad(level.astype(y.dtype), ((0, 0), (0, n_columns - 1)))
            # The intercept of a class that the fold lacks stays at its floor.
            absent = loss.curvature(null[:, :1].copy())[0] < SATURATED
            barred = profile.barred | (absent & (np.arange(n_columns) == 0))
            penalty = Penalty(l1 * profile.l1, l2 * profile.l2, barred, profile.bounds)
            newton = RootNewton(RowLoss(loss, data, y, share), penalty, columns, null, root)
            starts = models.coef[fold, xp.stack([candidate, xp.maximum(candidate - 1, 0)]), target]
            found = newton.solve(starts, terms.tol, terms.max_iter - models.n_iter[at])
            found = _relaxed(newton, found, terms) if relax else found
            new = found.coef, found.gap, models.n_iter[at] + found.steps, False
            return _Models(*(assign(old, at, one) for old, one in zip(models, new, strict=True)))

        return while_loop(lambda models: models.pending[fold].any(), repair_one, models)

    return while_loop(lambda models: models.pending.any(), repair_fold, models)


def _relaxed(newton: RootNewton, lasso: Result, terms: _Terms) -> Result:
    penalty = newton.penalty
    barred = penalty.barred | ((lasso.coef == 0) & (penalty.l1 > 0))
    newton = newton._replace(penalty=penalty._replace(l1=0 * penalty.l1, barred=barred))
    found = newton.solve(lasso.coef[None], terms.tol, terms.max_iter)
    gap = namespace(found.gap).maximum(found.gap, lasso.gap)
    return found._replace(gap=gap, steps=found.steps + lasso.steps)
