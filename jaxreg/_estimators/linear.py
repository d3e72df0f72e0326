"""Prediction and scoring for fitted linear models."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
lazy from scipy.sparse import csr_array

from jaxreg._estimators.base import Estimator
from jaxreg._estimators.summary import Summary, summarise
from jaxreg._inputs import (
    check_offset,
    check_targets,
    check_weights,
    read_labels,
)
from jaxreg._inputs.features import features_to_predict
from jaxreg._inputs.targets import check_domain
from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg._runtime.devices import beside
from jaxreg._runtime.sharding import to_host
from jaxreg._runtime.triplets import known_as_scipy
from jaxreg._selection.scores import REGRESSION_SCORES, predicted_codes
from jaxreg._selection.scores.classification import log_probability
from jaxreg._selection.scores.regression import deviance_explained
from jaxreg.datafits import Datafit, Squared
from jaxreg.exceptions import warn


def if_given(offset: Any) -> dict[str, Any]:
    """Pass an offset on only if there is one, since a user's subclass may not take it."""
    return {} if offset is None else {"offset": offset}


@dataclass(repr=False, eq=False, kw_only=True)
class _CommonParameters:
    """The parameters that every estimator has."""

    standardize: bool = False
    penalty_factor: Any = None
    progress: bool | str = "auto"

    def _parameters(self) -> dict[str, Any]:
        """Return all that steers a fit. A user's subclass may show less of it in `get_params`."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


class LinearModel(_CommonParameters, Estimator):
    """A model whose predictions are a function of `X @ coef_.T + intercept_`."""

    coef_: Array
    intercept_: Array
    n_features_in_: int
    feature_names_in_: np.ndarray
    coef_names_: np.ndarray

    def summary(self) -> Summary:
        """Return the penalty, its score, convergence, and the nonzero coefficients by name.

        Returns
        -------
        Summary
            It prints as a table, and `to_frame()` converts that. A notebook shows it for a fitted
            estimator.
        """
        self._check_fitted()
        return summarise(self)

    def _repr_html_(self) -> str | None:
        return self.summary()._repr_html_() if self.__sklearn_is_fitted__() else None

    def _linear_predictor(self, X: Any, offset: Any = None) -> Array:
        """Return (rows,) or (rows, outputs): a JAX array for JAX input, and NumPy otherwise."""
        self._check_fitted()
        model_name, expected = type(self).__name__, self.coef_.shape[-1]
        values = known_as_scipy(features_to_predict(X, model_name, expected, vars(self)))
        if offset is None and hasattr(self, "needs_offset_"):
            raise ValueError(
                f"This {model_name} was fitted with an offset, so its predictions need one. "
                "Pass `offset=`, or `offset=0` to predict without it, as for rates. Searches and "
                "scorers pass only X on: make the offset a column of X, and set `offset_column`."
            )
        coef, offset = self.coef_, check_offset(offset, values.shape[0], self.coef_.shape[:-1])
        if offset is not None and hasattr(self, "offset_column_"):  # It takes the column's place.
            coef = to_host(coef) * (np.arange(expected) != vars(self)["offset_column_"])
        if isinstance(values, jax.Array):
            model = coef, self.intercept_
            if not is_traced(values, model):
                with jax.core.eval_context():
                    model = beside(values, model)
            linear = jnp.matmul(values, model[0].T, precision=jax.lax.Precision.HIGHEST)
            linear += jnp.broadcast_to(model[1], linear.shape)
        else:
            linear = values @ np.asarray(coef).T
            linear += np.asarray(self.intercept_)
            offset = offset if offset is None or is_traced(linear) else np.asarray(offset)
        if offset is not None:
            linear += offset.astype(linear.dtype).reshape(len(linear), *[-1] * (linear.ndim - 1))
        return linear


class SparseCoef(LinearModel):
    """A model whose coefficients are mostly zero."""

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse array of shape (targets, features)."""
        self._check_fitted()
        return csr_array(np.atleast_2d(to_host(self.coef_)))


