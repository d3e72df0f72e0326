"""Any smooth loss as a `Term`. Its first feature is the intercept's column."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.gaps import (
    SATURATED,
    TYPICAL_ROUNDINGS,
    gap_unit,
    gap_without_dual,
    least_tol,
    rounding,
)
from jaxreg._objective.smooth_loss import Batch, SmoothLoss
from jaxreg._runtime.arrays import Array, divide, namespace, on_host, when
from jaxreg._runtime.gather import over_problems, regather
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem, Scalar, WorkingSet
from jaxreg._solvers.hessian_reuse import HessianReuse
from jaxreg._solvers.history import Improved
from jaxreg._solvers.newton import NewtonGoal, Point, proximal_newton
from jaxreg._terms.smooth_dual import Baseline, Unpenalised, move_slope
from jaxreg._terms.term import DualPoint, Effort, Restricted
from jaxreg.penalties._bounds import clip
from jaxreg.penalties._weighted import OWN, Weighted

# Under a weak penalty a small gradient says little, so `tol` is tightened, by at most this much,
# where the penalty's slope is below this.
_MOST_TIGHTENING, _WEAK_SLOPE = 1e-3, 2e-3
# The `tol` of a finished model.
_FINISHED = 1e-12
# A start whose loss is this many times worse than the constant model's has overshot.
_WILD_LOSS = 100
# A loss below this share of the constant model's has every row on its own side.
_SEPARATED = 1e-10
# An L2 weight above this, as a column in tiny units has, is beyond float32 steps.
_STIFF_L2 = 1e16


class _Latest:
    """The last working set and point on the host, each of which is asked for again."""

    index: WorkingSet = None
    loss: SmoothLoss | None = None
    point: Point | None = None


class SmoothTerm(NamedTuple):
    loss: SmoothLoss
    free: Unpenalised
    baseline: Baseline  # (folds, targets)
    n_paths: int | None = None
    latest: Any = None

    @property
    def is_quadratic(self) -> bool:
        return False

    @property
    def support_limit(self) -> int | None:
        return self.loss.y[0].size if type(self.loss) is SmoothLoss else None

    def for_path(self, weights: FeatureWeights, index: WorkingSet, n_paths: int) -> SmoothTerm:
        return self._replace(n_paths=n_paths, latest=_Latest())

    def _restrict(self, index: WorkingSet) -> SmoothLoss:
        if index is None or not on_host(index):
            return self.loss.restrict(index)
        if index is not self.latest.index:
            self.latest.index, self.latest.loss = index, self.loss.restrict(index)
        return self.latest.loss

    def _batch(self, coef: Coef) -> Batch:
        fold, problem = np.indices(coef.shape[:2])
        return Batch(problem * len(self.loss.y) // coef.shape[1], fold)

    def _baseline(self, coef: Coef) -> Baseline:
        count = coef.shape[1] // len(self.loss.y)
        return jax.tree.map(lambda array: array.repeat(count, axis=1), self.baseline)

    def _at(self, loss: SmoothLoss, coef: Coef) -> Point:
        def at(coef: Coef, batch: Batch) -> Point:
            return Point(coef, *loss.compute(SmoothLoss.evaluate, (coef, batch), self.loss.design))

        point = over_problems(at, np.ones(coef.shape[:2], bool), coef, self._batch(coef))
        return point._replace(coef=coef)

    def _remember(self, point: Point) -> Point:
        if on_host(point):
            self.latest.point = point
        return point

    def null_gradient(self) -> Array:
        constant = self.loss.restrict(np.zeros((1, 1), np.int32))
        gradient = self._at(constant, self.baseline.intercept[..., None]).gradient
        return gradient.reshape(len(gradient), -1, gradient.shape[-1])

    def safe_start(self, index: WorkingSet, penalty: Weighted, coef: Coef) -> Coef:
        """From a start that has overshot into an exponential, Newton steps come back slowly."""
        xp, baseline = namespace(coef), self._baseline(coef)
        rise = self.evaluate(index, penalty, coef).loss - baseline.null
        wild = ~(rise < _WILD_LOSS * xp.maximum(baseline.slope, baseline.null - baseline.least))

        def tamed(coef: Coef) -> Coef:
            first = np.arange(coef.shape[-1]) == 0 if index is None else index[0] == 0
            null = clip(baseline.intercept[..., None] * first, penalty.bounds)
            return xp.where(wild[..., None, None], null, coef)

        return when(wild.any(), tamed, coef)

    def evaluate(self, index: WorkingSet, penalty: Weighted, coef: Coef) -> Point:
        if (point := self.latest.point) is not None and point.coef is coef:
            return point
        return self._remember(self._at(self._restrict(index), coef))

    def rounding(self, coef: Coef) -> PerProblem:
        count = coef.shape[1] // len(self.loss.y)
        slope, curvature = self.baseline.slope, self.baseline.curvature
        return rounding(coef, slope.repeat(count, axis=1), curvature.repeat(count, axis=1))

    def goal(
        self, penalty: Weighted, coef: Coef, tol: Scalar, finishing: Scalar
    ) -> tuple[Scalar, PerProblem]:
        """A gap alone would leave coefficients too rough to compare the scores of near alphas."""
        xp = namespace(coef)
        tol = xp.where(finishing, xp.minimum(tol, _FINISHED), tol).astype(coef.dtype)
        slope = ((penalty.l1 + penalty.l2 * abs(coef)) * (coef != 0)).max(axis=OWN)
        scale = xp.minimum(4 * self._baseline(coef).slope, 1)
        tightening = xp.clip(slope / (_WEAK_SLOPE * scale), _MOST_TIGHTENING, 1)
        return xp.maximum(tol, least_tol(coef.dtype)), tol * scale * tightening

    def deviance(self, at: Restricted) -> tuple[PerProblem, PerProblem]:
        (coef, loss, _), baseline = at.point, self._baseline(at.point.coef)
        objective, saturates = loss + at.penalty.value(coef), self.loss.datafit.saturates
        excess = namespace(loss).maximum(loss - baseline.least, 0)
        return excess, gap_unit(baseline.null, objective, baseline.least, saturates)

    def relative_violation(self, at: Restricted, violation: PerFeature, wanted: Mask) -> PerProblem:
        loss, coef = self._restrict(at.working_set), at.point.coef

        def worst(coef: Coef, batch: Batch, violation: PerFeature) -> PerProblem:
            sizes = loss.compute(SmoothLoss.term_sizes, (coef, batch))
            return divide(violation, sizes).max(axis=OWN)

        found = over_problems(worst, wanted, coef, self._batch(coef), violation)
        return found + TYPICAL_ROUNDINGS * np.finfo(coef.dtype).eps

    def dual_point(
        self, at: Restricted, violation: PerFeature, outside: PerProblem, wanted: Mask
    ) -> DualPoint:
        index, penalty, (coef, value, gradient) = at
        xp, loss, baseline = namespace(coef), self._restrict(index), self._baseline(coef)
        free = xp.broadcast_to(self.free.features, (len(coef), len(self.free.features)))
        # What only presses on a bound need not cancel.
        on_free = regather(gradient * (violation > 0), index, free, self.loss.design.shape[1])
        arrays = self._batch(coef), baseline, coef, gradient, on_free
        *moved, proven = over_problems(
            lambda *own: loss.compute(move_slope, own, self.free), wanted, *arrays
        )
        penalised = (penalty.l1 + penalty.l2 > 0).any(axis=OWN)
        proven &= penalised

        def estimated(_: PerProblem) -> PerProblem:
            return gap_without_dual(self.relative_violation(at, violation, wanted))

        estimate = when((wanted & ~proven).any(), estimated, xp.full_like(value, xp.inf))
        excess, unit = self.deviance(at)
        bound = xp.maximum((excess + penalty.value(coef)) / unit, 1)
        separated = ~penalised & (baseline.least == 0) & (value < _SEPARATED * baseline.null)
        separated &= (baseline.null > SATURATED) & (penalty.bounds is None) & loss.datafit.saturates
        return DualPoint(*moved, proven, estimate, bound, separated)  # type: ignore[call-arg]

    def minimise(self, at: Restricted, tolerance: PerFeature, effort: Effort) -> Improved:
        index, penalty, start = at
        stiff = on_host(penalty.l2) and penalty.l2.max() > _STIFF_L2
        dtype = start.coef.dtype.type if stiff else effort.dtype
        assert self.n_paths is not None
        batch = self._batch(start.coef)
        hessians = HessianReuse(self._restrict(index), batch, self.n_paths, penalty, effort.rounds)
        goal = NewtonGoal(
            tolerance, self.rounding, effort.attempts, effort.max_rounds - effort.rounds
        )
        point, steps, history, *_ = proximal_newton(hessians, start, goal, effort.history, dtype)
        if index is None:
            self._remember(point)
        return Improved(point.coef, steps, history, namespace(steps).maximum(steps.max(), 1))
