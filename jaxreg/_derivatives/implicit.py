"""Derivatives of fitted models, from the optimality conditions on their supports.

A small change to a problem keeps its support and its signs, so the conditions are smooth there, and
the model moves by one solve with their Hessian. How the model was found plays no part.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg._derivatives.hessian import CentredRows, Hessian, curvature_of, known_root
from jaxreg._derivatives.row_system import PerAlpha, root_by_rows
from jaxreg._design.data import Data
from jaxreg._design.moments import FoldSums
from jaxreg._design.scales import deviations
from jaxreg._design.tails import typical_centre
from jaxreg._design.units import fold_units
from jaxreg._objective.losses import Loss, times_curvature
from jaxreg._objective.penalty import BOUND_ROUNDINGS, Bounds
from jaxreg._path.grid import Grid
from jaxreg._path.result import Options, Path
from jaxreg._ridge.shared import free_columns
from jaxreg._runtime.arrays import Array, is_traced


class Columns(NamedTuple):
    """The shifted design on each fold's training rows. It only conditions the solves."""

    mean: Array  # (folds, features)
    scale: Array  # (folds, features)
    gram: Array | None  # (folds, features, features) for a squared loss on tall data

    @classmethod
    def of(cls, loss: Loss | None, data: Data, train: Array, test: Array) -> Columns:
        if loss is None and data.design.shape[1] <= len(data.weight):
            # These are the sums that the fit takes, so a compiled program takes them once.
            units, gram, _ = FoldSums(data, train, test).training_moments()
            return cls(units.x_mean, units.x_scale, gram)
        mean, scale = fold_units(data, train)
        return cls(mean if loss is None else typical_centre(data, mean, scale), scale, None)


@jax.custom_jvp
def _slope(loss: Loss | None, linear: Array, y: Array) -> Array:
    return linear - y if loss is None else loss.evaluate(linear, y)[1]


@_slope.defjvp
def _slope_change(primals: tuple[Any, ...], changes: tuple[Any, ...]) -> tuple[Array, Array]:
    # Differentiating a saturated probability would lose the digits that `curvature` keeps.
    return _slope(*primals), times_curvature(curvature_of(*primals[:2]), changes[1]) - changes[2]


def _with_first(first: Any, rest: Array) -> Array:
    first = jnp.broadcast_to(jnp.asarray(first, rest.dtype), (*rest.shape[:-1], 1))
    return jnp.concatenate([first, rest], axis=-1)


class _Terms(NamedTuple):
    """Everything in which a model is differentiable."""

    X: Array  # shifted
    y: Array
    offset: Array
    weight: Array  # (folds, rows)
    alphas: Array
    l1_ratios: Array
    factor: Array
    unit: Array  # (folds, features) or scalar, in which the penalty measures a coefficient
    bounds: Bounds | None

    def penalty(self, coef: Array, summed: bool) -> tuple[Array, ...]:
        """Return alpha, the L1 and L2 weights per alpha, the free coefficients and the others."""
        total = self.weight.sum(axis=1).reshape(-1, 1, 1, 1) ** int(summed)
        alpha, ratio = (
            jnp.broadcast_to(array, self.alphas.shape).reshape(1, -1, coef.shape[1]).mT[..., None]
            for array in (self.alphas, self.l1_ratios[..., None])
        )
        left_out = jnp.isinf(self.factor)
        factor, unit = jnp.where(left_out, 0, self.factor), jnp.atleast_2d(self.unit)[:, None, None]
        l1, l2 = ratio * factor / total, (1 - ratio) * factor / total
        free, held = ~left_out & ((coef != 0) | (alpha * l1 == 0)), jnp.zeros_like(coef)
        for bound in self.bounds or ():
            reached = abs(coef - bound) <= BOUND_ROUNDINGS * jnp.finfo(coef.dtype).eps * abs(coef)
            free, held = free & ~reached, jnp.where(reached, bound, held)
        return alpha, l1 * unit, l2 * unit**2, free, held


