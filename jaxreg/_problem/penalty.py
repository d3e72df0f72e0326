"""The elastic-net penalty: its slopes, proximal map, optimality conditions and dual."""

from typing import NamedTuple

import numpy as np

from jaxreg._arrays import Array, divide, namespace


class Bounds(NamedTuple):
    """The least and the greatest value of each coefficient."""

    lower: Array
    upper: Array

    def clip(self, coef: Array) -> Array:
        xp = namespace(coef, *self)
        return xp.minimum(xp.maximum(coef, self.lower), self.upper)


def pull(gradient: Array, positive: bool) -> Array:
    """Return how hard a gradient pulls a zero coefficient in an allowed direction."""
    return namespace(gradient).maximum(-gradient, 0) if positive else abs(gradient)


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

    def prox(self, move: Array, step: Array) -> Array:
        """Soft-threshold. A move of exactly `-coef` is an exact zero."""
        xp = namespace(move)
        lowest, highest = move - step * self.right_slope, move - step * self.left_slope
        shrink = 1 / (1 + step * self.l2)
        return xp.minimum(xp.maximum(-self.coef, lowest * shrink), highest * shrink)

    def slope(self, move: Array, curvature: Array) -> Array:
        """Return the subgradient nearest to zero, given the quadratic times the move."""
        xp = namespace(move)
        smooth, coef = curvature + self.l2 * move, self.coef + move
        right, left = smooth + self.right_slope, smooth + self.left_slope
        at_zero = xp.minimum(xp.maximum(left, 0), right)
        return xp.where(coef > 0, right, xp.where(coef < 0, left, at_zero))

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
    positive: bool  # whether negative coefficients are forbidden

    def value(self, coef: Array) -> Array:
        return (self.l1 * abs(coef) + self.l2 * coef**2 / 2).sum(axis=-1)

    def around(self, coef: Array, gradient: Array, tolerance: Array) -> Correction:
        """Return the problem of improving `coef`, where the loss has this gradient."""
        xp = namespace(coef)
        smooth = gradient + self.l2 * coef
        right = xp.where(self.barred, xp.inf, smooth + self.l1)
        left = xp.where(self.barred | self.positive, -xp.inf, smooth - self.l1)
        l2, tolerance = (xp.broadcast_to(array, coef.shape) for array in (self.l2, tolerance))
        return Correction(coef, right, left, l2, tolerance)

    def violation(self, coef: Array, gradient: Array) -> Array:
        """Return how far each coordinate is from its optimality condition."""
        xp = namespace(coef)
        on_support = abs(gradient + self.l2 * coef + self.l1 * xp.sign(coef))
        at_zero = xp.maximum(pull(gradient, self.positive) - self.l1, 0) * ~self.barred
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

    def rescaled_gap(self, coef: Array, gradient: Array, error: Array, outside: Array) -> Array:
        """Return the duality gap of a squared loss at its residual, shrunk until it is feasible.

        The L2 term counts as extra rows. `error` is the mean squared residual, and `outside` the
        largest ratio of pull to L1 weight among the features that `coef` leaves out.
        """
        xp = namespace(coef)
        shrunk = self.l2 * coef
        smooth = gradient + shrunk
        ratio = xp.maximum(divide(pull(smooth, self.positive), self.l1).max(axis=-1), outside)
        scale = 1 / xp.maximum(ratio, 1)
        slack = (self.l1 * abs(coef) + scale[..., None] * smooth * coef).sum(axis=-1)
        return slack + (1 - scale) ** 2 * (error + (shrunk * coef).sum(axis=-1)) / 2

    def conjugate_gap(self, coef: Array, gradient: Array) -> Array:
        """Return the duality gap at the loss's own gradient, for a penalty with only an L2 term."""
        best = divide(pull(gradient, self.positive), self.l2) * -namespace(coef).sign(gradient)
        distance = coef - best
        return (self.l2 * distance**2 / 2 + (gradient + self.l2 * best) * distance).sum(axis=-1)
