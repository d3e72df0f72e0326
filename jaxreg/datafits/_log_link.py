"""What the losses with a log link share."""

import numpy as np

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit


def finite_exp(eta: Predictor) -> Predictor:
    """Return `exp(eta)`, kept finite and positive so that a far outlier still has a score."""
    xp, limit = namespace(eta), 0.9 * float(np.log(np.finfo(eta.dtype).max))
    return xp.exp(xp.clip(eta, -limit, limit))


def trial_exp(eta: Predictor) -> Predictor:
    """Return `exp(eta)` for a step that may overshoot wildly, so that sums of it stay finite."""
    xp = namespace(eta)
    return xp.exp(xp.minimum(eta, 0.7 * float(np.log(np.finfo(eta.dtype).max))))


def log_mean_exp(values: Predictor, weight: Predictor) -> Array:
    """Return the logarithm of the weighted sum of `exp(values)` over the rows."""
    xp, largest = namespace(values, weight), values.max(axis=-1)
    return xp.log(xp.vecdot(weight, xp.exp(values - largest[..., None]))) + largest


class LogLink(Datafit):
    """A loss of counts or amounts whose mean is ``exp(eta)``. It defines `loss_and_slope`."""

    self_concordant = saturates = True
    outside_domain = "negative values"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return self.loss_and_slope(y, eta)[0]

    def mean(self, eta: Predictor) -> Predictor:
        return finite_exp(eta)

    def admits(self, y: Array) -> Array:
        return y >= 0
