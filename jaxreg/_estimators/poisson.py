"""Poisson regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxreg._estimators.fitting import Posed, fit_one, one_penalty, placed
from jaxreg._estimators.linear import Regressor
from jaxreg._estimators.smooth import SmoothModel
from jaxreg._estimators.tuning import Tuned, chosen_penalty
from jaxreg._inputs import Inputs, check_counts, regression_inputs
from jaxreg._inputs.parameters import check_parameters, check_ratios
from jaxreg._path.smooth import PoissonProblem
from jaxreg._runtime.arrays import Array
from jaxreg._selection.folds import make_folds
from jaxreg._selection.grids import descending_grid
from jaxreg._selection.scores.regression import poisson_mean
from jaxreg.exceptions import ConvergenceWarning, warn


@dataclass(repr=False, eq=False, kw_only=True)
class _PoissonBase(SmoothModel, Regressor):
    _positive_y = True
    _score_name = "d2_poisson_score"

    l1_ratio: Any = 0.0

    @staticmethod
    def _inverse_link(linear: Array) -> Array:
        return poisson_mean(linear)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the expected counts, ``exp(X @ coef_ + intercept_ + offset)``."""
        return self._inverse_link(self._linear_predictor(X, offset))

    def _inputs(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        inputs = regression_inputs(X, y, sample_weight, offset, multi_output=False)
        check_counts(inputs.y)
        if self.fit_intercept and not np.average(np.asarray(inputs.y), weights=inputs.weight):
            warn(
                "No optimum exists: y is zero everywhere, so the loss keeps falling with the "
                "intercept. Its size is arbitrary.",
                ConvergenceWarning,
            )
        return inputs.with_offset_from(self.offset_column)


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressor(_PoissonBase):
    """Regression of counts, with a log link.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``. `score` is
    D², the share of the deviance explained.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.0
    offset_column : str or int, optional
        The name or position of a column of X that is the offset, such as the log of the exposure.
        Its coefficient is held at 1.
    fit_intercept, standardize, penalty_factor, bounds, tol, max_iter, warm_start, progress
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
    warm_start: bool = False

    def _posed(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> Posed:
        grid = one_penalty(self._parameters())
        return Posed(PoissonProblem, self._inputs(X, y, sample_weight, offset), grid)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit and return the estimator. `offset` is on the log scale, such as log exposure."""
        attributes, model, _ = fit_one(self, *self._posed(X, y, sample_weight, offset))
        return self._commit(**attributes, n_iter_=int(model.n_iter[0]), solver_=self._solver)


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressorCV(_PoissonBase, Tuned):
    """Poisson regression with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default=0.0
    alphas, n_alphas, eps, cv, rule, store_path, store_cv_predictions
        As in `ElasticNetCV`.
    scoring : str or callable, default="neg_mean_poisson_deviance"
    offset_column : str or int, optional
    fit_intercept, standardize, penalty_factor, bounds, tol, max_iter, progress, solver, verbose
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

    alphas: Any = 100
    n_alphas: int | None = None
    eps: float = 1e-3
    cv: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        check_parameters(self._parameters())
        l1_ratios = check_ratios("l1_ratio", self.l1_ratio)
        make_grid, n_alphas = descending_grid(self.alphas, self.n_alphas, l1_ratios, self.eps)
        inputs = self._inputs(X, y, sample_weight, offset)
        folds = make_folds(self.cv, len(inputs.y), X=X, y=y, groups=groups)
        with placed(inputs, self._parameters()) as (data, options):
            scorer = self._scorer(inputs, data, "neg_mean_poisson_deviance")
            size = len(l1_ratios) * n_alphas
            result = self._search(PoissonProblem, data, folds, make_grid, scorer, options, size)
            return self._commit(
                **self._tuned_attributes(inputs, data, folds, result),
                **chosen_penalty(result, self.alphas),
                solver_=self._solver,
            )
