"""What the cross-validated estimators share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.callable_scorer import CallableScorer
from jaxreg._estimators.fitting import one_or_many, report_convergence, without_lone_target
from jaxreg._estimators.linear import LinearModel
from jaxreg._inputs import Inputs
from jaxreg._path.grid import Grid
from jaxreg._path.problem import Problem
from jaxreg._path.result import Options
from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.devices import like
from jaxreg._selection.folds import Folds
from jaxreg._selection.grids import is_count
from jaxreg._selection.scorers import ClassificationScorer, RegressionScorer, Scorer
from jaxreg._selection.scores import CLASSIFICATION_SCORES, lookup_score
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

    @staticmethod
    def _inverse_link(linear: Array) -> Array:
        """Turn the linear predictor into what `predict` or `decision_function` returns."""
        return linear

    def _scorer(self, inputs: Inputs, data: Data, default: str, pooled: bool = False) -> Scorer:
        """Return the scorer that `scoring` asks for. `pooled` is for leave-one-out."""
        weight = np.ones(len(inputs.y)) if inputs.test_weight is None else inputs.test_weight
        scoring = default if self.scoring in self._unset_scoring else self.scoring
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
            coef = inputs.reported(result.first_models(0).path().dense(len(shift)))
            shape = (*candidates, *attributes["coef_"].shape)
            attributes["coef_path_"] = like(inputs.X, coef.reshape(shape))
        if self.store_cv_predictions:
            predicted = self._inverse_link(out_of_fold(result, folds)).T
            predicted = predicted if inputs.multi_task else without_lone_target(predicted)
            attributes["cv_predictions_"] = like(inputs.X, predicted)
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
    chosen, grid = result.grid.pick(np.asarray(result.best)), result.grid.alphas
    grid = grid if grid.shape[1] > 1 and is_count(alphas) else grid[:, 0]
    return {
        "alpha_": one_or_many(chosen.alphas.ravel()),
        "l1_ratio_": one_or_many(chosen.l1_ratios.ravel()),
        "alphas_": np.array(grid if len(grid) > 1 else grid[0]),
        "n_iter_": one_or_many(result.model.n_iter),
    }
