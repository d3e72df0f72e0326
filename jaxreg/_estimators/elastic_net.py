"""The lasso and the elastic net at one alpha."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from jaxreg._estimators.incremental import Incremental
from jaxreg._estimators.linear import SparseCoef
from jaxreg._estimators.path_functions import enet_path
from jaxreg._estimators.path_model import AtOneAlpha
from jaxreg._inputs import Inputs, regression_inputs


@dataclass(repr=False, eq=False)
class _SparseRegressor(AtOneAlpha, SparseCoef, Incremental):
    _multi_output = True
    l1_ratio = 1.0

    alpha: float = 1.0
    _: KW_ONLY
    precompute: Any = False
    copy_X: bool = True
    positive: bool = False
    bounds: Any = None
    random_state: Any = None
    selection: str = "cyclic"

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        return regression_inputs(X, y, sample_weight, offset)

    def _adjusted(self, attributes: dict[str, Any], total_squares: float) -> dict[str, Any]:
        return attributes | {"n_iter_": np.asarray(attributes["n_iter_"]).tolist()}

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        offset: Any = None,
    ) -> Self:
        """Fit X (rows, features) to y (rows,) or (rows, targets), and return the estimator."""
        return super().fit(X, y, sample_weight, offset)


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNet(_SparseRegressor):
    """Least squares with L1 and L2 penalties.

    Minimises ``‖y − Xw − b‖²/2n + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``, where n is
    the sum of the weights. Each column of y is its own problem.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default=1.0
    l1_ratio : float or array of shape (targets,), default=0.5
    fit_intercept : bool, default=True
    positive : bool, default=False
        Forbid negative coefficients.
    bounds : pair (lower, upper), optional
        Each a number, one for each feature, or None; in the units of X and y.
    standardize : bool, default=False
        Penalise as if each column had unit variance. `coef_` stays in the units of X.
    penalty_factor : array of shape (features,), optional
        Multiplies both terms of each feature's penalty. 0 frees it, and infinity leaves it out.
        A dict or a series, here and in `bounds`, is matched to X's columns by name.
    relax : bool, default=False
        Refit on the selected features without the L1 term.
    adaptive : bool, default=False
        Divide each coefficient, in the penalty, by its size in a first ridge fit.
    offset_column : str or int, optional
        The name or position of a column of X that is the offset. Its coefficient is fixed at 1.
        Unlike the `offset` of `fit`, it reaches every prediction that is made from X.
    tol : float, default=1e-4
        The relative duality gap below which no warning is given. The model is then finished on
        its support, so its gap is usually far smaller.
    max_iter : int, default=1000
        The most rounds to spend.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    progress : bool or "auto", default="auto"
        Show a bar once a fit has taken two seconds. "auto" does so in terminals and notebooks.
    precompute, copy_X, random_state, selection
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    coef_ : array of shape ([targets], features)
    intercept_, dual_gap_ : float or array of shape (targets,)
    n_iter_ : int or list of int
    coef_names_ : array of shape (features,)
        If X is a frame. A categorical or text column has one for each level, `column=level`.

    Examples
    --------
    >>> from jaxreg import ElasticNet
    >>> ElasticNet(alpha=1.0).fit([[-1, 0], [1, 0]], [-2, 2]).coef_.round(3)
    array([1., 0.])
    """

    path = staticmethod(enet_path)

    l1_ratio: float = 0.5


@dataclass(repr=False, eq=False)
class Lasso(_SparseRegressor):
    """Least squares with an L1 penalty.

    Minimises ``‖y − Xw − b‖²/2n + alpha ‖w‖₁``. Of identical columns, the first gets all the
    weight. The parameters and attributes are those of `ElasticNet`, without `l1_ratio`.

    Examples
    --------
    >>> from jaxreg import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, -1], [1, 1]], [-2, 2]).coef_.round(3)
    array([1.5, 0. ])
    """

    path = staticmethod(enet_path)  # as in scikit-learn
