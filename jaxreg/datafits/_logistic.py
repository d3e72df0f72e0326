"""Two classes."""

from typing import final

from jaxreg._runtime.arrays import Array, namespace, safe_log
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives


def _parts(y: Predictor, eta: Predictor) -> tuple[Predictor, ...]:
    """Return the odds and the chance of the less likely class, the other less y, and the slope.

    All keep their digits on a row that is fitted almost exactly, as separable rows are.
    """
    xp = namespace(eta)
    odds, miss = xp.exp(-abs(eta)), ~xp.signbit(eta) - y
    chance = odds / (odds + 1)
    return odds, chance, miss, miss - xp.copysign(chance, eta)


@final
class Logistic(Datafit):
    """The cross-entropy ``log(1 + exp(eta)) − y eta``, for labels 0 and 1 or for proportions."""

    has_dispersion = False
    classifies = self_concordant = saturates = True
    outside_domain = "values other than labels 0 and 1, or probabilities,"
    default_scoring = "neg_log_loss"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return self.loss_and_slope(y, eta)[0]

    def mean(self, eta: Predictor) -> Predictor:
        return _parts(0 * eta, eta)[3]

    def log_odds(self, eta: Predictor) -> Predictor:
        return eta

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1)

    def least(self, y: Predictor) -> Predictor:
        return -(y * safe_log(y) + (1 - y) * safe_log(1 - y))

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        odds, _, loss, slope = _parts(y, eta)
        loss *= eta
        loss += namespace(odds).log1p(odds)
        return loss, slope

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        _, chance, _, slope = _parts(y, eta)
        return Derivatives(slope, chance * (1 - chance))

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        mean = namespace(y, share).vecdot(y, share)
        return safe_log(mean) - safe_log(1 - mean) - namespace(offset, share).vecdot(offset, share)
