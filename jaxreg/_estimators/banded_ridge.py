"""Banded ridge."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from jaxreg._estimators.fitting import one_or_many
from jaxreg._estimators.incremental import Incremental
from jaxreg._inputs import Inputs, check_targets, check_weights, regression_inputs
from jaxreg._inputs.feature_groups import FeatureGroups, read_feature_groups
from jaxreg._inputs.features import features_to_predict
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.per_feature import Header
from jaxreg._inputs.placing import placed
from jaxreg._problems.result import Path
from jaxreg._runtime.arrays import Array, stack
from jaxreg._runtime.devices import fitting
from jaxreg._runtime.sharding import to_host
from jaxreg._runtime.triplets import known_as_scipy
from jaxreg._selection.banded import search_bands
from jaxreg._selection.folds import make_folds
from jaxreg._selection.scores.regression import split_r2
from jaxreg.exceptions import ConvergenceWarning, warn


@dataclass(repr=False, eq=False)
class BandedRidgeCV(Incremental):
    """Ridge regression with an alpha for each group of features, chosen by cross-validation.

    Minimises ``‖y − Xw − b‖² + Σ alpha_g ‖w_g‖²``. The alphas start from a coarse grid, and L-BFGS
    then follows the gradient of the folds' mean squared error to a local minimum.

    Parameters
    ----------
    feature_groups : sequence of shape (features,) or dict, optional
        A label for each column, in order or by column name. By default all columns form one group.
    cv : int, splitter, iterable of (train, test) or array of shape (rows,), optional
        By default, 5 consecutive folds. An array gives each row its fold number.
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
    feature_bands_ : array of shape (features,)
        Each coefficient's position in `groups_`.
    alpha_ : array of shape (groups,), or (targets, groups) with `alpha_per_target` and a 2-D y
        In the order of `groups_`.
    cv_scores_ : array of shape (folds, [targets])
        The negated mean squared errors at `alpha_`.
    best_score_ : float, or array of shape (targets,) with `alpha_per_target`
        Their mean.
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

    def _inputs(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> Inputs:
        check_parameters(self._parameters())
        if offset is not None:
            raise ValueError("BandedRidgeCV takes no offset. Subtract it from y.")
        return regression_inputs(X, y, sample_weight)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        inputs = self._inputs(X, y, sample_weight)
        labels, codes = self._bands(inputs.header)
        folds = make_folds(self.cv, len(inputs.y), X=X, y=y, groups=groups)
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
            feature_bands_=codes,
            alpha_=result.alphas if apart else result.alphas[0],
            cv_scores_=result.scores if len(result.coef) > 1 else result.scores[:, 0],
            best_score_=one_or_many(np.nanmean(result.scores, axis=0 if apart else None)),
            _report_={"converged": bool(result.converged.all())},
            n_iter_=one_or_many(result.n_iter),
        )

    def predict_by_band(self, X: Any) -> Array:
        """Return each band's part of the prediction, ``X_g w_g``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)

        Returns
        -------
        array of shape (groups, rows, [targets])
            In the order of `groups_`. Their sum plus `intercept_` is `predict`.
        """
        self._check_fitted()
        fitted, coef = vars(self), to_host(self.coef_)
        X = known_as_scipy(features_to_predict(X, type(self).__name__, coef.shape[-1], fitted))
        bands = (fitted["feature_bands_"] == band for band in range(len(fitted["groups_"])))
        with fitting(X):
            return stack([X[:, own] @ coef[..., own].T for own in map(np.flatnonzero, bands)])

    def score_by_band(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Split each target's R² among the bands.

        A band's share is ``cov(its prediction, 2y − the whole prediction) / var(y)``. Any error in
        the mean is charged to the bands in proportion to the variances of their predictions.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        numpy.ndarray of shape (groups, [targets])
            In the order of `groups_`. They sum to the target's R², and are NaN if y is constant.
        """
        parts = to_host(self.predict_by_band(X)).astype(np.float64)
        n_bands, n_rows, *targets = parts.shape
        y = to_host(check_targets(y, n_rows, multi_output=True)).reshape(n_rows, -1)
        if y.size != parts[0].size:
            raise ValueError(
                f"y has {y.shape[1]} targets, but the model was fitted on {math.prod(targets)}."
            )
        weight = check_weights(sample_weight, n_rows)
        weight = np.ones(n_rows) if weight is None else weight
        y = y.astype(np.float64) - to_host(self.intercept_)
        shares = split_r2(y.T, parts.reshape(n_bands, n_rows, -1).mT, weight)
        return shares.reshape(n_bands, *targets)

    def _missing_from_format_1(self) -> dict[str, Any]:
        header = Header(self.n_features_in_, vars(self).get("feature_names_in_"))
        saved, apart = vars(self), np.ndim(vars(self)["alpha_"]) == 2
        best_score = one_or_many(np.nanmean(saved["cv_scores_"], axis=0 if apart else None))
        return {"feature_bands_": self._bands(header).codes, "best_score_": best_score}

    def _bands(self, header: Header) -> FeatureGroups:
        given = [0] * header.n_features if self.feature_groups is None else self.feature_groups
        return read_feature_groups(given, header)
