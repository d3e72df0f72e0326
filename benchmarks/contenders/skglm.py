"""skglm. Its own cross-validation draws folds at random, so ours drives its path solver."""

from dataclasses import replace
from functools import partial

import numpy as np
import skglm
from skglm import datafits, penalties, solvers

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
    if problem.model == "general":
        tiny = replace(tiny, X=problem.X[:50], alphas=problem.alphas[:, :2])
        path = partial(_general_path, problem=problem)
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


def _general_path(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float, problem: Problem
) -> tuple[np.ndarray, np.ndarray]:
    options = {"max_iter": MAX_ITER, "fit_intercept": True, "warm_start": True}
    datafit, solver = datafits.Quadratic(), solvers.AndersonCD(**options)
    x_mean, y_mean = np.zeros(X.shape[1]), 0.0
    match problem.penalty:
        case ["SparseGroup", ratio]:  # This penalty fails with an intercept, so we centre.
            x_mean, y_mean = X.mean(axis=0), y.mean()
            X, y = X - x_mean, y - y_mean
            sizes, columns = problem.group_sizes, np.arange(X.shape[1], dtype=np.int32)
            groups = np.r_[problem.group_starts, X.shape[1]].astype(np.int32), columns
            weights = (1 - ratio) * np.sqrt(sizes), np.full(X.shape[1], ratio)
            datafit = datafits.QuadraticGroup(*groups)
            solver = solvers.GroupBCD(ws_strategy="fixpoint", **options | {"fit_intercept": False})
            penalty = penalties.WeightedL1GroupL2(1.0, *weights, *groups)
        case ["MCP", gamma]:
            penalty = penalties.MCPenalty(1.0, gamma)
        case ["SCAD", gamma]:
            penalty = penalties.SCAD(1.0, gamma)
        case _:
            datafit, penalty = datafits.Huber(problem.loss[1]), penalties.L1(1.0)
    model, path = skglm.GeneralizedLinearEstimator(datafit, penalty, solver), []
    for alpha in alphas:
        penalty.alpha = alpha
        coef = model.fit(X, y).coef_
        path.append(np.r_[coef, model.intercept_ + y_mean - coef @ x_mean])
    return np.array(path)[:, :-1], np.array(path)[:, -1]
