"""FISTA with gradient restart and backtracking: the first gear.

Coordinates are scaled so that the quadratic has a unit diagonal, which makes one step size a
step per coordinate.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg._arrays import Array, namespace
from jaxreg._problem.penalty import Correction
from jaxreg._problem.quadratic import Quadratic
from jaxreg._solvers.rounds import Progress, batched, run_rounds

# How far above a curvature that was too much for the step its next bound is put.
_BACKTRACKING_MARGIN = 1.2


class FistaState(NamedTuple):
    point: Array  # (2, features) the move, and the quadratic times it
    lookahead: Array  # (2, features) likewise, where the next gradient is taken
    age: Array  # () steps since the momentum last started
    lipschitz: Array  # () the largest curvature met so far


def fista_step(quadratic: Quadratic, problem: Correction, state: FistaState) -> FistaState:
    """Take one accelerated proximal-gradient step on one problem, or on the host on a batch."""
    xp = namespace(state.point)
    total = functools.partial(xp.sum, axis=-1, keepdims=xp is np)
    step = 1 / state.lipschitz
    move = problem.prox(state.lookahead[0] - step * state.lookahead[1], step)
    point = xp.stack([move, quadratic.times(move)])

    # Products are linear in the move, so the curvature along the step costs no further product.
    stride, bend = point - state.lookahead
    curvature = total(stride * bend) / total(stride * stride)
    too_long = curvature > state.lipschitz
    # Momentum that points uphill slows convergence, so start it again.
    uphill = total(stride * (move - state.point[0])) < 0
    age = xp.where(uphill | too_long, 0, state.age + 1)

    point = xp.where(too_long, state.point, point)
    lookahead = point + age / (age + 2) * (point - state.point)
    lipschitz = xp.where(too_long, _BACKTRACKING_MARGIN * curvature, state.lipschitz)
    return FistaState(point, lookahead, age, lipschitz)


def fista(quadratic: Quadratic, problem: Correction, max_rounds: Array) -> Progress:
    """Solve a batch of corrections, (folds, problems, features)."""
    *batch, n_features = problem.coef.shape
    origin = jnp.zeros((*batch, 2, n_features), problem.coef.dtype)
    ones = jnp.ones(batch, problem.coef.dtype)
    return run_rounds(
        lambda state: batched(fista_step)(quadratic, problem, state),
        lambda state: (state.point[..., 0, :], state.point[..., 1, :]),
        FistaState(origin, origin, 0 * ones, 2 * ones),
        problem,
        max_rounds,
    )


@np.errstate(invalid="ignore", divide="ignore")  # A problem that stands still has no curvature.
def host_fista(quadratic: Quadratic, problem: Correction, max_rounds: Array) -> Progress:
    """Do as `fista` in NumPy, for a quadratic whose products cannot be compiled."""
    origin = np.zeros((2, *problem.coef.shape), problem.coef.dtype)
    ones = np.ones_like(problem.coef[..., :1])
    return run_rounds(
        functools.partial(fista_step, quadratic, problem),
        lambda state: state.point,
        FistaState(origin, origin, 0 * ones, 2 * ones),
        problem,
        max_rounds,
    )
