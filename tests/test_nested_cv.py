"""`nested_cv`, against scikit-learn's loop round the same estimator."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)

import jaxreg
from jaxreg import Lasso, LassoCV, LogisticRegressionCV, Ridge, RidgeCV, datafits, nested_cv
from jaxreg._estimators import refits
from tests.support import TIGHT, WIDE, assert_close, counts, regression, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.exceptions.GridEdgeWarning")

X, y = regression(noise=2.0)
Y = regression(targets=(3,), noise=2.0)[1]
LABELS = np.where(y > np.median(y), "high", "low")
THREE = np.digitize(y, np.quantile(y, [0.3, 0.7]))
VISITS = np.random.default_rng(0).poisson(np.exp((y - y.mean()) / y.std()))
TIMES = np.c_[np.exp(-y / 5), np.arange(60) % 4 > 0]
FEW = {"alphas": 6, "cv": 3, "tol": 1e-9}
ONE = {"alpha": 0.05}


def assert_equals_the_loop(model, X, y, cv=3, scoring=None, tol=1e-6):
    result = nested_cv(model, X, y, cv=cv, scoring=scoring)
    loop = cross_validate(
        model, X, y, cv=cv, scoring=scoring, return_estimator=True, return_indices=True
    )
    assert_close(result.scores.reshape(len(result.scores), -1).mean(1), loop["test_score"], tol)
    fits = loop["estimator"]
    alphas = [fit.alpha_ if hasattr(fit, "alpha_") else getattr(fit, "alpha", 0) for fit in fits]
    assert_close(result.alphas, np.array(alphas), 1e-6)
    return result, zip(fits, loop["indices"]["test"], strict=True)


def name_of(value):
    return (
        " ".join(repr(value).partition(" at 0x")[0].split())[:50] if hasattr(value, "fit") else ""
    )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LassoCV(), y),
        (LassoCV(standardize=True, rule="1se", penalty_factor=[0] + [1] * 7, **FEW), y),
        slow(LassoCV(adaptive=True, relax=True, **FEW), y),
        slow(LassoCV(alpha_per_target=True, **FEW), Y * [1, 100, 1]),
        (LassoCV(scoring=lambda model, X, y: -abs(model.predict(X) - y).max(), **FEW), y),
        (jaxreg.ElasticNetCV(l1_ratio=[0.2, 1], **FEW), Y),
        (RidgeCV(), Y),
        (LassoCV(criterion="bic", alphas=20), y),
        slow(LogisticRegressionCV(criterion="alo"), LABELS),
        (RidgeCV(cv=3, scoring=lambda model, X, y: model.score(X, y)), y),
        (Ridge([1, 10, 100]), Y),
        (jaxreg.LinearRegression(), y),
        slow(jaxreg.BandedRidgeCV([0] * 4 + [1] * 4, cv=3), y),
        (jaxreg.RidgeClassifierCV(class_weight="balanced"), THREE),
        (LogisticRegressionCV(**FEW), LABELS),
        (jaxreg.LogisticRegression(class_weight="balanced"), THREE),
        slow(jaxreg.PoissonRegressorCV(**FEW), VISITS),
        slow(LogisticRegressionCV(l1_ratios=[0, 1], **FEW), THREE),
        slow(LogisticRegressionCV(refit=False, **FEW), LABELS),
        slow(jaxreg.MultiTaskLassoCV(**FEW), Y),
        slow(jaxreg.GroupLassoCV(feature_groups=np.arange(8) // 2, **FEW), y),
        slow(jaxreg.CoxRegressorCV(**FEW), TIMES),
        slow(jaxreg.GammaRegressorCV(**FEW), np.exp(y / 5)),
        slow(jaxreg.QuantileRegressorCV(quantile=[0.3, 0.7], **FEW), y),
        slow(jaxreg.GeneralizedLinearEstimatorCV(datafits.Huber(1.0), **FEW), Y),
        slow(jaxreg.GeneralizedLinearEstimator(datafits.Logistic(), **ONE), THREE / 2),
        slow(jaxreg.GeneralizedLinearEstimator(datafits.Multinomial(), **ONE), LABELS),
    ],
    ids=name_of,
)
def test_every_estimator_equals_the_loop(model, y):
    cv = KFold(3) if y.dtype.kind == "f" else 3
    result, folds = assert_equals_the_loop(model, X, y, cv, tol=1e-5)
    for fold, (fit, test) in enumerate(folds):
        assert_close(result.coef[fold], fit.coef_, 1e-5)
        if hasattr(fit, "classes_"):
            assert_array_equal(result.predictions[test], fit.predict(X[test]))
            assert_close(result.decisions[test], fit.decision_function(X[test]), 1e-5)
        else:
            assert_close(result.predictions[test], fit.predict(X[test]), 1e-5)
        if hasattr(fit, "predict_proba"):
            assert_close(result.probabilities[test], fit.predict_proba(X[test]), 1e-5)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("data", [(X, y), regression(WIDE), slow(regression((200, 64)))])
def test_one_batch_equals_scikit_learns_own_lasso(data, monkeypatch):
    monkeypatch.setattr(refits, "by_fit", None)
    options = {"alphas": 10, "eps": 0.01, "cv": 3}
    expected = cross_val_predict(linear_model.LassoCV(**options, **TIGHT), *data, cv=4)
    assert_close(nested_cv(LassoCV(**options), *data, cv=4).predictions, expected, 1e-7)


def test_a_grid_is_extended_as_in_a_fit():
    exact = X[:, 0] + 1e-4 * X[:, 1]
    result, _ = assert_equals_the_loop(LassoCV(cv=3), X, exact)
    assert result.alphas.max() < 1e-4 * exact.var()


@pytest.mark.parametrize(
    ("cv", "inner", "scoring"),
    [
        (ShuffleSplit(3, random_state=0), 3, "neg_mean_absolute_error"),
        (3, KFold(3, shuffle=True, random_state=0), metrics.make_scorer(metrics.max_error)),
        (TimeSeriesSplit(3), TimeSeriesSplit(2), None),
        slow(LeaveOneOut(), 2, "neg_mean_squared_error"),
    ],
)
def test_splitters_and_scores(cv, inner, scoring):
    result, folds = assert_equals_the_loop(LassoCV(alphas=8, cv=inner), X, y, cv, scoring)
    tested = np.isin(np.arange(60), np.concatenate([test for _, test in folds]))
    assert_array_equal(np.isnan(result.predictions), ~tested)


def test_weights_offsets_and_groups_follow_their_rows():
    weight, offset, groups = counts(60), np.sin(np.arange(60)), np.arange(60) % 7
    model, cv = LassoCV(alphas=8, cv=GroupKFold(2)), GroupKFold(3)
    result = nested_cv(model, X, y, cv=cv, sample_weight=weight, offset=offset, groups=groups)
    for fold, (train, test) in enumerate(cv.split(X, groups=groups)):
        fit = clone(model).fit(X[train], y[train], weight[train], groups[train], offset[train])
        assert_close(result.scores[fold], fit.score(X[test], y[test], weight[test], offset[test]))
        assert_close(result.predictions[test], fit.predict(X[test], offset[test]))


def test_strata_count_in_the_fit_and_the_score():
    model, strata = jaxreg.CoxRegressor(alpha=0.05), np.arange(60) % 3
    result = nested_cv(model, X, TIMES, cv=2, strata=strata)
    for fold, (train, test) in enumerate(KFold(2).split(X)):
        fit = clone(model).fit(X[train], TIMES[train], strata=strata[train])
        assert_close(result.scores[fold], fit.score(X[test], TIMES[test], strata=strata[test]))


def test_fold_numbers_of_all_rows_serve_inside_and_out():
    numbers = np.arange(60) % 4
    result = nested_cv(LassoCV(alphas=8, cv=numbers), X, y, cv=numbers)
    for fold, (train, _) in enumerate(PredefinedSplit(numbers).split()):
        fit = LassoCV(alphas=8, cv=PredefinedSplit(numbers[train])).fit(X[train], y[train])
        assert_close(result.coef[fold], fit.coef_)


@pytest.mark.parametrize("kind", [sparse.csr_array, jnp.asarray, np.float32])
def test_kinds_of_input(kind):
    expected, result = (nested_cv(LassoCV(**FEW), one, y) for one in (X, kind(X)))
    assert_close(np.asarray(result.predictions), expected.predictions, 1e-5)


@pytest.mark.parametrize("model", [jaxreg.LinearRegression(), RidgeCV([1.0, 9.0])], ids=name_of)
def test_frames_keep_their_names(model):
    frame = pd.DataFrame({"age": X[:, 0], "site": list("abc") * 20})
    result, _ = assert_equals_the_loop(model, frame, pd.DataFrame(Y, columns=list("uvw")))
    assert result.feature_names.tolist() == ["age", "site=a", "site=b", "site=c"]
    table = result.to_frame()
    assert table.columns.tolist() == ["fold", "target", "alpha", "score"]
    assert_array_equal(table.query("target == 'v'")["score"], result.scores[:, 1])


@pytest.mark.parametrize(
    "model",
    [LassoCV(standardize=True, adaptive=True, **FEW), LogisticRegressionCV(**FEW), RidgeCV()],
    ids=name_of,
)
def test_a_fold_learns_nothing_from_its_test_rows(model):
    cv, target = [(np.arange(40), np.arange(40, 60))], (y > np.median(y)) * 1
    other_X, other_y = np.r_[X[:40], 50 * X[40:] + 9], np.r_[target[:40], 1 - target[40:]]
    one, other = nested_cv(model, X, target, cv=cv), nested_cv(model, other_X, other_y, cv=cv)
    assert_close(other.alphas, one.alphas)
    assert_close(other.coef, one.coef, 1e-6)


def test_pure_noise_shows_no_optimism():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(60, 30)), rng.normal(size=(60, 400))
    model = RidgeCV(np.geomspace(1, 1e4, 20), cv=3, scoring="pearson_r", alpha_per_target=True)
    scores = nested_cv(model, X, Y, scoring="pearson_r").scores.mean(axis=0)
    error = scores.std() / 400**0.5
    assert abs(scores.mean()) < 3 * error < model.fit(X, Y).best_score_.mean()


@pytest.mark.parametrize("room", [1, 30_000])
def test_results_do_not_depend_on_the_memory(shrink, room):
    whole = nested_cv(LassoCV(**FEW), X, y)
    shrink(chunk_bytes=room)
    assert_close(nested_cv(LassoCV(**FEW), X, y).predictions, whole.predictions)


@pytest.mark.parametrize("platform", [slow("gpu"), slow("tpu")])
@pytest.mark.parametrize(
    "model", [RidgeCV([1.0, 30.0], cv=3), LassoCV(alphas=5, cv=3)], ids=name_of
)
def test_the_routes_of_accelerators(use_device, platform, model):
    def results():
        given = model, jnp.asarray(X, np.float32), y
        test = jaxreg.permutation_test(*given, n_permutations=3, cv=2, random_state=0)
        return np.r_[nested_cv(*given, cv=2).predictions, test.null_scores]

    expected = results()
    use_device(platform)
    assert_close(results(), expected, 1e-3)


def test_a_subclass_is_fitted_by_its_own_fit():
    class Screened(RidgeCV):
        def fit(self, X, y):
            return super().fit(X, y - 5 * X[:, abs(y @ X).argmin()] + y.max())

    assert_equals_the_loop(Screened(cv=3), X, y)
    assert_equals_the_loop(Screened(offset_column=1), X, y)


class Squashed(Ridge):
    def predict(self, X, offset=None):
        return np.tanh(super().predict(X, offset))


def test_a_fold_that_lacks_the_reference_level_chooses_another():
    frame = pd.DataFrame({"age": X[:, 0], "site": ["a"] * 4 + list("bc") * 28})
    result = nested_cv(jaxreg.LinearRegression(), frame, y, cv=3)
    rest = np.c_[X[20:, 0], frame["site"][20:] == "c"]
    age, site = linear_model.LinearRegression().fit(rest, y[20:]).coef_
    assert_close(result.coef[0], np.array([age, 0, 0, site]))


def test_a_splitter_gets_the_labels_of_the_groups():
    class LastYear:
        def split(self, X, y, groups):
            yield np.flatnonzero(groups < 2020), np.flatnonzero(groups == 2020)

    result = nested_cv(Ridge(), X, y, cv=LastYear(), groups=2018 + np.arange(60) // 20)
    assert_close(result.coef[0], linear_model.Ridge().fit(X[:40], y[:40]).coef_)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (linear_model.Lasso(), {}, "must be a jaxreg estimator"),
        (Lasso, {}, "must be a jaxreg estimator"),
        (Squashed(), {}, "has a `predict` of its own"),
        (Lasso(), {"scoring": "accuracy"}, "scoring='accuracy' is not one of"),
        (Lasso(), {"groups": np.arange(60) % 5}, "GroupKFold"),
        (Lasso(), {"cv": [(np.arange(40), np.arange(39, 60))]}, "row 39, which it also trains"),
        (Lasso(), {"cv": 2, "sample_weight": np.arange(60) < 30}, "training row of fold 0"),
        (Lasso(), {"strata": np.zeros(60)}, "baseline hazard"),
        (LassoCV(eps=-1), {}, "eps must be"),
        (jaxreg.BandedRidgeCV(), {"offset": y}, "takes no offset"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        nested_cv(model, X, y, **arguments)
