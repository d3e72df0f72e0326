"""Derivatives of fitted models, from the optimality conditions on their supports.

A small change to a problem keeps its support and its signs, so the conditions are smooth there, and
the model moves by one solve with their Hessian. How the model was found plays no part.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._arrays import Array, divide
from jaxreg._paths.grid import Grid
from jaxreg._paths.result import Options, Path
from jaxreg._problem.design import Data
from jaxreg._problem.losses import Loss
from jaxreg._problem.moments import FoldSums, column_units
from jaxreg._problem.shaping import deviations
from jaxreg._solvers.conjugate_residual import conjugate_residual

# A coefficient within this many roundings of a bound is on it.
_ROUNDINGS = 8
# On wide data, features per row that the supports of a batch are expected to use between them.
# More make every product dearer, and fewer send more batches to products with all of X.
_SHARED_SUPPORT = 4


class Columns(NamedTuple):
    """The shifted design on each fold's training rows. It only conditions the solves."""

    mean: Array  # (folds, features)
    scale: Array  # (folds, features)
    gram: Array | None  # (folds, features, features) for a squared loss on tall data

    @classmethod
    def of(cls, loss: Loss | None, data: Data, train: Array, test: Array) -> "Columns":
        if loss is None and data.design.shape[1] <= len(data.weight):
            # These are the sums that the fit takes, so a compiled program takes them once.
            units, gram, _ = FoldSums(data, train, test).training_moments()
            return cls(units.x_mean, units.x_scale, gram)
        weight = train * data.weight
        return cls(*column_units(data, weight / weight.sum(axis=1, keepdims=True)), None)


def _times_curvature(curvature: tuple[Array, Array | None], change: Array) -> Array:
    diagonal, v = curvature
    if v is None:
        return diagonal * change
    return diagonal * change - v * ((v * change).sum(axis=-2, keepdims=True) - v * change)


def _curvature(loss: Loss | None, linear: Array) -> tuple[Array, Array | None]:
    return (jnp.ones((), linear.dtype), None) if loss is None else loss.curvature(linear)


@jax.custom_jvp
def _slope(loss: Loss | None, linear: Array, y: Array) -> Array:
    return linear - y if loss is None else loss.evaluate(linear, y)[1]


@_slope.defjvp
def _slope_change(primals: tuple[Any, ...], changes: tuple[Any, ...]) -> tuple[Array, Array]:
    # Differentiating a saturated probability would lose the digits that `curvature` keeps.
    return _slope(*primals), _times_curvature(_curvature(*primals[:2]), changes[1]) - changes[2]


class _Design(NamedTuple):
    """A column of ones and then X, centred for each fold without a copy for each."""

    rows: Array  # (rows, 1 + features)
    mean: Array  # (folds, 1, 1, 1 + features)

    def predict(self, model: Array) -> Array:
        return model @ self.rows.T - (model * self.mean).sum(axis=-1, keepdims=True)

    def combine_rows(self, weights: Array) -> Array:
        return weights @ self.rows - weights.sum(axis=-1, keepdims=True) * self.mean


