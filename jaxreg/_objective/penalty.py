"""The elastic-net penalty: its slopes, proximal map, optimality conditions and dual."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, divide, namespace

# A coefficient within this many roundings of a bound is on it.
BOUND_ROUNDINGS = 8


class Bounds(NamedTuple):
    """The least and the greatest value of each coefficient."""

    lower: Array
    upper: Array

    def clip(self, coef: Array) -> Array:
        xp = namespace(coef, *self)
        return xp.minimum(xp.maximum(coef, self.lower), self.upper)

    def surround(self, coef: Array) -> Array:
        """Tell the coefficients that touch neither bound."""
        return (self.lower < coef) & (coef < self.upper)

    def snap(self, coef: Array) -> Array:
        """Clip, and return to its bound a coefficient that a change of units has moved off it."""
        xp = namespace(coef, *self)
        margin = BOUND_ROUNDINGS * np.finfo(coef.dtype).eps * abs(coef)
        coef = xp.where(coef - margin <= self.lower, self.lower, coef)
        return xp.where(coef + margin >= self.upper, self.upper, coef)


def clip(coef: Array, bounds: Bounds | None) -> Array:
    return coef if bounds is None else bounds.clip(coef)


def pull(gradient: Array, coef: Array, bounds: Bounds | None) -> Array:
    """Return how hard a gradient pulls a coefficient in a direction that is open to it."""
    return abs(_unblocked(gradient, coef, bounds))


def _unblocked(slope: Array, at: Array, bounds: Bounds | None) -> Array:
    """Drop the slopes that only press against a bound."""
    if bounds is None:
        return slope
    xp = namespace(slope)
    return xp.where(xp.where(slope < 0, at < bounds.upper, at > bounds.lower), slope, 0)


class Correction(NamedTuple):
    """All of a problem but its quadratic, as a function of the move away from `coef`.

    The gradient and the L1 weight nearly cancel at an optimum. Their sums, the two slopes, are
    taken in high precision, so that a move can be computed in float32 however small it is.
    """

    coef: Array
    right_slope: Array  # where coef + move > 0
    left_slope: Array  # where coef + move < 0
    l2: Array
    tolerance: Array  # the violation at which a coordinate is solved
    limits: Bounds | None = None  # of the move

    def map(self, function: Callable[[Array], Array]) -> Correction:
        return jax.tree.map(function, self)

    def prox(self, move: Array, step: Array) -> Array:
        """Soft-threshold. A move of exactly `-coef` is an exact zero."""
        xp = namespace(move)
        lowest, highest = move - step * self.right_slope, move - step * self.left_slope
        shrink = 1 / (1 + step * self.l2)
        move = xp.minimum(xp.maximum(-self.coef, lowest * shrink), highest * shrink)
        return clip(move, self.limits)

    def slope(self, move: Array, curvature: Array) -> Array:
        """Return the subgradient nearest to zero, given the quadratic times the move."""
        xp = namespace(move)
        smooth, coef = curvature + self.l2 * move, self.coef + move
        right, left = smooth + self.right_slope, smooth + self.left_slope
        at_zero = xp.minimum(xp.maximum(left, 0), right)
        slope = xp.where(coef > 0, right, xp.where(coef < 0, left, at_zero))
        return _unblocked(slope, move, self.limits)

    def is_solved(self, move: Array, curvature: Array) -> Array:
        return (abs(self.slope(move, curvature)) <= self.tolerance).all(axis=-1)

    def change(self, move: Array, curvature: Array) -> Array:
        """Return by how much the move changes the objective."""
        xp = namespace(move)
        slope = xp.where(self.coef > 0, self.right_slope, self.left_slope)
        # The part of the move that stays on the side of zero where it began, and the rest.
        near = xp.where(self.coef * (self.coef + move) > 0, move, -self.coef)
        far = move - near
        far_slope = xp.where(far > 0, self.right_slope, xp.where(far < 0, self.left_slope, 0))
        linear = near * xp.where(self.coef == 0, 0, slope) + far * far_slope
        return (linear + move * (curvature + self.l2 * move) / 2).sum(axis=-1)


class Penalty(NamedTuple):
    """`l1 * |coef| + l2 * coef**2 / 2`. The arrays broadcast to (folds, problems, features)."""

    l1: Array
    l2: Array
    barred: Array  # coordinates that are held at zero
    bounds: Bounds | None = None

    def value(self, coef: Array) -> Array:
        return (self.l1 * abs(coef) + self.l2 * coef**2 / 2).sum(axis=-1)

    def around(self, coef: Array, gradient: Array, tolerance: Array) -> Correction:
        """Return the problem of improving `coef`, where the loss has this gradient."""
        xp = namespace(coef)
        smooth = gradient + self.l2 * coef
        right = xp.where(self.barred, xp.inf, smooth + self.l1)
        left = xp.where(self.barred, -xp.inf, smooth - self.l1)
        l2, tolerance = (xp.broadcast_to(array, coef.shape) for array in (self.l2, tolerance))
        limits = self.bounds and Bounds(*(side - coef for side in self.bounds))
        return Correction(coef, right, left, l2, tolerance, limits)

    def violation(self, coef: Array, gradient: Array) -> Array:
        """Return how far each coordinate is from its optimality condition."""
        xp = namespace(coef)
        on_support = pull(gradient + self.l2 * coef + self.l1 * xp.sign(coef), coef, self.bounds)
        at_zero = xp.maximum(pull(gradient, coef, self.bounds) - self.l1, 0) * ~self.barred
        return xp.where(coef == 0, at_zero, on_support)

    def cheapest_shift(self, coef: Array) -> Array:
        """Return the c for each feature that minimises the penalty of `coef - c` over outputs.

        It is the median of the coefficients and of the stationary points between them.
        """
        xp, n_outputs = namespace(coef), coef.shape[-2]
        l1, l2 = self.l1[..., :1, :], self.l2[..., :1, :]
        balance = np.linspace(-1, 1, n_outputs + 1, dtype=coef.dtype)[:, None]
        # Without an L2 term they are far away on either side. A tie then leaves `coef` as it is.
        far = (l1 > 0) * (1 + abs(coef).max(axis=-2, keepdims=True)) * n_outputs
        centre = xp.where((l2 > 0) | (l1 == 0), coef.mean(axis=-2, keepdims=True), 0)
        stationary = centre + balance * xp.where(l2 > 0, divide(l1, l2), far)
        candidates = xp.sort(xp.concatenate([coef, stationary], axis=-2), axis=-2)
        return candidates[..., n_outputs, None, :]

    def rescaled_slack(
        self, coef: Array, gradient: Array, noise: Array, outside: Array
    ) -> tuple[Array, Array]:
        """Shrink the loss's slope until it is a feasible dual point. The L2 term counts as rows.

        Returns the share that is taken off, and the penalty's part of the duality gap. `noise`
        bounds the error of each entry of the gradient, and `outside` is the largest ratio of pull
        to L1 weight among the features that `coef` leaves out. The slope must be orthogonal to the
        unpenalised columns.
        """
        xp, l1 = namespace(coef), self.l1 * ~self.barred
        shrunk = self.l2 * coef
        smooth = gradient + shrunk
        ratio = divide(pull(smooth, coef, self.bounds) + noise[..., None], l1).max(axis=-1)
        scale = 1 / xp.maximum(xp.maximum(ratio, outside), 1)
        linear = scale[..., None] * smooth
        slack = self.l1 * abs(coef) + linear * coef
        if self.bounds is not None:
            # The conjugate is attained nearest to zero, or at the bound that `coef` presses on.
            rest = self.bounds.clip(0.0)
            slack = xp.maximum(slack - self.l1 * abs(rest) - linear * rest, 0)
        slack = ((slack + noise[..., None] * abs(coef)) * (l1 > 0)).sum(axis=-1)
        return 1 - scale, slack + (1 - scale) ** 2 * (shrunk * coef).sum(axis=-1) / 2

    def conjugate_slack(self, coef: Array, gradient: Array, noise: Array) -> Array:
        """Return the same part at the slope itself, which an L2 term makes feasible."""
        xp, noise = namespace(coef), noise[..., None]
        excess = gradient - xp.clip(gradient, -self.l1, self.l1)
        best = clip(divide(-excess, self.l2), self.bounds)
        best = xp.where(self.barred | (self.l2 == 0), coef, best)
        distance = coef - best
        slack = (self.l2 * (distance / 2 + best) + gradient) * distance
        slack += self.l1 * (abs(coef) - abs(best)) + noise * abs(distance)
        return (slack + divide(noise**2 * ~self.barred, 2 * self.l2)).sum(axis=-1)
