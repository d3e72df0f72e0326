"""Ridge on columns that a Gram matrix, or float32, cannot hold."""

import functools

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

from jaxreg import BandedRidgeCV, Ridge, RidgeClassifier, RidgeCV
from jaxreg import functional as F
from jaxreg._ridge.training_set import TrainingSet
from jaxreg.testing import as_device
from tests.support import assert_close, assert_same_model, both_shapes, only_thorough, regression


def powers(rng):
    t = rng.random(215)
    X = t[:, None] ** np.arange(1, 21)
    span = np.polynomial.chebyshev.chebvander(2 * t - 1, 19)
    return X, np.sin(12 * t) + 0.1 * rng.normal(size=215), span


def years(rng, n_others=5):
    year, others = rng.integers(1990, 2025, 200).astype(float), rng.normal(size=(200, n_others))
    span = ((year[:, None] - 2007) / 17) ** np.arange(5)
    y = span @ [0, 1, -2, 1, 3] + others[:, 0] + 0.4 * rng.normal(size=200)
    return np.c_[year[:, None] ** np.arange(1, 5), others], y, span


def shares(rng):
    parts, others = rng.dirichlet(np.ones(6), 200), rng.normal(size=(200, 5))
    y = parts @ np.arange(6) * 3 + others[:, 0] + 0.5 * rng.normal(size=200)
    return np.c_[parts.astype(np.float32), others], y, np.c_[np.ones(200), parts]


def predictions(span, others, y, alpha, train=slice(None)):
    """Fit ridge where the well-conditioned `span` stands for the intercept and free columns."""
    X = np.c_[span, others]
    prior = alpha**0.5 * np.eye(X.shape[1])[span.shape[1] :]
    return X @ np.linalg.lstsq(np.r_[X[train], prior], np.r_[y[train], np.zeros(len(prior))])[0]


def case(make, seed):
    """Return X, y, the factors, and a function that predicts as the right model does."""
    X, y, span = make(np.random.default_rng(seed))
    n_free = span.shape[1] - 1
    factor = 1.0 * (np.arange(X.shape[1]) >= n_free)
    return X, y, factor, functools.partial(predictions, span, X[:, n_free:], y)


wide_years = functools.partial(years, n_others=220)
hard = pytest.mark.parametrize("make", [powers, years, shares, wide_years])


@hard
@pytest.mark.parametrize("seed", range(3))
def test_unpenalised_columns_keep_their_digits(make, seed):
    X, y, factor, right = case(make, seed)
    models = [
        Ridge(penalty_factor=factor).fit(X, y),
        Ridge(penalty_factor=factor).fit(sparse.csr_array(X), y),
        RidgeCV([1.0], penalty_factor=factor).fit(X, y),
        RidgeCV([1.0], cv=3, penalty_factor=factor).fit(X, y),
        banded := BandedRidgeCV(penalty_factor=factor).fit(X, y),
    ]
    for model in models:
        expected = right(banded.alpha_[0] if model is banded else 1.0)
        assert np.mean((model.predict(X) - expected) ** 2) < 2e-3 * y.var(), model
    signs = 2.0 * (y > y.mean()) - 1
    classifier = RidgeClassifier(penalty_factor=factor).fit(X, signs)
    assert_close(classifier.coef_.ravel(), Ridge(penalty_factor=factor).fit(X, signs).coef_)


