"""Several classes."""

from typing import final

from jaxreg._runtime.arrays import Array, namespace, safe_log
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit, Derivatives


def _parts(y: Predictor, eta: Predictor) -> tuple[Predictor, ...]:
    """Return the predictor and the odds against the likeliest class, their sum without it, and the
    slope. All keep their digits on a row that is fitted almost exactly.
    """
    eta = eta - eta.max(axis=-2, keepdims=True)
    odds, top = namespace(eta).exp(eta), eta == 0
    ties = top.sum(axis=-2, keepdims=True, dtype=odds.dtype) - 1
    rest = (odds - top).sum(axis=-2, keepdims=True) + ties
    slope = odds - y
    slope -= y * rest
    slope *= 1 / (1 + rest)
    return eta, odds, rest, slope


@final
class Multinomial(Datafit):
    """The cross-entropy ``logsumexp(eta) − y · eta``, with one output for each class."""

    has_dispersion = False
    classifies = couples_outputs = self_concordant = saturates = True
    outside_domain = "negative probabilities"
    default_scoring = "neg_log_loss"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        """Return one loss for all the outputs of a row, (..., 1, rows)."""
        return self.loss_and_slope(y, eta)[0]

    def mean(self, eta: Predictor) -> Predictor:
        return _parts(0 * eta, eta)[3]

    def log_odds(self, eta: Predictor) -> Predictor:
        return eta

    def admits(self, y: Array) -> Array:
        return y >= 0

    def least(self, y: Predictor) -> Predictor:
        return -y * safe_log(y)

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        eta, _, rest, slope = _parts(y, eta)
        return namespace(rest).log1p(rest) - (eta * y).sum(axis=-2, keepdims=True), slope

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        _, odds, rest, slope = _parts(y, eta)
        probability = odds / (1 + rest)
        return Derivatives(slope, probability * (1 - odds + rest) / (1 + rest), probability)

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        return safe_log(namespace(y, share).vecdot(y, share))
