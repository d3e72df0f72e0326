"""Grid scores against scikit-learn's scorers, one model at a time."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from jaxreg._selection.scores import CLASSIFICATION_SCORES, REGRESSION_SCORES, lookup_score

BINARY_ONLY = {"roc_auc", "f1", "precision", "recall"}


class Echo(ClassifierMixin, BaseEstimator):
    """A classifier whose decision function is X."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0] if X.shape[1] == 1 else X

    def predict(self, X):
        return (X[:, 0] > 0).astype(int) if X.shape[1] == 1 else X.argmax(1)

    def predict_proba(self, X):
        return expit(np.hstack([-X, X])) if X.shape[1] == 1 else softmax(X, axis=1)


def regression_reference(name, y, predicted):
    if name == "pearson_r":
        return np.corrcoef(y, predicted)[0, 1]
    if name == "d2_poisson_score":
        return metrics.d2_tweedie_score(y, predicted, power=1)
    scorer = metrics.get_scorer(name)
    return scorer._sign * scorer._score_func(y, predicted)


def assert_on_both_backends(score, data, expected):
    assert_allclose(score(*data), expected, rtol=1e-10)
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        assert_allclose(jax.jit(score)(*data), expected, rtol=1e-10)


@pytest.mark.parametrize("name", REGRESSION_SCORES)
def test_regression_weights_act_as_repeats(name):
    rng = np.random.default_rng(0)
    y, predicted = rng.poisson(2, (2, 40)).astype(float), rng.gamma(2, size=(3, 2, 40))
    y += "gamma" in name  # which needs positive targets
    weight = rng.integers(3, size=40).astype(np.uint8)
    weight[0] = 0
    predicted[..., weight == 0], y[:, weight == 0] = np.nan, -np.inf
    rows = np.repeat(np.arange(40), weight)
    expected = [
        [regression_reference(name, y[t, rows], model[t, rows]) for t in range(2)]
        for model in predicted
    ]
    assert_on_both_backends(REGRESSION_SCORES[name], (y, predicted, weight), expected)


@pytest.mark.parametrize("weight", [[1, 1, 1, 1], [1, 1, 0, 2], [0.3, 0.2, 0.9, 0.1]])
def test_weighted_median(weight):
    y, predicted = np.zeros((1, 4)), np.array([[1.0, 2, 4, 8]])
    expected = -metrics.median_absolute_error(y[0], predicted[0], sample_weight=weight)
    assert (
        REGRESSION_SCORES["neg_median_absolute_error"](y, predicted, np.array(weight)) == expected
    )


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [(n, k) for n in CLASSIFICATION_SCORES for k in (2, 3) if k == 2 or n not in BINARY_ONLY],
)
def test_classification_with_ties_and_weights(name, n_classes):
    rng = np.random.default_rng(1)
    codes = rng.integers(n_classes, size=60)
    decision = rng.normal(size=(3, 1 if n_classes == 2 else n_classes, 60))
    decision[1] = decision[1][:, rng.integers(5, size=60)]
    decision[2] = 0
    weight = rng.integers(4, size=60) / 2
    decision[..., weight == 0] = np.nan
    rows = np.repeat(np.arange(60), (2 * weight).astype(int))
    model, scorer = Echo().fit(None, codes), metrics.get_scorer(name)
    if name.startswith("precision"):
        scorer._kwargs["zero_division"] = 0
    expected = [scorer(model, one.T[rows], codes[rows]) for one in decision]
    score = CLASSIFICATION_SCORES[name]
    assert_on_both_backends(score, (codes, decision, weight), expected)
    assert_allclose(score(codes, decision[0], weight), expected[0])  # no ties, and no grid axis


def test_macro_average_skips_classes_that_never_occur():
    codes, decision = np.array([0, 1, 1, 0]), np.eye(4)[:, [0, 1, 2, 1]]
    expected = metrics.f1_score(codes, [0, 1, 2, 1], average="macro")
    assert_allclose(CLASSIFICATION_SCORES["f1_macro"](codes, decision, np.ones(4)), expected)


def test_log_loss_of_extreme_logits():
    half = np.log(np.finfo(float).eps) / 2  # One row is right, and the other costs the floor.
    score, codes = CLASSIFICATION_SCORES["neg_log_loss"], np.array([0, 1])
    assert score(codes, np.array([[1e4, 1e4]]), np.ones(2)) == half
    assert score(codes, np.array([[1e4, 1e4], [0, 0], [-np.inf, -np.inf]]), np.ones(2)) == half


def test_constants():
    weight, varied, constant = np.array([0.1, 0.7, 0.3]), np.eye(1, 3), np.full((1, 3), 0.1)
    assert REGRESSION_SCORES["pearson_r"](varied, constant, weight) == 0
    assert REGRESSION_SCORES["r2"](constant, varied, weight) == 0
    assert REGRESSION_SCORES["r2"](constant, constant, weight) == 1


def test_undefined_scores_are_nan():
    y, codes, ones = np.array([[1.0, 2, 3]]), np.array([0, 1, 1]), np.ones(3)
    for truth, table in [(y, REGRESSION_SCORES), (codes, CLASSIFICATION_SCORES)]:
        for score in table.values():
            assert np.isnan(score(truth, y, 0 * ones))
            assert np.isnan(score(truth, y * [1, 1, np.nan], ones))
    assert np.isnan(REGRESSION_SCORES["r2"](y, y, np.eye(3)[0]))
    assert np.isnan(REGRESSION_SCORES["neg_mean_poisson_deviance"](y, y - 1, ones))
    assert np.isnan(REGRESSION_SCORES["neg_mean_squared_log_error"](y, y - 2, ones))
    assert np.isnan(CLASSIFICATION_SCORES["roc_auc"](codes, y, codes))


def test_lookup():
    assert lookup_score("f1", CLASSIFICATION_SCORES, 2) is CLASSIFICATION_SCORES["f1"]
    with pytest.raises(ValueError, match=r"'mse'.*pearson_r.*callable"):
        lookup_score("mse", REGRESSION_SCORES)
    with pytest.raises(ValueError, match="roc_auc_ovr"):
        lookup_score("roc_auc", CLASSIFICATION_SCORES, 3)
