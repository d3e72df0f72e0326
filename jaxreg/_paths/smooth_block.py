"""One block of problems with a smooth loss: certify, renew the working set, take Newton steps."""

from typing import NamedTuple

import numpy as np

from jaxreg._arrays import Array, divide, namespace, on_host, when, while_loop
from jaxreg._paths.blocks import Block, Report
from jaxreg._paths.penalties import Penalties
from jaxreg._paths.result import Options
from jaxreg._paths.working_set import has_room, next_working_set
from jaxreg._problem.features import gather, regather
from jaxreg._problem.penalty import Bounds, Penalty, clip
from jaxreg._problem.smooth_loss import Batch, SmoothLoss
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
# Where an optimum exists, finishing barely moves the linear predictor. Where not, it runs away.
_RUNAWAY = 1.0
# To tell the two apart, an unpenalised finish starts from this `tol`, whatever the caller's is.
_BEFORE_FINISH = 1e-4
# A mean loss above this, in units of a gradient's terms, is far worse than a constant model's.
_WILD_LOSS = 100
# An L2 weight above this, as a column in tiny units has, is beyond float32 steps.
_STIFF_L2 = 1e16


class Iterate(NamedTuple):
    working_set: Array | None  # (1, size) shared by all problems
    newton: NewtonState  # its gradient covers all features
    pulls: Array | None  # (1, problems × outputs, features) on the unused features
    stage: Array  # (problems,) the L1 weight that has been reached
    gap: Array  # (problems,)
    converged: Array


class SmoothBlock(NamedTuple):
    """Problems laid out as (lines, folds, alphas), whose outputs count as rows of `penalties`."""

    loss: SmoothLoss
    batch: Batch
    layout: tuple[int, int, int]
    penalties: Penalties  # (1, problems × outputs)
    unit: Array  # (problems,)
    options: Options
    earlier_steps: Array = 0  # (problems,) those before the finish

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

    def _certify(self, state: Iterate, restricted: SmoothLoss | None, tol: Array) -> Iterate:
        """Judge the state on all features. Without `restricted`, its gradient is up to date."""
        index, newton = state.working_set, state.newton
        xp = namespace(newton.coef)
        if restricted is not None:
            value, gradient = restricted.evaluate(newton.coef, self.batch, self.loss.design)
            newton = newton._replace(loss=value, gradient=gradient)
        penalty = self._penalty(self.penalties, index)
        inside = self._gradient_on(index, newton.gradient)
        gap = penalty.violation(newton.coef, inside).max(axis=(1, 2))
        pulls = None
        if index is not None:
            pulls = self.penalties.outside_pull(
                index, self._features(newton.coef), self._features(newton.gradient)
            )
            gap = xp.maximum(gap, self._outside_violation(pulls))
        converged = gap <= threshold(newton, self._goal(penalty, newton.coef, tol))
        return state._replace(newton=newton, pulls=pulls, gap=gap, converged=converged)

    def _outside_violation(self, pulls: Array) -> Array:
        l1, scale = self.penalties.l1[..., None], self.penalties.profile.hold
        if on_host(pulls):  # Few features are pulled hard enough to matter.
            suspects = (pulls > l1).any(axis=(0, 1))
            pulls, scale = pulls[..., suspects], scale[..., suspects]
        violation = (pulls - l1) * divide(1, scale)
        return violation.max(axis=-1, initial=0).reshape(len(self.unit), -1).max(axis=1)

    def _unsolved(self, state: Iterate) -> Array:
        return ~state.converged & (state.newton.steps < self.options.max_iter)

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
        aim = xp.maximum(
            0.9 * goal.tol, xp.where(rough, xp.minimum(_ROUGH * least_l1, state.gap / 4), 0)
        )
        goal = goal._replace(tol=xp.where(wanted, aim, xp.inf))
        before = newton.steps
        newton = newton._replace(gradient=self._gradient_on(index, newton.gradient))
        dtype = self.options.settings.working_dtype
        if on_host(penalty.l2) and penalty.l2.max() > _STIFF_L2:
            dtype = newton.coef.dtype.type
        newton = proximal_newton(restricted, self.batch, self.layout, penalty, newton, goal, dtype)
        newton = newton._replace(steps=xp.maximum(newton.steps, before + wanted))
        state = state._replace(working_set=index, newton=newton, stage=stage)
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
        newton = NewtonState(coef, None, None, xp.zeros(len(coef), xp.int32), start.memory)
        first = xp.where(self._unpenalised() & finish, _BEFORE_FINISH, tol)
        restricted = self.loss.restrict(index)
        state = self._certify(Iterate(index, newton, None, None, None, None), restricted, first)
        # From a start that has overshot into an exponential, Newton steps come back only slowly.
        wild = ~(state.newton.loss < _WILD_LOSS * xp.maximum(self.unit, 1))
        tame = state.newton._replace(coef=clip(coef * ~wild[:, None, None], penalty.bounds))
        state = when(
            wild.any(), lambda s: self._certify(s._replace(newton=tame), restricted, first), state
        )
        if state.pulls is not None:
            state = state._replace(stage=self._by_problem(state.pulls).max(axis=(1, 2)))
        state = self._solve_to(first, state)
        if finish:
            rough, fine = state, xp.minimum(tol, _FINISHED)
            finishing = self._replace(earlier_steps=state.newton.steps)
            state = finishing._solve_to(fine, finishing._certify(state, None, fine))
            runs_away = rough.converged & self._runs_away(rough, state)
            state = state._replace(
                gap=xp.where(runs_away, xp.inf, state.gap), converged=state.converged & ~runs_away
            )
        converged = state.converged | (state.gap <= tol * xp.minimum(4 * self.unit, 1))
        coef, gearbox = state.newton.coef, state.newton.gearbox.renewed()
        report = Report(state.gap, xp.maximum(state.newton.steps, 1), converged)
        report = Report(*(array[None] for array in report))
        return Block(state.working_set, coef[None, ..., 1:], report, gearbox, coef[None, ..., 0])

    def _unpenalised(self, partly: bool = True) -> Array:
        strength = (self.penalties.l1 + self.penalties.l2).reshape(len(self.unit), -1)[:, 0]
        free = self.penalties.profile.free
        return (strength == 0) | (free.any() if partly and free is not None else False)

    def _runs_away(self, rough: Iterate, finished: Iterate) -> Array:
        """Tell the unpenalised problems that have no optimum, as separable data have none."""
        unpenalised = self._unpenalised()
        if on_host(unpenalised) and not unpenalised.any():
            return np.False_
        before, after = (
            self.loss.restrict(s.working_set).linear(s.newton.coef) for s in (rough, finished)
        )
        change = (after - before) * (self.loss.share[self.batch.fold] > 0)[:, None, :]
        if change.shape[1] > 1:
            change = change - change.mean(axis=1, keepdims=True)
        # float32 leaves a finish no room to run. But no optimum gains much by being doubled.
        loss, value = self.loss.restrict(finished.working_set), finished.newton.loss
        doubled, _ = loss.evaluate(2 * finished.newton.coef, self.batch)
        gains = (doubled < value - abs(value) / 2) & self._unpenalised(partly=False)
        gains &= self.penalties.profile.bounds is None
        return unpenalised & (gains | (abs(change).max(axis=(1, 2)) > _RUNAWAY))
