"""Solves with the Hessian of a penalised loss on each problem's support, by products alone."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._derivatives.conjugate_residual import conjugate_residual
from jaxreg._runtime.arrays import Array, divide

# On wide data, features per row that the supports of a batch are expected to use between them.
# More make every product dearer, and fewer send more batches to products with all of X.
_SHARED_SUPPORT = 4
# In float32, a solve with the Gram matrix stands if it leaves at most this share of the right side.
_GRAM_RESIDUAL = 1e-4


def known_root(conditions: Callable[[Any], Any], root: Any, solve: Callable[[Any], Any]) -> Any:
    """Give a root its derivatives, from solves with the conditions' symmetric Jacobian."""

    def tangent_solve(times: Callable[[Any], Any], right: Any) -> Any:
        return jax.lax.custom_linear_solve(times, right, lambda _, b: solve(b), symmetric=True)

    return jax.lax.custom_root(conditions, root, lambda _, known: known, tangent_solve)


class CentredRows(NamedTuple):
    """A column of ones and then X, centred for each fold without a copy for each."""

    rows: Array  # (rows, 1 + features)
    mean: Array  # (folds, 1, 1, 1 + features)

    def _predict(self, model: Array) -> Array:
        return model @ self.rows.T

    def _squares(self, weights: Array) -> Array:
        return weights @ self.rows**2

    def columns(self, features: Array) -> Array:
        """Return a few of them, (folds, 1, rows, features)."""
        return self.rows[:, features] - self.mean[..., features]

    def predict(self, model: Array) -> Array:
        return self._predict(model) - (model * self.mean).sum(axis=-1, keepdims=True)

    def combine_rows(self, weights: Array) -> Array:
        return weights @ self.rows - weights.sum(axis=-1, keepdims=True) * self.mean

    def spread(self, weights: Array) -> Array:
        """Return each column's root mean square under these weights, where a tail may have none."""
        weights = divide(weights, weights.sum(axis=-1, keepdims=True))
        squares = self._squares(weights) + self.mean * (self.mean - 2 * weights @ self.rows)
        return jnp.sqrt(jnp.maximum(squares, 0))


class SparseCentredRows(CentredRows):
    """The same for `rows` that are a `DeviceCentred`."""

    __slots__ = ()

    def _predict(self, model: Array) -> Array:
        return self.rows.predict(model)

    def _squares(self, weights: Array) -> Array:
        return self.rows.squares(weights)

    def columns(self, features: Array) -> Array:
        return self.rows[:, features].toarray() - self.mean[..., features]


class SupportHessian(NamedTuple):
    """The Hessian of each problem on its free coordinates, (folds, candidates, targets, ...)."""

    design: CentredRows
    gram: Array | None
    share: Array
    curvature: Array  # of each row's loss: the diagonal over its outputs
    bend: Callable[[Array], Array]  # from a change of the predictor to that of the slope
    l2: Array
    free: Array
    scale: Array
    norm_bend: Callable[[Array], Array] | None  # the same for the slope of a norm that curves
    norm_curvature: Array | float  # about its diagonal

    def times(self, move: Array) -> Array:
        of_penalty = self.l2 * move + (0 if self.norm_bend is None else self.norm_bend(move))
        if self.gram is None:
            slopes = self.bend(self.design.predict(move))
            return self.design.combine_rows(self.share * slopes) + of_penalty
        product = jnp.einsum("fctp,fpq->fctq", move[..., 1:], self.gram)
        return jnp.concatenate([move[..., :1], product], axis=-1) + of_penalty

    def units(self) -> Array:
        """Return the steps that bring the diagonal near one, or zero for a fixed coordinate."""
        total = functools.partial(jnp.sum, axis=-1, keepdims=True)
        diagonal = (
            total(self.share * self.curvature) * self.scale**2 + self.l2 + self.norm_curvature
        )
        # Beyond the span of the rows only the L2 term curves, and its own units keep that flat.
        shrunk = self.free & (self.l2 > 0)
        even = self.l2 * divide(total(shrunk * diagonal), total(shrunk * self.l2))
        diagonal = jnp.where(shrunk & (total(shrunk) > self.share.shape[-1]), even, diagonal)
        return self.free * divide(1, jnp.sqrt(diagonal))

    def solve(self, right: Array, joint: bool) -> Array:
        def solve_with(hessian: SupportHessian, right: Array) -> Array:
            units, axes = hessian.units(), (-2, -1) if joint else (-1,)
            right, single = units * right, right.dtype == jnp.float32
            by_rows = hessian._replace(gram=None)

            def attempt(form: SupportHessian, right: Array) -> Array:
                factored = single and form.gram is None and not joint
                return conjugate_residual(
                    lambda v: units * form.times(units * v), right, axes, factored
                )

            scaled = attempt(hessian, right)
            if single and hessian.gram is not None:
                # A float32 Gram matrix loses the least curvatures, which the rows still hold.
                size = functools.partial(jnp.max, axis=axes, keepdims=True)
                left = right - units * by_rows.times(units * scaled)
                stands = size(abs(left)) <= _GRAM_RESIDUAL * size(abs(right))
                scaled = jnp.where(stands, scaled, attempt(by_rows, ~stands * right))
            return units * scaled

        n_rows, n_columns = self.design.rows.shape
        size = 1 + n_rows * min(right.size // n_columns, _SHARED_SUPPORT)
        if (
            2 * size > n_columns
            or self.norm_bend is not None
            or type(self.design) is not CentredRows
        ):
            return solve_with(self, right)
        used = self.free.any(axis=(0, 1, 2))
        index, fits = jnp.argsort(~used)[:size], used.sum() <= size
        by_column = self.design, self.l2, self.free, self.scale, right
        design, l2, free, scale, part = jax.tree.map(lambda a: a[..., index], by_column)
        part = solve_with(self._replace(design=design, l2=l2, free=free, scale=scale), fits * part)
        # The route that is not taken is given zeros, and so takes no step, even under `vmap`.
        return solve_with(self, ~fits * right).at[..., index].add(part)
