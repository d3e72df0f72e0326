"""Classification by ridge regression."""

import numpy as np
import pytest
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict

from jaxreg import RidgeClassifier, RidgeClassifierCV
from tests.smooth_support import binary_and_multinomial, classification
from tests.support import assert_close, both_shapes, counts, reference, with_and_without_intercept

ALPHAS = [300.0, 30.0, 0.1]


def assert_like_scikit_learn(model, X, y, weight=None):
    expected = reference(model).fit(X, y, weight)
    model.fit(X, y, weight)
    for name in ("coef_", "intercept_", "alpha_", "best_score_", "cv_results_"):
        if hasattr(expected, name):
            assert_close(getattr(model, name), getattr(expected, name))
    assert_close(model.decision_function(X), expected.decision_function(X))
    np.testing.assert_array_equal(model.classes_, expected.classes_)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X), strict=True)
    assert model.score(X, y) == expected.score(X, y)


@both_shapes
@binary_and_multinomial
@with_and_without_intercept
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3.0}], ids=str)
def test_agrees_with_scikit_learn(shape, n_classes, fit_intercept, class_weight):
    X, y = classification(n_classes, shape)
    y = np.array(list("cab"))[y]
    shared = {"fit_intercept": fit_intercept, "class_weight": class_weight}
    assert_like_scikit_learn(RidgeClassifier(2.0, **shared), X, y)
    assert_like_scikit_learn(RidgeClassifierCV(ALPHAS, store_cv_results=True, **shared), X, y)


@binary_and_multinomial
@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", get_scorer("f1_macro")], ids=str)
def test_folds_agree_with_scikit_learn(n_classes, scoring):
    X, y = classification(n_classes)
    model = RidgeClassifierCV(ALPHAS, cv=3, scoring=scoring)
    assert_like_scikit_learn(model, X, y, counts(len(y)) + 0.5)


@binary_and_multinomial
@pytest.mark.parametrize("scoring", ["accuracy", get_scorer("accuracy")], ids=str)
def test_leave_one_out_equals_refits(n_classes, scoring):
    X, y = classification(n_classes)
    alone = [reference(RidgeClassifier(alpha)) for alpha in ALPHAS]
    expected = [np.mean(cross_val_predict(one, X, y, cv=LeaveOneOut()) == y) for one in alone]
    assert_close(RidgeClassifierCV(ALPHAS, scoring=scoring).fit(X, y).cv_scores_, [expected])


@pytest.mark.parametrize(
    "model",
    [
        RidgeClassifier(),
        RidgeClassifier(class_weight="balanced"),
        RidgeClassifierCV(ALPHAS),
        RidgeClassifierCV(ALPHAS, cv=3),
    ],
    ids=repr,
)
def test_several_labels_for_each_row(model):
    X, y = classification(3)
    assert_like_scikit_learn(model, X, np.column_stack([y > 0, y > 1, X[:, 4] > 0]).astype(int))


def test_a_class_missing_from_a_fold():
    X, y = classification(3)
    order = np.argsort(y)
    with pytest.warns(UserWarning, match=r"no training row of the classes \[0, 2\]"):
        model = RidgeClassifierCV(cv=KFold(2)).fit(
            X[order[5:]], np.r_[[0] * 20, [1] * 20, [2] * 15]
        )
    assert model.coef_.shape == (3, 8)


@pytest.mark.parametrize("kind", [RidgeClassifier, RidgeClassifierCV])
def test_one_class_is_refused(kind):
    with pytest.raises(ValueError, match="only one class, 'a'"):
        kind().fit([[0], [1]], ["a", "a"])


def test_a_score_of_probabilities_is_refused():
    with pytest.raises(ValueError, match="no probabilities"):
        RidgeClassifierCV(scoring="neg_log_loss").fit(*classification())


def test_rows_without_weight_do_not_shape_the_balance_of_several_labels():
    X = np.random.default_rng(0).normal(size=(60, 4))
    Y = 1 * (X[:, :2] > 0.5)
    model = RidgeClassifier(class_weight="balanced").fit(X, Y, np.arange(60) >= 20)
    assert_close(model.coef_, reference(model).fit(X[20:], Y[20:]).coef_)
