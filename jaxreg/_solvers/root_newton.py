"""Proximal Newton for one problem, on the square root of its exact Hessian.

It is slow, but neither collinear columns nor heavy tails stop it. Each step solves its quadratic
model exactly, so the slope of the loss, linearised at the model's solution, is a feasible dual
point. That certifies a fit even without a penalty.
"""

import copy
from typing import NamedTuple

import jax
import numpy as np

from jaxreg._objective.gaps import SATURATED, gap_unit, is_certified, least_tol
from jaxreg._objective.root import Root
from jaxreg._objective.row_loss import RowLoss
from jaxreg._runtime.arrays import Array, divide, namespace, probes, when, while_loop
from jaxreg._runtime.bisection import exact_length
from jaxreg._solvers.support import refined_solution
from jaxreg.datafits._datafit import Derivatives, over_outputs
from jaxreg.penalties._bounds import clip
from jaxreg.penalties._coordinates import WeightedCoordinates

# Changes of the support in one step. More rarely help before the model is renewed.
_PIVOTS = 50
# The violation that a model may keep, in roundings of a gradient's terms. It grows fourfold with
# each step that gains nothing, of which only so many are taken.
_ROUNDINGS, _MOST_IDLE = 2, 4
# A slope along a null direction is real from this many tolerances on.
_NULL_SLOPE = 16
# The longest step, in Newton steps. Each of those takes a tail's predictor only one further.
_LONGEST = 1024


class ColumnSizes(NamedTuple):
    """The columns of a training set, the intercept's first, (columns,)."""

    norm: Array  # the root of the mean square
    shift: Array  # what the design has taken off X
    exact: Array  # in float32, whether a dependence on others like it must be exact


class Repaired(NamedTuple):
    coef: Array  # (outputs, columns)
    objective: Array
    gap: Array  # relative; infinite if no optimum exists
    steps: Array
    unit: Array  # of the gap


class _Descent(NamedTuple):
    coef: Array
    best: Repaired
    idle: Array  # steps that gained nothing
    done: Array


class _Step(NamedTuple):
    move: Array  # (outputs, columns)
    promise: Array  # by how much the model falls
    gap: Array  # absolute, if the dual point is in the domain of the loss's conjugate
    solved: Array
    terms: Array  # (outputs, columns) the size of what cancels in the gradient


