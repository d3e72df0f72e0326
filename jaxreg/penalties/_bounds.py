"""Limits on each coefficient."""

from typing import NamedTuple

import numpy as np

from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.shapes import Coef, PerFeature

# A coefficient within this many roundings of a bound is on it.
BOUND_ROUNDINGS = 8


class Bounds(NamedTuple):
    """The least and the greatest value of each coefficient."""

    lower: PerFeature
    upper: PerFeature

    def clip(self, coef: Coef) -> Coef:
        xp = namespace(coef, *self)
        return xp.minimum(xp.maximum(coef, self.lower), self.upper)

    def surround(self, coef: Coef) -> Coef:
        """Tell the coefficients that touch neither bound."""
        return (self.lower < coef) & (coef < self.upper)

    def snap(self, coef: Coef) -> Coef:
        """Clip, and return to its bound a coefficient that a change of units has moved off it."""
        xp = namespace(coef, *self)
        margin = BOUND_ROUNDINGS * np.finfo(coef.dtype).eps * abs(coef)
        coef = xp.where(coef - margin <= self.lower, self.lower, coef)
        return xp.where(coef + margin >= self.upper, self.upper, coef)


def clip(coef: Coef, bounds: Bounds | None) -> Coef:
    return coef if bounds is None else bounds.clip(coef)


def unblocked(slope: Coef, coef: Coef, bounds: Bounds | None) -> Coef:
    """Drop the slopes that only press a coefficient against its bound."""
    if bounds is None:
        return slope
    xp = namespace(slope)
    return xp.where(xp.where(slope < 0, coef < bounds.upper, coef > bounds.lower), slope, 0)
