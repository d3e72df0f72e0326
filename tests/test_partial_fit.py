"""A stream of batches gives the model of all its rows."""

import pickle
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.multioutput import MultiOutputRegressor

import jaxreg
from jaxreg import ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearRegression, Ridge, RidgeCV
from jaxreg._design import sketch
from tests.support import (
    WIDE,
    assert_close,
    assert_same_model,
    counts,
    fitted_names,
    only_thorough,
    reference,
    regression,
    slow,
    with_and_without_intercept,
)

LONG = (600, 8)
ALPHAS = [100.0, 10.0, 1.0]


@pytest.fixture(autouse=True)
def _few_rows_wait(monkeypatch):
    monkeypatch.setattr(sketch, "_BLOCK_ENTRIES", 16)


def streamed(model, X, y, size=47, **rows):
    model = clone(model)
    for start in range(0, len(y), size):
        part = slice(start, start + size)
        model.partial_fit(X[part], y[part], **{name: one[part] for name, one in rows.items()})
    return model


def at_once(model, X, y, folds=None, **rows):
    model = clone(model)
    if hasattr(model, "cv") and not getattr(model, "criterion", None):
        folds = np.arange(len(y)) % (model.cv or 5) if folds is None else folds
        model.set_params(cv=PredefinedSplit(folds))
    return model.fit(X, y, **rows)


def assert_same_attributes(actual, expected, tol=1e-8):
    for name in set(fitted_names(expected)) - {"n_iter_", "dual_gap_"}:
        ours, theirs = getattr(actual, name), getattr(expected, name)
        assert type(ours) is type(theirs), name
        if np.asarray(theirs).dtype.kind == "f":
            assert np.asarray(ours).dtype == np.asarray(theirs).dtype, name
            assert_close(ours, theirs, tol)
        else:
            np.testing.assert_array_equal(ours, theirs)


