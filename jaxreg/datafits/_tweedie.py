"""Amounts that may be zero, such as the total of a policy's claims."""

from typing import final

from jaxreg._runtime.arrays import Array, is_traced, namespace, safe_log
from jaxreg._runtime.record import require
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives
from jaxreg.datafits._gamma import Gamma
from jaxreg.datafits._log_link import LogLink, log_mean_exp, trial_exp
from jaxreg.datafits._poisson import Poisson


@final
class Tweedie(LogLink):
    """Half the deviance with a log link and a variance of ``mean**power``, up to a constant.

    A power of 1 is `Poisson`, and 2 is `Gamma`. Beyond them the loss is not convex.
    """

    power: float = 1.5

    def _checked(self) -> Datafit:
        require((self.power >= 1) & (self.power <= 2), self, "power", "from 1 to 2")
        return self if is_traced(self) else {1.0: Poisson(), 2.0: Gamma()}.get(self.power, self)

    def _terms(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        return trial_exp((2 - self.power) * eta), y * trial_exp((1 - self.power) * eta)

    def least(self, y: Predictor) -> Predictor:
        positive = y + (y == 0)  # At zero the power has no derivative.
        return (y > 0) * positive ** (2 - self.power) / ((2 - self.power) * (self.power - 1))

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        rising, falling = self._terms(y, eta)
        return rising / (2 - self.power) + falling / (self.power - 1), rising - falling

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        rising, falling = self._terms(y, eta)
        return Derivatives(rising - falling, (2 - self.power) * rising + (self.power - 1) * falling)

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        xp, nothing = namespace(y, offset, share), namespace(y, share).vecdot(y, share) == 0
        weight = y * share + nothing[..., None]
        best = log_mean_exp((1 - self.power) * offset, weight)
        best = best - log_mean_exp((2 - self.power) * offset, share)
        return xp.where(nothing, safe_log(0 * best) / (2 - self.power), best)
