"""Least squares without a penalty."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.dense import DenseDesign
from jaxreg._estimators.fitting import Posed, fit_one
from jaxreg._estimators.incremental import Incremental
from jaxreg._estimators.ridge import RidgeModel
from jaxreg._inputs.placing import placed
from jaxreg._objective.row_loss import RowLoss
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._ridge.problem import RidgeProblem
from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.sharding import to_host


def _spectrum(data: Data) -> dict[str, Any]:
    """Return the singular values and the rank of the centred, weighted X."""
    ones = namespace(data.weight).ones_like(data.weight[None])
    root = to_host(RowLoss(data, ones, data.weight).root(ones, None)).T
    first, columns = root[:, :1], root[:, 1:]
    if data.fit_intercept:
        columns = columns - first @ (first.T @ columns) / (first**2).sum()
    return _with_rank(np.linalg.svdvals(columns), data.design.shape, data.design.X.dtype)


def _with_rank(singular: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> dict[str, Any]:
    singular = singular[: min(shape)]
    rounding = max(shape) * np.finfo(dtype).eps * singular[0]
    return {"singular_": singular, "rank_": int((singular > rounding).sum())}


@dataclass(repr=False, eq=False, kw_only=True)
class LinearRegression(RidgeModel, Incremental):
    """Ordinary least squares.

    Minimises ``‖y − Xw − b‖²``. Of several solutions it returns the one of least norm.

    Parameters
    ----------
    fit_intercept, positive, tol, offset_column, standardize, penalty_factor, progress
        As in `Ridge`. `standardize` and finite factors matter only if columns are dependent.
    copy_X, n_jobs
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    coef_ : array of shape ([targets], features)
    intercept_ : float or array of shape (targets,)
    singular_, rank_ : array of shape (min(rows, features),), and int
        Of a dense X, once it is centred and weighted.

    Examples
    --------
    >>> from jaxreg import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(3)
    array([2.])
    """

    _multi_output = True

    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    def _posed(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> Posed:
        grid = Grid.per_target(np.zeros(1), np.zeros(1), summed=True)
        kind = PathProblem if self.positive else RidgeProblem
        inputs = self._inputs(X, y, sample_weight, offset).unpenalised(self._parameters())
        return Posed(kind, inputs, grid)

    def _recounted(self, fitted: dict[str, Any], n_fitted: int, n_rows: int) -> dict[str, Any]:
        coef = fitted["coef_"]
        return _with_rank(fitted["singular_"], (n_rows, coef.shape[-1]), coef.dtype)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit X (rows, features) to y (rows,) or (rows, targets), and return the estimator."""
        posed = self._posed(X, y, sample_weight, offset)
        attributes, *_ = fit_one(self, *posed)
        if posed.inputs.y.ndim > 1:
            attributes["coef_"] = attributes["coef_"].reshape(posed.inputs.y.shape[1], -1)
        with placed(posed.inputs, self._parameters(), iterative=False) as (data, _):
            spectrum = _spectrum(data) if isinstance(data.design, DenseDesign) else {}
        return self._commit(**attributes, **spectrum)
