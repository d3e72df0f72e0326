"""Counts."""

from typing import final

from jaxreg._runtime.arrays import Array, namespace, safe_log
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Derivatives
from jaxreg.datafits._log_link import LogLink, log_mean_exp, trial_exp


@final
class Poisson(LogLink):
    """Half the Poisson deviance with a log link, up to a constant: ``exp(eta) − y eta``."""

    has_dispersion = False
    default_scoring = "neg_mean_poisson_deviance"

    def least(self, y: Predictor) -> Predictor:
        return y - y * safe_log(y)

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        rate = trial_exp(eta)
        return rate - y * eta, rate - y

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        rate = trial_exp(eta)
        return Derivatives(rate - y, rate)

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        return safe_log(namespace(y, share).vecdot(y, share)) - log_mean_exp(offset, share)
