"""What the cross-validated estimators share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.callable_scorer import CallableScorer
from jaxreg._estimators.fitting import report_convergence, without_lone_target
from jaxreg._estimators.linear import LinearModel
from jaxreg._inputs import Inputs
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import Problem
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.devices import like
from jaxreg._selection.folds import Folds
from jaxreg._selection.scorers import Scorer, make_scorer
from jaxreg._selection.search import Search, out_of_fold, search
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
    _unset_scoring: ClassVar[tuple[Any, ...]] = (None,)

    def _scorer(
        self, inputs: Inputs, data: Data, default: str | None = None, pooled: bool = False
    ) -> Scorer:
        """Return the scorer that `scoring` asks for. `pooled` is for leave-one-out."""
        weight = np.ones(len(inputs.y)) if inputs.test_weight is None else inputs.test_weight
        scoring = default if self.scoring in self._unset_scoring else self.scoring
        if callable(scoring):
            return CallableScorer(self, inputs, data, weight, pooled)
        weight = namespace(data.weight).asarray(weight, data.weight.dtype)
        by_error = pooled and self.scoring is None
        return make_scorer(scoring, data, weight, None if by_error else inputs.codes)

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
            coef = inputs.reported(result.first_models(0).path().dense(len(shift)))
            shape = (*candidates, *attributes["coef_"].shape)
            attributes["coef_path_"] = like(inputs.X, coef.reshape(shape))
        if self.store_cv_predictions:
            linear = out_of_fold(result, folds)
            predicted = (
                linear if data.datafit.classifies else np.asarray(data.datafit.mean(linear))
            ).T
            predicted = predicted if inputs.multi_task else without_lone_target(predicted)
            attributes["cv_predictions_"] = like(inputs.X, predicted)
        return attributes


def report_missing_classes(inputs: Inputs, folds: Folds) -> None:
    """Warn of the classes that some fold never trains on."""
    if inputs.codes is None or inputs.multilabel:
        return
    weight = 1 if inputs.weight is None else inputs.weight
    totals = np.array([np.bincount(inputs.codes, train * weight) for train in folds.train])
    if (missing := (totals == 0).any(axis=0) & totals.any(axis=0)).any():
        warn(
            f"Some folds have no training row of the classes {inputs.classes[missing].tolist()}, "
            "and so never predict them. Use stratified or fewer folds."
        )
