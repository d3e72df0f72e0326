"""One block of lasso or elastic-net problems: the steps that `refine` repeats."""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._objective.gaps import gap_without_dual, is_certified
from jaxreg._objective.penalty import Penalty, clip
from jaxreg._objective.quadratic import inverse_norm, solve_on_supports
from jaxreg._path.blocks import Block, Report
from jaxreg._path.penalties import Penalties
from jaxreg._path.refinement import MOST_ROUNDINGS, Certificate, Goal, Iterate, refine
from jaxreg._path.restrictions import Restrictions
from jaxreg._path.result import Options
from jaxreg._path.tolerances import (
    AIM,
    demanding,
    gradient_noise,
    l1_tolerance,
    rounding,
    strictest_elsewhere,
)
from jaxreg._path.working_set import next_working_set
from jaxreg._runtime.arrays import Array, divide, namespace, on_host, when
from jaxreg._runtime.gather import gather, regather, scatter
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.gearbox import Gearbox, Solved
from jaxreg._solvers.gears import minimise


def _solve_free(
    curvature: Curvature, penalty: Penalty, free: Array, coef: Array, gradient: Array
) -> Array:
    """Solve for the unpenalised coordinates, which projects their columns out of the residual."""
    xp, bounds = namespace(coef), penalty.bounds
    free = xp.broadcast_to(free & ~penalty.barred, coef.shape)
    if bounds is not None:
        free = free & bounds.surround(coef)
    # They may be collinear, as a full set of indicators is, and must not drift along that line.
    damping = xp.full_like(coef, np.finfo(coef.dtype).eps ** 0.75)
    step = solve_on_supports(curvature.in_dtype(coef.dtype), free, damping, -gradient)
    if bounds is not None:
        step = step * (bounds.clip(coef + step) == coef + step).all(axis=-1, keepdims=True)
    return coef + step


