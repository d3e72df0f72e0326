"""The optimality conditions of a wide problem, in one unknown for each row.

Under an L2 term the coefficients combine the rows of X. If they nearly interpolate, the Hessian in
the coefficients has a condition number of 1 / alpha, while this system has only that of XXᵀ.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._derivatives.conjugate_residual import conjugate_residual
from jaxreg._derivatives.hessian import CentredRows, SupportHessian, known_root
from jaxreg._runtime.arrays import Array, divide


class RowSystem(NamedTuple):
    """The matrix [[R Z D Zᵀ R + diagonal, F], [Fᵀ, 0]] of each (fold, candidate, target)."""

    design: CentredRows  # Z
    root: Array  # R, the root of each row's share
    gain: Array  # D, zero for a coordinate without an L2 term
    diagonal: Array
    free: Array  # F, (folds, 1, rows, unpenalised coordinates), times R
    scale: Array  # of Z's columns

    def times(self, dual: Array) -> Array:
        moved = self.gain * self.design.combine_rows(self.root * dual)
        return self.root * self.design.predict(moved) + self.diagonal * dual

    def solve(self, right: tuple[Array, Array]) -> tuple[Array, Array]:
        """Meet the second block of equations first, and then the rest where it leaves room."""
        norm = jnp.linalg.norm(self.free, axis=-2, keepdims=True)
        inverse = divide(jnp.linalg.pinv(divide(self.free, norm)), norm.mT)
        weighted = self.root > 0

        def outside(dual: Array) -> Array:
            return weighted * (dual - dual @ inverse.mT @ self.free.mT)

        typical = (self.gain * self.scale**2).sum(axis=-1, keepdims=True) * self.root**2
        typical = typical + self.diagonal
        units = weighted * divide(1, jnp.sqrt(typical))
        least = jnp.where(weighted, typical, typical.max()).min(axis=-1, keepdims=True)

        def scaled(vector: Array) -> Array:
            # What is projected out gets a curvature, so that its rounding is not magnified.
            kept = outside(units * vector)
            return units * (outside(self.times(kept)) + least * (units * vector - kept))

        dual = right[1] @ inverse
        rest = units * outside(right[0] - self.times(dual))
        single = rest.dtype == jnp.float32
        dual += outside(units * conjugate_residual(scaled, rest, (-1,), single))
        return dual, (right[0] - self.times(dual)) @ inverse.mT


class PerAlpha(NamedTuple):
    """A penalty with alpha factored out, so that it does not have to cancel."""

    alpha: Array  # (folds, candidates, targets or 1, 1)
    l1_slope: Array
    l2: Array
    fixed: Array  # the values of the coordinates that are not free


def root_by_rows(
    hessian: SupportHessian,
    design: CentredRows,
    share: Array,
    slopes_at: Callable[[Array], Array],
    penalty: PerAlpha,
    start: Array,
    unpenalised: Array,
) -> tuple[Array, Array]:
    """Return the optimum `start` with derivatives, and mark the problems that are best served so.

    The unknowns are each row's `-root * slope / alpha`, and the `unpenalised` coordinates.
    `hessian` holds constants, and the other arguments what is differentiated.
    """
    stop, total = jax.lax.stop_gradient, functools.partial(jnp.sum, axis=-1, keepdims=True)
    root, curvature, free = hessian.share**0.5, hessian.curvature, hessian.free
    shrunk, moves = free & (penalty.l2 > 0), free[..., unpenalised].all((1, 2), keepdims=True)
    gain, diagonal = divide(shrunk, penalty.l2), divide(penalty.alpha, curvature)
    columns = design.columns(unpenalised) * moves
    system = stop(RowSystem(design, root, gain, diagonal, root.mT * columns, hessian.scale))

    # Where the loss outweighs the penalty, X lacks some rank, and the slopes cancel in `model_of`.
    slopes, per_slope = stop(slopes_at(start)), divide(root, curvature)
    better = total(per_slope * root * slopes**2) < total(hessian.l2 * start**2)
    better &= (total(free) >= total(root > 0)) & (total(free & ~shrunk) == total(moves))

    def weights(dual: Array) -> Array:
        return share * jnp.where(root > 0, divide(dual, root), divide(-slopes, stop(penalty.alpha)))

    def model_of(unknown: tuple[Array, Array]) -> Array:
        model = gain * (design.combine_rows(weights(unknown[0])) - penalty.l1_slope)
        return jnp.where(free, model, penalty.fixed).at[..., unpenalised].add(unknown[1] * moves)

    def solve(right: tuple[Array, Array]) -> tuple[Array, Array]:
        return system.solve((better * right[0], better * right[1]))

    # The slopes of a model that nearly interpolates are mostly rounding, so they are solved for.
    zeros = jnp.zeros_like(slopes), jnp.zeros_like(start[..., unpenalised])
    missing = root * design.predict(start - model_of(zeros)) - per_slope * slopes
    found = solve((stop(missing), zeros[1]))
    rounding = stop(start - model_of(found))

    def conditions(unknown: tuple[Array, Array]) -> tuple[Array, Array]:
        by_row = per_slope * slopes_at(model_of(unknown) + rounding) + diagonal * unknown[0]
        return (root > 0) * by_row, weights(unknown[0]) @ columns

    return model_of(known_root(conditions, found, solve)) + rounding, better
