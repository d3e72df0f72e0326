"""FISTA with gradient restart and backtracking.

Coordinates are scaled so that the quadratic has a unit diagonal, which makes one step size a
step per coordinate.
"""

from typing import NamedTuple

import numpy as np

from jaxreg._objective.quadratic import Quadratic
from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import Coef, Scalar
from jaxreg._solvers.rounds import Progress, batched, run_rounds
from jaxreg.penalties._weighted import OWN, Correction

# How far above a curvature that was too much for the step its next bound is put.
_BACKTRACKING_MARGIN = 1.2


class FistaState(NamedTuple):
    move: Coef
    gradient: Coef  # of the quadratic, at the move
    lookahead: Coef  # where the next step starts
    lookahead_gradient: Coef
    age: Array  # steps since the momentum last started
    lipschitz: Array  # the largest curvature that has been met


def _dot(left: Coef, right: Coef) -> Array:
    return (left * right).sum(axis=OWN, keepdims=True)


def fista_step(quadratic: Quadratic, problem: Correction, state: FistaState) -> FistaState:
    """Take one accelerated proximal-gradient step on one problem; `vmap` supplies the batch."""
    xp, step = namespace(state.move), 1 / state.lipschitz
    move = problem.prox(state.lookahead - step * state.lookahead_gradient, step)
    gradient = quadratic.times(move)

    # The gradient is linear in the move, so the curvature along the step costs no further product.
    stride = move - state.lookahead
    curvature = _dot(stride, gradient - state.lookahead_gradient) / _dot(stride, stride)
    too_long = curvature > state.lipschitz
    lipschitz = xp.where(too_long, _BACKTRACKING_MARGIN * curvature, state.lipschitz)

    # Momentum that points uphill slows convergence, so start it again.
    uphill = _dot(stride, move - state.move) < 0
    age = xp.where(uphill | too_long, 0, state.age + 1)
    momentum = age / (age + 2)

    move = xp.where(too_long, state.move, move)
    gradient = xp.where(too_long, state.gradient, gradient)
    lookahead = move + momentum * (move - state.move)
    lookahead_gradient = gradient + momentum * (gradient - state.gradient)
    return FistaState(move, gradient, lookahead, lookahead_gradient, age, lipschitz)


@np.errstate(invalid="ignore", divide="ignore")  # A problem that stands still has no curvature.
def fista(quadratic: Quadratic, problem: Correction, max_rounds: Scalar) -> Progress:
    """Solve a batch of corrections."""
    origin = namespace(problem.coef).zeros_like(problem.coef)
    zeros = origin[..., :1, :1]
    start = FistaState(origin, origin, origin, origin, zeros, zeros + 2)
    step = batched(fista_step, quadratic, problem)
    return run_rounds(step, lambda state: (state.move, state.gradient), start, problem, max_rounds)
