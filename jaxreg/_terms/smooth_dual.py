"""The dual point of a smooth loss.

The dual point is the loss's slope. It is moved along the curvature until it is orthogonal to the
intercept and the unpenalised columns. The loss's part of the gap is a Kullback–Leibler
divergence between two means, which their χ² distance bounds.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._objective.gaps import TYPICAL_ROUNDINGS
from jaxreg._objective.smooth_loss import Batch, SmoothLoss
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg._runtime.shapes import Coef, PerProblem


class Baseline(NamedTuple):
    """What a problem's fit is measured against. The arrays are (folds, targets or problems)."""

    curvature: PerProblem  # of the constant model
    slope: PerProblem  # the size of the terms that its gradient sums
    null: PerProblem  # its loss
    least: PerProblem  # the loss of a perfect fit
    intercept: Array  # (..., outputs) of the constant model
    present: Array  # (..., outputs) whether the training rows hold any of this output
    column_norm: PerProblem  # the most that a standardised column has on these rows


class Unpenalised(NamedTuple):
    """The unpenalised columns, the intercept's first. A column of zeros stands for none."""

    features: Array  # (free,)
    columns: Array  # (free, rows) standardised
    complete: Array  # () whether these are all


class _RowSums(NamedTuple):
    hessian: Array  # (problems, outputs, free, outputs, free)
    pearson: Array  # (problems,) the χ² distance from the fit to y
    squares: Array  # of the slope
    steepest: Array  # the largest curvature of a row


def _row_sums(loss: SmoothLoss, free: Unpenalised, batch: Batch, coef: Array) -> _RowSums:
    xp, n_outputs, given = namespace(coef), coef.shape[1], loss.given(loss.share, batch.fold)
    datafit: Any = given.datafit

    def on_rows(rows: slice, linear: Array, y: Array, share: Array) -> _RowSums:
        (slope, own, cross), columns = given.derivatives(y, linear), free.columns[:, rows]
        if loss.datafit.couples_rows and len(columns) > 1:
            bent = datafit.bend(linear, columns[:, None, None]).transpose(1, 2, 0, 3)
        else:
            bent = own[:, :, None] * columns
        hessian = (bent * share[:, None, None]) @ columns.T
        hessian = hessian[:, :, :, None] * np.eye(n_outputs, dtype=own.dtype)[:, None, :, None]
        if cross is not None:
            factor = (cross * share[:, None] ** 0.5)[:, :, None] * columns
            factor = factor.reshape(len(coef), -1, factor.shape[-1])
            others = ~np.eye(n_outputs, dtype=bool)[:, None, :, None]
            hessian -= (factor @ factor.mT).reshape(hessian.shape) * others
        slope = slope * slope
        pearson = (slope / xp.maximum(own, np.finfo(own.dtype).tiny ** 0.5)).sum(axis=1)
        steepest = (own.max(axis=1) * (share > 0)).max(axis=-1)
        return _RowSums(
            hessian, xp.vecdot(pearson, share), xp.vecdot(slope.sum(axis=1), share), steepest
        )

    def combine(one: _RowSums, other: _RowSums) -> _RowSums:
        return jax.tree.map(xp.add, one, other)._replace(
            steepest=xp.maximum(one.steepest, other.steepest)
        )

    return loss.reduce_rows(on_rows, coef, batch, coef.shape[-1], combine)


def _correction(
    hessian: Array, gradient: Array, noise: Array, free: Unpenalised, present: Array
) -> tuple[Array, Array, Array]:
    """Return the χ distance by which the slope must move, or infinity if out of its domain.

    Also returns the part of it that is rounding, and the Newton step that makes the rest.
    """
    xp, (n_problems, n_outputs, _) = namespace(hessian), gradient.shape
    size, eps = gradient[0].size, np.finfo(hessian.dtype).eps
    used = present[:, :, None] & free.columns.any(axis=1)
    if n_outputs > 1:  # A shift of all outputs changes nothing, so one of them is fixed.
        fixed = hessian[:, :, 0, :, 0].diagonal(axis1=1, axis2=2).argmax(axis=1)
        used &= (np.arange(n_outputs) != fixed[:, None])[:, :, None]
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


def move_slope(
    loss: SmoothLoss,
    batch: Batch,
    baseline: Baseline,
    coef: Coef,
    gradient: Coef,
    free_gradient: Array,
    free: Unpenalised,
) -> tuple[Array, ...]:
    """Return the first fields of a `DualPoint`, up to `proven`, for a flat batch."""
    xp, eps = namespace(coef), np.finfo(coef.dtype).eps
    sums = _row_sums(loss, free, batch, coef)
    noise = TYPICAL_ROUNDINGS * eps * xp.sqrt(sums.squares)
    moved, unknown, step = _correction(sums.hessian, free_gradient, noise, free, baseline.present)
    proven = moved < xp.inf
    moved = xp.where(proven, moved, 0)
    noise, anywhere = (
        (noise + part * xp.sqrt(sums.steepest)) * baseline.column_norm for part in (unknown, moved)
    )
    if coef.shape[1] > 1:  # Over many classes the bound is loose, and a pass is cheaper.
        gradient = gradient + loss.gradient_change(coef, batch, step, free.columns)
    else:
        noise = anywhere
    moved += eps * xp.sqrt((coef**2).sum(axis=(1, 2)) * sums.steepest)
    misfit = xp.sqrt(sums.pearson) + (0 if loss.datafit.self_concordant else xp.inf)
    return gradient, noise, anywhere, moved, misfit, proven
