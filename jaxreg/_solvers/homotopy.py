"""The lasso path, followed exactly from one change of its support to the next.

With few rows the supports are small and nearly singular, which is the best case for this method and
the worst for first-order ones. It only proposes starting points. They are certified like any other,
and repaired if rounding has led it astray.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._arrays import Array

# A column with less than this share of its square outside the support's span may not enter.
_DEPENDENT = 1e-9
# Features are searched in runs of this length, which must divide their padded number.
_LANE = 64


class Fold(NamedTuple):
    root: Array  # (rows,) the root of each row's share of the weight
    x_mean: Array  # (features,)
    stretch: Array  # (features,) of each column, so that all have the same penalty
    last_alpha: Array  # ()


class HomotopyState(NamedTuple):
    """The solution at `alpha`. The support sits in slots, of which the empty have sign zero."""

    alpha: Array  # ()
    pull: Array  # (features,) each column's product with the residual
    free: Array  # (features,) whether it may enter
    feature: Array  # (slots,)
    sign: Array  # (slots,)
    coef: Array  # (slots,)
    basis: Array  # (slots, rows) the support's weighted, centred columns
    inverse: Array  # (slots, slots) of their Gram matrix


class Segment(NamedTuple):
    """A straight piece of the path: `coef + (alpha - a) * slope` at a below `alpha`."""

    alpha: Array  # ()
    feature: Array  # (slots,)
    coef: Array  # (slots,)
    slope: Array  # (slots,)


def _position_of_least(values: Array) -> Array:
    """Do as `argmin`, which XLA does not vectorise, with most of the work done by `min`."""
    lanes = values.reshape(-1, _LANE)
    lane = lanes.min(axis=1).argmin()
    return lane * _LANE + lanes[lane].argmin()


def homotopy_step(
    design: Array, positive: Array, fold: Fold, state: HomotopyState
) -> tuple[HomotopyState, Segment]:
    """Lower alpha until a feature enters or leaves."""
    alpha, pull, free, feature, sign, coef, basis, inverse = state
    slope = inverse @ sign
    drift = (slope @ basis * fold.root) @ design * fold.stretch

    # How far alpha may fall before each pull reaches ±alpha, or each coefficient reaches zero.
    upwards = jnp.where(free & (drift < 1), (alpha - pull) / (1 - drift), jnp.inf)
    downwards = jnp.where(free & (drift > -1) & ~positive, (alpha + pull) / (1 + drift), jnp.inf)
    to_enter = jnp.minimum(upwards, downwards)
    to_leave = jnp.where(sign * slope < 0, -coef / slope, jnp.inf)
    entrant, leaver = _position_of_least(to_enter), to_leave.argmin()
    distances = jnp.stack([alpha - fold.last_alpha, to_leave[leaver], to_enter[entrant]])
    event, fall = distances.argmin(), jnp.maximum(distances.min(), 0)
    new_pull = pull - fall * drift

    # Either event changes the inverse by one outer product.
    column = (design[:, entrant] - fold.x_mean[entrant]) * (fold.root * fold.stretch[entrant])
    overlap = basis @ column
    projection = inverse @ overlap
    square = column @ column
    remainder = square - overlap @ projection
    slots = jnp.arange(len(sign))
    fits = (event == 2) & (remainder > _DEPENDENT * square) & (sign == 0).any()
    filled, emptied = fits & (slots == abs(sign).argmin()), (event == 1) & (slots == leaver)
    vector = jnp.where(fits, projection - filled, inverse[leaver])
    factor = jnp.where(fits, 1 / remainder, jnp.where(event == 1, -1 / vector[leaver], 0))

    changed = jnp.where(event == 1, feature[leaver], jnp.where(event == 2, entrant, -1))
    return HomotopyState(
        alpha - fall,
        new_pull,
        free ^ (jnp.arange(len(free)) == changed),
        jnp.where(filled, entrant, feature),
        jnp.where(filled, jnp.sign(new_pull[entrant]), sign * ~emptied),
        (coef + fall * slope) * ~emptied,
        jnp.where(filled[:, None], column, basis),
        (inverse + factor * vector[:, None] * vector) * ~(emptied[:, None] | emptied),
    ), Segment(alpha, feature, coef, slope)


def homotopy(
    design: Array, positive: Array, folds: Fold, state: HomotopyState, n_events: int
) -> tuple[HomotopyState, Segment]:
    """Follow every fold through so many events. The segments are (events, folds, ...)."""
    step = jax.vmap(homotopy_step, (None, None, 0, 0))
    return lax.scan(lambda state, _: step(design, positive, folds, state), state, length=n_events)
