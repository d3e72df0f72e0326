"""scikit-survival. Its path over given alphas is driven by our folds."""

from functools import partial

import numpy as np
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

from benchmarks.contenders import by_hand
from benchmarks.problem import Problem, Settings


def settings(problem: Problem) -> Settings:
    return {"": partial(by_hand.solve, by_hand.column_major(problem), _path)}


def _path(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    model = CoxnetSurvivalAnalysis(alphas=alphas, l1_ratio=l1_ratio, max_iter=10**8)
    coef = model.fit(X, Surv.from_arrays(y[:, 1] > 0, y[:, 0])).coef_.T
    # It may stop before the end of the grid, and its last model then stands for the rest.
    return np.pad(coef, ((0, len(alphas) - len(coef)), (0, 0)), "edge"), 0 * alphas
