"""The first two derivatives of the summed loss in the linear predictor, at a fit."""

from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._runtime.arrays import Array, divide
from jaxreg.datafits import Gamma, Logistic, NegativeBinomial, Poisson, Squared, Tweedie
from jaxreg.datafits._cox import PartialLikelihood

# The losses whose curvature is the variance of their slope, up to a dispersion.
LIKELIHOODS = Squared, Logistic, Poisson, Gamma, Tweedie, NegativeBinomial, PartialLikelihood
# What rounding may leave in a residual, in roundings of the largest prediction.
_ROUNDINGS = 4


class Scores:
    """A direction is a change of the linear predictor. Several come as (directions, rows)."""

    def __init__(self, data: Data, linear: Array, expected: bool) -> None:
        """With `expected`, the curvature is averaged over y, which gives Fisher's information."""
        self.weight, self.linear = data.weight, linear[None, None]
        self.loss: Any = data.datafit.given(data.weight[None] / data.weight.sum(), np.zeros(1, int))
        slope, curvature, _ = self.loss.derivatives(data.y[None], self.linear)
        if expected and not self.loss.couples_rows:  # A likelihood's curvature is linear in y.
            curvature = self.loss.derivatives(self.loss.mean(self.linear), self.linear).curvature
        self.slope, self.curvature = (
            np.where(data.weight > 0, np.ravel(one), 0) for one in (slope, curvature)
        )

    def bend(self, directions: Array) -> Array:
        """Multiply by the Hessian."""
        return directions * (self.weight * self.curvature)

    def terms(self, directions: Array) -> Array:
        """Return what each row adds to the slope along each direction."""
        return directions * (self.weight * self.slope)

    def rounding(self, directions: Array) -> Array:
        """Return the variance of rounding along each direction, which a perfect fit still has."""
        largest = abs(self.linear[0, 0, self.weight > 0]).max()
        noise = _ROUNDINGS * np.finfo(np.float64).eps * largest
        return (directions * noise) ** 2 @ (self.weight * self.curvature) ** 2

    def least_variance(self, directions: Array, residual_df: float) -> Array:
        """Return the variance at the fitted means, which the residuals of a close fit may hide."""
        bent = self.bend(directions)
        if isinstance(self.loss, Logistic) or self.loss.couples_rows:  # They have no dispersion.
            return np.vecdot(directions * self.weight, bent)
        return np.vecdot(directions, bent) * self.pooled() / residual_df

    def pearson(self) -> float:
        """Return Pearson's χ²."""
        return self.weight @ divide(self.slope**2, self.curvature)

    def pooled(self) -> float:
        """Return χ² as a ratio of sums, which no single row of little curvature can dominate."""
        return divide(self.weight @ self.slope**2, self.curvature[self.weight > 0].mean())


class CoxScores(Scores):
    """Rows meet in risk sets, so `curvature` is only a bound on the Hessian's diagonal."""

    def bend(self, directions: Array) -> Array:
        return self.loss.bend(self.linear, directions[:, None])[:, 0] * self.weight

    def terms(self, directions: Array) -> Array:
        """Return minus the score residuals of Lin and Wei, times the weights."""
        loss, sets, weights = self.loss, self.loss.sets, self.loss.weights
        _, risk, sums, _ = loss.risks(self.linear)
        placed, is_event = directions[:, None, sets.order], weights.events > 0
        mean = loss._at_risk(placed * (risk * weights.share)) / sums
        # Under Efron's rule, tied events share the means of their shrinking risk set.
        mean = divide(sets.tied(mean * is_event), sets.tied(is_event * 1.0))
        surprise = ((placed - mean) * is_event)[:, 0, sets.place]
        return self.bend(directions) - surprise * self.weight


def scores_at(data: Data, linear: Array, expected: bool) -> Scores:
    return (CoxScores if data.datafit.couples_rows else Scores)(data, linear, expected)
