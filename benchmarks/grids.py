"""Turn data into a `Problem` by giving it the grid that every contender will use."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.certificates import indicators
from benchmarks.problem import Matrix, Model, Problem, Task


def elastic_net(
    X: Matrix,
    y: np.ndarray,
    eps: float,
    l1_ratios: Sequence[float] = (1.0,),
    task: Task = "cv",
    n_alphas: int = 100,
) -> Problem:
    """Use scikit-learn's automatic grid for each l1_ratio. Several targets share one grid."""
    # glmnet rescales y, which would change the balance of its L1 and L2 terms.
    y = y / y.std(axis=0)
    if task == "path":
        y = y - y.mean(axis=0)  # the path functions fit no intercept
    alphas = np.outer(np.reciprocal(l1_ratios), _from_alpha_max(X, y, eps, n_alphas))
    return Problem("elastic_net", task, X, y, alphas, list(l1_ratios))


def ridge(X: Matrix, y: np.ndarray, task: Task = "cv", n_alphas: int = 100) -> Problem:
    return Problem("ridge", task, X, y, np.geomspace(1e5, 1e-2, n_alphas)[None], [0.0])


def glm(X: Matrix, y: np.ndarray, model: Model, l1_ratio: float) -> Problem:
    """Use 50 alphas, and the same ones whatever the l1_ratio."""
    eps = 1e-3 if X.shape[0] > X.shape[1] else 2e-2
    response = indicators(y) if model == "logistic" else y
    return Problem(model, "cv", X, y, _from_alpha_max(X, response, eps, 50)[None], [l1_ratio])


def group_sizes(n_features: int) -> list[int]:
    """Cut the columns into groups of 2, 3, ... 8, 2, 3, ..."""
    ends = np.cumsum(np.resize(np.arange(2, 9), n_features))
    return np.diff([0, *ends[ends < n_features], n_features]).tolist()


def group_lasso(X: Matrix, y: np.ndarray, eps: float) -> Problem:
    """Weigh each group by the root of its size."""
    sizes = group_sizes(X.shape[1])
    lasso = replace(elastic_net(X, y, eps), model="group_lasso", group_sizes=sizes)
    pull = np.bincount(lasso.feature_groups, _pull(X, lasso.y) ** 2) / sizes
    return _starting_at(lasso, np.sqrt(pull.max()))


def group_logistic(X: Matrix, y: np.ndarray, eps: float) -> Problem:
    """Use the groups of `group_lasso`, and 50 alphas."""
    squared = group_lasso(X, y, eps)
    alphas = y.std() * squared.alphas[0, 0] * np.geomspace(1, eps, 50)[None]
    general = {"model": "general", "loss": ["Logistic"], "penalty": ["Group"]}
    return replace(squared, y=y, alphas=alphas, **general)


def multi_task(X: Matrix, y: np.ndarray, eps: float, l1_ratio: float = 1.0) -> Problem:
    lasso = replace(elastic_net(X, y, eps, [l1_ratio]), model="multi_task")
    return _starting_at(lasso, np.linalg.norm(_pull(X, lasso.y), axis=1).max() / l1_ratio)


def banded_ridge(X: Matrix, y: np.ndarray, n_groups: int) -> Problem:
    """Cut the columns into equal groups. The grid is himalaya's: jaxreg needs none."""
    sizes = [len(part) for part in np.array_split(np.arange(X.shape[1]), n_groups)]
    return replace(ridge(X, y, n_alphas=15), model="banded_ridge", group_sizes=sizes)


def stability(X: Matrix, y: np.ndarray, eps: float, n_resamples: int = 200) -> Problem:
    """Use 20 alphas."""
    lasso = elastic_net(X, y, eps, task="stability", n_alphas=20)
    return replace(lasso, n_resamples=n_resamples)


def with_options(problem: Problem, **options: Any) -> Problem:
    return replace(problem, options=problem.options | options)


def midpoint(problem: Problem, task: Task = "fit") -> Problem:
    """Keep only the alpha in the middle of the grid."""
    return replace(problem, task=task, alphas=problem.alphas[:, [problem.alphas.shape[1] // 2]])


def _from_alpha_max(X: Matrix, y: np.ndarray, eps: float, n_alphas: int) -> np.ndarray:
    return np.abs(_pull(X, y)).max() * np.geomspace(1, eps, n_alphas)


def _starting_at(problem: Problem, alpha_max: float) -> Problem:
    return replace(problem, alphas=problem.alphas * (alpha_max / problem.alphas[0, 0]))


def _pull(X: Matrix, y: np.ndarray) -> np.ndarray:
    """Return the negative gradient of the mean loss at zero coefficients."""
    return X.T @ (y - y.mean(axis=0)) / len(y)
