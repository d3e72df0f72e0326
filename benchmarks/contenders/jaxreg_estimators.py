"""jaxreg's estimators, at their defaults."""

import numpy as np

import jaxreg
from benchmarks.contenders import estimators
from benchmarks.problem import Fit, Problem, Settings


def settings(problem: Problem) -> Settings:
    return {"": estimators.call(jaxreg, problem)}


def whole_path(problem: Problem) -> Fit:
    """Fit once more and keep every point, so that speed cannot come from a sloppy path."""
    X, y = problem.X, problem.y
    model = estimators.build(jaxreg, problem, store_path=True).fit(X, y)
    np.testing.assert_allclose(np.ravel(model.alphas_), problem.alphas.ravel(), rtol=1e-6)
    coef = np.reshape(model.coef_path_, (problem.alphas.size, X.shape[1]))
    intercept = y.mean() - coef @ np.ravel(X.mean(axis=0))
    l1_ratio = np.repeat(problem.l1_ratios, problem.alphas.shape[1])
    return Fit(coef, intercept, problem.alphas, l1_ratio)
