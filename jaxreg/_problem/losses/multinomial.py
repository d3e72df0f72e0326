"""The multiclass log loss, `logsumexp(linear) - y @ linear`, for one-hot y."""

from typing import NamedTuple

from jaxreg._arrays import Array, namespace, safe_log


def _odds(linear: Array) -> tuple[Array, Array, Array]:
    linear -= linear.max(axis=-2, keepdims=True)
    odds = namespace(linear).exp(linear)
    return linear, odds, odds.sum(axis=-2, keepdims=True)


class Multinomial(NamedTuple):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        linear, odds, total = _odds(linear)
        linear *= y
        odds *= 1 / total
        odds -= y
        return namespace(linear).log(total[..., 0, :]) - linear.sum(axis=-2), odds

    def curvature(self, linear: Array) -> tuple[Array, Array]:
        _, odds, total = _odds(linear)
        return odds * (total - odds) / total**2, odds / total

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        return safe_log(y_mean)
