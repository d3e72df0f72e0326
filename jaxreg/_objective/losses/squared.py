"""Half the squared residual, for the solver that treats it like any other loss."""

from typing import NamedTuple

from jaxreg._runtime.arrays import Array, namespace


class Squared(NamedTuple):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        residual = linear - y
        return residual[..., 0, :] ** 2 / 2, residual

    def least(self, y: Array) -> Array:
        return 0 * y[..., 0, :]

    def curvature(self, linear: Array) -> tuple[Array, None]:
        return namespace(linear).ones_like(linear), None

    def derivatives(self, linear: Array, y: Array) -> tuple[Array, Array, None]:
        return linear - y, *self.curvature(linear)

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        return y_mean - (share @ offset)[..., None]
