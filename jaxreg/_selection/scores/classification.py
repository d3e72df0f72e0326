"""Scores of codes (rows,), decision (..., outputs, rows) and weight (rows,).

Two classes have one output, the logit of class 1. More classes have one output each.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._selection.scores import ranking
from jaxreg._selection.scores.weighted import Score, mean, on_weighted_rows, ratio, total, unless

_LEAST_LOG_PROBABILITY = float(np.log(np.finfo(np.float64).eps))


def predicted_codes(decision: Array) -> Array:
    """Return the class with the most evidence, as (..., rows). The first wins a tie."""
    if decision.shape[-2] == 1:
        return (decision[..., 0, :] > 0).astype(np.int8)
    return decision.argmax(-2)


def _log_sigmoid(margin: Array) -> Array:
    xp = namespace(margin)  # NumPy's logaddexp is not vectorised, and several times slower.
    return xp.minimum(margin, 0) - xp.log1p(xp.exp(-abs(margin)))


def log_probability(decision: Array) -> Array:
    """Return the log of each class's probability, (..., classes, rows)."""
    xp = namespace(decision)
    if decision.shape[-2] == 1:
        return _log_sigmoid(xp.concatenate([-decision, decision], -2))
    shifted = decision - decision.max(-2, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(-2, keepdims=True))


def _probability(decision: Array) -> Array:
    return namespace(decision).exp(log_probability(decision)[..., -decision.shape[-2] :, :])


def _neg_log_loss(codes: Array, decision: Array, weight: Array) -> Array:
    xp = namespace(decision)
    if decision.shape[-2] > 1:
        own = log_probability(decision)[..., codes, xp.arange(len(codes))]
    else:
        own = _log_sigmoid(decision[..., 0, :] * xp.where(codes, 1, -1).astype(decision.dtype))
    # A class that a fold never saw then costs the same at every penalty.
    return mean(xp.maximum(own, _LEAST_LOG_PROBABILITY), weight)


def neg_cross_entropy(y: Array, decision: Array, weight: Array, joint: bool) -> Array:
    """Score probabilities y, (outputs, rows): each output apart, or if `joint` as the classes."""
    xp = namespace(y, decision)
    if not joint:
        y, decision = xp.stack([1 - y, y], axis=-2), decision[..., None, :]
    score = mean(
        (xp.maximum(log_probability(decision), _LEAST_LOG_PROBABILITY) * y).sum(-2), weight
    )
    return score[..., None] if joint else score


def _neg_brier_score(codes: Array, decision: Array, weight: Array) -> Array:
    truth = codes == ranking.output_classes(decision.shape[-2])
    return -mean((_probability(decision) - truth) ** 2, weight).sum(-1)


def _accuracy(codes: Array, decision: Array, weight: Array) -> Array:
    return mean(predicted_codes(decision) == codes, weight)


def _tally(codes: Array, decision: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Return, per class, the weight that is rightly called it, is called it, and is it."""
    classes = np.arange(max(decision.shape[-2], 2))[:, None]
    called, actual = predicted_codes(decision)[..., None, :] == classes, codes == classes
    return total(called & actual, weight), total(called, weight), total(actual, weight)


def _balanced_accuracy(codes: Array, decision: Array, weight: Array) -> Array:
    hits, _, actual = _tally(codes, decision, weight)
    return mean(ratio(hits, actual), actual > 0)


def _matthews_corrcoef(codes: Array, decision: Array, weight: Array) -> Array:
    """Correlate the called class with the actual one, both as one-hot rows."""
    hits, called, actual = _tally(codes, decision, weight)
    # Each is divided by its own sum, so that a lone class has a share of exactly 1.
    called, actual = (tally / tally.sum(-1, keepdims=True) for tally in (called, actual))
    covariance = hits.sum(-1) / weight.sum() - (called * actual).sum(-1)
    return ratio(covariance, ((1 - (called**2).sum(-1)) * (1 - (actual**2).sum(-1))) ** 0.5)


def _retrieval(
    base: Callable[[Array, Array], Array],
    average: str,
    codes: Array,
    decision: Array,
    weight: Array,
) -> Array:
    """Average hits / base(called, actual) over the classes, counting 0/0 as 0."""
    hits, called, actual = _tally(codes, decision, weight)
    per_class = ratio(hits, base(called, actual))
    if average == "binary":
        return per_class[..., 1]
    return mean(per_class, actual if average == "weighted" else called + actual > 0)


def _auc(area: Callable[..., Array], weighted: bool) -> Score:
    def formula(codes: Array, decision: Array, weight: Array) -> Array:
        # A lone logit ranks as its probability does, and does not round to ties at the extremes.
        evidence = decision if decision.shape[-2] == 1 else _probability(decision)
        return area(codes, evidence, weight, weighted=weighted)

    return formula


def _finish(formula: Score) -> Score:
    def score(codes: Array, decision: Array, weight: Array) -> Array:
        # Comparisons and sorts swallow NaN, and a failed fit must not look like a poor one.
        failed = namespace(decision).isnan(decision).any((-2, -1))
        return unless(failed, formula(codes, decision, weight))

    return on_weighted_rows(score)


_BASES: dict[str, Callable[[Array, Array], Array]] = {
    "precision": lambda called, actual: called,
    "recall": lambda called, actual: actual,
    "f1": lambda called, actual: (called + actual) / 2,
}
_FORMULAS: dict[str, Score] = {
    "neg_log_loss": _neg_log_loss,
    "neg_brier_score": _neg_brier_score,
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "matthews_corrcoef": _matthews_corrcoef,
    "average_precision": ranking.average_precision,
    "roc_auc": _auc(ranking.auc_one_vs_rest, weighted=False),
    "roc_auc_ovr": _auc(ranking.auc_one_vs_rest, weighted=False),
    "roc_auc_ovr_weighted": _auc(ranking.auc_one_vs_rest, weighted=True),
    "roc_auc_ovo": _auc(ranking.auc_one_vs_one, weighted=False),
    "roc_auc_ovo_weighted": _auc(ranking.auc_one_vs_one, weighted=True),
    **{name: partial(_retrieval, base, "binary") for name, base in _BASES.items()},
    **{f"{name}_macro": partial(_retrieval, base, "macro") for name, base in _BASES.items()},
    **{f"{name}_weighted": partial(_retrieval, base, "weighted") for name, base in _BASES.items()},
    # With one label per row, pooling the classes makes all three the accuracy.
    **{f"{name}_micro": _accuracy for name in _BASES},
}
CLASSIFICATION_SCORES = {name: _finish(formula) for name, formula in _FORMULAS.items()}
