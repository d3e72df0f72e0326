"""One block of group problems: the steps that `refine` repeats.

A working set is whole groups, and the folds that are solved together share it.
"""

from typing import NamedTuple

import numpy as np

from jaxreg._objective.gaps import gap_without_dual
from jaxreg._objective.group_loss import FreeColumns, evaluate
from jaxreg._objective.group_penalty import GroupPenalty
from jaxreg._objective.groups import Groups
from jaxreg._objective.squared_loss import SquaredLoss
from jaxreg._path.refinement import Certificate, Goal, Iterate
from jaxreg._path.restrictions import Restrictions
from jaxreg._path.tolerances import (
    AIM,
    demanding,
    gradient_noise,
    l1_tolerance,
    rounding,
    strictest_elsewhere,
)
from jaxreg._path.working_set import size_for
from jaxreg._runtime.arrays import Array, assign, divide, namespace, when
from jaxreg._runtime.gather import gather
from jaxreg._solvers.gearbox import Solved
from jaxreg._solvers.group_gears import minimise_groups

# Groups pulled by this share of their L1 weight get a place, as they often enter after all.
_NEARLY = 0.97
# Newcomers per feature in use, and the least room for them.
_GROWTH, _LEAST_GROWTH = 0.5, 64


class Weights(NamedTuple):
    """What each group's norm is charged, per unit of a problem's L1 and L2 strength."""

    groups: Groups
    l1: Array  # (folds, groups)
    l2: Array
    column_norm: Array  # (folds, features)
    free: FreeColumns | None
    # (folds, 1) of the whole Gram matrix at a unit diagonal, once a path needs it
    inverse_norm: Array | None = None

    def column_norms(self, index: Array | None) -> Array:
        return gather(self.column_norm, index)[:, None, None]

    def on(self, index: Array | None, l1: Array, l2: Array) -> GroupPenalty:
        """Return the penalty of a working set, for strengths (folds, problems)."""
        groups, kept = self.groups.on(index)
        return GroupPenalty(
            groups, l1[..., None] * self.l1[:, None, kept], l2[..., None] * self.l2[:, None, kept]
        )

    def pulls(self, gradient: Array) -> Array:
        """Return the L1 strength that would just hold each group at zero."""
        return self.groups.norms(gradient) * divide(1, self.l1)[:, None, :]

    def working_set(self, used: Array, priority: Array) -> Array | None:
        """Return the groups in use, and as many others by priority as suit a compiled size."""
        sizes, n_features = self.groups.sizes, len(self.groups.labels)
        if self.free is not None:
            used = assign(used.copy(), self.groups.labels[self.free.features], True)
        order = np.argsort(np.where(used, -np.inf, -priority), kind="stable")
        n_used, n_pulled = sizes[used].sum(), sizes[~used & (priority > _NEARLY)].sum()
        room = min(n_pulled, max(_GROWTH * n_used, _LEAST_GROWTH))
        filled = sizes[order].cumsum()
        least = filled[min(used.sum(), len(filled) - 1)]  # however large the next group is
        size = size_for(max(n_used + room, least), n_features)
        if size == n_features:
            return None
        chosen = assign(np.zeros_like(used), order[filled <= size], True)
        return np.tile(np.flatnonzero(chosen[self.groups.labels]), (len(self.l1), 1))


def _group_rounding(coef: Array, groups: Groups) -> Array:
    """Return the violation that rounding may leave in each group. `coef` is standardised."""
    return rounding(coef, (-2, -1))[..., None] * groups.sizes.astype(coef.dtype) ** 0.5


