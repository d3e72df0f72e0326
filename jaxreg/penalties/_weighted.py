"""A penalty as the engine sees it: with a weight for each feature of each problem.

Everything here follows from a penalty's norm, dual norm and proximal map.
"""

import copy
from collections.abc import Callable
from typing import Any, Self

import jax

from jaxreg._runtime.arrays import Array, broadcast, divide, kept_on_host, namespace
from jaxreg._runtime.record import Record
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._bounds import Bounds, clip, unblocked

# The axes of one problem's coefficients.
OWN = (-2, -1)
# What all the problems of a batch have in common.
_SHARED = ("penalty", "blocks")
# ADMM's best stiffness, in units of the curvature of a typical block's norm.
_STIFFNESS = 1.1


class Batched(Record):
    """Arrays of shape (..., outputs or 1, features), beside what all problems share."""

    def map(
        self, function: Callable[[Array], Any], shared: Callable[[Any], Any] = lambda same: same
    ) -> Self:
        """Apply a function to each problem's arrays, and `shared` to the other fields."""

        def mapped(name: str, value: Any) -> Any:
            if name in _SHARED:
                return shared(value)
            return function(value) if hasattr(value, "shape") else jax.tree.map(function, value)

        names: tuple[str, ...] = self.__match_args__
        return type(self)(**{name: mapped(name, getattr(self, name)) for name in names})


class Correction(Batched):
    """All of a problem but its quadratic, as a function of the move away from `coef`."""

    coef: Coef
    tolerance: PerFeature  # the violation at which a feature is solved

    def prox(self, move: Coef, step: PerFeature) -> Coef:
        """Take a proximal step along the slope at `coef`. A move of `-coef` is an exact zero."""
        raise NotImplementedError

    def slope(self, move: Coef, product: Coef) -> Coef:
        """Return the subgradient nearest to zero, given the quadratic times the move."""
        raise NotImplementedError

    def change(self, move: Coef, product: Coef) -> PerProblem:
        """Return by how much the move changes the objective."""
        raise NotImplementedError

    def violation(self, move: Coef, product: Coef) -> PerFeature:
        return abs(self.slope(move, product))

    def for_each_problem(self) -> Self:
        """Broadcast the arrays along the problems, which a batch may then be cut along."""
        *problems, _, size = self.coef.shape
        return self.map(lambda array: broadcast(array, (*problems, array.shape[-2], size)))

    def is_solved(self, move: Coef, product: Coef) -> Mask:
        return (self.violation(move, product) <= self.tolerance).all(axis=OWN)


