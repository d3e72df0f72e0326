"""The lasso and the elastic net, tuned by cross-validation."""

from dataclasses import dataclass
from typing import Any

from jaxreg._estimators.incremental import Incremental
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.path_functions import enet_path, lasso_path
from jaxreg._inputs import Inputs, regression_inputs


@dataclass(repr=False, eq=False, kw_only=True)
class _SparseRegressorCV(PathCV, Incremental):
    _multi_output = True

    precompute: Any = "auto"
    copy_X: bool = True
    verbose: int = False
    n_jobs: int | None = None
    positive: bool = False
    bounds: Any = None
    random_state: Any = None
    selection: str = "cyclic"
    alpha_per_target: bool = False

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        inputs = regression_inputs(X, y, sample_weight, offset)
        if inputs.y.shape[1:] == (1,):
            inputs = inputs._replace(y=inputs.y[:, 0])
        return inputs


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(_SparseRegressorCV):
    """The elastic net with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``‖y − Xw − b‖²/2n + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``. All folds
    and ratios are solved together, in blocks of alphas.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default=0.5
    alphas : int or array, default=100
        A count, or the values. `n_alphas` is another name for the count.
    eps : float, default=1e-3
        The ratio of the last automatic alpha to the first, which zeroes every coefficient. At its
        default, the grid reaches further if its edge is best.
    cv : int, splitter, iterable of (train, test) or array of shape (rows,), default=5
        An array gives each row its fold number.
    scoring : str or callable, optional
        A name, or ``scorer(estimator, X, y)``. By default the mean squared error.
    rule : {"min", "1se"}, default="min"
        Choose the best mean score, or the strongest penalty within one standard error of it.
    criterion : {"alo", "aic", "aicc", "bic", "ebic"}, optional
        Choose from one path on all rows, without folds: by approximate leave-one-out, or by an
        information criterion.
    alpha_per_target : bool, default=False
        Choose a penalty for each column of y. An automatic grid is then made for each too.
    store_path, store_cv_predictions : bool, default=False
        Keep `coef_path_` and `cv_predictions_`.
    fit_intercept, positive, bounds, standardize, penalty_factor, relax, adaptive
        As in `ElasticNet`. Scaling, relaxing and adapting are done inside each fold.
    offset_column, tol, max_iter, progress
        As in `ElasticNet`.
    precompute, copy_X, verbose, n_jobs, random_state, selection
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    coef_ : array of shape ([targets], features)
    intercept_, dual_gap_, n_iter_ : number or array of shape (targets,)
    alpha_, l1_ratio_ : float, or array of shape (targets,) with `alpha_per_target`
    alphas_ : array of shape ([targets], [l1_ratios], alphas)
        Sorted downwards. It has the first axis where each target has its own grid.
    mse_path_ : array of shape ([l1_ratios], alphas, folds)
        The mean over targets, at each position in the grid.
    cv_scores_ : array of shape (folds, [l1_ratios], alphas, [targets])
        Higher is better.
    best_score_ : float, or array of shape (targets,) with `alpha_per_target`
        The mean score of the chosen penalty.
    criterion_path_ : array of shape ([l1_ratios], alphas, [targets])
        With `criterion`, in place of `cv_scores_` and `mse_path_`. Lower is better.
    coef_path_ : array of shape ([l1_ratios], alphas, [targets], features)
        Fitted on all rows, each within `tol`.
    cv_predictions_ : array of shape (rows, [targets])
        Out of fold, at the chosen penalty.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import ElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> model = ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(X, 2 * X[:, 0])
    >>> model.l1_ratio_, model.cv_scores_.shape
    (1.0, (5, 2, 100))
    """

    path = staticmethod(enet_path)

    l1_ratio: Any = 0.5


@dataclass(repr=False, eq=False, kw_only=True)
class LassoCV(_SparseRegressorCV):
    """The lasso with alpha chosen by cross-validation.

    Minimises ``‖y − Xw − b‖²/2n + alpha ‖w‖₁``. The parameters and attributes are those of
    `ElasticNetCV`, without `l1_ratio` and `l1_ratio_`.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import LassoCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> LassoCV().fit(X, 2 * X[:, 0]).coef_.round(2)
    array([2., 0., 0., 0.])
    """

    path = staticmethod(lasso_path)
