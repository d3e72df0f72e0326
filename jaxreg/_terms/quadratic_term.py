"""The squared loss as a `Term`. Its targets have unit variance, so its gaps are relative."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.gaps import TYPICAL_ROUNDINGS, gap_without_dual, rounding
from jaxreg._objective.quadratic import inverse_norm, solve_on_supports
from jaxreg._objective.squared_loss import RowsLoss, SquaredLoss
from jaxreg._runtime.arrays import Array, namespace, on_host, when
from jaxreg._runtime.gather import gather
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem, Scalar, WorkingSet
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.history import FINISH_ROUNDS, Improved
from jaxreg._solvers.minimise import Budget, minimise
from jaxreg._solvers.newton import Point
from jaxreg._solvers.reweighting import minimise_concave
from jaxreg._terms.term import DualPoint, Effort, Restricted
from jaxreg.penalties._weighted import OWN, Weighted

# The share of the null deviance by which rounding may move a loss that is still worth minimising.
_UNRESOLVED = 1e-3
# One Newton step solves a lone ridge model, and is the quickest way up to this side of X.
_DIRECT_RIDGE = 1024


def _noise(coef: Coef) -> PerProblem:
    return TYPICAL_ROUNDINGS * np.finfo(coef.dtype).eps * (1 + (coef * coef).sum(axis=OWN) ** 0.5)


class _Restrictions:
    """The loss and its curvature on working sets. The latest is kept, as it is often used again."""

    def __init__(self, loss: SquaredLoss, weights: FeatureWeights, index: WorkingSet) -> None:
        self.loss, self.free, self.scale = loss, weights.free, None
        if weights.blocks.labels is not None:  # The solvers need a block's members to weigh alike.
            weight = weights.l1[:, 0]
            self.scale = weights.blocks.even_scale(weight, weight**0)[:, 0]
        self._latest = self._restrict(index)

    def _restrict(self, index: WorkingSet) -> tuple[WorkingSet, SquaredLoss, Curvature]:
        loss, scale = self.loss.restrict(index), self.scale
        scale = None if scale is None else gather(scale, index)

        def build(dtype: Any) -> Any:
            quadratic = loss.quadratic(dtype)
            return quadratic if scale is None else quadratic.scaled((1 / scale).astype(dtype))

        return index, loss, Curvature(build, on_host(loss), loss.matrix_free, scale)

    def __call__(self, index: WorkingSet) -> tuple[SquaredLoss, Curvature]:
        if index is self._latest[0]:
            return self._latest[1:]
        restricted = self._restrict(index)
        if on_host(index):
            self._latest = restricted
        return restricted[1:]


class QuadraticTerm(NamedTuple):
    loss: SquaredLoss
    inverse_norm: Array | None = None  # (folds, 1) of the Gram matrix, once a path needs it
    restrictions: Any = None

    @property
    def is_quadratic(self) -> bool:
        return True

    @property
    def support_limit(self) -> int | None:
        return self.loss.y.shape[-1] if type(self.loss) is RowsLoss else None

    def for_path(self, weights: FeatureWeights, index: WorkingSet, n_paths: int) -> QuadraticTerm:
        return self._replace(restrictions=_Restrictions(self.loss, weights, index))

    def null_gradient(self) -> Array:
        return self.loss.gradient_at_zero()

    def safe_start(self, index: WorkingSet, penalty: Weighted, coef: Coef) -> Coef:
        return coef

    def _at(self, index: WorkingSet, coef: Coef) -> Point:
        n_folds, n_problems, n_outputs, size = coef.shape
        by_target = coef.swapaxes(1, 2).reshape(n_folds, -1, size)
        gradient, error = self.restrictions(index)[0].evaluate(by_target)
        shape = n_folds, n_outputs, n_problems
        gradient = gradient.reshape(*shape, -1).swapaxes(1, 2)
        return Point(coef, error.reshape(shape).sum(axis=1) / 2, gradient)

    def evaluate(self, index: WorkingSet, penalty: Weighted, coef: Coef) -> Point:
        """Solving for the unpenalised coefficients projects their columns out of the residual."""
        xp, point, bounds = namespace(coef), self._at(index, coef), penalty.bounds
        if self.restrictions.free is None:
            return point
        free = xp.broadcast_to(gather(self.restrictions.free, index) & ~penalty.barred, coef.shape)
        free = free if bounds is None else free & bounds.surround(coef)

        def projected(point: Point) -> Point:
            # They may be collinear, as a full set of indicators is, and must not drift that way.
            damping = xp.full_like(coef, np.finfo(coef.dtype).eps ** 0.75)
            quadratic = self.restrictions(index)[1].in_dtype(coef.dtype)
            step = solve_on_supports(quadratic, free, damping, -gather(point.gradient, index))
            if bounds is not None:
                step = step * (bounds.clip(coef + step) == coef + step).all(axis=-1, keepdims=True)
            return self._at(index, coef + step)

        return when(free.any(), projected, point)

    def rounding(self, coef: Coef) -> PerProblem:
        return rounding(coef)

    def goal(
        self, penalty: Weighted, coef: Coef, tol: Scalar, finishing: Scalar
    ) -> tuple[Scalar, None]:
        return namespace(coef).where(finishing, 0, tol).astype(coef.dtype), None

    def deviance(self, at: Restricted) -> tuple[PerProblem, PerProblem]:
        return at.point.loss, namespace(at.point.loss).ones_like(at.point.loss)

    def relative_violation(self, at: Restricted, violation: PerFeature, wanted: Mask) -> PerProblem:
        return violation.max(axis=OWN) + _noise(at.point.coef)

    def dual_point(
        self, at: Restricted, violation: PerFeature, outside: PerProblem, wanted: Mask
    ) -> DualPoint:
        """The residual, less what is left of its fit by the unpenalised columns."""
        index, penalty, (coef, loss, gradient) = at
        xp, noise, left = namespace(coef), _noise(coef), 0 * loss

        def most_violation() -> PerFeature:
            return violation + noise[..., None, None] * penalty.error_gain(coef)

        if self.restrictions.free is not None:
            free = gather(self.restrictions.free, index)
            quadratic = self.restrictions(index)[1].in_dtype(coef.dtype)
            left = ((most_violation() * free) ** 2).sum(axis=OWN)
            left = xp.sqrt(left * inverse_norm(quadratic, free[:, 0], coef.dtype))
        proven = left < xp.inf
        left = xp.where(proven, left, 0)

        bound = penalty.value(coef) + loss + noise * abs(coef).sum(axis=OWN)  # Zero is feasible.
        if self.inverse_norm is not None:
            # So is the residual less the least change that cancels every violation.
            by_curvature = (most_violation() ** 2).sum(axis=OWN) * self.inverse_norm / 2
            bound = xp.fmin(bound, xp.where(outside <= 1, by_curvature, xp.inf))
        estimate, error = gap_without_dual(violation.max(axis=OWN) + noise), noise + left
        distances = left / 2**0.5, xp.sqrt(loss)
        return DualPoint(gradient, error, error, *distances, proven, estimate, bound, np.False_)

    def minimise(self, at: Restricted, tolerance: PerFeature, effort: Effort) -> Improved:
        index, penalty, (coef, _, gradient) = at
        xp, wanted = namespace(coef), namespace(coef).isfinite(tolerance).any(axis=OWN)
        direct = effort.finishing
        if (
            coef.shape[1] == 1
            and min(coef.shape[-1], self.support_limit or np.inf) <= _DIRECT_RIDGE
        ):
            direct = direct | ~penalty.l1.any()
        history = effort.history.favouring_newton(FINISH_ROUNDS * direct)
        budget = Budget(history, effort.max_rounds - (effort.rounds * wanted).max(), effort.dtype)
        solve = minimise if penalty.penalty.convex else minimise_concave
        found = solve(self.restrictions(index)[1], penalty, coef, gradient, tolerance, budget)
        # Undo the solves that ended where a Gram matrix cannot tell good models from bad.
        with np.errstate(over="ignore"):
            stuck = (found.coef**2).sum(axis=OWN) * np.finfo(coef.dtype).eps > _UNRESOLVED
        return found._replace(coef=xp.where(stuck[..., None, None], coef, found.coef), stuck=stuck)
