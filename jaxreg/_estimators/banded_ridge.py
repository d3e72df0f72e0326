"""Banded ridge."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from jaxreg._estimators.fitting import one_or_many
from jaxreg._estimators.linear import Regressor
from jaxreg._inputs import regression_inputs
from jaxreg._inputs.feature_groups import read_feature_groups
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.placing import placed
from jaxreg._problems.result import Path
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.banded import search_bands
from jaxreg._selection.folds import make_folds
from jaxreg.exceptions import ConvergenceWarning, warn


@dataclass(repr=False, eq=False)
class BandedRidgeCV(Regressor):
    """Ridge regression with an alpha for each group of features, chosen by cross-validation.

    Minimises ``‖y − Xw − b‖² + Σ alpha_g ‖w_g‖²``. The alphas start from a coarse grid, and L-BFGS
    then follows the gradient of the folds' mean squared error to a local minimum.

    Parameters
    ----------
    feature_groups : sequence of shape (features,) or dict, optional
        A label for each column, in order or by column name. By default all columns form one group.
    cv : int, splitter or iterable of (train, test), optional
        By default, 5 consecutive folds.
    alpha_per_target : bool, default=False
        Tune each column of y apart. Otherwise the alphas minimise the mean error over targets.
    rule : {"min", "1se"}, default="min"
        "1se" multiplies the best alphas by one factor, until the error is a standard error higher.
    fit_intercept : bool, default=True
    tol : float, default=1e-4
        The share of the error that tuning may leave. Steps go on longer with many groups.
    max_iter : int, default=500
        The most steps of L-BFGS.
    standardize, penalty_factor, progress
        As in `Ridge`. A column's factor multiplies the alpha of its group.

    Attributes
    ----------
    coef_ : array of shape ([targets], features)
    intercept_ : float or array of shape (targets,)
    groups_ : list
        The distinct labels, sorted if they can be.
    alpha_ : array of shape (groups,), or (targets, groups) with `alpha_per_target` and a 2-D y
        In the order of `groups_`.
    cv_scores_ : array of shape (folds, [targets])
        The negated mean squared errors at `alpha_`.
    n_iter_ : int or array of shape (targets,)

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import BandedRidgeCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 20))
    >>> y = X[:, :10].sum(axis=1) + rng.normal(size=100)
    >>> model = BandedRidgeCV(["signal"] * 10 + ["noise"] * 10).fit(X, y)
    >>> model.groups_, bool(model.alpha_[0] > 10 * model.alpha_[1])
    (['noise', 'signal'], True)
    """

    _multi_output = True

    feature_groups: Any = None
    _: KW_ONLY
    cv: Any = None
    alpha_per_target: bool = False
    rule: str = "min"
    fit_intercept: bool = True
    tol: float = 1e-4
    max_iter: int = 500

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        check_parameters(self._parameters())
        inputs = regression_inputs(X, y, sample_weight)
        n_rows, n_features = inputs.X.shape
        given = [0] * n_features if self.feature_groups is None else self.feature_groups
        labels, codes = read_feature_groups(given, inputs.header)
        folds = make_folds(self.cv, n_rows, X=X, y=y, groups=groups)
        with placed(inputs, self._parameters(), iterative=False) as (data, options):
            result = search_bands(data, folds, codes, options, self.alpha_per_target, self.rule)
            path = Path(result.coef, result.level, None, result.n_iter, result.converged)
            model = path.solution(to_host(data.design.shift))
        if not result.converged.all():
            warn(
                f"The alphas were still improving after max_iter={options.max_iter} evaluations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
            )
        apart = self.alpha_per_target and inputs.y.ndim == 2
        return self._commit(
            **inputs.attributes(model, data.fit_intercept),
            groups_=labels,
            alpha_=result.alphas if apart else result.alphas[0],
            cv_scores_=result.scores if len(result.coef) > 1 else result.scores[:, 0],
            n_iter_=one_or_many(result.n_iter),
        )
