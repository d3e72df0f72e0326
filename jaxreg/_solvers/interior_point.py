"""Mehrotra's interior-point method for the pinball loss, whose kink stops Newton steps.

An L1 term is the pinball loss of one more row, and so is a bound, with one slope that is too steep
to climb. Each row has a residual `above - below`, and a dual value that lies a share `upper` of the
way from its lower slope to its higher one. Arrays are (problems, ...).
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, add_to_diagonal, divide, namespace, while_loop
from jaxreg._runtime.parallel import stop_if_abandoned
from jaxreg.penalties._weighted import Weighted

# The share of the way to the boundary that a step takes.
_INSIDE = 0.999
_MOST_STEPS = 150
# Outliers do not move the model, so accuracy is judged by at most this many times y's median size.
_OUTLYING = 4
# Roundings added to a unit diagonal, so that dependent columns can be factorised.
_JITTER = 16
# The first slack of a row, as a share of the mean residual, and at least of y's typical size.
_SLACK, _LEAST_SLACK = 0.3, 1e-3


class Pinball(NamedTuple):
    """Problems on the same columns."""

    y: Array  # (problems, rows)
    share: Array  # (problems, rows)
    quantile: Array  # (problems, 1)
    penalty: Weighted  # whose arrays are (problems, columns)
    aim: Array  # (problems,) the duality gap to reach, over `typical`
    typical: Array  # (problems, 1) the size of y, outliers aside


class _Iterate(NamedTuple):
    coef: Array
    above: Array
    below: Array
    upper: Array
    lower: Array  # one less `upper`, with its own digits


class _Rows(NamedTuple):
    """The rows of X, and then one or three for each coefficient."""

    columns: Array  # (columns, rows of X)
    target: Array
    low: Array  # the least dual value
    width: Array  # of the range of dual values
    # How far from its kink a row is kept. Heavy rows that were kept as far would block the steps.
    room: Array

    def predict(self, coef: Array) -> Array:
        n_more = (self.target.shape[1] - self.columns.shape[1]) // coef.shape[1]
        return namespace(coef).concatenate([coef @ self.columns, *[coef] * n_more], axis=1)

    def own(self, values: Array) -> Array:
        """Return the coefficients' rows, (problems, 1 or 3, columns)."""
        return values[:, self.columns.shape[1] :].reshape(len(values), -1, len(self.columns))

    def combine(self, values: Array) -> Array:
        return values[:, : self.columns.shape[1]] @ self.columns.T + self.own(values).sum(axis=1)


def _rows(columns: Array, problem: Pinball) -> tuple[_Rows, Array]:
    """Also returns where each dual value starts."""
    xp, (y, share, quantile, penalty, *_) = namespace(problem.y), problem
    # No slope of the loss exceeds this, so a higher L1 weight changes nothing.
    steep = 2 * share @ abs(columns).T + 1
    l1 = xp.minimum(penalty.l1 * ~penalty.barred, steep + (0 if penalty.bounds is None else np.inf))
    parts = [(y, (quantile - 1) * share, share, 1 - quantile + 0 * y), (0 * l1, -l1, 2 * l1, 0.5)]
    for is_upper, side in enumerate(penalty.bounds or ()):
        side, used = xp.where(xp.isinf(side), 0, side), xp.isfinite(side) & ~penalty.barred
        slope = (steep + l1 + penalty.l2 * abs(side)) * used
        parts.append((side, -slope * is_upper, slope, 0.95 if is_upper else 0.05))
    filled = [[one + 0 * part[2] for one in part] for part in parts]
    *arrays, start = (xp.concatenate(kind, axis=1) for kind in zip(*filled, strict=True))
    room = divide(1, (arrays[-1] * (share > 0).sum(axis=1, keepdims=True).astype(y.dtype)) ** 0.5)
    return _Rows(columns, *arrays, room), start  # type: ignore[call-arg]


def _complementarity(rows: _Rows, at: _Iterate) -> Array:
    return namespace(at.coef).vecdot(rows.width, at.lower * at.above + at.upper * at.below)


