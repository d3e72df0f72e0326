"""The lasso path, followed exactly from one change of its support to the next.

The Gram matrix is kept swept on the support, so that one row of it says all that changes when a
feature enters or leaves. Each such pivot changes the matrix by an outer product. Those are only
collected here, and `Tableau` applies many at once, as a matrix product.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._runtime.arrays import Array

# Pivots in one run. More make the product that applies them faster, and each pivot slower.
PIVOTS = 64
# A column with less than this share of its square outside the support's span may not enter.
_DEPENDENT = 1e-10
# Features are searched in runs of this length, which must divide their padded number.
_LANE = 32


class Segment(NamedTuple):
    """A straight piece of the path, as arrays over the features.

    At an alpha, `base - alpha * rate` is a feature's coefficient if it is on the support, and
    otherwise its column's product with the residual.
    """

    base: Array
    rate: Array
    sign: Array  # of the coefficient, or zero off the support
    diagonal: Array  # of the swept matrix, whose own diagonal is not kept up


class Run(NamedTuple):
    """The knots of a stretch of the path. Only the first `n_knots` of them are filled."""

    n_knots: Array  # ()
    alphas: Array  # (PIVOTS,)
    coef: Array  # (PIVOTS, features)
    vectors: Array  # (PIVOTS, features) each pivot subtracts `factor * outer(vector, vector)`
    factors: Array  # (PIVOTS,)
    segment: Array  # (4, features) the one that follows the last knot


def _position_of_largest(values: Array) -> Array:
    """Do as `argmax`, which XLA does not vectorise, with most of the work done by `max`."""
    lanes = values.reshape(-1, _LANE)
    lane = lanes.max(axis=1).argmax()
    return lane * _LANE + _at(lanes, lane).argmax()


def _at(array: Array, position: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(
        array, position, axis, keepdims=False, allow_negative_indices=False
    )


def _put(position: Array, array: Array, values: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, values, position, 0, allow_negative_indices=False)


def _events(segment: Segment, weights: Array) -> Array:
    """Return the alpha at which each feature would enter or leave, or zero."""
    base, rate, sign, diagonal = segment
    weight = jnp.where(sign == 0, jnp.where(base > 0, weights[0], weights[1]), 0)
    # A feature that rounding has let overshoot has no speed left, and so changes at once.
    speed = jnp.maximum(jnp.where(base > 0, rate, -rate) + weight, 1e-250)
    possible = jnp.where(sign == 0, diagonal > _DEPENDENT, sign * base < 0)
    return jnp.where(possible, abs(base), 0) / speed


def _pivot(
    segment: Segment, weights: Array, feature: Array, row: Array, chosen: Array
) -> tuple[Segment, Array, Array]:
    """Let a feature enter or leave, unless it is -1. Also returns the outer product."""
    base, rate, sign, diagonal = (_at(array, feature) for array in segment)
    enters = sign == 0
    side = jnp.where(enters, jnp.sign(base), sign)
    upward, downward = _at(weights, feature, axis=1)
    signed_weight = jnp.where(feature < 0, 0, jnp.where(side > 0, upward, -downward))
    factor = jnp.where(feature < 0, 0, 1 / diagonal)
    step, turn = base * factor, (rate + enters * signed_weight) * factor
    own = Segment(
        jnp.where(enters, step, -step),
        jnp.where(enters, turn, -turn - signed_weight),
        side - sign,
        -factor,
    )
    others = Segment(
        segment.base - step * row,
        segment.rate - turn * row,
        segment.sign,
        segment.diagonal - factor * row * row,
    )
    # With this entry, the same outer product also divides the pivot's row and column by it.
    vector = jnp.where(chosen, diagonal - jnp.sign(diagonal), row)
    return jax.tree.map(functools.partial(jnp.where, chosen), own, others), vector, factor


def _swept_row(row: Array, run: Run, feature: Array) -> Array:
    """Apply a run's pivots to one row. Inside a loop, XLA's vector-matrix product is far slower."""
    multiples = _at(run.vectors, feature, axis=1) * run.factors

    def apply(pivot: Array, row: Array) -> Array:
        return row - _at(multiples, pivot) * _at(run.vectors, pivot)

    return lax.fori_loop(0, run.n_knots, apply, row)


def homotopy(swept: Array, weights: Array, segment: Array, limits: Array) -> Run:
    """Lower alpha from the first of `limits` to the second, or until `PIVOTS` are spent.

    `weights`, (2, features), holds the L1 weights of positive and of negative coefficients.
    """
    n_features, (first, last) = len(swept), limits
    features = jnp.arange(n_features)

    def step(state: tuple[Array, Segment, Run]) -> tuple[Array, Segment, Run]:
        alpha, segment, run = state
        events = _events(segment, weights)
        feature = _position_of_largest(events)
        alpha = jnp.clip(_at(events, feature), last, alpha)
        feature = jnp.where(alpha > last, feature, -1)
        chosen = features == feature
        coef = jnp.where((segment.sign == 0) | chosen, 0, segment.base - alpha * segment.rate)
        row = _swept_row(_at(swept, feature)[:n_features], run, feature)
        segment, vector, factor = _pivot(segment, weights, feature, row, chosen)
        put = functools.partial(_put, run.n_knots)
        knots = put(run.alphas, alpha), put(run.coef, coef)
        products = put(run.vectors, vector), put(run.factors, factor)
        return alpha, segment, Run(run.n_knots + 1, *knots, *products, None)

    numbers, rows = jnp.zeros(PIVOTS), jnp.zeros((PIVOTS, n_features))
    _, segment, run = lax.while_loop(
        lambda state: (state[0] > last) & (state[2].n_knots < PIVOTS),
        step,
        (first, Segment(*segment), Run(jnp.int32(0), numbers, rows, rows, numbers, None)),
    )
    return run._replace(segment=jnp.stack(segment))
