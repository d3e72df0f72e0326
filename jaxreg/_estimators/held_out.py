"""Scores and predictions of refitted models, on the rows that they never saw."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.callable_scorer import CallableScorer
from jaxreg._estimators.refits import Refit
from jaxreg._estimators.study import Study
from jaxreg._inputs import Inputs
from jaxreg._inputs.placing import placed
from jaxreg._problems.problem import FoldModels, OffsetModels, PathModels
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import as_slice, divide, namespace
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.scorers import RegressionScorer, Scorer, make_scorer
from jaxreg._selection.scores.regression import deviance_explained


def in_place(
    study: Study, inputs: Inputs
) -> contextlib.AbstractContextManager[tuple[Data, Options]]:
    """Place the data to be scored. No option of a fit applies, and some refuse many columns."""
    return placed(inputs, {"fit_intercept": study.estimator.fit_intercept})


def outer_scorer(study: Study, inputs: Inputs, data: Data, scoring: Any) -> Scorer:
    """Return what `scoring` asks for, or by default the estimator's `score` for each target."""
    datafit, estimator = inputs.datafit, study.estimator
    if callable(scoring):
        judged = study.variant(scoring=scoring, alpha_per_target=False)
        # Class weights steer a fit, and have no part in judging it.
        inputs = inputs._replace(test_weight=study.sample_weight)
        return CallableScorer(judged, inputs, data, study.weight, False)
    if scoring in ("neg_log_loss", "neg_brier_score") and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"{estimator!r} has no probabilities for scoring={scoring!r}.")
    weight = namespace(data.weight).asarray(study.weight, data.weight.dtype)
    if inputs.codes is not None:
        return make_scorer(scoring or "accuracy", data, weight, inputs.codes.T)
    if datafit.couples_rows:
        return make_scorer(scoring or "concordance", data, weight)
    scoring = scoring or estimator._score_name
    if scoring or datafit.is_quadratic:
        return make_scorer(scoring or "r2", data, weight)
    explained = functools.partial(_deviance_explained, datafit)
    return RegressionScorer(explained, data.y, weight, joint=inputs.joint or not datafit.smooth)


def _deviance_explained(datafit: Any, *arrays: Any) -> np.ndarray:
    y, linear, weight = (to_host(array).astype(np.float64) for array in arrays)
    if not weight.any():
        return np.full((len(linear), 1 if datafit.couples_outputs else len(y)), np.nan)
    return deviance_explained(datafit, y, linear, weight)


def check_scoring(study: Study, scoring: Any) -> None:
    """Refuse a score that the estimator cannot have, before any time goes into fits."""
    with in_place(study, study.inputs) as (data, _):
        outer_scorer(study, study.inputs, data, scoring)


def as_models(one: Refit, data: Data) -> FoldModels:
    xp, dtype = namespace(data.weight), data.weight.dtype
    coef, intercept = (xp.asarray(array[None], dtype) for array in one[:2])
    level = intercept + coef @ data.design.shift
    return OffsetModels(PathModels(data, Path(coef, level, level, level, level)), data.offset)


def scores_of(study: Study, scorer: Scorer, data: Data, refits: Sequence[Refit]) -> np.ndarray:
    """Score each fold's model on its test rows: (folds, targets or 1)."""
    pairs = zip(refits, study.folds.test, strict=True)
    scores = [to_host(scorer(as_models(one, data), test, 1))[0] for one, test in pairs]
    return np.array(scores, np.float64)


def held_out_scores(study: Study, scoring: Any, refits: Sequence[Refit]) -> np.ndarray:
    with in_place(study, study.inputs) as (data, _):
        return scores_of(study, outer_scorer(study, study.inputs, data, scoring), data, refits)


def held_out_predictors(study: Study, refits: Sequence[Refit]) -> np.ndarray:
    """Return each row's linear predictor, (outputs, rows), as a mean over the folds that test it.

    A row that none tests gets NaN.
    """
    total, times = np.zeros((len(refits[0].coef), study.n_rows)), np.zeros(study.n_rows)
    with in_place(study, study.inputs) as (data, _):
        for one, test in zip(refits, study.folds.test, strict=True):
            rows = as_slice(np.flatnonzero(test))
            total[:, rows] += to_host(as_models(one, data).predict(rows, slice(None)))[0]
            times[rows] += 1
    return np.where(times > 0, divide(total, times), np.nan)


def target_names(y: Any, n_targets: int) -> np.ndarray | None:
    """Return the names of a frame's columns or of a series, if each has a score of its own."""
    name = getattr(y, "name", None) if not hasattr(y, "columns") else None
    names = list(getattr(y, "columns", [name] if name else []))
    return np.array(list(map(str, names)), object) if len(names) == n_targets else None