def _step(rows: _Rows, penalty: Weighted, at: _Iterate) -> _Iterate:
    xp, n_rows, eps = namespace(at.coef), rows.columns.shape[1], np.finfo(at.coef.dtype).eps
    used, per_lower, per_upper = rows.width > 0, 1 / at.lower, 1 / at.upper
    gain = used / (at.above * per_lower + at.below * per_upper)
    weight = rows.width * gain
    factor = rows.columns * xp.sqrt(weight[:, None, :n_rows])
    matrix = add_to_diagonal(factor @ factor.mT, rows.own(weight).sum(axis=1) + penalty.l2)
    per_scale = divide(~penalty.barred, xp.sqrt(xp.linalg.diagonal(matrix)))
    matrix = matrix * per_scale[:, None] * per_scale[:, :, None]
    root = linalg.inverse_root(add_to_diagonal(matrix, _JITTER * eps + (per_scale == 0)))
    root = root * per_scale[:, :, None]
    residual = rows.target - rows.predict(at.coef)
    unmet = rows.combine(rows.low + rows.width * at.upper) - penalty.l2 * at.coef
    is_linear = ~(penalty.l2 > 0).any(axis=1, keepdims=True)

    def towards(above: Array, below: Array) -> tuple[_Iterate, Array, Array]:
        """Aim at `lower * above` and `upper * below`. Also returns the primal and dual lengths."""
        above, below = above * per_lower, below * per_upper
        wanted = residual - above + below
        coef = xp.matvec(root, xp.vecmat(rows.combine(weight * wanted) + unmet, root))
        upper = gain * (wanted - rows.predict(coef))
        of_lower, of_upper = upper * per_lower, upper * per_upper
        above = used * (above + at.above * (of_lower - 1))
        below = used * (below - at.below * (of_upper + 1))
        primal = -xp.minimum(above / at.above, below / at.below).min(axis=1, keepdims=True)
        dual = xp.maximum(of_lower, -of_upper).max(axis=1, keepdims=True)
        both = xp.maximum(primal, dual)
        lengths = (
            1 / xp.maximum(xp.where(is_linear, a, both) / _INSIDE, 1) for a in (primal, dual)
        )
        return _Iterate(coef, above, below, upper, -upper), *lengths  # type: ignore[return-value]

    def moved(move: _Iterate, primal: Array, dual: Array) -> _Iterate:
        lengths = primal, primal, primal, dual, dual
        return _Iterate(*(a + length * b for a, b, length in zip(at, move, lengths, strict=True)))

    first, now = towards(0, 0), _complementarity(rows, at)
    centre = now * divide(_complementarity(rows, moved(*first)), now) ** 3
    centre, move = (centre / (2 * xp.vecdot(rows.width, rows.room)))[:, None] * rows.room, first[0]
    trust = first[1] * first[2]  # The second-order terms mislead after a short first step.
    trust = xp.minimum(10 * trust, 1)
    aims = centre + trust * move.upper * move.above, centre - trust * move.upper * move.below
    return moved(*towards(*aims))


def typical_size(y: Array, share: Array) -> Array:
    """Return the mean size of y, (problems, 1), or less if outliers have inflated that."""
    xp, counted = namespace(y), (y != 0) & (share > 0)
    sizes = xp.sort(xp.where(counted, abs(y), xp.inf), axis=1)
    median = xp.take_along_axis(sizes, counted.sum(axis=1, keepdims=True) // 2, axis=1)
    mean = xp.vecdot(abs(y), share)[:, None]
    return xp.minimum(xp.where(mean > 0, mean, 1), _OUTLYING * median)


@np.errstate(all="ignore")  # A step that is not finite ends its problem.
def interior_point(
    columns: Array, problem: Pinball, max_steps: Array, guess: Array = 0.0
) -> tuple[Array, ...]:
    """Return the coefficients, the mean loss's slope in each row's predictor, and the steps."""
    xp, (rows, upper), penalty = namespace(problem.y), _rows(columns, problem), problem.penalty
    coef, typical = (xp.zeros_like(penalty.l2) + guess) * ~penalty.barred, problem.typical
    residual = rows.target - rows.predict(coef)
    spread = xp.vecdot(abs(residual[:, : columns.shape[1]]), problem.share)[:, None]
    slack = xp.maximum(_SLACK * spread, _LEAST_SLACK * typical) * (rows.room + (rows.room == 0))
    above, below = xp.maximum(residual, 0) + slack, xp.maximum(-residual, 0) + slack
    start = _Iterate(coef, above, below, upper, 1 - upper)

    def advance(state: tuple[_Iterate, Array, Array]) -> tuple[_Iterate, Array, Array]:
        stop_if_abandoned()
        at, steps, going = state
        new = _step(rows, penalty, at)
        gap = _complementarity(rows, new)
        going &= xp.isfinite(gap)
        if xp is not np or not going.all():
            new = jax.tree.map(lambda new, old: xp.where(going[:, None], new, old), new, at)
        steps = steps + going
        return (
            new,
            steps,
            going
            & (gap > problem.aim * typical[:, 0])
            & (steps < xp.minimum(max_steps, _MOST_STEPS)),
        )

    first = start, xp.zeros(len(spread), xp.int32), xp.ones(len(spread), bool)
    at, steps, _ = while_loop(lambda state: state[2].any(), advance, first)
    # A coefficient lies on its kink if its dual value does not lie at an end.
    room = rows.own(typical * xp.minimum(at.upper, at.lower) * (rows.width > 0))
    coef = at.coef
    for kink, near in zip(rows.own(rows.target).swapaxes(0, 1), room.swapaxes(0, 1), strict=True):
        coef = xp.where(abs(at.coef - kink) < near, kink, coef)
    slope = -(rows.low + rows.width * at.upper.clip(0, 1))[:, : columns.shape[1]]
    return coef if penalty.bounds is None else penalty.bounds.clip(coef), slope, steps
