"""Positive amounts, whose spread grows with their mean."""

from typing import final

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Derivatives
from jaxreg.datafits._log_link import LogLink, log_mean_exp, trial_exp


@final
class Gamma(LogLink):
    """Half the Gamma deviance with a log link: ``y/mean − log(y/mean) − 1``."""

    saturates = False
    outside_domain = "values of zero or less"

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        log_ratio = namespace(y, eta).log(y) - eta
        excess = trial_exp(log_ratio) - 1
        return excess - log_ratio, -excess

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        ratio = trial_exp(namespace(y, eta).log(y) - eta)
        return Derivatives(1 - ratio, ratio)

    def admits(self, y: Array) -> Array:
        return y > 0

    def least(self, y: Predictor) -> Predictor:
        return 0 * y

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        return log_mean_exp(-offset, y * share)