class RootNewton(NamedTuple):
    """One problem. The arrays of `penalty` are (outputs, columns)."""

    rows: RowLoss
    penalty: WeightedCoordinates
    columns: ColumnSizes
    null: Array  # (outputs, columns) the constant model
    null_curvature: Array  # (outputs, 1) its mean curvature
    fixed_root: Array | None  # of a squared loss, whose Hessian never changes

    def objective(self, coef: Array) -> Array:
        loss = self.rows.evaluate(self.rows.linear(coef))[0].sum()
        objective = loss + self.penalty.value(coef)
        return namespace(coef).where(objective < np.inf, objective, np.inf)

    def _scaled(self, root: Array, own: Array, l2: Array) -> tuple[Root, Array]:
        """Bring the Hessian to a unit diagonal. Also returns each coordinate's scale."""
        xp, limits = namespace(root), np.finfo(root.dtype)
        largest = abs(root).max(axis=1, keepdims=True)
        norm = largest[:, 0] * xp.linalg.norm(divide(root, largest), axis=1)
        scale = xp.hypot(norm.reshape(l2.shape), xp.sqrt(l2))
        scale = xp.where(scale > limits.tiny**0.75, scale, self.columns.norm + self.penalty.barred)
        size = abs(self.columns.shift) * xp.sqrt(own @ self.rows.share)[:, None] / scale
        size = xp.where(self.penalty.barred, 0, size).ravel()
        n_rows = (self.rows.share > 0).sum().astype(root.dtype)
        return Root(root / scale.reshape(-1, 1), size, n_rows, 0), scale

    def _newton_step(
        self, coef: Array, slope: Array, curvature: Derivatives, unit: Array, idle: Array
    ) -> _Step:
        """Solve the quadratic model, in units where the gap's is one."""
        xp, eps, penalty = namespace(coef), np.finfo(coef.dtype).eps, self.penalty
        root = self.rows.root(*curvature[1:]) if self.fixed_root is None else self.fixed_root
        root, scale = self._scaled(root, curvature.curvature, penalty.l2)
        gradient, terms = self.rows.gradient(slope)
        per_slope, per_coef = 1 / scale / unit**0.5, scale / unit**0.5
        sizes = (terms + (penalty.l1 + penalty.l2 * abs(coef)) * (coef != 0)) * per_slope
        tolerance = _ROUNDINGS * 4**idle * eps * xp.where(penalty.barred, 0, sizes).max()
        bounds = jax.tree.map(lambda side: side * per_coef, penalty.bounds)
        l1, l2 = penalty.l1 * per_slope, penalty.l2 / scale / scale
        scaled = copy.replace(penalty, l1=l1, l2=l2, bounds=bounds)
        start = coef * per_coef
        model = scaled.around(start, gradient * per_slope, tolerance, coef.dtype)
        model = model.map(lambda array: array.reshape(1, 1, 1, -1))
        root = root._replace(noise=_NULL_SLOPE * tolerance)
        found = refined_solution(root, model, _PIVOTS)

        move = found.move.reshape(coef.shape)
        point = xp.where(move == -start, 0, coef + move / per_coef)
        point = point if penalty.bounds is None else penalty.bounds.snap(point)
        # The gap at the linearised slope: the model's fall, with its curvature counted once more.
        promise = xp.maximum(-model.change(found.move, found.product).sum(), 0)
        bend = abs(xp.vecdot(found.move, found.product).sum())
        # The model is handed over for X as it was before the shift, and its intercept rounds so.
        rounding = _ROUNDINGS * eps * xp.linalg.norm(start.ravel() * xp.hypot(1, root.size))
        gap = promise + bend / 2 + rounding**2
        # An L2 term bounds what a violation can hide. Any other must be down to rounding.
        left = abs(model.slope(found.move, found.product))
        excused = found.solved[..., None, None] | (left <= tolerance)
        left = xp.where(excused & ~root.damps(found.side != 0, model.l2), 0, left)
        gap += divide(left**2, 2 * model.l2).sum()
        solved = ((left == 0) | (model.l2 > 0)).all()
        if coef.dtype == np.float32:
            # What is null in float32 may not be in X, and only a penalty keeps a fit from using it.
            weak, flat = scaled.l1 < _NULL_SLOPE * tolerance, scaled.l2 < _NULL_SLOPE * eps**1.5
            null = self._null_direction(root, flat & (weak | (found.side != 0).reshape(coef.shape)))
            solved &= ~((null != 0) & weak & ~self.columns.exact).any()
        return _Step(point - coef, promise * unit, gap * unit, solved, terms)

    def _stays_in_domain(self, curvature: Derivatives, change: Array, terms: Array) -> Array:
        """Tell whether the linearised slope is a dual point. Held back by a tail, it is not.

        Rows whose slope is lost in the rounding of every gradient entry may keep their own.
        """
        xp, moved = namespace(change), abs(curvature.times(change))
        beyond = xp.where(2 * moved <= curvature.curvature, 0, moved * self.rows.share)

        def are_lost(_: Array) -> Array:
            rounding = _ROUNDINGS * np.finfo(change.dtype).eps * (terms + self.penalty.l1)
            return ((self.rows.gradient(beyond)[1] <= rounding) | self.penalty.barred).all()

        return when(beyond.any(), are_lost, np.True_)

    def _null_direction(self, root: Root, chosen: Array) -> Array:
        """Return a direction in these coordinates that `root` does not see, or zeros."""
        xp, dtype = namespace(root.columns), root.columns.dtype
        chosen = chosen & ~self.penalty.barred
        if len(chosen) > 1:  # A shift of all outputs changes nothing, so one of them is fixed.
            chosen &= (np.arange(len(chosen)) != self.null[:, 0].argmax())[:, None]
        null = root.null_part(chosen.ravel(), probes(1, chosen.size)[0].astype(dtype))
        return xp.where(abs(null) > np.finfo(dtype).eps ** (1 / 3), null, 0).reshape(chosen.shape)

    def _runs_away(self, coef: Array, objective: Array, slope: Array, own: Array) -> Array:
        """Tell whether an unpenalised direction moves only rows that are fitted exactly."""
        xp, eps, penalty, share = (
            namespace(coef),
            np.finfo(coef.dtype).eps,
            self.penalty,
            self.rows.share,
        )
        free = (penalty.l1 + penalty.l2 == 0) & ~penalty.barred
        if penalty.bounds is not None:
            free &= xp.isinf(xp.where(coef < 0, *penalty.bounds))
        at_null = self.null_curvature
        present, cost = at_null > SATURATED, penalty.value(coef)
        # A weak penalty that the fit relies on keeps the slopes at its own size, however small.
        relied_on = self.objective(coef * free) > 2 * objective
        negligible = eps * xp.where(
            relied_on & (cost > 0), xp.minimum(cost, at_null.max()), at_null.max()
        )
        live = (own * share + abs(slope) > negligible * share) & present

        def check(_: Array) -> Array:
            own, cross = live.astype(coef.dtype), None
            if len(live) > 1:
                cross = divide(own, own.sum(axis=0))
                own = cross * (1 - cross)
            root, scale = self._scaled(self.rows.root(own, cross), own, 0 * coef)
            direction = self._null_direction(root, free) / scale
            change = self.rows.change(direction) * present
            if len(live) > 1:
                change = (change - change.sum(axis=0) / present.sum()) * present
            return abs(change).max() > eps**0.5 * (abs(direction) * self.columns.norm).sum()

        return when(free[:, 1:].any() & (~live & present & (share > 0)).any(), check, np.False_)

    def _length(self, coef: Array, move: Array, linear: Array, change: Array) -> Array:
        """Return the multiple of a move at which the objective is least."""
        xp, penalty = namespace(coef), self.penalty

        def slope(length: Array) -> Array:
            point = coef + length * move
            of_penalty = (penalty.l1 * xp.sign(point) + penalty.l2 * point) * move
            return (
                self.rows.evaluate(linear + length * change)[1] * change
            ).sum() + of_penalty.sum()

        longest = xp.asarray(_LONGEST, coef.dtype)
        if penalty.bounds is not None:
            room = abs(xp.where(move < 0, *penalty.bounds) - coef)
            longest = xp.clip(xp.where(move == 0, xp.inf, room / abs(move)).min(), 1, longest)
        return exact_length(slope, longest)

    @np.errstate(all="ignore")  # A trial step may overflow, and is then not taken.
    def solve(self, starts: Array, tol: Array, max_steps: Array) -> Repaired:
        """Descend from the best of (starts, outputs, columns) and the constant model."""
        xp, rows, penalty = namespace(starts), self.rows, self.penalty
        eps, datafit = np.finfo(starts.dtype).eps, rows.data.datafit
        starts = xp.concatenate([starts, self.null[None]])
        starts = clip(xp.where(penalty.barred, self.null, starts), penalty.bounds)
        values = xp.stack([self.objective(start) for start in starts])
        null = rows.evaluate(rows.linear(self.null))[0].sum()
        least = over_outputs(xp.asarray(datafit.least(rows.y))) @ rows.share

        def advance(state: _Descent) -> _Descent:
            coef, best = state.coef, state.best
            linear = rows.linear(coef)
            (losses, slope), curvature = rows.evaluate(linear), rows.derivatives(linear)
            objective = losses.sum() + penalty.value(coef)
            unit = gap_unit(null, objective, least, datafit.saturates)
            step = self._newton_step(coef, slope, curvature, unit, state.idle)

            point, near, runs_away = coef + step.move, np.True_, np.False_
            if not datafit.is_quadratic:
                change = rows.change(step.move)
                near = self._stays_in_domain(curvature, change, step.terms)
                rise = rows.evaluate(linear + change)[0].sum() + penalty.value(point) - objective
                noise = 16 * eps * (abs(losses).sum() + abs(slope * linear).sum() + abs(objective))
                point = when(
                    ~(near & (rise <= noise)),
                    lambda _: coef + self._length(coef, step.move, linear, change) * step.move,
                    point,
                )
                point = clip(point, penalty.bounds)
            if datafit.saturates:
                runs_away = self._runs_away(coef, objective, slope, curvature.curvature)

            trivial = (objective - least + eps * abs(least)) / unit  # Zero is always a dual point.
            gap = xp.where(step.solved & near, xp.fmin(step.gap / unit, trivial), trivial)
            gained = (objective < best.objective) & (step.promise > eps * unit)
            gap = xp.maximum(gap, 0)
            idle = state.idle + ((near & ~gained) | (point == coef).all())
            certified = (gap <= least_tol(coef.dtype)) | ((idle > 1) & is_certified(gap, tol))
            certified &= step.solved & near
            new = Repaired(xp.where(certified, point, coef), objective, gap, best.steps, unit)
            better = certified | (objective < best.objective) | (gap < best.gap)
            best = jax.tree.map(lambda a, b: xp.where(better, a, b), new, best)
            best = best._replace(gap=xp.where(runs_away, xp.inf, best.gap), steps=best.steps + 1)
            spent = (idle > _MOST_IDLE) | (best.steps >= max_steps) | ~xp.isfinite(point).all()
            return _Descent(point, best, idle, certified | runs_away | spent)

        start, unknown = starts[values.argmin()], xp.asarray(xp.inf, starts.dtype)
        first = Repaired(
            start, unknown, xp.asarray(xp.nan, starts.dtype), xp.zeros((), xp.int32), unknown
        )
        state = _Descent(start, first, xp.zeros((), starts.dtype), ~(values.min() < xp.inf))
        return while_loop(lambda state: ~state.done, advance, state).best
