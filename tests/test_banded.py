"""`BandedRidgeCV`, against least squares on augmented rows."""

import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, ShuffleSplit

from jaxreg import BandedRidgeCV, RidgeCV
from jaxreg.exceptions import ConvergenceWarning
from tests.support import TALL, assert_close, assert_same_model, both_shapes, counts, regression


def banded(shape):
    """Return three interleaved groups of which one is noise, and two targets that differ."""
    rng = np.random.default_rng(0)
    X, groups = regression(shape)[0], np.arange(shape[1]) % 3
    coef = rng.normal(size=(shape[1], 2)) * np.array([[1, 0.2], [0.2, 1], [0, 0]])[groups]
    return X, X @ coef + 3 + rng.normal(size=(shape[0], 2)), groups


def ridge(X, y, weight, penalty, standardize=False, fit_intercept=True):
    if standardize:
        penalty = penalty * np.diag(np.cov(X.T, aweights=weight, bias=True))
    kept, root = np.isfinite(penalty), np.sqrt(weight)
    rows = np.c_[X * kept, np.full(len(X), fit_intercept)] * root[:, None]
    prior = np.diag(np.sqrt(np.r_[np.where(kept, penalty, 1), 0]))
    model = np.linalg.lstsq(np.r_[rows, prior], np.r_[y * root, np.zeros(len(prior))])[0]
    return model[:-1], model[-1]


def fold_errors(X, y, weight, penalty, cv, **options):
    errors = []
    for train, test in cv.split(X):
        coef, intercept = ridge(X[train], y[train], weight[train], penalty, **options)
        errors.append(np.average((X[test] @ coef + intercept - y[test]) ** 2, weights=weight[test]))
    return np.array(errors)


@both_shapes
@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}], ids=str)
def test_the_alphas_are_a_minimum_and_the_model_is_theirs(shape, per_target, options):
    X, y, groups = banded(shape)
    weight, cv = counts(len(y)), ShuffleSplit(3, test_size=0.3, random_state=0)
    factor = np.linspace(0.5, 2, shape[1])
    factor[[1, 3]] = 0, np.inf
    model = BandedRidgeCV(groups, cv=cv, alpha_per_target=per_target, penalty_factor=factor)
    model.set_params(tol=1e-10, max_iter=500, **options).fit(X, y, weight)
    assert model.alpha_.shape == ((2, 3) if per_target else (3,))

    def errors(alphas):
        penalties = np.broadcast_to(alphas, (2, 3))[:, groups] * factor
        each = [fold_errors(X, y[:, t], weight, penalties[t], cv, **options) for t in range(2)]
        return np.transpose(each)

    assert_close(model.cv_scores_, -errors(model.alpha_), 1e-7)
    for change in np.r_[1.1 ** np.eye(3), 0.9 ** np.eye(3)]:
        rise = (errors(model.alpha_ * change) + model.cv_scores_).mean(axis=0)
        assert np.all((rise if per_target else rise.mean()) > -1e-6)
    for target, alphas in enumerate(np.broadcast_to(model.alpha_, (2, 3))):
        coef, intercept = ridge(X, y[:, target], weight, alphas[groups] * factor, **options)
        assert_close(model.coef_[target], coef, 1e-7)
        assert np.broadcast_to(model.intercept_, 2)[target] == pytest.approx(intercept, abs=1e-6)


@both_shapes
def test_one_group_is_ridge_on_a_fine_grid_and_more_are_better(shape):
    X, y, groups = banded(shape)
    plain = RidgeCV(np.geomspace(1e-3, 1e3, 2000), cv=5, scoring="neg_mean_squared_error").fit(X, y)
    one = BandedRidgeCV().fit(X, y).cv_scores_.mean()
    assert one == pytest.approx(plain.best_score_, rel=1e-4)
    assert BandedRidgeCV(groups).fit(X, y).cv_scores_.mean() > one


@pytest.mark.parametrize("per_target", [False, True])
def test_one_standard_error(per_target):
    X, y, groups = banded(TALL)
    best, strong = (
        BandedRidgeCV(groups, rule=rule, alpha_per_target=per_target).fit(X, y)
        for rule in ("min", "1se")
    )
    ratio = strong.alpha_ / best.alpha_
    assert_close(ratio, ratio[..., :1] * np.ones(3))
    scores, found = (m.cv_scores_ if per_target else m.cv_scores_.mean(1) for m in (best, strong))
    fall = (scores - found).mean(axis=0) / (scores.std(axis=0, ddof=1) / 5**0.5)
    assert np.all((fall > 0.9) & (fall <= 1))


@both_shapes
def test_kinds_of_input(shape):
    X, y, groups = banded(shape)
    X *= abs(X) > 1
    expected = BandedRidgeCV(groups).fit(X, y)
    assert_same_model(BandedRidgeCV(groups).fit(sparse.csc_array(X), y), expected, 1e-6)
    single = BandedRidgeCV(groups).fit(jnp.asarray(X, jnp.float32), y)
    assert pickle.loads(pickle.dumps(single)).coef_.dtype == np.float32
    assert_same_model(single, expected, 1e-3)
    frame = pd.DataFrame(X).add_prefix("x")
    named = BandedRidgeCV(dict(zip(frame, np.array(list("cab"))[groups], strict=True))).fit(
        frame, y
    )
    assert named.groups_ == ["a", "b", "c"]
    assert_close(named.coef_, expected.coef_, 1e-6)


