"""Newton steps on the norms of the groups: for what ADMM leaves, and the finish of a model.

A norm is the least of `(norm**2 / radius + radius) / 2` over radii. For fixed radii the problem is
therefore a ridge regression, which one factorisation solves for all outputs. Its optimal value is
convex and smooth in the radii, even at zero, where a group drops out exactly. Each step minimises
the quadratic model of that value over non-negative radii.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._objective.quadratic import Gram, Quadratic
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import (
    Array,
    add_to_diagonal,
    chunks,
    divide,
    namespace,
    on_host,
    select,
    while_loop,
)
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem, Scalar
from jaxreg._solvers.rounds import Progress
from jaxreg._solvers.support import solve_correction
from jaxreg.penalties._coordinates import CoordinateCorrection
from jaxreg.penalties._weighted import OWN, Weighted

# Roundings added to a diagonal, so that dependent unpenalised columns can be factorised.
_JITTER = 256
# A step may raise the value by this many roundings of the penalty. The last steps gain less.
_VALUE_ROUNDINGS = 64
# What is left of a step that raised the value.
_BACKTRACKING = 0.25
# The share of its slope to which a quadratic model is solved, and the most steps spent on that.
_MODEL_TOLERANCE, _MODEL_STEPS = 1e-6, 30
# Entries of the matrices that are factorised in one batch.
_BATCH_ENTRIES = 2**20
# Flops of the first-order solvers that one problem costs, per size cubed, and the largest size.
_COST, _LARGEST = 60, 4096


class RidgeFit(NamedTuple):
    """The ridge solutions for some radii. The first axis is that of the problems."""

    radius: PerFeature  # of each feature's group
    coef: Coef
    gradient: Coef  # of the loss
    root: Array  # (problems, features, features) of the ridge's inverse, zero off the support


def _ridge(matrix: Array, penalty: Weighted, radius: Array, coef: Coef, gradient: Coef) -> RidgeFit:
    """Solve for these radii, as a correction to `coef`."""
    xp, diagonal = namespace(coef), namespace(coef).linalg.diagonal(matrix)
    used = ((radius > 0) | (penalty.l1 == 0)) & ~penalty.barred & (diagonal[:, None] > 0)
    shift = penalty.l2 + divide(penalty.l1, radius)
    jitter = _JITTER * xp.finfo(coef.dtype).eps * diagonal
    shifted = add_to_diagonal(matrix * (used & used.mT), xp.where(used, shift, 1)[:, 0] + jitter)
    root = linalg.inverse_root(shifted) * used
    dropped = -coef * ~used
    move = dropped - ((gradient + dropped @ matrix + shift * coef) @ root) @ root.mT
    return RidgeFit(radius, (coef + move) * used, gradient + move @ matrix, root)


def _leaders(penalty: Weighted) -> PerFeature:
    """Mark one member of each group, in whose place the group's radius is solved for."""
    place = (penalty.l1 > 0) * np.arange(1, penalty.l1.shape[-1] + 1, dtype=np.int32)
    return (place > 0) & (place == penalty.blocks.max(place))


def _penalty_value(penalty: Weighted, fit: RidgeFit) -> PerProblem:
    squares = (fit.coef**2).sum(axis=-2, keepdims=True)
    bound = divide(squares, fit.radius) + fit.radius * _leaders(penalty)
    return (penalty.l1 * bound + penalty.l2 * squares).sum(axis=OWN) / 2


def _next_radius(matrix: Array, penalty: Weighted, fit: RidgeFit, wanted: Mask) -> PerFeature:
    """Return the non-negative radii that minimise the quadratic model."""
    xp, blocks, leads = namespace(matrix), penalty.blocks, _leaders(penalty)
    dual = (fit.gradient + penalty.l2 * fit.coef) * divide(1, penalty.l1)
    slope = penalty.l1 * (1 - blocks.dot(dual, dual)) / 2 * wanted[:, None, None]

    smooth = add_to_diagonal(matrix.copy(), penalty.l2[:, 0])
    explained = smooth @ fit.root
    hessian = (smooth - explained @ explained.mT) * (dual.mT @ dual)
    for _ in range(2):
        hessian = blocks.sum(hessian[:, :, None])[:, :, 0].mT
    # A group without a gradient has no curvature, and its radius belongs at zero.
    scale = xp.sqrt(xp.maximum(xp.linalg.diagonal(hessian), 0))[:, None] * leads
    per_scale = divide(1, scale)
    start, slope = (fit.radius * scale)[:, None], (slope * per_scale)[:, None]

    worst = abs(xp.where(start > 0, slope, xp.minimum(slope, 0))).max(axis=-1, keepdims=True)
    zeros = xp.zeros_like(start)
    model = CoordinateCorrection(
        start, zeros + _MODEL_TOLERANCE * worst, slope, zeros - xp.inf, zeros
    )
    move = solve_correction(Gram(hessian * per_scale * per_scale.mT), model, _MODEL_STEPS).move
    return blocks.sum(xp.maximum(start + move, 0)[:, 0] * per_scale)


