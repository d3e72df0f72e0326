"""One block of problems with a smooth loss: certify, renew the working set, take Newton steps."""

from typing import NamedTuple

import numpy as np

from jaxreg._objective.gaps import is_certified, least_tol
from jaxreg._objective.penalty import Bounds, Penalty, clip
from jaxreg._objective.smooth_dual import Baseline, Point, Unpenalised, smooth_gap
from jaxreg._objective.smooth_loss import Batch, SmoothLoss
from jaxreg._path.blocks import Block, Report
from jaxreg._path.penalties import Penalties
from jaxreg._path.result import Options
from jaxreg._path.working_set import has_room, next_working_set
from jaxreg._runtime.arrays import (
    Array,
    assign,
    divide,
    namespace,
    on_host,
    select,
    when,
    while_loop,
)
from jaxreg._runtime.gather import gather, regather
from jaxreg._solvers.newton import Goal, NewtonState, proximal_newton, threshold

# A distant alpha is approached in stages, each this share of the last, to keep supports small.
_STAGE = 0.25
# The violation, per unit of L1 weight, to which a stage or a crowded working set is solved.
_ROUGH = 0.2
# Under a weak penalty a small gradient says little, so `tol` is tightened, by at most this much,
# where the penalty's slope is below this.
_MOST_TIGHTENING, _WEAK_SLOPE = 1e-3, 2e-3
# The `tol` of a finished model.
_FINISHED = 1e-12
# The share of the violation that a gap seems to allow, which a solve aims at. The move of the dual
# point takes up the rest.
_AIM = 0.3
# An L2 term's gap sums the squares of all violations, of which the worst is this much the larger.
_WORST_PER_TYPICAL = 5
# A mean loss above this, in units of a gradient's terms, is far worse than a constant model's.
_WILD_LOSS = 100
# An L2 weight above this, as a column in tiny units has, is beyond float32 steps.
_STIFF_L2 = 1e16


class Iterate(NamedTuple):
    working_set: Array | None  # (1, size) shared by all problems
    newton: NewtonState  # its gradient covers all features
    pulls: Array | None  # (1, problems × outputs, features) on the unused features
    stage: Array  # (problems,) the L1 weight that has been reached
    violation: Array  # (problems,)
    gap: Array  # (problems,) NaN while the violation is too large for it to be worth a pass
    proven: Array  # (problems,) whether the gap is that of a dual point
    done: Array  # (problems,) whether further steps are of no use


