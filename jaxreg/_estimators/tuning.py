"""What the cross-validated estimators share."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.callable_scorer import CallableScorer
from jaxreg._estimators.fitted_grid import read_tuning
from jaxreg._estimators.fitting import one_or_many, report_convergence, without_lone_target
from jaxreg._estimators.linear import LinearModel
from jaxreg._estimators.stored_path import attributes_at
from jaxreg._inputs import Inputs
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import Problem, ScoredByRow
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import divide, namespace
from jaxreg._runtime.devices import like
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.choice import mean_over_folds
from jaxreg._selection.criteria.information import INFORMATION_CRITERIA, InformationScorer
from jaxreg._selection.criteria.problem import FinishedPathProblem, OnePathProblem, unless_crowded
from jaxreg._selection.extension import Extension, best_on_edge
from jaxreg._selection.folds import Folds, leave_one_out_folds, make_folds
from jaxreg._selection.grids import penalised_variances
from jaxreg._selection.scorers import Scorer, make_scorer
from jaxreg._selection.search import Search, out_of_fold, search
from jaxreg.datafits import Datafit
from jaxreg.exceptions import GridEdgeWarning, warn

UNDEFINED_SCORE = (
    "The score is undefined on every fold, as R² is on one row and ROC AUC on one class. Change "
    "`scoring`, or pass a `cv` with larger test sets."
)
# In a shorter grid, an edge that is best does not say that the optimum lies beyond it.
_SHORTEST_EXTENDED = 5
# A gain is not worth another search below this share of what the score lacks of a perfect one.
_NEGLIGIBLE = 1e-3
# Separable classes and noiseless targets gain without end. So a gain must also exceed a share of
# what the null model lacks.
_LEAST_FOR_CLASSES, _LEAST_FOR_NUMBERS = 1e-4, 1e-11


class Candidates(NamedTuple):
    """The grid that an estimator's parameters ask for."""

    kind: type[Problem]
    make_grid: Callable[[Problem], Grid]
    size: int
    given: bool  # whether the user spelled its values out
    extends: bool  # whether it reaches further while its edge is best


