"""Newton steps on the support: for what ADMM leaves, and the finish of a model.

This is an active-set method. Features enter only when the support is solved, and a step never
raises the objective, so it ends at the exact optimum whatever the conditioning. A problem has
one output.
"""

import copy
from typing import NamedTuple

import numpy as np

from jaxreg._objective.quadratic import Quadratic, solve_on_supports
from jaxreg._objective.root import Root
from jaxreg._runtime.arrays import Array, assign, divide, namespace, on_host, select, while_loop
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem, Scalar
from jaxreg._solvers.rounds import Progress
from jaxreg.penalties._coordinates import CoordinateCorrection, WeightedCoordinates
from jaxreg.penalties._weighted import OWN

# Tried beside the step to the first sign change, since they can drop many features at once.
_STEP_LENGTHS = (1.0, 0.5, 0.125)
# One feature may enter per this many on the support. Of too many, most are dropped one by one.
_SUPPORT_PER_ENTRANT = 8
# Steps on one support after which rounding, and not the last step, is what remains.
_REFINEMENTS = 8
# Newton steps that a problem typically needs after ADMM, times their inefficiency per flop.
_COST = 50


class SupportState(NamedTuple):
    move: Coef
    product: Coef  # the quadratic times the move
    side: Coef  # the sign of each coordinate on the support, which may still be at zero
    ready: Mask  # whether the last step left the support as it was
    rounds: PerProblem
    solved: Mask


def _is_inside(problem: CoordinateCorrection, move: Array) -> Array:
    return True if problem.limits is None else problem.limits.surround(move)


def _admit(problem: CoordinateCorrection, state: SupportState, slope: Array) -> Array:
    """Put the steepest features on the support, in the problems that are ready.

    Unless the support is solved exactly, an entrant may be pushed straight back out, for ever.
    """
    xp, side, coef = namespace(slope), state.side, problem.coef + state.move
    ready = state.ready | (side == 0).all(axis=OWN)
    outside = xp.where((abs(slope) > problem.tolerance) & (side == 0), abs(slope), 0)
    n_more = (side != 0).sum(axis=-1, keepdims=True) // _SUPPORT_PER_ENTRANT
    bar = xp.take_along_axis(-xp.sort(-outside, axis=-1), n_more, axis=-1)
    unpenalised = (problem.right_slope == problem.left_slope) & _is_inside(problem, state.move)
    enters = ((outside > 0) & ready[..., None, None] & (outside >= bar)) | (
        unpenalised & (side == 0)
    )
    return xp.where(enters, xp.sign(xp.where(coef == 0, -slope, coef)), side)


def support_step(
    quadratic: Quadratic | Root, problem: CoordinateCorrection, state: SupportState
) -> SupportState:
    """Take one Newton step in every unsolved problem, keeping each coefficient's sign."""
    xp = namespace(state.move)
    slope = problem.slope(state.move, state.product)
    side = _admit(problem, state, slope)
    support = (side != 0) & ~state.solved[..., None, None]
    direction = solve_on_supports(quadratic, support, problem.l2, -slope)

    # How long a step brings each shrinking coefficient to zero, and any other to its bound.
    coef = problem.coef + state.move
    shrinks = (side * direction < 0) & (problem.right_slope != problem.left_slope)
    reach = xp.where(shrinks, divide(abs(coef), abs(direction)), xp.inf)
    stop = -problem.coef
    if problem.limits is not None:
        limit = xp.where(direction > 0, problem.limits.upper, problem.limits.lower)
        distance = xp.where(direction == 0, xp.inf, abs(limit - state.move))
        to_limit = distance / xp.where(direction == 0, 1, abs(direction))
        stop, reach = xp.where(to_limit < reach, limit, stop), xp.minimum(reach, to_limit)
    first = xp.minimum(reach.min(axis=-1, keepdims=True), 1)
    # A direction that rounding has spoilt must stop where the objective stops falling.
    bend = xp.vecdot(direction, quadratic.times(direction) + problem.l2 * direction)[..., None]
    fall = xp.maximum(-xp.vecdot(direction, slope), 0)[..., None]
    safe = xp.where(first * bend > 2 * fall, divide(fall, bend), first)
    lengths = xp.stack([safe, *(xp.maximum(first, length) for length in _STEP_LENGTHS)])

    strides = xp.where(reach <= lengths, stop - state.move, lengths * direction)
    bends = xp.stack([quadratic.times(stride) for stride in strides])
    changes = (strides * (slope + (bends + problem.l2 * strides) / 2)).sum(axis=-1, keepdims=True)
    best = changes.argmin(axis=0)[None]
    length, bend = (xp.take_along_axis(array, best, axis=0)[0] for array in (lengths, bends))

    dropped = reach <= length
    move = xp.where(dropped, stop, state.move + length * direction)
    product = state.product + bend
    solved = state.solved | problem.is_solved(move, product)
    ready = ~dropped.any(axis=OWN)
    return SupportState(move, product, side * ~dropped, ready, state.rounds + ~state.solved, solved)


