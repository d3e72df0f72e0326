"""What every `fit` does before and after the mathematics."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._arrays import Array
from jaxreg._devices import Settings, like
from jaxreg._estimators.inputs import check_features, check_offset, check_targets, check_weights
from jaxreg._paths.placement import place
from jaxreg._paths.result import Options, Solution
from jaxreg._problem.design import Data
from jaxreg.exceptions import ConvergenceWarning, warn

DEFAULT_MAX_ITER = 1000


class Inputs(NamedTuple):
    """The checked arguments of `fit`."""

    X: Array
    names: np.ndarray | None
    y: Array  # (rows,) or (rows, targets), as the loss sees it
    weight: np.ndarray | None  # what a row counts for in the loss
    test_weight: np.ndarray | None  # and in a score, which class weights do not enter
    offset: np.ndarray | None = None
    classes: np.ndarray | None = None
    codes: np.ndarray | None = None  # (rows,) positions in `classes`

    def placed(self, fit_intercept: bool, settings: Settings) -> Data:
        return place(self.X, self.y, self.weight, bool(fit_intercept), settings, self.offset)

    def attributes(self, model: Solution, fit_intercept: bool) -> dict[str, Any]:
        """Return the attributes that prediction needs, from one model for each target."""
        coef, intercept = model.coef, model.intercept
        if self.classes is None:
            coef = coef[0] if len(coef) == 1 else coef
            intercept = intercept[0] if self.y.ndim == 1 else intercept
        return {
            "coef_": like(self.X, coef),
            "intercept_": like(self.X, intercept)[()]
            if fit_intercept or self.classes is not None
            else 0.0,
            "n_features_in_": self.X.shape[1],
            "feature_names_in_": self.names,
            "classes_": self.classes,
        }


def regression_inputs(
    X: Any, y: Any, sample_weight: Any, offset: Any = None, *, multi_output: bool = True
) -> Inputs:
    values, names = check_features(X)
    n_rows = values.shape[0]
    y = check_targets(y, n_rows, multi_output=multi_output)
    weight = check_weights(sample_weight, n_rows)
    return Inputs(values, names, y, weight, weight, check_offset(offset, n_rows))


def check_start(coef: Any, name: str, data: Data) -> np.ndarray:
    """Return starting coefficients as (targets, features)."""
    coef, shape = np.asarray(coef, np.float64), (len(data.y), data.design.shape[1])
    if np.atleast_2d(coef).shape != shape or not np.isfinite(coef).all():
        raise ValueError(
            f"{name} must be finite and of shape {shape} to start this fit, but has shape "
            f"{coef.shape}. Start afresh without it."
        )
    return coef.reshape(shape)


def warm_coef(estimator: Any, data: Data) -> np.ndarray | None:
    """Return the last fit's coefficients if `warm_start` asks for them."""
    if estimator.warm_start and hasattr(estimator, "coef_"):
        return check_start(estimator.coef_, "The coef_ that warm_start reuses", data)
    return None


def solver_options(estimator: Any, settings: Settings) -> Options:
    """Read `tol`, `max_iter` and `positive` from an estimator that has them."""
    max_iter = min(getattr(estimator, "max_iter", None) or DEFAULT_MAX_ITER, 2**30)
    tol, positive = getattr(estimator, "tol", 1e-4), getattr(estimator, "positive", False)
    return Options(settings, float(tol), int(max_iter), bool(positive))


def report_convergence(unmet_gap: Array, options: Options, where: str = "The fit") -> None:
    """Warn if `unmet_gap`, the largest gap of a problem that did not converge, is not zero."""
    if unmet_gap != 0:
        warn(
            f"{where} did not converge: after max_iter={options.max_iter} rounds the relative gap "
            f"is {float(unmet_gap):.2g}, above tol={options.tol:g}. Raise max_iter, or use a "
            "stronger penalty or a larger tol.",
            ConvergenceWarning,
        )


def one_or_many(values: Array) -> Any:
    """Return a Python number for one target, and a NumPy array for several."""
    values = np.asarray(values)
    return values.item() if values.size == 1 else values
