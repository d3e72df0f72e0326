"""`jaxreg.functional`, called outside any trace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.problem import N_FOLDS, Fit, Problem, Settings
from jaxreg import functional as F

Solver = Callable[..., F.Solution]


def settings(problem: Problem, transform: Callable[[Any], Any] = lambda f: f) -> Settings:
    solve = transform(partial(_cross_validate if problem.task == "cv" else _path, _solver(problem)))
    grid = problem.Cs if problem.model == "logistic" else problem.alphas[0]
    grid = (grid[0] if problem.task == "fit" else grid).astype(problem.X.dtype)

    def run() -> Fit:
        with jax.enable_x64(problem.X.dtype == np.float64):
            coef, intercept, alpha = jax.device_get(solve(problem.X, problem.y, grid))
        alpha = problem.alphas[0] if problem.model == "logistic" else alpha
        return Fit(coef, intercept, alpha, problem.l1_ratios[0])

    return {"": run}


def _solver(problem: Problem) -> Solver:
    l1_ratio = problem.l1_ratios[0]
    match problem.model:
        case "ridge":
            return F.ridge
        case "elastic_net":
            return F.lasso if l1_ratio == 1 else partial(F.elastic_net, l1_ratio=l1_ratio)
        case "logistic":
            return partial(
                F.multinomial if problem.is_multinomial else F.logistic, l1_ratio=l1_ratio
            )
        case _:
            return partial(F.poisson, l1_ratio=l1_ratio)


def _path(solver: Solver, X: jax.Array, y: jax.Array, grid: jax.Array) -> tuple[jax.Array, ...]:
    solution = solver(X, y, grid)
    return solution.coef, solution.intercept, grid


def _cross_validate(
    solver: Solver, X: jax.Array, y: jax.Array, grid: jax.Array
) -> tuple[jax.Array, ...]:
    cv = F.cross_validate(solver, X, y, grid, folds=N_FOLDS)
    return cv.solution.coef, cv.solution.intercept, cv.best_alpha
