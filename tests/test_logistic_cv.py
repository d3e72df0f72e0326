"""Cross-validated logistic and multinomial regression."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

from jaxreg import LogisticRegression, LogisticRegressionCV
from jaxreg.exceptions import GridEdgeWarning
from tests.smooth_support import binary_and_multinomial, classification, l2_and_l1, tight_logistic
from tests.support import assert_close, assert_same_model, both_shapes, counts, fitted_names

CS = [1.0, 0.01, 10.0, 1.0]


def tuned(**parameters):
    return LogisticRegressionCV(**{"Cs": CS, "cv": 3, "tol": 1e-10} | parameters)


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [
        *((2, name) for name in (None, "roc_auc", "average_precision", "f1", "neg_brier_score")),
        *((3, name) for name in (None, "accuracy", "balanced_accuracy", "roc_auc_ovo", "f1_macro")),
    ],
)
def test_scores_are_those_of_separate_fits(n_classes, scoring):
    X, y = classification(n_classes)
    name = scoring or "neg_log_loss"
    expected = np.array(
        [cross_val_score(tight_logistic(alpha=1 / C), X, y, cv=3, scoring=name) for C in CS]
    )
    for given in (scoring, get_scorer(name)):
        model = tuned(scoring=given).fit(X, y)
        assert_close(model.cv_scores_, expected.T, 1e-7)
    mean = expected.mean(axis=1)
    assert np.array(CS)[mean > mean.max() - 1e-12].min() == model.C_
    assert_same_model(model, tight_logistic(alpha=model.alpha_).fit(X, y))
    assert model.score(X, y) == np.mean(model.predict(X) == y)


def test_a_count_of_Cs_runs_from_the_strongest_penalty_to_the_weakest():
    model = LogisticRegressionCV(Cs=3, cv=3).fit(*classification())
    np.testing.assert_allclose([model.alphas_, model.Cs_], [[1e4, 1, 1e-4], [1e-4, 1, 1e4]])


def test_alpha_zero_is_an_infinite_C():
    model = LogisticRegressionCV(alphas=[0.0], cv=3).fit(*classification(shape=(200, 3)))
    assert (model.alpha_, model.C_, model.Cs_.tolist()) == (0, np.inf, [np.inf])


def test_the_tutorial_call():
    model = LogisticRegressionCV(
        Cs=[0.001, 0.1, 1, 100], cv=5, penalty="l2", scoring="roc_auc", random_state=42
    )
    assert model.fit(*classification()).C_ in model.Cs


@pytest.mark.filterwarnings("ignore::FutureWarning")
@binary_and_multinomial
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"fit_intercept": False},
        {"refit": False},
        {"Cs": "deprecated", "alphas": [10, 3, 1, 2]},
        {"Cs": "deprecated", "alphas": [10, 3, 1, 2], "refit": False},
        {"l1_ratios": [0.0]},
        {"l1_ratios": np.array([0.2, 0.1]), "solver": "saga"},
        {"l1_ratios": np.array([0.2, 0.1]), "solver": "saga", "refit": False},
    ],
    ids=str,
)
def test_attributes_are_scikit_learns(n_classes, legacy, parameters):
    X, y = classification(n_classes)
    y = np.array(list("abc"))[y]
    # No model is empty, since saga stops on the coefficients and would leave its intercept short.
    shared = {"Cs": [0.1, 0.3, 1, 0.6], "cv": 5, "scoring": "neg_log_loss", "tol": 1e-9}
    shared |= {"use_legacy_attributes": legacy, "solver": "newton-cholesky", "max_iter": 10**5}
    ours, theirs = (
        kind(random_state=0, **shared | parameters).fit(X, y)
        for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    for name in ["C_", "Cs_", *fitted_names(theirs)]:
        actual, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            assert list(actual) == list(expected)
            actual, expected = (np.array(list(by.values())) for by in (actual, expected))
        assert np.shape(actual) == np.shape(expected), name
        if name != "n_iter_" and np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0, err_msg=name)


@both_shapes
@binary_and_multinomial
@l2_and_l1
def test_stored_paths_and_predictions(shape, n_classes, l1_ratio):
    X, y = classification(n_classes, shape)
    model = tuned(l1_ratios=[l1_ratio], store_path=True, store_cv_predictions=True).fit(X, y)
    alone = [LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y) for C in CS]
    assert_close(model.coef_path_, [one.coef_ for one in alone], 1e-6)
    best = alone[CS.index(model.C_)]
    expected = cross_val_predict(best, X, y, cv=3, method="decision_function")
    assert_close(model.cv_predictions_, expected, 1e-6)


@both_shapes
@binary_and_multinomial
def test_weights_are_repeated_rows(shape, n_classes):
    X, y = classification(n_classes, shape)
    weight, fold = counts(len(y)), np.argsort(np.argsort(y + (counts(len(y)) == 0) / 2)) % 3
    rows = np.repeat(np.arange(len(y)), weight)
    weighted, repeated = (
        tuned(class_weight="balanced", cv=[(fold[i] != k, fold[i] == k) for k in range(3)]).fit(
            X[i], y[i], w
        )
        for i, w in ((slice(None), weight), (rows, None))
    )
    assert_close(weighted.cv_scores_, repeated.cv_scores_, 1e-7)
    assert_same_model(weighted, repeated)


def test_ties_go_to_the_strongest_penalty():
    X, y = classification()
    assert tuned(Cs=[1e-3, 1e-5, 1e-4], l1_ratios=[1.0]).fit(X, y).C_ == 1e-5


def test_an_offset_reaches_folds_and_scorers():
    X, y = classification()
    offset = np.linspace(-1, 2, len(y))

    def scorer(model, X, y, offset):
        return -log_loss(y, model.predict_proba(X, offset))

    def by_hand(C, train, test):
        model = LogisticRegression(C=C).fit(X[train], y[train], offset=offset[train])
        return scorer(model, X[test], y[test], offset[test])

    expected = [[by_hand(C, *fold) for C in CS] for fold in KFold(3).split(X)]
    for scoring in (None, scorer):
        model = tuned(cv=KFold(3), scoring=scoring).fit(X, y, offset=offset)
        assert_close(model.cv_scores_, expected, 1e-7)
    with pytest.raises(ValueError, match=r"offset was given.*cannot take it"):
        tuned(scoring=lambda model, X, y: 0).fit(X, y, offset=offset)
    with pytest.raises(ValueError, match=r"offset was given.*cannot take it"):
        tuned(scoring=get_scorer("accuracy")).fit(X, y, offset=offset)


@l2_and_l1
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_missing_from_a_fold(n_classes, l1_ratio):
    X, y = (array[: 50 * n_classes] for array in load_iris(return_X_y=True))
    model = tuned(cv=KFold(n_classes), l1_ratios=[l1_ratio])
    with pytest.warns(UserWarning, match=r"no training row of the classes \[0, 1") as caught:
        model.fit(X, y)
    assert [one.category for one in caught if one.category is not GridEdgeWarning] == [UserWarning]
    assert np.isfinite(model.coefs_paths_).all()
    assert_close(model.cv_scores_, np.full((n_classes, 4), np.log(np.finfo(float).eps)))
    if n_classes == 3:
        # Two outputs share the log odds, which halves the L2 term and leaves the L1 term.
        alone = LogisticRegression(C=2 - l1_ratio, l1_ratio=l1_ratio).fit(X[50:], y[50:])
        _, first, second = model.coefs_paths_[0, 0, 0]
        assert_close(second - first, np.append(alone.coef_, alone.intercept_), 1e-6)


@l2_and_l1
def test_a_column_that_is_constant_in_one_fold(l1_ratio):
    X, y = classification()
    X[20:, 0] = 0.3
    model = tuned(cv=KFold(3), l1_ratios=[l1_ratio]).fit(X, y)
    assert not model.coefs_paths_[0, ..., 0].any()


@pytest.mark.parametrize("refit", [True, False])
def test_frames_and_jax_arrays(refit):
    X, y = classification(3)
    expected = tuned(refit=refit).fit(X, y)
    frame = pd.DataFrame(X).add_prefix("x")
    model = tuned(refit=refit).fit(frame, pd.Series(y, dtype="category"))
    assert_same_model(model, expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict_proba(frame.iloc[:, ::-1])
    model.fit(jnp.array(X), jnp.array(y))
    assert isinstance(model.coef_, jax.Array)
    assert_same_model(model, expected, 1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"penalty": None}, "nothing to tune"),
        ({"penalty": "elasticnet"}, "l1_ratios must be"),
        ({"scoring": "roc_auc"}, "needs two classes"),
        ({"scoring": "r2"}, "pass a callable"),
        ({"cv": 61}, "more than there are rows"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        tuned(**parameters).fit(*classification(3))