def evaluate_settled(
    loss: SquaredLoss, free: FreeColumns | None, index: Array | None, coef: Array
) -> tuple[Array, Array, Array]:
    """Solve for the unpenalised columns. Returns the coefficients, the gradient and the error."""
    point = coef, *evaluate(loss, coef)
    if free is None:
        return point
    floor = rounding(coef)[..., None]
    unsettled = (abs(point[1][..., free.features]) > floor).any(axis=-1, keepdims=True)
    at = (..., free.features if index is None else index[0].searchsorted(free.features))

    def settle(point: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        moved = assign(coef.copy(), at, coef[at] + unsettled * free.step(point[1]))
        return moved, *evaluate(loss, moved)

    return when(unsettled.any(), settle, point)


class GroupSteps(NamedTuple):
    """See `Steps`. The pulls are those on all groups."""

    restrict: Restrictions
    weights: Weights
    l1: Array  # (folds, problems)
    l2: Array
    working_dtype: type

    def _outside(self, index: Array, values: Array) -> Array:
        """Keep the values, (..., groups), of the groups that a working set leaves out."""
        return np.delete(values, self.weights.groups.labels[index[0]], axis=-1)

    @np.errstate(over="ignore", invalid="ignore")  # An infinite bound is merely of no use.
    def _gap(
        self,
        index: Array | None,
        penalty: GroupPenalty,
        point: tuple[Array, Array, Array],
        whole_gradient: Array,
        violation: Array,
        outside: Array,
    ) -> tuple[Array, Array]:
        """Return the gap, and whether a dual point proves it. Rounding counts against it."""
        (coef, _, error), weights = point, self.weights
        xp, norms = namespace(coef), weights.column_norms(index)
        noise, left = gradient_noise(coef * norms, (-2, -1)), 0 * error
        if (free := weights.free) is not None:
            slope = abs(whole_gradient[..., free.features]) + noise[..., None, None]
            left = xp.sqrt((slope**2).sum(axis=(-2, -1)) * free.inverse_norm)
        proven = (left < xp.inf) & (self.l1 + self.l2 > 0)
        left = xp.where(proven, left, 0)

        def by_group(groups: Groups) -> Array:
            return (noise + left)[..., None] * groups.sizes.astype(coef.dtype) ** 0.5

        unseen = divide(
            (by_group(weights.groups) * divide(1, weights.l1)[:, None]).max(axis=-1), self.l1
        )
        outside, within = (outside + unseen) * (outside > 0), by_group(penalty.groups)
        gap = penalty.gap(*point, outside, within) + left * (xp.sqrt(error) + left / 2)
        # Any of a group's violation may be that of its smallest column.
        violation = (violation + within) * penalty.groups.norms(divide(1, norms))
        violation = xp.where(outside <= 1, xp.linalg.norm(violation, axis=-1), xp.inf)
        gap = xp.where(proven, gap, gap_without_dual(violation))
        if weights.inverse_norm is not None:
            # The residual less the least change that cancels every violation is feasible too.
            gap = xp.fmin(gap, violation**2 * weights.inverse_norm / 2)
        zero_dual = penalty.value(coef) + error / 2 + noise * abs(coef * norms).sum(axis=(-2, -1))
        return xp.minimum(gap, zero_dual), proven

    def certify(self, index: Array | None, coef: Array) -> Certificate:
        xp, weights = namespace(coef), self.weights
        coef, gradient, error = evaluate_settled(self.restrict(index)[0], weights.free, index, coef)
        penalty, inside = weights.on(index, self.l1, self.l2), gather(gradient, index)
        pulls, outside = weights.pulls(gradient), xp.zeros_like(error)
        if index is not None:
            outside = self._outside(index, pulls).max(axis=-1) / self.l1
        violation = penalty.violation(coef, inside)
        gap, proven = self._gap(index, penalty, (coef, inside, error), gradient, violation, outside)
        roundings = (
            violation / _group_rounding(coef * weights.column_norms(index), penalty.groups)
        ).max(axis=-1)
        roundings = xp.where(outside <= 1, roundings, xp.inf)
        return Certificate(coef, gradient, pulls, error, gap, roundings, proven)

    def begin(self, state: Iterate, certificate: Certificate) -> Iterate:
        xp, pulls = namespace(state.coef), certificate.pulls
        groups, kept = self.weights.groups.on(state.working_set)
        used = assign(xp.zeros_like(pulls, bool), (..., kept), groups.norms(state.coef) > 0)
        return state._replace(stage=(pulls * ~used).max(axis=-1))

    def renew(self, state: Iterate, pulls: Array, wanted: Array) -> tuple[Array | None, Array]:
        index, groups = state.working_set, self.weights.groups
        priority = (pulls * (wanted / state.stage)[..., None]).max(axis=(0, 1))

        def is_crowded(index: Array | None) -> Array:
            return index is not None and (self._outside(index, priority) > 1).any()

        if index is None or not is_crowded(index):
            return index, False
        used = np.zeros(groups.count, bool)
        used[groups.labels[index[0, state.coef.any(axis=(0, 1, 2))]]] = True
        index = self.weights.working_set(used, priority)
        return index, is_crowded(index)

    def solve(self, state: Iterate, certificate: Certificate, goal: Goal) -> Solved:
        xp, index, coef, tol = namespace(state.coef), state.working_set, state.coef, goal.tol
        penalty = self.weights.on(index, state.stage, self.l2)
        groups, gradient = penalty.groups, gather(certificate.gradient, index)
        tolerance = l1_tolerance(penalty.l1, groups.norms(coef), certificate.error, tol, goal.rough)
        # An L2 term bounds the gap by the sum of the squared violations, over twice its weight.
        tolerance = xp.maximum(tolerance, xp.sqrt(tol * penalty.l2 / groups.count))
        tolerance = strictest_elsewhere(tolerance, tolerance > 0, AIM * tol)
        violation = penalty.violation(coef, gradient)
        norms = self.weights.column_norms(index)
        return minimise_groups(
            self.restrict(index)[1],
            penalty,
            (coef, gradient),
            demanding(tolerance, violation, _group_rounding(coef * norms, groups), goal.wanted),
            state.gearbox,
            goal.max_rounds,
            self.working_dtype,
            state.finishing,
        ).within_resolution(coef, norms)