MODELS = [
    (LinearRegression(), (2,)),
    (LinearRegression(positive=True), ()),
    (Ridge(30.0, standardize=True), ()),
    (Ridge([1.0, 50.0], penalty_factor=[0] + [1] * 7), (2,)),
    (RidgeCV(ALPHAS, cv=3, alpha_per_target=True), (20,)),
    (RidgeCV(ALPHAS, cv=3, scoring="pearson_r", rule="1se"), ()),
    (RidgeCV(cv=3), ()),
    (RidgeCV(criterion="aicc"), ()),
    (LassoCV(alphas=8, criterion="bic", tol=1e-12), ()),
    (ElasticNetCV(alphas=8, criterion="ebic", tol=1e-12), ()),
    (Lasso(0.1, adaptive=True, relax=True), ()),
    (ElasticNet(0.1, bounds=(-1, 1), offset_column=2), ()),
    (LassoCV(alphas=8, standardize=True, store_path=True, tol=1e-12), ()),
    (ElasticNetCV(alphas=4, cv=2, l1_ratio=[0.5, 1], scoring="explained_variance", tol=1e-12), ()),
    (jaxreg.MultiTaskLasso(0.1), (2,)),
    slow(jaxreg.MultiTaskElasticNetCV(alphas=3, cv=2, tol=1e-12), (2,)),
    slow(jaxreg.GroupLassoCV(feature_groups=np.arange(8) // 2, alphas=3, cv=2, tol=1e-12), ()),
    (jaxreg.GeneralizedLinearEstimator(penalty=jaxreg.penalties.MCP(), alpha=0.1), ()),
]


@with_and_without_intercept
@pytest.mark.parametrize(("model", "targets"), MODELS, ids=repr)
def test_every_attribute_is_that_of_one_fit(model, targets, fit_intercept):
    X, y = regression(LONG, targets)
    model = clone(model).set_params(fit_intercept=fit_intercept)
    rows = {"sample_weight": counts(len(y))}
    if model.offset_column is None:
        rows["offset"] = np.sin(y)
    assert_same_attributes(streamed(model, X, y, **rows), at_once(model, X, y, **rows), 1e-6)


@pytest.mark.parametrize("size", [1, 7, 600])
@pytest.mark.parametrize("shape", [LONG, WIDE], ids=["tall", "wide"])
def test_any_batches_give_scikit_learns_model(shape, size, monkeypatch):
    monkeypatch.setattr(sketch, "_MOST_WAITING", 3)
    X, y = regression(shape)
    for model in (Ridge(), Lasso(0.1)):
        assert_same_model(streamed(model, X, y, size), reference(model).fit(X, y), 1e-7)


def test_the_model_follows_the_stream_and_the_parameters_of_the_last_call():
    X, y = regression(LONG)
    model = Ridge().partial_fit(X[:300], y[:300])
    assert_close(model.predict(X), Ridge().fit(X[:300], y[:300]).predict(X))
    model.partial_fit(X[300:], y[300:]).set_params(alpha=500.0)
    assert_same_model(model, Ridge().fit(X, y))
    assert_same_model(model.partial_fit(), Ridge(500.0).fit(X, y))
    assert_same_model(model.fit(X[:50], y[:50]), Ridge(500.0).fit(X[:50], y[:50]))


@only_thorough
def test_bands_are_tuned_as_in_one_fit():
    X, y = regression(LONG, noise=5)
    model = jaxreg.BandedRidgeCV(np.arange(8) // 4, cv=3)
    ours, expected = streamed(model, X, y), at_once(model, X, y)
    assert_same_model(ours, expected, 1e-6)
    assert_close(ours.cv_scores_, expected.cv_scores_, 1e-6)


def test_a_summary_solves_the_stream():
    X, y = regression(LONG)
    model = RidgeCV(ALPHAS, cv=3)
    assert repr(streamed(model, X, y).summary()) == repr(at_once(model, X, y).summary())


def test_folds_may_be_given():
    X, y = regression(LONG)
    model, folds = RidgeCV(ALPHAS, cv=3), np.arange(600) // 50 % 3
    expected = at_once(model, X, y, folds)
    assert_same_attributes(streamed(model, X, y, folds=folds), expected)
    for start in range(0, 600, 50):
        model.partial_fit(X[start : start + 50], y[start : start + 50], folds=folds[start])
    assert_same_attributes(model, expected)


def exact_least_squares(X, y):
    """Solve the normal equations in rational numbers, and return the slopes."""
    rows = np.frompyfunc(Fraction, 1, 1)(np.column_stack([np.ones(len(y)), X, y]))
    system = rows.T[:-1] @ rows
    for at in range(len(system)):
        pivot = system[at] / system[at, at]
        system -= np.outer(system[:, at], pivot)
        system[at] = pivot
    return system[1:, -1].astype(float)


def test_large_means_cost_no_digits():
    X, y = regression((200, 4))
    X, y = X + np.array([1e12, -1e9, 0, 1e6]), y + 1e10
    for model in (LinearRegression(), Lasso(1e-15)):
        assert_close(streamed(model, X, y, 20).coef_, exact_least_squares(X, y), 1e-11)


def test_collinear_columns_cost_no_more_digits_than_in_a_qr():
    t = np.random.default_rng(0).uniform(size=200)
    X, y = t[:, None] ** np.arange(1, 13), np.sin(12 * t)
    assert np.linalg.cond(X) > 1e8
    assert_close(streamed(LinearRegression(), X, y, 50).coef_, exact_least_squares(X, y), 1e-6)


def test_a_nearly_exact_fit_keeps_its_held_out_error():
    X, y = regression(LONG, noise=1e-9)
    model = RidgeCV([1e-12], cv=3, scoring="neg_mean_squared_error")
    assert_close(streamed(model, X, y).cv_scores_, at_once(model, X, y).cv_scores_, 1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_constant_and_late_columns(dtype):
    X, y = regression(LONG)
    shares = np.exp(X[:, :3]) / np.exp(X[:, :3]).sum(axis=1, keepdims=True)
    levels, late = np.eye(3)[np.arange(600) % 3], np.arange(600) > 550
    X = np.column_stack([shares, levels, late, np.full(600, 0.1)]).astype(dtype)
    model, expected = streamed(LinearRegression(), X, y), LinearRegression().fit(X, y)
    assert model.coef_.dtype == dtype
    assert model.rank_ == expected.rank_ == 5
    assert_same_model(model, expected, 100 * np.finfo(dtype).eps)


def test_a_long_stream_keeps_an_exact_dependency():
    X, y = regression((16 * 1000, 3))
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    assert_same_model(streamed(LinearRegression(), X, y, 16), LinearRegression().fit(X, y))


def test_rows_without_weight_may_hold_anything():
    X, y = regression(LONG)
    weight = 1.0 * (np.arange(600) >= 100)
    X[:100] = 1e300
    model = streamed(Ridge(), X, y, sample_weight=weight)
    assert_same_model(model, reference(Ridge()).fit(X[100:], y[100:]))


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_extreme_units(scale):
    X, y = regression(LONG)
    expected = LinearRegression().fit(X, y).coef_
    assert_close(streamed(LinearRegression(), X * scale, y).coef_ * scale, expected)


@pytest.mark.parametrize("convert", [sparse.csr_array, jnp.array, np.asfortranarray, np.int8])
def test_containers(convert):
    X, y = regression(LONG)
    X = X.round()
    assert_same_model(streamed(Ridge(), convert(X), y), Ridge().fit(X, y), 1e-6)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_names(library):
    X, y = regression(LONG)
    frame = library.DataFrame(dict(zip("abcdefgh", X.T, strict=True)))
    model = Lasso(0.1, offset_column="b", penalty_factor=dict.fromkeys("abcdefgh", 1) | {"h": 0})
    ours = streamed(model, frame, y)
    assert_same_attributes(ours, model.fit(frame, y))
    assert_close(ours.predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="same order"):
        ours.partial_fit(frame[list("bacdefgh")], y)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("model", [LinearRegression(), RidgeCV(ALPHAS, cv=3)], ids=repr)
def test_levels_may_first_appear_in_a_later_batch(library, model):
    X, y = regression(LONG)
    site = ["north", "south"] * 150 + ["east", "south", None] * 100
    frame = library.DataFrame({"age": X[:, 0], "site": site, "dose": X[:, 1]})
    ours = streamed(model, frame, y, offset=X[:, 2])
    assert_same_attributes(ours, at_once(model, frame, y, offset=X[:, 2]))
    assert ours.coef_names_[-2:].tolist() == ["site=<missing>", "dose"]


@pytest.mark.parametrize("library", [pd, pl])
def test_targets_keep_their_order(library):
    X, y = regression()
    Y = library.DataFrame({"u": y, "v": -y})
    with pytest.raises(ValueError, match=r"had \['u', 'v'\] in the first"):
        Ridge().partial_fit(X, Y).partial_fit(X, Y).partial_fit(X, Y[["v", "u"]])


def test_a_reused_buffer_and_a_pickle_in_mid_stream():
    X, y = regression(LONG)
    model, buffer = RidgeCV(ALPHAS, cv=3), np.empty((20, 8))
    for start in range(0, 600, 20):
        buffer[:] = X[start : start + 20]
        model = pickle.loads(pickle.dumps(model)) if start == 300 else model
        model.partial_fit(buffer, y[start : start + 20])
    assert_close(model.cv_scores_, streamed(model, X, y, 20).cv_scores_, 0)


def test_what_is_kept_grows_with_neither_the_rows_nor_the_square_of_the_targets(monkeypatch):
    monkeypatch.setattr(sketch, "_UPDATES", 2)
    X, y = regression((100, 8), (500,))
    model = Ridge()
    sizes = [len(pickle.dumps(model.partial_fit(X, y))) for _ in range(60)]
    assert max(sizes) < sizes[10] + 100 < X.nbytes + y.nbytes / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"X": X * np.nan}, "NaN"),
        (lambda X, y: {"X": X * 1e200}, "too large"),
        (lambda X, y: {"y": y * 1e200}, "too large"),
        (lambda X, y: {"X": X[:, 1:]}, "expecting 8 features"),
        (lambda X, y: {"y": np.c_[y, y]}, "y is of 2 column"),
        (lambda X, y: {"y": None}, "requires y"),
        (lambda X, y: {"offset": y}, "was left out in the first"),
        (lambda X, y: {"sample_weight": -abs(y)}, "Negative"),
        (lambda X, y: {"folds": 3}, "from 0 to 2"),
        (lambda X, y: {"folds": [0, 1]}, "for each of its"),
    ],
)
@pytest.mark.parametrize("size", [4, 300])
def test_a_bad_batch_loses_nothing(change, message, size):
    X, y = regression(LONG)
    model = RidgeCV(ALPHAS, cv=3).partial_fit(X[:301], y[:301])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": X[:size], "y": y[:size]} | change(X[:size], y[:size]))
    assert_same_attributes(model.partial_fit(X[301:], y[301:]), at_once(model, X, y))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LassoCV(cv=KFold(3)), "number of folds"),
        (LassoCV(scoring="neg_mean_absolute_error"), "needs the rows"),
        (LassoCV(store_cv_predictions=True), "needs the rows"),
        (LassoCV(criterion="aic", cv=3), "criterion"),
        (Lasso(-1), "alpha must be"),
        (Lasso(penalty_factor=[1, 2]), "penalty_factor"),
        (jaxreg.MultiTaskLasso(), "y is 1-D"),
    ],
    ids=repr,
)
def test_the_first_batch_refuses_what_could_never_be_solved(model, message):
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*regression())
    assert not hasattr(model, "n_features_in_")