@both_shapes
def test_the_units_of_a_group_do_not_matter(shape):
    X, y, groups = banded(shape)
    unit = np.array([1e-6, 1, 1e6])[groups]
    plain, scaled = (
        BandedRidgeCV(groups, tol=1e-9).fit(one, y) for one in (X, X * unit + 9 * unit)
    )
    assert_close(scaled.coef_ * unit, plain.coef_, 1e-3)


@both_shapes
def test_degenerate_groups_targets_and_folds(shape):
    X, _, groups = banded(shape)
    X[:, groups == 2], X[:, 3] = 5, X[:, 0]
    y, weight = np.c_[X[:, 0] - X[:, 1], np.full(len(X), 2)], np.ones(len(X))
    weight[next(KFold().split(X))[1]] = 0
    model = BandedRidgeCV(groups, alpha_per_target=True).fit(X, y, weight)
    assert np.isnan(model.cv_scores_).any(axis=1).tolist() == [True] + [False] * 4
    assert np.isfinite(model.alpha_).all()
    assert not model.coef_[:, groups == 2].any()
    assert_close(model.predict(X)[:, 1], y[:, 1])
    if shape == TALL:
        assert_close(model.predict(X), y, 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_many_bands_come_near_the_best_error(seed):
    rng, groups = np.random.default_rng(seed), np.arange(60) // 4
    X, size = rng.normal(size=(300, 60)), np.geomspace(1, 1e-3, 15)
    y = X @ (rng.normal(size=60) * size[groups]) + 0.05 * rng.normal(size=300)
    folds = [(X[a].T @ X[a], y[a] @ X[a], X[b], y[b]) for a, b in KFold().split(X)]

    def error(logs):
        value, slope, penalty = 0, 0, np.exp(logs)[groups]
        for gram, xy, rows, targets in folds:
            inverse = np.linalg.inv(gram + np.diag(penalty))
            residual = rows @ (coef := inverse @ xy) - targets
            value += residual @ residual
            slope -= 2 * (residual @ rows @ inverse) * penalty * coef
        return np.log(value / len(y)), np.bincount(groups, slope) / value

    best = minimize(error, 2 * np.log(0.05 / size), jac=True, bounds=[(-20, 25)] * 15, tol=1e-10)
    found = -BandedRidgeCV(groups, fit_intercept=False).fit(X, y).cv_scores_.mean()
    assert found <= 1.001 * np.exp(best.fun)


def test_faults_are_named():
    X, y, groups = banded(TALL)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        BandedRidgeCV(groups, max_iter=2).fit(X, y)
    with pytest.raises(ValueError, match="feature_groups has 2 labels"):
        BandedRidgeCV([0, 1]).fit(X, y)
    with pytest.raises(ValueError, match="at least 2 fold"):
        BandedRidgeCV(cv=ShuffleSplit(1), rule="1se").fit(X, y)


@both_shapes
def test_a_column_that_dwarfs_its_band_is_refused(shape):
    X, y = regression(shape)
    factor = np.r_[1e20, np.ones(shape[1] - 1)]
    BandedRidgeCV(penalty_factor=factor).fit(X, y)
    X = np.c_[X, 1.7e9 + 3e7 * np.random.default_rng(0).random(len(X))]  # a timestamp
    with pytest.raises(ValueError, match="standardize=True"):
        BandedRidgeCV().fit(X, y)
    BandedRidgeCV(standardize=True).fit(X, y)
    BandedRidgeCV([0] * shape[1] + [1]).fit(X, y)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pd.DataFrame, jnp.asarray])
@pytest.mark.parametrize("targets", [0, slice(None)])
def test_predictions_and_r2_split_by_band(kind, targets):
    X, y, groups = banded(TALL)
    y, weight = y[:, targets], counts(20)
    model = BandedRidgeCV(groups).fit(X[:40], y[:40])
    X, y = X[40:], y[40:] + 0.5
    parts = np.array([X * (groups == band) @ model.coef_.T for band in range(3)])
    assert_close(np.asarray(model.predict_by_band(kind(X))), parts, 1e-6)
    r2 = r2_score(y, model.predict(X), sample_weight=weight, multioutput="raw_values")
    assert_close(model.score_by_band(kind(X), y, weight).sum(axis=0), r2[targets], 1e-5)


def test_independent_bands_get_the_variance_that_they_explain():
    *X, noise = np.random.default_rng(0).normal(size=(4, 20_000))
    X, y = np.transpose(X) + 5, 2 * X[0] + X[1] + noise
    model = BandedRidgeCV([0, 1, 2]).fit(X, y)
    assert_close(model.score_by_band(X, y), np.array([4, 1, 0]) / 6, 0.02)
    with pytest.raises(ValueError, match="2 targets"):
        model.score_by_band(X, np.c_[y, y])
