"""What the cross-validated estimators share."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg._arrays import Array, namespace
from jaxreg._devices import like
from jaxreg._estimators.fitting import Inputs, one_or_many, report_convergence
from jaxreg._estimators.linear import LinearModel
from jaxreg._estimators.path_functions import is_count
from jaxreg._paths.grid import Grid
from jaxreg._paths.problem import FoldModels, Problem
from jaxreg._paths.result import Options
from jaxreg._problem.design import Data
from jaxreg._selection.folds import Folds
from jaxreg._selection.scorers import ClassificationScorer, RegressionScorer, Scorer
from jaxreg._selection.scores import CLASSIFICATION_SCORES, lookup_score
from jaxreg._selection.search import Search, out_of_fold, search
from jaxreg._sharding import relabelled, to_host
from jaxreg.exceptions import warn


@dataclass(repr=False, eq=False, kw_only=True)
class Tuned(LinearModel):
    """An estimator that chooses its penalty by cross-validation."""

    rule: str = "min"
    scoring: Any = None
    store_path: bool = False
    store_cv_predictions: bool = False

    alpha_per_target = False
    _keeps_fold_models = False

    @staticmethod
    def _inverse_link(linear: Array) -> Array:
        """Turn the linear predictor into what `predict` or `decision_function` returns."""
        return linear

    def _scorer(self, inputs: Inputs, data: Data, default: str, pooled: bool = False) -> Scorer:
        """Return the scorer that `scoring` asks for. `pooled` is for leave-one-out."""
        weight = np.ones(len(inputs.y)) if inputs.test_weight is None else inputs.test_weight
        scoring = default if self.scoring is None else self.scoring
        if callable(scoring):
            return CallableScorer(self, inputs, data, weight, pooled)
        weight = namespace(data.weight).asarray(weight, data.weight.dtype)
        if inputs.classes is not None and not (pooled and self.scoring is None):
            score = lookup_score(scoring, CLASSIFICATION_SCORES, len(inputs.classes))
            return ClassificationScorer(score, inputs.codes, weight)
        link = None if self._inverse_link is Tuned._inverse_link else self._inverse_link
        return RegressionScorer(scoring, data.y, weight, link)

    def _search(
        self,
        kind: type[Problem],
        data: Data,
        folds: Folds,
        make_grid: Callable[[Problem], Grid],
        scorer: Scorer,
        options: Options,
        n_candidates: int,
    ) -> Search:
        result = search(
            kind,
            data,
            folds,
            make_grid,
            scorer,
            options,
            n_candidates=n_candidates,
            per_target=self.alpha_per_target,
            rule=self.rule,
            keep_models=self.store_cv_predictions or self._keeps_fold_models,
        )
        if not np.all(np.asarray(result.best_score) > -np.inf):
            raise ValueError(
                "The score is undefined on every fold, as R² is on one row and ROC AUC on one "
                "class. Change `scoring`, or pass a `cv` with larger test sets."
            )
        report_convergence(result.unmet_gap, options, "A fit on a fold")
        report_convergence(result.model.unmet_gap(), options)
        return result

    def _tuned_attributes(
        self, inputs: Inputs, data: Data, folds: Folds, result: Search
    ) -> dict[str, Any]:
        """Return the refitted model, `cv_scores_`, and what was asked to be stored."""
        _, n_ratios, n_alphas = result.grid.alphas.shape
        candidates = (n_ratios, n_alphas) if n_ratios > 1 else (n_alphas,)
        shift = data.design.shift
        attributes = inputs.attributes(result.model.solution(shift), data.fit_intercept)
        scores = np.asarray(result.scores, np.float64)
        targets = scores.shape[2:] if scores.shape[2] > 1 else ()
        attributes["cv_scores_"] = scores.reshape(len(scores), *candidates, *targets)
        if self.store_path:
            coef = result.first_models(0).path().dense(len(shift))
            shape = (*candidates, *attributes["coef_"].shape)
            attributes["coef_path_"] = like(inputs.X, coef.reshape(shape))
        if self.store_cv_predictions:
            predicted = self._inverse_link(out_of_fold(result, folds)).T
            attributes["cv_predictions_"] = like(inputs.X, _without_lone_target(predicted))
        return attributes


def report_missing_classes(inputs: Inputs, folds: Folds) -> None:
    """Warn of the classes that some fold never trains on."""
    if inputs.classes is None or inputs.multilabel:
        return
    weight = 1 if inputs.weight is None else inputs.weight
    totals = np.array([np.bincount(inputs.codes, train * weight) for train in folds.train])
    if (missing := (totals == 0).any(axis=0) & totals.any(axis=0)).any():
        warn(
            f"Some folds have no training row of the classes {inputs.classes[missing].tolist()}, "
            "and so never predict them. Use stratified or fewer folds."
        )


def chosen_penalty(result: Search, alphas: Any) -> dict[str, Any]:
    """Return the grid and the choice as attributes, given the `alphas` parameter."""
    chosen, grid = result.grid.pick(np.asarray(result.best)), result.grid.alphas[0]
    return {
        "alpha_": one_or_many(chosen.alphas.ravel()),
        "l1_ratio_": one_or_many(chosen.l1_ratios.ravel()),
        "alphas_": np.array(grid if len(grid) > 1 and is_count(alphas) else grid[0]),
        "n_iter_": one_or_many(result.model.n_iter),
    }


def _without_lone_target(array: Array) -> Array:
    return array[:, 0] if array.shape[1] == 1 else array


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
        self, estimator: Tuned, inputs: Inputs, data: Data, weight: np.ndarray, pooled: bool
    ) -> None:
        self.estimator, self.inputs, self.data = estimator, inputs, data
        self.weight, self.pooled = weight, pooled
        labels = inputs.y if inputs.classes is None else inputs.classes[inputs.codes]
        self.y = np.asarray(labels)
        given = {"sample_weight": inputs.test_weight, "offset": inputs.offset}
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

        X, y = relabelled(self.inputs.X)[rows], self.y[rows].reshape(len(rows), -1)
        fitted: Any = models.predict(rows, slice(None)) if self.pooled else models.path()
        scores = np.empty((n_candidates, len(columns)))
        for candidate, column in np.ndindex(scores.shape):
            targets = columns[column]
            if self.pooled:
                X = to_host(fitted[candidate, targets].T)
                coef, intercept = np.eye(X.shape[1]), np.zeros(X.shape[1])
            else:
                coef, intercept, *_ = fitted.take(candidate, targets).solution(
                    self.data.design.shift
                )
            model = self._estimator_with(np.asarray(coef), np.asarray(intercept))
            truth = _without_lone_target(y[:, targets])
            scores[candidate, column] = self.estimator.scoring(model, X, truth, **extra)
        return scores

    def _estimator_with(self, coef: np.ndarray, intercept: np.ndarray) -> LinearModel:
        if self.inputs.classes is None and len(coef) == 1:
            coef, intercept = coef[0], intercept[0]
        return copy.copy(self.estimator)._commit(
            coef_=coef,
            intercept_=intercept,
            n_features_in_=coef.shape[-1],
            classes_=self.inputs.classes,
            multilabel_=self.inputs.multilabel or None,
        )
