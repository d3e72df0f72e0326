"""Classification by ridge regression on labels coded as −1 and 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.linear import Classifier, if_given
from jaxreg._estimators.ridge import RidgeBase, RidgeCVBase, RidgeModel
from jaxreg._inputs import (
    Inputs,
    check_targets,
    check_weights,
    class_weights,
    classification_inputs,
    regression_inputs,
)
from jaxreg._runtime.arrays import Array, divide
from jaxreg._selection.folds import Folds
from jaxreg._selection.scorers import ClassificationScorer, Scorer
from jaxreg._selection.scores.weighted import mean


def _multilabel_inputs(
    X: Any, y: Any, sample_weight: Any, class_weight: Any, offset: Any
) -> Inputs:
    inputs = regression_inputs(X, y, sample_weight, offset)
    if not np.isin(inputs.y, (0, 1)).all():
        raise ValueError("y has several columns, so each must be a label coded as 0 and 1.")
    codes, weight = np.asarray(inputs.y, int), inputs.weight
    # A row's class weight is the product over its labels.
    for column in codes.T if class_weight else ():
        given = np.ones(len(column)) if inputs.weight is None else inputs.weight
        factor = divide(class_weights(class_weight, np.arange(2), column, given), given)
        weight = factor if weight is None else weight * factor
    return inputs._replace(weight=weight, classes=np.arange(codes.shape[1]), codes=codes)


@dataclass(repr=False, eq=False, kw_only=True)
class _SignClassifier(RidgeModel, Classifier):
    """A classifier of one label for each row, or of several, as columns of 0 and 1."""

    _multi_label = True

    class_weight: Any = None

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Predict the labels, (rows,), or (rows, labels) after a fit to several."""
        if not hasattr(self, "multilabel_"):
            return super().predict(X, offset)
        return np.asarray(self.decision_function(X, **if_given(offset)) > 0, int)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the weighted share of rows whose labels are all predicted."""
        if not hasattr(self, "multilabel_"):
            return super().score(X, y, sample_weight, offset)
        predicted = self.predict(X, **if_given(offset))
        y = np.asarray(check_targets(y, len(predicted), multi_output=True))
        if y.shape != predicted.shape:
            raise ValueError(f"y has shape {y.shape}, but must have {predicted.shape}.")
        right = (predicted == y).all(axis=1)
        return float(np.average(right, weights=check_weights(sample_weight, len(y))))

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        shape = (y if hasattr(y, "shape") else np.asarray(y)).shape
        read = _multilabel_inputs if shape[1:] > (1,) else classification_inputs
        inputs = read(X, y, sample_weight, self.class_weight, offset)
        signs = 2.0 * inputs.y.reshape(len(inputs.y), -1) - 1
        # As in scikit-learn, class weights also count in the scores that choose alpha.
        return inputs._replace(y=signs, test_weight=inputs.weight)


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeClassifier(RidgeBase, _SignClassifier):
    """A fast linear classifier, without probabilities.

    Minimises ``‖y − Xw − b‖² + alpha ‖w‖²``, where y is 1 for a class and −1 for the others. It
    takes the parameters of `Ridge`, and `class_weight`. A y of several columns of 0 and 1 gives
    each row several labels.

    Examples
    --------
    >>> from jaxreg import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], list("aabb")).predict([[6]]).tolist()
    ['b']
    """


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeClassifierCV(RidgeCVBase, _SignClassifier):
    """`RidgeClassifier` with alpha chosen by cross-validation.

    Minimises ``‖y − Xw − b‖² + alpha ‖w‖²``, where y is 1 for a class and −1 for the others. It
    takes the parameters of `RidgeCV` but `alpha_per_target` and `gcv_mode`, and `class_weight`.
    By default it chooses by the leave-one-out squared error, and by accuracy when `cv` is given.

    Examples
    --------
    >>> from jaxreg import RidgeClassifierCV
    >>> RidgeClassifierCV(alphas=[1.0, 100.0]).fit([[0], [1], [4], [5]], list("aabb")).alpha_
    1.0
    """

    def _fold_scoring(self, inputs: Inputs, folds: Folds) -> str:
        return "accuracy"

    def _scorer(self, inputs: Inputs, data: Data, scoring: Any) -> Scorer:
        if scoring in ("neg_log_loss", "neg_brier_score"):
            raise ValueError(
                f"RidgeClassifierCV has no probabilities for scoring={scoring!r}. "
                "Choose another score, or use LogisticRegressionCV."
            )
        by_error = self._leaves_one_out and self.scoring is None
        if not inputs.multilabel or callable(scoring) or by_error:
            return super()._scorer(inputs, data, scoring)
        if scoring != "accuracy":
            raise ValueError(
                f"With several labels for each row, scoring={scoring!r} must be passed as a "
                "callable, such as `sklearn.metrics.get_scorer(name)`."
            )

        def all_right(rows: Array, decision: Array, weight: Array) -> Array:
            return mean(((decision > 0) == (data.y[:, rows] > 0)).all(axis=-2), weight)

        return ClassificationScorer(all_right, np.arange(len(inputs.y)), data.weight)
