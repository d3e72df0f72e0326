"""What every `fit` does before and after the mathematics."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.placement import place
from jaxreg._design.scales import check_unpenalised
from jaxreg._design.units import variance
from jaxreg._inputs import Inputs
from jaxreg._inputs.options import read_options
from jaxreg._inputs.parameters import check_parameters, check_scalar
from jaxreg._path.grid import Grid
from jaxreg._path.problem import Problem, on_all_rows
from jaxreg._path.result import Options, Path
from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.devices import fitting
from jaxreg._runtime.progress import progress_bar
from jaxreg.exceptions import ConvergenceWarning, warn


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


def one_penalty(parameters: Mapping[str, Any]) -> Grid:
    """Check an estimator's parameters, and return its `alpha` and `l1_ratio` as a grid."""
    check_parameters(parameters)
    alpha = check_scalar("alpha", parameters["alpha"])
    return Grid.per_target(alpha, check_scalar("l1_ratio", parameters.get("l1_ratio", 1.0)))


def fit_one(
    estimator: Any, kind: type[Problem], inputs: Inputs, grid: Grid
) -> tuple[dict[str, Any], Path, Problem]:
    """Fit one penalty on all rows. Returns what prediction needs, the model and its problem."""
    parameters, start = estimator._parameters(), None
    with placed(inputs, parameters) as (data, options):
        if parameters.get("warm_start") and hasattr(estimator, "coef_"):
            name = "The coef_ that warm_start reuses"
            start = check_start(estimator.coef_, estimator.intercept_, name, data)
        check_unpenalised(data, grid.alphas, options.penalty_factor)
        problem = on_all_rows(kind, data, options)
        model = problem.fit(grid, start).take(0)
        report_convergence(model.unmet_gap(), options)
        solution = model.solution(data.design.shift)
        return inputs.attributes(solution, data.fit_intercept), model, problem


def target_variances(inputs: Inputs, data: Data) -> np.ndarray:
    """Return what turns each target's relative gap into `dual_gap_`, after `fit_one`."""
    with fitting(inputs.X, inputs.y):
        return np.asarray(variance(data))


def report_convergence(unmet_gap: Array, options: Options, where: str = "The fit") -> None:
    """Warn if `unmet_gap`, the largest gap of a problem that did not converge, is not zero."""
    if unmet_gap == np.inf:
        warn(
            "No optimum exists: without a penalty the loss keeps falling as the coefficients grow, "
            "as it does when classes are separable. Their size is arbitrary. Add a penalty.",
            ConvergenceWarning,
        )
    elif unmet_gap != 0:
        precision = np.dtype(options.settings.precise_dtype).name
        warn(
            f"{where} did not converge: within max_iter={options.max_iter} rounds in {precision}, "
            f"the relative gap is {float(unmet_gap):.2g}, with tol={options.tol:g}. Raise "
            f"max_iter, or if X is too ill-conditioned for {precision}, strengthen the penalty.",
            ConvergenceWarning,
        )


def without_lone_target(array: Array) -> Array:
    """Turn (rows, 1) into (rows,), and leave (rows, targets) as it is."""
    return array[:, 0] if array.shape[1] == 1 else array


def one_or_many(values: Array) -> Any:
    """Return a Python number for one target, and a NumPy array for several."""
    values = np.asarray(values)
    return values.item() if values.size == 1 else values
