"""The binary log loss, `log(1 + exp(linear)) - y * linear`."""

from typing import NamedTuple

from jaxreg._arrays import Array, namespace, safe_log

# Beyond this the loss is linear to the last digit, and `exp` would soon overflow in float32.
_SATURATED = 80


class Logistic(NamedTuple):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        xp = namespace(linear)
        odds = xp.exp(xp.minimum(linear, _SATURATED))
        total = odds + 1
        loss = xp.maximum(xp.log(total), linear)
        linear *= y
        loss -= linear
        odds /= total
        odds -= y
        return loss[..., 0, :], odds

    def curvature(self, linear: Array) -> tuple[Array, None]:
        odds = namespace(linear).exp(-abs(linear))
        return odds / (1 + odds) ** 2, None

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        return safe_log(y_mean) - safe_log(1 - y_mean) - (share @ offset)[..., None]
