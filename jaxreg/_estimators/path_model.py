"""What the estimators of any datafit and penalty share. The named ones are presets of these."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from jaxreg._estimators.fitting import Posed, fit_one, one_or_many
from jaxreg._estimators.linear import LinearModel
from jaxreg._inputs import Inputs
from jaxreg._inputs.parameters import check_parameters, check_ratios
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._runtime.arrays import Array
from jaxreg.penalties import L1, Penalty


@dataclass(repr=False, eq=False, kw_only=True)
class PathModel(LinearModel):
    """A model that the path loop fits."""

    fit_intercept: bool = True
    offset_column: str | int | None = None
    relax: bool = False
    adaptive: bool = False
    max_iter: int | None = 1000
    tol: float = 1e-4

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        """Check the arguments of `fit`, and say which datafit they are for."""
        raise NotImplementedError

    def _penalty(self) -> Penalty:
        """Return the norm. Its share of the penalty is `_l1_ratio`."""
        return L1()

    def _l1_ratio(self) -> Any:
        return getattr(self, "l1_ratio", 1.0)

    def _inputs(self, X: Any, y: Any, sample_weight: Any, offset: Any, **rows: Any) -> Inputs:
        inputs = self._read(X, y, sample_weight, offset, **rows)
        return inputs.with_offset_from(self.offset_column).with_penalty(self._penalty())


def for_each_model(values: Array, inputs: Inputs) -> Any:
    """Return one value for each target, or one for targets that are one model."""
    return one_or_many(np.asarray(values)[: 1 if inputs.joint else None])


def dual_gaps(gap: Array, variances: Array, inputs: Inputs) -> Any:
    """Turn the relative gaps of a squared loss into scikit-learn's `dual_gap_`."""
    variances = np.asarray(variances)
    return for_each_model(
        np.asarray(gap) * (variances.sum() if inputs.joint else variances), inputs
    )


@dataclass(repr=False, eq=False)
class AtOneAlpha(PathModel):
    """A model that is fitted at the penalty that it is given."""

    warm_start: bool = field(default=False, kw_only=True)

    def _grid(self) -> Grid:
        alphas = np.asarray(self._parameters()["alpha"], np.float64)
        return Grid.per_target(alphas, check_ratios("l1_ratio", self._l1_ratio()))

    def _posed(self, X: Any, y: Any, sample_weight: Any, offset: Any = None, **rows: Any) -> Posed:
        check_parameters(self._parameters())
        grid, inputs = self._grid(), self._inputs(X, y, sample_weight, offset, **rows)
        # One for each target is what `alpha_per_target` chooses.
        n_models = 1 if inputs.joint else math.prod(inputs.y.shape[1:])
        for name, values in ("alpha", grid.alphas), ("l1_ratio", grid.l1_ratios):
            if len(values) not in (1, n_models):
                raise ValueError(
                    f"{name} must be a single number here"
                    f"{f', or one for each of {n_models} targets' * (n_models > 1)}; got "
                    f"{len(values)}. To choose among several, use {type(self).__name__}CV."
                )
        if inputs.encoding and not grid.alphas.any():
            inputs = inputs.unpenalised(self._parameters()).with_penalty(self._penalty())
        return Posed(PathProblem, inputs, grid)

    def _adjusted(self, attributes: dict[str, Any], total_squares: float) -> dict[str, Any]:
        """Give the attributes the form that scikit-learn's estimator of this name has."""
        return attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit X (rows, features) to y, and return the estimator.

        X may be a frame with categorical or text columns, whose levels `coef_names_` lists.
        `offset`, (rows,) or with a column for each output, is added to the linear predictor.
        """
        return self._commit(**self._fitted(self._posed(X, y, sample_weight, offset)))

    def _fitted(self, posed: Posed) -> dict[str, Any]:
        inputs = posed.inputs
        attributes, model, _, variances = fit_one(self, *posed)
        attributes["n_iter_"] = for_each_model(model.n_iter, inputs)
        if inputs.datafit.is_quadratic:
            attributes["dual_gap_"] = dual_gaps(model.gap, variances, inputs)
        return self._adjusted(attributes, float(variances.sum()) * len(inputs.y))
