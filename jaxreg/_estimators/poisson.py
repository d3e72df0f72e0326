"""Poisson regression."""

from dataclasses import dataclass

from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.smooth import NamedAtOneAlpha, NamedRegressor
from jaxreg.datafits import Poisson


@dataclass(repr=False, eq=False, kw_only=True)
class _PoissonBase(NamedRegressor):
    _positive_y = True
    _score_name = "d2_poisson_score"

    def _datafit(self) -> Poisson:
        return Poisson()


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressor(_PoissonBase, NamedAtOneAlpha):
    """Regression of counts, with a log link.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``. `score` is
    D², the share of the deviance explained.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.0
    offset_column : str or int, optional
        The name or position of a column of X that is the offset, such as the log of the exposure.
        Its coefficient is fixed at 1.
    fit_intercept, standardize, penalty_factor, bounds, relax, tol, max_iter, warm_start, progress
        As in `LogisticRegression`.
    feature_groups, group_weights, adaptive
        As in `LogisticRegression`.
    solver, verbose
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    coef_ : array of shape (features,)
    intercept_ : float
    n_iter_ : int
    solver_ : "proximal-newton"

    Examples
    --------
    >>> from jaxreg import PoissonRegressor
    >>> model = PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4])
    >>> model.predict([[3]]).round(3)
    array([8.])
    """


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressorCV(_PoissonBase, PathCV):
    """Poisson regression with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default=0.0
    alphas, n_alphas, eps, cv, criterion, rule, store_path, store_cv_predictions
        As in `ElasticNetCV`.
    scoring : str or callable, default="neg_mean_poisson_deviance"
    offset_column : str or int, optional
    fit_intercept, standardize, penalty_factor, bounds, relax, tol, max_iter, progress
        As in `PoissonRegressor`.
    feature_groups, group_weights, adaptive, solver, verbose
        As in `PoissonRegressor`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, alpha_, l1_ratio_, alphas_, cv_scores_, coef_path_, cv_predictions_
        As in `ElasticNetCV`.
    best_score_, criterion_path_
        As in `ElasticNetCV`.
    solver_ : "proximal-newton"

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import PoissonRegressorCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> PoissonRegressorCV(l1_ratio=1.0).fit(X, np.exp(X[:, 0])).coef_.round(1)
    array([1., 0., 0.])
    """
