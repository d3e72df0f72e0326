"""Tuning over folds: scores, the choice, the refit and what is kept."""

import numpy as np
import pytest
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.metrics import get_scorer

from jaxreg import ElasticNet, ElasticNetCV, Lasso, LassoCV, Ridge, RidgeCV
from tests.support import (
    EXACT,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    reference,
    regression,
    with_and_without_intercept,
)

ALPHAS = [3.0, 0.3, 0.03]
MSE = "neg_mean_squared_error"
PAIRS = [(RidgeCV(ALPHAS), Ridge()), (LassoCV(alphas=ALPHAS, **EXACT), Lasso())]
tuned_and_single = pytest.mark.parametrize(("tuned", "single"), PAIRS, ids=["ridge", "lasso"])


def refitted_scores(single, X, y, **options):
    """Return scikit-learn's scores, (folds, alphas), from one fit for each."""
    models = (reference(single).set_params(alpha=alpha) for alpha in ALPHAS)
    return np.transpose([selection.cross_val_score(model, X, y, **options) for model in models])


@both_shapes
@with_and_without_intercept
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model", [LassoCV(), LassoCV(positive=True), ElasticNetCV(l1_ratio=[0.2, 0.9])], ids=repr
)
def test_agrees_with_scikit_learn(model, shape, fit_intercept, weighted):
    X, y = regression(shape)
    weight = counts(len(y)) + 0.5 if weighted else None
    model = clone(model).set_params(alphas=8, eps=1e-2, cv=3, fit_intercept=fit_intercept, **EXACT)
    expected = reference(model).fit(X, y, weight)
    assert_same_model(model.fit(X, y, weight), expected)
    for name in {"alpha_", "alphas_", "l1_ratio_", "mse_path_"} & vars(expected).keys():
        assert_close(getattr(model, name), getattr(expected, name))


@both_shapes
@pytest.mark.parametrize("targets", [(), (3,)])
def test_ridge_agrees_with_scikit_learn(shape, targets):
    X, y = regression(shape, targets)
    weight = counts(len(y)) + 0.5
    model = RidgeCV(ALPHAS, cv=3).fit(X, y, weight)
    expected = reference(model).fit(X, y, weight)
    assert_same_model(model, expected)
    assert model.alpha_ == expected.alpha_
    assert_close(model.best_score_, expected.best_score_)


