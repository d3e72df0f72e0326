"""Ordinary inputs on which a weaker certificate reports success far from the optimum."""

import jax
import numpy as np
import pytest
from scipy import sparse, special
from sklearn.model_selection import KFold

from jaxreg import (
    ConvergenceWarning,
    ElasticNetCV,
    GroupLasso,
    GroupLassoCV,
    Lasso,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    MultiTaskLasso,
    PoissonRegressor,
    PoissonRegressorCV,
    Ridge,
    RidgeCV,
    bootstrap,
)
from jaxreg import functional as F
from jaxreg._problems import repair
from jaxreg._solvers.root_newton import RootNewton
from tests.interior_point import Objective
from tests.smooth_support import classification, count_data, tight_logistic
from tests.support import assert_close, assert_same_model, both_shapes, only_thorough, regression
from tests.test_ridge_precision import case, powers, shares, years


def objective(loss, X, y, l1=0.0, l2=0.0):
    """Return the problem with these weights against the mean loss."""
    ones, y = np.ones(X.shape[1]), np.eye(3)[y].T if loss == "multinomial" else 1.0 * y[None]
    groups, bounds = np.arange(len(ones)), (-np.inf * ones, np.inf * ones)
    return Objective(loss, X, y, np.ones(len(X)), l1 * ones, l2 * ones, groups, *bounds, True)


def value(problem, coef, intercept):
    return float(problem.value(np.column_stack([np.ravel(intercept), np.atleast_2d(coef)])))


def assert_optimal(problem, coef, intercept, share=1e-6):
    assert value(problem, coef, intercept) <= problem.value(problem.minimum()) * (1 + share)


@pytest.fixture
def no_repairs(monkeypatch):
    monkeypatch.setattr(RootNewton, "solve", lambda *_: pytest.fail("A model was repaired."))


@pytest.mark.parametrize("model", [Lasso(0), GroupLasso(0), Lasso(1e-30)], ids=str)
def test_powers_without_a_penalty(model):
    X, y, span = powers(np.random.default_rng(0))
    best = span @ np.linalg.lstsq(span, y)[0]
    assert model.fit(X, y).score(X, y) > 1 - np.var(y - best) / np.var(y) - 2e-4 > 0.98


@pytest.mark.parametrize("make", [powers, years, shares])
@pytest.mark.parametrize("kind", [Lasso, GroupLasso, MultiTaskLasso])
@pytest.mark.parametrize("seed", range(3))
def test_collinear_unpenalised_columns(make, kind, seed):
    X, y, factor, right = case(make, seed)
    model = kind(1e3, penalty_factor=factor).fit(X, y[:, None] if kind is MultiTaskLasso else y)
    assert np.mean((y - np.ravel(model.predict(X))) ** 2) < 1.02 * np.mean((y - right(1e12)) ** 2)


@pytest.mark.parametrize("kind", [LassoCV, GroupLassoCV, PoissonRegressorCV, LogisticRegressionCV])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_batch_tunes_collinear_unpenalised_columns(kind, layout, no_repairs):
    X, y, span = years(np.random.default_rng(0))
    y = {PoissonRegressorCV: np.exp(y / 4).round(), LogisticRegressionCV: y > 0}.get(kind, y)
    model = kind(alphas=[1.0, 0.1, 0.01], cv=3, penalty_factor=[0] * 4 + [1] * 5, tol=1e-7)
    expected = model.fit(np.c_[span[:, 1:], X[:, 4:]], y).coef_[..., 4:], model.cv_scores_
    assert_close(model.fit(layout(X), y).coef_[..., 4:], expected[0], 1e-4)
    assert_close(model.cv_scores_, expected[1], 1e-4)


def near_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(215, 1)) + 1e-3 * rng.normal(size=(215, 100))
    return X, 1000 * (X[:, 0] - X[:, 1])


jitted_lasso = jax.jit(F.lasso)


@only_thorough
def test_near_copies_in_float32():
    X, y = near_copies()
    fit = jitted_lasso(X, y, 1e-4)
    assert fit.converged
    assert_optimal(objective("squared", X, y, 1e-4), fit.coef, fit.intercept, 1e-3)


@only_thorough
def test_spectra_in_float32(load):
    X, y = (load("tecator")[name] for name in "Xy")
    fit = jitted_lasso(X, y, 1e-5)
    assert fit.converged
    assert value(objective("squared", X, y, 1e-5), *fit[:2]) == pytest.approx(1.778, abs=1e-3)

    fit = jax.jit(lambda X: F.logistic(X, 1.0 * (y > 20), 1e4, l1_ratio=1.0))(X)
    assert fit.converged
    assert_optimal(objective("logistic", X, y > 20, 1e-4 / len(y)), *fit[:2], 1e-3)


def test_what_float32_cannot_reach_is_not_converged():
    X, y = near_copies()
    X[:, 1] = X[:, 0] + 1e-7 * y
    fit = jitted_lasso(X, y, 0.0)
    assert not fit.converged
    assert value(objective("squared", X, y), *fit[:2]) < y.var() / 2


