"""Two classes, as a support vector machine parts them."""

from typing import final

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives


@final
class SquaredHinge(Datafit):
    """``max(0, 1 − s eta)²``, where s is 1 for the second class and −1 for the first."""

    classifies = True
    outside_domain = "values other than labels 0 and 1"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return self.loss_and_slope(y, eta)[0]

    def admits(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def least(self, y: Predictor) -> Predictor:
        return 0 * y

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        shortfall = namespace(y, eta).maximum(1 - (2 * y - 1) * eta, 0)
        return shortfall * shortfall, (2 - 4 * y) * shortfall

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        slope = self.loss_and_slope(y, eta)[1]
        return Derivatives(slope, 2 * (slope != 0).astype(slope.dtype))

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        return namespace(y, offset, share).vecdot(2 * y - 1 - offset, share)