class _Hessian(NamedTuple):
    """The Hessian of each problem on its free coordinates, (folds, candidates, targets, ...)."""

    design: _Design
    gram: Array | None
    share: Array
    curvature: tuple[Array, Array | None]
    l2: Array
    free: Array
    scale: Array

    def times(self, move: Array) -> Array:
        if self.gram is None:
            slopes = _times_curvature(self.curvature, self.design.predict(move))
            return self.design.combine_rows(self.share * slopes) + self.l2 * move
        product = jnp.einsum("fctp,fpq->fctq", move[..., 1:], self.gram)
        return jnp.concatenate([move[..., :1], product], axis=-1) + self.l2 * move

    def units(self) -> Array:
        """Return the steps in each coordinate that bring the diagonal near one, or zero if held."""
        total = functools.partial(jnp.sum, axis=-1, keepdims=True)
        diagonal = total(self.share * self.curvature[0]) * self.scale**2 + self.l2
        # Beyond the span of the rows only the L2 term curves, and its own units keep that flat.
        shrunk = self.free & (self.l2 > 0)
        even = self.l2 * divide(total(shrunk * diagonal), total(shrunk * self.l2))
        diagonal = jnp.where(shrunk & (total(shrunk) > self.share.shape[-1]), even, diagonal)
        return self.free * divide(1, jnp.sqrt(diagonal))

    def solve(self, right: Array, joint: bool) -> Array:
        def solve_with(hessian: _Hessian, right: Array) -> Array:
            units, axes = hessian.units(), (-2, -1) if joint else (-1,)
            scaled = conjugate_residual(
                lambda v: units * hessian.times(units * v), units * right, axes
            )
            return units * scaled

        n_rows, n_columns = self.design.rows.shape
        size = 1 + n_rows * min(right.size // n_columns, _SHARED_SUPPORT)
        if 2 * size > n_columns:
            return solve_with(self, right)
        used = self.free.any(axis=(0, 1, 2))
        index, fits = jnp.argsort(~used)[:size], used.sum() <= size
        by_column = self.design, self.l2, self.free, self.scale, right
        design, l2, free, scale, part = jax.tree.map(lambda a: a[..., index], by_column)
        part = solve_with(self._replace(design=design, l2=l2, free=free, scale=scale), fits * part)
        # The route that is not taken is given zeros, and so takes no step, even under `vmap`.
        return solve_with(self, ~fits * right).at[..., index].add(part)


def _with_first(first: Any, rest: Array) -> Array:
    first = jnp.broadcast_to(jnp.asarray(first, rest.dtype), (*rest.shape[:-1], 1))
    return jnp.concatenate([first, rest], axis=-1)


@functools.partial(jax.jit, static_argnames=("fit_intercept", "joint"))
def _root(
    loss: Loss | None,
    found: tuple[Array, Array],
    columns: Columns,
    rows: tuple[Array, Array, Array, Array],
    penalty: tuple[Array, Array, Array, Array],
    fit_intercept: bool,
    joint: bool,
) -> tuple[Array, Array]:
    """Return coefficients and levels as the root of the gradient in the free coordinates."""
    (coef, level), (X, y, offset, share), (l1, l2, free, held) = found, rows, penalty
    mean, scale = columns.mean[:, None, None], columns.scale[:, None, None]
    design, share = _Design(_with_first(1, X), _with_first(0, mean)), share[:, None, None]
    start = _with_first((level + (coef * mean).sum(axis=-1))[..., None], coef)
    l1, l2, held = _with_first(0, l1 * jnp.sign(coef)), _with_first(0, l2), _with_first(0, held)
    free = _with_first(fit_intercept, free)

    def gradient(model: Array) -> Array:
        model = jnp.where(free, model, held)
        slopes = _slope(loss, design.predict(model) + offset, y)
        return jnp.where(free, design.combine_rows(share * slopes) + l1 + l2 * model, 0)

    curvature = _curvature(loss, design.predict(start) + offset)
    hessian = _Hessian(design, columns.gram, share, curvature, l2, free, _with_first(1, scale))
    hessian = lax.stop_gradient(hessian)

    def tangent_solve(times: Callable[[Array], Array], right: Array) -> Array:
        return lax.custom_linear_solve(
            times, right, lambda _, right: hessian.solve(right, joint), symmetric=True
        )

    model = jnp.where(free, lax.custom_root(gradient, start, lambda _, x: x, tangent_solve), held)
    return model[..., 1:], model[..., 0] - (model[..., 1:] * mean).sum(axis=-1)


def with_derivatives(
    path: Path,
    columns: Columns,
    loss: Loss | None,
    joint: bool,
    problem: tuple[Data, Array, Grid, Options],
) -> Path:
    """Make a finished path a differentiable function of the problem that it solves.

    `problem` holds the data, the training sets, the grid and the options. No `loss` is the squared.
    """
    data, train, grid, options = problem
    weight, found = train * data.weight, (path.dense(data.design.shape[1]), path.level, columns)
    coef, level, columns = jax.tree.map(lambda array: jnp.asarray(array, weight.dtype), found)
    total = weight.sum(axis=1, keepdims=True)
    alphas = grid.alphas / (total if grid.summed else total**0)[..., None, None]
    l1, l2 = (
        (alphas * ratio[..., None]).reshape(len(total), -1, grid.size).mT[..., None]
        for ratio in (grid.l1_ratios, 1 - grid.l1_ratios)
    )
    factor = (
        jnp.ones_like(columns.scale[0])
        if options.penalty_factor is None
        else options.penalty_factor
    )
    left_out = jnp.isinf(factor)
    factor = jnp.where(left_out, 0, factor)
    unit = deviations(data, train)[:, None, None] if options.standardize else 1
    l1, l2 = l1 * factor * unit, l2 * factor * unit**2

    free, held = ~left_out & ((coef != 0) | (l1 == 0)), jnp.zeros_like(coef)
    for bound in options.bounds or ():
        reached = abs(coef - bound) <= _ROUNDINGS * jnp.finfo(coef.dtype).eps * abs(coef)
        free, held = free & ~reached, jnp.where(reached, bound, held)
    offset = jnp.zeros_like(data.weight) if data.offset is None else data.offset
    coef, level = _root(
        loss,
        (coef, level),
        columns,
        (data.design.rows(), data.y.astype(coef.dtype), offset, weight / total),
        (l1 * (not options.relax), l2, free, held),
        data.fit_intercept,
        joint,
    )
    if joint:
        # Adding one vector to every class changes no probability, and the fit centres it away.
        common = (l1 + l2 == 0) * coef.mean(axis=2, keepdims=True)
        coef = coef - common
        level -= (level - coef @ data.design.shift).mean(axis=2, keepdims=True)
    return path._replace(coef=coef, level=level, features=slice(None))
