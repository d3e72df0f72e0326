"""Nested cross-validation: how well a model predicts, with its tuning included."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxreg._estimators.banded_ridge import BandedRidgeCV
from jaxreg._estimators.fitting import without_lone_target
from jaxreg._estimators.held_out import (
    check_scoring,
    held_out_predictors,
    held_out_scores,
    target_names,
)
from jaxreg._estimators.refits import refit
from jaxreg._estimators.study import Study
from jaxreg._estimators.table import Table
from jaxreg._inputs import Inputs
from jaxreg._inputs.parameters import check_parameters
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.devices import like
from jaxreg._runtime.progress import expect, progress_bar
from jaxreg._selection.choice import mean_over_folds
from jaxreg._selection.scorers import decisions
from jaxreg._selection.scores import predicted_codes
from jaxreg._selection.scores.classification import log_probability


@dataclass(frozen=True, eq=False, repr=False)
class NestedCV(Table):
    """What `nested_cv` found on the outer folds.

    Attributes
    ----------
    scores : array of shape (folds, [targets])
        Higher is better. NaN where a fold's test rows do not define the score.
    alphas : array of shape (folds, ...)
        Each fold's `alpha_`, or the `alpha` of an estimator that is not tuned.
    predictions : array of shape (rows, [targets])
        What `predict` gives for each row, from the fold that tests it. Several such folds are
        averaged in the linear predictor. A row that no fold tests gets NaN, or the label None.
    decisions, probabilities : array of shape (rows, [classes]), or None
        The same for a classifier's `decision_function` and `predict_proba`.
    coef : array of shape (folds, [outputs], features)
    intercept : array of shape (folds, [outputs])
    feature_names, target_names : array, or None
    """

    scores: np.ndarray
    alphas: np.ndarray
    coef: Array
    intercept: Array
    feature_names: np.ndarray | None
    target_names: np.ndarray | None
    predictions: Array
    decisions: Array | None
    probabilities: Array | None
    _alphas_by_band: bool

    def _heading(self) -> str:
        n_folds = len(self.scores)
        mean = mean_over_folds(self.scores.reshape(n_folds, 1, -1)).mean()
        return f"Nested cross-validation on {n_folds} folds: mean score {mean:.4g}"

    def _columns(self) -> dict[str, np.ndarray]:
        scores = self.scores.reshape(len(self.scores), -1)
        fold, target = np.indices(scores.shape).reshape(2, -1)
        columns = {"fold": fold}
        if self.scores.ndim > 1:
            columns["target"] = target if self.target_names is None else self.target_names[target]
        if not self._alphas_by_band and self.alphas.size in (len(scores), scores.size):
            alphas = self.alphas.reshape(len(scores), -1)
            columns["alpha"] = np.broadcast_to(alphas, scores.shape).ravel()
        return columns | {"score": scores.ravel()}


def nested_cv(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    scoring: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    strata: Any = None,
) -> NestedCV:
    """Tune and fit an estimator on each outer fold, and judge it on the rows that it never saw.

    ``scores[k] = score(estimator.fit(X[train_k], y[train_k]), X[test_k], y[test_k])``. Scales,
    grids, adaptive weights and the choice of alpha are all learnt from the training rows alone.

    Parameters
    ----------
    estimator : jaxreg estimator, such as `LassoCV` or `Ridge`
        Only its parameters are used. It is neither fitted nor changed.
    X, y, sample_weight, offset, strata
        As in the estimator's `fit`. The weights also count in the scores.
    cv : int, splitter, iterable of (train, test) or array of shape (rows,), default=5
        The outer folds. A number gives consecutive blocks, stratified for a classifier.
    scoring : str or callable, optional
        A name, or ``scorer(estimator, X, y)``. By default the estimator's `score`, for each target.
    groups : array of shape (rows,), optional
        Labels for the splitter, and for the estimator's own `cv` if that uses them.

    Returns
    -------
    NestedCV
        With `scores` (folds, [targets]), `alphas`, and out-of-fold `predictions`.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import LassoCV, nested_cv
    >>> *X, noise = np.random.default_rng(0).normal(size=(6, 200))
    >>> result = nested_cv(LassoCV(), np.transpose(X), 2 * X[0] + noise)
    >>> result.alphas.shape, result.predictions.shape, float(result.scores.mean().round(1))
    ((5,), (200,), 0.8)
    """
    check_parameters(locals())
    study = Study(estimator, X, y, cv, sample_weight, offset, groups, strata)
    check_scoring(study, scoring)
    with progress_bar(estimator.progress):
        expect(len(study.folds.train))
        refits = refit(study)
    scores, inputs = held_out_scores(study, scoring, refits), study.inputs
    coef, intercept, alphas = map(np.stack, zip(*refits, strict=True))
    outputs = slice(None) if coef.shape[1] > 1 or inputs.keeps_axis else 0
    predictions, logits, probabilities = _predicted(inputs, held_out_predictors(study, refits))
    return NestedCV(
        without_lone_target(scores),
        alphas,
        like(inputs.X, inputs.reported(coef)[:, outputs]),
        like(inputs.X, intercept[:, outputs]),
        inputs.names,
        target_names(y, scores.shape[1]),
        predictions,
        logits,
        probabilities,
        _alphas_by_band=isinstance(estimator, BandedRidgeCV),
    )


@np.errstate(invalid="ignore")  # Rows that no fold tests are NaN.
def _predicted(inputs: Inputs, linear: np.ndarray) -> tuple[Array, Array | None, Array | None]:
    """Return the predictions, and a classifier's decisions and any probabilities."""

    def reported(values: Array) -> Array:
        values = np.asarray(values).T
        return like(inputs.X, values if inputs.multi_task else without_lone_target(values))

    datafit, tested = inputs.datafit, ~np.isnan(linear[0])
    with jax.enable_x64(True):  # A user's link is written in JAX.
        if inputs.classes is None:
            return reported(linear if datafit.couples_rows else datafit.mean(linear)), None, None
        logits = np.asarray(decisions(datafit, linear))
    if np.ndim(inputs.codes) != 1 and len(linear) > 1 and not datafit.couples_outputs:
        labels, logs = (logits.T > 0).astype(int), -np.logaddexp(0, -logits)
    else:
        labels, logs = inputs.classes[predicted_codes(logits)], log_probability(logits)
    if not tested.all():
        labels = labels.astype(object)
        labels[~tested] = None
    return labels, reported(logits), reported(np.exp(logs)) if datafit.classifies else None
