"""What every `fit` does before and after the mathematics."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.units import variance
from jaxreg._inputs import Inputs
from jaxreg._inputs.placing import check_start, placed
from jaxreg._inputs.targets import check_trainable
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import Problem, fit_all_rows
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.sharding import to_host
from jaxreg.datafits import Datafit
from jaxreg.exceptions import ConvergenceWarning, warn


class Posed(NamedTuple):
    """The problem that an estimator of one penalty solves."""

    kind: type[Problem]
    inputs: Inputs
    grid: Grid


def with_datafit(inputs: Inputs, datafit: Datafit, fit_intercept: bool) -> Inputs:
    """Check the y of a regressor against its loss."""
    check_trainable(inputs.y, datafit)
    if datafit.saturates and fit_intercept:
        rows = slice(None) if inputs.weight is None else inputs.weight > 0
        if not to_host(inputs.y)[rows].any(axis=0).all():
            warn(
                "No optimum exists: y is zero everywhere, so the loss keeps falling with the "
                "intercept. Its size is arbitrary.",
                ConvergenceWarning,
            )
    return inputs._replace(datafit=datafit).for_each_quantile()


def fit_one(
    estimator: Any, kind: type[Problem], inputs: Inputs, grid: Grid
) -> tuple[dict[str, Any], Path, Problem, np.ndarray]:
    """Fit one penalty on all rows. Returns what prediction needs, the model and its problem.

    Last comes what turns each target's relative gap into `dual_gap_`, or zero if there is none.
    """
    parameters, start = estimator._parameters(), None
    with placed(inputs, parameters, iterative=kind is PathProblem) as (data, options):
        if parameters.get("warm_start") and hasattr(estimator, "coef_"):
            name = "The coef_ that warm_start reuses"
            start = check_start(estimator.coef_, estimator.intercept_, name, data)
        path, _, problem = fit_all_rows(kind, data, options, lambda _: grid, start)
        model = path.take(0)
        report_convergence(model.unmet_gap(), options)
        solution = model.solution(data.design.shift)
        has_gap = kind is PathProblem and data.datafit.is_quadratic
        variances = np.asarray(variance(data)) if has_gap else np.zeros(1)
        attributes = inputs.attributes(solution, data.fit_intercept)
        penalty = one_or_many(grid.alphas.ravel()), one_or_many(grid.l1_ratios.ravel())
        attributes["_report_"] = {"penalty": penalty, "converged": bool(model.converged.all())}
        return attributes, model, problem, variances


def report_convergence(unmet_gap: Array, options: Options, where: str = "The fit") -> None:
    """Warn if `unmet_gap`, the largest gap of a problem that did not converge, is not zero."""
    if unmet_gap == np.inf:
        warn(
            "No optimum exists: without a penalty the loss keeps falling as the coefficients grow, "
            "as it does when classes are separable. Their size is arbitrary. Add a penalty.",
            ConvergenceWarning,
        )
    elif np.isnan(unmet_gap):
        warn(
            f"{where} did not converge: the loss or its slope is not finite. Rescale X and y, or "
            "write the loss so that it cannot overflow.",
            ConvergenceWarning,
        )
    elif unmet_gap != 0:
        precision = np.dtype(options.settings.precise_dtype).name
        warn(
            f"{where} did not converge: within max_iter={options.max_iter} rounds in {precision}, "
            f"the relative gap is {float(unmet_gap):.2g}, with tol={options.tol:g}. Raise "
            f"max_iter, or if X is too ill-conditioned for {precision}, strengthen the penalty or "
            "pass standardize=True.",
            ConvergenceWarning,
        )


def without_lone_target(array: Array) -> Array:
    """Turn (rows, 1) into (rows,), and leave (rows, targets) as it is."""
    return array[:, 0] if array.shape[1] == 1 else array


def one_or_many(values: Array) -> Any:
    """Return a Python number for one target, and a NumPy array for several."""
    values = np.asarray(values)
    return values.item() if values.size == 1 else values
