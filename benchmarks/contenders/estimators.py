"""The calls that are spelled alike in every library with scikit-learn's interface."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from io import BytesIO
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.problem import N_FOLDS, Fit, Problem

# High enough that a peer stops at its tolerance.
MAX_ITER = 100_000


def call(library: ModuleType, problem: Problem, **options: Any) -> Callable[[], Fit]:
    """Return the call to time. `options` go to the estimator or the path function."""
    X, y = problem.X, problem.y
    if problem.task == "startup":
        return _new_process(library, problem)
    if problem.task == "path":
        return lambda: _path(library, problem, options)
    if problem.task == "predict":
        model = build(library, problem, **options).fit(X, y)
        return lambda: read(model, problem)._replace(output=model.predict(X))
    if problem.task == "score":
        model = build(library, problem, **options).fit(X, y)
        return lambda: read(model, problem)._replace(output=model.score(X, y))
    return lambda: read(build(library, problem, **options).fit(X, y), problem)


def build(library: ModuleType, problem: Problem, **options: Any) -> Any:
    """Return the unfitted estimator that solves `problem`."""
    alphas, l1_ratios = problem.alphas[0], problem.l1_ratios
    options = problem.options | options
    match problem.model, problem.task:
        case "elastic_net", "cv" if l1_ratios == [1.0]:
            return library.LassoCV(alphas=alphas, cv=N_FOLDS, **options)
        case "elastic_net", "cv":
            # Only an automatic grid can differ between l1_ratios. It equals problem.alphas.
            options = {"alphas": len(alphas), "eps": problem.eps} | options
            return library.ElasticNetCV(l1_ratio=l1_ratios, cv=N_FOLDS, **options)
        case "elastic_net", _ if l1_ratios == [1.0]:
            return library.Lasso(alpha=alphas[0], **options)
        case "elastic_net", _:
            return library.ElasticNet(alpha=alphas[0], l1_ratio=l1_ratios[0], **options)
        case "multi_task", "cv" if l1_ratios == [1.0]:
            return library.MultiTaskLassoCV(alphas=alphas, cv=N_FOLDS, **options)
        case "multi_task", "cv":
            options = {"alphas": alphas, "l1_ratio": l1_ratios[0]} | options
            return library.MultiTaskElasticNetCV(cv=N_FOLDS, **options)
        case "multi_task", _ if l1_ratios == [1.0]:
            return library.MultiTaskLasso(alpha=alphas[0], **options)
        case "multi_task", _:
            return library.MultiTaskElasticNet(alpha=alphas[0], l1_ratio=l1_ratios[0], **options)
        case "group_lasso", "cv":
            groups = problem.feature_groups
            return library.GroupLassoCV(feature_groups=groups, alphas=alphas, cv=N_FOLDS, **options)
        case "group_lasso", _:
            groups = problem.feature_groups
            return library.GroupLasso(feature_groups=groups, alpha=alphas[0], **options)
        case "general", _:
            (loss, *numbers), (penalty, *others) = problem.loss, problem.penalty
            labels = [problem.feature_groups] if problem.group_sizes else []
            return library.GeneralizedLinearEstimatorCV(
                getattr(library.datafits, loss)(*numbers),
                getattr(library.penalties, penalty)(*labels, *others),
                alphas=alphas,
                cv=problem.folds(),
                **options,
            )
        case "banded_ridge", _:
            groups = problem.feature_groups
            return library.BandedRidgeCV(feature_groups=groups, cv=N_FOLDS, **options)
        case "ridge_classifier", "leave_one_out":
            return library.RidgeClassifierCV(alphas=alphas, **options)
        case "ridge_classifier", _:
            return library.RidgeClassifier(alpha=alphas[0], **options)
        case "ridge", "cv" | "leave_one_out":
            cv = N_FOLDS if problem.task == "cv" else None
            per_target = problem.y.ndim == 2
            return library.RidgeCV(alphas=alphas, cv=cv, alpha_per_target=per_target, **options)
        case "ridge", _:
            return library.Ridge(alpha=alphas[0], **options)
        case "logistic", "cv":
            # A number of folds would mean stratified ones, unlike the other libraries'.
            return library.LogisticRegressionCV(
                alphas=1 / problem.Cs,
                l1_ratios=l1_ratios,
                cv=problem.folds(),
                scoring="neg_log_loss",
                **options,
            )
        case "logistic", _:
            alpha = 1 / problem.Cs[0]
            return library.LogisticRegression(alpha=alpha, l1_ratio=l1_ratios[0], **options)
        case "poisson", "cv":
            return library.PoissonRegressorCV(
                alphas=alphas, l1_ratio=l1_ratios[0], cv=N_FOLDS, **options
            )
        case _:
            return library.PoissonRegressor(alpha=alphas[0], l1_ratio=l1_ratios[0], **options)


def read(model: Any, problem: Problem) -> Fit:
    """Collect the fitted model and the penalty that was chosen for it."""
    if problem.model == "logistic" and problem.task == "cv":
        alpha = model.alpha_ / len(problem.y)  # It weighs against the sum of the losses.
    else:
        alpha = getattr(model, "alpha_", problem.alphas[0, 0])
    l1_ratio = model.l1_ratio_ if len(problem.l1_ratios) > 1 else problem.l1_ratios[0]
    return Fit(np.asarray(model.coef_), model.intercept_, alpha, l1_ratio)


def _path(library: ModuleType, problem: Problem, options: dict[str, Any]) -> Fit:
    alphas, l1_ratio = problem.alphas[0], problem.l1_ratios[0]
    path = library.lasso_path if l1_ratio == 1 else partial(library.enet_path, l1_ratio=l1_ratio)
    _, coef, _ = path(problem.X, problem.y, alphas=alphas, **options)
    return Fit(np.asarray(coef).T, 0.0, alphas, l1_ratio)


def _new_process(library: ModuleType, problem: Problem) -> Callable[[], Fit]:
    command = [sys.executable, "-m", "benchmarks.startup", library.__name__, str(problem.n_shapes)]
    data = BytesIO()
    np.save(data, np.column_stack([problem.X, problem.y]))

    def run() -> Fit:
        done = subprocess.run(command, input=data.getvalue(), stdout=subprocess.PIPE, check=True)
        return Fit(*json.loads(done.stdout), l1_ratio=1.0)

    return run
