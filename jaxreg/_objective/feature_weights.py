"""A penalty as it falls on standardised features, before alpha multiplies it."""

import copy
from typing import Any

import numpy as np

from jaxreg._runtime.arrays import Array, divide, is_traced, namespace, times_in_place
from jaxreg._runtime.gather import gather, scatter
from jaxreg._runtime.shapes import Coef, Columns, PerFeature, PerProblem, WorkingSet
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._bounds import Bounds, unblocked
from jaxreg.penalties._weighted import OWN, Batched, Weighted

# Stands in for a penalty factor of zero where it divides.
_NEGLIGIBLE_FACTOR = 1e-15
# No standardised coefficient reaches a bound beyond this, which would overflow in a product.
_FAR_BOUND = 1e100


def may_be_free(factor: Array | None) -> bool:
    """Tell whether some penalty factor may be zero."""
    return factor is not None and (is_traced(factor) or not np.asarray(factor).all())


class FeatureWeights(Batched):
    """The arrays are (folds, problems or 1, outputs or 1, features)."""

    l1: PerFeature  # the weight of a standardised coefficient, per unit of the L1 strength
    l2: PerFeature
    inverse: PerFeature  # one over `l1`. Zero leaves a feature out.
    duplicates: PerFeature  # columns that a pure L1 penalty leaves to an earlier copy
    free: PerFeature | None  # unpenalised features, if there may be any
    bounds: Bounds | None
    penalty: Any
    blocks: Blocks

    @classmethod
    def of(
        cls, scale: Columns, factor: Array | None, penalty: Any, blocks: Blocks
    ) -> FeatureWeights:
        """Build them from each column's scale in the penalty's units, and its penalty factor."""
        xp, scale, free = namespace(scale), scale[:, None, None, :], None
        l1 = per_scale = divide(1, scale)
        if factor is not None:
            scale = scale * xp.isfinite(factor)
            free = (factor == 0) & (scale > 0) if may_be_free(factor) else None
            factor = xp.where(xp.isinf(factor), 0, factor)
            l1, scale = per_scale * factor, scale / xp.where(factor > 0, factor, _NEGLIGIBLE_FACTOR)
        duplicates = np.zeros(scale.shape, bool)
        return cls(l1, l1 * per_scale, scale, duplicates, free, None, penalty, blocks)

    @np.errstate(over="ignore")
    def within(self, bounds: Bounds, unit: PerFeature) -> FeatureWeights:
        """Add bounds, which `unit` turns into standardised ones."""
        xp, far = namespace(unit), min(_FAR_BOUND, float(np.finfo(unit.dtype).max))
        sides = [xp.where(unit > 0, side, 0) * unit for side in bounds]
        sides = [xp.where(abs(side) > far, xp.copysign(xp.inf, side), side) for side in sides]
        return copy.replace(self, bounds=Bounds(*sides))

    @property
    def n_features(self) -> int:
        return self.inverse.shape[-1]

    def nearest_zero(self) -> PerFeature:
        """Return the coefficients that an endless penalty leaves to the penalised features."""
        return 0 * self.inverse if self.bounds is None else self.bounds.clip(0.0)

    def without_l1(self, kept: PerFeature | bool) -> FeatureWeights:
        """Drop the L1 term, and leave out the penalised features that are not `kept`."""
        kept = kept if self.free is None else kept | self.free
        return copy.replace(self, l1=0 * self.l1, inverse=self.inverse * kept)

    def pinned(self) -> FeatureWeights:
        """Let only the unpenalised features move."""
        if self.bounds is None:
            return self.without_l1(False)
        xp, free = namespace(self.inverse), False if self.free is None else self.free
        sides = (xp.where(free, side, self.nearest_zero()) for side in self.bounds)
        return copy.replace(self, bounds=Bounds(*sides))

    def for_problems(self, n_problems: int) -> FeatureWeights:
        """Repeat what is given for each run of equal problems, such as a target's."""
        return self.map(lambda a: a if a.shape[1] == 1 else a.repeat(n_problems // a.shape[1], 1))

    def on(self, index: WorkingSet) -> FeatureWeights:
        if index is None:
            return self
        return copy.replace(self.map(lambda a: gather(a, index)), blocks=self.blocks.on(index))

    def at(self, l1: PerProblem, l2: PerProblem) -> Weighted:
        """Return the penalties of problems with these strengths."""
        l1, l2 = l1[..., None, None], l2[..., None, None]
        barred = (self.inverse == 0) | (self.duplicates & (l2 == 0))
        arrays = l1 * self.l1, l2 * self.l2, barred, self.bounds
        sizes = () if self.penalty.convex else (divide(self.l2, l1 * self.l1),)
        return self.penalty._weighted(*arrays, self.penalty, self.blocks, *sizes)

    def kept(self, index: WorkingSet, coef: Coef) -> Columns:
        """Mark the features that stay in a working set: whole blocks in use, and free ones."""
        kept = (coef != 0).any(axis=(1, 2))
        if self.free is not None:
            kept |= gather(self.free, index)[:, 0, 0]
        return self.blocks.max(scatter(kept, index, self.n_features)[:, None])[:, 0]

    def entry_strengths(self, gradient: Coef, among: Any = True, coef: Any = 0) -> PerFeature:
        """Return the L1 strength that would just keep each block in place, (..., 1, features)."""
        xp, among = namespace(gradient), among if self.free is None else among & ~self.free
        slope, inverse = unblocked(gradient, coef, self.bounds), self.inverse * among
        if self.blocks.labels is None:  # A block has one weight, so the largest array is spared.
            entry = xp.asarray(self.penalty.dual_norm(slope, self.blocks))
            entry = times_in_place(entry, inverse)
        else:
            entry = xp.asarray(self.penalty.dual_norm(slope * inverse, self.blocks))
        return entry if entry.shape[-2] == 1 else entry.max(axis=-2, keepdims=True)

    def error_gain(self, n_outputs: int) -> PerProblem:
        """Return the most that an error of one in each gradient adds to an entry strength."""
        ones = namespace(self.l1).ones((n_outputs, 1), self.l1.dtype)
        return copy.replace(self, bounds=None).entry_strengths(ones).max(axis=OWN)
