"""The multi-task models against scikit-learn's, and all group models under its checks."""

import inspect

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxreg
from jaxreg import (
    GroupLasso,
    GroupLassoCV,
    MultiTaskElasticNet,
    MultiTaskElasticNetCV,
    MultiTaskLasso,
    MultiTaskLassoCV,
    enet_path,
    lasso_path,
)
from tests.group_support import relative_gap, violation
from tests.support import (
    TALL,
    TIGHT,
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    reference,
    regression,
    with_and_without_intercept,
)

FEW = {"alphas": 2, "cv": 2, "eps": 0.01}
MULTI_TASK = [
    MultiTaskLasso(0.1),
    MultiTaskElasticNet(0.1),
    MultiTaskLassoCV(**FEW),
    MultiTaskElasticNetCV(**FEW),
]

with pytest.warns(UserWarning, match="does not inherit"):
    every_check = parametrize_with_checks([GroupLasso(0.1), GroupLassoCV(**FEW), *MULTI_TASK])


def targets(shape=TALL):
    """Return X, and three targets in different units."""
    X, Y = regression(shape, (3,))
    return X, Y * [1, 0.1, 3]


@every_check
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MULTI_TASK, ids=repr)
@pytest.mark.parametrize("n_targets", [1, 3])
def test_parameters_attributes_and_shapes_are_scikit_learns(model, n_targets):
    X, Y = regression(TALL, (n_targets,))
    model, twin = clone(model).fit(X, Y), reference(model).fit(X, Y)
    for name, parameter in inspect.signature(type(twin)).parameters.items():
        assert getattr(type(model)(), name) == parameter.default
    for name in (name for name in vars(twin) if name.endswith("_")):
        assert np.shape(getattr(model, name)) == np.shape(getattr(twin, name)), name
    assert_close(model.predict(X), twin.predict(X))
    if hasattr(twin, "eps_"):
        assert model.eps_ / model.tol == pytest.approx(twin.eps_ / twin.tol)
    with pytest.raises(ValueError, match=r"For mono-task outputs, use (Lasso|ElasticNet)"):
        model.fit(X, Y[:, 0])


@both_shapes
@with_and_without_intercept
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 1e-6])
def test_a_model_equals_scikit_learns(shape, fit_intercept, l1_ratio):
    (X, Y), weight = targets(shape), counts(shape[0])
    model = MultiTaskElasticNet(0.5, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    expected = reference(model).fit(X, Y, weight)
    for given in X, sparse.csr_array(X):
        assert_same_model(model.fit(given, Y, weight), expected, 1e-6 if l1_ratio < 0.5 else 1e-10)
        np.testing.assert_array_equal(model.coef_ != 0, expected.coef_ != 0)


@both_shapes
def test_without_an_l1_term_it_is_ridge(shape):
    X, Y = targets(shape)
    expected = linear_model.Ridge(0.1 * len(X), solver="svd").fit(X, Y)
    assert_same_model(MultiTaskElasticNet(0.1, l1_ratio=0).fit(X, Y), expected, 1e-10)


@pytest.mark.parametrize("unit", [1e-8, 1e-14, 1e-30])
def test_an_l2_term_on_a_tiny_column(unit):
    X, Y = targets()
    X[:, 0] *= unit
    model = MultiTaskElasticNet(0.1, l1_ratio=0).fit(X, Y)
    assert_same_model(model, linear_model.Ridge(0.1 * len(X)).fit(X, Y), 1e-10)


def test_tuning_equals_scikit_learns():
    X, Y = targets()
    model = MultiTaskElasticNetCV(l1_ratio=[0.5, 1.0], alphas=8, cv=2, tol=0, store_path=True)
    model, expected = model.fit(X, Y), reference(model).fit(X, Y)
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
        assert_close(getattr(model, name), getattr(expected, name))
    assert model.coef_path_.shape == (2, 8, 3, 8)
    assert model.cv_scores_.shape == (2, 2, 8, 3)


def test_a_lone_target_keeps_its_axis():
    model = MultiTaskLassoCV(store_path=True, store_cv_predictions=True, **FEW)
    model.fit(*regression(TALL, (1,)))
    assert model.coef_path_.shape == (2, 1, 8)
    assert model.cv_predictions_.shape == (60, 1)


@both_shapes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_factors_and_scaling(shape, l1_ratio):
    X, Y = targets(shape)
    Y[:, 1] = 2
    factor = np.r_[np.inf, np.linspace(0.5, 2, shape[1] - 2), 0]
    model = MultiTaskElasticNet(0.3, l1_ratio=l1_ratio, penalty_factor=factor, standardize=True)
    scaled = model.fit(X, Y).coef_ * X.std(axis=0), model.intercept_
    assert violation(X / X.std(axis=0), Y, scaled, 0.3, factor=factor, l1_ratio=l1_ratio) < 1e-10
    assert not model.coef_[1].any()


def test_a_path_with_working_sets_reports_true_gaps():
    X, Y = targets((20, 300))
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    alphas, coefs, gaps, n_iters = lasso_path(X, Y, alphas=8, eps=0.05, return_n_iter=True)
    assert coefs.shape == (3, 300, 8)
    assert len(n_iters) == 8
    assert not coefs[..., 0].any()
    true = [
        relative_gap(X, Y, coefs[..., at], alpha, np.arange(300), np.ones(300))
        for at, alpha in enumerate(alphas)
    ]
    assert max(true) <= 1e-4
    np.testing.assert_allclose(gaps / Y.var(axis=0).sum(), true, atol=1e-12)


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_paths_equal_scikit_learns(name, n_targets):
    X, Y = regression(TALL, (n_targets,))
    expected = getattr(linear_model, name)(X, Y, alphas=5, **TIGHT)
    actual = getattr(jaxreg, name)(X, Y, alphas=5, tol=0, coef_init=np.ones((n_targets, 8)))
    assert_close(actual[0], expected[0])
    assert_close(actual[1], expected[1])
    for limits in {"positive": True}, {"bounds": (0, 1)}:
        with pytest.raises(ValueError, match="not allowed for multi-output"):
            getattr(jaxreg, name)(X, Y, **limits)


def test_paths_take_the_options_of_the_estimators():
    X, Y = targets(WIDE)
    options = {"standardize": True, "penalty_factor": np.linspace(0, 2, 50), "progress": False}
    for kind, y, more in [
        (MultiTaskElasticNet, Y, options),
        (jaxreg.ElasticNet, Y[:, 0], options | {"bounds": (-0.2, 0.3)}),
    ]:
        coefs = enet_path(X, y, alphas=[0.1], tol=0, **more)[1]
        assert_close(coefs[..., 0], kind(0.1, fit_intercept=False, **more).fit(X, y).coef_)


@pytest.mark.parametrize("name", ["tecator", "gasoline"])
def test_collinear_spectra_converge(name, load):
    data = load(name)
    X, y = data["X"].astype(float), data["y"].reshape(len(data["X"]), -1)[:, 0]
    Y = np.c_[y, y**2 / y.mean(), np.sqrt(y)]
    alpha = 1e-4 * abs(np.cov(X.T, y)[-1, :-1]).max()
    model = MultiTaskLasso(alpha).fit(X, Y)
    assert violation(X, Y, (model.coef_, model.intercept_), alpha) < 1e-7


@pytest.mark.parametrize("name", ["Lasso", "LassoCV", "MultiTaskLasso", "MultiTaskLassoCV"])
def test_the_path_method_is_scikit_learns(name):
    assert getattr(jaxreg, name).path.__name__ == getattr(linear_model, name).path.__name__
