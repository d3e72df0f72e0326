"""Targets with outliers."""

from typing import final

from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.record import require
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives


@final
class Huber(Datafit):
    """Half the squared residual up to `delta`, in the units of y, and a straight line beyond."""

    delta: float = 1.35

    def _checked(self) -> Datafit:
        require(self.delta > 0, self, "delta", "a number > 0")
        return self

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return self.loss_and_slope(y, eta)[0]

    def least(self, y: Predictor) -> Predictor:
        return 0 * y

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        residual = eta - y
        slope = namespace(residual, self.delta).clip(residual, -self.delta, self.delta)
        return slope * (residual - slope / 2), slope

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        slope = self.loss_and_slope(y, eta)[1]
        return Derivatives(slope, (abs(slope) < self.delta).astype(slope.dtype))
