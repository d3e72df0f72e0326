"""What a reported gap is measured against, and when it counts as converged."""

from typing import Any

import numpy as np

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import Coef, PerProblem

# On nearly separable data any model that classifies well is close to the optimum by the null
# deviance. So the unit of a gap is at most this many times the objective.
_OBJECTIVES_PER_UNIT = 100
# A constant model with less deviance or curvature has saturated, as on a fold of one class.
SATURATED = 1e-25
# A gradient is not known to better than this many roundings of the terms that it sums.
_ROUNDINGS = 4
# The same where it counts against a certificate, and the roundings of the terms add at random.
TYPICAL_ROUNDINGS = 2
# The first attempts aim at the least rounding that is plausible. Later ones accept up to this much.
MOST_ROUNDINGS = 16


def least_tol(dtype: Any) -> float:
    """Return the gap that is as good as zero: 4e-11 in float64, and 2e-5 in float32."""
    return float(np.finfo(dtype).eps) ** (2 / 3)


def is_certified(gap: Array, tol: Array) -> Array:
    return (gap <= tol) | (gap <= least_tol(gap.dtype))


def gap_unit(null: Array, objective: Array, least: Array, saturates: bool) -> Array:
    """Return the null deviance, or less for a tiny objective. `least` is a perfect fit's loss."""
    xp, limits = namespace(null, objective), np.finfo(objective.dtype)
    unit = 2 * (null - least)
    if not saturates:
        unit = xp.maximum(unit, limits.eps**0.5 * abs(least))
        return xp.where(unit > 0, unit, 1)
    unit = xp.minimum(unit, _OBJECTIVES_PER_UNIT * (objective - least) + abs(least))
    unit = xp.maximum(unit, limits.eps**0.5 * abs(least) + limits.tiny**0.5)
    return xp.where(abs(null) > SATURATED, unit, 1)


def gap_without_dual(relative_violation: Array) -> Array:
    """Stand in for the gap of a model without a penalty, which has no dual point to hand.

    It is the loss that the violation could hide along a direction whose curvature is one rounding
    of float64. No violation in float32 is small enough.
    """
    return relative_violation**2 / (2 * float(np.finfo(np.float64).eps))


def rounding(coef: Coef, slope: Array = 1, curvature: Array = 1) -> PerProblem:
    """Return the violation below which a solve gains nothing, given the loss's typical sizes."""
    size = slope + curvature * abs(coef).sum(axis=-1).max(axis=-1)
    return _ROUNDINGS * np.finfo(coef.dtype).eps * size
