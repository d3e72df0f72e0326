"""How good some coefficients are, on all features: their violations, and their duality gap."""

from typing import NamedTuple

import numpy as np

from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.gaps import MOST_ROUNDINGS, gap_without_dual
from jaxreg._runtime.arrays import divide, namespace, when
from jaxreg._runtime.gather import gather
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem, WorkingSet
from jaxreg._terms.term import Restricted, Term
from jaxreg.penalties._weighted import OWN


class Problems(NamedTuple):
    """A block of problems: a data term, plus a penalty at these strengths."""

    term: Term
    weights: FeatureWeights
    l1: PerProblem
    l2: PerProblem


class Optimality(NamedTuple):
    """What the gradient of all features says about a point."""

    at: Restricted
    gradient: Coef  # of all features
    violation: PerFeature  # on the working set
    entry: PerFeature | None  # the L1 strengths at which unused features would enter
    outside: PerProblem  # the largest of those, over the problem's own strength
    worst: PerProblem  # violation, per unit of error in the gradient
    rounding: PerProblem  # what rounding may leave of that


@np.errstate(over="ignore")  # A feature that would enter at any strength does so at infinity.
def check_optimality(problems: Problems, index: WorkingSet, coef: Coef) -> Optimality:
    xp, (term, weights, l1, l2) = namespace(coef), problems
    penalty = weights.on(index).at(l1, l2)
    point = term.evaluate(index, penalty, coef)
    at = Restricted(index, penalty, point._replace(gradient=gather(point.gradient, index)))
    violation = penalty.violation(point.coef, at.point.gradient)
    worst = (violation / penalty.error_gain(point.coef)).max(axis=OWN)

    entry, outside = None, xp.zeros_like(worst)
    if index is not None:
        unused = ~weights.kept(index, point.coef)[:, None, None]
        entry = weights.entry_strengths(point.gradient, unused)
        outside = entry.max(axis=OWN) / xp.maximum(l1, np.finfo(l1.dtype).tiny ** 0.5)
    return Optimality(
        at, point.gradient, violation, entry, outside, worst, term.rounding(point.coef)
    )


def with_outside(problems: Problems, found: Optimality, limit: PerProblem | None) -> Optimality:
    """Count the violations beyond the working set, if those within it would let a problem pass."""
    xp, passes = namespace(found.worst), MOST_ROUNDINGS * found.rounding
    passes = passes if limit is None else xp.maximum(passes, limit)
    if (entry := found.entry) is None:
        return found

    def counted(worst: PerProblem) -> PerProblem:
        # Half, since a copy of a column in use is violated by as much rounding as that one is.
        excess = divide(entry - problems.l1[..., None, None], 2 * problems.weights.inverse)
        return xp.maximum(worst, excess.max(axis=OWN))

    in_doubt = (found.worst <= passes) & (found.outside > 1)
    return found._replace(worst=when(in_doubt.any(), counted, found.worst))


def _stationarity(problems: Problems, found: Optimality, wanted: Mask) -> PerProblem:
    """Stand in for the gap under a concave penalty, which has no dual."""
    xp = namespace(wanted)
    worst = problems.term.relative_violation(found.at, found.violation, wanted)
    return xp.where(problems.l1 > 0, xp.maximum(worst, found.outside - 1), gap_without_dual(worst))


@np.errstate(over="ignore", invalid="ignore")  # An infinite bound is merely of no use.
def duality_gap(problems: Problems, found: Optimality, wanted: Mask) -> tuple[PerProblem, Mask]:
    """Return the relative gap, and whether a dual point proves it. Rounding counts against it."""
    (term, weights, l1, l2), at, outside = problems, found.at, found.outside
    xp, penalty, coef = namespace(outside), at.penalty, at.point.coef
    if not weights.penalty.convex:
        return _stationarity(problems, found, wanted), xp.ones_like(wanted)
    dual = term.dual_point(at, found.violation, outside, wanted)
    (excess, unit), proven = term.deviance(at), dual.proven & (l1 + l2 > 0)
    if at.working_set is not None:
        outside = outside + dual.outside_noise * divide(weights.error_gain(coef.shape[2]), l1)

    def by_norm(_: PerProblem) -> PerProblem:
        """The norm's dual point is the slope, shrunk until the penalty allows it."""
        shrink, slack = penalty.rescaled_slack(coef, dual.gradient, dual.noise, outside)
        of_loss = xp.fmin((dual.moved + shrink * dual.misfit) ** 2, dual.moved**2 + shrink * excess)
        return (slack + of_loss) / unit

    def by_l2(estimate: PerProblem) -> PerProblem:
        """An L2 term allows the slope as it is."""
        slack = penalty.conjugate_slack(coef, dual.gradient, dual.noise) + dual.moved**2
        return xp.where(proven & (l2 > 0), slack / unit, estimate)

    # While an L1 term's gap can still fall it decides, as it does in other libraries.
    exhausted = found.worst <= MOST_ROUNDINGS * found.rounding
    shrunk = when((l1 > 0).any(), by_norm, xp.full_like(excess, xp.inf))
    needs_l2 = (l2 > 0) & ((l1 == 0) | exhausted)
    other = when(needs_l2.any(), by_l2, xp.where(proven, xp.inf, dual.estimate))
    other = xp.where(outside <= 1, other, xp.inf)
    gap = xp.where(proven & (l1 > 0), xp.where(exhausted, xp.minimum(shrunk, other), shrunk), other)
    return xp.where(dual.unbounded, xp.inf, xp.clip(gap, 0, dual.bound)), proven
