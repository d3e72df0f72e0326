"""The sparse-group lasso's penalty."""

from typing import Any, final

import numpy as np

from jaxreg._runtime.arrays import Array, divide, namespace, while_loop
from jaxreg._runtime.record import require
from jaxreg._runtime.shapes import Coef, PerFeature
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._penalty import Penalty

# Newton steps for a dual norm. About five reach the precision of float64.
_MOST_STEPS = 50


@final
class SparseGroup(Penalty):
    """``l1_ratio ‖w‖₁ + (1 − l1_ratio) Σ √size_g ‖w_g‖₂``: few groups, and few features in each.

    Parameters
    ----------
    feature_groups : sequence of length features or dict, optional
        As in `Group`.
    l1_ratio : float, default=0.5
    """

    feature_groups: Any = None
    l1_ratio: Any = 0.5

    def _checked(self) -> SparseGroup:
        valid = np.ndim(self.l1_ratio) == 0 and (self.l1_ratio >= 0) & (self.l1_ratio <= 1)
        require(valid, self, "l1_ratio", "one number from 0 to 1")
        return self

    @property
    def norm_share(self) -> float:
        return 1.0

    def _group_weight(self, like: Coef, blocks: Blocks) -> PerFeature:
        return (1 - self.l1_ratio) * blocks.size(like) ** 0.5

    def norm(self, coef: Coef, blocks: Blocks) -> PerFeature:
        of_groups = self._group_weight(coef, blocks) * blocks.length(coef)
        return self.l1_ratio * blocks.sum(abs(coef)) + of_groups

    def prox(self, coef: Coef, threshold: PerFeature, blocks: Blocks) -> Coef:
        xp = namespace(coef, threshold)
        coef = coef - xp.clip(coef, -self.l1_ratio * threshold, self.l1_ratio * threshold)
        length = blocks.length(coef)
        kept = xp.maximum(length - threshold * self._group_weight(coef, blocks), 0)
        return coef * divide(kept, length)

    def dual_norm(self, slope: Coef, blocks: Blocks) -> PerFeature:
        """Find where `prox` vanishes. Its length is convex, so Newton steps rise to that."""
        xp, weight = namespace(slope), self._group_weight(slope, blocks)
        largest = blocks.max(abs(slope))
        size = divide(abs(slope), largest)

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            threshold, _, count = state
            left = xp.maximum(size - self.l1_ratio * threshold, 0)
            length = blocks.length(left)
            fall = self.l1_ratio * blocks.sum(left) + weight * length
            rise = divide((length - weight * threshold) * length, fall)
            return threshold + rise, (rise / threshold).max().astype(size.dtype), count + 1

        def is_rising(state: tuple[Array, Array, Array]) -> Array:
            return (state[1] > np.finfo(size.dtype).eps ** 0.6) & (state[2] < _MOST_STEPS)

        start = xp.broadcast_to(1 / (self.l1_ratio + weight), largest.shape).astype(size.dtype)
        return (
            largest * while_loop(is_rising, step, (start, xp.ones((), size.dtype), np.int32(0)))[0]
        )
