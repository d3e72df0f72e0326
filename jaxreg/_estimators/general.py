"""Any datafit with any penalty."""

import contextlib
import types
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import numpy as np

from jaxreg._estimators.cox import concordance_of, read_cox
from jaxreg._estimators.fitting import with_datafit, without_lone_target
from jaxreg._estimators.incremental import Incremental
from jaxreg._estimators.linear import Classifier, ProbabilisticClassifier, Regressor
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.path_model import AtOneAlpha, PathModel
from jaxreg._inputs import Inputs, classification_inputs, regression_inputs
from jaxreg._inputs.objective import check_penalty, read_datafit
from jaxreg._inputs.soft_labels import holds_probabilities, soft_label_inputs
from jaxreg._runtime.arrays import Array, namespace, on_host
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.scorers import decisions
from jaxreg._selection.scores.classification import log_probability
from jaxreg.datafits import Cox, Datafit, Squared
from jaxreg.penalties import L1, Penalty, SparseGroup


def _for_classes(method: Callable[..., Array]) -> Any:
    """Hide a method from regressors. scikit-learn tells them by what they lack."""

    def bound(self: _General) -> Callable[..., Array]:
        if self._kind != "classifier":
            raise AttributeError(f"{method.__name__} needs a datafit of classes, such as Logistic.")
        return types.MethodType(method, self)

    return property(bound, doc=method.__doc__)


@dataclass(repr=False, eq=False)
class _General(PathModel, Incremental, ProbabilisticClassifier):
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

    @property
    def _has_several_labels(self) -> bool:
        return np.ndim(self.coef_) == 2 and not self._datafit().couples_outputs

    @_for_classes
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """Return the log of each class's probability, or of each target's, (rows, columns)."""
        decision = self.decision_function(X, offset)
        if self._has_several_labels:
            return -namespace(decision).logaddexp(0, -decision)
        return log_probability(namespace(decision).atleast_2d(decision.T)).T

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
        return self._penalty().norm_share

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        datafit = self._datafit()
        soft = datafit.classifies and holds_probabilities(y)
        if self.class_weight is not None and (soft or not datafit.classifies):
            raise ValueError("class_weight needs a y of labels. Pass sample_weight.")
        if isinstance(datafit, Cox):
            return read_cox(datafit, X, y, sample_weight, offset)
        if soft:
            return soft_label_inputs(X, y, sample_weight, offset, datafit)
        if not datafit.classifies:
            inputs = regression_inputs(X, y, sample_weight, offset)
            return with_datafit(inputs, datafit, self.fit_intercept)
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
        if hasattr(self, "classes_") and self._has_several_labels:
            return np.asarray(self.decision_function(X, offset) > 0, int)
        return (Regressor if self._multi_output else Classifier).predict(self, X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy on labels, Cox's concordance, or the share of deviance explained."""
        if isinstance(datafit := self._datafit(), Cox):
            return concordance_of(self, X, y, sample_weight, offset)
        if datafit.classifies and holds_probabilities(y):
            inputs = soft_label_inputs(X, y, sample_weight, None, datafit)
            weight = np.ones(len(inputs.y)) if inputs.weight is None else inputs.weight
            y = np.atleast_2d(to_host(inputs.y).T)
            return float(self._explained(y, y, weight, (X, offset)).mean())
        return (Regressor if self._multi_output else Classifier).score(
            self, X, y, sample_weight, offset
        )


@dataclass(repr=False, eq=False, kw_only=True)
class GeneralizedLinearEstimator(_General, AtOneAlpha):
    """A linear model with any loss and any penalty.

    Minimises ``mean loss(y, Xw + b) + alpha penalty(w)``. It is a classifier if its datafit is one
    of classes, and y may then hold labels or probabilities. Each column of y is its own problem,
    except under `Multinomial` and `Cox`.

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
        As in `ElasticNet`. `bounds` need one output, and a penalty without groups.
    adaptive : bool, default=False
        As in `ElasticNet`.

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
    alphas, n_alphas, eps, cv, criterion, rule, alpha_per_target, store_path, store_cv_predictions
        As in `ElasticNetCV`. A classifier's folds are stratified.
    fit_intercept, standardize, penalty_factor, bounds, relax, offset_column, class_weight
        As in `GeneralizedLinearEstimator`.
    adaptive, tol, max_iter, progress
        As in `GeneralizedLinearEstimator`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, classes_
        As in `GeneralizedLinearEstimator`.
    alpha_, l1_ratio_, alphas_, best_score_, cv_scores_, criterion_path_, coef_path_
        As in `ElasticNetCV`.
    cv_predictions_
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
        return not isinstance(self.penalty, SparseGroup)