def _first_state(problem: CoordinateCorrection, solved: Array) -> SupportState:
    xp = namespace(problem.coef)
    origin, rounds = xp.zeros_like(problem.coef), xp.zeros(solved.shape, xp.int32)
    side = xp.sign(problem.coef) * _is_inside(problem, origin)
    return SupportState(origin, origin, side, solved, rounds, solved)


def _iterate(
    quadratic: Quadratic, problem: CoordinateCorrection, solved: Array, max_rounds: Array
) -> Progress:
    state = while_loop(
        lambda state: (state.rounds.max() < max_rounds) & ~state.solved.all(),
        lambda state: support_step(quadratic, problem, state),
        _first_state(problem, solved),
    )
    return Progress(state.move, state.rounds, state.solved)


def refined_solution(root: Root, problem: CoordinateCorrection, max_rounds: int) -> SupportState:
    """Solve one correction, (1, 1, 1, features), to far below the rounding of its coefficients.

    Each step's effect joins the slopes, so that the next meets only the rounding of what is left.
    """

    def step(
        carry: tuple[SupportState, CoordinateCorrection, Array],
    ) -> tuple[SupportState, CoordinateCorrection, Array]:
        state, problem, unchanged = carry
        new = support_step(root, problem, state._replace(product=0 * state.product))
        right, left = problem.right_slope + new.product, problem.left_slope + new.product
        return (
            new._replace(product=state.product + new.product),
            copy.replace(problem, right_slope=right, left_slope=left),
            (unchanged + 1) * (new.side == state.side).all(),
        )

    def keep_going(carry: tuple[SupportState, CoordinateCorrection, Array]) -> Array:
        state, _, unchanged = carry
        return (~state.solved & (state.rounds < max_rounds)).all() & (unchanged < _REFINEMENTS)

    first = _first_state(problem, namespace(problem.coef).zeros((1, 1), bool))
    return while_loop(keep_going, step, (first, problem, np.int32(0)))[0]


def solve_correction(
    quadratic: Quadratic, problem: CoordinateCorrection, max_rounds: Scalar | int
) -> Progress:
    """Solve a batch of corrections. A step is a round."""
    origin = namespace(problem.coef).zeros_like(problem.coef)
    solved = problem.is_solved(origin, origin)
    if not on_host(solved):
        return _iterate(quadratic, problem, solved, max_rounds)
    # Often only a few stragglers are left, so the batch is cut down to them.
    order = np.argsort(solved, axis=1, kind="stable")[:, : max((~solved).sum(axis=1).max(), 1)]
    at = (np.arange(len(solved))[:, None], order)
    progress = _iterate(quadratic, select(problem, at), solved[at], max_rounds)
    untouched = Progress(origin, np.zeros(solved.shape, np.int32), solved)
    return Progress(
        *(assign(whole, at, part) for whole, part in zip(untouched, progress, strict=True))
    )


def support_newton(
    quadratic: Quadratic,
    penalty: WeightedCoordinates,
    coef: Coef,
    gradient: Coef,
    tolerance: PerFeature,
    max_rounds: Scalar,
) -> Progress:
    problem = penalty.around(coef, gradient, tolerance, coef.dtype)
    return solve_correction(quadratic, problem, max_rounds)


def support_newton_flops(coef: Coef, wanted: Mask) -> Scalar:
    return _COST * ((1.0 * (coef != 0).sum(axis=OWN)) ** 3 * wanted).sum()