class Regressor(LinearModel):
    """A linear model of numbers."""

    _score_name: ClassVar[str | None] = None

    def _datafit(self) -> Datafit:
        return Squared()

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        offset : array of shape (rows,), optional
            Added to the linear predictor, in place of any `offset_column`. It is required after a
            fit with `offset`; 0 predicts without one.

        Returns
        -------
        array of shape (rows,) or (rows, targets)
            A JAX array if X is one, and a NumPy array otherwise.
        """
        linear = self._linear_predictor(X, offset)
        if isinstance(linear, jax.Array):
            return self._datafit().mean(linear)
        with jax.enable_x64(True):  # A user's link is written in JAX.
            return np.require(self._datafit().mean(linear), requirements=["W", "E"])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the share of deviance explained: R², or D² for other losses.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
        offset : array of shape (rows,), optional
            Added to the linear predictor, in place of any `offset_column`. It is required after a
            fit with `offset`; 0 predicts without one.

        Returns
        -------
        float
            The mean over targets. 1 is perfect, and predicting the mean of y scores 0.
        """
        predicted = np.atleast_2d(to_host(self.predict(X, **if_given(offset))).T)
        n_targets, n_rows = predicted.shape
        y = np.atleast_2d(to_host(check_targets(y, n_rows, multi_output=True)).T)
        if len(y) == 1 and not self._datafit().smooth:  # One y serves all quantiles.
            y = y.repeat(n_targets, axis=0)
        if len(y) != n_targets:
            raise ValueError(f"y has {len(y)} targets, but the model was fitted on {n_targets}.")
        check_domain(y.T, self._datafit())
        if n_rows < 2:
            warn("The score is not defined for a single row, so it is NaN.")
        weight = check_weights(sample_weight, n_rows)
        weight = np.ones(n_rows) if weight is None else weight
        return float(self._explained(y, predicted, weight, (X, offset)).mean())

    def _explained(self, y: Array, predicted: Array, weight: Array, rows: tuple[Any, Any]) -> Array:
        if self._score_name or self._datafit().is_quadratic:
            return REGRESSION_SCORES[self._score_name or "r2"](y, predicted, weight)
        linear = np.atleast_2d(to_host(self._linear_predictor(*rows)).T).astype(np.float64)
        with jax.enable_x64(True):
            return deviance_explained(self._datafit(), y.astype(np.float64), linear, weight)


class Classifier(LinearModel):
    """A linear model of labels, with one output for two classes and otherwise one per class."""

    _kind = "classifier"
    classes_: np.ndarray

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Return the evidence for each class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        offset : array of shape (rows,), optional
            Added to the result, in place of any `offset_column`. It is required after a fit with
            `offset`; 0 predicts without one.

        Returns
        -------
        array of shape (rows,) or (rows, classes)
            With two classes, a positive value stands for `classes_[1]`.
        """
        decision = self._linear_predictor(X, offset)
        return decision[:, 0] if decision.shape[1:] == (1,) else decision

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Predict the labels.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        offset : array of shape (rows,), optional
            As in `decision_function`.

        Returns
        -------
        numpy.ndarray of shape (rows,)
            Entries of `classes_`.
        """
        decision = np.atleast_2d(to_host(self.decision_function(X, **if_given(offset))).T)
        return self.classes_.take(predicted_codes(decision))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
        offset : array of shape (rows,), optional
            As in `decision_function`.

        Returns
        -------
        float
            The weighted share of rows whose label is predicted.
        """
        predicted = self.predict(X, **if_given(offset))
        labels = read_labels(y, len(predicted))
        if isinstance(labels[0], str) != isinstance(predicted[0], str):
            raise ValueError(
                f"y has labels such as {labels[0]!r}, but the classes are {self.classes_}. "
                "Encode y as it was encoded for `fit`."
            )
        weight = check_weights(sample_weight, len(predicted))
        return float(np.average(predicted == labels, weights=weight))


class ProbabilisticClassifier(Classifier):
    """A classifier whose decisions are logits."""

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """Return the log of each class's probability, (rows, classes), as X's kind of array."""
        decision = self.decision_function(X, **if_given(offset))
        return log_probability(namespace(decision).atleast_2d(decision.T)).T

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Return each class's probability, (rows, classes), as X's kind of array."""
        logs = self.predict_log_proba(X, **if_given(offset))
        return namespace(logs).exp(logs)
