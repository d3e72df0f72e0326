"""The general estimator against statsmodels, and against values that skglm 0.5 found."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

from jaxreg import GeneralizedLinearEstimator, datafits, penalties
from tests.support import assert_close, counts

LOG = families.links.Log()


@pytest.mark.parametrize(
    ("datafit", "family", "draw"),
    [
        (datafits.Gamma(), families.Gamma(LOG), lambda rng, mean: rng.gamma(2, mean / 2)),
        (
            datafits.Tweedie(1.4),
            families.Tweedie(LOG, 1.4),
            lambda rng, mean: rng.poisson(mean) * rng.gamma(2, 0.5, mean.shape),
        ),
        (
            datafits.NegativeBinomial(0.7),
            families.NegativeBinomial(alpha=0.7),
            lambda rng, mean: rng.poisson(rng.gamma(2, mean / 2)),
        ),
        (datafits.Logistic(), families.Binomial(), lambda rng, mean: rng.beta(mean, 1)),
    ],
    ids=["gamma", "tweedie", "negative-binomial", "proportions"],
)
def test_two_targets_with_an_offset_each_are_statsmodels(datafit, family, draw):
    rng = np.random.default_rng(0)
    X, offset, weight = rng.normal(size=(80, 3)), rng.normal(0, 0.5, (80, 2)), 1 + counts(80)
    y = draw(rng, np.exp(X[:, :2] / 2 + offset))
    ours = GeneralizedLinearEstimator(datafit, alpha=0).fit(X, y, weight, offset)
    for target in range(2):
        rows = {"offset": offset[:, target], "freq_weights": weight}
        theirs = GLM(y[:, target], np.c_[np.ones(80), X], family, **rows).fit(tol=1e-14)
        assert_close(np.r_[ours.intercept_[target], ours.coef_[target]], theirs.params, 1e-6)


@pytest.mark.parametrize(
    ("datafit", "penalty", "alpha", "expected"),
    [
        (
            None,
            penalties.SparseGroup(["a", "a", "b", "b", "c", "c"], 0.5),
            0.06,
            [0, 0.43108423, 0.22162776],
        ),
        (None, penalties.MCP(3.0), 0.1, [0, 0.501533759, 0.214754766]),
        (None, penalties.SCAD(3.7), 0.1, [0, 0.525831851, 0.153304534]),
        (datafits.Huber(0.5), None, 0.02, [-0.028891245, 0.482361517, 0.246292729]),
    ],
    ids=["sparse-group", "mcp", "scad", "huber"],
)
def test_coefficients_are_skglms(datafit, penalty, alpha, expected):
    X, y = load_diabetes(return_X_y=True)
    X, y = X[:, :6] / X[:, :6].std(axis=0), (y - y.mean()) / y.std()
    model = GeneralizedLinearEstimator(datafit, penalty, alpha=alpha, fit_intercept=False)
    assert_close(model.fit(X, y).coef_, np.r_[0, expected, 0, 0], 1e-7)
