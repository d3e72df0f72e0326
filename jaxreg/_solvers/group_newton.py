"""Newton steps on the norms of the groups: the last gear, and the finish of a group model.

A norm is the least of `(norm**2 / radius + radius) / 2` over radii. For fixed radii the problem is
therefore a ridge regression, which one factorisation solves for all targets. Its optimal value is
convex and smooth in the radii, even at zero, where a group drops out exactly. Each step minimises
the quadratic model of that value over non-negative radii.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._objective.group_penalty import GroupPenalty
from jaxreg._objective.penalty import Correction
from jaxreg._objective.quadratic import Gram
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
from jaxreg._solvers.rounds import Progress
from jaxreg._solvers.support import support_newton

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


class Point(NamedTuple):
    """The ridge solutions for some radii. The first axis is that of the problems."""

    radius: Array  # (problems, groups)
    coef: Array  # (problems, targets, features)
    gradient: Array  # of the loss
    root: Array  # (problems, features, features) of the ridge's inverse, zero off the support


def _ridge(
    matrix: Array, penalty: GroupPenalty, radius: Array, coef: Array, gradient: Array
) -> Point:
    """Solve for these radii, as a correction to `coef`."""
    xp, spread = namespace(coef), penalty.groups.spread
    diagonal = xp.linalg.diagonal(matrix)
    used = spread((radius > 0) | (penalty.l1 == 0)) & (diagonal[:, None] > 0)
    shift = spread(penalty.l2 + divide(penalty.l1, radius))
    jitter = _JITTER * xp.finfo(coef.dtype).eps * diagonal
    shifted = add_to_diagonal(matrix * (used & used.mT), xp.where(used, shift, 1)[:, 0] + jitter)
    root = linalg.inverse_root(shifted) * used
    dropped = -coef * ~used
    move = dropped - ((gradient + dropped @ matrix + shift * coef) @ root) @ root.mT
    return Point(radius, (coef + move) * used, gradient + move @ matrix, root)


def _penalty_value(penalty: GroupPenalty, point: Point) -> Array:
    squares = penalty.groups.dot(point.coef, point.coef)
    bound = divide(squares, point.radius) + point.radius
    return (penalty.l1 * bound + penalty.l2 * squares).sum(axis=-1) / 2


def _next_radius(matrix: Array, penalty: GroupPenalty, point: Point, wanted: Array) -> Array:
    """Return the non-negative radii that minimise the quadratic model."""
    xp, groups = namespace(matrix), penalty.groups
    l2 = groups.spread(penalty.l2)
    pull = (point.gradient + l2 * point.coef) * groups.spread(divide(1, penalty.l1))
    slope = penalty.l1 * (1 - groups.dot(pull, pull)) / 2 * wanted[:, None]
    smooth = add_to_diagonal(matrix.copy(), l2[:, 0])
    explained = smooth @ point.root
    hessian = groups.sums(groups.sums((smooth - explained @ explained.mT) * (pull.mT @ pull)).mT)

    # A group that nothing pulls has no curvature, and its radius belongs at zero.
    scale = xp.sqrt(xp.maximum(xp.linalg.diagonal(hessian), 0))
    per_scale = divide(1, scale)
    hessian *= per_scale[:, :, None] * per_scale[:, None, :]
    start, slope = (point.radius * scale)[:, None], (slope * per_scale)[:, None]
    worst = abs(xp.where(start > 0, slope, xp.minimum(slope, 0))).max(axis=-1, keepdims=True)
    zeros = xp.zeros_like(start)
    model = Correction(start, slope, zeros - xp.inf, zeros, zeros + _MODEL_TOLERANCE * worst)
    move = support_newton(Gram(hessian), model, _MODEL_STEPS).move
    return xp.maximum(start + move, 0)[:, 0] * per_scale


def _iterate(
    matrix: Array,
    penalty: GroupPenalty,
    start: tuple[Array, Array],
    tolerance: Array,
    max_rounds: Array,
) -> Progress:
    xp, (coef, gradient) = namespace(matrix), start
    slack = _VALUE_ROUNDINGS * xp.finfo(coef.dtype).eps

    def is_solved(point: Point) -> Array:
        return (penalty.violation(point.coef, point.gradient) <= tolerance).all(axis=-1)

    def step(state: tuple[Point, Array, Array, Array]) -> tuple[Point, Array, Array, Array]:
        point, length, rounds, solved = state
        radius = (1 - length) * point.radius + length * _next_radius(
            matrix, penalty, point, ~solved
        )
        trial = _ridge(matrix, penalty, radius, point.coef, point.gradient)
        loss = ((trial.coef - point.coef) * (trial.gradient + point.gradient)).sum(axis=(1, 2)) / 2
        value = _penalty_value(penalty, point)
        better = ~solved & (loss + _penalty_value(penalty, trial) <= (1 + slack) * value)
        point = jax.tree.map(lambda new, old: xp.where(better, new.T, old.T).T, trial, point)
        length = xp.where(better[:, None], 1, _BACKTRACKING * length)
        return point, length, rounds + ~solved, is_solved(point)

    point = _ridge(matrix, penalty, penalty.groups.norms(coef), coef, gradient)
    ones = xp.ones(len(coef), xp.int32)
    point, _, rounds, solved = while_loop(
        lambda state: (state[2].max() < max_rounds) & ~state[3].all(),
        step,
        (point, ones[:, None].astype(coef.dtype), ones, is_solved(point)),
    )
    return Progress(point.coef - coef, rounds, solved)


def group_newton(
    matrices: Array,
    penalty: GroupPenalty,
    start: tuple[Array, Array],
    tolerance: Array,
    max_rounds: Array,
) -> Progress:
    """Improve coefficients, (folds, problems, targets, features). A step is a round.

    `start` holds them and the gradient there. Problems of infinite tolerance are left alone.
    """
    xp, (coef, _) = namespace(matrices), start
    wanted = xp.isfinite(tolerance).any(axis=-1)

    def solve(at: tuple[Array, Array]) -> Progress:
        own = penalty._replace(l1=penalty.l1[at], l2=penalty.l2[at])
        return _iterate(matrices[at[0]], own, select(start, at), tolerance[at], max_rounds)

    result = Progress(xp.zeros_like(coef), xp.zeros(wanted.shape, xp.int32), ~wanted)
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
