"""Scores of Cox models."""

import numpy as np

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._selection.scores.weighted import ratio
from jaxreg.datafits._cox import PartialLikelihood


def neg_added_deviance(loss: PartialLikelihood, linear: Array, weight: Array, test: Array) -> Array:
    """Return minus the deviance that the test rows add to the others', over their weight.

    Unlike their own deviance, that needs no large risk sets among them. `linear` is (candidates, 1,
    all rows).
    """
    xp, test = namespace(linear, weight, test), weight * (test > 0)

    def deviance(weight: Array) -> Array:
        given = loss.given((weight / weight.sum())[None], np.zeros(1, int))
        return 2 * weight.sum() * given.loss_and_slope(0 * weight, linear)[0][..., 0]

    return ratio(deviance(weight - test) - deviance(weight), test.sum(), xp.nan)


def _weight_below(ranks: Array, weight: Array, count: Array, limits: Array) -> Array:
    """Return the weight of those among the first `count` whose rank is below each of the limits.

    Each prefix is a few runs whose lengths are powers of two, and each such run is sorted once.
    """
    total, span = np.zeros(limits.shape), len(ranks) + 1
    for level in range(len(ranks).bit_length()):
        keys = (np.arange(len(ranks)) >> level) * span + ranks
        order = np.argsort(keys, kind="stable")
        sums, run = np.cumulative_sum(weight[order], include_initial=True), (count >> level) - 1
        found = sums[keys[order].searchsorted(run * span + limits)]
        total += (found - sums[np.maximum(run, 0) << level]) * ((count >> level) & 1)
    return total


def concordance(loss: PartialLikelihood, linear: Array, weight: Array) -> float:
    """Return Harrell's C on the host: how often an event had more risk than a row that outlived it.

    A tie in risk counts half, and a pair has the product of its weights.
    """
    sets, event = loss.sets, np.asarray(loss.event)
    ranks, weight = np.unique(linear[sets.order], return_inverse=True)[1], weight[sets.order]
    # At one time, the censored rows outlive the events.
    order = np.lexsort((event, sets.first))
    censored = np.cumulative_sum(event == 0, include_initial=True)
    outliving = sets.first + censored[sets.last] - censored[sets.first]
    entry = order if sets.by_entry is None else sets.by_entry
    limits = np.stack([ranks, ranks + 1, np.full_like(ranks, len(ranks))])
    pairs = _weight_below(ranks[order], weight[order], outliving, limits)
    pairs -= _weight_below(ranks[entry], weight[entry], sets.absent, limits)
    below, at_most, total = pairs @ (event * weight)
    return float(ratio((below + at_most) / 2, total * (total > 1e-12 * weight.sum() ** 2), np.nan))