class _Steps(NamedTuple):
    """See `Steps`. The pulls are those on the unused features."""

    restrict: Restrictions
    penalties: Penalties
    working_dtype: type

    def _evaluate(
        self, index: Array | None, penalty: Penalty, coef: Array
    ) -> tuple[Array, Array, Array]:
        """Solve for the unpenalised coefficients. Returns all, the gradient and the error."""
        loss, curvature = self.restrict(index)
        point = coef, *loss.evaluate(coef)
        if self.penalties.profile.free is None:
            return point
        free = gather(self.penalties.profile.free, index)

        def projected(before: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            coef = _solve_free(curvature, penalty, free, before[0], gather(before[1], index))
            return coef, *loss.evaluate(coef)

        return when(free.any(), projected, point)

    @np.errstate(over="ignore", invalid="ignore")  # An infinite bound is merely of no use.
    def _gap(
        self,
        index: Array | None,
        penalty: Penalty,
        point: tuple[Array, Array, Array],
        violations: Array,
        outside: Array,
        exhausted: Array,
    ) -> tuple[Array, Array]:
        """Return the gap, and whether a dual point proves it. Rounding counts against it.

        That point is the residual, less what is left of its fit by the unpenalised columns.
        """
        (coef, gradient, error), (l1, l2, profile, _) = point, self.penalties
        xp, noise, left = namespace(coef), gradient_noise(coef), 0 * error
        zero_dual = penalty.value(coef) + error / 2 + noise * abs(coef).sum(axis=-1)
        if profile.free is not None:
            free = gather(profile.free[:, :1], index)
            left = xp.linalg.norm((violations + noise[..., None]) * free, axis=-1)
            left *= (
                inverse_norm(self.restrict(index)[1].in_dtype(coef.dtype), free, coef.dtype) ** 0.5
            )
        proven = (left < xp.inf) & (l1 + l2 > 0)
        left = xp.where(proven, left, 0)
        noise += left
        if index is not None:
            outside = outside + noise * self.penalties.largest_hold * (l1 > 0)

        shrink, gap = penalty.rescaled_slack(coef, gradient, noise, divide(outside, l1))
        gap += (shrink * xp.sqrt(error) + left) ** 2 / 2
        if not on_host(coef) or l2.any() or not proven.all():
            by_l2 = penalty.conjugate_slack(coef, gradient, noise) + left**2 / 2
            estimate = gap_without_dual(violations.max(axis=-1) + noise)
            other = xp.where(proven, xp.where(l2 > 0, by_l2, xp.inf), estimate)
            other = xp.where(outside <= l1, other, xp.inf)
            # While an L1 term's gap can still fall it decides, as it does in other libraries.
            gap = xp.where(
                proven & (l1 > 0), xp.where(exhausted, xp.minimum(gap, other), gap), other
            )
        return xp.minimum(gap, zero_dual), proven

    def certify(self, index: Array | None, coef: Array) -> Certificate:
        xp, (l1, _, profile, _) = namespace(coef), self.penalties
        penalty = self.penalties.on(index)
        coef, gradient, error = self._evaluate(index, penalty, coef)
        pulls = None if index is None else self.penalties.outside_pull(index, coef, gradient)
        inside, floor = gather(gradient, index), rounding(coef)
        violations = penalty.violation(coef, inside)
        violation = violations.max(axis=-1)
        outside = xp.zeros_like(error) if pulls is None else pulls.max(axis=-1)

        exhausted = violation <= MOST_ROUNDINGS * floor
        gap, proven = self._gap(
            index, penalty, (coef, inside, error), violations, outside, exhausted
        )

        in_doubt = exhausted & (outside > l1)
        if pulls is not None and (not on_host(coef) or in_doubt.any()):
            excess = divide(pulls - l1[..., None], 2 * profile.hold)
            violation = xp.maximum(violation, excess.max(axis=-1))
        return Certificate(coef, gradient, pulls, error, gap, violation / floor, proven)

    def begin(self, state: Iterate, certificate: Certificate) -> Iterate:
        xp, index = namespace(state.coef), state.working_set
        inside = gather(certificate.gradient, index)
        pulls = self.penalties.profile.on(index).pulls(state.coef, inside)
        stage = (pulls * (state.coef == 0)).max(axis=-1)
        if certificate.pulls is not None:
            stage = xp.maximum(stage, certificate.pulls.max(axis=-1))
        gearbox = jax.tree.map(
            lambda *either: xp.where(state.finishing, *either), Gearbox.finishing(), state.gearbox
        )
        return state._replace(stage=stage, gearbox=gearbox)

    def renew(self, state: Iterate, pulls: Array, wanted: Array) -> tuple[Array | None, Array]:
        staged = self.penalties._replace(l1=state.stage)
        return next_working_set(state.working_set, state.coef, pulls, staged, wanted)

    def solve(self, state: Iterate, certificate: Certificate, goal: Goal) -> Solved:
        xp, index, coef, tol = namespace(state.coef), state.working_set, state.coef, goal.tol
        penalty = self.penalties._replace(l1=state.stage).on(index)
        gradient = gather(certificate.gradient, index)
        tolerance = l1_tolerance(penalty.l1, abs(coef), certificate.error, tol, goal.rough)
        if not on_host(coef) or not penalty.l1.all():
            smooth = xp.where(penalty.l2 > 0, xp.sqrt(tol * penalty.l2 / coef.shape[-1]), AIM * tol)
            tolerance = strictest_elsewhere(tolerance, penalty.l1 > 0, smooth)
        violation = penalty.violation(coef, gradient)
        return minimise(
            self.restrict(index)[1],
            penalty,
            coef,
            gradient,
            demanding(tolerance, violation, rounding(coef)[..., None], goal.wanted),
            state.gearbox,
            goal.max_rounds,
            self.working_dtype,
        ).within_resolution(coef)


def solve_block(
    restrict: Restrictions, penalties: Penalties, start: Block, options: Options, finish: bool
) -> Block:
    """Solve a block to `tol`, and with `finish` on to the precision of its dtype."""
    penalty = penalties.on(start.working_set)
    start = start._replace(coef=clip(start.coef * ~penalty.barred, penalty.bounds))
    steps = _Steps(restrict, penalties, options.settings.working_dtype)
    return refine(steps, penalties.l1, start, options, finish)


def relax_block(
    restrict: Restrictions, penalties: Penalties, start: Block, options: Options
) -> Block:
    """Solve a block, and then each problem again on its support, without the L1 term.

    The coefficients are (folds, problems, 2, size): before, which the next block starts from, and
    after.
    """
    xp, profile, n_features = namespace(start.coef), penalties.profile, penalties.n_features
    lasso = solve_block(
        restrict, penalties, start._replace(coef=start.coef[:, :, 0]), options, True
    )
    support = scatter(lasso.coef != 0, lasso.working_set, n_features)
    on_support = penalties._replace(
        l1=0 * penalties.l1, profile=profile._replace(hold=profile.hold * support, free=None)
    )
    exact = lasso._replace(memory=Gearbox.finishing(one_step=True))
    relaxed = solve_block(restrict, on_support, exact, options._replace(tol=0.0), False)
    coef = regather(relaxed.coef, relaxed.working_set, lasso.working_set, n_features)
    gap = xp.maximum(lasso.report.gap, relaxed.report.gap)
    report = Report(
        gap,
        lasso.report.rounds + relaxed.report.rounds,
        lasso.report.converged & is_certified(gap, options.tol),
    )
    return lasso._replace(coef=xp.stack([lasso.coef, coef], axis=2), report=report)
