"""The mapping in docs/glmnet.md, against what glmnet 4.1-6 returned with `thresh=1e-16`."""

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit

from jaxreg import ElasticNet, Lasso, LassoCV, LogisticRegression, PoissonRegressor, Ridge

ROW, COLUMN = np.arange(1, 41), np.arange(1, 5)
X = COLUMN * np.sin(0.7 * np.outer(ROW, COLUMN) + COLUMN)
Y = 3 * (X[:, 0] - X[:, 1] / 2 + X[:, 2] / 6 + np.cos(2.3 * ROW))
FACTOR = np.array([0, 1, 2, 5])
WEIGHT = 1 + (ROW % 4) ** 2
WEIGHTED_STD = np.cov(Y, aweights=WEIGHT, ddof=0) ** 0.5


def elastic_net(scale, **parameters):
    """Return the model for lambda=0.4 and alpha=0.3, given glmnet's scale of y."""
    total = 0.4 * 0.3 + 0.4 * 0.7 / scale
    return ElasticNet(total, l1_ratio=0.4 * 0.3 / total, **{"standardize": True} | parameters)


# glmnet's arguments: our model, the arguments of its fit, and glmnet's intercept and coefficients.
CASES = {
    "lambda=0.4": (
        Lasso(0.4, standardize=True),
        {"y": Y},
        [-0.05837734, 2.452374, -1.30908, 0.4885653, 0],
    ),
    "lambda=0.4, alpha=0.3, standardize=FALSE": (
        elastic_net(Y.std(), standardize=False),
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
    "lambda=0.4, alpha=0.3, weights": (
        elastic_net(WEIGHTED_STD),
        {"y": Y, "sample_weight": WEIGHT},
        [0.03492263, 3.66119, -1.32497, 0.5871945, 0],
    ),
    "lambda=0.4, alpha=0, weights": (
        Ridge(WEIGHT.sum() * 0.4 / WEIGHTED_STD, standardize=True),
        {"y": Y, "sample_weight": WEIGHT},
        [0.03040355, 3.723432, -1.367775, 0.6237974, 0.02480457],
    ),
    "lambda=0.4, alpha=0.3, intercept=FALSE": (
        elastic_net(np.mean((Y + 5) ** 2) ** 0.5, fit_intercept=False),
        {"y": Y + 5},
        [0, 2.949502, -1.455161, 0.5133204, 0],
    ),
    "lambda=0.4, alpha=0.3, intercept=FALSE, weights": (
        elastic_net(np.average((Y + 5) ** 2, weights=WEIGHT) ** 0.5, fit_intercept=False),
        {"y": Y + 5, "sample_weight": WEIGHT},
        [0, 3.98867, -1.448926, 0.6306072, 0],
    ),
    "lambda=0.4, alpha=0.3, family=gaussian()": (
        elastic_net(1),
        {"y": Y},
        [-0.0512687, 2.24248, -1.183721, 0.4895331, 0],
    ),
    "lambda=0.4, penalty.factor=c(0.5, Inf, 2, 5)": (
        Lasso(0.4, standardize=True, penalty_factor=[0.5, np.inf, 2, 5] / np.mean([0.5, 1, 2, 5])),
        {"y": Y},
        [-0.05163899, 3.095714, 0, 0.5596656, 0],
    ),
    "binomial, lambda=0.04, alpha=0.3": (
        LogisticRegression(alpha=40 * 0.04, l1_ratio=0.3, standardize=True),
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


@pytest.mark.parametrize(
    ("weight", "cvm"),
    [
        (np.ones(40), [13.34803, 7.727933, 6.525919, 6.590391, 6.890014]),
        (WEIGHT, [22.44178, 13.48603, 10.17272, 9.217729, 8.94116]),
    ],
    ids=["plain", "weights"],
)
def test_glmnet_weights_folds_by_their_size(weight, cvm):
    foldid = np.repeat([1, 2, 3], [4, 8, 28])
    model = LassoCV(alphas=[2, 1, 0.5, 0.25, 0.12], cv=PredefinedSplit(foldid), standardize=True)
    model.set_params(tol=1e-12).fit(X, Y, weight)
    sizes = np.bincount(foldid, weight)[1:]
    np.testing.assert_allclose(np.average(model.mse_path_, axis=1, weights=sizes), cvm, rtol=1e-6)
    assert model.alpha_ == model.alphas_[model.mse_path_.mean(axis=1).argmin()]
