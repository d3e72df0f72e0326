"""Real data sets and published values, from the folder that JAXREG_DATA names."""

import numpy as np
import pytest

from benchmarks.certificates import relative_gap
from jaxreg import ElasticNet, ElasticNetCV, Lasso, LassoCV, Ridge, RidgeCV
from tests.support import assert_close, reference, slow

TALL = ["california", "prostate", "hitters", "communities_crime", "ames", "hotel_rates", "tecator"]
DENSE = [*TALL, "gasoline", "eyedata", "riboflavin", "wheat", "mice"]
# Correct digits in the worst coefficient, from a QR of centred columns of unit norm.
QR_DIGITS = {
    "longley": 13.3,
    "filip": 8.0,
    "wampler1": 9.3,
    "wampler2": 13.4,
    "wampler3": 9.2,
    "wampler4": 8.5,
    "wampler5": 6.5,
    "norris": 13.3,
    "pontius": 13.2,
    "noint1": 14.5,
    "noint2": 14.5,
}


def standardised(X, ddof=0):
    scale = X.std(axis=0, ddof=ddof)
    return (X - X.mean(axis=0)) / np.where(scale > 0, scale, 1)


@pytest.fixture(params=["raw", "standardised"])
def dataset(request, load, name):
    data = load(name)
    return data["X"] if request.param == "raw" else standardised(data["X"]), data["y"]


@pytest.mark.parametrize("name", QR_DIGITS)
def test_nist(load, name):
    data = load(f"nist_{name}")
    model = Ridge(0, fit_intercept=bool(data["has_intercept"])).fit(data["X"], data["y"])
    fitted = np.append(model.intercept_, model.coef_)[-len(data["certified"]) :]
    digits = -np.log10(abs(fitted / data["certified"] - 1).max() + 1e-16)
    assert digits >= QR_DIGITS[name] - 1.5


def test_prostate_table(load):
    """Table 3.3 of The Elements of Statistical Learning."""
    data = load("prostate")
    train = data["train"].astype(bool)
    X, y = standardised(data["X"], ddof=1)[train], data["y"][train]
    plain, lasso = Ridge(0).fit(X, y), Lasso(0.209).fit(standardised(X), y)
    assert np.append(plain.intercept_, plain.coef_) == pytest.approx(data["esl33_ls"], abs=5e-4)
    assert Ridge(24).fit(X, y).coef_ == pytest.approx(data["esl33_ridge"][1:], abs=2.5e-3)
    coef = lasso.coef_ / X.std(axis=0)
    intercept = lasso.intercept_ - X.mean(axis=0) @ coef
    assert np.append(intercept, coef) == pytest.approx(data["esl33_lasso"], abs=5e-4)


def check_tuned(model, X, y):
    l1_ratio = getattr(model.fit(X, y), "l1_ratio", 1.0)
    intercepts = y.mean() - model.coef_path_ @ X.mean(axis=0)
    path = relative_gap(X, y, model.coef_path_, intercepts, model.alphas_, l1_ratio).max()
    final = relative_gap(X, y, model.coef_, model.intercept_, model.alpha_, l1_ratio).max()
    assert path <= model.tol
    assert final < 1e-7
    pull = abs(X.T @ (y - model.predict(X))) / len(y)
    assert not model.coef_[pull < 0.99 * model.alpha_ * l1_ratio].any()


@pytest.mark.parametrize("name", [*DENSE[:-1], slow(DENSE[-1])])
def test_lasso_meets_tol(dataset, name):
    model = LassoCV(eps=5e-2 if name == "mice" else 1e-3, store_path=True)
    check_tuned(model, *dataset)


@pytest.mark.parametrize("name", ["hitters", "ames", "tecator", "gasoline"])
@pytest.mark.parametrize("l1_ratio", [0.5, 0.0])
def test_elastic_net_meets_tol(dataset, l1_ratio):
    check_tuned(ElasticNetCV(l1_ratio=l1_ratio, store_path=True), *dataset)


@pytest.mark.parametrize("name", ["hitters", "ames", "tecator", "gasoline", "riboflavin"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_a_small_alpha_from_a_cold_start(dataset, l1_ratio):
    X, y = dataset
    alpha = 1e-4 * abs(X.T @ (y - y.mean())).max() / len(y)
    model = ElasticNet(alpha, l1_ratio=l1_ratio).fit(X, y)
    assert relative_gap(X, y, model.coef_, model.intercept_, alpha, l1_ratio) < 1e-7


@pytest.mark.parametrize("name", DENSE[:-1])
def test_ridge_agrees_with_the_svd_solver(dataset):
    tuned = RidgeCV(np.geomspace(1e-2, 1e5, 8)).fit(*dataset)
    single = Ridge(tuned.alpha_).fit(*dataset)
    expected = reference(single).fit(*dataset)
    for model in (tuned, single):
        assert_close(model.coef_, expected.coef_)
        assert_close(model.predict(dataset[0]), expected.predict(dataset[0]))
