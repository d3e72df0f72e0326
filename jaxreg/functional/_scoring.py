"""From the `scoring` of `cross_validate` to a scorer."""

import functools
from typing import Any

from jaxreg._path.smooth import PoissonProblem
from jaxreg._runtime.arrays import Array
from jaxreg._selection.scorers import ClassificationScorer, RegressionScorer, Scorer
from jaxreg._selection.scores import CLASSIFICATION_SCORES, lookup_score
from jaxreg._selection.scores.classification import neg_cross_entropy
from jaxreg._selection.scores.regression import poisson_mean
from jaxreg._selection.scores.weighted import Score, on_weighted_rows
from jaxreg.functional._job import Job, Model


def make_scorer(model: Model, job: Job, scoring: Any) -> Scorer:
    """Return the scorer for a name, or for a function of y, predictions and weights."""
    y, weight = job.data.y, job.data.weight
    classifies = model.scoring in CLASSIFICATION_SCORES
    if not classifies or (callable(scoring) and not job.joint):
        link = poisson_mean if model.kind is PoissonProblem else None
        return RegressionScorer(scoring, y, weight, link)
    if scoring == "neg_log_loss":
        # y may hold probabilities, which class numbers would round.
        score = on_weighted_rows(functools.partial(neg_cross_entropy, joint=job.joint))
        return RegressionScorer(score, y, weight, joint=job.joint)
    codes = y.argmax(axis=0) if job.joint else (y > 0.5) * 1
    if callable(scoring):
        return ClassificationScorer(scoring, codes, weight)
    score = lookup_score(scoring, CLASSIFICATION_SCORES, len(y) if job.joint else 2)
    if job.joint and len(y) == 2:
        score = functools.partial(_by_log_odds, score)
    return ClassificationScorer(score, codes, weight)


def _by_log_odds(score: Score, codes: Array, decision: Array, weight: Array) -> Array:
    """Score two outputs as one, which is how the scores know two classes."""
    return score(codes, decision[:, 1:] - decision[:, :1], weight)
