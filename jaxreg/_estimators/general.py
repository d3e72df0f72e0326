"""Any datafit with any penalty."""

import contextlib
import types
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import numpy as np

from jaxreg._estimators.fitting import with_datafit, without_lone_target
from jaxreg._estimators.linear import Classifier, ProbabilisticClassifier, Regressor
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.path_model import AtOneAlpha, PathModel
from jaxreg._inputs import Inputs, classification_inputs, regression_inputs
from jaxreg._inputs.objective import check_penalty, read_datafit
from jaxreg._runtime.arrays import Array, namespace, on_host
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.scorers import decisions
from jaxreg._selection.scores.regression import deviance_explained
from jaxreg.datafits import Datafit, Squared
from jaxreg.penalties import L1, Penalty


def _for_classes(method: Callable[..., Array]) -> Any:
    """Hide a method from regressors. scikit-learn tells them by what they lack."""

    def bound(self: _General) -> Callable[..., Array]:
        if self._kind != "classifier":
            raise AttributeError(f"{method.__name__} needs a datafit of classes, such as Logistic.")
        return types.MethodType(method, self)

    return property(bound, doc=method.__doc__)


@dataclass(repr=False, eq=False)
class _General(PathModel, Regressor, ProbabilisticClassifier):
    datafit: Any = None
    penalty: Any = None
    _: KW_ONLY
    bounds: Any = None
    class_weight: Any = None

    @_for_classes
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Return the logits: (rows,) for two classes, and otherwise (rows, classes)."""
        linear = self._linear_predictor(X, offset)
        with jax.enable_x64(True) if on_host(linear) else contextlib.nullcontext():
            logits = decisions(self._datafit(), namespace(linear).atleast_2d(linear.T))
        return without_lone_target(logits.T)

    predict_log_proba = _for_classes(ProbabilisticClassifier.predict_log_proba)
    predict_proba = _for_classes(ProbabilisticClassifier.predict_proba)

    @property
    def _kind(self) -> str:  # type: ignore[override]
        return "classifier" if getattr(self.datafit, "classifies", False) else "regressor"

    @property
    def _multi_output(self) -> bool:  # type: ignore[override]
        return self._kind == "regressor"

    @property
    def _positive_y(self) -> bool:  # type: ignore[override]
        return self._multi_output and not np.all(self._datafit().admits(np.array([-1.0, 0.0])))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_class = self._datafit().couples_outputs
        return tags

    def _parameters(self) -> dict[str, Any]:
        # Elsewhere `penalty` is a name, and has a rule of its own.
        return {name: value for name, value in super()._parameters().items() if name != "penalty"}

    def _datafit(self) -> Datafit:
        return Squared() if self.datafit is None else read_datafit(self.datafit)

    def _penalty(self) -> Penalty:
        return L1() if self.penalty is None else check_penalty(self.penalty)

    def _l1_ratio(self) -> Any:
        return self._penalty().l1_ratio

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        datafit = self._datafit()
        if not datafit.classifies:
            if self.class_weight is not None:
                raise ValueError("class_weight needs a datafit of classes. Pass sample_weight.")
            return with_datafit(
                regression_inputs(X, y, sample_weight, offset), datafit, self.fit_intercept
            )
        inputs = classification_inputs(X, y, sample_weight, self.class_weight, offset)
        if inputs.y.ndim == 1 and datafit.couples_outputs:
            inputs = inputs._replace(y=np.eye(2)[inputs.codes])
        elif inputs.y.ndim > 1 and not datafit.couples_outputs:
            raise ValueError(
                f"Only binary classification is supported. {datafit!r} has two, but y has "
                f"{inputs.y.shape[1]} classes. Use `datafits.Multinomial()`."
            )
        return inputs._replace(datafit=datafit)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the class of each row, or for a regressor the mean: the datafit's inverse link."""
        return (Regressor if self._multi_output else Classifier).predict(self, X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy, or for a regressor the share of the deviance that is explained."""
        return (Regressor if self._multi_output else Classifier).score(
            self, X, y, sample_weight, offset
        )

    def _explained(self, y: Array, predicted: Array, weight: Array, rows: tuple[Any, Any]) -> Array:
        if self._datafit().is_quadratic:
            return super()._explained(y, predicted, weight, rows)
        linear = np.atleast_2d(to_host(self._linear_predictor(*rows)).T).astype(np.float64)
        with jax.enable_x64(True):
            return deviance_explained(self._datafit(), y.astype(np.float64), linear, weight)


@dataclass(repr=False, eq=False, kw_only=True)
class GeneralizedLinearEstimator(_General, AtOneAlpha):
    """A linear model with any loss and any penalty.

    Minimises ``mean loss(y, Xw + b) + alpha penalty(w)``. It is a classifier if its datafit is one
    of classes. Otherwise each column of y is its own problem.

    Parameters
    ----------
    datafit : Datafit, default=datafits.Squared()
    penalty : Penalty, default=penalties.L1()
        `set_params` reaches the fields of both, as in ``penalty__l1_ratio``.
    alpha : float, default=1.0
    class_weight : dict or "balanced", optional
    tol : float, default=1e-4
        The duality gap, over the null deviance, below which no warning is given. The model is then
        finished, so its gap is usually far smaller.
    max_iter : int, default=1000
        The most rounds for a squared loss, and the most Newton steps for any other.
    fit_intercept, standardize, penalty_factor, bounds, relax, offset_column, warm_start, progress
        As in `ElasticNet`. `bounds` need one output, and `L1`, `L2` or `ElasticNet`.

    Attributes
    ----------
    coef_ : array of shape ([outputs], features)
    intercept_ : float or array of shape (outputs,)
    n_iter_ : int or array of shape (targets,)
    classes_ : array of shape (classes,)
        For a classifier.

    Examples
    --------
    >>> from jaxreg import GeneralizedLinearEstimator, datafits, penalties
    >>> model = GeneralizedLinearEstimator(datafits.Gamma(), penalties.L1(), alpha=1e-6)
    >>> model.fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(2)
    array([8.])
    """

    alpha: float = 1.0


@dataclass(repr=False, eq=False, kw_only=True)
class GeneralizedLinearEstimatorCV(_General, PathCV):
    """`GeneralizedLinearEstimator` with alpha chosen by cross-validation.

    Minimises ``mean loss(y, Xw + b) + alpha penalty(w)``.

    Parameters
    ----------
    datafit, penalty
        As in `GeneralizedLinearEstimator`. `penalties.ElasticNet` may hold several ratios.
    scoring : str or callable, optional
        A name, or ``scorer(estimator, X, y)``. By default the datafit's own loss.
    alphas, n_alphas, eps, cv, rule, alpha_per_target, store_path, store_cv_predictions
        As in `ElasticNetCV`. A classifier's folds are stratified.
    fit_intercept, standardize, penalty_factor, bounds, relax, offset_column, class_weight
        As in `GeneralizedLinearEstimator`.
    tol, max_iter, progress
        As in `GeneralizedLinearEstimator`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, classes_
        As in `GeneralizedLinearEstimator`.
    alpha_, l1_ratio_, alphas_, cv_scores_, coef_path_, cv_predictions_
        As in `ElasticNetCV`. A classifier's `cv_predictions_` are its decision function.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import GeneralizedLinearEstimatorCV, datafits, penalties
    >>> X = np.random.default_rng(0).normal(size=(80, 4))
    >>> groups = penalties.Group(["a", "a", "b", "b"])
    >>> model = GeneralizedLinearEstimatorCV(datafits.Logistic(), groups, alphas=[0.3, 0.1])
    >>> (model.fit(X, X[:, 0] > X[:, 1]).coef_ != 0).tolist()
    [True, True, False, False]
    """

    alpha_per_target: bool = False

    def _has_l1_ratio(self) -> bool:
        return True
