"""One block of penalised least-squares problems: certify, renew the working set, solve, repeat."""

from typing import NamedTuple

import numpy as np

from jaxreg._arrays import Array, divide, namespace, on_host, when, while_loop
from jaxreg._paths.blocks import Block, Report
from jaxreg._paths.penalties import Penalties
from jaxreg._paths.result import Options
from jaxreg._paths.working_set import has_room, next_working_set
from jaxreg._problem.features import gather, regather, scatter
from jaxreg._problem.penalty import Penalty, clip
from jaxreg._problem.quadratic import solve_on_supports
from jaxreg._problem.squared_loss import SquaredLoss
from jaxreg._solvers.gears import Gearbox, minimise
from jaxreg._solvers.launch import Curvature

# A distant alpha is approached in stages, each this share of the last, to keep supports small.
STAGE = 0.2
# The violation, per unit of L1 weight, to which a stage or a crowded working set is solved.
_ROUGH = 0.05
# The share of `tol` that a solve aims at. Nearer to one, more solves fall short and are repeated.
AIM = 0.7
# A gradient is not known to better than this many roundings of the terms that it sums.
ROUNDINGS = 4
# How much nearer than `tol` to optimal the unpenalised coordinates must be for a gap to hold.
_FREE_MARGIN = 1e3


class Iterate(NamedTuple):
    working_set: Array | None
    coef: Array  # (folds, problems, working set)
    gradient: Array  # (folds, problems, features)
    pulls: Array | None  # (folds, problems, features) on the unused features
    error: Array  # (folds, problems) the mean squared residual
    stage: Array  # (folds, problems) the L1 weight that has been reached
    report: Report
    gearbox: Gearbox
    attempts: Array  # ()


class Restrictions:
    """The loss and its curvature on working sets. The latest is kept, as it is often used again."""

    def __init__(self, loss: SquaredLoss, index: Array | None) -> None:
        self._loss = loss
        self._latest = self._restrict(index)

    def _restrict(self, index: Array | None) -> tuple[Array | None, SquaredLoss, Curvature]:
        loss = self._loss.restrict(index)
        return index, loss, Curvature(loss.quadratic, on_host(loss), loss.matrix_free)

    def __call__(self, index: Array | None) -> tuple[SquaredLoss, Curvature]:
        if index is self._latest[0]:
            return self._latest[1:]
        restricted = self._restrict(index)
        if on_host(index):
            self._latest = restricted
        return restricted[1:]


def _rounding(coef: Array) -> Array:
    return ROUNDINGS * namespace(coef).finfo(coef.dtype).eps * (1 + abs(coef).sum(axis=-1))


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


