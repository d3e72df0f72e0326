"""The Gamma, Tweedie, quantile and least-squares estimators, and groups in the named ones."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import linear_model

import jaxreg
from jaxreg import GeneralizedLinearEstimator, datafits, penalties
from tests.objectives import draw
from tests.support import assert_close, assert_same_model, counts, regression

TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.parametrize(
    ("name", "parameters", "data"),
    [
        ("GammaRegressor", {"alpha": 0.1, **TIGHT}, datafits.Gamma()),
        *(("TweedieRegressor", {"power": p, **TIGHT}, datafits.Gamma()) for p in (0, 1, 1.7, 2)),
        ("TweedieRegressor", {"power": 1.3, "alpha": 0, **TIGHT}, datafits.Poisson()),
        ("QuantileRegressor", {"quantile": 0.83, "alpha": 0.02}, datafits.Squared()),
        ("QuantileRegressor", {"quantile": 0.31, "alpha": 0}, datafits.Squared()),
        ("LinearRegression", {}, datafits.Squared()),
        ("LinearRegression", {"positive": True}, datafits.Squared()),
    ],
)
def test_models_and_scores_are_scikit_learns(name, parameters, data):
    (X, y), weight = draw(data), counts(80)
    ours, theirs = (
        getattr(library, name)(**parameters).fit(X, y, weight) for library in (jaxreg, linear_model)
    )
    assert_same_model(ours, theirs, 1e-7)
    assert ours.score(X, y, weight) == pytest.approx(theirs.score(X, y, weight))
    if hasattr(theirs, "singular_"):
        assert_close(ours.singular_, theirs.singular_)
        assert ours.rank_ == theirs.rank_


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_several_quantiles_of_wide_data_have_scikit_learns_supports(layout):
    X, y = draw(datafits.Squared(), (41, 150))
    ours = jaxreg.QuantileRegressor(quantile=[0.2, 0.7], alpha=0.05).fit(layout(X), y)
    for coef, quantile in zip(ours.coef_, ours.quantile, strict=True):
        theirs = linear_model.QuantileRegressor(quantile=quantile, alpha=0.05).fit(X, y)
        assert_close(coef, theirs.coef_, 1e-7)
        np.testing.assert_array_equal(coef != 0, abs(theirs.coef_) > 1e-10)


def test_each_quantile_is_tuned_as_it_is_alone():
    X, y = draw(datafits.Squared())
    options = {"alphas": [0.1, 0.03, 0.003], "cv": 3}
    both = jaxreg.QuantileRegressorCV(quantile=[0.21, 0.9], alpha_per_target=True, **options)
    alone = jaxreg.QuantileRegressorCV(quantile=0.9, **options).fit(X, y)
    assert_close(both.fit(X, y).cv_scores_[..., 1], alone.cv_scores_, 1e-5)
    assert_close(both.predict(X)[:, 1], alone.predict(X), 1e-6)


def test_a_tweedie_target_of_nearly_all_zeros_fits():
    X, y = draw(datafits.Gamma(), (200, 6))
    y[2:] = 0
    tuned = jaxreg.TweedieRegressorCV(power=1.5, alphas=5).fit(X, y)
    theirs = linear_model.TweedieRegressor(power=1.5, alpha=tuned.alpha_, **TIGHT).fit(X, y)
    assert_same_model(tuned, theirs, 1e-6)


@pytest.mark.parametrize(
    ("model", "datafit", "alpha"),
    [
        (jaxreg.LogisticRegression(alpha=4), datafits.Logistic(), 0.05),
        (jaxreg.LogisticRegressionCV(alphas=[4], cv=2), datafits.Logistic(), 0.05),
        (jaxreg.PoissonRegressor(alpha=0.2), datafits.Poisson(), 0.2),
        (jaxreg.CoxRegressorCV(alphas=[0.1], cv=2), datafits.Cox(), 0.1),
    ],
    ids=str,
)
def test_feature_groups_make_the_group_lasso(model, datafit, alpha):
    (X, y), labels = draw(datafit), [0, 0, 1, 1, 1, 2]
    expected = GeneralizedLinearEstimator(datafit, penalties.Group(labels), alpha=alpha).fit(X, y)
    assert_close(model.set_params(feature_groups=labels).fit(X, y).coef_.ravel(), expected.coef_)


@pytest.mark.parametrize(
    ("datafit", "n_classes"), [(datafits.Logistic(), 2), (datafits.Multinomial(), 3)]
)
def test_probabilities_are_weighted_labels(datafit, n_classes):
    X, _ = draw(datafit)
    chances = np.random.default_rng(0).dirichlet(np.ones(n_classes), len(X))
    y = chances if datafit.couples_outputs else chances[:, 1]
    ours = GeneralizedLinearEstimator(datafit, penalties.L2(), alpha=1 / len(X)).fit(X, y)
    repeated = np.tile(X, (n_classes, 1)), np.arange(n_classes).repeat(len(X)), chances.T.ravel()
    theirs = linear_model.LogisticRegression(**TIGHT).fit(*repeated)
    assert_close(ours.predict_proba(X), theirs.predict_proba(X), 1e-7)
    assert 0 < ours.score(X, y) < 1


@pytest.mark.parametrize(
    ("name", "digits"),
    [
        ("longley", 11),
        ("filip", 7),
        ("wampler1", 8),
        ("wampler5", 6),
        ("norris", 12),
        ("noint1", 13),
    ],
)
def test_least_squares_has_nists_digits(name, digits, load):
    data = load(f"nist_{name}")
    model = jaxreg.LinearRegression(fit_intercept=bool(data["has_intercept"]))
    found = np.r_[model.fit(data["X"], data["y"]).intercept_, model.coef_]
    np.testing.assert_allclose(found[-len(data["certified"]) :], data["certified"], 10.0**-digits)


@pytest.mark.parametrize("outlier", [1e6, 999_999_999, 1e12])
def test_the_size_of_an_outlier_does_not_move_a_quantile_model(outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(121, 5))
    y = 2 * X[:, 0] - X[:, 1] + rng.normal(size=len(X))
    mild, far = (np.r_[first, y[1:]] for first in (100, outlier))
    expected = linear_model.QuantileRegressor(alpha=0.01).fit(X, mild).coef_
    assert_close(jaxreg.QuantileRegressor(alpha=0.01).fit(X, far).coef_, expected)
    tuned = jaxreg.QuantileRegressorCV(alphas=[0.3, 0.1, 0.01], cv=[(range(81), range(81, 121))])
    scores = tuned.fit(X, mild).cv_scores_
    assert tuned.fit(X, far).cv_scores_ == pytest.approx(scores, rel=1e-5)


def test_a_fold_that_trains_on_zeros_does_not_decide_alpha():
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.r_[1:4, np.zeros(297)]
    X[:3, 0] += 4
    assert jaxreg.TweedieRegressorCV(power=1.5, alphas=[10, 1, 0.1, 0.01]).fit(X, y).alpha_ == 0.01


@pytest.mark.parametrize("kind", ["continuous", "tied", "outlier"])
def test_a_tall_quantile_path_reaches_the_linear_programs_optima(kind):
    """Here most rows are pooled, and the weights are far from equal."""
    X, y = regression((700, 4))
    X, y = (X.round(), y.round()) if kind == "tied" else (X, y)
    y[0] += 1e3 * (kind == "outlier")
    weight, alphas = np.random.default_rng(0).lognormal(0, 2, len(y)), np.geomspace(0.5, 1e-3, 8)
    model = jaxreg.QuantileRegressorCV(quantile=0.8, alphas=alphas, cv=2, store_path=True)
    path = model.fit(X, y, weight).coef_path_

    def objective(coef, alpha):
        level = np.quantile(y - X @ coef, 0.8, weights=weight, method="inverted_cdf")
        residual = y - X @ coef - level
        return np.average(residual * (0.8 - (residual < 0)), weights=weight) + alpha * sum(
            abs(coef)
        )

    for coef, alpha in zip(path[1::3], alphas[1::3], strict=True):
        theirs = linear_model.QuantileRegressor(quantile=0.8, alpha=alpha)
        best = theirs.fit(X, y, weight / weight.mean()).coef_
        assert objective(coef, alpha) == pytest.approx(objective(best, alpha), rel=1e-7)


def test_bounded_quantile_folds_without_a_penalty_are_certified():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 10))
    y = X[:, :3] @ rng.normal(size=3) + rng.normal(size=300)
    model = jaxreg.QuantileRegressorCV(quantile=0.3, alphas=[0.0], bounds=(0, 0.5)).fit(X, y)
    cost = np.r_[np.zeros(11), np.repeat([0.3, 0.7], 300)]
    sides = np.c_[X, np.ones(300), np.eye(300), -np.eye(300)]
    bounds = [(0, 0.5)] * 10 + [(None, None)] + [(0, None)] * 600
    assert_close(model.coef_, optimize.linprog(cost, A_eq=sides, b_eq=y, bounds=bounds).x[:10])