def test_the_folds_need_rows_and_cannot_change():
    X, y = regression()
    model = LassoCV(alphas=3).partial_fit(X[:3], y[:3])
    with pytest.raises(ValueError, match="none of positive weight in fold 3 of 5"):
        model.predict(X)
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match="dealt to 5"):
        model.set_params(cv=3).partial_fit(X[3:], y[3:])
    with pytest.raises(ValueError, match="does not cross-validate"):
        Ridge().partial_fit(X, y, folds=0)
    assert_same_model(model.set_params(cv=5).partial_fit(X[3:], y[3:]), at_once(model, X, y))


def test_too_many_features_are_refused_at_once():
    with pytest.raises(MemoryError, match="square matrices"):
        Ridge().partial_fit(sparse.eye_array(3, 10**7), np.ones(3))


def test_estimators_that_cannot_stream_say_why():
    X, y = regression()
    poisson = jaxreg.GeneralizedLinearEstimator(jaxreg.datafits.Poisson())

    class Logged(Ridge):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, np.log(y), sample_weight)

    reasons = {"leave-one-out": RidgeCV(), "keeps nothing": Ridge().fit(X, y), "squared": poisson}
    reasons["its own `fit`"] = Logged()
    for reason, model in (reasons | {"every row": LassoCV(criterion="alo")}).items():
        with pytest.raises(AttributeError, match=reason):
            model.partial_fit(X, y)


def test_weights_are_routed_to_partial_fit():
    X, y = regression(targets=(2,))
    with sklearn.config_context(enable_metadata_routing=True):
        model = MultiOutputRegressor(Ridge().set_partial_fit_request(sample_weight=True))
        model = streamed(model, X, y, sample_weight=counts(60))
    assert_close(model.predict(X), Ridge().fit(X, y, counts(60)).predict(X))


def test_a_notebook_can_show_a_stream_whose_folds_are_not_yet_filled():
    X, y = regression()
    model = jaxreg.RidgeCV(cv=5).partial_fit(X[:2], y[:2])
    assert model._repr_html_() is None
    assert model.partial_fit(X[2:], y[2:]).alpha_ > 0
    assert "<table" in model._repr_html_()
