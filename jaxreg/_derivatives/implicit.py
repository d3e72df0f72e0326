"""Derivatives of fitted models, from the optimality conditions on their supports.

A small change to a problem keeps its support and its signs, so the conditions are smooth there, and
the model moves by one solve with their Hessian. How the model was found plays no part.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from jaxreg._derivatives.hessian import CentredRows, SparseCentredRows, SupportHessian, known_root
from jaxreg._derivatives.row_system import PerAlpha, root_by_rows
from jaxreg._design.data import Data
from jaxreg._design.device_sparse import DeviceCentred, DeviceSparseDesign
from jaxreg._design.moments import FoldSums
from jaxreg._design.scales import deviations
from jaxreg._design.tails import typical_centre
from jaxreg._design.units import fold_units
from jaxreg._problems.adaptive import first_fit, stretch_from
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.result import Options, Path
from jaxreg._ridge.shared import free_columns
from jaxreg._runtime.arrays import Array, divide, is_traced
from jaxreg.datafits import Datafit
from jaxreg.penalties import Blocks, Penalty
from jaxreg.penalties._bounds import BOUND_ROUNDINGS, Bounds

# The share of its slope by which the conditions may be off where a norm is smooth.
_KINK = 1e-2


class Conditioning(NamedTuple):
    """The shifted design on each fold's training rows. It only conditions the solves."""

    mean: Array  # (folds, features)
    scale: Array  # (folds, features)
    gram: Array | None  # (folds, features, features) for a squared loss on tall data

    @classmethod
    def of(cls, data: Data, train: Array, test: Array) -> Conditioning:
        tall = data.design.shape[1] <= len(data.weight) and not data.design.prefers_products
        if data.datafit.is_quadratic and tall:
            # These are the sums that the fit takes, so a compiled program takes them once.
            units, gram, _ = FoldSums(data, train, test).training_moments()
            return cls(units.x_mean, units.x_scale, gram)
        mean, scale = fold_units(data, train)
        centre = mean if data.datafit.is_quadratic else typical_centre(data, mean, scale)
        return cls(centre, scale, None)


def _slope(datafit: Datafit, y: Array, linear: Array) -> Array:
    # At minus zero, the derivative of `abs` would disagree with the sign.
    linear = jnp.where(linear == 0, linear - lax.stop_gradient(linear), linear)
    return datafit.loss_and_slope(y, linear)[1]


def _loss_curvature(
    datafit: Datafit, y: Array, linear: Array
) -> tuple[Array, Callable[..., Array]]:
    """Return each row's exact curvature, and the map from changes of `linear` to the slope's."""
    if datafit.is_quadratic:
        return jnp.ones((), linear.dtype), Partial(jnp.positive)
    _, bend = jax.linearize(functools.partial(_slope, datafit, y), linear)
    if datafit.couples_outputs or datafit.couples_rows:
        # The diagonal then only conditions the solves.
        return datafit.derivatives(y, linear).curvature, bend
    curvature = bend(jnp.ones_like(linear))
    return curvature, Partial(jnp.multiply, curvature)


def _norm_slope(
    penalty: Penalty, blocks: Blocks, l1: Array, joint: bool, found: Array, model: Array
) -> Array:
    """Return the slope of the norms at a `model` near the coefficients that were `found`."""
    into, out_of = (np.s_[...], np.s_[...]) if joint else (np.s_[..., None, :], np.s_[..., 0, :])
    l1, found, coef = jnp.broadcast_to(l1, found.shape)[into], found[into], model[..., 1:][into]
    in_use = blocks.max(abs(l1 * found)) > 0
    size = blocks.sum(jnp.ones((1, coef.shape[-1]), coef.dtype))

    def total(weighted: Array) -> Array:
        # A norm has no slope at zero, so a block that is not in use stands still elsewhere.
        return (penalty.norm(jnp.where(in_use, weighted, 1), blocks) / size).sum()

    moves = (l1 > 0) & ((found != 0) | penalty.smooth)
    slope = jnp.where(moves, jax.grad(total)(jnp.where(moves, l1 * coef, 0)), 0)
    return _with_first(0, (l1 * slope)[out_of])


def _with_first(first: Any, rest: Array) -> Array:
    first = jnp.broadcast_to(jnp.asarray(first, rest.dtype), (*rest.shape[:-1], 1))
    return jnp.concatenate([first, rest], axis=-1)


