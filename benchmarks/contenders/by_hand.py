"""Cross-validation for the peers that have a path solver but cannot be given our folds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import general
from benchmarks.problem import Fit, Problem

# (X, y, alphas, l1_ratio) -> coef (alphas, features), intercept (alphas,)
Path = Callable[[np.ndarray, np.ndarray, np.ndarray, float], tuple[np.ndarray, np.ndarray]]


def column_major(problem: Problem) -> Problem:
    """Lay X out as coordinate descent reads it, before the clock starts."""
    X = problem.X
    return replace(problem, X=X.tocsc() if sparse.issparse(X) else np.asfortranarray(X))


def solve(problem: Problem, path: Path) -> Fit:
    """Do the problem's task with `path`, refit included."""
    X, y = problem.X, problem.y
    if problem.task != "cv":
        alphas, l1_ratio = problem.alphas[0], problem.l1_ratios[0]
        return Fit(*path(X, y, alphas, l1_ratio), alphas, l1_ratio)

    losses = np.zeros(problem.alphas.shape)
    for _, test in problem.folds():
        # Deleting a slice is a quick copy that keeps the memory layout.
        block = slice(test[0], test[-1] + 1)
        train = np.delete(X, block, axis=0), np.delete(y, block, axis=0)
        for row, l1_ratio in enumerate(problem.l1_ratios):
            coef, intercept = path(*train, problem.alphas[row], l1_ratio)
            losses[row] += _loss(problem, y[block], coef @ X[block].T + intercept[:, None])

    row, best = np.unravel_index(losses.argmin(), losses.shape)
    alphas, l1_ratio = problem.alphas[row, : best + 1], problem.l1_ratios[row]
    coef, intercept = path(X, y, alphas, l1_ratio)
    return Fit(coef[-1], intercept[-1], alphas[-1], l1_ratio)


def warm_started(
    model: Any, X: np.ndarray, y: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Make a path with an estimator that starts each fit from its last."""
    coef, intercept = np.empty((len(alphas), X.shape[1])), np.empty(len(alphas))
    for i, alpha in enumerate(alphas):
        model.set_params(alpha=alpha).fit(X, y)
        coef[i], intercept[i] = model.coef_, model.intercept_
    return coef, intercept


def _loss(problem: Problem, y: np.ndarray, link: np.ndarray) -> np.ndarray:
    if problem.model == "general":
        return general.loss_and_slope(problem, y, link)[0].mean(axis=1)
    per_row = np.exp(link) - y * link if problem.model == "poisson" else (y - link) ** 2
    return per_row.mean(axis=1)
