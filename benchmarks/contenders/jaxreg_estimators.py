"""jaxreg's estimators and resampling functions, at their defaults."""

from functools import partial

import numpy as np

import jaxreg
from benchmarks.contenders import estimators
from benchmarks.problem import SEED, Fit, Problem, Settings


def settings(problem: Problem) -> Settings:
    if problem.task in ("stability", "bootstrap"):
        return {"": partial(_resample, problem)}
    return {"": estimators.call(jaxreg, problem)}


def whole_path(problem: Problem) -> Fit:
    """Fit once more and keep every point, so that speed cannot come from a sloppy path."""
    X, y = problem.X, problem.y
    model = estimators.build(jaxreg, problem, store_path=True).fit(X, y)
    np.testing.assert_allclose(np.ravel(model.alphas_), problem.alphas.ravel(), rtol=1e-6)
    coef = np.reshape(model.coef_path_, (problem.alphas.size, *y.shape[1:], X.shape[1]))
    intercept = y.mean(axis=0, dtype=float) - coef @ np.ravel(X.mean(axis=0, dtype=float))
    l1_ratio = np.repeat(problem.l1_ratios, problem.alphas.shape[1])
    return Fit(coef, intercept, problem.alphas, l1_ratio)


def _resample(problem: Problem) -> Fit:
    arguments = estimators.build(jaxreg, problem), problem.X, problem.y
    draw, alphas = {"n_resamples": problem.n_resamples, "random_state": SEED}, problem.alphas[0]
    if problem.task == "bootstrap":
        models = jaxreg.bootstrap(*arguments, **draw)
        return Fit(np.asarray(models.coef), models.intercept, alphas, 1.0)
    frequency = jaxreg.stability_selection(*arguments, alphas=alphas, **draw).frequency
    return Fit(np.asarray(frequency), 0.0, alphas, 1.0)
