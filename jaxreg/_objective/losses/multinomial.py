"""The multiclass log loss, `logsumexp(linear) - y @ linear`, for one-hot y."""

from typing import NamedTuple

from jaxreg._runtime.arrays import Array, namespace, safe_log


def _odds(linear: Array) -> tuple[Array, Array, Array]:
    """Return the predictor and the odds against the likeliest class, and their sum without it."""
    linear -= linear.max(axis=-2, keepdims=True)
    odds = namespace(linear).exp(linear)
    top = linear == 0
    ties = top.sum(axis=-2, keepdims=True, dtype=odds.dtype) - 1
    return linear, odds, (odds - top).sum(axis=-2, keepdims=True) + ties


def _slope(odds: Array, rest: Array, y: Array) -> Array:
    """Overwrite the odds with the probabilities less y."""
    odds -= y
    odds -= y * rest
    odds *= 1 / (1 + rest)
    return odds


def _curvature(odds: Array, rest: Array) -> tuple[Array, Array]:
    probability = odds / (1 + rest)
    return probability * (1 - odds + rest) / (1 + rest), probability


class Multinomial(NamedTuple):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        linear, odds, rest = _odds(linear)
        linear *= y
        return namespace(rest).log1p(rest[..., 0, :]) - linear.sum(axis=-2), _slope(odds, rest, y)

    def least(self, y: Array) -> Array:
        return -(y * safe_log(y)).sum(axis=-2)

    def curvature(self, linear: Array) -> tuple[Array, Array]:
        return _curvature(*_odds(linear)[1:])

    def derivatives(self, linear: Array, y: Array) -> tuple[Array, Array, Array]:
        _, odds, rest = _odds(linear)
        own, cross = _curvature(odds, rest)
        return _slope(odds, rest, y), own, cross

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        return safe_log(y_mean)
