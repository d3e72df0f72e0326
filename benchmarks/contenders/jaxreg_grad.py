"""A lasso's held-out error under `jax.jit`, or its gradient in the penalty factors."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.problem import Fit, Problem, Settings
from jaxreg import functional as F


def settings(problem: Problem) -> Settings:
    (train, test), alpha = problem.folds()[-1], problem.alphas[0, 0]
    X, y = problem.X, problem.y
    differentiate = problem.task == "gradient"
    function = jax.jit(jax.grad(_loss, has_aux=True) if differentiate else _loss)
    # A transfer on the clock would add the same to both times, and flatter their ratio.
    with jax.enable_x64(True):
        arguments = jax.device_put(
            (np.ones(X.shape[1]), alpha, X[train], y[train], X[test], y[test])
        )

    def run() -> Fit:
        with jax.enable_x64(True):
            output, (coef, intercept) = jax.device_get(function(*arguments))
        return Fit(coef, intercept, alpha, 1.0, output)

    return {"": run}


def _loss(
    factor: jax.Array,
    alpha: jax.Array,
    X: jax.Array,
    y: jax.Array,
    X_test: jax.Array,
    y_test: jax.Array,
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    solution = F.lasso(X, y, alpha, penalty_factor=factor)
    error = X_test @ solution.coef + solution.intercept - y_test
    return jnp.mean(error**2), (solution.coef, solution.intercept)
