"""Which certificate judges a fit, and how small jaxreg's must be for its time to count."""

import numpy as np

from benchmarks import certificates
from benchmarks.problem import Fit, Problem

_TOLERANCES = {"elastic_net": 1e-4, "ridge": 1e-8, "logistic": 1e-6, "poisson": 1e-6}
# Rounding the coefficients to float32 already costs more than the tighter tolerances.
_FLOAT32_TOLERANCE = 1e-4


def tolerance(problem: Problem) -> float:
    return _FLOAT32_TOLERANCE if problem.X.dtype == np.float32 else _TOLERANCES[problem.model]


def worst_gap(problem: Problem, fit: Fit) -> float:
    """Return the largest certificate among the models in `fit`."""
    X, y = problem.X, problem.y
    coef, intercept, alpha, l1_ratio, prediction = map(np.asarray, fit)
    if problem.task == "predict":
        gaps = np.abs(prediction - X @ coef[0] - intercept) / y.std()
    elif problem.model == "elastic_net":
        intercept = None if problem.task == "path" else intercept
        gaps = certificates.relative_gap(X, y, coef, intercept, alpha, l1_ratio)
    elif problem.model == "ridge":
        gaps = certificates.ridge_residual(X, y, coef, intercept, alpha)
    elif problem.model == "logistic":
        gaps = certificates.logistic_violation(X, y, coef, intercept, alpha[0], l1_ratio[0])
    else:
        gaps = certificates.poisson_violation(X, y, coef, intercept, alpha[0], l1_ratio[0])
    return float(np.max(gaps))
