"""An offset is never forgotten, and one that is a column of X goes wherever X goes."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import get_scorer, mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict

import jaxreg
from jaxreg import LogisticRegression, LogisticRegressionCV, PoissonRegressor, PoissonRegressorCV
from tests.smooth_support import classification, count_data, tight_poisson
from tests.support import WIDE, assert_close, assert_same_model

X, COUNTS = count_data()
OFFSET = np.log(np.linspace(0.2, 9, len(X)))
BOTH, NAMES = np.insert(X, 2, OFFSET, axis=1), [*"ab", "exposure", *"cdefgh"]
FRAME = pd.DataFrame(BOTH, columns=NAMES)
STORED = {"cv": 3, "tol": 1e-10, "store_path": True, "store_cv_predictions": True}
DEVIANCE = "neg_mean_poisson_deviance"

every_model = pytest.mark.parametrize(
    ("model", "y"),
    [
        (PoissonRegressor(alpha=0.1, warm_start=True), COUNTS),
        (PoissonRegressorCV(alphas=4, l1_ratio=1.0, standardize=True, **STORED), COUNTS),
        (LogisticRegression(l1_ratio=0.5, bounds=(0.01, 0.5)), classification(2)[1]),
        (LogisticRegressionCV(alphas=[10, 1], refit=False, **STORED), classification(2)[1]),
        (LogisticRegressionCV(alphas=[10, 1], **STORED), classification(3)[1]),
    ],
    ids=["poisson", "tuned poisson", "logistic", "tuned logistic", "multinomial"],
)


def with_one(coef):
    return np.insert(coef, 2, 1, axis=-1)


@every_model
def test_a_missing_offset_is_refused(model, y):
    model = pickle.loads(pickle.dumps(clone(model).fit(X, y, offset=OFFSET)))
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function", "score"):
        if hasattr(model, name):
            arguments = (X, y) if name == "score" else (X,)
            with pytest.raises(ValueError, match=r"fitted with an offset.*offset=0.*offset_column"):
                getattr(model, name)(*arguments)
            getattr(model, name)(*arguments, offset=0)
    model.fit(X, y).predict(X)


def test_a_scorer_that_drops_the_offset_is_refused():
    model = PoissonRegressorCV(alphas=2, scoring=lambda model, X, y, offset: model.score(X, y))
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.fit(X, COUNTS, offset=OFFSET)


@every_model
def test_a_column_equals_an_offset_given_apart(model, y):
    apart = clone(model).fit(X, y, offset=OFFSET)
    model = clone(model).set_params(offset_column=2).fit(BOTH, y).fit(BOTH, y)
    assert_close(model.intercept_, apart.intercept_, 1e-6)
    for name in {"coef_", "coef_path_", "coefs_paths_"} & vars(apart).keys():
        assert_close(getattr(model, name), with_one(getattr(apart, name)), 1e-6)
    for name in {"alphas_", "alpha_", "cv_scores_", "cv_predictions_"} & vars(apart).keys():
        assert_close(getattr(model, name), getattr(apart, name), 1e-6)
    predict = "decision_function" if hasattr(model, "classes_") else "predict"
    assert_close(getattr(model, predict)(BOTH), getattr(apart, predict)(X, OFFSET), 1e-6)
    assert_close(getattr(model, predict)(BOTH, 0), getattr(apart, predict)(X, 0), 1e-6)


@pytest.mark.parametrize(
    ("data", "column"),
    [
        (FRAME, "exposure"),
        (FRAME, -7),
        (pl.DataFrame(BOTH, schema=NAMES), "exposure"),
        (sparse.csc_array(BOTH), 2),
        (FRAME.astype(pd.SparseDtype(float, 0)), "exposure"),
    ],
    ids=["pandas", "position", "polars", "sparse", "sparse frame"],
)
def test_a_column_gives_scikit_learns_model_of_rates(data, column):
    exposure = np.exp(OFFSET)
    # scikit-learn divides its loss by the total exposure, and jaxreg by the number of rows.
    rates = tight_poisson(alpha=1 / exposure.mean()).fit(X, COUNTS / exposure, exposure)
    # The fit must leave the column in the caller's data, where `predict` finds it.
    model = PoissonRegressor(offset_column=column).fit(data, COUNTS)
    assert_close(model.predict(data), rates.predict(X) * exposure, 1e-6)
    assert_close(model.predict(data, offset=0), rates.predict(X), 1e-6)


def test_wide_data_and_jax_arrays(x64):
    X, y = count_data(WIDE)
    both = jnp.array(np.insert(X, 2, OFFSET[:20], axis=1))
    apart = PoissonRegressor().fit(X, y, offset=OFFSET[:20])
    model = PoissonRegressor(offset_column=2).fit(both, y)
    assert_close(jax.jit(model.predict)(both), apart.predict(X, OFFSET[:20]), 1e-6)
    assert_close(jax.jit(model.predict)(both, 0), apart.predict(X, 0), 1e-6)


def test_a_streamed_x(monkeypatch):
    monkeypatch.setattr("jaxreg._inputs.streaming._SMALL_ENTRIES", 0)
    both = BOTH.round().astype(np.int8)
    apart = PoissonRegressor().fit(np.delete(both, 2, axis=1), COUNTS, offset=both[:, 2])
    assert_close(PoissonRegressor(offset_column=2).fit(both, COUNTS).coef_, with_one(apart.coef_))


def test_searches_and_scorers_see_the_column():
    def takes_it(model, X, y, offset):
        return -mean_poisson_deviance(y, model.predict(X, offset))

    alphas, single = [3.0, 0.1], PoissonRegressor(offset_column="exposure")
    tuned = PoissonRegressorCV(alphas=alphas, **STORED)
    apart = clone(tuned).fit(X, COUNTS, offset=OFFSET)
    search = GridSearchCV(single, {"alpha": alphas}, scoring=DEVIANCE, cv=KFold(3))
    search.fit(FRAME, COUNTS)
    assert_close(search.cv_results_["mean_test_score"], apart.cv_scores_.mean(axis=0), 1e-6)
    held_out = cross_val_predict(search.best_estimator_, FRAME, COUNTS, cv=3)
    assert_close(held_out, apart.cv_predictions_, 1e-6)
    for scoring in (get_scorer(DEVIANCE), takes_it):
        tuned.set_params(offset_column="exposure", scoring=scoring).fit(FRAME, COUNTS)
        assert_close(tuned.cv_scores_, apart.cv_scores_, 1e-6)
    labels = jaxreg.plot.path(tuned, ax=Figure().subplots()).get_legend().get_texts()
    assert {label.get_text() for label in labels} >= set(NAMES)


def test_resamples_see_the_column():
    apart, draw = PoissonRegressor(alpha=0.1, l1_ratio=1.0), {"n_resamples": 3, "random_state": 0}
    model = clone(apart).set_params(offset_column="exposure")
    expected = jaxreg.bootstrap(apart, X, COUNTS, offset=OFFSET, **draw)
    assert_close(jaxreg.bootstrap(model, FRAME, COUNTS, **draw).coef, with_one(expected.coef), 1e-6)
    expected = jaxreg.stability_selection(apart, X, COUNTS, offset=OFFSET, alphas=3, **draw)
    result = jaxreg.stability_selection(model, FRAME, COUNTS, alphas=3, **draw)
    assert_close(result.alphas, expected.alphas)
    assert_close(result.frequency, np.insert(expected.frequency, 2, 0, axis=1))
    assert result.n_selected == expected.n_selected


def test_factors_by_name_may_pass_over_the_column():
    factors = dict(zip("abcdefgh", range(8), strict=True))
    named, plain = (
        PoissonRegressor(offset_column=2, penalty_factor=given).fit(FRAME, COUNTS)
        for given in (factors, with_one(np.arange(8)))
    )
    assert_same_model(named, plain, 0)


@pytest.mark.parametrize(
    ("column", "data", "offset", "message"),
    [
        ("exposure", BOTH, None, "no columns named by strings"),
        ("Exposure", FRAME, None, "no columns named 'Exposure'"),
        (9, FRAME, None, "out of range"),
        (True, FRAME, None, "name or position"),
        (2, FRAME, OFFSET, "both given"),
    ],
    ids=["no names", "misspelt", "range", "flag", "twice"],
)
def test_refusals(column, data, offset, message):
    with pytest.raises(ValueError, match=message):
        PoissonRegressor(offset_column=column).fit(data, COUNTS, offset=offset)