def outliers(loss, code):
    """Return data with a code in ten rows that it suits, and which rows are free of it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    y = 1 * (rng.random(1000) < special.expit(2 * X[:, 0] - X[:, 1]))
    if loss == "multinomial":
        y += y * (X[:, 0] + rng.logistic(size=1000) > 1)
    if loss == "poisson":
        y = rng.poisson(np.exp(X[:, 0] / 2))
    rows = np.flatnonzero(y == (0 if loss == "poisson" else y.max()))[:10]
    X[rows, 0] = code
    return X, y, ~np.isin(np.arange(1000), rows)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
@pytest.mark.parametrize("code", [999_999, 1e12])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_code_for_missing_values_changes_no_classifier(loss, code, layout):
    X, y, clean = outliers(loss, code)
    folds = list(KFold(5).split(X))
    tuned = LogisticRegressionCV(cv=folds).fit(layout(X), y)
    expected = LogisticRegressionCV(cv=folds).fit(X * clean[:, None], y, sample_weight=clean)
    assert tuned.alpha_ == pytest.approx(expected.alpha_, rel=1e-12)
    assert_same_model(tuned, expected)
    for alpha in (1.0, 0.0):
        expected = LogisticRegression(alpha=alpha).fit(X[clean], y[clean])
        assert_same_model(LogisticRegression(alpha=alpha).fit(layout(X), y), expected)


def test_each_point_of_a_grid_is_its_own_optimum_despite_a_code(x64):
    X, y, clean = outliers("logistic", 9_999_999)
    expected = [LogisticRegression(C=C).fit(X[clean], y[clean]).coef_[0] for C in (0.1, 1, 10)]
    assert_close(F.logistic(X, y, [0.1, 1, 10]).coef, expected, 1e-3)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_code_decides_no_poisson_grid(l1_ratio):
    X, y, clean = outliers("poisson", -1e8)
    tuned, expected = (
        PoissonRegressorCV(l1_ratio=l1_ratio, alphas=20).fit(X[rows], y[rows])
        for rows in (slice(None), clean)
    )
    assert_close(tuned.alphas_, expected.alphas_)
    assert_close(tuned.coef_, expected.coef_, 0.05)
    problem = objective("poisson", X, y, tuned.alpha_ * l1_ratio, tuned.alpha_ * (1 - l1_ratio))
    assert_optimal(problem, tuned.coef_, tuned.intercept_)


def test_a_log_normal_column():
    rng = np.random.default_rng(0)
    X = np.c_[np.exp(6 * rng.normal(size=1000)), rng.normal(size=(1000, 3))]
    y = rng.random(1000) < special.expit(X[:, 0] - 2)
    model = LogisticRegressionCV().fit(X, y)
    assert_optimal(
        objective("logistic", X, y, l2=model.alpha_ / 1000), model.coef_, model.intercept_
    )
    truth = np.mean(np.logaddexp(0, np.where(y, -1, 1) * (X[:, 0] - 2)))
    assert -model.cv_scores_.mean(axis=0).max() < truth + 0.01


@pytest.mark.parametrize(("C", "l1_ratio"), [(1e11, 1), (1e12, 0)])
def test_the_optimum_of_separable_data_under_a_weak_penalty(C, l1_ratio, x64):
    X = np.random.default_rng(0).normal(size=(80, 4))
    y, alpha = X @ [1, 2, 0, -1] > 0, 1 / (80 * C)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    coef, margin = model.coef_[0], np.where(y, 1, -1) * model.decision_function(X)
    gradient = np.where(y, -1, 1) * special.expit(-margin) @ X / 80
    assert_close(gradient, -alpha * (np.sign(coef) if l1_ratio else coef), 1e-6)
    assert_close(F.logistic(X, y, [C], l1_ratio=l1_ratio).coef[0], coef, 1e-2)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_l1_on_wide_collinear_unscaled_data(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 70)) + 1e-3 * rng.normal(size=(40, 70))
    y = rng.poisson(np.exp(X[:, 0] / 2))
    X = (X + 10) * np.exp(3 * rng.normal(size=70))
    if loss == "logistic":
        y, model = y > 1, LogisticRegression(alpha=40 * 1e-5, l1_ratio=1)
    else:
        model = PoissonRegressor(alpha=1e-5, l1_ratio=1)
    model.fit(X, y)
    assert_optimal(objective(loss, X, y, 1e-5), model.coef_, model.intercept_)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson"])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("max_iter", [2, 3, 100])
def test_a_gap_bounds_the_excess_over_the_null_deviance(loss, l1_ratio, max_iter, x64, no_repairs):
    X, y = count_data() if loss == "poisson" else classification(2 + (loss == "multinomial"))
    strength, factor = 0.02 if loss == "poisson" else 1 / (0.02 * len(y)), np.sign(np.arange(8))
    options = {"l1_ratio": l1_ratio, "penalty_factor": factor, "max_iter": max_iter}
    fit = getattr(F, loss)(X, y, [strength], **options)
    problem = objective(loss, X, y, 0.02 * l1_ratio * factor, 0.02 * (1 - l1_ratio) * factor)
    excess = value(problem, fit.coef[0], fit.intercept[0]) - problem.value(problem.minimum())
    assert excess / problem.null_deviance() <= float(fit.gap[0])
    assert fit.converged[0] == (fit.gap[0] <= 1e-4)
    assert fit.converged[0] or max_iter < 100


def test_an_elastic_net_on_huge_targets():
    X, y = regression()
    assert_same_model(
        model := ElasticNetCV(alphas=[1e-3], cv=3).fit(X, 1e20 * y),
        Ridge(len(y) * model.alpha_ / 2).fit(X, 1e20 * y),
    )


def test_a_warning_names_the_precision():
    X, y = classification()
    with pytest.warns(ConvergenceWarning, match="in float64"):
        LogisticRegression(max_iter=1).fit(X, y)


@pytest.mark.parametrize("model", [Ridge(0), Lasso(0), Lasso(penalty_factor=[1, 0] * 4)], ids=str)
def test_an_unpenalised_column_too_small_to_square_is_refused(model):
    X, y = regression()
    X[:, 1] *= 1e-160
    with pytest.raises(ValueError, match="column 1, has values too small"):
        model.fit(X, y)


def with_levels():
    """Return X whose first four columns indicate a level, of which the last has two rows."""
    X, y = regression()
    levels = np.append([3, 3], np.arange(58) % 3)
    return np.c_[np.eye(4)[levels], X], y + levels, [0] * 4 + [1] * 8


@pytest.mark.parametrize("kind", [Lasso, GroupLasso])
def test_an_unpenalised_level_that_a_resample_lacks_gets_zero(kind):
    X, y, factor = with_levels()
    models = bootstrap(kind(0.1, penalty_factor=factor), X, y, n_resamples=24, random_state=0)
    lacking = ~models.counts[:, :2].any(axis=1)
    assert lacking.any()
    assert not models.coef[lacking, 3].any()
    assert abs(models.coef).max() < 10


def test_indicators_and_copies_are_certified_in_float32():
    X, y = near_copies()
    X = np.random.default_rng(1).normal(size=X.shape)
    X[:, :4], X[:, 4] = np.eye(4)[np.arange(215) % 4], X[:, 5]
    fit = jitted_lasso(X, y, 0.0)
    assert fit.converged
    assert_optimal(objective("squared", X, y), fit.coef, fit.intercept)


def test_columns_that_only_a_shift_makes_copies_are_not_certified_in_float32():
    X = np.random.default_rng(0).normal(5, size=(60, 3)).astype(np.float32)
    X[:, 1], y = X[:, 0], X[:, 2] + 9 * np.eye(60)[0]
    X[0, :2] = 0, 1e-9  # The optimum fits this row by the difference alone.
    assert not jax.jit(F.ridge)(X, y.astype(np.float32), 0.0).converged


def test_a_gradient_despite_a_code(x64):
    X, y, clean = outliers("logistic", 1e12)
    ahead, behind = (
        LogisticRegression(C=C).fit(X[clean], y[clean]).coef_[0, 0] for C in (1.001, 0.999)
    )
    assert_close(
        jax.grad(lambda C: F.logistic(X, y, C).coef[0])(1.0), (ahead - behind) / 0.002, 1e-5
    )


def test_separable_data_too_large_to_repair(monkeypatch):
    monkeypatch.setattr(repair, "_LARGEST_SIDE", 0)
    X, y = classification()
    assert_same_model(LogisticRegression(alpha=0).fit(X, y), tight_logistic(alpha=0).fit(X, y))
    with pytest.warns(ConvergenceWarning, match="No optimum exists"):
        LogisticRegression(alpha=0).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("unit", [1e-130, 1e130, 1.0])
@pytest.mark.parametrize("lower", [-0.1, -1e150])
def test_bounds_in_extreme_units(unit, lower):
    X, y = regression()
    expected = Lasso(0.01, bounds=(max(lower, -1e9), 0.5)).fit(X, y).coef_
    model = Lasso(0.01 * unit, bounds=(lower / unit, 0.5 / unit)).fit(X * unit, y)
    assert_close(model.coef_ * unit, expected)


@both_shapes
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_a_ridge_grid_in_extreme_units(shape, cv, unit):
    (X, y), alphas = regression(shape), np.geomspace(0.1, 100, 4)
    expected, model = RidgeCV(alphas, cv=cv).fit(X, y), RidgeCV(alphas * unit**2, cv=cv)
    assert_close(model.fit(X * unit, y).cv_scores_, expected.cv_scores_)
    assert_close(model.coef_ * unit, expected.coef_)
