"""The estimator of a study, refitted on every outer fold.

A batch is used where it gives the model that `fit` would, and `fit` itself everywhere else.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.fitting import Posed, report_convergence
from jaxreg._estimators.ridge import RidgeModel
from jaxreg._estimators.study import Study
from jaxreg._estimators.subclasses import overrides
from jaxreg._estimators.tuning import Tuned, report_missing_classes
from jaxreg._inputs import Inputs
from jaxreg._inputs.placing import placed
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import Problem
from jaxreg._runtime.progress import counted_as
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.folds import Folds
from jaxreg._selection.nested import Training, Tuning, tune_each
from jaxreg._selection.resampling import resampled_models
from jaxreg._selection.search import check_training_weight


class Refit(NamedTuple):
    """The model of one outer fold."""

    coef: np.ndarray  # (outputs, features)
    intercept: np.ndarray  # (outputs,)
    alpha: Any = None  # as `alpha_`, or as it was given

    @classmethod
    def of(cls, coef: Any, intercept: Any, alpha: Any) -> Refit:
        coef = np.atleast_2d(to_host(coef))
        return cls(coef, np.broadcast_to(to_host(intercept), len(coef)), np.squeeze(alpha))


def refit(study: Study) -> list[Refit]:
    """Fit each outer fold."""
    trains, estimator = study.folds.train, study.estimator
    refits: Sequence[Refit | None] = [None] * len(trains)
    # Balanced class weights are learnt from each training set, and a batch has one set of weights.
    if can_batch(study) and getattr(estimator, "class_weight", None) != "balanced":
        report_missing_classes(study.inputs, study.folds)
        if study.posed is not None:
            refits = at_one_alpha(study, study.posed, trains)
        elif study.inner is not None and not isinstance(estimator, RidgeModel):
            refits = tuned_together(estimator, study.inputs, list(trains), study.inner)
    pairs = enumerate(zip(refits, trains, strict=True))
    return [one or by_fit(study, fold, train) for fold, (one, train) in pairs]


def can_batch(study: Study) -> bool:
    """Tell whether `fit` solves the posed problem, or searches a grid and refits, and no more."""
    estimator, posed = study.estimator, study.posed
    if overrides(estimator, "fit") or not getattr(estimator, "refit", True):
        return False
    if posed is None:
        return isinstance(estimator, Tuned)
    if not (encoding := posed.inputs.encoding) or not encoding.references:
        return True
    # A training set that lacks a reference level must choose another.
    references = study.inputs.X[:, ~encoding.has_coefficient]
    return all(((study.weight * train) @ references).all() for train in study.folds.train)


def by_fit(study: Study, fold: int, train: np.ndarray) -> Refit:
    """Call the estimator's own `fit`."""
    X, y, inner = study.X, study.y, study.inner and study.inner[fold]
    per_row = {"sample_weight": study.sample_weight, "offset": study.offset, "strata": study.strata}
    per_row = {name: values for name, values in per_row.items() if values is not None}
    if overrides(study.estimator, "fit"):  # A user's code may learn from rows of weight zero.
        rows = np.repeat(np.arange(study.n_rows), train)
        X, y, inner = study.X_at(rows), study.outcomes[rows], inner and inner.at(rows)
        per_row = {name: np.asarray(values)[rows] for name, values in per_row.items()}
    else:
        per_row["sample_weight"] = study.weight * train
    with counted_as(1):
        model = study.variant(**({"cv": inner} if inner else {})).fit(X, y, **per_row)
    if study.classes is not None and len(model.classes_) < len(study.inputs.classes):
        raise ValueError(
            f"Fold {fold} of cv trains on only the classes {model.classes_.tolist()}. Use "
            "stratified or fewer folds."
        )
    alpha = model.alpha_ if study.posed is None else study.posed.grid.alphas
    if getattr(model, "use_legacy_attributes", False) is True:
        alpha = alpha[0]
    names = getattr(model, "coef_names_", None)
    return _on_all_levels(Refit.of(model.coef_, model.intercept_, alpha), names, study.inputs)


def _on_all_levels(one: Refit, names: np.ndarray | None, inputs: Inputs) -> Refit:
    """Give a coefficient of zero to the levels that a fit took as references, or never saw."""
    if one.coef.shape[1] == inputs.X.shape[1]:
        return one
    coef = np.zeros((len(one.coef), inputs.X.shape[1]))
    coef[:, np.isin(np.asarray(inputs.names, str), np.asarray(names, str))] = one.coef
    return one._replace(coef=coef)


def at_one_alpha(study: Study, posed: Posed, trains: Any, n_copies: int = 1) -> list[Refit]:
    """Fit one penalty on all these training sets, (sets, rows). y may hold `n_copies` samples."""
    kind, inputs, grid = posed
    parameters, n_models = study.estimator._parameters(), len(trains) * n_copies
    scope = placed(inputs, parameters, iterative=kind is PathProblem)
    with counted_as(n_models), scope as (data, options):
        models = resampled_models(kind, data, trains, grid, options)
        report_convergence(np.where(models.converged, 0, models.gap).max(), options, "A refit")
    return [
        _on_all_levels(Refit.of(*model, grid.alphas), inputs.names, study.inputs)
        for model in zip(models.coef, models.intercept, strict=True)
    ]


def within(inputs: Inputs, train: np.ndarray) -> Inputs:
    """Weigh the rows by their counts in a training set."""
    weight, test_weight = (
        train * (1.0 if one is None else one) for one in (inputs.weight, inputs.test_weight)
    )
    return inputs._replace(weight=weight, test_weight=test_weight)


def tuned_together(
    estimator: Any, inputs: Inputs, trains: Sequence[np.ndarray], inner: Sequence[Folds]
) -> list[Refit | None]:
    """Tune on all these training sets at once. None marks one that is left to `fit`."""
    scoring = estimator._scoring(inputs, inner[0])

    def training(data: Data, train: np.ndarray, folds: Folds) -> Training:
        own, data = within(inputs, train), data._replace(weight=data.weight * train)
        check_training_weight(data, folds.train)
        return Training(train, folds, estimator._scorer(own, data, scoring))

    def is_final(problem: Problem, grid: Grid, mean: np.ndarray) -> bool:
        return not (extends and estimator._extension(scoring, problem).is_wanted(grid, mean))

    refits: list[Refit | None] = []
    with placed(inputs, estimator._parameters()) as (data, options):
        too_few = estimator.rule == "1se" and min(len(folds.train) for folds in inner) < 2
        if too_few or not options.settings.host_arrays:
            return [None] * len(trains)
        _, make_grid, size, _, extends = estimator._candidates(data)
        tuning = Tuning(make_grid, size, estimator.alpha_per_target, estimator.rule, is_final)
        trainings = [training(data, *pair) for pair in zip(trains, inner, strict=True)]
        for one in tune_each(data, trainings, tuning, options):
            if one is not None:
                report_convergence(one.unmet_gap, options, "A refit")
            refits.append(one and Refit.of(one.model.coef, one.model.intercept, one.alphas))
    return refits
