"""Poisson regression."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.metrics import get_scorer, mean_poisson_deviance
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

from jaxreg import PoissonRegressor, PoissonRegressorCV
from jaxreg.exceptions import ConvergenceWarning
from tests.smooth_support import count_data, l2_and_l1, tight_poisson, violation
from tests.support import (
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    with_and_without_intercept,
)

ALPHAS = [10.0, 1.0, 0.1]


def violation_of(model, X, y, **rows):
    intercept = model.intercept_ if model.fit_intercept else None
    return violation(
        X, y, model.coef_, intercept, model.alpha, model.l1_ratio, poisson=True, **rows
    )


def test_defaults_are_scikit_learns():
    expected = linear_model.PoissonRegressor().get_params()
    added = {"standardize": False, "penalty_factor": None, "bounds": None, "offset_column": None}
    added |= {"progress": "auto", "relax": False, "adaptive": False}
    added |= {"feature_groups": None, "group_weights": None}
    assert PoissonRegressor().get_params() == expected | added


@both_shapes
@with_and_without_intercept
def test_agrees_with_scikit_learn(shape, fit_intercept):
    X, y = count_data(shape)
    weight = counts(len(y))
    ours, theirs = (
        kind(alpha=0.3, fit_intercept=fit_intercept).fit(X, y, weight)
        for kind in (PoissonRegressor, tight_poisson)
    )
    assert_same_model(ours, theirs)
    assert_close(ours.predict(X), theirs.predict(X))
    assert_close(ours.score(X, y, weight), theirs.score(X, y, weight))
    assert type(ours.n_iter_) is int


@both_shapes
@with_and_without_intercept
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_optimal_with_weights_and_an_offset(shape, fit_intercept, l1_ratio):
    X, y = count_data(shape)
    weight, offset = counts(len(y)), np.linspace(-3, 5, len(y))
    for alpha in (100, 1, 1e-4):
        model = PoissonRegressor(alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
        model.fit(X, y, weight, offset)
        assert violation_of(model, X, y, weight=weight, offset=offset) < 1e-8


@pytest.mark.parametrize("level", [0, 300, -300])
def test_an_offset_is_an_exposure(level):
    X, y = count_data()
    exposure = np.linspace(0.5, 1.5, len(y))
    offset = np.log(exposure) + level
    model, rates = (
        PoissonRegressor().fit(X, y, offset=offset),
        tight_poisson().fit(X, y / exposure, exposure),
    )
    assert_close(model.coef_, rates.coef_)
    assert_close(model.predict(X, offset), rates.predict(X) * exposure)


@l2_and_l1
@pytest.mark.parametrize("unit", [1e-20, 1e-9, 1e9, 1e20])
def test_huge_and_tiny_counts(l1_ratio, unit):
    X, y = count_data()
    plain, scaled = (
        PoissonRegressor(alpha=0.1 * u, l1_ratio=l1_ratio).fit(X, y * u) for u in (1, unit)
    )
    assert_close(scaled.predict(X) / unit, plain.predict(X))
    plain, scaled = (
        PoissonRegressorCV(alphas=8, l1_ratio=l1_ratio).fit(X, y * u) for u in (1, unit)
    )
    assert_close(scaled.alpha_ / unit, plain.alpha_)
    assert_close(scaled.cv_scores_ / unit, plain.cv_scores_, 1e-3)


@l2_and_l1
def test_one_count_that_dwarfs_the_rest(l1_ratio):
    X, y = count_data()
    y[0] = 1e9
    assert violation_of(PoissonRegressor(l1_ratio=l1_ratio).fit(X, y), X, y) < 1e-9 * y.mean()


@pytest.mark.parametrize("kind", [PoissonRegressor, PoissonRegressorCV])
def test_constant_counts(kind):
    X, y = count_data()
    model = kind(l1_ratio=1.0).fit(X, 0 * y + 3)
    assert_close(model.predict(X), 0 * y + 3, 1e-12)
    assert not model.coef_.any()
    with pytest.warns(ConvergenceWarning, match="y is zero"):
        assert model.fit(X, 0 * y).predict(X).max() < 1e-12
    assert np.isfinite(model.intercept_)


def test_one_row():
    assert_close(PoissonRegressor().fit([[1, 2]], [3]).predict([[0, 0]]), [3])


def test_a_group_of_zeros_has_no_unpenalised_optimum():
    X, y = count_data()
    assert violation_of(PoissonRegressor(alpha=0).fit(X, y), X, y) < 1e-8
    X[:, 0] = y == 0
    with pytest.warns(ConvergenceWarning, match="No optimum exists"):
        assert np.isfinite(PoissonRegressor(alpha=0).fit(X, y).coef_).all()


@pytest.mark.parametrize(
    "scoring", [None, "neg_mean_squared_error", get_scorer("neg_mean_absolute_error")], ids=str
)
def test_scores_are_those_of_separate_fits(scoring):
    X, y = count_data()
    model = PoissonRegressorCV(alphas=ALPHAS[::-1], scoring=scoring, tol=1e-10)
    model.set_params(store_cv_predictions=True, store_path=True).fit(X, y)
    scoring, alone = (
        scoring or "neg_mean_poisson_deviance",
        [tight_poisson(alpha=a) for a in ALPHAS],
    )
    expected = np.array([cross_val_score(one, X, y, scoring=scoring) for one in alone])
    assert_close(model.cv_scores_, expected.T)
    assert_close(model.coef_path_, [one.fit(X, y).coef_ for one in alone])
    best = alone[expected.mean(axis=1).argmax()]
    assert model.alpha_ == best.alpha
    assert_same_model(model, best)
    assert_close(model.cv_predictions_, cross_val_predict(best, X, y))


def test_an_offset_and_weights_reach_folds_and_scorers():
    X, y = count_data()
    rows = {"sample_weight": counts(len(y)), "offset": np.linspace(-1, 1, len(y))}

    def scorer(model, X, y, offset, sample_weight):
        return -mean_poisson_deviance(y, model.predict(X, offset), sample_weight=sample_weight)

    def by_hand(alpha, *fold):
        train, test = ({k: v[i] for k, v in (rows | {"X": X, "y": y}).items()} for i in fold)
        return scorer(PoissonRegressor(alpha=alpha).fit(**train), **test)

    expected = [[by_hand(alpha, *fold) for alpha in ALPHAS] for fold in KFold().split(X)]
    for scoring in (None, scorer, lambda *given, **more: scorer(*given, **more)):
        model = PoissonRegressorCV(alphas=ALPHAS, scoring=scoring, tol=1e-10).fit(X, y, **rows)
        assert_close(model.cv_scores_, expected)


@with_and_without_intercept
@pytest.mark.parametrize("with_offset", [False, True])
def test_the_automatic_grid_starts_where_the_model_vanishes(fit_intercept, with_offset):
    X, y = count_data()
    rows = {"sample_weight": counts(len(y)), "offset": np.linspace(-1, 1, len(y)) * with_offset}
    model = PoissonRegressorCV(alphas=5, l1_ratio=[0.0, 0.5], fit_intercept=fit_intercept)
    assert np.isfinite(model.fit(X, y, **rows).cv_scores_).all()
    for factor in (0.999, 1.001):
        alpha = factor * model.alphas_[1, 0]
        alone = PoissonRegressor(alpha=alpha, l1_ratio=0.5, fit_intercept=fit_intercept)
        assert alone.fit(X, y, **rows).coef_.any() == (factor < 1)


@pytest.mark.parametrize("outlier", [1e5, -1e5])
def test_a_held_out_row_may_be_predicted_beyond_the_range_of_floats(outlier):
    X, y = count_data()
    X[y.argmax()] *= outlier
    model = PoissonRegressorCV(alphas=[1e9, 0.01], l1_ratio=1.0).fit(X, y)
    assert model.alpha_ == 1e9


def test_a_fold_that_trains_on_zeros():
    X, y = count_data()
    y[12:] = 0
    assert np.isfinite(PoissonRegressorCV(alphas=ALPHAS).fit(X, y).cv_scores_).all()


@pytest.mark.parametrize("model", [PoissonRegressor(), PoissonRegressorCV(alphas=ALPHAS)], ids=repr)
def test_float32_and_jax_arrays(model):
    X, y = (array.astype(np.float32) for array in count_data())
    expected = model.fit(X.astype(float), y).predict(X)
    for convert, kind in ((np.asarray, np.ndarray), (jnp.asarray, jax.Array)):
        predicted = model.fit(convert(X), convert(y)).predict(convert(X))
        assert isinstance(predicted, kind)
        assert predicted.dtype == model.coef_.dtype == np.float32
        assert_close(predicted, expected, 1e-6)


@pytest.mark.parametrize("kind", [PoissonRegressor, PoissonRegressorCV])
def test_refusals(kind):
    X, y = count_data()
    with pytest.raises(ValueError, match="y has negative values"):
        kind().fit(X, y - 1)
    with pytest.raises(ValueError, match="y has negative values"):
        kind().fit(X, y).score(X, y - 1)
    with pytest.raises(ValueError, match="y should be a 1d array"):
        kind().fit(X, X**2)
    with pytest.raises(ValueError, match="l1_ratio must be"):
        kind(l1_ratio=None).fit(X, y)


def test_tiny_rates_are_fitted_or_refused():
    X, y = [[0], [1], [2]], np.array([1.0, 2, 4])
    assert_close(PoissonRegressor(alpha=0).fit(X, 1e-14 * y).coef_, [np.log(2)])
    with pytest.raises(ValueError, match="too small"):
        PoissonRegressor(alpha=0).fit(X, 1e-40 * y)
