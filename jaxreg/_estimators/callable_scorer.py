"""Scoring by a user's function, which needs an estimator for each candidate."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.fitting import without_lone_target
from jaxreg._estimators.linear import LinearModel
from jaxreg._inputs import Inputs
from jaxreg._problems.problem import FoldModels
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.sharding import relabelled, to_host
from jaxreg._runtime.triplets import known_as_scipy


def _takes(scorer: Callable[..., float], name: str) -> bool:
    # scikit-learn's scorers accept any keyword, but never hand one on to `predict`.
    if type(scorer).__module__.startswith("sklearn."):
        return name == "sample_weight"
    parameters = inspect.signature(scorer).parameters.values()
    return any(one.name == name or one.kind is one.VAR_KEYWORD for one in parameters)


class CallableScorer:
    """Calls a user's `scorer(estimator, X, y)` once for each candidate.

    Leave-one-out has a model for each row, so there the estimator is the identity and X holds the
    left-out predictions.
    """

    def __init__(
        self, estimator: Any, inputs: Inputs, data: Data, weight: np.ndarray, pooled: bool
    ) -> None:
        self.estimator, self.inputs, self.data = estimator, inputs, data
        self.weight, self.pooled = weight, pooled
        labels = inputs.y if inputs.codes is None else inputs.classes[inputs.codes]
        self.X = inputs.X if inputs.offset_column is None else inputs.X_with_offset
        self.y = np.asarray(labels if inputs.outcomes is None else inputs.outcomes)
        given = {"sample_weight": inputs.test_weight, "offset": inputs.offset}
        if inputs.offset_column is not None and not _takes(estimator.scoring, "offset"):
            del given["offset"]  # It arrives in X.
        self.per_row = {name: values for name, values in given.items() if values is not None}
        for name in self.per_row:
            if not _takes(estimator.scoring, name):
                raise ValueError(
                    f"{name} was given, but the scoring callable cannot take it. Pass a function "
                    f"`scorer(estimator, X, y, {name})`, or the name of a score."
                )

    def __call__(self, models: FoldModels, test: Array, n_candidates: int) -> Array:
        rows = np.repeat(np.arange(len(test)), test * (self.weight > 0))
        extra = {name: values[rows] for name, values in self.per_row.items()}
        n_targets = len(self.data.y)
        columns = [slice(None)]
        if self.estimator.alpha_per_target:
            columns = [slice(target, target + 1) for target in range(n_targets)]
        if not len(rows):
            return np.full((n_candidates, len(columns)), np.nan)

        X, y = relabelled(known_as_scipy(self.X))[rows], self.y[rows].reshape(len(rows), -1)
        fitted: Any = models.predict(rows, slice(None)) if self.pooled else models.path()
        scores = np.empty((n_candidates, len(columns)))
        for candidate, column in np.ndindex(scores.shape):
            targets = columns[column]
            if self.pooled:
                X = to_host(fitted[candidate, targets].T)
                if "offset" in extra:  # The scorer adds it.
                    X = X - extra["offset"].reshape(len(X), -1)
                coef, intercept = np.eye(X.shape[1]), np.zeros(X.shape[1])
            else:
                coef, intercept, *_ = fitted.take(candidate, targets).solution(
                    self.data.design.shift
                )
            model = self._estimator_with(np.asarray(coef), np.asarray(intercept))
            truth = without_lone_target(y[:, targets] if y.shape[1] > 1 else y)
            scores[candidate, column] = self.estimator.scoring(model, X, truth, **extra)
        return scores

    def _estimator_with(self, coef: np.ndarray, intercept: np.ndarray) -> LinearModel:
        if self.inputs.classes is None and len(coef) == 1:
            coef, intercept = coef[0], intercept[0]
        inputs = self.inputs
        if self.pooled:  # Its X has no column for the offset.
            inputs = inputs._replace(offset=self.per_row.get("offset"), offset_column=None)
        return copy.copy(self.estimator)._commit(
            coef_=inputs.reported(coef),
            intercept_=intercept,
            n_features_in_=coef.shape[-1],
            classes_=self.inputs.classes,
            multilabel_=self.inputs.multilabel or None,
            **inputs.offset_attributes,
        )
