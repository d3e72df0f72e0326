"""The group penalty as the engine sees it, with corrections that float32 can compute."""

from typing import Any

import numpy as np

from jaxreg._runtime.arrays import divide, kept_on_host, namespace
from jaxreg._runtime.shapes import Coef, PerFeature, PerProblem
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._weighted import OWN, Correction, Weighted


class GroupCorrection(Correction):
    """The gradient nearly cancels the penalty's slope at an optimum. Their sum is taken in high
    precision, and all that is added to it is as small as the move, so float32 serves for the rest.
    """

    direction: Coef  # `coef` over its group's norm, or zero
    net_slope: Coef  # of the loss and the penalty at `coef`; in a zero group, of the loss
    norm: PerFeature
    l1: PerFeature  # the same for all the members of a group
    l2: PerFeature
    barred: PerFeature
    blocks: Blocks

    def _length(self, values: Coef) -> PerFeature:
        return self.blocks.length(values * (self.l1 > 0))

    def _moved(self, length: PerFeature, move: Coef) -> tuple[PerFeature, PerFeature]:
        """Return the norm of `length * direction + move`, and without cancelling, its growth."""
        along = self.blocks.dot(self.direction, move)
        squared = self.blocks.dot(move * (self.l1 > 0), move)
        xp = namespace(move)
        norm = xp.sqrt((length + along) ** 2 + xp.maximum(squared - along**2, 0))
        return norm, divide(2 * length * along + squared, norm + length)

    def prox(self, move: Coef, step: PerFeature) -> Coef:
        xp, free = namespace(move), move - step * self.net_slope
        damping, threshold = 1 / (1 + step * self.l2), step * self.l1
        norm, growth = self._moved((self.norm / damping + threshold) * (self.norm > 0), free)
        shrink = divide(threshold, norm)
        stays = ~self.barred & ((norm > threshold) | (self.l1 == 0))
        moved = damping * ((1 - shrink) * free + shrink * growth * self.direction)
        return xp.where(stays, moved, -self.coef)

    def slope(self, move: Coef, product: Coef) -> Coef:
        xp, smooth = namespace(move), self.net_slope + product + self.l2 * move
        norm, (_, growth) = self._length(self.coef + move), self._moved(self.norm, move)
        turned = smooth + divide(self.l1, norm) * (move - growth * self.direction)
        at_zero = smooth - self.l1 * self.direction
        size = self._length(at_zero)
        at_zero *= divide(xp.maximum(size - self.l1, 0), size)
        return xp.where((norm > 0) | (self.l1 == 0), turned, at_zero) * ~self.barred

    def violation(self, move: Coef, product: Coef) -> PerFeature:
        slope = self.slope(move, product)
        return namespace(move).where(self.l1 > 0, self._length(slope), Blocks().length(slope))

    def change(self, move: Coef, product: Coef) -> PerProblem:
        bend = self._moved(self.norm, move)[1] - self.blocks.dot(self.direction, move)
        of_norms = divide(self.l1 * bend, self.blocks.sum(namespace(move).sign(self.l1)))
        smooth = move * (self.net_slope + (product + self.l2 * move) / 2)
        return smooth.sum(axis=OWN) + of_norms.sum(axis=OWN)


class WeightedGroups(Weighted):
    """The sum over groups of `‖l1 * coef‖`, plus `l2 * coef**2 / 2`."""

    @kept_on_host
    def _gain_of_one_output(self) -> PerFeature:
        return self.blockwise(self.l1[..., :1, :] ** 0)

    def error_gain(self, coef: Coef) -> PerFeature:
        return self._gain_of_one_output() * coef.shape[-2] ** 0.5

    def _sizes(self, values: Coef) -> PerFeature:
        """Sum the outputs first, since they share their weights."""
        return values if values.shape[-2] == 1 else Blocks().length(values)

    def terms(self, coef: Coef) -> PerFeature:
        return super().terms(self._sizes(coef))

    def blockwise(self, slope: Coef) -> PerFeature:
        return super().blockwise(self._sizes(slope))

    def _net_slope(self, coef: Coef, gradient: Coef) -> tuple[Coef, PerFeature]:
        """Return the slope of the loss and the penalty, and each group's weighted norm."""
        _, relative, _ = self._weights()
        norm = self.blocks.length(relative * self._sizes(coef))
        return gradient + (self.l2 + divide(self.l1 * relative, norm)) * coef, norm

    def violation(self, coef: Coef, gradient: Coef) -> PerFeature:
        slope, norm = self._net_slope(coef, gradient)
        excess = self.blockwise(slope) - self.l1 * (norm == 0)
        return namespace(coef).maximum(excess, 0) * ~self.barred

    @np.errstate(over="ignore")  # An infinite tolerance is as good as a huge one.
    def around(
        self, coef: Coef, gradient: Coef, tolerance: PerFeature, dtype: Any
    ) -> GroupCorrection:
        xp, limits, member = namespace(coef), np.finfo(dtype), self.l1 > 0
        norm = self.blocks.length(coef * member)
        slope, direction = self._net_slope(coef, gradient)[0], coef * divide(member, norm)
        # Weights this large keep a group at zero, or nearly, and the products finite.
        l1, l2 = xp.minimum(self.l1, limits.max**0.25), xp.minimum(self.l2, limits.max**0.75)
        problem = GroupCorrection(
            coef, tolerance, direction, slope, norm, l1, l2, self.barred, self.blocks
        )
        return problem.map(lambda a: a if a.dtype == bool else a.astype(dtype)).for_each_problem()

    def cheapest_shift(self, coef: Coef) -> PerFeature:
        return coef.mean(axis=-2, keepdims=True)
