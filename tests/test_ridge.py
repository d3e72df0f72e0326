"""Ridge, and its exact leave-one-out."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model

from jaxreg import Ridge, RidgeCV
from jaxreg._design.sparse import SparseDesign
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


def unpenalised_case(kind, shape):
    """Return X, two targets and penalty factors."""
    (X, y), factor = regression(shape, (2,)), np.r_[0, 0, 0, np.linspace(0.5, 2, shape[1] - 3)]
    if kind == "collinear":
        X[:, 2], X[:, 3] = X[:, 0] - X[:, 1], 2 * X[:, 0]
    elif kind == "constant":
        X[:, :3] = 1.5
    elif kind == "lone row":
        X[:, 2] = np.arange(len(X)) == counts(len(X)).argmax()
    elif kind == "scales":
        X *= np.r_[1e-7, 1e5, 1, 1e3, np.ones(shape[1] - 4)]
    elif kind == "no penalty":
        factor = np.r_[factor[:3], np.full(shape[1] - 3, np.inf)]
    return X, y, factor


def check_unpenalised_leave_one_out(kind, shape, fit_intercept=True, layout=np.array):
    X, y, factor = unpenalised_case(kind, shape)
    weight, kept = counts(len(y)) / 2, np.isfinite(factor)
    Z = np.c_[np.full(len(y), float(fit_intercept)), X[:, kept]]

    def refit(alpha, weight):
        stacked = np.vstack(
            [Z * weight[:, None] ** 0.5, np.diag(alpha * np.r_[0, factor[kept]]) ** 0.5]
        )
        scale = np.linalg.norm(stacked, axis=0) + ~stacked.any(axis=0)
        right = np.vstack([y * weight[:, None] ** 0.5, np.zeros((Z.shape[1], 2))])
        return Z / scale @ np.linalg.lstsq(stacked / scale, right, rcond=1e-12)[0]

    left_out = [
        np.stack([refit(alpha, weight * keep)[row] for alpha in ALPHAS], axis=-1)
        for row, keep in enumerate(1 - np.eye(len(y)))
    ]
    model = RidgeCV(ALPHAS, fit_intercept=fit_intercept, penalty_factor=factor, scoring="r2")
    model.set_params(store_cv_results=True).fit(layout(X), y, weight)
    assert_close(model.cv_results_, left_out, 1e-9)
    assert_close(model.predict(X), refit(model.alpha_, weight), 1e-9)


@both_shapes
@with_and_without_intercept
@pytest.mark.parametrize(
    "kind", ["plain", "collinear", "constant", "lone row", "scales", "no penalty"]
)
def test_leave_one_out_with_unpenalised_columns_equals_refits(kind, shape, fit_intercept):
    check_unpenalised_leave_one_out(kind, shape, fit_intercept)


@both_shapes
@pytest.mark.parametrize("kind", ["collinear", "lone row"])
def test_unpenalised_columns_of_a_sparse_x_that_is_read_in_blocks(kind, shape, monkeypatch):
    monkeypatch.setattr(SparseDesign, "dense_entries", 200)
    check_unpenalised_leave_one_out(kind, shape, layout=sparse.csr_array)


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


@pytest.mark.parametrize("factor", [0, 2])
def test_factors_given_by_name_are_solved_directly(factor):
    X, y = regression()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    factors = dict.fromkeys("abcdefgh", 1) | {"c": factor}
    assert Ridge(penalty_factor=factors).fit(frame, y).solver_ == "direct"