class SmoothBlock(NamedTuple):
    """Problems laid out as (lines, folds, alphas), whose outputs count as rows of `penalties`."""

    loss: SmoothLoss
    free: Unpenalised
    batch: Batch
    layout: tuple[int, int, int]
    penalties: Penalties  # (1, problems × outputs)
    baseline: Baseline
    options: Options
    earlier_steps: Array = 0  # (problems,) those before the finish

    @property
    def unit(self) -> Array:
        return self.baseline.curvature

    def _by_problem(self, array: Array) -> Array:
        return array.reshape(len(self.unit), -1, array.shape[-1])

    def _features(self, array: Array) -> Array:
        """Drop the intercept of (problems, outputs, columns), and lay it out as `penalties` is."""
        return array[..., 1:].reshape(1, -1, array.shape[-1] - 1)

    def _with_intercept(self, intercept: Array, features: Array) -> Array:
        xp, features = namespace(features), self._by_problem(features)
        intercept = xp.broadcast_to(intercept, (*features.shape[:2], 1)).astype(features.dtype)
        return xp.concatenate([intercept, features], axis=-1)

    def _penalty(self, penalties: Penalties, index: Array | None) -> Penalty:
        l1, l2, barred, bounds = penalties.on(index)
        if bounds is not None:
            lower, upper = (namespace(l1).broadcast_to(side, l1.shape) for side in bounds)
            bounds = Bounds(
                self._with_intercept(-np.inf, lower), self._with_intercept(np.inf, upper)
            )
        l1, l2, barred = (self._with_intercept(0, array) for array in (l1, l2, barred))
        return Penalty(l1, l2, barred, bounds)

    def _gradient_on(self, index: Array | None, gradient: Array) -> Array:
        if index is None:
            return gradient
        return self._with_intercept(gradient[..., :1], gather(self._features(gradient), index))

    def _goal(self, penalty: Penalty, coef: Array, tol: Array) -> Goal:
        xp = namespace(coef)
        slope = ((penalty.l1 + penalty.l2 * abs(coef)) * (coef != 0)).max(axis=(1, 2))
        scale = xp.minimum(4 * self.unit, 1)
        tightening = xp.clip(slope / (_WEAK_SLOPE * scale), _MOST_TIGHTENING, 1)
        return Goal(tol * scale * tightening, self.unit, self.options.max_iter, self.earlier_steps)

    def _gap_aim(self, penalty: Penalty, newton: NewtonState, tol: Array) -> Array:
        """Return the violation at which the gap should be within `tol`."""
        xp, cost = namespace(newton.coef), penalty.value(newton.coef).sum(axis=-1)
        unit = self.baseline.unit(newton.loss + cost)
        gap, excess = (
            xp.maximum(tol, least_tol(cost.dtype)) * unit,
            newton.loss - self.baseline.least,
        )
        least_l1 = xp.where(penalty.l1 > 0, penalty.l1, xp.inf).min(axis=(1, 2))
        by_l1 = (
            xp.where(least_l1 < xp.inf, least_l1, 0) * gap / (cost + xp.sqrt(2 * gap * abs(excess)))
        )
        by_l2 = xp.sqrt(divide(2 * gap, divide(penalty.barred == 0, penalty.l2).sum(axis=(1, 2))))
        return _AIM * xp.fmax(by_l1, _WORST_PER_TYPICAL * by_l2)

    def _measure(self, state: Iterate, penalty: Penalty, wanted: Array) -> Iterate:
        """Take the gaps of the wanted problems. On the host, only they are evaluated."""
        (index, newton, pulls, *_), xp = state, namespace(wanted)
        inside = self._gradient_on(index, newton.gradient)
        unblocked = self._features(inside * (penalty.violation(newton.coef, inside) > 0))
        if len(self.free.features):
            unblocked = regather(
                unblocked, index, self.free.features[None], self.penalties.n_features
            )
            on_free = self._with_intercept(inside[..., :1], unblocked)
        else:
            on_free = inside[..., :1]
        outside = xp.zeros((2, len(wanted)), inside.dtype)
        if pulls is not None:
            l1 = xp.maximum(self.penalties.l1, np.finfo(pulls.dtype).tiny ** 0.5)
            outside = xp.stack(
                [pulls.max(axis=-1) / l1, divide(self.penalties.largest_hold, self.penalties.l1)]
            )
            outside = outside.reshape(2, len(wanted), -1).max(axis=-1)
        point = Point(newton.coef, newton.loss, inside, on_free, *outside)
        at = np.flatnonzero(wanted) if on_host(wanted) else slice(None)
        problems = select((self.batch, self.baseline, penalty, point), at)
        gap, proven = smooth_gap(self.loss.restrict(index), self.free, *problems)
        return state._replace(
            gap=assign(state.gap, at, gap), proven=assign(state.proven, at, proven)
        )

    def _certify(self, state: Iterate, restricted: SmoothLoss | None, tol: Array) -> Iterate:
        """Judge the state on all features. Without `restricted`, its gradient is up to date."""
        index, newton = state.working_set, state.newton
        xp = namespace(newton.coef)
        if restricted is not None:
            value, gradient = restricted.evaluate(newton.coef, self.batch, self.loss.design)
            newton = newton._replace(loss=value, gradient=gradient)
        penalty = self._penalty(self.penalties, index)
        inside = self._gradient_on(index, newton.gradient)
        violation = penalty.violation(newton.coef, inside).max(axis=(1, 2))
        pulls = None
        if index is not None:
            pulls = self.penalties.outside_pull(
                index, self._features(newton.coef), self._features(newton.gradient)
            )
            violation = xp.maximum(violation, self._outside_violation(pulls))
        state = state._replace(newton=newton, pulls=pulls, violation=violation)
        # A gap alone would leave coefficients too rough to compare the scores of near alphas.
        goal = self._goal(penalty, newton.coef, tol)
        near = violation <= threshold(newton, goal)
        wanted = xp.isnan(state.gap) & (near | (newton.steps >= self.options.max_iter))
        if not on_host(wanted) or wanted.any():
            state = self._measure(state, penalty, wanted)
        exhausted = violation <= threshold(newton, goal._replace(tol=0))
        return state._replace(done=exhausted | (near & is_certified(state.gap, tol)))

    def _outside_violation(self, pulls: Array) -> Array:
        l1, scale = self.penalties.l1[..., None], self.penalties.profile.hold
        if on_host(pulls):  # Few features are pulled hard enough to matter.
            suspects = (pulls > l1).any(axis=(0, 1))
            pulls, scale = pulls[..., suspects], scale[..., suspects]
        violation = (pulls - l1) * divide(1, scale)
        return violation.max(axis=-1, initial=0).reshape(len(self.unit), -1).max(axis=1)

    def _unsolved(self, state: Iterate) -> Array:
        return ~state.done & (state.newton.steps < self.options.max_iter)

    @np.errstate(divide="ignore", over="ignore", invalid="ignore")  # Such aims are passed over.
    def _improve(self, state: Iterate, tol: Array) -> Iterate:
        index, newton, wanted = state.working_set, state.newton, self._unsolved(state)
        xp, n_outputs = namespace(wanted), newton.coef.shape[1]
        staged, stage, rough = self.penalties, state.stage, False
        if index is not None:
            l1 = self.penalties.l1[0, ::n_outputs]
            stage = xp.maximum(_STAGE * stage * (l1 > 0), l1)
            staged = staged._replace(l1=xp.repeat(stage, n_outputs)[None])
            coef = self._features(newton.coef)
            rows_wanted = xp.repeat(wanted, n_outputs)[None]
            index, crowded = next_working_set(index, coef, state.pulls, staged, rows_wanted)
            coef = regather(coef, state.working_set, index, staged.n_features)
            newton = newton._replace(coef=self._with_intercept(newton.coef[..., :1], coef))
            rough = (stage > l1) | (crowded & (l1 > 0))

        restricted, penalty = self.loss.restrict(index), self._penalty(staged, index)
        goal = self._goal(penalty, newton.coef, tol)
        least_l1 = xp.where(penalty.l1 > 0, penalty.l1, xp.inf).min(axis=(1, 2))
        aim = xp.minimum(0.9 * goal.tol, self._gap_aim(penalty, newton, tol))
        # A gap that missed its mark shows how much further the violation must fall.
        missed = xp.maximum(tol, least_tol(aim.dtype)) / state.gap
        aim = xp.where(missed < 1, xp.minimum(aim, _AIM * state.violation * missed**0.5), aim)
        aim = xp.maximum(
            aim, xp.where(rough, xp.minimum(_ROUGH * least_l1, state.violation / 4), 0)
        )
        goal = goal._replace(tol=xp.where(wanted, aim, xp.inf))
        before = newton.steps
        newton = newton._replace(gradient=self._gradient_on(index, newton.gradient))
        dtype = self.options.settings.working_dtype
        if on_host(penalty.l2) and penalty.l2.max() > _STIFF_L2:
            dtype = newton.coef.dtype.type
        newton = proximal_newton(restricted, self.batch, self.layout, penalty, newton, goal, dtype)
        newton = newton._replace(steps=xp.maximum(newton.steps, before + wanted))
        gap = xp.where(wanted, xp.nan, state.gap)
        state = state._replace(working_set=index, newton=newton, stage=stage, gap=gap)
        return self._certify(state, None if index is None else restricted, tol)

    def _solve_to(self, tol: Array, state: Iterate) -> Iterate:
        def keep_going(state: Iterate) -> Array:
            coef = self._features(state.newton.coef)
            return self._unsolved(state).any() & has_room(state.working_set, coef)

        return while_loop(keep_going, lambda state: self._improve(state, tol), state)

    def solve(self, start: Block, finish: bool) -> Block:
        """Solve to `tol`, and with `finish` on to about ten digits."""
        xp, index, tol = namespace(start.coef), start.working_set, self.options.tol
        assert start.level is not None
        coef = self._with_intercept(start.level[0, ..., None], start.coef)
        penalty = self._penalty(self.penalties, index)
        coef = clip(coef * (penalty.barred == 0), penalty.bounds)
        restricted = self.loss.restrict(index)
        # From a start that has overshot into an exponential, Newton steps come back only slowly.
        value, gradient = restricted.evaluate(coef, self.batch, self.loss.design)
        wild = ~(value < _WILD_LOSS * xp.maximum(self.unit, 1))

        def tamed(_: tuple[Array, ...]) -> tuple[Array, ...]:
            tame = clip(xp.where(wild[:, None, None], 0, coef), penalty.bounds)
            return tame, *restricted.evaluate(tame, self.batch, self.loss.design)

        point = when(wild.any(), tamed, (coef, value, gradient))
        newton = NewtonState(*point, xp.zeros(len(coef), xp.int32), start.memory)
        unknown = xp.full_like(value, xp.nan), xp.zeros_like(wild)
        state = self._certify(Iterate(index, newton, None, None, None, *unknown, None), None, tol)
        if state.pulls is not None:
            state = state._replace(stage=self._by_problem(state.pulls).max(axis=(1, 2)))
        state = self._solve_to(tol, state)
        if finish:
            fine = xp.minimum(tol, _FINISHED)
            finishing = self._replace(earlier_steps=state.newton.steps)
            state = finishing._solve_to(fine, finishing._certify(state, None, fine))
        coef, gearbox = state.newton.coef, state.newton.gearbox.renewed()
        converged = state.proven & is_certified(state.gap, tol)
        report = Report(state.gap, xp.maximum(state.newton.steps, 1), converged)
        report = Report(*(array[None] for array in report))
        return Block(state.working_set, coef[None, ..., 1:], report, gearbox, coef[None, ..., 0])
