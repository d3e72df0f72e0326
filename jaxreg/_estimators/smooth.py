"""What the named models of losses other than the squared share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg._estimators.fitting import with_datafit
from jaxreg._estimators.linear import Regressor
from jaxreg._estimators.path_model import AtOneAlpha, PathModel
from jaxreg._inputs import Inputs, regression_inputs
from jaxreg.penalties import Group, Penalty


@dataclass(repr=False, eq=False, kw_only=True)
class SmoothModel(PathModel):
    """A model of a smooth loss, which is fitted by Newton steps."""

    _solver = "proximal-newton"

    bounds: Any = None
    feature_groups: Any = None
    group_weights: Any = None
    solver: str = "auto"
    max_iter: int = 100
    verbose: int = 0

    def _penalty(self) -> Penalty:
        if self.feature_groups is not None:
            return Group(self.feature_groups, self.group_weights)
        if self.group_weights is not None:
            raise ValueError("group_weights needs feature_groups. Pass both, or penalty_factor.")
        return super()._penalty()

    def _l1_ratio(self) -> Any:
        return self._with_groups(super()._l1_ratio())

    def _with_groups(self, l1_ratios: Any) -> Any:
        """Let the groups have all of alpha. Zero is the default, and so says nothing."""
        if self.feature_groups is None:
            return l1_ratios
        if np.size(l1_ratios) > 1 or np.ravel(l1_ratios)[0] not in (0, 1):
            raise ValueError(
                "feature_groups makes the penalty the group lasso, which has no l1_ratio. Leave "
                "that out, or use `GeneralizedLinearEstimator` with `penalties.SparseGroup`."
            )
        return np.ones(np.shape(l1_ratios))

    def _missing_from_format_1(self) -> dict[str, Any]:
        return super()._missing_from_format_1() | {"solver_": self._solver}


@dataclass(repr=False, eq=False, kw_only=True)
class NamedRegressor(SmoothModel, Regressor):
    """A regressor of one target, whose class fixes the loss."""

    l1_ratio: Any = 0.0

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        inputs = regression_inputs(X, y, sample_weight, offset, multi_output=False)
        return with_datafit(inputs, self._datafit(), self.fit_intercept)


@dataclass(repr=False, eq=False, kw_only=True)
class NamedAtOneAlpha(AtOneAlpha):
    alpha: float = 1.0

    def _adjusted(self, attributes: dict[str, Any], total_squares: float) -> dict[str, Any]:
        return attributes | {"solver_": getattr(self, "_solver", None)}
