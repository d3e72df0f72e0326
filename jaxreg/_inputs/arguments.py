"""Check all the arguments of `fit` together."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxreg._inputs.encoding import Encoding
from jaxreg._inputs.faults import refuse_tracers
from jaxreg._inputs.features import features_to_fit
from jaxreg._inputs.labels import check_labels, check_weighted_classes, class_weights
from jaxreg._inputs.objective import ColumnPenalty, read_penalty
from jaxreg._inputs.per_feature import Header
from jaxreg._inputs.rows import check_offset, check_targets, check_weights
from jaxreg._problems.result import Fitted
from jaxreg._runtime.arrays import Array, is_csr, namespace
from jaxreg._runtime.devices import fitting, like
from jaxreg._runtime.sharding import relabelled, to_host
from jaxreg._runtime.streamed import Streamed
from jaxreg._runtime.triplets import known_as_scipy
from jaxreg.datafits import Datafit, Squared
from jaxreg.penalties import Penalty


class Inputs(NamedTuple):
    """The checked arguments of `fit`."""

    X: Array
    names: np.ndarray | None  # one for each column of `X`, in which factors are indicators
    y: Array  # (rows,) or (rows, targets), as the loss sees it
    weight: np.ndarray | None  # what a row counts for in the loss
    test_weight: np.ndarray | None  # and in a score
    offset: np.ndarray | None = None
    classes: Array = None
    codes: Array = None  # (rows,) positions in `classes`, or (rows, classes) of 0 and 1
    datafit: Datafit = Squared()
    penalty: ColumnPenalty = ColumnPenalty()
    multi_task: bool = False  # whether the targets are one model
    keeps_axis: bool = False  # whether a lone output has one in `coef_`, as in scikit-learn
    offset_column: int | None = None  # where X held the offset, and now holds zeros
    X_with_offset: Array = None
    outcomes: Any = None  # y as a scorer takes it, if the loss sees something else
    encoding: Encoding | None = None  # if the table has factors

    @property
    def multilabel(self) -> bool:
        return np.ndim(self.codes) == 2

    @property
    def header(self) -> Header:
        return Header(self.X.shape[1], self.names, self.offset_column, self.encoding)

    @property
    def joint(self) -> bool:
        return self.multi_task or self.datafit.couples_outputs

    def for_each_quantile(self) -> Inputs:
        """Repeat y as one target for each of several quantiles."""
        if self.datafit.smooth or not np.ndim(quantiles := vars(self.datafit)["quantile"]):
            return self
        if self.y.ndim > 1:
            raise ValueError("Several quantiles need a y of one column. Fit each target apart.")
        y = namespace(self.y).repeat(self.y[:, None], len(quantiles), axis=1)
        return self._replace(y=y, outcomes=self.y)

    def with_penalty(self, penalty: Penalty) -> Inputs:
        # A multi-task model groups a coefficient's targets, and not a factor's levels.
        header = self.header._replace(encoding=None) if self.multi_task else self.header
        return self._replace(penalty=read_penalty(penalty, header))

    def unpenalised(self, parameters: Mapping[str, Any]) -> Inputs:
        """Drop a reference level of each factor, without which there is no one optimum.

        The penalty is dropped too, since its groups count the columns.
        """
        if self.encoding is None or self.encoding.references:
            return self
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        factor = self.header.penalty_factor(parameters.get("penalty_factor"))
        encoding = self.encoding.with_references(
            occurs=weight @ self.X > 0,
            left_out=np.isinf(np.ones(self.X.shape[1]) if factor is None else factor),
            has_intercept=bool(parameters.get("fit_intercept")) or self.datafit.couples_rows,
        )
        kept, offset = encoding.has_coefficient, self.offset_column
        return self._replace(
            X=self.X[:, kept],
            names=encoding.names,
            encoding=encoding,
            penalty=ColumnPenalty(),
            offset_column=None if offset is None else int(kept[:offset].sum()),
            X_with_offset=None if offset is None else self.X_with_offset[:, kept],
        )

    def with_offset_from(self, column: Any) -> Inputs:
        """Take the offset out of the column of X that `offset_column` gives, if it gives one."""
        if (position := self.header.with_offset(column).offset) is None:
            return self
        if self.offset is not None:
            raise ValueError("offset and offset_column were both given. Pass only one of them.")
        with fitting(self.X):
            X, offset = _split_column(relabelled(self.X), position)
        return self._replace(X=X, offset=offset, offset_column=position, X_with_offset=self.X)

    def reported(self, coef: Array) -> Array:
        """Give the offset's column, which the solver sees as zeros, its coefficient of 1."""
        if self.offset_column is None:
            return coef
        return namespace(coef).where(np.arange(coef.shape[-1]) == self.offset_column, 1, coef)

    @property
    def offset_attributes(self) -> dict[str, Any]:
        """Return the attributes that tell a prediction where its offset comes from."""
        apart = self.offset is not None and self.offset_column is None
        return {"needs_offset_": apart or None, "offset_column_": self.offset_column}

    @property
    def column_attributes(self) -> dict[str, Any]:
        """Return the attributes that describe the columns of X, and name the coefficients."""
        plain = {"n_features_in_": self.X.shape[1], "feature_names_in_": self.names}
        return {"coef_names_": self.names} | (self.encoding.attributes if self.encoding else plain)

    def attributes(self, model: Fitted, fit_intercept: bool) -> dict[str, Any]:
        """Return the attributes that prediction needs, from one model for each target."""
        coef, intercept = self.reported(model.coef), model.intercept
        if not self.keeps_axis:
            coef = coef[0] if len(coef) == 1 else coef
            intercept = intercept[0] if self.y.ndim == 1 else intercept
        return {
            "coef_": like(self.X, coef),
            "intercept_": like(self.X, intercept)[()]
            if fit_intercept or self.datafit.classifies
            else 0.0,
            **self.column_attributes,
            "classes_": self.classes,
            "multilabel_": self.multilabel or None,
            **self.offset_attributes,
        }


