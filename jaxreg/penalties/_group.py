"""The group lasso's penalty."""

from typing import Any, final

from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.shapes import Coef, PerFeature
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._group_correction import WeightedGroups
from jaxreg.penalties._penalty import Penalty


@final
class Group(Penalty):
    """``Σ weight_g ‖w_g‖₂``, which keeps or drops features in groups, and across classes.

    Parameters
    ----------
    feature_groups : sequence of length features or dict, optional
        A label for each column, in order or by column name. By default each is its own group.
    weights : dict or sequence, optional
        A weight for each label, as in `GroupLasso`. By default the root of each group's size.
    """

    smooth = True
    _weighted = WeightedGroups

    feature_groups: Any = None
    weights: Any = None

    def norm(self, coef: Coef, blocks: Blocks) -> PerFeature:
        return blocks.length(coef)

    def dual_norm(self, slope: Coef, blocks: Blocks) -> PerFeature:
        return blocks.length(slope)

    def prox(self, coef: Coef, threshold: PerFeature, blocks: Blocks) -> Coef:
        return coef * (1 - threshold / namespace(coef).maximum(blocks.length(coef), threshold))
