"""The binary log loss, `log(1 + exp(linear)) - y * linear`."""

from typing import NamedTuple

from jaxreg._runtime.arrays import Array, namespace, safe_log


def _parts(linear: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """Return the odds and the chance of the less likely class, the other less y, and the slope."""
    xp = namespace(linear)
    odds, miss = xp.exp(-abs(linear)), ~xp.signbit(linear) - y
    chance = odds / (odds + 1)
    return odds, chance, miss, miss - xp.copysign(chance, linear)


class Logistic(NamedTuple):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        odds, _, miss, slope = _parts(linear, y)
        linear *= miss
        linear += namespace(odds).log1p(odds)
        return linear[..., 0, :], slope

    def least(self, y: Array) -> Array:
        return -(y * safe_log(y) + (1 - y) * safe_log(1 - y))[..., 0, :]

    def curvature(self, linear: Array) -> tuple[Array, None]:
        odds = namespace(linear).exp(-abs(linear))
        return odds / (1 + odds) ** 2, None

    def derivatives(self, linear: Array, y: Array) -> tuple[Array, Array, None]:
        _, chance, _, slope = _parts(linear, y)
        return slope, chance * (1 - chance), None

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        return safe_log(y_mean) - safe_log(1 - y_mean) - (share @ offset)[..., None]