def _split_column(X: Array, position: int) -> tuple[Array, np.ndarray]:
    """Return a copy of X with zeros in one column, and what that column held.

    An infinite penalty factor would spare the copy, but close the fast routes for wide X.
    """
    X = known_as_scipy(X)
    column, others = X[:, position : position + 1], np.arange(X.shape[1]) != position
    column = column.toarray() if is_csr(X) else to_host(column)
    if is_csr(X):
        X = X.multiply(others).tocsr()
        X.eliminate_zeros()
    elif isinstance(X, Streamed):
        X = Streamed(X.stored * others, X.dtype, X.device)
    else:
        X = X * others
    return X, column[:, 0].astype(np.float64)


def regression_inputs(
    X: Any, y: Any, sample_weight: Any, offset: Any = None, *, multi_output: bool = True
) -> Inputs:
    """Check the arguments, of which y holds numbers."""
    refuse_tracers({"X": X, "y": y, "sample_weight": sample_weight, "offset": offset})
    values, names, encoding = features_to_fit(X)
    n_rows = values.shape[0]
    y = check_targets(y, n_rows, multi_output=multi_output)
    weight = check_weights(sample_weight, n_rows)
    offset = check_offset(offset, n_rows, y.shape[1:])
    return Inputs(values, names, y, weight, weight, offset, encoding=encoding)


def classification_inputs(
    X: Any, y: Any, sample_weight: Any, class_weight: Any, offset: Any = None
) -> Inputs:
    """Check the arguments, and code y as 0 and 1: one column for each class if there are more."""
    refuse_tracers({"X": X, "y": y, "sample_weight": sample_weight, "offset": offset})
    values, names, encoding = features_to_fit(X)
    n_rows = values.shape[0]
    classes, codes = check_labels(y, n_rows)
    test_weight = check_weights(sample_weight, n_rows)
    weight = class_weights(class_weight, classes, codes, test_weight)
    check_weighted_classes(classes, codes, weight)
    y = codes.astype(np.float64) if len(classes) == 2 else np.eye(len(classes))[codes]
    offset = check_offset(offset, n_rows, y.shape[1:])
    return Inputs(values, names, y, weight, test_weight, offset, classes, codes, encoding=encoding)