def _iterate(
    matrix: Array,
    penalty: Weighted,
    coef: Coef,
    gradient: Coef,
    tolerance: PerFeature,
    max_rounds: Scalar,
) -> Progress:
    xp = namespace(matrix)
    slack = _VALUE_ROUNDINGS * xp.finfo(coef.dtype).eps

    def is_solved(fit: RidgeFit) -> Mask:
        return (penalty.violation(fit.coef, fit.gradient) <= tolerance).all(axis=OWN)

    def step(state: tuple[RidgeFit, Array, Array, Mask]) -> tuple[RidgeFit, Array, Array, Mask]:
        fit, length, rounds, solved = state
        radius = (1 - length) * fit.radius + length * _next_radius(matrix, penalty, fit, ~solved)
        trial = _ridge(matrix, penalty, radius, fit.coef, fit.gradient)
        loss = ((trial.coef - fit.coef) * (trial.gradient + fit.gradient)).sum(axis=OWN) / 2
        value = _penalty_value(penalty, fit)
        better = ~solved & (loss + _penalty_value(penalty, trial) <= (1 + slack) * value)
        better = better[:, None, None]
        fit = jax.tree.map(lambda new, old: xp.where(better, new, old), trial, fit)
        return fit, xp.where(better, 1, _BACKTRACKING * length), rounds + ~solved, is_solved(fit)

    fit = _ridge(matrix, penalty, penalty.blocks.length(coef * (penalty.l1 > 0)), coef, gradient)
    ones = xp.ones(len(coef), xp.int32)
    fit, _, rounds, solved = while_loop(
        lambda state: (state[2].max() < max_rounds) & ~state[3].all(),
        step,
        (fit, ones[:, None, None].astype(coef.dtype), ones, is_solved(fit)),
    )
    return Progress(fit.coef - coef, rounds, solved)


def group_newton(
    quadratic: Quadratic,
    penalty: Weighted,
    coef: Coef,
    gradient: Coef,
    tolerance: PerFeature,
    max_rounds: Scalar,
) -> Progress:
    """Improve the problems that have a finite tolerance. A step is a round."""
    xp, wanted = namespace(coef), namespace(coef).isfinite(tolerance).any(axis=OWN)
    result = Progress(xp.zeros_like(coef), xp.zeros(wanted.shape, xp.int32), ~wanted)
    if coef.shape[-1] > _LARGEST:  # Only a trace comes here, and never runs it.
        return result
    matrices = quadratic.matrices()

    def solve(at: tuple[Array, Array]) -> Progress:
        own = penalty.map(lambda array: array[at][:, :1])
        return _iterate(matrices[at[0]], own, *select((coef, gradient, tolerance), at), max_rounds)

    if on_host(matrices):
        folds, problems = np.nonzero(wanted)
        for part in chunks(len(folds), _BATCH_ENTRIES // matrices[0].size):
            at = folds[part], problems[part]
            for whole, solved in zip(result, solve(at), strict=True):
                whole[at] = solved
        return result

    def solve_if_wanted(at: tuple[Array, Array]) -> Progress:
        return jax.lax.cond(wanted[at][0], solve, lambda at: select(result, at), at)

    solved = jax.lax.map(solve_if_wanted, tuple(xp.indices(wanted.shape).reshape(2, -1, 1)))
    return jax.tree.map(lambda new, old: new.reshape(old.shape), solved, result)


def group_newton_flops(coef: Coef, wanted: Mask) -> Scalar | float:
    size = coef.shape[-1]
    return _COST * float(size) ** 3 * wanted.sum() if size <= _LARGEST else np.inf
