"""Half the Poisson deviance up to a constant, `exp(linear) - y * linear`."""

from typing import NamedTuple

import numpy as np

from jaxreg._runtime.arrays import Array, namespace, safe_log


def _mean(linear: Array) -> Array:
    # A trial step may overshoot wildly. Its loss must be huge, and still sum to a finite number.
    xp = namespace(linear)
    return xp.exp(xp.minimum(linear, 0.7 * float(np.log(np.finfo(linear.dtype).max))))


class Poisson(NamedTuple):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        mean = _mean(linear)
        return (mean - y * linear)[..., 0, :], mean - y

    def least(self, y: Array) -> Array:
        return (y - y * safe_log(y))[..., 0, :]

    def curvature(self, linear: Array) -> tuple[Array, None]:
        return _mean(linear), None

    def derivatives(self, linear: Array, y: Array) -> tuple[Array, Array, None]:
        mean = _mean(linear)
        return mean - y, mean, None

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        exposure = share @ namespace(offset).exp(offset - offset.max())
        return safe_log(y_mean) - (safe_log(exposure) + offset.max())[..., None]