@pytest.mark.parametrize("make", [years, wide_years])
def test_held_out_errors_beside_unpenalised_columns(make):
    X, y, factor, right = case(make, 0)
    cv = KFold(3)
    banded = BandedRidgeCV(cv=cv, penalty_factor=factor).fit(X, y)
    alpha = banded.alpha_[0]
    plain = RidgeCV([alpha], cv=cv, penalty_factor=factor, scoring="neg_mean_squared_error")
    errors = [np.mean((right(alpha, train) - y)[test] ** 2) for train, test in cv.split(X)]
    assert_close(-banded.cv_scores_, errors, 1e-4)
    assert_close(-plain.fit(X, y).cv_scores_[:, 0], errors, 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_float32_shares_get_coefficients_that_float32_can_hold(seed):
    X, y, factor, right = case(shares, seed)
    X = X.astype(np.float32)
    assert_close(Ridge(penalty_factor=factor).fit(X, y).predict(X), right(1.0), 1e-5)
    assert_close(Ridge(0).fit(X, y).predict(X), right(0.0), 1e-5)


def test_known_factors_under_jit_in_float32():
    X, y, factor, right = case(shares, 0)
    found = jax.jit(lambda X: F.ridge(X, y, 1.0, penalty_factor=factor))(X.astype(np.float32))
    # The shares' rounding is a direction of X that float32 can neither use nor rule out.
    assert not found.converged
    assert_close(X @ found.coef + found.intercept, right(1.0), 1e-5)


def excess(X, y, alpha, found):
    """Return half the mean objective above its least, over the variance of y."""
    X, y, coef = (np.asarray(array, float) for array in (X, y, found.coef))
    stacked = np.r_[X - X.mean(axis=0), alpha**0.5 * np.eye(X.shape[1])]
    scale, right = np.linalg.norm(stacked, axis=0), np.r_[y - y.mean(), 0 * coef]
    least = stacked / scale @ np.linalg.lstsq(stacked / scale, right)[0] - right
    residual = X @ coef + float(found.intercept) - y
    return (residual @ residual + alpha * coef @ coef - least @ least) / (2 * len(y) * y.var())


compiled_ridge = jax.jit(F.ridge)


@pytest.mark.parametrize("alpha", [0.0, 1e-8, 1e-5, 1.0])
def test_float32_reaches_and_certifies_the_optimum_on_spectra(load, alpha):
    X, y = (load("tecator")[name].astype(np.float32) for name in "Xy")
    found = compiled_ridge(X, y, alpha)
    assert found.converged
    assert excess(X, y, alpha, found) <= found.gap <= 1e-4


@pytest.mark.parametrize("alpha", [0.0, 1e-6, 1.0])
@pytest.mark.parametrize("kind", ["graded", "copies", "far"])
def test_the_gap_is_a_bound_in_float32(kind, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(215, 100))
    y = X[:, 0] - X[:, 1] + 0.1 * rng.normal(size=215)
    if kind == "graded":
        X = (X + X[:, :1]) * np.geomspace(1e-6, 1e6, 100)
    else:
        X = X[:, -1:] + 1e-4 * X if kind == "copies" else X + 1e6
    X, y = X.astype(np.float32), y.astype(np.float32)
    found = compiled_ridge(X, y, alpha)
    assert excess(X, y, alpha, found) <= found.gap
    assert found.converged == (found.gap <= 1e-4) == (kind != "far")


@both_shapes
@pytest.mark.parametrize("alphas", [0.0, 1.0, [0.5, 1.0]], ids=str)
@pytest.mark.parametrize("free", [0, 1])
def test_a_wrong_model_is_not_certified(shape, alphas, free, x64, monkeypatch):
    X, y = regression(shape)
    factor, solve = 1.0 * (np.arange(shape[1]) >= free), TrainingSet.solve
    assert F.ridge(X, y, alphas, penalty_factor=factor, tol=0).converged.all()

    def spoiled(self, alphas, then):
        return solve(self, alphas, lambda one: then(one._replace(coef=1.1 * one.coef)))

    monkeypatch.setattr(TrainingSet, "solve", spoiled)
    assert not F.ridge(X, y, alphas, penalty_factor=factor).converged.any()


@only_thorough
def test_a_tpu_gives_the_model_of_a_cpu_on_unscaled_columns(load):
    X, y = (load("ames")[name].astype(np.float32) for name in "Xy")
    expected = Ridge().fit(X, y)
    with as_device("tpu"):
        assert_same_model(Ridge().fit(X, y), expected, 1e-4)


def test_many_features_beside_an_unpenalised_one():
    X, y = regression((50, 50_000))
    factor = np.r_[0, np.ones(49_999)]
    model = Ridge(penalty_factor=factor).fit(X, y)
    residual = y - model.predict(X)
    assert model.solver_ == "direct"
    assert_close(residual @ X, factor * model.coef_, 1e-6)
