"""Quantile regression."""

from dataclasses import dataclass
from typing import Any

from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.smooth import NamedAtOneAlpha, NamedRegressor
from jaxreg._inputs.objective import read_datafit
from jaxreg.datafits import Datafit, Quantile


@dataclass(repr=False, eq=False, kw_only=True)
class _QuantileBase(NamedRegressor):
    _solver = "interior-point"
    _score_name = "r2"

    quantile: Any = 0.5
    l1_ratio: Any = 1.0
    solver: str = "highs"
    solver_options: Any = None

    def _datafit(self) -> Datafit:
        return read_datafit(Quantile(self.quantile))


@dataclass(repr=False, eq=False, kw_only=True)
class QuantileRegressor(_QuantileBase, NamedAtOneAlpha):
    """Regression of a quantile of y, which outliers hardly move.

    Minimises ``mean pinball loss + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.
    It has the parameters and attributes of `PoissonRegressor`, and these. `score` is R².

    Parameters
    ----------
    quantile : float or sequence of float, default=0.5
        With several, `coef_` has a row and `predict` a column for each.
    l1_ratio : float, default=1.0
    solver, solver_options
        Accepted for scikit-learn's sake. They change nothing.

    Examples
    --------
    >>> from jaxreg import QuantileRegressor
    >>> model = QuantileRegressor(alpha=0.01).fit([[0], [1], [2], [3], [4]], [0, 1, 90, 3, 4])
    >>> model.coef_.round(3)
    array([1.])
    """


@dataclass(repr=False, eq=False, kw_only=True)
class QuantileRegressorCV(_QuantileBase, PathCV):
    """`QuantileRegressor` with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``mean pinball loss + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.
    It is tuned as `PoissonRegressorCV` is, by default on its own loss.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import QuantileRegressorCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> model = QuantileRegressorCV(quantile=[0.1, 0.9], alphas=5)
    >>> model.fit(X, 2 * X[:, 0] + X[:, 1] ** 2).predict(X).shape
    (60, 2)
    """

    alpha_per_target: bool = False
