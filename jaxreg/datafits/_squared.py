"""Least squares."""

from typing import final

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives


@final
class Squared(Datafit):
    """Half the squared residual, ``(y − eta)²/2``."""

    is_quadratic = self_concordant = True
    default_scoring = "neg_mean_squared_error"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return (eta - y) ** 2 / 2

    def least(self, y: Predictor) -> Predictor:
        return 0 * y

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        return self.loss(y, eta), eta - y

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        return Derivatives(eta - y, namespace(eta).ones_like(eta))

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        return namespace(y, share).vecdot(y - offset, share)
