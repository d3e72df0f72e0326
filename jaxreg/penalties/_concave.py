"""Penalties that start as the lasso's and level off, so that large coefficients are not shrunk."""

from typing import Any, final

from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg._runtime.record import require
from jaxreg._runtime.shapes import Coef, PerFeature
from jaxreg.penalties._coordinates import WeightedCoordinates
from jaxreg.penalties._elastic_net import L1, Absolute


class WeightedConcave(WeightedCoordinates):
    """`l1` is the slope at zero. A coefficient's size in alphas is `per_alpha` times its own."""

    per_alpha: Any = None

    def terms(self, coef: Coef) -> Coef:
        size = self.per_alpha * abs(coef)
        return self.l1 * abs(coef) * divide(self.penalty.value(size), size)

    def tangent(self, coef: Coef) -> WeightedCoordinates:
        l1 = self.l1 * self.penalty.slope(self.per_alpha * abs(coef))
        return WeightedCoordinates(l1, self.l2, self.barred, self.bounds, L1(), self.blocks)

    def violation(self, coef: Coef, gradient: Coef) -> PerFeature:
        return self.tangent(coef).violation(coef, gradient)

    def cheapest_shift(self, coef: Coef) -> PerFeature:
        return 0 * coef[..., :1, :]


class _Concave(Absolute):
    """Its slope is one up to a size of `_knee`, and falls evenly to zero at `gamma`."""

    convex = False
    _weighted = WeightedConcave
    _knee = 0.0

    gamma: Any

    def _checked(self) -> _Concave:
        least = self._knee + 1
        valid = (self.gamma > least) & (self.gamma < float("inf"))
        require(valid, self, "gamma", f"a finite number > {least:g}")
        return self

    def slope(self, size: Array) -> Array:
        return namespace(size).clip((self.gamma - size) / (self.gamma - self._knee), 0, 1)

    def value(self, size: Array) -> Array:
        size = namespace(size).minimum(size, self.gamma)
        return size - namespace(size).maximum(size - self._knee, 0) * (1 - self.slope(size)) / 2


@final
class MCP(_Concave):
    """The minimax concave penalty, whose slope is ``max(alpha − |w|/gamma, 0)``."""

    gamma: Any = 3.0


@final
class SCAD(_Concave):
    """The penalty whose slope is alpha up to ``|w| = alpha``, and zero from ``gamma alpha`` on."""

    _knee = 1.0

    gamma: Any = 3.7
