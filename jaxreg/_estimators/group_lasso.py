"""The group lasso."""

from dataclasses import dataclass
from typing import Any

from jaxreg._estimators.incremental import Incremental
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.path_model import AtOneAlpha, PathModel
from jaxreg._inputs import Inputs, regression_inputs
from jaxreg.penalties import Group


@dataclass(repr=False, eq=False, kw_only=True)
class _FeatureGroups(PathModel, Incremental):
    feature_groups: Any = None
    group_weights: Any = None

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        return regression_inputs(X, y, sample_weight, offset, multi_output=False)

    def _penalty(self) -> Group:
        return Group(self.feature_groups, self.group_weights)


@dataclass(repr=False, eq=False)
class GroupLasso(_FeatureGroups, AtOneAlpha):
    """Least squares that keeps or drops features in groups.

    Minimises ``‖y − Xw − b‖²/2n + alpha Σ weight_g ‖w_g‖₂``, where w_g holds the coefficients of
    group g, and n is the sum of the sample weights.

    Parameters
    ----------
    alpha : float, default=1.0
    feature_groups : sequence of length features, optional
        A label of any hashable type for each column, or a dict or series of them by column
        name. By default each column is its own group: a categorical one with all its levels.
    group_weights : dict or sequence, optional
        A weight for each label. A sequence follows the sorted labels, or the order in which they
        first appear if they cannot be sorted. 0 leaves a group unpenalised, and infinity leaves it
        out. By default the square root of each group's size.
    penalty_factor : array of shape (features,), optional
        Multiplies each coefficient inside its group's norm: ``‖factor_g ∘ w_g‖₂``. A column with
        0 is unpenalised, and stays when its group is dropped. One with infinity is left out.
        Neither changes the default weights.
    standardize : bool, default=False
        Penalise the coefficients of columns scaled to unit variance. `coef_` is in X's units.
    fit_intercept, relax, adaptive, offset_column
        As in `ElasticNet`.
    tol : float, default=1e-4
        The relative duality gap below which no warning is given. The model is then finished, so
        its gap is usually far smaller.
    max_iter : int, default=1000
        The most rounds to spend.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    progress : bool or "auto", default="auto"
        Show a bar during a long fit.

    Attributes
    ----------
    coef_ : array of shape (features,)
    intercept_, dual_gap_ : float
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import GroupLasso
    >>> model = GroupLasso(0.5, feature_groups=["a", "b", "a"], group_weights={"a": 1, "b": 1})
    >>> model.set_params(fit_intercept=False).fit(np.eye(3), [3, 1, 4]).coef_.round(3)
    array([2.1, 0. , 2.8])
    """

    alpha: float = 1.0


@dataclass(repr=False, eq=False, kw_only=True)
class GroupLassoCV(_FeatureGroups, PathCV):
    """The group lasso with alpha chosen by cross-validation.

    Minimises ``‖y − Xw − b‖²/2n + alpha Σ weight_g ‖w_g‖₂``.

    Parameters
    ----------
    alphas : int or array, default=100
        A count, or the values. `n_alphas` is another name for the count.
    eps : float, default=1e-3
        The ratio of the last automatic alpha to the first, which zeroes every penalised group.
    cv, scoring, criterion, rule, store_path, store_cv_predictions
        As in `ElasticNetCV`.
    feature_groups, group_weights, penalty_factor, standardize
        As in `GroupLasso`. Scales are learnt inside each training fold.
    fit_intercept, relax, adaptive, offset_column, tol, max_iter, progress
        As in `GroupLasso`.

    Attributes
    ----------
    coef_ : array of shape (features,)
    intercept_, alpha_, dual_gap_ : float
    n_iter_ : int
    alphas_ : array of shape (alphas,)
        Sorted downwards.
    mse_path_ : array of shape (alphas, folds)
    cv_scores_ : array of shape (folds, alphas)
        Higher is better.
    coef_path_ : array of shape (alphas, features)
        With `store_path`: fitted on all rows, each within `tol`.
    cv_predictions_ : array of shape (rows,)
        With `store_cv_predictions`: out of fold, at the chosen alpha.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import GroupLassoCV
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> GroupLassoCV(feature_groups=[0, 0, 1, 1]).fit(X, 2 * X[:, 0] + X[:, 1]).coef_.round(2)
    array([2., 1., 0., 0.])
    """