@dataclass(repr=False, eq=False, kw_only=True)
class Tuned(LinearModel):
    """An estimator that chooses its penalty by cross-validation."""

    cv: Any = None
    criterion: str | None = None
    rule: str = "min"
    scoring: Any = None
    store_path: bool = False
    store_cv_predictions: bool = False

    alpha_per_target = False
    _keeps_fold_models = _keeps_errors = False
    _unset_scoring: ClassVar[tuple[Any, ...]] = (None,)

    @property
    def _leaves_one_out(self) -> bool:
        """Whether one fold holds a model for each row."""
        return self.criterion is not None

    @property
    def _by_information(self) -> bool:
        return self.criterion in INFORMATION_CRITERIA

    @property
    def _path_kind(self) -> type[PathProblem]:
        if self.criterion is None:
            return PathProblem
        return FinishedPathProblem if self._by_information else OnePathProblem

    def _scoring(self, inputs: Inputs, folds: Folds) -> Any:
        """Return the name of the score that chooses, or the user's callable."""
        if self._by_information:
            return self.criterion
        unset = self.scoring in self._unset_scoring
        return inputs.datafit.default_scoring if unset else self.scoring

    def _scorer(self, inputs: Inputs, data: Data, scoring: Any) -> Scorer:
        weight = np.ones(len(inputs.y)) if inputs.test_weight is None else inputs.test_weight
        if callable(scoring):
            return CallableScorer(self, inputs, data, weight, self._leaves_one_out)
        weight = namespace(data.weight).asarray(weight, data.weight.dtype)
        # A ridge classifier's leave-one-out error is that of its signs.
        by_error = self.scoring is None and scoring == "neg_mean_squared_error"
        return make_scorer(scoring, data, weight, None if by_error else inputs.codes)

    def _folds(self, inputs: Inputs, X: Any, y: Any, groups: Any) -> Folds:
        if self.criterion is not None:
            self._check_criterion(inputs.datafit, groups)
            scoring = None if self.scoring in self._unset_scoring else self.scoring
            return leave_one_out_folds(len(inputs.y), inputs.weight, self.rule, scoring)
        stratify = None if inputs.multilabel else inputs.codes
        return make_folds(self.cv, len(inputs.y), X=X, y=y, groups=groups, stratify=stratify)

    def _check_criterion(self, datafit: Datafit, groups: Any) -> None:
        """Refuse what needs folds, or predictions that are held out."""
        given = {
            "cv": self.cv is not None,
            "groups": groups is not None,
            "refit=False": not getattr(self, "refit", True),
            "rule='1se'": self.rule == "1se" and (self._by_information or datafit.couples_rows),
        }
        if self._by_information:
            given["scoring"] = self.scoring not in self._unset_scoring
            for name in ("store_cv_predictions", "store_cv_results"):
                given[name] = getattr(self, name, False)
        if refused := [name for name, is_given in given.items() if is_given]:
            raise ValueError(
                f"criterion={self.criterion!r} fits no folds, so it cannot be combined with "
                f"{' and '.join(refused)}. Leave one of them out."
            )

    def _candidates(self, data: Data) -> Candidates:
        raise NotImplementedError

    def _extension(self, scoring: Any, problem: Problem) -> Extension:
        negligible = functools.partial(_negligible_gain, scoring, problem.data.datafit)
        # Ridge's grid starts at the null model.
        may_rise = isinstance(problem, PathProblem)
        weight = to_host(problem.data.weight)
        return Extension(negligible, may_rise, penalised_variances(problem), weight)

    def _search(
        self,
        inputs: Inputs,
        data: Data,
        options: Options,
        folds: Folds,
        scorer: Scorer | None = None,
    ) -> Search:
        candidates, scoring = self._candidates(data), self._scoring(inputs, folds)
        if self._by_information:
            scorer = InformationScorer(scoring, data, options)
        scorer, by_error = scorer or self._scorer(inputs, data, scoring), None
        if candidates.kind is OnePathProblem:
            scorer = functools.partial(unless_crowded, scorer)
        if self._keeps_errors and data.datafit.is_quadratic and self.criterion is None:
            by_error = scorer if self.scoring is None else make_scorer(None, data, data.weight)

        def search_on(make_grid: Callable[[Problem], Grid], tol: float = np.inf) -> Search:
            return search(
                candidates.kind,
                data,
                folds,
                make_grid,
                scorer,
                options._replace(tol=min(options.tol, tol)),
                n_candidates=candidates.size,
                per_target=self.alpha_per_target,
                rule=self.rule,
                keep_models=self.store_cv_predictions or self._keeps_fold_models,
                by_error=by_error,
            )

        result = search_on(candidates.make_grid)
        if not np.all(np.asarray(result.best_score) > -np.inf):
            raise ValueError(
                f"criterion={self.criterion!r} is undefined at every alpha. Pass larger alphas."
                if self.criterion
                else UNDEFINED_SCORE
            )
        if candidates.extends and result.grid.alphas.shape[2] >= _SHORTEST_EXTENDED:
            extension = self._extension(scoring, result.problem)
            result, unfinished = extension.apply(
                result, lambda grid, tol: search_on(lambda _: grid, tol)
            )
            _report_edge(unfinished, "at an end of the automatic grid, even once that is extended")
        else:
            smallest, largest = best_on_edge(result)
            _report_edge(smallest, "the smallest of the grid")
            _report_edge(largest & candidates.given, "the largest of the grid")
        report_convergence(result.unmet_gap, options, "A fit on a fold")
        report_convergence(result.model.unmet_gap(), options)
        return result

    def _missing_from_format_1(self) -> dict[str, Any]:
        missing = super()._missing_from_format_1()
        if "best_score_" in vars(self):
            return missing
        tuning = read_tuning(self)
        mean = mean_over_folds(tuning.at_best(vars(self)["cv_scores_"])[:, None])[0]
        return missing | {
            "best_score_": one_or_many(mean if len(tuning.chosen) > 1 else mean.mean())
        }

    def at_alpha(self, alpha: Any) -> Self:
        """Return the model at any alpha of the stored path, to predict with or to read.

        As in glmnet, the coefficients are interpolated linearly between the two nearest alphas,
        at the chosen `l1_ratio`. It needs ``store_path=True``.

        Parameters
        ----------
        alpha : float, or array of shape (targets,) with `alpha_per_target`

        Returns
        -------
        estimator
            A copy with that alpha's `coef_` and `intercept_`, and without the choice's scores.
        """
        self._check_fitted()
        return copy.copy(self)._commit(**attributes_at(self, alpha))

    def _report(self, inputs: Inputs, folds: Folds, result: Search) -> dict[str, Any]:
        """Return what `summary` says beyond the attributes."""
        scoring, problem = self._scoring(inputs, folds), result.problem
        report: dict[str, Any] = {
            "scoring": scoring if isinstance(scoring, str) else None,
            "criterion": self.criterion,
            "converged": bool(result.model.converged.all() and result.unmet_gap == 0),
        }
        # Rows stand in for folds only under the loss itself. Several targets would be scored anew.
        by_loss = self.scoring is None and scoring == inputs.datafit.default_scoring
        one_mean = len(problem.data.y) == problem.data.n_outputs and not inputs.datafit.couples_rows
        if isinstance(problem, ScoredByRow) and by_loss and one_mean:
            chosen = slice(int(result.best[0]), int(result.best[0]) + 1)
            if isinstance(problem, OnePathProblem):  # Each alpha would cost a pass over the rows.
                error = problem.models.standard_error(False, chosen).item()
            else:
                error = to_host(problem.standard_error(False))[chosen].item()
            report["relative_error"] = float(divide(error, abs(to_host(result.best_score)[0])))
        return report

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
        scores = scores.reshape(len(scores), *candidates, *targets)
        if self.criterion is None:
            attributes["cv_scores_"] = scores
        else:  # The outputs of one model have one value.
            together = targets and (inputs.joint or inputs.classes is not None)
            attributes["criterion_path_"] = -(scores[0].mean(axis=-1) if together else scores[0])
        attributes["best_score_"] = one_or_many(np.asarray(result.best_score, np.float64))
        attributes["_report_"] = self._report(inputs, folds, result)
        if self.store_path:
            path = result.first_models(0).path().solution(shift)
            shape = (*candidates, *attributes["coef_"].shape)
            attributes["coef_path_"] = like(inputs.X, inputs.reported(path.coef).reshape(shape))
            attributes["intercept_path_"] = like(inputs.X, path.intercept.reshape(shape[:-1]))
        if self.store_cv_predictions:
            linear = out_of_fold(result, folds)
            predicted = (
                linear if data.datafit.classifies else np.asarray(data.datafit.mean(linear))
            ).T
            predicted = predicted if inputs.multi_task else without_lone_target(predicted)
            attributes["cv_predictions_"] = like(inputs.X, predicted)
        return attributes


def _negligible_gain(
    scoring: Any, datafit: Datafit, best: np.ndarray, null: np.ndarray
) -> np.ndarray:
    least = _LEAST_FOR_CLASSES if datafit.classifies else _LEAST_FOR_NUMBERS
    if scoring in INFORMATION_CRITERIA:  # One unit is less than a parameter costs.
        return 1 + least * abs(best - null)
    # Losses are perfect at 0, and the other scores at 1. A callable's sign tells which it is.
    perfect = best > 0 if callable(scoring) else not scoring.startswith("neg_")
    return _NEGLIGIBLE * abs(perfect - best) + least * abs(perfect - null)


def _report_edge(on_edge: np.ndarray, where: str) -> None:
    if on_edge.any():
        whose = f" of {on_edge.sum()} of the {len(on_edge)} targets" if len(on_edge) > 1 else ""
        warn(
            f"The best alpha{whose} is {where}, so a better one may lie beyond it. Give `alphas` "
            "a wider range. Left at its default, a grid follows the data.",
            GridEdgeWarning,
        )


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
