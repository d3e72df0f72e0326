"""The lasso of `jaxreg.functional`, called outside any trace."""

from collections.abc import Callable
from typing import Any

import jax

from benchmarks.problem import N_FOLDS, Fit, Problem, Settings
from jaxreg import functional as F


def settings(problem: Problem, transform: Callable[[Any], Any] = lambda f: f) -> Settings:
    solve = transform(_path if problem.task == "path" else _cross_validate)

    def run() -> Fit:
        with jax.enable_x64(True):
            return Fit(*jax.device_get(solve(problem.X, problem.y, problem.alphas[0])), 1.0)

    return {"": run}


def _path(X: jax.Array, y: jax.Array, alphas: jax.Array) -> tuple[jax.Array, ...]:
    solution = F.lasso(X, y, alphas)
    return solution.coef, solution.intercept, alphas


def _cross_validate(X: jax.Array, y: jax.Array, alphas: jax.Array) -> tuple[jax.Array, ...]:
    cv = F.cross_validate(F.lasso, X, y, alphas, folds=N_FOLDS)
    return cv.solution.coef, cv.solution.intercept, cv.best_alpha