class _Inputs(NamedTuple):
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
    datafit: Datafit
    norm: Penalty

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
        free, fixed = ~left_out & ((coef != 0) | (alpha * l1 == 0)), jnp.zeros_like(coef)
        for bound in self.bounds or ():
            reached = abs(coef - bound) <= BOUND_ROUNDINGS * jnp.finfo(coef.dtype).eps * abs(coef)
            free, fixed = free & ~reached, jnp.where(reached, bound, fixed)
        return alpha, l1 * unit, l2 * unit**2, free, fixed


@functools.partial(jax.jit, static_argnames=("fit_intercept", "summed", "relax"))
def _root(
    found: tuple[Array, Array, Array, Conditioning],
    terms: _Inputs,
    blocks: Blocks,
    unpenalised: Array | None,
    *,
    fit_intercept: bool,
    summed: bool,
    relax: bool,
) -> tuple[Array, Array]:
    """Return coefficients and levels as the root of the gradient in the free coordinates.

    Given the `unpenalised` coordinates, wide problems may be solved through their rows.
    """
    dtype, joint = terms.weight.dtype, terms.datafit.couples_outputs
    X = terms.X.astype(dtype)
    datafit = jax.tree.map(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, terms.datafit)
    found, terms = jax.tree.map(lambda array: array.astype(dtype), (found, terms._replace(X=None)))
    coef, level, shift, columns = found
    mean, scale = columns.mean[:, None, None], columns.scale[:, None, None]
    if isinstance(X, DeviceCentred):
        design: CentredRows = SparseCentredRows(X.after_constant(1.0), _with_first(0, mean))
    else:
        design = CentredRows(_with_first(1, X), _with_first(0, mean))
    share = (terms.weight / terms.weight.sum(axis=1, keepdims=True))[:, None, None]
    start = _with_first((level + (coef * mean).sum(axis=-1))[..., None], coef)

    datafit = datafit.given(share[:, 0, 0], np.arange(len(share))[:, None])
    if kinked := not datafit.smooth:
        datafit = datafit.rounded(terms.y, design.predict(start) + terms.offset)
    alpha, l1, l2, free, fixed = terms.penalty(coef, summed)
    curves = not (terms.norm.separable or relax)
    bends = not (terms.norm.convex or relax)
    if terms.norm.smooth and not relax:  # An exact zero in a group in use may move.
        sizes = abs(l1 * coef)
        in_use = blocks.max(sizes) if joint else blocks.max(sizes[..., None, :])[..., 0, :]
        free |= (in_use > 0) & (l1 > 0)
    l1_slope, l2, fixed = (
        _with_first(0, jnp.broadcast_to(array, coef.shape))
        for array in (l1 * jnp.sign(coef) * (not relax), l2, fixed)
    )
    free = _with_first(fit_intercept and not datafit.couples_rows, free)
    penalty, l2 = PerAlpha(alpha, l1_slope, l2, fixed), alpha * l2

    def slopes_at(model: Array) -> Array:
        return _slope(datafit, terms.y, design.predict(model) + terms.offset)

    def norm_slope(model: Array) -> Array:
        if bends:
            unit = _with_first(
                0, jnp.broadcast_to(jnp.atleast_2d(terms.unit)[:, None, None], coef.shape)
            )
            return alpha * l1_slope * terms.norm.slope(divide(abs(model) * unit, alpha))
        return alpha * (
            _norm_slope(terms.norm, blocks, l1, joint, coef, model) if curves else l1_slope
        )

    def gradient(model: Array) -> Array:
        model = jnp.where(free, model, fixed)
        of_loss = design.combine_rows(share * slopes_at(model))
        return jnp.where(free, of_loss + norm_slope(model) + l2 * model, 0)

    curvature, bend = _loss_curvature(datafit, terms.y, design.predict(start) + terms.offset)
    scale = _with_first(1, scale) if datafit.is_quadratic else design.spread(share * curvature)
    norm_bend, norm_curvature, smooth = None, 0.0, True
    if bends:
        _, norm_bend = jax.linearize(norm_slope, start)
    if curves:
        slope, norm_bend = jax.linearize(norm_slope, start)
        norm_curvature = divide(abs(slope), abs(start))
        # At a kink of the norm these conditions do not hold, and would give a wrong derivative.
        noise = jnp.finfo(dtype).eps ** 0.5 * (share * abs(slopes_at(start))).sum(-1, keepdims=True)
        smooth = abs(gradient(start)) <= _KINK * abs(slope).max(-1, keepdims=True) + noise * scale
        smooth = smooth.all(axis=(-2, -1) if joint else -1, keepdims=True) | terms.norm.smooth
    parts = design, columns.gram, share, curvature, bend, l2, free, scale, norm_bend, norm_curvature
    hessian = lax.stop_gradient(SupportHessian(*parts))
    by_rows, better = start, jnp.zeros((), bool)
    if unpenalised is not None:
        by_rows, better = root_by_rows(
            hessian, design, share, slopes_at, penalty, start, unpenalised
        )

    def solve(right: Array) -> Array:
        return jnp.where(smooth, hessian.solve(~better * right, joint), jnp.nan)

    # Within the rounded kink, each row takes the slope that balances the others.
    nudge = lax.stop_gradient(solve(lax.stop_gradient(gradient(start)))) if kinked else 0
    model = known_root(gradient, start - nudge, solve) + nudge
    model = jnp.where(free, jnp.where(better, by_rows, model), fixed)
    coef, level = model[..., 1:], model[..., 0] - (model[..., 1:] * mean).sum(axis=-1)
    if datafit.couples_rows:
        level = coef @ shift
    if joint:
        # Adding one vector to every class changes no probability, and the fit centres it away.
        unfixed = (alpha * l1 == 0) | (relax & free[..., 1:].all(axis=2, keepdims=True))
        coef -= (unfixed & (l2[..., 1:] == 0)) * coef.mean(axis=2, keepdims=True)
        level -= (level - coef @ shift).mean(axis=2, keepdims=True)
    return coef, level


