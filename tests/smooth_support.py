"""Generated labels and counts, and NumPy's verdict on models of them."""

import numpy as np
import pytest
from scipy import special
from sklearn import linear_model

from tests.support import TALL, regression

binary_and_multinomial = pytest.mark.parametrize("n_classes", [2, 3])
l2_and_l1 = pytest.mark.parametrize("l1_ratio", [0.0, 1.0], ids=["l2", "l1"])


def classification(n_classes=2, shape=TALL, seed=0):
    """Return classes of unequal size that overlap."""
    X, y = regression(shape, seed=seed, noise=4)
    return X, np.searchsorted(np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1] ** 0.8), y)


def count_data(shape=TALL, level=1.0, seed=0):
    X, y = regression(shape, seed=seed)
    return X, np.random.default_rng(seed).poisson(np.exp(level + (y - y.mean()) / y.std()))


def violation(X, y, coef, intercept, alpha, l1_ratio, *, weight=None, offset=0.0, poisson=False):
    """Return the distance from zero to the subdifferential, in column standard deviations.

    `intercept=None` means a model without one. Labels count from zero.
    """
    X, coef = np.asarray(X, float), np.atleast_2d(np.asarray(coef, float))
    share = np.ones(len(y)) / len(y) if weight is None else weight / weight.sum()
    level = 0 if intercept is None else np.asarray(intercept, float).reshape(-1, 1)
    linear = coef @ X.T + level + offset
    if len(coef) > 1:
        error = special.softmax(linear, axis=0) - (y == np.arange(len(coef))[:, None])
    else:
        error = (np.exp if poisson else special.expit)(linear) - y
    l1, gradient = alpha * l1_ratio, (error * share) @ X + alpha * (1 - l1_ratio) * coef
    distance = np.where(coef == 0, abs(gradient) - l1, abs(gradient + l1 * np.sign(coef)))
    spread = np.sqrt(share @ (X - share @ X) ** 2)
    worst = (distance / np.where(np.ptp(X, axis=0) > 0, spread, 1)).max()
    return worst if intercept is None else max(worst, abs(error @ share).max())


def tight_logistic(**parameters):
    """Return scikit-learn's logistic regression, set to solve as exactly as it can."""
    solver = "saga" if parameters.get("l1_ratio") else "newton-cholesky"
    return linear_model.LogisticRegression(
        solver=solver, tol=1e-12, max_iter=10**6, random_state=0, **parameters
    )


def tight_poisson(**parameters):
    return linear_model.PoissonRegressor(solver="newton-cholesky", tol=1e-12, **parameters)
