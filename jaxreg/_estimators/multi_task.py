"""Targets that share their features."""

from dataclasses import dataclass
from typing import Any

from jaxreg._estimators.incremental import Incremental
from jaxreg._estimators.linear import SparseCoef
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.path_functions import enet_path, lasso_path
from jaxreg._estimators.path_model import AtOneAlpha, PathModel
from jaxreg._inputs import Inputs, regression_inputs
from jaxreg.penalties import Group


@dataclass(repr=False, eq=False, kw_only=True)
class _MultiTask(PathModel, SparseCoef, Incremental):
    _multi_output = True

    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        inputs = regression_inputs(X, y, sample_weight, offset)
        if inputs.y.ndim == 1:
            name = type(self).__name__
            raise ValueError(
                f"{name} needs y of shape (rows, targets), but y is 1-D. For mono-task outputs, "
                f"use {name.removeprefix('MultiTask')}."
            )
        return inputs._replace(multi_task=True, keeps_axis=True)

    def _penalty(self) -> Group:
        return Group()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags


@dataclass(repr=False, eq=False)
class _MultiTaskAtOneAlpha(_MultiTask, AtOneAlpha):
    alpha: float = 1.0

    def _adjusted(self, attributes: dict[str, Any], total_squares: float) -> dict[str, Any]:
        return attributes | {"eps_": self.tol * total_squares}

    def _recounted(self, fitted: dict[str, Any], n_fitted: int, n_rows: int) -> dict[str, Any]:
        return {"eps_": fitted["eps_"] * n_rows / n_fitted}


@dataclass(repr=False, eq=False, kw_only=True)
class _MultiTaskCV(_MultiTask, PathCV):
    verbose: int = False
    n_jobs: int | None = None


@dataclass(repr=False, eq=False, kw_only=True)
class MultiTaskElasticNet(_MultiTaskAtOneAlpha):
    """Least squares for several targets, which keeps or drops each feature for all of them.

    Minimises ``‖Y − XWᵀ − b‖²/2n + alpha l1_ratio Σ ‖W_j‖₂ + alpha (1 − l1_ratio) ‖W‖²/2``, where
    W_j holds feature j's coefficients for all targets, and n is the sum of the weights.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    penalty_factor : array of shape (features,), optional
        Multiplies both terms of each feature's penalty. 0 leaves a feature unpenalised, and
        infinity leaves it out.
    standardize, fit_intercept, relax, adaptive, offset_column, tol, max_iter, warm_start, progress
        As in `GroupLasso`. The gap is relative to the sum of the targets' variances.
    copy_X, random_state, selection
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    coef_ : array of shape (targets, features)
        `sparse_coef_` is the same as a sparse array.
    intercept_ : array of shape (targets,)
    dual_gap_ : float
    eps_ : float
        `tol` times the sum of squares of the centred targets.
    n_iter_ : int

    Examples
    --------
    >>> from jaxreg import MultiTaskElasticNet
    >>> MultiTaskElasticNet(alpha=2.0).fit([[-1, 0], [1, 0]], [[-3, -4], [3, 4]]).coef_.round(3)
    array([[1.2, 0. ],
           [1.6, 0. ]])
    """

    path = staticmethod(enet_path)

    l1_ratio: float = 0.5


@dataclass(repr=False, eq=False, kw_only=True)
class MultiTaskLasso(_MultiTaskAtOneAlpha):
    """The lasso for several targets, which keeps or drops each feature for all of them.

    Minimises ``‖Y − XWᵀ − b‖²/2n + alpha Σ ‖W_j‖₂``. The parameters and attributes are those of
    `MultiTaskElasticNet`, without `l1_ratio`.

    Examples
    --------
    >>> from jaxreg import MultiTaskLasso
    >>> MultiTaskLasso(alpha=1.0).fit([[-1, 0], [1, 0]], [[-3, -4], [3, 4]]).coef_.round(3)
    array([[2.4, 0. ],
           [3.2, 0. ]])
    """

    path = staticmethod(enet_path)  # as in scikit-learn


@dataclass(repr=False, eq=False, kw_only=True)
class MultiTaskElasticNetCV(_MultiTaskCV):
    """`MultiTaskElasticNet` with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``‖Y − XWᵀ − b‖²/2n + alpha l1_ratio Σ ‖W_j‖₂ + alpha (1 − l1_ratio) ‖W‖²/2``. The
    choice is by the mean score over targets.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default=0.5
    alphas, n_alphas, eps, cv, scoring, criterion, rule, store_path, store_cv_predictions
        As in `ElasticNetCV`.
    penalty_factor, standardize, fit_intercept, relax, adaptive, offset_column
        As in `MultiTaskElasticNet`.
    tol, max_iter, progress
        As in `MultiTaskElasticNet`.
    copy_X, verbose, n_jobs, random_state, selection
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    coef_ : array of shape (targets, features)
        `sparse_coef_` is the same as a sparse array.
    intercept_ : array of shape (targets,)
    alpha_, l1_ratio_, dual_gap_ : float
    n_iter_ : int
    alphas_ : array of shape ([l1_ratios], alphas)
        Sorted downwards.
    mse_path_ : array of shape ([l1_ratios], alphas, folds)
    cv_scores_ : array of shape (folds, [l1_ratios], alphas, [targets])
        Higher is better.
    coef_path_ : array of shape ([l1_ratios], alphas, targets, features)
        With `store_path`: fitted on all rows, each within `tol`.
    cv_predictions_ : array of shape (rows, targets)
        With `store_cv_predictions`: out of fold, at the chosen penalty.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import MultiTaskElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> model = MultiTaskElasticNetCV(l1_ratio=[0.5, 1.0]).fit(X, X[:, :1] * [2, -1])
    >>> model.l1_ratio_, model.mse_path_.shape
    (1.0, (2, 100, 5))
    """

    path = staticmethod(enet_path)

    l1_ratio: Any = 0.5


@dataclass(repr=False, eq=False, kw_only=True)
class MultiTaskLassoCV(_MultiTaskCV):
    """`MultiTaskLasso` with alpha chosen by cross-validation.

    Minimises ``‖Y − XWᵀ − b‖²/2n + alpha Σ ‖W_j‖₂``. The parameters and attributes are those of
    `MultiTaskElasticNetCV`, without `l1_ratio` and `l1_ratio_`.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import MultiTaskLassoCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> MultiTaskLassoCV().fit(X, X[:, :1] * [2, -1]).coef_.round(2)
    array([[ 2.,  0.,  0.,  0.],
           [-1.,  0.,  0.,  0.]])
    """

    path = staticmethod(lasso_path)
