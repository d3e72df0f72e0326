"""Classification by ridge regression on labels coded as −1 and 1."""

from dataclasses import dataclass
from typing import Any, Self

from jaxreg._estimators.fitting import Inputs, classification_inputs
from jaxreg._estimators.linear import Classifier
from jaxreg._estimators.parameters import check_parameters
from jaxreg._estimators.ridge import RidgeBase, RidgeCVBase


def _signed_inputs(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Inputs:
    check_parameters(estimator.get_params())
    inputs = classification_inputs(X, y, sample_weight, estimator.class_weight)
    return inputs._replace(y=2 * inputs.y.reshape(len(inputs.y), -1) - 1)


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeClassifier(RidgeBase, Classifier):
    """A fast linear classifier, without probabilities.

    Minimises ``‖y − Xw − b‖² + alpha ‖w‖²``, where y is 1 for a class and −1 for the others. It
    takes the parameters of `Ridge`, and `class_weight`.

    Examples
    --------
    >>> from jaxreg import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], list("aabb")).predict([[6]]).tolist()
    ['b']
    """

    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X (rows, features) to labels y (rows,), and return the estimator."""
        return self._fit(_signed_inputs(self, X, y, sample_weight))


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeClassifierCV(RidgeCVBase, Classifier):
    """`RidgeClassifier` with alpha chosen by cross-validation.

    It takes the parameters of `RidgeCV` but `alpha_per_target` and `gcv_mode`, and `class_weight`.
    By default it chooses by the leave-one-out squared error, and by accuracy when `cv` is given.

    Examples
    --------
    >>> from jaxreg import RidgeClassifierCV
    >>> RidgeClassifierCV(alphas=[1.0, 100.0]).fit([[0], [1], [4], [5]], list("aabb")).alpha_
    1.0
    """

    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        inputs = _signed_inputs(self, X, y, sample_weight)
        return self._fit(inputs, self._folds(inputs, X, y, groups), "accuracy")