@both_shapes
@tuned_and_single
@pytest.mark.parametrize(
    "cv",
    [
        selection.GroupKFold(3),
        selection.TimeSeriesSplit(3, gap=1),
        selection.ShuffleSplit(3, test_size=0.3, train_size=0.6, random_state=0),
        selection.LeaveOneOut(),
        [([0, 1, 1, 1, 5, 7, 7, *range(9, 20)], [2, 2, 3, 5])],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters(tuned, single, shape, cv):
    X, y = regression(shape)
    groups = np.arange(len(y)) % 7 if isinstance(cv, selection.GroupKFold) else None
    tuned = clone(tuned).set_params(cv=cv, scoring=MSE).fit(X, y, groups=groups)
    assert_close(tuned.cv_scores_, refitted_scores(single, X, y, cv=cv, scoring=MSE, groups=groups))


@both_shapes
@tuned_and_single
@pytest.mark.parametrize("name", ["r2", "neg_root_mean_squared_error", "neg_median_absolute_error"])
@pytest.mark.parametrize("spell", [str, get_scorer], ids=["name", "callable"])
def test_scoring(tuned, single, shape, name, spell):
    X, y = regression(shape)
    expected = refitted_scores(single, X, y, cv=3, scoring=name)
    tuned = clone(tuned).set_params(cv=3, scoring=spell(name)).fit(X, y)
    assert_close(tuned.cv_scores_, expected)
    assert tuned.alpha_ == ALPHAS[expected.mean(axis=0).argmax()]


@both_shapes
@pytest.mark.parametrize("cv", [None, 3])
def test_pearson_r(shape, cv):
    def correlation(model, X, y):
        return np.corrcoef(model.predict(X), y)[0, 1]

    X, y = regression(shape, (3,))
    named, called = (
        RidgeCV(ALPHAS, cv=cv, scoring=scoring, alpha_per_target=True).fit(X, y)
        for scoring in ("pearson_r", correlation)
    )
    assert_close(named.cv_scores_, called.cv_scores_)


@both_shapes
@pytest.mark.parametrize(
    "model", [RidgeCV(ALPHAS), ElasticNetCV(alphas=ALPHAS, l1_ratio=[0.3, 1], **EXACT)], ids=repr
)
def test_alpha_per_target_equals_separate_fits(model, shape):
    X, y = regression(shape, (3,))
    y[:, 1], y[:, 2] = np.cos(np.arange(len(y)) ** 2), X @ X[0]
    model = clone(model).set_params(cv=3, store_cv_predictions=True)
    alone = [clone(model).fit(X, column) for column in y.T]
    model.set_params(alpha_per_target=True).fit(X, y)
    assert len(set(model.alpha_)) > 1
    for name, axis in {"alpha_": 0, "coef_": 0, "cv_scores_": -1, "cv_predictions_": -1}.items():
        assert_close(getattr(model, name), np.stack([getattr(one, name) for one in alone], axis))


@both_shapes
@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("l1_ratio", [1.0, [0.3, 1.0]], ids=str)
def test_each_target_has_its_own_automatic_grid(shape, rule, l1_ratio):
    X, y = regression(shape, (2,))
    y = np.column_stack([np.full(len(y), 2.0), 1000 * y[:, 0], y[:, 0], y[:, 1] / 1000])
    model = ElasticNetCV(l1_ratio=l1_ratio, alphas=12, cv=3, rule=rule, **EXACT)
    together = clone(model).set_params(alpha_per_target=True).fit(X, y)
    for target, column in enumerate(y.T):
        model.fit(X, column)
        for name in ("alphas_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
            assert_close(getattr(together, name)[target], getattr(model, name))
        assert_close(together.cv_scores_[..., target], model.cv_scores_)
    assert_close(together.alphas_[2], reference(model).set_params(tol=0.1).fit(X, y[:, 2]).alphas_)


@pytest.mark.parametrize("weighted", [False, True])
def test_ridge_scores_folds_of_one_row_by_their_squared_error(weighted):
    X, y = regression()
    # With every other row weightless, test sets of two rows hold one that counts.
    weight = np.arange(len(y)) % 2 if weighted else np.ones(len(y))
    cv = selection.TimeSeriesSplit(20, test_size=1 + weighted)

    def error(alpha, train, test):
        model = reference(Ridge(alpha)).fit(X[train], y[train], weight[train])
        return weight[test] @ (model.predict(X[test]) - y[test]) ** 2

    errors = np.array([[error(alpha, *fold) for alpha in ALPHAS] for fold in cv.split(X)])
    model = RidgeCV(ALPHAS, cv=cv).fit(X, y, weight if weighted else None)
    assert_close(model.cv_scores_, -errors)
    assert model.alpha_ == ALPHAS[errors.mean(axis=0).argmin()]


@both_shapes
@tuned_and_single
def test_stored_path_and_predictions(tuned, single, shape):
    X, y = regression(shape, (2,))
    tuned = clone(tuned).set_params(cv=3, store_path=True, store_cv_predictions=True).fit(X, y)
    single = reference(single)
    assert_close(tuned.coef_path_, [single.set_params(alpha=a).fit(X, y).coef_ for a in ALPHAS])
    expected = selection.cross_val_predict(single.set_params(alpha=tuned.alpha_), X, y, cv=3)
    assert_close(tuned.cv_predictions_, expected)


@both_shapes
def test_the_refit_is_finished_whatever_tol(shape):
    X, y = regression(shape)
    model = ElasticNetCV(cv=3, tol=1e-2).fit(X, y)
    assert_same_model(model, reference(ElasticNet(model.alpha_)).fit(X, y))


@both_shapes
@pytest.mark.parametrize("chunk_bytes", [1, 60_000])
@pytest.mark.parametrize("model", [tuned for tuned, _ in PAIRS], ids=repr)
def test_chunks_of_folds_and_targets_change_nothing(model, shape, chunk_bytes, shrink):
    X, y = regression(shape, (5,))
    model = clone(model).set_params(
        cv=4, alpha_per_target=True, store_path=True, store_cv_predictions=True
    )
    whole = clone(model).fit(X, y)
    shrink(chunk_bytes=chunk_bytes)
    model.fit(X, y)
    for name in ("alpha_", "coef_", "intercept_", "cv_scores_", "coef_path_", "cv_predictions_"):
        assert_close(getattr(model, name), getattr(whole, name))


@both_shapes
def test_ridge_with_so_many_targets_that_they_are_scored_in_chunks(shape):
    X, y = regression(shape, (3000,))
    for cv in (None, 2):
        model = RidgeCV(np.geomspace(0.1, 100, 80), cv=cv, alpha_per_target=True)
        assert_close(model.fit(X, y).cv_scores_[..., ::500], model.fit(X, y[:, ::500]).cv_scores_)
