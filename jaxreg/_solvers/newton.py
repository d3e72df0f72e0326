"""Proximal Newton for any smooth loss and any penalty: quadratic models go to `minimise`.

Gradients are always exact, so sharing a Hessian between neighbouring problems, or keeping it for
several steps, changes only the speed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg._objective.gaps import MOST_ROUNDINGS
from jaxreg._objective.smooth_loss import SmoothLoss
from jaxreg._runtime.arrays import Array, namespace, while_loop
from jaxreg._runtime.gather import over_problems
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem, Scalar
from jaxreg._solvers.hessian_reuse import HessianReuse
from jaxreg._solvers.history import History
from jaxreg._solvers.minimise import Budget
from jaxreg.penalties._bounds import clip
from jaxreg.penalties._weighted import OWN, Weighted

# The share of the present violation to which a quadratic model is solved, and the most rounds.
_FORCING, _MODEL_ROUNDS = 0.05, 100
# The share of the decrease promised by the slope that a step must deliver.
_SUFFICIENT = 1e-4
# Each rejected step is cut to this share, at most this many times.
_CUT, _MOST_CUTS = 0.3, 30
# Steps that one Hessian typically serves.
_USES = 4


class Point(NamedTuple):
    """Models, with the loss and its gradient there."""

    coef: Coef
    loss: PerProblem
    gradient: Coef


class NewtonGoal(NamedTuple):
    """When a problem is solved."""

    tolerance: PerFeature
    rounding: Callable[[Coef], PerProblem]  # the error of a computed gradient
    attempts: Scalar  # that were made before. The more, the more rounding is accepted.
    max_steps: PerProblem


class NewtonState(NamedTuple):
    point: Point
    steps: PerProblem
    history: History
    threshold: PerFeature  # the tolerance, or what rounding allows
    excess: PerProblem  # the worst violation over its threshold


def _line_search(
    evaluate: Callable[[Coef, Mask, Point], Point],
    penalty: Weighted,
    start: Point,
    candidates: tuple[Coef, Coef],
    wanted: Mask,
    noise: PerProblem,
) -> tuple[Point, Mask]:
    """Try the first candidate, then ever shorter steps to the second, until the objective falls.

    Also returns the problems that rejected the first.
    """
    xp, (first, minimum), cost = namespace(start.coef), candidates, penalty.value(start.coef)
    slope = (start.gradient * (minimum - start.coef)).sum(axis=OWN)
    promise = xp.minimum(slope + penalty.value(minimum) - cost, 0)
    faint = np.finfo(minimum.dtype).eps ** 0.5 * abs(start.loss)

    def attempt(point: Point, pending: Mask, coef: Coef, length: Any) -> tuple[Point, Mask]:
        point = evaluate(coef, pending, point)
        rise, allowed = point.loss - start.loss, _SUFFICIENT * length * promise + noise
        # Long sums can drown so small a change, while the mean of two gradients still gives it.
        by_slopes = ((start.gradient + point.gradient) * (coef - start.coef)).sum(axis=OWN) / 2
        rise = xp.where(abs(rise) < faint, xp.minimum(rise, by_slopes), rise)
        return point, pending & ~(rise + penalty.value(point.coef) - cost <= allowed)

    def backtrack(search: tuple[Point, Mask, Array]) -> tuple[Point, Mask, Array]:
        point, pending, cuts = search
        length = xp.where(cuts < _MOST_CUTS, _CUT**cuts, 0).astype(minimum.dtype)
        coef = clip(start.coef + length * (minimum - start.coef), penalty.bounds)
        return *attempt(point, pending, coef, length), cuts + 1

    point, rejected = attempt(start, wanted, first, 1.0)
    point, *_ = while_loop(
        lambda search: search[1].any() & (search[2] <= _MOST_CUTS),
        backtrack,
        (point, rejected, np.int32(1)),
    )
    return point, rejected


def _on_support(penalty: Weighted, minimum: Coef, extrapolated: Coef) -> Coef:
    """Keep an extrapolation from reviving what a model has set to zero, or put on a bound."""
    xp, bounds = namespace(minimum), penalty.bounds
    stays = penalty.stays_on_support(minimum, extrapolated) | (penalty.l1 == 0)
    coef = xp.where(stays, extrapolated, 0)
    return (
        coef if bounds is None else xp.where(bounds.surround(minimum), bounds.clip(coef), minimum)
    )


def proximal_newton(
    hessians: HessianReuse, start: Point, goal: NewtonGoal, history: History, dtype: Any
) -> NewtonState:
    """Step until every problem's violation is within its goal, or its steps are spent."""
    xp, penalty = namespace(start.coef), hessians.penalty
    gain, eps = penalty.error_gain(start.coef), np.finfo(start.coef.dtype).eps

    def evaluate(coef: Coef, wanted: Mask, others: Point) -> Point:
        def at(coef: Coef, batch: Any) -> Point:
            loss = hessians.loss
            return Point(coef, *loss.compute(SmoothLoss.evaluate, (coef, batch), loss.design))

        return over_problems(at, wanted, coef, hessians.batch, others=others)

    def judged(point: Point, steps: PerProblem, history: History) -> NewtonState:
        allowed = xp.clip(goal.attempts + steps, 1, MOST_ROUNDINGS).astype(point.coef.dtype)
        floor = (goal.rounding(point.coef) * allowed)[..., None, None] * gain
        threshold = xp.maximum(goal.tolerance, floor)
        excess = (penalty.violation(point.coef, point.gradient) / threshold).max(axis=OWN)
        return NewtonState(point, steps, history, threshold, excess)

    def unsolved(state: NewtonState) -> Mask:
        return (state.excess > 1) & (state.steps < goal.max_steps)

    def newton_step(state: NewtonState) -> NewtonState:
        """Minimise the penalty plus a quadratic model of the loss, and search towards that."""
        (coef, loss, gradient), wanted = state.point, unsolved(state)
        model = hessians.next_model(coef, state.excess, wanted)
        forcing = xp.where(wanted, xp.maximum(_FORCING * state.excess, 0.2), xp.inf)
        budget = Budget(state.history, _MODEL_ROUNDS, dtype, _USES if hessians.adaptive else 1)
        tolerance = forcing[..., None, None] * state.threshold
        minimum, history = model.minimum(penalty, coef, gradient, tolerance, budget)
        if coef.shape[-2] > 1:
            # The loss is flat along a shift of all outputs, which separate Hessians for each miss.
            shiftable = (penalty.l1 + penalty.l2 > 0) & ~penalty.barred.any(axis=-2, keepdims=True)
            minimum = minimum - penalty.cheapest_shift(minimum) * shiftable

        first = minimum
        if hessians.adaptive:
            extrapolated = hessians.anderson.extrapolate(minimum, model.scaled(minimum - coef))
            first = _on_support(penalty, minimum, extrapolated)
        noise = 8 * (goal.rounding(coef) + eps * abs(loss))
        point, rejected = _line_search(
            evaluate, penalty, state.point, (first, minimum), wanted, noise
        )
        if hessians.adaptive:
            hessians.anderson.forget(rejected)
        return judged(point, state.steps + wanted, history)

    first = judged(start, xp.zeros(start.loss.shape, xp.int32), history)
    return while_loop(lambda state: unsolved(state).any(), newton_step, first)
