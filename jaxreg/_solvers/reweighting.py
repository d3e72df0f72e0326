"""A quadratic under a concave penalty, by a sequence of lassos on its tangents."""

import numpy as np

from jaxreg._objective.quadratic import Quadratic
from jaxreg._runtime.arrays import Array, divide, namespace, while_loop
from jaxreg._runtime.shapes import Coef, Mask, PerFeature
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.history import Improved
from jaxreg._solvers.minimise import Budget, minimise
from jaxreg.penalties._weighted import OWN, Weighted

# Lassos before the working set is renewed, and the share of the violation that each leaves.
_MOST_TANGENTS, _FORCING = 5, 0.1
# How many times its own length a move may be continued.
_FURTHEST = 16


def _continued(
    quadratic: Quadratic, penalty: Weighted, coef: Coef, gradient: Coef, move: Coef
) -> tuple[Coef, Coef]:
    """Go on along a move, since a tangent always stops short. Signs stay as they are."""
    xp, move = namespace(coef), move * (coef != 0)
    bend = quadratic.times(move)

    def slope(length: float) -> Array:
        at = coef + length * move
        of_penalty = penalty.tangent(at).l1 * xp.sign(coef) + penalty.l2 * at
        return ((gradient + length * bend + of_penalty) * move).sum(axis=OWN, keepdims=True)

    fall = xp.maximum(-slope(0), 0)
    length = divide(fall, xp.maximum(slope(1) + fall, fall / _FURTHEST))
    to_zero = xp.where(coef * move < 0, divide(abs(coef), abs(move)), xp.inf)
    length = xp.minimum(length, to_zero.min(axis=OWN, keepdims=True))
    further, cost = xp.where(to_zero <= length, 0, coef + length * move), penalty.value(coef)
    rise = (length * move * (gradient + length * bend / 2)).sum(axis=OWN) + penalty.value(further)
    kept = (rise <= cost * (1 + 8 * np.finfo(coef.dtype).eps))[..., None, None]
    if penalty.bounds is not None:
        kept &= (penalty.bounds.clip(further) == further).all(axis=OWN, keepdims=True)
    return xp.where(kept, further, coef), gradient + kept * length * bend


def minimise_concave(
    curvature: Curvature,
    penalty: Weighted,
    coef: Coef,
    gradient: Coef,
    tolerance: PerFeature,
    budget: Budget,
) -> Improved:
    """Do as `minimise`, and reach a stationary point. Each lasso is a round."""
    xp, quadratic = namespace(coef), curvature.in_dtype(coef.dtype)
    type State = tuple[Improved, Coef, Mask]

    def unsolved(coef: Coef, gradient: Coef) -> Mask:
        return (penalty.violation(coef, gradient) > tolerance).any(axis=OWN)

    def step(state: State) -> State:
        (coef, rounds, history, *_), gradient, wanted = state
        worst = penalty.violation(coef, gradient).max(axis=OWN, keepdims=True)
        aim = xp.where(wanted[..., None, None], xp.maximum(tolerance / 2, _FORCING * worst), xp.inf)
        found = minimise(curvature, penalty, coef, gradient, aim, budget._replace(history=history))
        move = found.coef - coef
        gradient = gradient + quadratic.times(move)
        coef, gradient = _continued(quadratic, penalty, found.coef, gradient, move)
        return Improved(coef, rounds + wanted, found.history), gradient, unsolved(coef, gradient)

    most, wanted = xp.minimum(budget.max_rounds, _MOST_TANGENTS), unsolved(coef, gradient)
    first = Improved(coef, xp.zeros(wanted.shape, xp.int32), budget.history), gradient, wanted
    return while_loop(lambda s: s[2].any() & (s[0].rounds.max() < most), step, first)[0]
