"""Times to an event, some of which are censored."""

import copy
from typing import Any, NamedTuple, final

import numpy as np

from jaxreg._runtime.arrays import (
    Array,
    kept_on_host,
    namespace,
    on_host,
)
from jaxreg._runtime.record import require
from jaxreg._runtime.shapes import PerRow, Predictor, Shares
from jaxreg.datafits._datafit import Datafit, Derivatives
from jaxreg.datafits._risk_sets import RiskSets

# A row without weight may lie this far above the others in its predictor before it is clipped.
_HIGHEST = 30.0


@final
class Cox(Datafit):
    """Minus the log partial likelihood of proportional hazards, over the rows' total weight.

    y is (rows, 2) of time and event, or (rows, 3) of start, stop and event. `ties` is "efron" or
    "breslow". There is no intercept.
    """

    static_fields = ("ties",)
    couples_rows = True
    has_dispersion = False

    ties: str = "efron"

    def _checked(self) -> Cox:
        require(self.ties in ("efron", "breslow"), self, "ties", "'efron' or 'breslow'")
        return self

    def on(self, sets: RiskSets, event: PerRow) -> PartialLikelihood:
        return PartialLikelihood(sets, event[sets.order], self.ties == "efron" and sets.has_ties)


class _Weights(NamedTuple):
    """What one weighting of the rows gives each place."""

    share: Array
    hidden: Array  # minus infinity where `share` is zero, and zero elsewhere
    events: Array  # `share` at an event, and zero elsewhere
    terms: Array  # the weight of an event's logarithm
    gone: Array  # the part of the tied events that Efron's term has taken out of the risk set
    least: Array  # (..., 1) the sum of the logarithms at a perfect fit


class PartialLikelihood(Datafit):
    """Cox's loss on one data set, less its least value. Every row has that of the whole.

    A row's slope is per unit of its weight, and its curvature is at least the true one.
    """

    static_fields = ("efron",)
    couples_rows = True
    has_dispersion = False

    sets: RiskSets
    event: Array  # in places
    efron: bool
    # Once they are given: the rows' weights, their `_Weights`, and each problem's fold.
    shares: Any = None
    by_fold: Any = None
    fold: Any = None

    def given(self, shares: Shares, fold: Array) -> PartialLikelihood:
        by_fold = self.by_fold if shares is self.shares else self._weigh(shares)
        return copy.replace(self, shares=shares, by_fold=by_fold, fold=fold)

    @property
    @kept_on_host
    def weights(self) -> _Weights:
        """Those of each problem, (..., 1, places)."""
        fold = self.fold
        if on_host(fold) and np.ndim(fold) == 1 and not np.ptp(fold):  # This spares the copies.
            fold = fold[:1]
        return _Weights(*(part[fold][..., None, :] for part in self.by_fold))

    def _weigh(self, shares: Shares) -> _Weights:
        xp, sets = namespace(shares, self.event), self.sets
        share = xp.asarray(shares).take(sets.order, axis=-1)
        events = terms = share * self.event
        total, gone = sets.tied(events), 0 * events
        if self.efron:
            counted = (events > 0).astype(int)
            before = xp.cumulative_sum(counted, axis=-1, include_initial=True)
            count = before.take(sets.last, axis=-1) - (earlier := before.take(sets.first, axis=-1))
            count = xp.maximum(count, 1).astype(share.dtype)
            terms, gone = (total / count * (events > 0), (before[..., :-1] - earlier) / count)
            gone = (gone * (events > 0)).astype(share.dtype)
        least = xp.vecdot(terms, xp.log(xp.where(events > 0, (1 - gone) * total, 1)))[..., None]
        hidden = xp.where(share > 0, 0 * share, -np.inf)
        return _Weights(share, hidden, events, terms, gone, least)

    def _at_risk(self, values: Array) -> Array:
        sums, weights = self.sets.at_risk(values), self.weights
        if self.efron:
            sums = sums - weights.gone * self.sets.tied(values * (weights.events > 0))
        return sums

    def _while_at_risk(self, values: Array) -> Array:
        sums, weights = self.sets.while_at_risk(values), self.weights
        if self.efron:
            sums = sums - self.sets.tied(values * weights.gone) * (weights.events > 0)
        return sums

    def risks(self, eta: Predictor) -> tuple[Array, Array, Array, Array]:
        """Return in places `eta` less its largest, its exponential, and the risk sets' sums.

        Last comes whether an event's sum has lost its digits.
        """
        xp, weights, limits = namespace(eta, self.event), self.weights, np.finfo(eta.dtype)
        eta = eta.take(self.sets.order, axis=-1)
        top = (eta + weights.hidden).max(axis=-1, keepdims=True)
        eta = xp.minimum(eta - top, _HIGHEST)
        risk = xp.exp(eta)
        sums = self._at_risk(risk * weights.share) + (weights.events == 0)
        least = limits.tiny**0.4 if self.sets.is_nested else limits.eps**1.5
        return eta, risk, xp.maximum(sums, least), sums.min(axis=-1, keepdims=True) < least

    def _loss_and_expected(self, eta: Predictor) -> tuple[Array, Array]:
        """Return the loss, (..., 1), and the events that each row is expected to have."""
        xp, weights, (eta, risk, sums, lost) = namespace(eta), self.weights, self.risks(eta)
        loss = xp.vecdot(weights.terms, xp.log(sums)) - xp.vecdot(weights.events, eta)
        loss = xp.where(lost, np.finfo(eta.dtype).max ** 0.5, loss[..., None] - weights.least)
        expected = risk * self._while_at_risk(weights.terms / sums)
        return loss, expected.take(self.sets.place, axis=-1)

    def least(self, y: Predictor) -> Predictor:
        return 0 * y

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        loss, expected = self._loss_and_expected(eta)
        return namespace(loss).broadcast_to(loss, expected.shape), expected - y

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        _, expected = self._loss_and_expected(eta)
        return Derivatives(expected - y, expected)

    def bend(self, eta: Predictor, change: Predictor) -> Predictor:
        """Return what a small change of `eta` adds to the slope. It may have more leading axes."""
        weights, (_, risk, sums, _) = self.weights, self.risks(eta)
        change, hazard = change.take(self.sets.order, axis=-1), weights.terms / sums
        mean = self._at_risk(change * (risk * weights.share)) / sums
        bent = change * self._while_at_risk(hazard) - self._while_at_risk(mean * hazard)
        return (risk * bent).take(self.sets.place, axis=-1)

    def coupling(self, eta: Predictor, columns: Array) -> Array:
        """Return F for one problem, whose Hessian is that of the curvature less `F @ F.T`."""
        weights, (_, risk, sums, _) = self.weights, self.risks(eta)
        columns = columns.take(self.sets.order, axis=-1)
        return self._at_risk(columns * (risk * weights.share)) * (weights.terms**0.5 / sums)

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        return 0 * namespace(y, share).vecdot(y, share)
