"""Proximal Newton for any smooth loss: quadratic models go to the lasso solvers.

Problems are laid out as (lines, folds, alphas). Gradients are always exact, so sharing a Hessian
between neighbouring problems, or keeping it for several steps, changes only the speed.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg._objective.penalty import Bounds, Penalty, clip
from jaxreg._objective.smooth_loss import Batch, Hessian, SmoothLoss
from jaxreg._runtime.arrays import Array, assign, namespace, on_host, select, while_loop
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.gearbox import Gearbox
from jaxreg._solvers.gears import minimise
from jaxreg._solvers.steering import Steering

# The share of the present violation to which a quadratic model is solved, and the most rounds.
_FORCING, _MODEL_ROUNDS = 0.05, 100
# The share of the decrease promised by the slope that a step must deliver.
_SUFFICIENT = 1e-4
# Each rejected step is cut to this share, at most this many times.
_CUT, _MOST_CUTS = 0.3, 30
# Steps that one Hessian typically serves.
_USES = 4
_ROUNDINGS = 4


class Goal(NamedTuple):
    """When a problem is solved."""

    tol: Array  # (problems,) the violation to reach
    unit: Array  # (problems,) the size of the terms of the gradient
    max_steps: Array
    earlier_steps: Array  # (problems,) those that were spent on a looser goal


class NewtonState(NamedTuple):
    coef: Array  # (problems, outputs, columns)
    loss: Array  # (problems,)
    gradient: Array  # (problems, outputs, columns)
    steps: Array  # (problems,)
    gearbox: Gearbox


def rounding(coef: Array, unit: Array) -> Array:
    """Return the error of a computed gradient or loss, (problems,)."""
    size = abs(coef).sum(axis=-1).max(axis=-1)
    return _ROUNDINGS * np.finfo(coef.dtype).eps * unit * (1 + size)


def threshold(state: NewtonState, goal: Goal) -> Array:
    """Return `tol`, or what rounding allows. The more steps were spent, the more is accepted."""
    xp = namespace(state.coef)
    spent = xp.clip(state.steps - goal.earlier_steps, 1, 16)
    return xp.maximum(goal.tol, rounding(state.coef, goal.unit) * spent)


def _newton_point(
    model: tuple[Hessian, Curvature],
    penalty: Penalty,
    state: NewtonState,
    tolerance: Array,
    dtype: Any,
) -> tuple[Array, Array, Gearbox]:
    """Minimise the quadratic models. Also returns the step in the Hessian's own scale."""
    hessian, curvature = model
    xp, scale = namespace(tolerance), hessian.split(hessian.scale)

    def split(array: Array) -> Array:
        return hessian.split(xp.broadcast_to(array, state.coef.shape))

    start = split(state.coef) * scale
    bounds = penalty.bounds and Bounds(*(split(side) * scale for side in penalty.bounds))
    scaled = Penalty(
        split(penalty.l1) / scale, split(penalty.l2) / scale**2, split(penalty.barred), bounds
    )
    gradient, tolerance = split(state.gradient) / scale, split(tolerance[:, None, None]) / scale
    solved = minimise(
        curvature,
        scaled,
        start,
        gradient,
        tolerance,
        state.gearbox,
        _MODEL_ROUNDS,
        dtype,
        uses=_USES if on_host(start) else 1,
    )
    point = hessian.join(solved.coef / scale)
    if penalty.bounds is not None:
        point = penalty.bounds.snap(point)
    if point.shape[1] > 1:
        # The loss is flat along a shift of all outputs, which separate Hessians for each miss.
        point = point - penalty.cheapest_shift(point) * (penalty.l1 + penalty.l2 > 0)
    return point, hessian.join(hessian.split(point - state.coef) * scale), solved.gearbox


def _evaluate(
    loss: SmoothLoss, batch: Batch, state: NewtonState, coef: Array, wanted: Array
) -> NewtonState:
    """Move the wanted problems to `coef`. On the host, only they are evaluated."""
    xp, before = namespace(coef), (state.coef, state.loss, state.gradient)
    if on_host(coef):
        after = (coef[wanted], *loss.evaluate(coef[wanted], select(batch, wanted)))
        moved = [assign(old.copy(), wanted, new) for old, new in zip(before, after, strict=True)]
    else:
        after = (coef, *loss.evaluate(coef, batch))
        moved = [xp.where(wanted, new.T, old.T).T for old, new in zip(before, after, strict=True)]
    return state._replace(coef=moved[0], loss=moved[1], gradient=moved[2])


