"""Which check judges a fit, and how small jaxreg's gap must be for its time to count."""

from dataclasses import replace

import numpy as np

from benchmarks import certificates, general, references
from benchmarks.problem import Fit, Problem

_TOLERANCES = {
    **dict.fromkeys(["elastic_net", "group_lasso", "multi_task"], 1e-4),
    **dict.fromkeys(["ridge", "banded_ridge", "ridge_classifier"], 1e-8),
    **dict.fromkeys(["logistic", "poisson", "general"], 1e-6),
}
# Rounding the coefficients to float32 already costs more than the tighter tolerances.
_FLOAT32_TOLERANCE = 1e-4


def tolerance(problem: Problem) -> float:
    if problem.task == "stability":
        # A feature at the very edge of a support may fall either way, in one resample.
        return 1.5 / problem.n_resamples
    return _FLOAT32_TOLERANCE if problem.X.dtype == np.float32 else _TOLERANCES[problem.model]


def covers_path(problem: Problem) -> bool:
    """Tell whether every point of jaxreg's `coef_path_` is checked too."""
    is_iterative = problem.model in ("elastic_net", "group_lasso", "multi_task")
    return is_iterative and problem.task == "cv" and not problem.options


def worst_gap(problem: Problem, fit: Fit) -> float:
    """Return the largest certificate, or error against a reference, among the models in `fit`."""
    fit = Fit(*(np.ravel(np.asarray(field, np.float64)) for field in fit))
    fit = fit._replace(coef=fit.coef.reshape(-1, problem.X.shape[1]))
    if problem.task == "stability":
        return float(np.abs(fit.coef - references.selection_frequencies(problem)).max())
    return float(np.max(_of_task(replace(problem, X=problem.X.astype(float, copy=False)), fit)))


def banded_cv_loss(problem: Problem, fit: Fit) -> float:
    return references.ridge_cv_loss(problem, _alpha_per_feature(problem, fit))


def _of_task(problem: Problem, fit: Fit) -> np.ndarray | float:
    X, y = problem.X, problem.y
    match problem.task:
        case "predict":
            return np.abs(fit.output - X @ fit.coef[0] - fit.intercept) / y.std()
        case "score":
            r2 = 1 - np.mean((y - X @ fit.coef[0] - fit.intercept) ** 2) / y.var()
            return np.abs(fit.output - r2)
        case "forward" | "gradient":
            train = problem.folds()[-1][0]
            loss, gradient = references.held_out_loss_and_gradient(problem, fit.coef[0])
            exact = loss if problem.task == "forward" else gradient
            error = np.abs(fit.output - exact).max() / np.abs(exact).max()
            return np.append(_of_model(replace(problem, X=X[train], y=y[train]), fit), error)
        case "bootstrap":
            models = zip(problem.resamples(), fit.coef, fit.intercept, strict=True)
            return np.ravel(
                [
                    _of_model(replace(problem, X=X[rows], y=y[rows]), Fit(*model, *fit[2:]))
                    for rows, *model in models
                ]
            )
        case _:
            return _of_model(problem, fit)


def _of_model(problem: Problem, fit: Fit) -> np.ndarray | float:
    X, y = problem.X, problem.y
    coef, intercept, alpha, l1_ratio, _ = fit
    match problem.model:
        case "elastic_net":
            return _of_elastic_net(problem, fit)
        case "group_lasso" | "multi_task":
            return _of_groups(problem, fit)
        case "ridge" | "ridge_classifier":
            return certificates.ridge_residual(X, y, coef, intercept, alpha)
        case "banded_ridge":
            alpha = _alpha_per_feature(problem, fit).T
            return certificates.ridge_residual(X, y, coef, intercept, alpha)
        case "logistic":
            return certificates.logistic_violation(X, y, coef, intercept, alpha[0], l1_ratio[0])
        case "general":
            return general.violation(problem, fit)
        case "poisson":
            return certificates.poisson_violation(X, y, coef, intercept, alpha[0], l1_ratio[0])


def _of_elastic_net(problem: Problem, fit: Fit) -> np.ndarray | float:
    X, y, options = problem.X, problem.y, problem.options
    coef, intercept, alpha, l1_ratio, _ = fit
    if "relax" in options:
        support = np.flatnonzero(coef)
        return certificates.ridge_residual(X[:, support], y, coef[:, support], intercept, 0.0)
    if "bounds" in options:
        return certificates.bounded_gap(X, y, coef, intercept, alpha[0], options["bounds"])
    if "penalty_factor" in options or "standardize" in options:
        factor = X.std(axis=0) if "standardize" in options else options["penalty_factor"]
        return certificates.group_gap(
            X, y, coef, intercept, alpha[0], np.arange(X.shape[1]), factor
        )
    intercept = None if problem.task == "path" else intercept
    return certificates.relative_gap(X, y, coef, intercept, alpha, l1_ratio)


def _of_groups(problem: Problem, fit: Fit) -> np.ndarray:
    sizes = problem.group_sizes or [1] * problem.X.shape[1]
    groups, weights = replace(problem, group_sizes=sizes).feature_groups, np.sqrt(sizes)
    coefs, intercepts = (np.split(field, len(fit.alpha)) for field in fit[:2])
    return np.array(
        [
            certificates.group_gap(problem.X, problem.y, *model, groups, weights, fit.l1_ratio[0])
            for model in zip(coefs, intercepts, fit.alpha, strict=True)
        ]
    )


def _alpha_per_feature(problem: Problem, fit: Fit) -> np.ndarray:
    return np.reshape(fit.alpha, (-1, len(problem.group_sizes)))[:, problem.feature_groups]
