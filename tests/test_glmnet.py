"""The mapping in docs/glmnet.md, against what glmnet 4.1-6 returned with `thresh=1e-16`."""

import numpy as np
import pytest

from jaxreg import ElasticNet, Lasso, LogisticRegression, PoissonRegressor, Ridge

ROW, COLUMN = np.arange(1, 41), np.arange(1, 5)
X = COLUMN * np.sin(0.7 * np.outer(ROW, COLUMN) + COLUMN)
Y = 3 * (X[:, 0] - X[:, 1] / 2 + X[:, 2] / 6 + np.cos(2.3 * ROW))
FACTOR = np.array([0, 1, 2, 5])
TOTAL = 0.4 * 0.3 + 0.4 * 0.7 / Y.std()

# glmnet's arguments: our model, the arguments of its fit, and glmnet's intercept and coefficients.
CASES = {
    "lambda=0.4": (
        Lasso(0.4, standardize=True),
        {"y": Y},
        [-0.05837734, 2.452374, -1.30908, 0.4885653, 0],
    ),
    "lambda=0.4, alpha=0.3, standardize=FALSE": (
        ElasticNet(TOTAL, l1_ratio=0.4 * 0.3 / TOTAL),
        {"y": Y},
        [-0.04955121, 2.414264, -1.467518, 0.6328082, 0],
    ),
    "lambda=0.4, alpha=0": (
        Ridge(40 * 0.4 / Y.std(), standardize=True),
        {"y": Y},
        [-0.0584316, 2.730447, -1.427639, 0.6096011, -0.003564603],
    ),
    "lambda=0.4, penalty.factor=c(0, 1, 2, 5), lower.limits=-1, upper.limits=5": (
        Lasso(0.4, standardize=True, penalty_factor=FACTOR / FACTOR.mean(), bounds=(-1, 5)),
        {"y": Y},
        [-0.06887296, 3.070112, -1, 0.5010661, 0],
    ),
    "binomial, lambda=0.04, alpha=0.3": (
        LogisticRegression(C=1 / (40 * 0.04), l1_ratio=0.3, standardize=True),
        {"y": Y > 0},
        [0.09457667, 1.252359, -0.6539083, 0.1301809, 0.09045015],
    ),
    "poisson, lambda=0.04, alpha=0.3, offset": (
        PoissonRegressor(alpha=0.04, l1_ratio=0.3, standardize=True),
        {"y": abs(Y).round(), "offset": np.log1p(ROW / 40)},
        [0.7581032, -0.0935858, 0.002820976, 0.02184215, 0.0008958738],
    ),
}


@pytest.mark.parametrize("arguments", CASES)
def test_coefficients_are_glmnets(arguments):
    model, data, expected = CASES[arguments]
    model.fit(X, **data)
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), expected, atol=2e-6)
