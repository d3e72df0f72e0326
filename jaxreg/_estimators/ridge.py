"""Ridge regression."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.fitting import Posed, fit_one, one_or_many
from jaxreg._estimators.incremental import Incremental
from jaxreg._estimators.linear import LinearModel
from jaxreg._estimators.tuning import Candidates, Tuned, report_missing_classes
from jaxreg._inputs import Inputs, regression_inputs
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.placing import placed
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._ridge.absorbed import leave_one_out_kind
from jaxreg._ridge.leave_one_out import LeaveOneOutProblem
from jaxreg._ridge.problem import RidgeProblem
from jaxreg._runtime.devices import like
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.folds import Folds, leave_one_out_folds
from jaxreg._selection.grids import ridge_grid


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeModel(LinearModel):
    """A model that ridge's direct solves fit."""

    fit_intercept: bool = True
    offset_column: str | int | None = None

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        return regression_inputs(X, y, sample_weight, offset)

    def _inputs(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        check_parameters(self._parameters())
        return self._read(X, y, sample_weight, offset).with_offset_from(self.offset_column)


@dataclass(repr=False, eq=False)
class RidgeBase(RidgeModel):
    """The parameters and the fit that `Ridge` and `RidgeClassifier` share."""

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def _posed(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> Posed:
        inputs = self._inputs(X, y, sample_weight, offset)
        alphas = np.ravel(np.asarray(self.alpha, np.float64))
        if len(alphas) not in (1, n_targets := math.prod(inputs.y.shape[1:])):
            raise ValueError(
                f"alpha has {len(alphas)} values, but y has {n_targets} target(s). Pass one "
                "alpha, or one for each target. To choose among several, use RidgeCV."
            )
        inputs = inputs if alphas.any() else inputs.unpenalised(self._parameters())
        kind = PathProblem if self.positive else RidgeProblem
        return Posed(kind, inputs, Grid.per_target(alphas, np.zeros(1), summed=True))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit X (rows, features) to y (rows,) or (rows, targets), and return the estimator."""
        attributes, model, problem, _ = fit_one(self, *self._posed(X, y, sample_weight, offset))
        direct = isinstance(problem, RidgeProblem) and problem.is_direct
        solver = "direct" if direct else "iterative"
        return self._commit(**attributes, n_iter_=np.asarray(model.n_iter), solver_=solver)


@dataclass(repr=False, eq=False)
class Ridge(RidgeBase, Incremental):
    """Least squares with an L2 penalty.

    Minimises ``‖y − Xw − b‖² + alpha ‖w‖²`` by a direct solve. With ``alpha=0`` and collinear
    columns it returns the least-squares solution of least norm.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default=1.0
    fit_intercept : bool, default=True
    positive : bool, default=False
        Forbid negative coefficients. The fit is then iterative.
    tol : float, default=1e-4
    max_iter : int, optional
        The relative duality gap and the most rounds of an iterative fit.
    standardize, penalty_factor, offset_column, progress
        As in `ElasticNet`.
    copy_X, solver, random_state
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    coef_ : array of shape ([targets], features)
    intercept_ : float or array of shape (targets,)
    n_iter_ : array of shape (targets,)
    solver_ : {"direct", "iterative"}

    Examples
    --------
    >>> from jaxreg import Ridge
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(3)
    array([1.])
    """

    _multi_output = True


@dataclass(repr=False, eq=False)
class RidgeCVBase(Tuned, RidgeModel):
    """The parameters and the fit that `RidgeCV` and `RidgeClassifierCV` share."""

    alphas: Any = None
    _: KW_ONLY
    store_cv_results: bool = False

    def _folds(self, inputs: Inputs, X: Any, y: Any, groups: Any) -> Folds:
        n_rows = len(inputs.y)
        if self.cv is not None or groups is not None or self.criterion is not None:
            if self.store_cv_results and self.criterion is None:
                raise ValueError(
                    "store_cv_results=True needs leave-one-out (cv=None). With folds, see "
                    "`cv_scores_` and `store_cv_predictions`."
                )
            return super()._folds(inputs, X, y, groups)
        return leave_one_out_folds(n_rows, inputs.weight, self.rule, self.scoring)

    @property
    def _leaves_one_out(self) -> bool:
        return self.cv is None

    def _candidates(self, data: Data) -> Candidates:
        pooled, given = self._leaves_one_out, self.alphas is not None
        grid = ridge_grid(self.alphas, iterative=data.design.prefers_products and not pooled)
        kind = leave_one_out_kind(data) if pooled else RidgeProblem
        # Only a spectrum gives the degrees of freedom.
        return Candidates(
            LeaveOneOutProblem if self._by_information else kind, *grid, given, not given
        )

    def _scoring(self, inputs: Inputs, folds: Folds) -> Any:
        if self.scoring is not None or self._leaves_one_out:
            return super()._scoring(inputs, folds)
        return self._fold_scoring(inputs, folds)

    def _fold_scoring(self, inputs: Inputs, folds: Folds) -> str:
        counted = slice(None) if inputs.weight is None else inputs.weight > 0
        has_r2 = any(np.count_nonzero(test[counted]) > 1 for test in folds.test)
        return "r2" if has_r2 else "neg_mean_squared_error"

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        inputs = self._inputs(X, y, sample_weight, offset)
        folds = self._folds(inputs, X, y, groups)
        report_missing_classes(inputs, folds)
        with placed(inputs, self._parameters(), iterative=False) as (data, options):
            result = self._search(inputs, data, options, folds)
            # scikit-learn multiplies leave-one-out errors by the weights, and takes a plain mean.
            by_error = self._leaves_one_out and not self._by_information and self.scoring is None
            weight = np.asarray(data.weight)
            cv_results = None
            if self.store_cv_results:
                predicted = to_host(result.first_models(0).predict(slice(None), slice(None)))
                errors = weight * (predicted - np.asarray(data.y)) ** 2 if by_error else predicted
                cv_results = like(inputs.X, errors.T.reshape(*inputs.y.shape, -1))
            attributes = self._tuned_attributes(inputs, data, folds, result)
        attributes["best_score_"] *= float(weight.mean()) if by_error and not self.criterion else 1
        alphas = np.array(result.grid.alphas[:, 0])
        return self._commit(
            **attributes,
            alpha_=one_or_many(result.grid.pick(np.asarray(result.best)).alphas.ravel()),
            alphas_=alphas if len(alphas) > 1 else alphas[0],
            cv_results_=cv_results,
        )

    def _missing_from_format_1(self) -> dict[str, Any]:
        return {"alphas_": np.array(self.alphas, np.float64, ndmin=1)}


@dataclass(repr=False, eq=False, kw_only=True)
class RidgeCV(RidgeCVBase, Incremental):
    """Ridge regression with alpha chosen by cross-validation.

    Minimises ``‖y − Xw − b‖² + alpha ‖w‖²``. One decomposition for each fold serves all alphas and
    targets, and exact leave-one-out needs only one.

    Parameters
    ----------
    alphas : array of shape (alphas,), optional
        By default, 50 values that suit the scale of X, and reach further if the last is best.
    fit_intercept : bool, default=True
    scoring : str or callable, optional
        A name, or ``scorer(estimator, X, y)``. By default the mean squared error for
        leave-one-out, and for folds that each test one row. Otherwise the folds' mean R².
    cv : int, splitter or iterable of (train, test), optional
        By default, leave-one-out.
    criterion : {"alo", "aic", "aicc", "bic", "ebic"}, optional
        As in `ElasticNetCV`. "alo" is exact here.
    rule : {"min", "1se"}, default="min"
        Choose the best mean score, or the strongest penalty within one standard error of it.
    standardize, penalty_factor, offset_column, progress
        As in `ElasticNet`. Each fold is scaled apart, but leave-one-out scales once, on all rows.
    alpha_per_target : bool, default=False
        Choose an alpha for each column of y.
    store_cv_results, store_path, store_cv_predictions : bool, default=False
        Keep `cv_results_`, `coef_path_` and `cv_predictions_`.
    gcv_mode
        Accepted for scikit-learn's sake. It changes nothing.

    Attributes
    ----------
    coef_ : array of shape ([targets], features)
    intercept_ : float or array of shape (targets,)
    alpha_, best_score_ : float or array of shape (targets,)
    alphas_ : array of shape ([targets], alphas)
        It has the first axis if the automatic grid was extended for only some targets.
    cv_scores_ : array of shape (folds, alphas, [targets])
        In the order of `alphas_`; higher is better. Leave-one-out counts as one fold.
    criterion_path_ : array of shape (alphas, [targets])
        With `criterion`, in place of `cv_scores_`. Lower is better.
    cv_results_ : array of shape (rows, [targets], alphas)
        Weighted squared leave-one-out errors, or the predictions if `scoring` is given.
    coef_path_ : array of shape (alphas, [targets], features)
    cv_predictions_ : array of shape (rows, [targets])
        Out of fold, at the chosen alpha.

    Examples
    --------
    >>> from jaxreg import RidgeCV
    >>> RidgeCV(alphas=[0.01, 100]).fit([[0], [1], [2], [3]], [0, 2, 4, 6]).alpha_
    0.01
    """

    _multi_output = True

    gcv_mode: str | None = None
    alpha_per_target: bool = False
