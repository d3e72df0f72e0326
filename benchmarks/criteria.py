"""Approximate leave-one-out against the true one, and against the time of five folds.

Run as `python -m benchmarks.criteria`.
"""

import timeit
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut

import jaxreg
from jaxreg.exceptions import GridEdgeWarning


def cases(n_rows: int, n_features: int) -> list[tuple[str, Any, np.ndarray, np.ndarray]]:
    """Return models and their data, in which ten correlated columns explain half the variance."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) + 0.5 * rng.normal(size=(n_rows, 1))
    signal = X[:, :10] @ rng.normal(size=10)
    signal /= signal.std()
    y = signal + rng.normal(size=n_rows)
    return [
        ("lasso", jaxreg.LassoCV(), X, y),
        ("elastic net", jaxreg.ElasticNetCV(), X, y),
        ("L2 logistic", jaxreg.LogisticRegressionCV(), X, y > 0),
        ("L1 logistic", jaxreg.LogisticRegressionCV(l1_ratios=[1]), X, y > 0),
        ("L1 Poisson", jaxreg.PoissonRegressorCV(l1_ratio=1), X, rng.poisson(np.exp(signal / 2))),
        ("L1 median", jaxreg.QuantileRegressorCV(alphas=20), X, y),
    ]


def accuracy() -> None:
    """Print the worst error at the chosen alpha, and at 1.25 times and 0.8 times that."""
    for shape in (500, 20), (200, 50), (100, 300):
        for name, model, X, y in cases(*shape):
            alphas = model.set_params(criterion="alo").fit(X, y).alpha_ * np.array([1.25, 1, 0.8])
            found = model.set_params(alphas=alphas).fit(X, y).criterion_path_
            model.set_params(criterion=None, cv=LeaveOneOut()).fit(X, y)
            errors = found / -model.cv_scores_.mean(axis=0) - 1
            print(f"{shape} {name}: {errors[abs(errors).argmax()]:+.1%}", flush=True)


def speed() -> None:
    """Print the least of four times, of which the first compiles."""
    for name, model, X, y in cases(20_000, 100):
        alo, folds = (
            min(timeit.repeat(lambda one=one, X=X, y=y: one.fit(X, y), number=1, repeat=4))
            for one in (clone(model).set_params(criterion="alo"), model)
        )
        print(f"{name}: alo {alo:.2f} s, five folds {folds:.2f} s", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", GridEdgeWarning)
    accuracy()
    speed()
