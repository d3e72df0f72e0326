"""The elastic net as the engine sees it, where each coefficient is a block of its own."""

from typing import Any

import numpy as np

from jaxreg._runtime.arrays import broadcast, divide, namespace
from jaxreg._runtime.shapes import Coef, PerFeature, PerProblem
from jaxreg.penalties._bounds import Bounds, clip, unblocked
from jaxreg.penalties._weighted import OWN, Correction, Weighted

# ADMM's best stiffness, in units of L1 weight per typical coefficient, is near 0.3 on wide data
# and near 1.5 on tall data.
_STIFFNESS = 0.85


class CoordinateCorrection(Correction):
    """The gradient and the L1 weight nearly cancel at an optimum. Their sums, the two slopes, are
    taken in high precision, so that a move can be computed in float32 however small it is.
    """

    right_slope: Coef  # where coef + move > 0
    left_slope: Coef  # where coef + move < 0
    l2: PerFeature
    limits: Bounds | None = None  # of the move

    def prox(self, move: Coef, step: PerFeature) -> Coef:
        xp = namespace(move)
        lowest, highest = move - step * self.right_slope, move - step * self.left_slope
        shrink = 1 / (1 + step * self.l2)
        move = xp.minimum(xp.maximum(-self.coef, lowest * shrink), highest * shrink)
        return clip(move, self.limits)

    def slope(self, move: Coef, product: Coef) -> Coef:
        xp = namespace(move)
        smooth, coef = product + self.l2 * move, self.coef + move
        right, left = smooth + self.right_slope, smooth + self.left_slope
        at_zero = xp.minimum(xp.maximum(left, 0), right)
        slope = xp.where(coef > 0, right, xp.where(coef < 0, left, at_zero))
        return unblocked(slope, move, self.limits)

    def change(self, move: Coef, product: Coef) -> PerProblem:
        xp = namespace(move)
        slope = xp.where(self.coef > 0, self.right_slope, self.left_slope)
        # The part of the move that stays on the side of zero where it began, and the rest.
        near = xp.where(self.coef * (self.coef + move) > 0, move, -self.coef)
        far = move - near
        far_slope = xp.where(far > 0, self.right_slope, xp.where(far < 0, self.left_slope, 0))
        linear = near * xp.where(self.coef == 0, 0, slope) + far * far_slope
        return (linear + move * (product + self.l2 * move) / 2).sum(axis=OWN)


class WeightedCoordinates(Weighted):
    """`l1 * |coef| + l2 * coef**2 / 2`, within bounds."""

    def terms(self, coef: Coef) -> Coef:
        return self.l1 * abs(coef)

    def blockwise(self, slope: Coef) -> PerFeature:
        return abs(slope)

    def shrunk(self, values: Coef, step: PerFeature) -> Coef:
        return self.penalty.prox(values, step * self.l1, self.blocks)

    def error_gain(self, coef: Coef) -> PerFeature:
        return 1.0

    def violation(self, coef: Coef, gradient: Coef) -> PerFeature:
        xp = namespace(coef)
        slope = gradient + self.l2 * coef + self.l1 * xp.sign(coef)
        # NumPy's `where` takes as long as all of this.
        excess = abs(unblocked(slope, coef, self.bounds)) - self.l1 * (at_zero := coef == 0)
        return xp.maximum(excess, 0) * ~(self.barred & at_zero)

    @np.errstate(over="ignore")  # An infinite slope keeps its coordinate at zero.
    def around(
        self, coef: Coef, gradient: Coef, tolerance: PerFeature, dtype: Any
    ) -> CoordinateCorrection:
        xp = namespace(coef)
        smooth = gradient + self.l2 * coef
        right = xp.where(self.barred, xp.inf, smooth + self.l1)
        left = xp.where(self.barred, -xp.inf, smooth - self.l1)
        l2 = xp.minimum(self.l2, np.finfo(dtype).max ** 0.5)
        limits = self.bounds and Bounds(*(side - coef for side in self.bounds))
        correction = CoordinateCorrection(coef, tolerance, right, left, l2, limits)
        return correction.map(lambda array: broadcast(array, coef.shape).astype(dtype))

    def moved(self, coef: Coef, move: Coef) -> Coef:
        moved = super().moved(coef, move)
        with np.errstate(over="ignore"):
            for side in self.bounds or ():
                moved = namespace(coef).where(move == (side - coef).astype(move.dtype), side, moved)
        return clip(moved, self.bounds)

    def stiffness(self, coef: Coef) -> PerFeature:
        per_size = divide((coef != 0).sum(axis=OWN), abs(coef).sum(axis=OWN))[..., None, None]
        curvature = _STIFFNESS * self.l1 * namespace(coef).where(per_size > 0, per_size, 1)
        return curvature + self.l2

    def cheapest_shift(self, coef: Coef) -> PerFeature:
        """The best is the median of the coefficients and of the stationary points between them."""
        xp, n_outputs = namespace(coef), coef.shape[-2]
        l1, l2 = self.l1[..., :1, :], self.l2[..., :1, :]
        balance = np.linspace(-1, 1, n_outputs + 1, dtype=coef.dtype)[:, None]
        # Without an L2 term they are far away on either side. A tie then leaves `coef` as it is.
        far = (l1 > 0) * (1 + abs(coef).max(axis=-2, keepdims=True)) * n_outputs
        centre = xp.where((l2 > 0) | (l1 == 0), coef.mean(axis=-2, keepdims=True), 0)
        stationary = centre + balance * xp.where(l2 > 0, divide(l1, l2), far)
        candidates = xp.sort(xp.concatenate([coef, stationary], axis=-2), axis=-2)
        return candidates[..., n_outputs, None, :]

    def stays_on_support(self, coef: Coef, other: Coef) -> PerFeature:
        return coef * other > 0