def _line_search(
    evaluate: Callable[[NewtonState, Array, Array], NewtonState],
    penalty: Penalty,
    state: NewtonState,
    candidates: tuple[Array, Array],
    wanted: Array,
    noise: Array,
) -> tuple[NewtonState, Array]:
    """Try the first candidate, then ever shorter steps to the second, until the objective falls.

    Also returns the problems that rejected the first.
    """
    xp, (first, point) = namespace(state.coef), candidates
    cost = penalty.value(state.coef).sum(axis=-1)
    slope = (state.gradient * (point - state.coef)).sum(axis=(1, 2))
    promise = xp.minimum(slope + penalty.value(point).sum(axis=-1) - cost, 0)

    def attempt(
        moved: NewtonState, pending: Array, coef: Array, length: Array
    ) -> tuple[Any, Array]:
        moved = evaluate(moved, coef, pending)
        change = moved.loss - state.loss + penalty.value(moved.coef).sum(axis=-1) - cost
        return moved, pending & ~(change <= _SUFFICIENT * length * promise + noise)

    def backtrack(search: tuple[NewtonState, Array, Array]) -> tuple[NewtonState, Array, Array]:
        moved, pending, cuts = search
        length = xp.where(cuts < _MOST_CUTS, _CUT**cuts, 0).astype(point.dtype)
        coef = clip(state.coef + length * (point - state.coef), penalty.bounds)
        return *attempt(moved, pending, coef, length), cuts + 1

    moved, rejected = attempt(state, wanted, first, 1.0)
    moved, *_ = while_loop(
        lambda search: search[1].any() & (search[2] <= _MOST_CUTS),
        backtrack,
        (moved, rejected, np.int32(1)),
    )
    return moved, rejected


def proximal_newton(
    loss: SmoothLoss,
    batch: Batch,
    layout: tuple[int, int, int],
    penalty: Penalty,
    state: NewtonState,
    goal: Goal,
    working_dtype: Any,
) -> NewtonState:
    """Step until every problem's violation is within its goal, or its steps are spent."""
    xp = namespace(state.coef)
    steering = Steering(loss, layout, state.coef.shape[1], state.steps)

    def violation_of(state: NewtonState) -> tuple[Array, Array]:
        violation = penalty.violation(state.coef, state.gradient).max(axis=(1, 2))
        return violation, (violation > threshold(state, goal)) & (state.steps < goal.max_steps)

    def step(carry: tuple[NewtonState, Array, Array]) -> tuple[NewtonState, Array, Array]:
        state, violation, wanted = carry
        tolerance = xp.maximum(_FORCING * violation, 0.2 * threshold(state, goal))
        model = steering.hessian(state.coef, violation, threshold(state, goal), wanted)
        point, scaled_step, gearbox = _newton_point(
            model, penalty, state, xp.where(wanted, tolerance, xp.inf), working_dtype
        )
        state = state._replace(steps=state.steps + wanted, gearbox=gearbox)
        first = point
        if steering.adaptive:
            first = steering.anderson.extrapolate(point, scaled_step)
            # Extrapolation must not revive a coefficient that the model has set to zero.
            first = xp.where((first * point > 0) | (penalty.l1 == 0), first, 0)
            if penalty.bounds is not None:  # Nor may it lift one off its bound.
                inside = penalty.bounds.surround(point)
                first = xp.where(inside, penalty.bounds.clip(first), point)
        evaluate, noise = (
            functools.partial(_evaluate, loss, batch),
            8 * rounding(state.coef, goal.unit),
        )
        moved, rejected = _line_search(evaluate, penalty, state, (first, point), wanted, noise)
        if steering.adaptive:
            steering.anderson.forget(rejected)
        return moved, *violation_of(moved)

    return while_loop(lambda carry: carry[2].any(), step, (state, *violation_of(state)))[0]
