"""Penalties on each coefficient apart."""

from typing import Any, final

from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.shapes import Coef, PerFeature
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._coordinates import WeightedCoordinates
from jaxreg.penalties._penalty import Penalty


class Absolute(Penalty):
    _weighted = WeightedCoordinates

    def norm(self, coef: Coef, blocks: Blocks) -> PerFeature:
        return abs(coef)

    def dual_norm(self, slope: Coef, blocks: Blocks) -> PerFeature:
        return abs(slope)

    def prox(self, coef: Coef, threshold: PerFeature, blocks: Blocks) -> Coef:
        return coef - namespace(coef, threshold).clip(coef, -threshold, threshold)


@final
class L1(Absolute):
    """The lasso's penalty, ``‖w‖₁``."""


@final
class L2(Absolute):
    """Ridge's penalty, ``‖w‖²/2``."""

    l1_ratio = 0.0


@final
class ElasticNet(Absolute):
    """``l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2``. A CV estimator also takes several ratios."""

    l1_ratio: Any = 0.5
