"""The group lasso, judged by its optimality conditions and by scikit-learn's lasso."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxreg import ConvergenceWarning, GroupLasso, GroupLassoCV
from tests.group_support import LABELS, relative_gap, violation
from tests.support import (
    TALL,
    TIGHT,
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    regression,
    with_and_without_intercept,
)


def tuned(shape=TALL, **parameters):
    return GroupLassoCV(**{"feature_groups": LABELS[shape], "alphas": 8, "cv": 2} | parameters)


def parts(model):
    return model.coef_, model.intercept_ if model.fit_intercept else None


@both_shapes
@with_and_without_intercept
@pytest.mark.parametrize("alpha", [1.0, 1e-3])
def test_a_model_is_optimal_with_exact_zeros(shape, fit_intercept, alpha):
    (X, y), labels, rows = regression(shape), LABELS[shape], counts(shape[0])
    model = GroupLasso(alpha, feature_groups=labels, fit_intercept=fit_intercept).fit(X, y, rows)
    assert violation(X, y, parts(model), alpha, labels, rows=rows) < 1e-9
    used = np.bincount(labels, model.coef_ != 0) / np.bincount(labels)
    assert set(used) == {0, 1} or (shape, alpha) == (TALL, 1e-3)
    assert 0 <= model.dual_gap_ < 1e-11
    assert model.n_iter_ >= 1


@both_shapes
def test_lone_features_give_the_lasso(shape):
    X, y = regression(shape)
    expected = linear_model.Lasso(0.1, **TIGHT).fit(X, y)
    assert_same_model(GroupLasso(0.1).fit(X, y), expected, 1e-10)
    assert_same_model(GroupLasso(0.1, feature_groups=-np.arange(shape[1])).fit(X, y), expected)


@both_shapes
def test_weights_and_factors_of_zero_and_infinity(shape):
    (X, y), labels = regression(shape), LABELS[shape]
    weights = np.r_[1.5, 0, 0.5, np.inf, np.ones(labels.max() - 3)]
    factor = np.linspace(0.5, 2, shape[1])
    factor[np.flatnonzero(labels == 2)[:2]] = 0, np.inf
    options = {"group_weights": weights, "penalty_factor": factor}
    model = GroupLasso(0.1, feature_groups=labels, **options).fit(X, y)
    assert violation(X, y, parts(model), 0.1, labels, weights, factor) < 1e-10

    model = tuned(shape, store_path=True, **options).fit(X, y)
    assert violation(X, y, parts(model), model.alpha_, labels, weights, factor) < 1e-9
    free = (factor == 0) | (labels == 1)
    for share, is_empty in [(1 + 1e-9, True), (1 - 1e-6, False)]:
        edge = GroupLasso(share * model.alphas_[0], feature_groups=labels, **options).fit(X, y)
        assert edge.coef_[free].all()
        assert edge.coef_[~free].any() != is_empty


@both_shapes
@pytest.mark.parametrize("first_weight", [0.0, 1.0])
def test_every_point_of_a_path_meets_tol(shape, first_weight, shrink):
    shrink(block_width=8)
    (X, y), labels = regression(shape), LABELS[shape]
    weights = np.r_[first_weight, np.sqrt(np.bincount(labels))[1:]]
    model = tuned(shape, alphas=24, group_weights=weights, store_path=True).fit(X, y)
    for alpha, coef in zip(model.alphas_, model.coef_path_, strict=True):
        assert relative_gap(X, y, coef, alpha, labels, weights) <= model.tol


def test_a_fit_that_is_cut_short_warns_and_reports_its_true_gap():
    (X, y), labels = regression(WIDE), LABELS[WIDE]
    weights = np.r_[0, np.ones(labels.max())]
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = GroupLasso(0.01, feature_groups=labels, group_weights=weights, max_iter=3).fit(X, y)
    gap = relative_gap(X, y, model.coef_, 0.01, labels, weights)
    assert model.dual_gap_ == pytest.approx(gap * y.var())


@with_and_without_intercept
def test_tuning_equals_a_grid_search_with_scaling_inside_the_folds(fit_intercept):
    X, y = regression()
    shared = {"feature_groups": LABELS[TALL], "fit_intercept": fit_intercept}
    model = tuned(standardize=True, tol=0, scoring="r2", store_cv_predictions=True, **shared)
    model.fit(X, y)
    pipeline = make_pipeline(StandardScaler(with_mean=False), GroupLasso(**shared))
    search = GridSearchCV(pipeline, {"grouplasso__alpha": model.alphas_}, cv=2).fit(X, y)
    assert_close(model.cv_scores_.mean(axis=0), search.cv_results_["mean_test_score"])
    assert_close(model.predict(X), search.predict(X))
    assert_close(model.cv_predictions_, cross_val_predict(search.best_estimator_, X, y, cv=2))


def test_the_one_standard_error_rule():
    model = tuned(rule="1se").fit(*regression(noise=3))
    mean, error = model.mse_path_.mean(axis=1), model.mse_path_.std(axis=1, ddof=1) / 2**0.5
    assert model.alpha_ == model.alphas_[mean <= mean.min() + error[mean.argmin()]].max()
    assert model.alpha_ > model.alphas_[mean.argmin()]


@both_shapes
def test_sparse_and_float32_input(shape):
    X, y = regression(shape)
    X = (X * (abs(X) > 1)).astype(np.float32)
    model = GroupLasso(0.1, feature_groups=LABELS[shape], standardize=True)
    expected = clone(model).fit(X.astype(float), y)
    assert_same_model(model.fit(sparse.csr_array(X, dtype=float), y), expected)
    assert_same_model(model.fit(X, y), expected, 1e-6)
    assert model.coef_.dtype == np.float32


def test_a_working_set_grows_to_a_large_sparse_support():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((400, 2000), density=0.01, rng=rng), rng.normal(size=400)
    labels = np.r_[rng.integers(1, 400, 1900), np.zeros(100, int)]
    labels = np.unique(labels, return_inverse=True)[1]
    model = GroupLasso(1e-3, feature_groups=labels).fit(X, y)
    assert 600 < np.count_nonzero(model.coef_) < 1600
    assert violation(X.toarray(), y, parts(model), 1e-3, labels) < 1e-9


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_extreme_units_give_the_rescaled_model(unit):
    X, y = regression()
    model = GroupLasso(0.1, feature_groups=LABELS[TALL])
    expected = clone(model).fit(X, y).coef_
    assert_close(model.set_params(alpha=0.1 * unit).fit(X * unit, y).coef_ * unit, expected)
    assert_close(model.fit(X, y * unit).coef_ / unit, expected)


def test_columns_of_one_group_in_very_different_units():
    X, y = regression()
    X *= np.geomspace(1e-3, 1e3, 8)
    model = GroupLasso(1e-3, feature_groups=LABELS[TALL]).fit(X, y)
    assert violation(X, y, parts(model), 1e-3, LABELS[TALL]) < 1e-6


def test_degenerate_problems():
    (X, y), labels = regression(), LABELS[TALL]
    least_squares = linear_model.LinearRegression().fit(X, y)
    for options in {"alpha": 0}, {"group_weights": np.zeros(4)}:
        assert_same_model(GroupLasso(feature_groups=labels, **options).fit(X, y), least_squares)
    flat = tuned().fit(X, np.full(len(y), 3.0))
    assert not flat.coef_.any()
    assert flat.intercept_ == 3
    assert not tuned(penalty_factor=np.full(8, np.inf)).fit(X, y).coef_.any()

    # A constant column, a repeated group, and unpenalised columns that sum to one.
    X = np.c_[X, np.ones(len(y)), X[:, labels == 0], np.eye(3)[np.arange(len(y)) % 3]]
    labels, weights = np.r_[labels, 0, 4, 4, 4, 5, 5, 5], [1, 1, 1, 1, 1, 0]
    model = GroupLasso(0.1, feature_groups=labels, group_weights=weights).fit(X, y)
    assert violation(X, y, parts(model), 0.1, labels, weights) < 1e-10
    assert model.coef_[8] == 0
    assert abs(model.coef_).max() < 10


def test_a_warm_start_saves_rounds():
    X, y = regression(WIDE)
    model = GroupLasso(0.01, feature_groups=LABELS[WIDE], warm_start=True).fit(X, y)
    cold, coef = model.n_iter_, model.coef_
    assert model.fit(X, y).n_iter_ <= 2 < cold
    assert_close(model.coef_, coef)


def test_labels_of_any_type():
    (X, y), labels = regression(), LABELS[TALL]
    expected = GroupLasso(0.3, feature_groups=labels, group_weights=[1, 2, 3, 4]).fit(X, y)
    X = pd.DataFrame(X, columns=list("stuvwxyz"))
    letters, mixed = np.array(list("abcd"))[labels], [None, 1.5, ("a", 1), "b"]
    by_name = dict(zip(X.columns[::-1], letters[::-1], strict=True))
    for groups, weights in [
        (letters, [1, 2, 3, 4]),
        (pd.Categorical(letters), pd.Series({"d": 4, "a": 1, "b": 2, "c": 3})),
        (by_name, [1, 2, 3, 4]),
        (pd.Series(by_name), [1, 2, 3, 4]),
        ([mixed[label] for label in labels], dict(zip(mixed, [1, 2, 3, 4], strict=True))),
        ([mixed[label] for label in labels], [3, 1, 2, 4]),
    ]:
        model = GroupLasso(0.3, feature_groups=groups, group_weights=weights)
        assert_same_model(model.fit(X, y), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"feature_groups": [0, 1]}, "feature_groups has 2 labels, but X has 8"),
        ({"feature_groups": 2}, "one label for each column"),
        ({"feature_groups": [[0, 1, 2, 3], [4, 5, 6, 7]]}, "one label for each column"),
        ({"feature_groups": [0.0] * 7 + [np.nan]}, "feature_groups has the missing value"),
        ({"group_weights": [1, 1]}, "group_weights has shape .* 4 groups"),
        ({"group_weights": [1, -1, 1, 1]}, "group_weights must not be negative .* group 1"),
        ({"group_weights": [1, 1, np.nan, 1]}, "NaN: see group 2"),
        ({"group_weights": {0: 1, 1: 1, 2: 1}}, r"only one of them has \[3\]"),
        ({"group_weights": list("abcd")}, "group_weights must hold numbers"),
    ],
)
def test_bad_groups_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        tuned(**parameters).fit(*regression())


@pytest.mark.parametrize("name", ["tecator", "gasoline"])
def test_collinear_spectra_converge(name, load):
    data = load(name)
    X, y = data["X"].astype(float), data["y"].reshape(len(data["X"]), -1)[:, 0]
    labels = np.arange(X.shape[1]) // 5
    model = GroupLasso(feature_groups=labels)
    for alpha in abs(np.cov(X.T, y)[-1, :-1]).max() * np.array([1e-2, 1e-4]):
        model.set_params(alpha=alpha).fit(X, y)
        assert violation(X, y, parts(model), alpha, labels) < 1e-7


def test_the_route_of_accelerators_equals_the_hosts(use_device):
    X, y = regression(WIDE)
    factor = np.r_[0, np.inf, np.ones(48)]
    model = GroupLasso(0.01, feature_groups=LABELS[WIDE], penalty_factor=factor, standardize=True)
    expected = clone(model).fit(X, y)
    use_device("gpu")
    assert_same_model(model.fit(X, y), expected)
    np.testing.assert_array_equal(model.coef_ != 0, expected.coef_ != 0)
