"""The lasso and the elastic net, at one alpha and along paths."""

import numpy as np
import pytest
from sklearn import linear_model

import jaxreg
from benchmarks.certificates import relative_gap
from jaxreg import ConvergenceWarning, ElasticNet, ElasticNetCV, Lasso, LassoCV, Ridge, enet_path
from jaxreg._path import anchors
from tests.support import (
    EXACT,
    TIGHT,
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    reference,
    regression,
    with_and_without_intercept,
)


@both_shapes
@with_and_without_intercept
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(shape, fit_intercept, l1_ratio, positive, weighted):
    X, y = regression(shape, (2,))
    weight = counts(len(y)) / 2 if weighted else None
    model = ElasticNet(0.1, l1_ratio=l1_ratio, fit_intercept=fit_intercept, positive=positive)
    expected = reference(model).fit(X, y, weight)
    assert_same_model(model.fit(X, y, weight), expected)
    np.testing.assert_array_equal(model.coef_ == 0, expected.coef_ == 0)


@both_shapes
def test_no_l1_term_is_ridge(shape):
    X, y = regression(shape)
    expected = reference(Ridge(0.1 * len(y))).fit(X, y)
    assert_same_model(ElasticNet(0.1, l1_ratio=0).fit(X, y), expected)


@both_shapes
def test_no_penalty_is_least_squares(shape):
    X, y = regression(shape)
    assert_close(
        Lasso(0).fit(X, y).predict(X), linear_model.LinearRegression().fit(X, y).predict(X)
    )


@both_shapes
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("model", [Lasso(0.05), LassoCV(cv=3)], ids=repr)
def test_the_first_of_identical_columns_gets_all_the_weight(shape, sign, model):
    X, y = regression(shape)
    coef = model.fit(X, y).coef_
    assert_close(model.fit(np.hstack([X, sign * X]), y).coef_[: len(coef)], coef, 0.1)
    assert not model.coef_[len(coef) :].any()


@both_shapes
def test_a_warm_start_on_a_later_twin_ends_on_the_first(shape):
    X, y = regression(shape)
    model = Lasso(0.05, warm_start=True).fit(np.hstack([0 * X, X]), y)
    expected = np.roll(model.coef_, shape[1])
    assert_close(model.fit(np.hstack([X, X]), y).coef_, expected)


@both_shapes
@pytest.mark.parametrize("change", ["nothing", "alpha", "positive", "constant column", "y"])
def test_a_warm_start_does_not_change_the_answer(shape, change):
    X, y = regression(shape)
    model = Lasso(0.05, warm_start=True).fit(X, y)
    if change == "constant column":
        X[:, abs(model.coef_).argmax()] = 2
    model.set_params(alpha=0.5 if change == "alpha" else 0.05, positive=change == "positive")
    y = -y if change == "y" else y
    assert_same_model(model.fit(X, y), reference(model).fit(X, y))
    assert change != "nothing" or model.n_iter_ == 1


@both_shapes
@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("positive", [False, True])
def test_paths_agree_with_scikit_learn(shape, name, positive):
    X, y = regression(shape)
    options = {"alphas": 12, "eps": 1e-2, "positive": positive, "return_n_iter": True}
    alphas, coefs, gaps, n_iters = getattr(jaxreg, name)(X, y, **options, **EXACT)
    expected = getattr(linear_model, name)(X, y, **options, **TIGHT)
    assert_close(alphas, expected[0])
    assert_close(coefs, expected[1])
    assert gaps.shape == np.shape(n_iters) == alphas.shape
    assert min(n_iters) >= 1


@both_shapes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-9])
def test_every_point_meets_tol_and_reports_its_gap(shape, l1_ratio, tol):
    X, y = regression(shape)
    alphas, coefs, gaps = enet_path(X, y, l1_ratio=l1_ratio, tol=tol)
    measured = relative_gap(X, y, coefs.T, None, alphas, l1_ratio)
    assert measured.max() <= tol
    assert (measured <= gaps / np.mean(y**2) + 1e-12).all()
    assert l1_ratio == 0 or not coefs[:, 0].any()


# They bind nothing, but make the lasso iterate. From the homotopy's start one round is enough.
FAR_BOUNDS = (-1e6, 1e6)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: Lasso(1e-3, max_iter=1, bounds=FAR_BOUNDS).fit(X, y),
        lambda X, y: ElasticNetCV(cv=3, max_iter=1).fit(X, y),
        lambda X, y: enet_path(X, y, max_iter=1),
    ],
)
def test_a_fit_that_does_not_converge_says_so(fit):
    with pytest.warns(ConvergenceWarning, match=r"relative gap is \d.*Raise max_iter") as caught:
        fit(*regression(WIDE))
    assert caught[0].filename == __file__


def test_dual_gap_has_scikit_learns_unit():
    X, y = regression(WIDE)
    with pytest.warns(ConvergenceWarning):
        model = Lasso(0.01, max_iter=2, bounds=FAR_BOUNDS).fit(X, y)
    assert_close(
        model.dual_gap_, relative_gap(X, y, model.coef_, model.intercept_, 0.01)[0] * y.var()
    )


@both_shapes
@pytest.mark.parametrize("tol", [1e-4, 1e-8])
def test_interpolated_points_meet_tol(shape, tol, monkeypatch):
    monkeypatch.setattr(anchors, "_WORTH_ANCHORS", 0)
    X, y = regression(shape)
    model = ElasticNetCV(l1_ratio=[0.3, 0.8], cv=3, tol=tol, store_path=True).fit(X, y)
    for l1_ratio, alphas, coefs in zip([0.3, 0.8], model.alphas_, model.coef_path_, strict=True):
        intercepts = y.mean() - coefs @ X.mean(axis=0)
        assert relative_gap(X, y, coefs, intercepts, alphas, l1_ratio).max() <= tol
