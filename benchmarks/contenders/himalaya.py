"""himalaya's ridge and banded ridge, on its NumPy backend. It has no leave-one-out."""

import os
from functools import partial
from typing import Any

import numpy as np
from himalaya.kernel_ridge import solve_multiple_kernel_ridge_random_search
from himalaya.ridge import GroupRidgeCV, RidgeCV
from himalaya.scoring import l2_neg_loss
from threadpoolctl import threadpool_limits

from benchmarks.problem import N_FOLDS, SEED, Fit, Problem, Settings


def settings(problem: Problem) -> Settings:
    if problem.model != "banded_ridge":
        return {"": partial(_ridge, problem)} if problem.task == "cv" else {}
    if problem.X.shape[0] < problem.X.shape[1]:
        return {"kernels": partial(_banded_on_kernels, problem)}
    # It alternates between NumPy's BLAS and SciPy's, whose idle threads can starve each other.
    return {f"threads={n}": partial(_banded, problem, n) for n in (1, os.cpu_count())}


def _ridge(problem: Problem) -> Fit:
    model = RidgeCV(
        alphas=problem.alphas[0],
        fit_intercept=True,
        cv=N_FOLDS,
        solver_params={"n_alphas_batch": 10},  # all alphas at once can exhaust the memory
    ).fit(problem.X, problem.y)
    return Fit(model.coef_.T, model.intercept_, model.best_alphas_, 0.0)


def _banded(problem: Problem, n_threads: int) -> Fit:
    model = GroupRidgeCV(
        problem.feature_groups,
        solver_params=_search(problem),
        fit_intercept=True,
        cv=N_FOLDS,
        random_state=SEED,
    )
    with threadpool_limits(n_threads):
        model.fit(problem.X, problem.y)
    return Fit(model.coef_.T, model.intercept_, _alphas(problem, model.deltas_), 0.0)


def _banded_on_kernels(problem: Problem) -> Fit:
    X = problem.X
    kernels = np.array([band @ band.T for band in np.split(X, problem.group_starts[1:], axis=1)])
    deltas, dual, _, intercept = solve_multiple_kernel_ridge_random_search(
        kernels,
        problem.y,
        fit_intercept=True,
        cv=N_FOLDS,
        return_weights="dual",
        random_state=SEED,
        **_search(problem),
    )
    coef = np.exp(deltas)[problem.feature_groups] * (X.T @ dual)
    return Fit(coef.T, intercept, _alphas(problem, deltas), 0.0)


def _search(problem: Problem) -> dict[str, Any]:
    """Return the settings of the random search, which tries 100 weightings by default."""
    # With `local_alpha=False`, each target would still choose its own weighting of the groups.
    score = l2_neg_loss if problem.options["alpha_per_target"] else _pooled_score
    return {"alphas": problem.alphas[0], "score_func": score, "progress_bar": False}


def _pooled_score(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    scores = l2_neg_loss(y, predictions)
    return np.broadcast_to(scores.mean(axis=-1, keepdims=True), scores.shape)


def _alphas(problem: Problem, deltas: np.ndarray) -> np.ndarray:
    return np.exp(-deltas.T if problem.options["alpha_per_target"] else -deltas[:, 0])