@functools.partial(jax.jit, static_argnames=("fit_intercept", "joint", "summed", "relax"))
def _root(
    loss: Loss | None,
    found: tuple[Array, Array, Array, Columns],
    terms: _Terms,
    unpenalised: Array | None,
    *,
    fit_intercept: bool,
    joint: bool,
    summed: bool,
    relax: bool,
) -> tuple[Array, Array]:
    """Return coefficients and levels as the root of the gradient in the free coordinates.

    Given the `unpenalised` coordinates, wide problems may be solved through their rows.
    """
    found, terms = jax.tree.map(lambda array: array.astype(terms.weight.dtype), (found, terms))
    coef, level, shift, columns = found
    mean, scale = columns.mean[:, None, None], columns.scale[:, None, None]
    design = CentredRows(_with_first(1, terms.X), _with_first(0, mean))
    share = (terms.weight / terms.weight.sum(axis=1, keepdims=True))[:, None, None]
    start = _with_first((level + (coef * mean).sum(axis=-1))[..., None], coef)
    alpha, l1, l2, free, held = terms.penalty(coef, summed)
    pull, l2, held = (
        _with_first(0, jnp.broadcast_to(array, coef.shape))
        for array in (l1 * jnp.sign(coef) * (not relax), l2, held)
    )
    free = _with_first(fit_intercept, free)

    penalty, l2 = PerAlpha(alpha, pull, l2, held), alpha * l2

    def slopes_at(model: Array) -> Array:
        return _slope(loss, design.predict(model) + terms.offset, terms.y)

    def gradient(model: Array) -> Array:
        model = jnp.where(free, model, held)
        of_loss = design.combine_rows(share * slopes_at(model))
        return jnp.where(free, of_loss + alpha * pull + l2 * model, 0)

    curvature = curvature_of(loss, design.predict(start) + terms.offset)
    scale = _with_first(1, scale) if loss is None else design.spread(share * curvature[0])
    hessian = Hessian(design, columns.gram, share, curvature, l2, free, scale)
    hessian = lax.stop_gradient(hessian)

    by_rows, better = start, jnp.zeros((), bool)
    if unpenalised is not None:
        by_rows, better = root_by_rows(
            hessian, design, share, slopes_at, penalty, start, unpenalised
        )
    model = known_root(gradient, start, lambda right: hessian.solve(~better * right, joint))
    model = jnp.where(free, jnp.where(better, by_rows, model), held)
    coef, level = model[..., 1:], model[..., 0] - (model[..., 1:] * mean).sum(axis=-1)
    if joint:
        # Adding one vector to every class changes no probability, and the fit centres it away.
        coef -= (alpha * l1 + l2[..., 1:] == 0) * coef.mean(axis=2, keepdims=True)
        level -= (level - coef @ shift).mean(axis=2, keepdims=True)
    return coef, level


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
    terms = _Terms(
        data.design.rows(),
        data.y,
        0.0 if data.offset is None else data.offset,
        train * data.weight,
        grid.alphas,
        grid.l1_ratios,
        1.0 if options.penalty_factor is None else options.penalty_factor,
        deviations(data, train) if options.standardize else 1.0,
        options.bounds,
    )
    unpenalised = None
    pure_l1 = not is_traced(grid.l1_ratios) and bool((grid.l1_ratios == 1).all())
    if data.design.shape[1] > len(data.weight) and not (joint or pure_l1):
        known = options._replace(penalty_factor=None) if is_traced(terms.factor) else options
        unpenalised = np.append(0, 1 + free_columns(known))  # The intercept comes first.
    coef, level = _root(
        loss,
        (path.dense(data.design.shape[1]), path.level, data.design.shift, columns),
        terms,
        unpenalised,
        fit_intercept=data.fit_intercept,
        joint=joint,
        summed=grid.summed,
        relax=options.relax,
    )
    return path._replace(coef=coef, level=level, features=slice(None))
