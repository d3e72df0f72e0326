"""Positive amounts, whose spread grows with their mean."""

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import PerRow, Predictor
from jaxreg.datafits._datafit import Datafit
from jaxreg.datafits._log_link import finite_exp, log_mean_exp


class Gamma(Datafit):
    """Half the Gamma deviance with a log link: ``y/mean − log(y/mean) − 1``."""

    self_concordant = True
    outside_domain = "values of zero or less"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        xp = namespace(y, eta)
        log_ratio = xp.log(y) - eta
        return xp.expm1(log_ratio) - log_ratio

    def mean(self, eta: Predictor) -> Predictor:
        return finite_exp(eta)

    def admits(self, y: Array) -> Array:
        return y > 0

    def least(self, y: Predictor) -> Predictor:
        return 0 * y

    def null_intercept(self, y: Predictor, offset: PerRow, share: Predictor) -> Array:
        return log_mean_exp(-offset, y * share)
