"""From a duality gap that is wanted to the violations that a solver should aim at."""

import numpy as np

from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.shapes import Mask, PerFeature, PerProblem, Scalar
from jaxreg._terms.term import Restricted, Term
from jaxreg.penalties._weighted import OWN

# The violation, per unit of L1 weight, to which a stage or a crowded working set is solved.
_ROUGH = 0.05
# The share of its goal that a solve aims at. Nearer to one, more solves fall short.
_AIM = 0.7
# An unpenalised feature's violation, per the strictest of the others, to all of which it adds.
_FREE = 0.3


@np.errstate(over="ignore")
def violations_to_reach(
    term: Term, at: Restricted, goal: tuple[Scalar, PerProblem | None], rough: Mask, wanted: Mask
) -> PerFeature:
    """Return the violations at which the gap should be within its goal, or infinity if not wanted.

    Violations of δ times the L1 weight leave a gap of about δ × penalty + δ² × loss. Under an L2
    term alone they leave the sum of their squares, over twice its weight.
    """
    _, penalty, (coef, _, gradient) = at
    xp, (tol, limit), (excess, unit) = namespace(coef), goal, term.deviance(at)
    gap, gain = tol * unit, penalty.error_gain(coef)

    share = (
        _AIM * gap / xp.maximum(penalty.terms(coef).sum(axis=OWN) + xp.sqrt(gap * excess), 1e-30)
    )
    share = xp.where(rough, _ROUGH, xp.minimum(share, _ROUGH))[..., None, None]
    by_l2 = xp.sqrt(2 * gap[..., None, None] * penalty.l2 / coef[0, 0].size) * gain
    tolerance = xp.where(penalty.l1 > 0, share * penalty.l1, by_l2)

    penalised = penalty.l1 + penalty.l2 > 0
    least = xp.where(penalised, tolerance / gain, xp.inf).min(axis=OWN, keepdims=True)
    tolerance = xp.where(penalised, tolerance, xp.where(least < xp.inf, _FREE * least, _AIM * tol))
    if not penalty.penalty.convex:  # Its gap is the violation itself.
        tolerance = xp.where(rough[..., None, None], tolerance, _AIM * tol)
    if limit is not None:
        limit = xp.where(rough, xp.inf, _AIM * limit)
        tolerance = xp.minimum(tolerance, limit[..., None, None] * gain)

    # A tolerance that is met already must be tightened, or no progress would be made.
    floor = term.rounding(coef)[..., None, None] * gain
    excess = (penalty.violation(coef, gradient) / xp.maximum(tolerance, floor)).max(axis=OWN)
    tolerance = xp.maximum(tolerance * xp.minimum(excess / 2, 1)[..., None, None], floor)
    return xp.where(wanted[..., None, None], tolerance, xp.inf)
