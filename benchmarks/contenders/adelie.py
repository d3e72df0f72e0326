"""adelie. Its own cross-validation draws folds at random, so ours drives its path solver."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import adelie
import numpy as np

from benchmarks.contenders import by_hand
from benchmarks.problem import Problem, Settings


def settings(problem: Problem) -> Settings:
    solve = partial(by_hand.solve, by_hand.column_major(problem))
    families = {"Logistic": adelie.glm.binomial, "Cox": _cox}
    family = families[problem.loss[0]] if problem.loss else adelie.glm.gaussian
    groups = problem.group_starts if problem.group_sizes else None
    path = partial(_path, family=family, groups=groups)
    return {
        f"n_threads={n_threads}": partial(solve, partial(path, n_threads=n_threads))
        for n_threads in (os.cpu_count(), 1)
    }


def _cox(y: np.ndarray) -> Any:
    time, event = np.array(y.T, order="C")
    return adelie.glm.cox(0 * time - 1, time, event, tie_method="breslow")


def _path(
    X: np.ndarray,
    y: np.ndarray,
    alphas: np.ndarray,
    l1_ratio: float,
    family: Callable[[np.ndarray], Any],
    groups: np.ndarray | None,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    state = adelie.grpnet(
        X,
        family(y.astype(float)),
        groups=groups,
        intercept=y.ndim == 1,
        alpha=l1_ratio,
        lmda_path=alphas,
        early_exit=False,  # or it would skip the end of the grid
        max_iters=10**8,  # a total for the whole path
        n_threads=n_threads,
        progress_bar=False,
    )
    return state.betas.toarray(), state.intercepts
