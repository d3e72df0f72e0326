"""The estimator protocols, on toy models that scikit-learn's own tools judge."""

import pickle
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import exceptions as sklearn_exceptions
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from jaxreg import _inputs as inputs
from jaxreg import exceptions
from jaxreg._estimators.linear import Classifier, Regressor

rng = np.random.default_rng(0)
X, Y, WEIGHT = rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), rng.uniform(size=30)
y = Y[:, 0]


def ridge(features, y, weight, alpha):
    X = features.values
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    weight = np.ones(len(X)) if weight is None else weight
    x_mean, y_mean = np.average(X, 0, weight), np.average(y, 0, weight)
    weighted = (X - x_mean).T * weight
    coef = np.linalg.solve(weighted @ (X - x_mean) + alpha * np.eye(X.shape[1]), weighted @ y).T
    return {
        "coef_": coef,
        "intercept_": y_mean - coef @ x_mean,
        "n_features_in_": X.shape[1],
        "feature_names_in_": features.names,
    }


class ToyRegressor(Regressor):
    _multi_output = True

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y, sample_weight=None, groups=None):
        features = inputs.check_features(X)
        n_rows = features.values.shape[0]
        y = inputs.check_targets(y, n_rows, multi_output=True)
        weight = inputs.check_weights(sample_weight, n_rows)
        return self._commit(**ridge(features, y, weight, self.alpha), groups_=groups)


class ToyClassifier(Classifier):
    def __init__(self, alpha=1.0, *, class_weight=None):
        self.alpha, self.class_weight = alpha, class_weight

    def fit(self, X, y, sample_weight=None):
        features = inputs.check_features(X)
        classes, codes = inputs.check_labels(y, features.values.shape[0])
        weight = inputs.check_weights(sample_weight, len(codes))
        weight = inputs.class_weights(self.class_weight, classes, codes, weight)
        signs = 2 * np.eye(len(classes))[codes, int(len(classes) == 2) :] - 1
        return self._commit(**ridge(features, signs, weight, self.alpha), classes_=classes)


with pytest.warns(UserWarning, match="does not inherit"):
    every_check = estimator_checks.parametrize_with_checks([ToyRegressor(), ToyClassifier()])


@every_check
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [ToyRegressor(), ToyClassifier()])
def test_column_names(model):
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)
    with pytest.warns(UserWarning, match="fitted with feature names"):
        clone(model).fit(pd.DataFrame(X, columns=list("abc")), y > 0).predict(X)


def test_names_are_checked_when_only_some_are_strings():
    frame = pd.DataFrame(X, columns=["a", 0, "c"])
    model = ToyRegressor().fit(frame, y)
    assert model.feature_names_in_.tolist() == ["a", "0", "c"]
    model.predict(frame)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["c", 0, "a"]])


@pytest.mark.parametrize("targets", [y, Y, Y[:, :1]])
def test_score(targets):
    expected = Ridge().fit(X, targets).score(X, targets, WEIGHT)
    assert_allclose(ToyRegressor().fit(X, targets).score(X, targets, WEIGHT), expected)


def test_grid_search_over_a_pipeline_with_routing():
    def search(model):
        model.set_fit_request(sample_weight="w").set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        grid = {f"{pipeline.steps[1][0]}__alpha": [0.1, 10]}
        fitted = GridSearchCV(pipeline, grid).fit(X, y, w=WEIGHT, sample_weight=1 - WEIGHT)
        assert fitted._repr_html_()
        return fitted.cv_results_["mean_test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(search(ToyRegressor()), search(Ridge()))


def test_groups_are_requested_by_default():
    params = {"groups": np.arange(30) % 3}
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            ToyRegressor(), X, y, cv=GroupKFold(3), params=params, return_estimator=True
        )
    assert len(set(result["estimator"][0].groups_)) == 2
    with pytest.raises(TypeError, match="groups"):
        ToyClassifier().set_fit_request(groups=True)


@pytest.mark.parametrize("targets", [y, Y])
def test_predictions_follow_the_input(targets):
    model = ToyRegressor().fit(X, targets)
    expected = (Ridge().fit(X, targets).predict(X).T + WEIGHT).T
    assert_allclose(model.predict(sparse.coo_array(X), WEIGHT), expected)
    assert_allclose(jax.jit(model.predict)(X, WEIGHT), expected, atol=1e-5)
    model.coef_ = jnp.asarray(model.coef_)
    assert isinstance(model.predict(jnp.asarray(X)), jax.Array)
    assert type(model.predict(X)) is np.ndarray


def test_a_fit_replaces_all_or_nothing():
    model = ToyRegressor().fit(X, y, groups=[1])
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2], y * np.nan)
    assert_allclose(model.predict(X), before)
    assert not hasattr(model.fit(X, y), "groups_")


def test_pickles_hold_numpy_and_a_version():
    model = ToyRegressor()._commit(coef_=jnp.ones(3), scores_={0: jnp.ones(2)})
    assert b"jax._src" not in pickle.dumps(model)
    assert type(pickle.loads(pickle.dumps(model)).coef_) is np.ndarray
    with pytest.raises(ValueError, match="format 3"):
        model.__setstate__(model.__getstate__() | {"_format_version": 3})


def test_pickles_of_an_earlier_release_open_and_predict():
    # Every estimator of 0.1.0, with its predictions. Never write this file again: add another.
    saved = pickle.loads(Path(__file__).with_name("saved_by_0.1.0.pickle").read_bytes())
    assert len({type(model) for model in saved["models"]}) == 19
    for model, expected in zip(saved["models"], saved["predictions"], strict=True):
        assert model.predict(saved["X"]).tolist() == [*map(pytest.approx, expected.tolist())]
        assert repr(clone(model)) == repr(model)
    assert [result.counts.shape for result in saved["resampled"]] == [(2, 12)] * 2


def test_repr_shows_what_was_changed():
    assert repr(ToyClassifier(class_weight="balanced")) == "ToyClassifier(class_weight='balanced')"
    assert len(repr(ToyRegressor(np.linspace(0, 1, 500)))) < 150


@pytest.mark.parametrize("name", sorted({*exceptions.__all__} - {"GridEdgeWarning"}))
def test_exceptions_are_also_scikit_learns(name):
    error = pickle.loads(pickle.dumps(exceptions.compatible(getattr(exceptions, name))("text")))
    assert isinstance(error, getattr(exceptions, name))
    assert isinstance(error, getattr(sklearn_exceptions, name))


def test_numpy_input_imports_nothing_more():
    script = """
import sys, numpy as np
from jaxreg._estimators.linear import Regressor
Regressor()._commit(coef_=np.ones(2), intercept_=0.0).score(np.eye(2), [1, 2])
assert not {"sklearn", "narwhals", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
