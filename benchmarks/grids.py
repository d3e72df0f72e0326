"""Turn data into a `Problem` by giving it the grid that every contender will use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.certificates import indicators
from benchmarks.problem import Matrix, Model, Problem, Task


def elastic_net(
    X: Matrix, y: np.ndarray, eps: float, l1_ratios: Sequence[float] = (1.0,), task: Task = "cv"
) -> Problem:
    """Use scikit-learn's automatic grid of 100 alphas for each l1_ratio."""
    # glmnet rescales y, which would change the balance of its L1 and L2 terms.
    y = y / y.std()
    if task == "path":
        y = y - y.mean()  # the path functions fit no intercept
    alphas = np.outer(np.reciprocal(l1_ratios), _from_alpha_max(X, y, eps, 100))
    return Problem("elastic_net", task, X, y, alphas, list(l1_ratios))


def ridge(X: Matrix, y: np.ndarray, task: Task = "cv", n_alphas: int = 100) -> Problem:
    return Problem("ridge", task, X, y, np.geomspace(1e5, 1e-2, n_alphas)[None], [0.0])


def glm(X: Matrix, y: np.ndarray, model: Model, l1_ratio: float) -> Problem:
    """Use 50 alphas, and the same ones whatever the l1_ratio."""
    eps = 1e-3 if X.shape[0] > X.shape[1] else 2e-2
    response = indicators(y) if model == "logistic" else y
    return Problem(model, "cv", X, y, _from_alpha_max(X, response, eps, 50)[None], [l1_ratio])


def midpoint(problem: Problem, task: Task = "fit") -> Problem:
    """Keep only the alpha in the middle of the grid."""
    return replace(problem, task=task, alphas=problem.alphas[:, [problem.alphas.shape[1] // 2]])


def _from_alpha_max(X: Matrix, y: np.ndarray, eps: float, n_alphas: int) -> np.ndarray:
    alpha_max = np.abs(X.T @ (y - y.mean(axis=0))).max() / len(y)
    return alpha_max * np.geomspace(1, eps, n_alphas)
