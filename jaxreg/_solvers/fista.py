"""FISTA with gradient restart and backtracking: the first gear.

Coordinates are scaled so that the quadratic has a unit diagonal, which makes one step size a
step per coordinate.
"""

import functools
from typing import NamedTuple

import numpy as np

from jaxreg._objective.quadratic import Quadratic
from jaxreg._runtime.arrays import Array, namespace
from jaxreg._solvers.rounds import AnyCorrection, Progress, per_problem, run_rounds, times

# How far above a curvature that was too much for the step its next bound is put.
_BACKTRACKING_MARGIN = 1.2


class FistaState(NamedTuple):
    point: Array  # the move stacked on the quadratic times it
    lookahead: Array  # likewise, where the next gradient is taken
    age: Array  # each problem's steps since its momentum last started
    lipschitz: Array  # the largest curvature that it has met


def _dot(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=tuple(range(2, left.ndim)), keepdims=True)


def fista_step(quadratic: Quadratic, problem: AnyCorrection, state: FistaState) -> FistaState:
    """Take one accelerated proximal-gradient step."""
    xp = namespace(state.point)
    step = 1 / state.lipschitz
    move = problem.prox(state.lookahead[0] - step * state.lookahead[1], step)
    point = xp.stack([move, times(quadratic, move)])

    # Products are linear in the move, so the curvature along the step costs no further product.
    stride, bend = point - state.lookahead
    curvature = _dot(stride, bend) / _dot(stride, stride)
    too_long = curvature > state.lipschitz
    # Momentum that points uphill slows convergence, so start it again.
    uphill = _dot(stride, move - state.point[0]) < 0
    age = xp.where(uphill | too_long, 0, state.age + 1)

    point = xp.where(too_long, state.point, point)
    lookahead = point + age / (age + 2) * (point - state.point)
    lipschitz = xp.where(too_long, _BACKTRACKING_MARGIN * curvature, state.lipschitz)
    return FistaState(point, lookahead, age, lipschitz)


@np.errstate(invalid="ignore", divide="ignore")  # A problem that stands still has no curvature.
def fista(quadratic: Quadratic, problem: AnyCorrection, max_rounds: Array) -> Progress:
    """Solve a batch of corrections."""
    xp, coef = namespace(problem.coef), problem.coef
    origin = xp.zeros((2, *coef.shape), coef.dtype)
    ones = per_problem(xp.ones(coef.shape[:2], coef.dtype), coef)
    return run_rounds(
        functools.partial(fista_step, quadratic, problem),
        lambda state: state.point,
        FistaState(origin, origin, 0 * ones, 2 * ones),
        problem,
        max_rounds,
    )
