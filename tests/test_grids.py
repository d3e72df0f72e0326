"""Automatic grids find the optimum, and the edge of a user's grid warns."""

import warnings

import numpy as np
import pytest
from sklearn import linear_model

import jaxreg
from jaxreg import ElasticNetCV, LassoCV, LogisticRegressionCV, PoissonRegressorCV, RidgeCV
from jaxreg.exceptions import GridEdgeWarning
from tests.smooth_support import count_data, l2_and_l1
from tests.support import TALL, assert_close, assert_same_model, both_shapes, counts, regression


@pytest.fixture(autouse=True)
def edges_are_errors():
    with warnings.catch_warnings(action="error", category=GridEdgeWarning):
        yield


def labels():
    X, y = regression(noise=2)
    return X, y > np.median(y)


@both_shapes
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_ridge_finds_the_optimum_in_any_unit(shape, unit):
    X, y = regression(shape, noise=2)
    fine = linear_model.RidgeCV(np.geomspace(1e-4, 1e6, 300)).fit(X, y)
    model = RidgeCV().fit(unit * X, y)
    assert model.best_score_ == pytest.approx(fine.best_score_, rel=5e-3)
    assert_close(model.alphas_, unit**2 * RidgeCV().fit(X, y).alphas_)


@l2_and_l1
def test_a_logistic_grid_follows_the_units_and_finds_the_optimum(l1_ratio):
    X, y = labels()
    model = LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(1e5 * X, y)
    fine = LogisticRegressionCV(l1_ratios=[l1_ratio], alphas=np.geomspace(1e3, 1e-2, 40)).fit(X, y)
    assert model.best_score_ == pytest.approx(fine.best_score_, rel=0.02)
    assert model.alphas_.shape == (10,)
    assert model.alphas_[0] > model.alpha_ > model.alphas_[-1]


@pytest.mark.parametrize("kind", [LassoCV, ElasticNetCV, RidgeCV])
def test_a_grid_reaches_down_to_faint_noise(kind):
    X, y = regression(noise=1e-4)
    model = kind().fit(X, y)
    assert -model.best_score_ < 2e-8
    assert model.cv_scores_.shape[1:] == model.alphas_.shape == (50 if kind is RidgeCV else 100,)
    assert model.cv_scores_.mean(axis=0).max() == pytest.approx(model.best_score_)


def test_a_short_grid_that_has_moved_still_starts_at_the_null_model():
    X, y = regression(noise=1e-3)
    alphas = LassoCV(alphas=8).fit(X, y).alphas_
    assert alphas[0] == pytest.approx(abs((y - y.mean()) @ X).max() / len(y))
    assert alphas[-1] < 1e-4 * alphas[0]
    assert_close(alphas[1:-1] / alphas[2:], np.full(6, 3.0))


def test_a_grid_crosses_the_plateau_behind_a_column_in_large_units():
    X, y = regression()
    plain = LassoCV().fit(X, y)
    model = LassoCV().fit(X * [1e7, *[1] * (TALL[1] - 1)], y)
    assert model.best_score_ == pytest.approx(plain.best_score_, rel=0.1)


@pytest.mark.parametrize("kind", [LassoCV, LogisticRegressionCV])
def test_a_grid_passes_noise_in_large_units_although_the_score_falls(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5))
    y = rng.poisson(np.exp(X[:, 0] + X[:, 1]))
    y = y > 1 if kind is LogisticRegressionCV else y
    X[:, 2:] *= 1e5
    model = kind(alphas=10).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=GridEdgeWarning):
        fine = kind(alphas=np.geomspace(1e2, 1e-4, 13)).fit(X, y)
    assert model.best_score_ == pytest.approx(fine.best_score_, rel=0.02)
    assert model.coef_.ravel()[:2].min() > 0.3


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_grid_without_an_L1_term_moves_either_way(scale):
    X, y = count_data()
    y = np.where(np.arange(len(y)) % 2, y, y[::-1])
    plain, model = (PoissonRegressorCV(alphas=30).fit(unit * X, y) for unit in (1, scale))
    assert model.best_score_ == pytest.approx(plain.best_score_, rel=0.01)


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV])
def test_each_target_gets_the_grid_that_it_would_alone(kind):
    X, clean = regression(noise=1e-4)
    Y = np.stack([clean, regression(noise=3)[1]], axis=1)
    stores = {"store_path": True, "store_cv_predictions": True}
    model = kind(alpha_per_target=True, **stores).fit(X, Y)
    for target, y in enumerate(Y.T):
        alone = kind(**stores).fit(X, y)
        for name in ("alphas_", "alpha_", "best_score_", "coef_"):
            assert_close(getattr(model, name)[target], getattr(alone, name), 1e-6)
        for name in ("coef_path_", "cv_predictions_"):
            assert_close(getattr(model, name)[:, target], getattr(alone, name), 1e-6)


def test_weights_give_ridge_the_grid_of_repeated_rows():
    (X, y), weight = regression(), counts(TALL[0])
    repeated = RidgeCV().fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_close(RidgeCV().fit(X, y, sample_weight=weight).alphas_, repeated.alphas_)


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV, LogisticRegressionCV])
@pytest.mark.parametrize(
    ("alphas", "edge"), [([1e-4, 1e-5, 1e-6], "largest"), ([1e4, 1e3, 5], "smallest")]
)
def test_the_edge_of_a_given_grid_warns(kind, alphas, edge):
    X, y = labels() if kind is LogisticRegressionCV else regression(noise=2)
    alphas = np.divide(alphas, 5 if kind is LassoCV else 0.1)
    with pytest.warns(GridEdgeWarning, match=f"the {edge} of the grid") as caught:
        model = kind(alphas=alphas).fit(X, y)
    assert [one.filename for one in caught] == [__file__]
    assert sorted(model.alphas_) == sorted(alphas)


def test_a_given_eps_is_kept_and_warns():
    with pytest.warns(GridEdgeWarning, match="smallest"):
        model = LassoCV(eps=0.3).fit(*regression())
    assert model.alphas_[-1] == pytest.approx(0.3 * model.alphas_[0])


def test_nothing_lies_beyond_alpha_zero_or_a_single_alpha():
    X, y = regression(noise=0)
    assert RidgeCV([0, 1, 10]).fit(X, y).alpha_ == 0
    assert_same_model(RidgeCV([3.0]).fit(X, y), jaxreg.Ridge(3.0).fit(X, y))


def test_the_best_score_is_that_of_the_chosen_alpha():
    model = LassoCV(rule="1se").fit(*regression())
    assert model.best_score_ == pytest.approx(
        -model.mse_path_[model.alphas_ == model.alpha_].mean()
    )
    assert model.best_score_ < -model.mse_path_.mean(axis=1).min()
