"""The duality gap of a smooth loss.

The dual point is the loss's slope. It is moved along the curvature until it is orthogonal to the
intercept and the unpenalised columns, and then shrunk until the penalty allows it. The loss's part
of the gap is a Kullback–Leibler divergence between two means, which their χ² distance bounds.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._objective.gaps import SATURATED, gap_unit, gap_without_dual
from jaxreg._objective.penalty import Penalty
from jaxreg._objective.smooth_loss import Batch, SmoothLoss
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, divide, namespace, stack, when

# The error of a gradient's entry, in roundings of the slope.
_ROUNDINGS = 2
# A loss below this share of the constant model's has every row on its own side.
_SEPARATED = 1e-10


class Baseline(NamedTuple):
    """What a problem's fit is measured against. The arrays are (problems,) or (targets, folds)."""

    curvature: Array  # of the constant model: the size of the terms that a gradient sums
    null: Array  # its loss
    least: Array  # the loss of a perfect fit
    present: Array  # (..., outputs) whether the training rows hold any of this output
    column_norm: Array  # the most that a standardised column has on these rows

    def unit(self, objective: Array) -> Array:
        return gap_unit(self.null, objective, self.least)


class Unpenalised(NamedTuple):
    """The intercept and the unpenalised columns. A column of zeros stands for none."""

    features: Array  # (free,)
    columns: Array  # (1 + free, rows) standardised
    complete: Array  # () whether these are all


class Point(NamedTuple):
    """Models on a working set, whose columns begin with the intercept."""

    coef: Array  # (problems, outputs, columns)
    loss: Array  # (problems,)
    gradient: Array  # (problems, outputs, columns)
    free_gradient: Array  # (problems, outputs, 1 + free) without what presses on a bound
    outside: Array  # (problems,) the largest ratio of pull to L1 weight beyond the working set
    outside_gain: Array  # (problems,) what a unit of pull could add to that


class _RowSums(NamedTuple):
    hessian: Array  # (problems, outputs, 1 + free, outputs, 1 + free)
    pearson: Array  # (problems,) the χ² distance from the fit to y
    squares: Array  # of the slope
    steepest: Array  # the largest curvature of a row


def _row_sums(loss: SmoothLoss, free: Unpenalised, batch: Batch, coef: Array) -> _RowSums:
    xp, n_outputs = namespace(coef), coef.shape[1]

    def on_rows(rows: slice, linear: Array, y: Array, share: Array) -> _RowSums:
        (slope, own, cross), columns = loss.loss.derivatives(linear, y), free.columns[:, rows]
        hessian = ((own * share[:, None])[:, :, None] * columns) @ columns.T
        hessian = hessian[:, :, :, None] * np.eye(n_outputs, dtype=own.dtype)[:, None, :, None]
        if cross is not None:
            factor = (cross * share[:, None] ** 0.5)[:, :, None] * columns
            factor = factor.reshape(len(coef), -1, factor.shape[-1])
            others = ~np.eye(n_outputs, dtype=bool)[:, None, :, None]
            hessian -= (factor @ factor.mT).reshape(hessian.shape) * others
        slope *= slope
        pearson = (slope / xp.maximum(own, np.finfo(own.dtype).tiny ** 0.5)).sum(axis=1)
        steepest = (own.max(axis=1) * (share > 0)).max(axis=-1)
        return _RowSums(
            hessian, xp.vecdot(pearson, share), xp.vecdot(slope.sum(axis=1), share), steepest
        )

    *sums, steepest = stack(list(loss.by_rows(on_rows, coef, batch, coef.shape[-1])))
    return _RowSums._make([*(one.sum(axis=0) for one in sums), steepest.max(axis=0)])


