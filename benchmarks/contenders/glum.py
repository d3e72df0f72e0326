"""glum. Its path over given alphas is driven by our folds."""

from functools import partial

import glum
import numpy as np

from benchmarks.contenders import by_hand
from benchmarks.problem import Problem, Settings

_FAMILIES = {
    "Gamma": glum.GammaDistribution,
    "Tweedie": glum.TweedieDistribution,
    "NegativeBinomial": glum.NegativeBinomialDistribution,
}


def settings(problem: Problem) -> Settings:
    name, *numbers = problem.loss

    def path(
        X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float
    ) -> tuple[np.ndarray, np.ndarray]:
        model = glum.GeneralizedLinearRegressor(
            family=_FAMILIES[name](*numbers),
            link="log",
            alpha=list(alphas),
            alpha_search=True,
            l1_ratio=l1_ratio,
            max_iter=1000,
        ).fit(X, y)
        return model.coef_path_, model.intercept_path_

    return {"": partial(by_hand.solve, by_hand.column_major(problem), path)}
