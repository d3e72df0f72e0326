"""Every estimator that the installed scikit-learn also has, held against it."""

import inspect

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV

import jaxreg
from tests.smooth_support import classification, count_data, tight_logistic
from tests.support import assert_close, counts, fitted_names, reference, regression

SHARED = [name for name in jaxreg.__all__ if inspect.isclass(getattr(linear_model, name, None))]
# What scikit-learn stores in place of a default that it is about to change or remove.
PLACEHOLDERS = ("deprecated", "warn")


def data_sets(model):
    if is_classifier(model):
        return [classification(2), classification(3)]
    if type(model).__name__.startswith("MultiTask"):
        return [regression(targets=(2,))]
    X, y = count_data()
    return [(X, y + type(model).__name__.startswith("Gamma"))]


def layout(value):
    """Return what a program can rely on without knowing the numbers."""
    if sparse.issparse(value):
        return "sparse", value.shape
    return isinstance(value, np.ndarray), np.shape(value), np.asarray(value).dtype.kind


def test_all_are_compared():
    assert len(SHARED) >= 15


@pytest.mark.parametrize("name", SHARED)
def test_parameters_and_defaults(name):
    ours, theirs = (
        inspect.signature(getattr(one, name)).parameters for one in (jaxreg, linear_model)
    )
    for parameter in theirs.values():
        assert parameter.name in ours
        if name.startswith("Ridge") and parameter.name == "alphas":
            assert ours["alphas"].default is None  # The grid follows the data.
        elif parameter.default not in PLACEHOLDERS:
            assert ours[parameter.name].default == parameter.default, parameter.name
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours).index(parameter.name) == list(theirs).index(parameter.name)


@pytest.mark.filterwarnings("ignore::FutureWarning:sklearn", "ignore:lbfgs failed to converge")
@pytest.mark.parametrize("name", SHARED)
def test_fitted_attributes(name):
    theirs = getattr(linear_model, name)()
    properties = [one for one, _ in inspect.getmembers(type(theirs), inspect.isdatadescriptor)]
    for X, y in data_sets(theirs):
        theirs.fit(X, y)
        for parameters in ({}, theirs.get_params()):
            ours = getattr(jaxreg, name)(**parameters).fit(X, y)
            for attribute in fitted_names(theirs) + properties:
                public = attribute.endswith("_") and not attribute.startswith("_")
                if public and (expected := getattr(theirs, attribute)) is not None:
                    assert layout(getattr(ours, attribute)) == layout(expected), attribute


@pytest.mark.parametrize("name", SHARED)
def test_every_solver_is_accepted(name):
    theirs = getattr(linear_model, name)
    for constraint in theirs._parameter_constraints.get("solver", ()):
        for solver in getattr(constraint, "options", ()):
            model = getattr(jaxreg, name)(solver=solver)
            model.set_params(**{"alphas": 2, "cv": 2} if name.endswith("CV") else {})
            assert model.fit(*data_sets(model)[0]).solver_ != "auto"


def test_sparse_coef_holds_the_coefficients():
    model = jaxreg.MultiTaskLasso(0.5).fit(*regression(targets=(2,)))
    assert_close(model.sparse_coef_.toarray(), model.coef_, 0)
    assert model.sparse_coef_.nnz < model.coef_.size


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(jaxreg.Lasso(), reference(jaxreg.Lasso())), (jaxreg.LogisticRegression(), tight_logistic())],
    ids=["lasso", "logistic"],
)
def test_a_weighted_search_needs_no_request(ours, theirs):
    X, y = classification()

    def scores(model):
        search = GridSearchCV(model, {"alpha": [0.01, 0.1]}, cv=2)
        return search.fit(X, y, sample_weight=counts(len(y))).cv_results_["mean_test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_close(scores(ours), scores(theirs))
        with pytest.raises(UnsetMetadataPassedError):
            scores(type(ours)().set_fit_request(sample_weight=None))
        with (
            sklearn.config_context(enable_metadata_auto_requests=False),
            pytest.raises(UnsetMetadataPassedError),
        ):
            scores(ours)
