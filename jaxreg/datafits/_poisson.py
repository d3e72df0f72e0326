"""Counts."""

from typing import final

import numpy as np

from jaxreg._runtime.arrays import Array, namespace, safe_log
from jaxreg._runtime.shapes import PerRow, Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives
from jaxreg.datafits._log_link import finite_exp, log_mean_exp


def _rate(eta: Predictor) -> Predictor:
    # A trial step may overshoot wildly. Its loss must be huge, and still sum to a finite number.
    xp = namespace(eta)
    return xp.exp(xp.minimum(eta, 0.7 * float(np.log(np.finfo(eta.dtype).max))))


@final
class Poisson(Datafit):
    """Half the Poisson deviance with a log link, up to a constant: ``exp(eta) − y eta``."""

    self_concordant = saturates = True
    outside_domain = "negative values"
    default_scoring = "neg_mean_poisson_deviance"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return self.loss_and_slope(y, eta)[0]

    def mean(self, eta: Predictor) -> Predictor:
        return finite_exp(eta)

    def admits(self, y: Array) -> Array:
        return y >= 0

    def least(self, y: Predictor) -> Predictor:
        return y - y * safe_log(y)

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        rate = _rate(eta)
        return rate - y * eta, rate - y

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        rate = _rate(eta)
        return Derivatives(rate - y, rate)

    def null_intercept(self, y: Predictor, offset: PerRow, share: Predictor) -> Array:
        return safe_log(namespace(y, share).vecdot(y, share)) - log_mean_exp(offset, share)
