"""The binary log loss, `log(1 + exp(linear)) - y * linear`."""

from typing import NamedTuple

from jaxreg._arrays import Array, namespace, safe_log


class Logistic(NamedTuple):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        xp = namespace(linear)
        odds = xp.exp(-abs(linear))  # of the less likely class
        miss = ~xp.signbit(linear) - y
        loss = xp.log1p(odds)
        odds /= odds + 1
        slope = miss - xp.copysign(odds, linear)
        linear *= miss
        loss += linear
        return loss[..., 0, :], slope

    def least(self, y: Array) -> Array:
        return -(y * safe_log(y) + (1 - y) * safe_log(1 - y))[..., 0, :]

    def curvature(self, linear: Array) -> tuple[Array, None]:
        odds = namespace(linear).exp(-abs(linear))
        return odds / (1 + odds) ** 2, None

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        return safe_log(y_mean) - safe_log(1 - y_mean) - (share @ offset)[..., None]
