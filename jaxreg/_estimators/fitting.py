"""What every `fit` does before and after the mathematics."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxreg._arrays import Array, namespace
from jaxreg._devices import fitting, like
from jaxreg._estimators.inputs import (
    check_features,
    check_labels,
    check_offset,
    check_targets,
    check_weighted_classes,
    check_weights,
    class_weights,
)
from jaxreg._estimators.options import read_options
from jaxreg._paths.grid import Grid
from jaxreg._paths.placement import place
from jaxreg._paths.problem import Problem, on_all_rows
from jaxreg._paths.result import Options, Path, Solution
from jaxreg._problem.design import Data
from jaxreg._progress import progress_bar
from jaxreg.exceptions import ConvergenceWarning, warn


class Inputs(NamedTuple):
    """The checked arguments of `fit`."""

    X: Array
    names: np.ndarray | None
    y: Array  # (rows,) or (rows, targets), as the loss sees it
    weight: np.ndarray | None  # what a row counts for in the loss
    test_weight: np.ndarray | None  # and in a score
    offset: np.ndarray | None = None
    classes: np.ndarray | None = None
    codes: Array = None  # (rows,) positions in `classes`, or (rows, classes) of 0 and 1
    signed: bool = False  # whether y codes the classes as −1 and 1, for a squared loss

    @property
    def multilabel(self) -> bool:
        return np.ndim(self.codes) == 2

    def attributes(self, model: Solution, fit_intercept: bool) -> dict[str, Any]:
        """Return the attributes that prediction needs, from one model for each target."""
        coef, intercept = model.coef, model.intercept
        # As in scikit-learn, only logistic models keep an axis for a lone output.
        logistic = self.classes is not None and not self.signed
        if not logistic:
            coef = coef[0] if len(coef) == 1 else coef
            intercept = intercept[0] if self.y.ndim == 1 else intercept
        return {
            "coef_": like(self.X, coef),
            "intercept_": like(self.X, intercept)[()] if fit_intercept or logistic else 0.0,
            "n_features_in_": self.X.shape[1],
            "feature_names_in_": self.names,
            "classes_": self.classes,
            "multilabel_": self.multilabel or None,
        }


def regression_inputs(
    X: Any, y: Any, sample_weight: Any, offset: Any = None, *, multi_output: bool = True
) -> Inputs:
    values, names = check_features(X)
    n_rows = values.shape[0]
    y = check_targets(y, n_rows, multi_output=multi_output)
    weight = check_weights(sample_weight, n_rows)
    return Inputs(values, names, y, weight, weight, check_offset(offset, n_rows))


def classification_inputs(
    X: Any, y: Any, sample_weight: Any, class_weight: Any, offset: Any = None
) -> Inputs:
    """Check the arguments, and code y as 0 and 1: one column for each class if there are more."""
    values, names = check_features(X)
    n_rows = values.shape[0]
    classes, codes = check_labels(y, n_rows)
    test_weight = check_weights(sample_weight, n_rows)
    weight = class_weights(class_weight, classes, codes, test_weight)
    check_weighted_classes(classes, codes, weight)
    y = codes.astype(np.float64) if len(classes) == 2 else np.eye(len(classes))[codes]
    offset = check_offset(offset, n_rows)
    return Inputs(values, names, y, weight, test_weight, offset, classes, codes)


@contextlib.contextmanager
def placed(inputs: Inputs, parameters: Mapping[str, Any]) -> Iterator[tuple[Data, Options]]:
    """Enter the scope of a fit, with the data in place and the parameters that steer the solver."""
    with progress_bar(parameters.get("progress", "auto")), fitting(inputs.X, inputs.y) as settings:
        fit_intercept = bool(parameters.get("fit_intercept"))
        data = place(inputs.X, inputs.y, inputs.weight, fit_intercept, settings, inputs.offset)
        yield data, read_options(parameters, data, settings, inputs.names)


def check_start(coef: Any, intercept: Any, name: str, data: Data) -> Path:
    """Return a starting model for each target."""
    coef, shape = np.asarray(coef, np.float64), (len(data.y), data.design.shape[1])
    if np.atleast_2d(coef).shape != shape or not np.isfinite(coef).all():
        raise ValueError(
            f"{name} must be finite and of shape {shape} to start this fit, but has shape "
            f"{coef.shape}. Start afresh without it."
        )
    coef = namespace(data.weight).asarray(coef.reshape(shape), data.weight.dtype)
    level = coef @ data.design.shift + np.asarray(intercept, coef.dtype)
    return Path(coef, level, level, level, level)


class Posed(NamedTuple):
    """The problem that an estimator of one penalty solves."""

    kind: type[Problem]
    inputs: Inputs
    grid: Grid


def fit_one(
    estimator: Any, kind: type[Problem], inputs: Inputs, grid: Grid
) -> tuple[dict[str, Any], Path, Data]:
    """Fit one penalty on all rows. Returns the attributes that prediction needs, and the model."""
    parameters, start = estimator.get_params(), None
    with placed(inputs, parameters) as (data, options):
        if parameters.get("warm_start") and hasattr(estimator, "coef_"):
            name = "The coef_ that warm_start reuses"
            start = check_start(estimator.coef_, estimator.intercept_, name, data)
        model = on_all_rows(kind, data, options).fit(grid, start).take(0)
        report_convergence(model.unmet_gap(), options)
        return inputs.attributes(model.solution(data.design.shift), data.fit_intercept), model, data


def report_convergence(unmet_gap: Array, options: Options, where: str = "The fit") -> None:
    """Warn if `unmet_gap`, the largest gap of a problem that did not converge, is not zero."""
    if unmet_gap == np.inf:
        warn(
            "No optimum exists: without a penalty the loss keeps falling as the coefficients grow, "
            "as it does when classes are separable. Their size is arbitrary. Add a penalty.",
            ConvergenceWarning,
        )
    elif unmet_gap != 0:
        warn(
            f"{where} did not converge: after max_iter={options.max_iter} rounds the relative gap "
            f"is {float(unmet_gap):.2g}, with tol={options.tol:g}. Raise max_iter, or use a "
            "stronger penalty or a larger tol.",
            ConvergenceWarning,
        )


def one_or_many(values: Array) -> Any:
    """Return a Python number for one target, and a NumPy array for several."""
    values = np.asarray(values)
    return values.item() if values.size == 1 else values