def _adaptive_stretch(columns: Conditioning, data: Data, train: Array, options: Options) -> Array:
    """Fit the adaptive lasso's first models again, this time with their derivatives."""
    grid, plain = first_fit(options)
    fields = {name: getattr(data, name) for name in ("y", "weight", "offset", "datafit")}
    design = type(data.design)(*lax.stop_gradient((data.design.X, data.design.shift)))
    known = data._replace(design=design, **lax.stop_gradient(fields))
    factor, sets = lax.stop_gradient(plain.penalty_factor), (train, 0 * train)
    problem = PathProblem(known, *sets, plain._replace(penalty_factor=factor))
    _, first = problem.fit_folds(grid, finish=True)
    first = with_derivatives(first, columns, data, train, grid, plain)
    return stretch_from(first, data, train, options)


def with_derivatives(
    path: Path, columns: Conditioning, data: Data, train: Array, grid: Grid, options: Options
) -> Path:
    """Make a finished path a differentiable function of the problem that it solves."""
    design, unit = data.design, deviations(data, train) if options.standardize else 1.0
    if options.adaptive:
        unit = divide(1, _adaptive_stretch(columns, data, train, options))
    terms = _Inputs(
        design.columns if isinstance(design, DeviceSparseDesign) else design.rows(),
        data.y,
        0.0 if data.offset is None else data.offset,
        train * data.weight,
        grid.alphas,
        grid.l1_ratios,
        1.0 if options.penalty_factor is None else options.penalty_factor,
        unit,
        options.bounds,
        data.datafit,
        options.penalty,
    )
    unpenalised = None
    pure_l1 = not is_traced(grid.l1_ratios) and bool((grid.l1_ratios == 1).all())
    plain = data.datafit.smooth and not (data.joint or data.datafit.couples_rows)
    by_rows = options.penalty.separable and plain and not pure_l1
    if by_rows and data.design.shape[1] > len(data.weight):
        known = options._replace(penalty_factor=None) if is_traced(terms.factor) else options
        unpenalised = np.append(0, 1 + free_columns(known))  # The intercept comes first.
    coef, level = _root(
        (path.dense(data.design.shape[1]), path.level, data.design.shift, columns),
        terms,
        options.blocks,
        unpenalised,
        fit_intercept=data.fit_intercept,
        summed=grid.summed,
        relax=options.relax,
    )
    return path._replace(coef=coef, level=level, features=slice(None))
