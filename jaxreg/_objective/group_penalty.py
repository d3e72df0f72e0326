"""The group penalty: its slopes, proximal map, optimality conditions and dual.

Coefficients are (..., targets, features), and what belongs to a group is (..., groups).
"""

from collections.abc import Callable
from typing import NamedTuple

from jaxreg._objective.groups import Groups
from jaxreg._runtime.arrays import Array, divide, namespace


class GroupCorrection(NamedTuple):
    """The counterpart of `Correction`.

    The gradient nearly cancels the penalty's slope at an optimum. Their sum is taken in high
    precision, and all that is added to it is as small as the move, so float32 serves for the rest.
    """

    coef: Array  # (..., targets, features)
    direction: Array  # `coef` over its group's norm, or zero
    net_slope: Array  # of the loss and the penalty at `coef`; in a zero group, of the loss
    norm: Array  # (..., groups)
    l1: Array
    l2: Array
    tolerance: Array  # the violation at which a group is solved
    groups: Groups  # all problems share them

    def map(self, function: Callable[[Array], Array]) -> GroupCorrection:
        """Apply a function to each array that has an entry for every problem."""
        *arrays, groups = self
        return GroupCorrection._make([*map(function, arrays), groups])

    def _lengths(self, length: Array, move: Array) -> tuple[Array, Array]:
        """Return the norm of `length * direction + move`, and without cancelling, its growth."""
        along, squared = self.groups.dot(self.direction, move), self.groups.dot(move, move)
        xp = namespace(move)
        norm = xp.sqrt((length + along) ** 2 + xp.maximum(squared - along**2, 0))
        return norm, divide(2 * length * along + squared, norm + length)

    def prox(self, move: Array, step: Array) -> Array:
        """Shrink each group, whose members share a step. A move of `-coef` is an exact zero."""
        xp, spread = namespace(move), self.groups.spread
        free, step = move - step * self.net_slope, step[..., 0, :]
        if step.shape[-1] > 1:
            step = divide(self.groups.sums(step), self.groups.sizes)
        damping = 1 / (1 + step * self.l2)
        threshold = step * self.l1
        length = (self.norm / damping + threshold) * (self.norm > 0)
        norm, growth = self._lengths(length, free)
        shrink = divide(threshold, norm)
        kept = xp.where(shrink < 1, damping * (1 - shrink), 0) * (norm > 0)
        moved = spread(kept) * free + spread(damping * shrink * growth) * self.direction
        return xp.where(spread(kept) > 0, moved, -self.coef)

    def slope(self, move: Array, curvature: Array) -> Array:
        """Return the subgradient nearest to zero, given the quadratic times the move."""
        xp, spread, direction = namespace(move), self.groups.spread, self.direction
        smooth = self.net_slope + curvature + spread(self.l2) * move
        norm = self.groups.norms(self.coef + move)
        _, growth = self._lengths(self.norm, move)
        turned = smooth + spread(divide(self.l1, norm)) * (move - spread(growth) * direction)
        at_zero = smooth - spread(self.l1) * direction
        pull = self.groups.norms(at_zero)
        at_zero *= spread(divide(xp.maximum(pull - self.l1, 0), pull))
        return xp.where(spread(norm) > 0, turned, at_zero)

    def is_solved(self, move: Array, curvature: Array) -> Array:
        return (self.groups.norms(self.slope(move, curvature)) <= self.tolerance).all(axis=-1)

    def change(self, move: Array, curvature: Array) -> Array:
        """Return by how much the move changes the objective."""
        along, squared = self.groups.dot(self.direction, move), self.groups.dot(move, move)
        _, growth = self._lengths(self.norm, move)
        penalty = self.l1 * (growth - along) + self.l2 * squared / 2
        return (move * (self.net_slope + curvature / 2)).sum(axis=(-2, -1)) + penalty.sum(axis=-1)


class GroupPenalty(NamedTuple):
    """The sum over groups of `l1 * norm + l2 * norm**2 / 2`."""

    groups: Groups
    l1: Array  # (..., groups)
    l2: Array

    def value(self, coef: Array) -> Array:
        norm = self.groups.norms(coef)
        return ((self.l1 + self.l2 * norm / 2) * norm).sum(axis=-1)

    def _net_slope(self, coef: Array, gradient: Array, norm: Array) -> Array:
        return gradient + self.groups.spread(self.l2 + divide(self.l1, norm)) * coef

    def around(self, coef: Array, gradient: Array, tolerance: Array) -> GroupCorrection:
        """Return the problem of improving `coef`, where the loss has this gradient."""
        norm = self.groups.norms(coef)
        direction = coef * self.groups.spread(divide(1, norm))
        slope = self._net_slope(coef, gradient, norm)
        return GroupCorrection(
            coef, direction, slope, norm, self.l1, self.l2, tolerance, self.groups
        )

    def violation(self, coef: Array, gradient: Array) -> Array:
        """Return how far each group is from its optimality condition."""
        norm = self.groups.norms(coef)
        slope = self.groups.norms(self._net_slope(coef, gradient, norm))
        return namespace(coef).maximum(slope - self.l1 * (norm == 0), 0)

    def gap(
        self, coef: Array, gradient: Array, error: Array, outside: Array, noise: Array
    ) -> Array:
        """Return the duality gap of a squared loss, whose gradient is zero on unpenalised groups.

        It is the lesser of those at two dual points: the residual shrunk until it is feasible, with
        the L2 term as extra rows, and the residual itself, which an L2 term makes feasible. `error`
        is the mean squared residual, and `outside` the largest ratio of pull to L1 weight among
        the groups that `coef` leaves out. `noise` bounds the error of each group's gradient.
        """
        xp, groups = namespace(coef), self.groups
        norm, along = groups.norms(coef), groups.dot(gradient, coef)
        l1_term, l2_term = ((self.l1 * norm).sum(axis=-1), (self.l2 * norm**2).sum(axis=-1))
        along = (along + noise * norm).sum(axis=-1)
        pull = groups.norms(gradient + groups.spread(self.l2) * coef) + noise
        scale = 1 / xp.maximum(xp.maximum(divide(pull, self.l1).max(axis=-1), outside), 1)
        shrunk = l1_term + scale * (along + l2_term) + (1 - scale) ** 2 * (error + l2_term) / 2

        excess = xp.maximum(groups.norms(gradient) + noise - self.l1, 0)
        conjugate = l1_term + l2_term / 2 + along + divide(excess**2, 2 * self.l2).sum(axis=-1)
        shrunk = xp.where((self.l1 > 0).any(axis=-1) | (outside > 1), shrunk, xp.inf)
        feasible = (self.l2 > 0).any(axis=-1) & (outside <= 1)
        return xp.minimum(shrunk, xp.where(feasible, conjugate, xp.inf))
