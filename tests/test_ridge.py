"""Ridge, and its exact leave-one-out."""

import numpy as np
import pytest
from sklearn import linear_model

from jaxreg import Ridge, RidgeCV
from tests.support import (
    TALL,
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    reference,
    regression,
    with_and_without_intercept,
)

pytestmark = pytest.mark.solver
ALPHAS = np.array([1e-3, 0.1, 3.0, 100.0])
shapes = pytest.mark.parametrize("shape", [TALL, (20, 19), (20, 20), WIDE], ids=str)


@shapes
@with_and_without_intercept
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("alpha", [1e-6, 1.0, 1e6, np.array([0.1, 1.0, 10.0])], ids=str)
def test_agrees_with_the_svd_solver(shape, fit_intercept, weighted, alpha):
    X, y = regression(shape, (3,))
    weight = counts(len(y)) / 2 if weighted else None
    model = Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weight)
    assert_same_model(model, reference(model).fit(X, y, weight))


@shapes
@with_and_without_intercept
@pytest.mark.parametrize("weighted", [False, True])
def test_leave_one_out_equals_refits(shape, fit_intercept, weighted):
    X, y = regression(shape)
    weight = counts(len(y)) / 2 if weighted else np.ones(len(y))
    refit = linear_model.Ridge(ALPHAS, fit_intercept=fit_intercept, solver="svd")
    repeated = np.tile(y[:, None], len(ALPHAS))
    predicted = np.vstack(
        [
            refit.fit(X[k], repeated[k], weight[k]).predict(X[~k])
            for k in ~np.eye(len(y), dtype=bool)
        ]
    )
    errors = weight[:, None] * (predicted - repeated) ** 2
    model = RidgeCV(
        ALPHAS, fit_intercept=fit_intercept, store_cv_results=True, store_cv_predictions=True
    ).fit(X, y, weight)
    best = errors.sum(axis=0).argmin()
    assert model.alpha_ == ALPHAS[best]
    assert_close(model.cv_results_, errors)
    assert_close(model.cv_predictions_, predicted[:, best])
    assert_close(model.cv_scores_[0], -errors.sum(axis=0) / weight.sum())


@both_shapes
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error", "r2"])
@pytest.mark.parametrize("alpha_per_target", [False, True])
def test_leave_one_out_agrees_with_scikit_learn(shape, scoring, alpha_per_target):
    X, y = regression(shape, (3,))
    model = RidgeCV(
        ALPHAS, scoring=scoring, alpha_per_target=alpha_per_target, store_cv_results=True
    ).fit(X, y)
    expected = reference(model).fit(X, y)
    assert_same_model(model, expected)
    for name in ("alpha_", "best_score_", "cv_results_"):
        assert_close(getattr(model, name), getattr(expected, name))


@both_shapes
@with_and_without_intercept
def test_alpha_zero_gives_the_solution_of_least_norm(shape, fit_intercept):
    X, y = regression(shape)
    X[:, -1] = X[:, 0] - 2 * X[:, 1]
    expected = np.linalg.lstsq(X - fit_intercept * X.mean(0), y - fit_intercept * y.mean())[0]
    assert_close(Ridge(0, fit_intercept=fit_intercept).fit(X, y).coef_, expected)


@both_shapes
@pytest.mark.parametrize("alpha", [0, 1e-12, 1e-6, 1])
def test_identical_columns_share_their_weight(shape, alpha):
    X, y = regression(shape)
    X[:, -1] = X[:, 0]
    coef = Ridge(alpha).fit(X, y).coef_
    assert_close(coef[-1], coef[0])


@both_shapes
def test_positive(shape):
    from scipy.optimize import nnls

    X, y = regression(shape)
    stacked = np.vstack([X - X.mean(0), 2 * np.eye(shape[1])])
    expected = nnls(stacked, np.append(y - y.mean(), np.zeros(shape[1])))[0]
    assert_close(Ridge(4, positive=True).fit(X, y).coef_, expected)


@pytest.mark.parametrize("n_rows", [2**10 + 1, 2**14 + 1, 2**17 + 1])
def test_one_row_more_than_a_power_of_two(n_rows):
    X, y = regression((n_rows, 8))
    X[-1] *= 100
    model = RidgeCV(ALPHAS).fit(X, y)
    expected = reference(model).fit(X, y)
    assert_same_model(model, expected)
    assert_close(model.best_score_, expected.best_score_)
