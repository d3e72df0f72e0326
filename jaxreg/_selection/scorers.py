"""Scoring every candidate of a fold on its held-out rows."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxreg._design.data import Data, Rows
from jaxreg._problems.problem import FoldModels, target_chunks
from jaxreg._runtime.arrays import Array, as_slice, concatenate, is_traced, namespace
from jaxreg._runtime.sharding import is_sharded, to_host
from jaxreg._selection.scores import CLASSIFICATION_SCORES, REGRESSION_SCORES, lookup_score
from jaxreg._selection.scores.classification import neg_cross_entropy
from jaxreg._selection.scores.regression import FROM_SQUARED_ERROR, neg_mean_deviance
from jaxreg._selection.scores.survival import concordance, neg_added_deviance
from jaxreg._selection.scores.weighted import Score, on_weighted_rows
from jaxreg.datafits import Datafit


class Scorer(Protocol):
    def __call__(self, models: FoldModels, test: Array, n_candidates: int) -> Array:
        """Return (candidates, targets), or (candidates, 1) if the targets are scored as one."""


def held_out(test: Array, weight: Array) -> tuple[Rows, Array]:
    """Return a fold's test rows and their weights.

    An unknown mask keeps every row. So do several devices, which would gather the rows to cut them.
    """
    whole = is_traced(test) or is_sharded(weight)
    rows = slice(None) if whole else as_slice(np.flatnonzero(test))
    return rows, weight[rows] * test[rows]


class RegressionScorer:
    """A score of each target, or if `joint` of all. `link` turns X w + b into a prediction."""

    score: Any

    def __init__(
        self,
        scoring: str | Score,
        y: Array,
        weight: Array,
        link: Callable[[Array], Array] | None = None,
        joint: bool = False,
    ) -> None:
        self.score, self.from_error, self.joint = scoring, None, joint
        if isinstance(scoring, str):
            self.score = lookup_score(scoring, REGRESSION_SCORES)
            self.from_error = FROM_SQUARED_ERROR.get(scoring) if link is None else None
        self.y, self.weight, self.link = y, weight, link

    def _predict(self, models: FoldModels, rows: Rows, targets: slice) -> Array:
        linear = models.predict(rows, targets)
        return linear if self.link is None else namespace(linear).asarray(self.link(linear))

    def __call__(self, models: FoldModels, test: Array, n_candidates: int) -> Array:
        rows, weight = held_out(test, self.weight)
        y = self.y[:, rows]
        if self.joint or is_traced(y, weight):
            return self.score(y, self._predict(models, rows, slice(None)), weight)
        if (
            self.from_error
            and weight.any()
            and (error := models.test_error(rows, weight)) is not None
        ):
            # A row without weight may hold anything, so it stands in as a copy of one that counts.
            y = namespace(y).where(weight > 0, y, y[:, weight.argmax(), None])
            return self.from_error(y, error, weight)
        scores = [
            self.score(y[targets], self._predict(models, rows, targets), weight)
            for targets in target_chunks(len(y), n_candidates, len(weight))
        ]
        return concatenate(scores, axis=1)


class ClassificationScorer(NamedTuple):
    """A score of class numbers, (rows,), or of independent binary labels, (targets, rows)."""

    score: Score
    codes: Array
    weight: Array

    def __call__(self, models: FoldModels, test: Array, n_candidates: int) -> Array:
        rows, weight = held_out(test, self.weight)
        xp = namespace(weight, self.codes)
        codes = xp.asarray(self.codes)[..., rows]
        if codes.ndim == 1:
            return self.score(codes, models.predict(rows, slice(None)), weight)[:, None]
        score = self.score
        if xp is not np:
            decision = models.predict(rows, slice(None))[:, :, None]
            return jax.vmap(score, (0, 1, None), 1)(codes, decision, weight)
        scores = [
            score(labels, decision[:, None], weight)
            for part in target_chunks(len(codes), n_candidates, len(weight))
            for labels, decision in zip(
                codes[part], models.predict(rows, part).swapaxes(0, 1), strict=True
            )
        ]
        return np.stack(scores, axis=1)


class SurvivalScorer(NamedTuple):
    """A score of a Cox model, which needs the predictions for all rows."""

    loss: Any
    name: Any
    weight: Array

    def __call__(self, models: FoldModels, test: Array, n_candidates: int) -> Array:
        linear = models.predict(slice(None), slice(None))
        if self.name == "neg_mean_deviance" and not is_traced(test) and test.all():
            # A criterion scores all rows, and leaves none to add them to.
            given = self.loss.given((self.weight / self.weight.sum())[None], np.zeros(1, int))
            return -2 * given.loss_and_slope(0 * self.weight, linear)[0][..., 0]
        if self.name == "neg_mean_deviance":
            return neg_added_deviance(self.loss, linear, self.weight, test)
        if self.name != "concordance" or is_traced(linear):
            raise ValueError(
                "A Cox model is scored by 'neg_mean_deviance', or outside a trace by "
                f"'concordance'; got scoring={self.name!r}."
            )
        weight = to_host(self.weight) * test
        return np.array([[concordance(self.loss, one, weight)] for one in to_host(linear)[:, 0]])


def make_scorer(
    scoring: str | Score | None, data: Data, weight: Array, codes: Array | None = None
) -> Scorer:
    """Return the scorer for a name, or for a function of y, predictions and weights.

    With `codes`, the class of each row, the models are classifiers whatever their loss.
    """
    datafit, y = data.datafit, data.y
    scoring, coupled = scoring or datafit.default_scoring, datafit.couples_outputs
    if datafit.couples_rows:
        return SurvivalScorer(datafit, scoring, weight)
    if scoring == "neg_mean_deviance":
        score = on_weighted_rows(functools.partial(neg_mean_deviance, datafit))
        return RegressionScorer(score, y, weight, joint=coupled or not datafit.smooth)
    if codes is None:
        if not datafit.classifies:
            return RegressionScorer(
                scoring, y, weight, None if datafit.is_quadratic else datafit.mean
            )
        if scoring == "neg_log_loss":  # y may hold probabilities, which class numbers would round.
            scoring = on_weighted_rows(functools.partial(neg_cross_entropy, joint=coupled))
            return RegressionScorer(scoring, y, weight, datafit.log_odds, coupled)
        if callable(scoring) and not coupled:
            return RegressionScorer(scoring, y, weight)
        codes = y.argmax(axis=0) if coupled else (y > 0.5) * 1
    if callable(scoring):
        return ClassificationScorer(scoring, codes, weight)
    score = lookup_score(scoring, CLASSIFICATION_SCORES, max(len(y) * (codes.ndim == 1), 2))
    return ClassificationScorer(functools.partial(_by_log_odds, datafit, score), codes, weight)


def _by_log_odds(
    datafit: Datafit, score: Score, codes: Array, linear: Array, weight: Array
) -> Array:
    return score(codes, decisions(datafit, linear), weight)


def decisions(datafit: Datafit, linear: Array) -> Array:
    """Return logits, (..., outputs, rows). Two classes have one, which is how scores know them."""
    logits = datafit.log_odds(linear)
    two_classes = datafit.couples_outputs and logits.shape[-2] == 2
    return logits[..., 1:, :] - logits[..., :1, :] if two_classes else logits
