"""The losses and penalties of the general estimator, in NumPy and without any of jaxreg's code."""

import numpy as np
from scipy import special

from benchmarks.problem import Fit, Problem


def loss_and_slope(problem: Problem, y: np.ndarray, link: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each row's loss, up to a constant, and its slope. `link` is ([models], rows)."""
    match problem.loss:
        case ["Logistic"]:
            return np.logaddexp(0, link) - y * link, special.expit(link) - y
        case _:
            raise ValueError(f"unknown loss {problem.loss}")


def _group_norms(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Return the norm of each column's group, over the group's weight."""
    groups = problem.feature_groups
    return np.sqrt(np.bincount(groups, values**2) / problem.group_sizes)[groups]


def _prox(problem: Problem, values: np.ndarray, alpha: float) -> np.ndarray:
    match problem.penalty:
        case ["Group"]:
            return values * (1 - alpha / np.maximum(_group_norms(problem, values), alpha))
        case _:
            raise ValueError(f"unknown penalty {problem.penalty}")


def violation(problem: Problem, fit: Fit) -> float:
    """Return the longest move of a proximal gradient step on the standardised columns."""
    X, coef = problem.X, fit.coef[0]
    slope = loss_and_slope(problem, problem.y, X @ coef + fit.intercept)[1]
    move = coef - _prox(problem, coef - slope @ X / len(X), fit.alpha[0])
    return max(abs(move).max(), abs(slope.mean()))