def _certify(
    state: Iterate, restricted: tuple[SquaredLoss, Curvature], penalties: Penalties, tol: Array
) -> Iterate:
    """Compute the gradient and the gap of the state's coefficients, on all features."""
    index, coef, (loss, curvature) = state.working_set, state.coef, restricted
    gradient, error = loss.evaluate(coef)
    if penalties.profile.free is not None:
        penalty, free = penalties.on(index), gather(penalties.profile.free, index)

        def projected(before: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            coef = _solve_free(curvature, penalty, free, before[0], gather(before[1], index))
            return coef, *loss.evaluate(coef)

        coef, gradient, error = when(free.any(), projected, (coef, gradient, error))
    pulls = None if index is None else penalties.outside_pull(index, coef, gradient)
    state = state._replace(coef=coef, gradient=gradient, pulls=pulls, error=error)
    return _judge(state, penalties, tol)


def _judge(state: Iterate, penalties: Penalties, tol: Array) -> Iterate:
    """Compute the gap of a state whose gradient is up to date, and compare it with `tol`."""
    index, coef, gradient, pulls, error, *_ = state
    xp, penalty, free = namespace(coef), penalties.on(index), penalties.profile.free
    inside = gather(gradient, index)
    violations = penalty.violation(coef, inside)
    violation = violations.max(axis=-1)
    outside = xp.zeros_like(error) if pulls is None else pulls.max(axis=-1)

    gap = penalty.rescaled_gap(coef, inside, error, divide(outside, penalties.l1))
    if not on_host(coef) or not penalties.l1.all():
        smooth = xp.where(penalties.l2 > 0, penalty.conjugate_gap(coef, inside), violation)
        gap = xp.where(penalties.l1 > 0, gap, xp.where(outside > 0, xp.inf, smooth))
    if free is not None:  # A bound may have kept them from their optimum.
        left = (violations * gather(free, index)).max(axis=-1) - 16 * _rounding(coef)
        gap = xp.maximum(gap, _FREE_MARGIN * left)

    # The first attempts aim at the least rounding that is plausible, and later ones accept more.
    floor = _rounding(coef) * xp.clip(state.attempts, 1, 16)
    at_floor = violation <= floor
    if pulls is not None and (not on_host(coef) or (at_floor & (outside > penalties.l1)).any()):
        slack = penalties.l1[..., None] + 2 * floor[..., None] * penalties.profile.hold
        at_floor &= (pulls <= slack).all(axis=-1)
    report = Report(xp.maximum(gap, 0), state.report.rounds, (gap <= tol) | at_floor)
    return state._replace(report=report)


def violation_share(l1_term: Array, error: Array, tol: Array, rough: Array) -> Array:
    """Return the violation per unit of L1 weight at which the gap should be within `tol`.

    Violations of δ times the L1 weight leave a gap of about δ × penalty + δ² × error / 2.
    """
    xp = namespace(l1_term)
    share = AIM * tol / xp.maximum(l1_term + xp.sqrt(tol * error / 2), 1e-30)
    return xp.where(rough, _ROUGH, xp.minimum(share, _ROUGH))[..., None]


def _tolerance(
    penalty: Penalty, coef: Array, gradient: Array, error: Array, tol: Array, rough: Array
) -> Array:
    """Return the violation in each coordinate at which the gap should be within `tol`."""
    xp = namespace(coef)
    l1_term = (penalty.l1 * abs(coef)).sum(axis=-1)
    tolerance = violation_share(l1_term, error, tol, rough) * penalty.l1
    if not on_host(coef) or not penalty.l1.all():
        smooth = xp.where(penalty.l2 > 0, xp.sqrt(tol * penalty.l2 / coef.shape[-1]), AIM * tol)
        # Coordinates without an L1 term are solved as tightly as any with one.
        least = xp.where(penalty.l1 > 0, tolerance, xp.inf).min(axis=-1, keepdims=True)
        tolerance = xp.where(penalty.l1 > 0, tolerance, xp.where(least < xp.inf, least, smooth))
    # If that is met already, it was too generous, and no progress would be made.
    rounding = _rounding(coef)[..., None]
    excess = penalty.violation(coef, gradient) / xp.maximum(tolerance, rounding)
    tolerance *= xp.minimum(excess.max(axis=-1, keepdims=True) / 2, 1)
    return xp.maximum(tolerance, rounding)


def solve_block(
    restrict: Restrictions, penalties: Penalties, start: Block, options: Options, finish: bool
) -> Block:
    """Solve a block to `tol`, and with `finish` on to the precision of its dtype."""
    xp, n_features = namespace(start.coef), penalties.n_features

    def unsolved(state: Iterate) -> Array:
        return ~state.report.converged & (state.report.rounds < options.max_iter)

    def keep_going(state: Iterate) -> Array:
        return unsolved(state).any() & has_room(state.working_set, state.coef)

    def improve(state: Iterate, tol: Array) -> Iterate:
        wanted = unsolved(state)
        stage = xp.maximum(STAGE * state.stage * (penalties.l1 > 0), penalties.l1)
        staged = penalties._replace(l1=stage)
        index, crowded = state.working_set, False
        if index is not None:
            index, crowded = next_working_set(index, state.coef, state.pulls, staged, wanted)
        restricted = restrict(index)
        coef = regather(state.coef, state.working_set, index, n_features)
        gradient, penalty = gather(state.gradient, index), staged.on(index)

        rough = (stage > penalties.l1) | (crowded & (stage > 0))
        tolerance = _tolerance(penalty, coef, gradient, state.error, tol, rough)
        tolerance = xp.where(wanted[..., None], tolerance, xp.inf)
        budget = options.max_iter - (state.report.rounds * wanted).max()
        dtype = options.settings.working_dtype
        solved = minimise(
            restricted[1], penalty, coef, gradient, tolerance, state.gearbox, budget, dtype
        )
        rounds = state.report.rounds + xp.maximum(solved.rounds, wanted)
        state = state._replace(
            working_set=index,
            coef=solved.coef,
            stage=stage,
            report=state.report._replace(rounds=rounds),
            gearbox=solved.gearbox,
            attempts=state.attempts + 1,
        )
        return _certify(state, restricted, penalties, tol)

    def solve_to(tol: Array, state: Iterate) -> Iterate:
        if on_host(state.coef) and not keep_going(state):
            return state
        inside = gather(state.gradient, state.working_set)
        pulls = penalties.profile.on(state.working_set).pulls(state.coef, inside)
        stage = (pulls * (state.coef == 0)).max(axis=-1)
        if state.pulls is not None:
            stage = xp.maximum(stage, state.pulls.max(axis=-1))
        return while_loop(keep_going, lambda s: improve(s, tol), state._replace(stage=stage))

    report = Report(None, xp.zeros(penalties.l1.shape, xp.int32), None)
    penalty = penalties.on(start.working_set)
    coef = clip(start.coef * ~penalty.barred, penalty.bounds)
    state = Iterate(
        start.working_set, coef, None, None, None, None, report, start.memory, np.int32(0)
    )
    state = _certify(state, restrict(state.working_set), penalties, options.tol)
    state = solve_to(options.tol, state)
    if finish:
        state = state._replace(gearbox=Gearbox.finishing(), attempts=np.int32(0))
        state = solve_to(0.0, _judge(state, penalties, 0.0))
    gap, rounds, converged = state.report
    report = Report(gap, xp.maximum(rounds, 1), converged | (gap <= options.tol))
    return Block(state.working_set, state.coef, report, state.gearbox.renewed())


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
    report = Report(
        xp.maximum(lasso.report.gap, relaxed.report.gap),
        lasso.report.rounds + relaxed.report.rounds,
        lasso.report.converged & (relaxed.report.converged | (relaxed.report.gap <= options.tol)),
    )
    return lasso._replace(coef=xp.stack([lasso.coef, coef], axis=2), report=report)
