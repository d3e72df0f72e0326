"""Poisson regression."""

from dataclasses import dataclass
from typing import Any

from jaxreg._estimators.fitting import with_datafit
from jaxreg._estimators.linear import Regressor
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.path_model import AtOneAlpha
from jaxreg._estimators.smooth import SmoothModel
from jaxreg._inputs import Inputs, regression_inputs
from jaxreg.datafits import Poisson


@dataclass(repr=False, eq=False, kw_only=True)
class _PoissonBase(SmoothModel, Regressor):
    _positive_y = True
    _score_name = "d2_poisson_score"

    l1_ratio: Any = 0.0

    def _datafit(self) -> Poisson:
        return Poisson()

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        inputs = regression_inputs(X, y, sample_weight, offset, multi_output=False)
        return with_datafit(inputs, Poisson(), self.fit_intercept)


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressor(_PoissonBase, AtOneAlpha):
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

    alpha: float = 1.0

    def _adjusted(self, attributes: dict[str, Any], total_squares: float) -> dict[str, Any]:
        return attributes | {"solver_": self._solver}


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressorCV(_PoissonBase, PathCV):
    """Poisson regression with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default=0.0
    alphas, n_alphas, eps, cv, rule, store_path, store_cv_predictions
        As in `ElasticNetCV`.
    scoring : str or callable, default="neg_mean_poisson_deviance"
    offset_column : str or int, optional
    fit_intercept, standardize, penalty_factor, bounds, relax, tol, max_iter, progress
        As in `PoissonRegressor`.
    solver, verbose
        As in `PoissonRegressor`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, alpha_, l1_ratio_, alphas_, cv_scores_, coef_path_, cv_predictions_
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
