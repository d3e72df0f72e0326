"""skglm. Its own cross-validation draws folds at random, so ours drives its path solver."""

from dataclasses import replace
from functools import partial

import numpy as np
import skglm

from benchmarks.contenders import by_hand
from benchmarks.contenders.estimators import MAX_ITER
from benchmarks.problem import Problem, Settings


def settings(problem: Problem) -> Settings:
    # numba compiles for many seconds in every process, which is kept off the clock.
    tiny = replace(problem, X=problem.X[:50, :10], y=problem.y[:50], alphas=problem.alphas[:, -2:])
    path = partial(_path, is_lasso=problem.l1_ratios == [1.0])
    if problem.model == "group_lasso":
        tiny = replace(tiny, X=problem.X[:50], alphas=1e3 * tiny.alphas)
        path = partial(_group_path, sizes=problem.group_sizes)
    by_hand.solve(by_hand.column_major(tiny), path)
    return {"": partial(by_hand.solve, by_hand.column_major(problem), path)}


def _path(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float, is_lasso: bool
) -> tuple[np.ndarray, np.ndarray]:
    model = skglm.Lasso() if is_lasso else skglm.ElasticNet(l1_ratio=l1_ratio)
    coef = model.set_params(max_iter=MAX_ITER).path(X, y, alphas)[1]
    return coef[:-1].T, coef[-1]


def _group_path(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float, sizes: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    model = skglm.GroupLasso(sizes, weights=np.sqrt(sizes), max_iter=MAX_ITER, warm_start=True)
    return by_hand.warm_started(model, X, y, alphas)
