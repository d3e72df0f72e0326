"""Logistic and multinomial regression at one C."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.base import clone

from jaxreg import LogisticRegression, LogisticRegressionCV
from jaxreg.exceptions import ConvergenceWarning
from tests.smooth_support import (
    binary_and_multinomial,
    classification,
    l2_and_l1,
    tight_logistic,
    violation,
)
from tests.support import (
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    with_and_without_intercept,
)


def assert_optimal(model, X, y, tol=1e-8, **rows):
    intercept = model.intercept_ if model.fit_intercept else None
    summed = model.alpha if isinstance(model.C, str) else 1 / model.C
    alpha = summed / np.sum(rows.get("weight", len(y)))
    assert violation(X, y, model.coef_, intercept, alpha, model.l1_ratio, **rows) < tol


@binary_and_multinomial
@with_and_without_intercept
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_agrees_with_scikit_learn(n_classes, fit_intercept, l1_ratio):
    X, y = classification(n_classes)
    parameters = {"alpha": 1.4, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    ours, theirs = (kind(**parameters).fit(X, y) for kind in (LogisticRegression, tight_logistic))
    assert_same_model(ours, theirs, 1e-7)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert_close(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-7)
    assert ours.score(X, y) == theirs.score(X, y)


@binary_and_multinomial
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0}], ids=str)
def test_class_weights_agree_with_scikit_learn(n_classes, class_weight):
    X, y = classification(n_classes)
    ours, theirs = (
        kind(class_weight=class_weight).fit(X, y, counts(len(y)))
        for kind in (LogisticRegression, tight_logistic)
    )
    assert_same_model(ours, theirs)


@both_shapes
@binary_and_multinomial
@l2_and_l1
def test_optimal_with_weights_and_an_offset(shape, n_classes, l1_ratio):
    X, y = classification(n_classes, shape)
    weight, offset = counts(len(y)), np.linspace(-2, 4, len(y))
    for C in (1e-4, 1.0, 1e4):
        model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y, weight, offset)
        assert_optimal(model, X, y, weight=weight, offset=offset)
    assert_close((model.decision_function(X, offset).T - offset).T, model.decision_function(X, 0))


@binary_and_multinomial
@with_and_without_intercept
def test_wide_l2_agrees_with_scikit_learn(n_classes, fit_intercept):
    X, y = classification(n_classes, WIDE)
    X[1] = X[0]
    ours = LogisticRegression(fit_intercept=fit_intercept).fit(X, y)
    assert_same_model(ours, tight_logistic(fit_intercept=fit_intercept).fit(X, y))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1", "solver": "liblinear", "max_iter": 1000}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None, "dual": True, "n_jobs": -1}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.5}, {"l1_ratio": 0.5}),
        ({"penalty": None}, {"C": np.inf}),
    ],
    ids=["l1", "l2", "elasticnet", "none"],
)
def test_both_spellings_of_the_penalty(old, new):
    X, y = classification()
    old, new = (LogisticRegression(**{"C": 0.1} | given).fit(X, y) for given in (old, new))
    assert_same_model(old, new, 0)


@pytest.mark.parametrize(("alpha", "C"), [(4.0, 0.25), (0.0, np.inf)])
def test_alpha_is_the_inverse_of_C(alpha, C):
    X, y = classification()
    by_alpha, by_C = LogisticRegression(alpha=alpha), LogisticRegression(C=C)
    assert_same_model(by_alpha.fit(X, y), by_C.fit(X, y), 0)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(alpha=2.0, C=0.5),
        LogisticRegression(alpha=0, C=1.0),
        LogisticRegressionCV(alphas=3, Cs=3),
        LogisticRegressionCV(alphas=[10], Cs=np.ones(2)),
    ],
    ids=repr,
)
def test_alpha_and_C_together_are_refused(model):
    with pytest.raises(ValueError, match="not both"):
        model.fit(*classification())


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(penalty="l2", l1_ratio=0.5),
        LogisticRegressionCV(Cs=2, penalty="l1", l1_ratios=[0.0, 1.0]),
    ],
    ids=repr,
)
def test_a_penalty_that_overrides_l1_ratio_says_so(model):
    with pytest.warns(UserWarning, match="overrides"):
        model.fit(*classification())


def test_defaults_are_scikit_learns():
    added = {"standardize": False, "penalty_factor": None, "bounds": None, "progress": "auto"}
    added |= {"offset_column": None, "penalty": "deprecated", "n_jobs": None, "relax": False}
    added |= {"adaptive": False, "feature_groups": None, "group_weights": None}
    # scikit-learn is phasing these out, and gives their defaults only in its docstring.
    added |= {"dual": False, "intercept_scaling": 1}
    expected = linear_model.LogisticRegression().get_params()
    assert LogisticRegression().get_params() == expected | added


@pytest.mark.parametrize(
    "names", [["yes", "no"], [True, False], [7, -1], [2.0, 0.0], ["c", "a", "b"]], ids=str
)
def test_labels_come_back_as_given(names):
    X, codes = classification(len(names))
    y = np.array(names)[codes]
    predicted = LogisticRegression().fit(X.tolist(), y.tolist()).predict(X)
    assert predicted.dtype == y.dtype
    np.testing.assert_array_equal(predicted, tight_logistic().fit(X, y).predict(X))


@binary_and_multinomial
@l2_and_l1
def test_separable_classes_have_an_optimum_under_any_penalty(n_classes, l1_ratio):
    X, y = classification(n_classes)
    X[:, 0] = y + X[:, 0] / 100
    model = LogisticRegression(C=1e10, l1_ratio=l1_ratio).fit(X, y)
    assert_optimal(model, X, y)
    assert np.isfinite(model.predict_log_proba(100 * X)).all()


@binary_and_multinomial
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-8, 0.0])
@pytest.mark.parametrize("how", ["fully", "one row", "wide"])
def test_separable_classes_without_a_penalty_warn(n_classes, how, tol):
    X, y = classification(n_classes, WIDE) if how == "wide" else classification(n_classes)
    X[:, 0] = np.arange(len(y)) == 0 if how == "one row" else y
    with pytest.warns(ConvergenceWarning, match="No optimum exists"):
        model = LogisticRegression(penalty=None, tol=tol).fit(X, y)
    assert np.isfinite(model.coef_).all()
    with pytest.warns(ConvergenceWarning, match="No optimum exists"):
        model.set_params(warm_start=True).fit(X, y)


@binary_and_multinomial
@pytest.mark.parametrize("tol", [1.0, 1e-4])
@pytest.mark.parametrize("how", ["plain", "outlier", "collinear", "nearly separable"])
def test_an_unpenalised_optimum_is_found_without_a_warning(n_classes, how, tol):
    X, y = classification(n_classes)
    if how == "outlier":
        X[y.argmax(), 0] *= 1e4
    elif how == "collinear":
        X[:, 1], X[:, 2] = X[:, 0], 5.0
    elif how == "nearly separable":
        y = np.sort(y)
        X = np.arange(len(y))[:, None] - 1.001 * np.diff(y, prepend=0)[:, None]
    assert_optimal(LogisticRegression(C=np.inf, tol=tol).fit(X, y), X, y)


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        LogisticRegression(max_iter=1).fit(*classification())


@binary_and_multinomial
@l2_and_l1
def test_a_class_of_one_in_a_thousand(n_classes, l1_ratio):
    X, y = classification(n_classes - 1, (5000, 8))
    y[np.argsort(X[:, 4])[-50::10]] = n_classes - 1
    assert_optimal(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y, 1e-10)
    assert np.isfinite(LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X, y).cv_scores_).all()


@both_shapes
@l2_and_l1
@pytest.mark.parametrize(("unit", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e7)])
def test_units_and_shifts(shape, l1_ratio, unit, shift):
    X, y = classification(3, shape)
    moved = LogisticRegression(C=unit ** (l1_ratio - 2), l1_ratio=l1_ratio).fit(X * unit + shift, y)
    assert_close(moved.coef_ * unit, LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_, 1e-7)


@binary_and_multinomial
@l2_and_l1
def test_constant_and_twin_columns(n_classes, l1_ratio):
    X, y = classification(n_classes)
    X[:, 3], X[:, 4], X[:, 5], X[:, 6] = 0.1, X[:, 0], -X[:, 1], X[:, 2] + 1
    model = LogisticRegression(l1_ratio=l1_ratio)
    assert not model.fit(X, y).coef_[:, 3].any()
    assert_optimal(model, X, y)
    assert_optimal(model.set_params(fit_intercept=False).fit(X, y), X, y)


@l2_and_l1
@pytest.mark.parametrize("shape", [(2, 1), (4, 10)], ids=str)
def test_tiny_and_featureless_data(shape, l1_ratio):
    X, y = classification(2, shape)
    for X in (X.astype(np.float32), np.ones(shape)):  # noqa: B020
        assert_optimal(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y, 1e-6)


@both_shapes
@binary_and_multinomial
def test_float32_and_jax_arrays(shape, n_classes):
    X, y = classification(n_classes, shape)
    X = (X + 100).astype(np.float32)
    expected = LogisticRegression().fit(X.astype(float), y)
    for convert, kind in ((np.asarray, np.ndarray), (jnp.asarray, jax.Array)):
        model = LogisticRegression().fit(convert(X), convert(y))
        assert_same_model(model, expected, 1e-6)
        for array in (model.coef_, model.intercept_, model.predict_proba(convert(X))):
            assert isinstance(array, kind)
            assert array.dtype == np.float32
        assert type(model.predict(convert(X))) is type(model.classes_) is np.ndarray
    assert_close(jax.jit(model.predict_proba)(X), expected.predict_proba(X), 1e-4)


@both_shapes
def test_integer_strided_and_read_only_inputs(shape):
    X, y = classification(2, shape)
    X, weight, offset = X.round(), counts(len(y)) + 0.0, np.linspace(0, 1, len(y))
    expected = LogisticRegression().fit(X, y, weight, offset)
    for given in (X.astype(np.int8), np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2]):
        for array in (given, y, weight, offset):
            array.flags.writeable = False
        assert_same_model(LogisticRegression().fit(given, y, weight, offset), expected)


@both_shapes
@binary_and_multinomial
@l2_and_l1
def test_a_warm_start_reaches_the_same_model(shape, n_classes, l1_ratio):
    X, y = classification(n_classes, shape)
    model = LogisticRegression(C=1e3, l1_ratio=l1_ratio, warm_start=True).fit(-30 * X, y)
    assert_same_model(model.set_params(C=1).fit(X, y), clone(model).fit(X, y), 1e-7)


@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_bad_input_is_named_and_leaves_the_fit_usable(kind):
    X, y = classification()
    model = kind().fit(X, y)
    expected = model.predict_proba(X)
    for message, parameters, arguments in [
        ("one class", {}, {"y": 0 * y}),
        ("one class", {}, {"sample_weight": y}),
        ("one class", {"class_weight": {0: 0}}, {}),
        ("continuous", {}, {"y": X[:, 0]}),
        ("X, column 0, row 0, contains NaN", {}, {"X": X * np.nan}),
        ("offset.*infinity", {}, {"offset": y + np.inf}),
        ("X and offset", {}, {"offset": y[1:]}),
        ("Negative values in sample_weight", {}, {"sample_weight": -y}),
        ("penalty must be", {"penalty": "l3"}, {}),
        ("alphas? must be", {"alpha": -1} if kind is LogisticRegression else {"alphas": None}, {}),
        ("Cs? must be", {"C": 0} if kind is LogisticRegression else {"Cs": [-1]}, {}),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(**kind(**parameters).get_params()).fit(**{"X": X, "y": y} | arguments)
    assert_close(model.predict_proba(X), expected, 0)