class Weighted(Batched):
    """The sum over blocks of `norm(l1 * coef)`, plus `l2 * coef**2 / 2`.

    A feature whose `l1` is zero takes no part in its block.
    """

    l1: PerFeature
    l2: PerFeature
    barred: PerFeature  # coordinates that are kept at zero
    bounds: Bounds | None = None
    penalty: Any = None
    blocks: Blocks = Blocks()

    @kept_on_host
    def _weights(self) -> tuple[PerFeature, PerFeature, PerFeature]:
        """Return each block's largest weight, its members' over that, and the inverse of those.

        The squares of such ratios stay within the range of floats.
        """
        relative = divide(self.l1, largest := self.blocks.max(self.l1))
        return largest, relative, divide(1, relative)

    def terms(self, coef: Coef) -> PerFeature:
        """Share each block's norm out among its features, (..., 1, features)."""
        xp, (largest, relative, _) = namespace(coef), self._weights()
        size = self.blocks.sum(xp.ones((1, coef.shape[-1]), coef.dtype))
        return largest / size * xp.asarray(self.penalty.norm(relative * coef, self.blocks))

    def blockwise(self, slope: Coef) -> PerFeature:
        """Return the size of a slope: for a block its dual norm, in the units of each member."""
        xp, (_, relative, inverse) = namespace(slope), self._weights()
        size = xp.asarray(self.penalty.dual_norm(slope * inverse, self.blocks))
        return xp.where(relative > 0, relative * size, abs(slope))

    def shrunk(self, values: Coef, step: PerFeature) -> Coef:
        """Return the proximal map of the norms, where a block's members weigh alike."""
        xp, member = namespace(values), self.l1 > 0
        threshold = self.blocks.max(step * self.l1)
        shrunk = self.penalty.prox(
            values * member, xp.where(threshold > 0, threshold, 1), self.blocks
        )
        return xp.where(member, xp.asarray(shrunk), values)

    def error_gain(self, coef: Coef) -> PerFeature:
        """Return the violation that an error of one in each entry of the gradient can make."""
        return self.blockwise(namespace(coef).ones(coef.shape[-2:], coef.dtype))

    def violation(self, coef: Coef, gradient: Coef) -> PerFeature:
        """Return how far each feature is from its optimality condition: a proximal step."""
        scale = self.blocks.even_scale(self.l1, self.l1**0)
        smooth = (gradient + self.l2 * coef) / scale
        stepped = self.rescaled(scale).shrunk(coef * scale - smooth, 1) / scale
        # Without a norm the step is the slope, whose digits the difference would lose.
        slope = namespace(coef).where(self.l1 > 0, (coef - stepped) * scale**2, smooth * scale)
        return self.blockwise(slope * ~self.barred)

    def tangent(self, coef: Coef) -> Weighted:
        """Return a convex penalty that touches this one at `coef`, and lies nowhere below it."""
        return self

    def around(self, coef: Coef, gradient: Coef, tolerance: PerFeature, dtype: Any) -> Correction:
        """Return the problem of improving `coef`, in `dtype` if that keeps enough digits."""
        weights = self.l1, self.l2, self.barred
        shared = self.penalty, self.blocks
        return ProximalCorrection(coef, tolerance, gradient, *weights, *shared).for_each_problem()

    def moved(self, coef: Coef, move: Coef) -> Coef:
        """Add a correction's move, which may be coarser than `coef`. Its zeros stay exact."""
        return namespace(coef).where(move == -coef.astype(move.dtype), 0, coef + move)

    def stiffness(self, coef: Coef) -> PerFeature:
        """Return the curvature that the penalty has on average around `coef`, for ADMM."""
        xp, terms = namespace(coef), self.terms(coef)
        norm = self.blocks.sum(terms)
        typical = divide(terms.sum(axis=OWN), divide(terms, norm).sum(axis=OWN))[..., None, None]
        # Small and zero blocks count as typical ones, as too stiff a block is slow to move.
        bend = divide(self.l1**2, xp.maximum(norm, typical))
        return _STIFFNESS * xp.where(typical > 0, bend, self.l1) + self.l2

    def cheapest_shift(self, coef: Coef) -> PerFeature:
        """Return for each feature a c for all outputs, so that `coef - c` costs no more."""
        return 0 * coef[..., :1, :]

    def stays_on_support(self, coef: Coef, other: Coef) -> PerFeature:
        """Mark where `other` points the way of `coef`, which is not zero there."""
        return (coef != 0) & (self.blocks.dot(coef, other) > 0)

    def value(self, coef: Coef) -> PerProblem:
        return self.terms(coef).sum(axis=OWN) + (self.l2 * coef * coef).sum(axis=OWN) / 2

    def rescaled(self, scale: PerFeature) -> Weighted:
        """Return the same penalty as a function of `coef * scale`."""
        bounds = self.bounds and Bounds(*(side * scale for side in self.bounds))
        return copy.replace(self, l1=self.l1 / scale, l2=self.l2 / scale / scale, bounds=bounds)

    def rescaled_slack(
        self, coef: Coef, gradient: Coef, noise: PerProblem, outside: PerProblem
    ) -> tuple[PerProblem, PerProblem]:
        """Shrink the loss's slope until it is a feasible dual point. The L2 term counts as rows.

        Returns the share that is taken off, and the penalty's part of the duality gap. `noise`
        bounds the error of each entry of the gradient, and `outside` is the largest ratio of dual
        norm to weight among the features that `coef` leaves out. The slope must be orthogonal to
        the unpenalised columns.
        """
        xp, l1, noise = namespace(coef), self.l1 * ~self.barred, noise[..., None, None]
        shrunk = self.l2 * coef
        smooth = gradient + shrunk
        size = self.blockwise(unblocked(smooth, coef, self.bounds)) + noise * self.error_gain(coef)
        scale = 1 / xp.maximum(xp.maximum(divide(size, l1).max(axis=OWN), outside), 1)
        linear = scale[..., None, None] * smooth * (l1 > 0)
        slack = self.terms(coef) + self._by_term(linear * coef)
        if self.bounds is not None:
            # The conjugate is attained nearest to zero, or at the bound that `coef` presses on.
            rest = self.bounds.clip(0.0)
            slack = xp.maximum(slack - self.terms(rest) - linear * rest, 0)
        slack = (slack + noise * self._by_term(abs(coef)) * (l1 > 0)).sum(axis=OWN)
        return 1 - scale, slack + (1 - scale) ** 2 * (shrunk * coef).sum(axis=OWN) / 2

    def conjugate_slack(self, coef: Coef, gradient: Coef, noise: PerProblem) -> PerProblem:
        """Return the same part at the slope itself, which an L2 term makes feasible."""
        xp, noise = namespace(coef), noise[..., None, None]
        best = clip(divide(self.shrunk(-gradient, 1), self.l2), self.bounds)
        best = xp.where(self.barred | (self.l2 == 0), coef, best)
        distance = coef - best
        slack = (self.l2 * (distance / 2 + best) + gradient) * distance + noise * abs(distance)
        slack = self._by_term(slack + divide(noise**2 * ~self.barred, 2 * self.l2))
        return (slack + self.terms(coef) - self.terms(best)).sum(axis=OWN)

    def _by_term(self, values: Coef) -> PerFeature:
        """Lay values out as `terms` does, so that they cancel before they are summed."""
        return values if self.penalty.separable else values.sum(axis=-2, keepdims=True)


class ProximalCorrection(Correction):
    """The correction of any penalty. It takes differences of whole coefficients, so in float64."""

    gradient: Coef
    l1: PerFeature
    l2: PerFeature
    barred: PerFeature
    penalty: Any
    blocks: Blocks

    @property
    def _weighted(self) -> Weighted:
        return Weighted(self.l1, self.l2, self.barred, None, self.penalty, self.blocks)

    def prox(self, move: Coef, step: PerFeature) -> Coef:
        point = self._weighted.shrunk(self.coef + move - step * self.gradient, step)
        return point * ~self.barred / (1 + step * self.l2) - self.coef

    def slope(self, move: Coef, product: Coef) -> Coef:
        """Return a proximal step's length, which stands in for the subgradient."""
        return move - self.prox(move - product, 1.0)

    def violation(self, move: Coef, product: Coef) -> PerFeature:
        return self._weighted.blockwise(self.slope(move, product))

    def change(self, move: Coef, product: Coef) -> PerProblem:
        value = self._weighted.value
        of_loss = (move * (self.gradient + product / 2)).sum(axis=OWN)
        return of_loss + value(self.coef + move) - value(self.coef)
