"""Estimators that release 0.1.0 pickled. Never write these files again: add another."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone

from jaxreg import plot
from tests.support import assert_close, assert_same_model, fitted_names


@pytest.fixture
def saved():
    """Return X, an unfitted model, and (model, y, its parameters, its predictions) for six fits."""
    return pickle.loads(Path(__file__).with_name("tuned_by_0.1.0.pickle").read_bytes())


def test_they_predict_and_plot_with_the_parameters_that_they_had(saved):
    for model, _, parameters, predicted in saved["fits"]:
        assert_close(1.0 * model.predict(saved["X"]), 1.0 * predicted)
        assert {name: model.get_params()[name] for name in parameters} == parameters
        assert repr(pickle.loads(pickle.dumps(model))) == repr(clone(model)) == repr(model)
        for draw in [plot.coefficients, *[plot.cv, plot.path] * hasattr(model, "cv")]:
            assert draw(model, ax=Figure().subplots()).has_data()


def test_logistic_and_poisson_models_have_the_attributes_of_a_refit(saved):
    for model, y, _, _ in saved["fits"][:-1]:
        refit = clone(model).fit(saved["X"], y)
        assert_same_model(refit, model, 1e-6)
        assert set(fitted_names(model)) == set(fitted_names(refit)) - {"intercept_path_"}
        for name in fitted_names(model):
            old, new = (getattr(one, name) for one in (model, refit))
            if isinstance(old, dict):
                old, new = list(old.values()), list(new.values())
            assert np.shape(old) == np.shape(new), name
            if name in ("alpha_", "alphas_", "C_", "Cs_"):
                assert_close(old, new)


def test_they_have_a_summary(saved):
    for model, y, _, _ in saved["fits"]:
        old, new = model.summary(), clone(model).fit(saved["X"], y).summary()
        assert "not recorded" in repr(old)
        assert old.to_frame().columns.tolist() == new.to_frame().columns.tolist()
        assert (old.method, old.penalty.keys()) == (new.method, new.penalty.keys())
        if np.ndim(old.score):  # Its targets shared a grid, which they no longer do.
            continue
        assert_close(np.ravel(old.penalty["alpha"]), np.ravel(new.penalty["alpha"]))
        if old.std_error is not None:
            assert_close([old.score, old.std_error], [new.score, new.std_error], 1e-2)


def test_an_unfitted_one_stays_unfitted(saved):
    assert fitted_names(saved["unfitted"]) == []
    assert len(saved["unfitted"].fit(saved["X"], saved["fits"][0][1]).alphas_) == 3
