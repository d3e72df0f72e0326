"""Counts that vary more than Poisson's."""

from typing import final

from jaxreg._runtime.arrays import Array, divide, is_traced, namespace
from jaxreg._runtime.record import require
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives
from jaxreg.datafits._log_link import LogLink
from jaxreg.datafits._logistic import Logistic
from jaxreg.datafits._poisson import Poisson


@final
class NegativeBinomial(LogLink):
    """Half the deviance with a log link and a variance of ``mean + dispersion mean²``.

    Up to a constant, that is the logistic loss of y successes in ``y + 1/dispersion`` trials.
    """

    has_dispersion = False
    dispersion: float = 1.0

    def _checked(self) -> Datafit:
        valid = (self.dispersion >= 0) & (self.dispersion < float("inf"))
        require(valid, self, "dispersion", "a finite number >= 0")
        return Poisson() if not is_traced(self) and self.dispersion == 0 else self

    def _as_logistic(self, y: Predictor, eta: Predictor) -> tuple[Predictor, ...]:
        trials, xp = y + 1 / self.dispersion, namespace(eta, self.dispersion)
        return trials, y / trials, eta + xp.log(xp.asarray(self.dispersion, eta.dtype))

    def least(self, y: Predictor) -> Predictor:
        xp, scaled = namespace(y, self.dispersion), y * self.dispersion
        return xp.log1p(scaled) / self.dispersion + y * xp.log1p(divide(1, scaled))

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        trials, *arguments = self._as_logistic(y, eta)
        loss, slope = Logistic().loss_and_slope(*arguments)
        return trials * loss, trials * slope

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        trials, *arguments = self._as_logistic(y, eta)
        slope, curvature, _ = Logistic().derivatives(*arguments)
        return Derivatives(trials * slope, trials * curvature)

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        return Poisson().null_intercept(y, offset, share)