def _correction(
    hessian: Array, gradient: Array, noise: Array, free: Unpenalised, present: Array
) -> tuple[Array, Array, Array]:
    """Return the χ distance by which the slope must move, or infinity if out of its domain.

    Also returns the part of it that is rounding, and the Newton step that makes the rest.
    """
    xp, (n_problems, n_outputs, _) = namespace(hessian), gradient.shape
    size, eps = gradient[0].size, np.finfo(hessian.dtype).eps
    used = present[:, :, None] & free.columns.any(axis=1)
    if n_outputs > 1:  # A shift of all outputs changes nothing, so one of them is held.
        held = hessian[:, :, 0, :, 0].diagonal(axis1=1, axis2=2).argmax(axis=1)
        used &= (np.arange(n_outputs) != held[:, None])[:, :, None]
    used, hessian = used.reshape(n_problems, size), hessian.reshape(n_problems, size, size)
    per_scale = divide(used, xp.sqrt(hessian.diagonal(axis1=1, axis2=2)))
    hessian = (
        hessian * per_scale[:, :, None] * per_scale[:, None]
        + np.eye(size, dtype=bool) * ~used[:, None]
    )
    values, vectors = linalg.eigh(xp.nan_to_num(hessian))
    least = xp.maximum(values[:, 0], eps)
    slope = ((gradient.reshape(n_problems, 1, size) * per_scale[:, None]) @ vectors)[:, 0]
    distance = xp.sqrt((slope**2 / xp.maximum(values, eps)).sum(axis=-1))
    unknown = noise * xp.linalg.norm(per_scale, axis=-1) / xp.sqrt(least)
    distance += unknown
    step = -(vectors @ (slope / xp.maximum(values, eps))[..., None])[..., 0] * per_scale
    # A mean stays in its domain while the move adds less than a half to any predictor.
    reach = xp.linalg.norm(per_scale * xp.tile(abs(free.columns).max(axis=1), n_outputs), axis=-1)
    inside = 4 * distance * reach < xp.sqrt(least)
    valid = inside & (least > eps**0.5) & free.complete
    step = xp.where(valid[:, None], step, 0).reshape(gradient.shape)
    return xp.where(valid, distance, xp.inf), xp.where(valid, unknown, 0), step


def _relative_violation(
    loss: SmoothLoss, batch: Batch, penalty: Penalty, point: Point, noise: Array
) -> Array:
    """Return the worst violation over the size of its terms, which no tail can hide."""
    sizes = loss.term_sizes(point.coef, batch)
    violation = penalty.violation(point.coef, point.gradient)
    worst = divide(violation, sizes).max(axis=(1, 2)) + noise
    return namespace(worst).where(point.outside <= 1, worst, np.inf)


@np.errstate(over="ignore", invalid="ignore")  # An infinite bound is merely of no use.
def smooth_gap(
    loss: SmoothLoss,
    free: Unpenalised,
    batch: Batch,
    baseline: Baseline,
    penalty: Penalty,
    point: Point,
) -> tuple[Array, Array]:
    """Return each problem's relative gap, and whether a dual point proves it."""
    xp, coef, eps = namespace(point.coef), point.coef, np.finfo(point.coef.dtype).eps
    sums = _row_sums(loss, free, batch, coef)
    noise = _ROUNDINGS * eps * xp.sqrt(sums.squares)
    moved, unknown, step = _correction(
        sums.hessian, point.free_gradient, noise, free, baseline.present
    )
    proven = (moved < xp.inf) & (penalty.l1 + penalty.l2 > 0).any(axis=(1, 2))
    moved = xp.where(proven, moved, 0)
    noise, anywhere = (
        (noise + part * xp.sqrt(sums.steepest)) * baseline.column_norm for part in (unknown, moved)
    )
    gradient = point.gradient
    if coef.shape[1] > 1:  # Over many classes the bound is loose, and a pass is cheaper.
        gradient = gradient + loss.gradient_change(coef, batch, step, free.columns)
    else:
        noise = anywhere
    moved += eps * xp.sqrt((coef**2).sum(axis=(1, 2)) * sums.steepest)

    def flat(array: Array) -> Array:
        return xp.broadcast_to(array, coef.shape).reshape(len(coef), -1)

    whole, at = jax.tree.map(flat, (penalty, (coef, gradient)))
    outside, excess = point.outside + anywhere * point.outside_gain, point.loss - baseline.least
    shrink, by_l1 = whole.rescaled_slack(*at, noise, outside)
    by_l1 += xp.minimum((moved + shrink * xp.sqrt(sums.pearson)) ** 2, moved**2 + shrink * excess)
    by_l2 = whole.conjugate_slack(*at, noise) + moved**2
    gap = xp.minimum(
        xp.where((whole.l1 > 0).any(axis=-1) | (outside > 1), by_l1, xp.inf),
        xp.where((whole.l2 > 0).any(axis=-1) & (outside <= 1), by_l2, xp.inf),
    )
    objective = point.loss + whole.value(at[0])
    unit = baseline.unit(objective)

    def estimated(gap: Array) -> Array:
        violation = _relative_violation(loss, batch, penalty, point, _ROUNDINGS * eps)
        return xp.where(proven, gap, gap_without_dual(violation))

    gap = when(~proven.all(), estimated, xp.maximum(gap, 0) / unit)
    gap = xp.minimum(gap, xp.maximum((objective - baseline.least) / unit, 1))
    unpenalised = (whole.l1 + whole.l2 == 0).all(axis=-1) & (penalty.bounds is None)
    separated = unpenalised & (baseline.least == 0) & (point.loss < _SEPARATED * baseline.null)
    return xp.where(separated & (baseline.null > SATURATED), xp.inf, gap), proven
