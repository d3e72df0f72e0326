"""Optimality of logistic, multinomial and Poisson models on real data, at default settings."""

import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from benchmarks.certificates import logistic_violation, poisson_violation
from jaxreg import LogisticRegression, LogisticRegressionCV, PoissonRegressor
from tests.smooth_support import l2_and_l1, tight_logistic, tight_poisson
from tests.support import assert_same_model, slow

raw_and_standardised = pytest.mark.parametrize("prepare", [lambda X: X, scale], ids=["raw", "std"])


@pytest.fixture
def read(request):
    def read(name):
        if name == "breast_cancer":
            return load_breast_cancer(return_X_y=True)
        data = request.getfixturevalue("load")(name)
        return data["X"], data["y"]

    return read


def assert_optimal(model, X, y, C, l1_ratio):
    model.fit(X, y)
    assert logistic_violation(X, y, model.coef_, model.intercept_, 1 / C / len(y), l1_ratio) < 1e-6


@pytest.mark.parametrize("name", ["breast_cancer", "spambase", "leukemia", "colon"])
@raw_and_standardised
@l2_and_l1
@pytest.mark.parametrize("C", [0.05, 1e4])
def test_logistic(read, name, prepare, l1_ratio, C):
    X, y = read(name)
    assert_optimal(LogisticRegression(C=C, l1_ratio=l1_ratio), prepare(X), y, C, l1_ratio)


@pytest.mark.parametrize(
    ("prepare", "C", "l1_ratio"), [slow(scale, 1.0, 0.0), (lambda X: X, 0.01, 1.0)]
)
def test_multinomial(read, prepare, C, l1_ratio):
    X, y = read("usps_zip")
    assert_optimal(LogisticRegression(C=C, l1_ratio=l1_ratio), prepare(X), y, C, l1_ratio)


@raw_and_standardised
@l2_and_l1
@pytest.mark.parametrize("alpha", [10, 1e-4])
def test_poisson(read, prepare, l1_ratio, alpha):
    X, y = read("bikeshare")
    X = prepare(X)
    model = PoissonRegressor(alpha=alpha, l1_ratio=l1_ratio).fit(X, y)
    assert poisson_violation(X, y, model.coef_, model.intercept_, alpha, l1_ratio) < 1e-6


@pytest.mark.parametrize("name", ["breast_cancer", "colon"])
@l2_and_l1
def test_default_cross_validation_of_raw_data(read, name, l1_ratio):
    X, y = read(name)
    model = LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X, y)
    alpha = model.alpha_ / len(y)
    assert logistic_violation(X, y, model.coef_, model.intercept_, alpha, l1_ratio) < 1e-6


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("breast_cancer", LogisticRegression(), tight_logistic()),
        ("spambase", LogisticRegression(), tight_logistic()),
        ("spambase", LogisticRegression(C=float("inf")), tight_logistic(alpha=0)),
        ("bikeshare", PoissonRegressor(), tight_poisson()),
    ],
)
def test_agrees_with_scikit_learn(read, name, ours, theirs):
    assert_same_model(ours.fit(*read(name)), theirs.fit(*read(name)), 1e-7)
