"""Areas under ROC and precision-recall curves, with weights and exact ties.

`evidence` is (..., outputs, rows), and each output ranks its own class against the others.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._selection.scores.weighted import mean, ratio, total


class Ranking(NamedTuple):
    """The rows in order of falling evidence, for each output."""

    codes: Array  # (..., outputs, rows)
    weight: Array  # (..., outputs, rows)
    positive: Array  # (..., outputs, rows) the weight, on rows of the output's own class only
    tied: Array  # (..., outputs, rows - 1) whether the next row has the same evidence


def output_classes(n_outputs: int) -> np.ndarray:
    """Return the class that each output speaks for, as a column."""
    return np.arange(n_outputs)[:, None] + (n_outputs == 1)


def auc_one_vs_rest(codes: Array, evidence: Array, weight: Array, *, weighted: bool) -> Array:
    ranking = _rank(codes, evidence, weight)
    negative = ranking.weight - ranking.positive
    size = ranking.positive.sum(-1)
    auc = mean(_outranked_by(ranking), negative) / size
    return mean(auc, size) if weighted else auc.mean(-1)


def auc_one_vs_one(codes: Array, evidence: Array, weight: Array, *, weighted: bool) -> Array:
    xp, n_classes = namespace(evidence), evidence.shape[-2]
    if n_classes == 1:
        return auc_one_vs_rest(codes, evidence, weight, weighted=False)
    ranking = _rank(codes, evidence, weight)
    wins = _outranked_by(ranking) * ranking.weight
    wins = xp.stack([total(ranking.codes == rival, wins) for rival in range(n_classes)], -1)
    size = total(codes == output_classes(n_classes), weight)
    own, rival = np.nonzero(~np.eye(n_classes, dtype=bool))
    auc = wins[..., own, rival] / (size[own] * size[rival])
    return mean(auc, size[own] + size[rival]) if weighted else auc.mean(-1)


def average_precision(codes: Array, evidence: Array, weight: Array) -> Array:
    ranking = _rank(codes, evidence, weight)
    hits, called = (_through(w, ranking.tied) for w in (ranking.positive, ranking.weight))
    return ratio(total(hits / called, ranking.positive), ranking.positive.sum(-1)).mean(-1)


def _rank(codes: Array, evidence: Array, weight: Array) -> Ranking:
    xp = namespace(evidence)
    order = xp.argsort(-evidence, axis=-1, stable=False)
    evidence, codes, weight = xp.take_along_axis(evidence, order, -1), codes[order], weight[order]
    positive = weight * (codes == output_classes(evidence.shape[-2]))
    return Ranking(codes, weight, positive, evidence[..., 1:] == evidence[..., :-1])


def _outranked_by(ranking: Ranking) -> Array:
    """Return the positive weight ranked above each row, where a tie counts half."""
    positive, tied = ranking.positive, ranking.tied
    if isinstance(tied, np.ndarray) and not tied.any():
        return positive.cumsum(-1) - positive / 2
    at_or_below = _through(positive[..., ::-1], tied[..., ::-1])[..., ::-1]
    return (_through(positive, tied) + at_or_below[..., :1] - at_or_below) / 2


def _through(weight: Array, tied: Array) -> Array:
    """Return the running total of the weight at the end of each row's run of ties."""
    xp = namespace(weight)
    running = weight.cumsum(-1)
    ends = xp.concatenate([xp.where(tied, np.inf, running[..., :-1]), running[..., -1:]], -1)
    if xp is np:
        return np.minimum.accumulate(ends[..., ::-1], axis=-1)[..., ::-1]
    return jax.lax.cummin(ends, ends.ndim - 1, reverse=True)
