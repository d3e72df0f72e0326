"""Logistic and multinomial regression, tuned by cross-validation."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.logistic import LogisticBase, ratios_of
from jaxreg._estimators.tuning import Candidates, Tuned, report_missing_classes
from jaxreg._inputs.parameters import UNSET, check_parameters, is_unset
from jaxreg._inputs.placing import placed
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Fitted
from jaxreg._selection.choice import average_of_winners
from jaxreg._selection.grids import is_count, logistic_grid

_ONLY_L2 = (0.0,)


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegressionCV(Tuned, LogisticBase):
    """Logistic regression with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``Σ log_loss + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``, for all folds
    together.

    Parameters
    ----------
    alphas : int or array, default=10
        The values, whose order is kept, or a count of values that suit the data, and reach further
        if their edge is best.
    Cs : int or array, optional
        Another way to set `alphas`, as their inverses. A count starts from 1e-4 to 1e4.
    l1_ratios : sequence of float, default=(0.0,)
    penalty : {"l1", "l2", "elasticnet"}, optional
        Another way to set `l1_ratios`.
    cv : int, splitter or iterable of (train, test), default=5
        A number gives stratified folds.
    scoring : str or callable, default="neg_log_loss"
        A name, or ``scorer(estimator, X, y)``. It chooses alpha; `score` stays accuracy.
    criterion : {"alo", "aic", "aicc", "bic", "ebic"}, optional
        As in `ElasticNetCV`. The fit on all rows then counts as the only fold below.
    rule : {"min", "1se"}, default="min"
        Choose the best mean score, or the strongest penalty within one standard error of it.
    refit : bool, default=True
        If False, average each fold's best model instead.
    use_legacy_attributes : bool, default=False
        Lay the attributes below out as scikit-learn did before 1.10.
    store_path, store_cv_predictions : bool, default=False
        Keep `coef_path_` and `cv_predictions_`.
    fit_intercept, class_weight, offset_column, standardize, penalty_factor, bounds, relax
        As in `LogisticRegression`.
    feature_groups, group_weights, adaptive, tol, max_iter, progress
        As in `LogisticRegression`.
    solver, dual, intercept_scaling, random_state, verbose, n_jobs
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    classes_, coef_, intercept_, solver_
        As in `LogisticRegression`. Outputs are 1 for two classes, and otherwise the classes.
    alphas_, Cs_, l1_ratios_ : array
    cv_scores_ : array of shape (folds, [l1_ratios], alphas)
    criterion_path_ : array of shape ([l1_ratios], alphas)
        With `criterion`, in place of `cv_scores_`. Lower is better.
    best_score_ : float
        The mean score of the penalty that is chosen with ``refit=True``.
    alpha_, C_, l1_ratio_ : float
        In the legacy layout, an array of shape (outputs,).
    scores_, n_iter_ : array of shape (folds, l1_ratios, alphas)
        In the legacy layout the axes are (folds, alphas, l1_ratios), without the last if
        ``l1_ratios=None``. `scores_` is then a dict by class, and `n_iter_` gains a first axis.
    coefs_paths_ : array of shape (folds, l1_ratios, alphas, outputs, features [+ 1])
        The intercept comes last. In the legacy layout, a dict by class.
    coef_path_ : array of shape ([l1_ratios], alphas, outputs, features)
    cv_predictions_ : array of shape (rows, [classes])
        The decision function out of fold, at the chosen penalty.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import LogisticRegressionCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> LogisticRegressionCV(alphas=[100, 0.1]).fit(X, X[:, 0] > 0).alpha_
    0.1
    """

    _keeps_fold_models = True
    _unset_scoring = (None, "warn")  # scikit-learn's `get_params` gives the second

    alphas: Any = 10
    Cs: Any = UNSET
    l1_ratios: Any = _ONLY_L2
    penalty: str | None = UNSET
    refit: bool = True
    use_legacy_attributes: bool = False

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        check_parameters(self._parameters())
        inputs = self._inputs(X, y, sample_weight, offset)
        folds = self._folds(inputs, X, y, groups)
        report_missing_classes(inputs, folds)
        with placed(inputs, self._parameters()) as (data, options):
            result = self._search(inputs, data, options, folds)
            attributes = self._tuned_attributes(inputs, data, folds, result)
            by_fold = [models.path().solution(data.design.shift) for models in result.fold_models]
            paths = Fitted(*map(np.stack, zip(*by_fold, strict=True)))
            paths = paths._replace(coef=inputs.reported(paths.coef))
            scores, best = np.asarray(result.scores)[..., 0], np.asarray(result.best)
            if not self.refit:
                best, average = average_of_winners(paths, scores, result.grid)
                attributes |= inputs.attributes(average, self.fit_intercept)
        values, l1_ratios = np.array(result.grid.alphas[0, 0]), result.grid.l1_ratios[0]
        if inverse := not is_unset(self.Cs):  # The user's own Cs come back without rounding.
            values = 1 / values if is_count(self.Cs) else np.array(self.Cs, np.float64, ndmin=1)
        history = _history(paths, scores, best, values, inverse, l1_ratios, self.fit_intercept)
        if self.use_legacy_attributes and not is_unset(self.use_legacy_attributes):
            history |= _legacy(history, attributes["classes_"], self.l1_ratios is not None)
        return self._commit(**attributes, **history, l1_ratios_=l1_ratios, solver_=self._solver)

    def _candidates(self, data: Data) -> Candidates:
        if self.penalty is None:
            raise ValueError("penalty=None leaves nothing to tune. Use LogisticRegression.")
        if self.rule == "1se" and not self.refit:
            raise ValueError("rule='1se' compares folds, so it needs refit=True.")
        if self.alphas is None:
            raise ValueError("alphas must be the values to choose among, or a count; got None.")
        left_out = isinstance(self.l1_ratios, tuple) and self.l1_ratios == _ONLY_L2
        l1_ratios = ratios_of(self.penalty, "l1_ratios", None if left_out else self.l1_ratios)
        l1_ratios = self._with_groups(l1_ratios)
        inverse = self._is_given_as_inverse("alphas", "Cs")
        values = self.Cs if inverse else self.alphas
        given = not is_count(values)
        if not given and not inverse:
            make_grid = functools.partial(logistic_grid, count=values, l1_ratios=l1_ratios)
            return Candidates(
                self._path_kind, make_grid, values * len(l1_ratios), given, extends=True
            )
        # A count of Cs starts from scikit-learn's range.
        values = np.array(values, np.float64, ndmin=1) if given else np.logspace(-4, 4, values)
        grid = Grid.of(1 / values if inverse else values, l1_ratios, summed=True)
        return Candidates(self._path_kind, lambda _: grid, grid.size, given, extends=not given)

    def _missing_from_format_1(self) -> dict[str, Any]:
        saved = vars(self)
        inverses = {"alpha_": 1 / saved["C_"], "alphas_": 1 / saved["Cs_"]}
        return super()._missing_from_format_1() | inverses


def _history(
    paths: Fitted,
    scores: np.ndarray,
    best: np.ndarray,
    values: np.ndarray,
    inverse: bool,
    l1_ratios: np.ndarray,
    fit_intercept: bool,
) -> dict[str, Any]:
    """Return the grid, the choice and every fold's models as attributes.

    `values` are alphas, or if `inverse` Cs. Several choices are averaged in that spelling.
    """
    ratio, position = np.divmod(best, len(values))
    chosen = values[position].mean()
    given, other = ("C", "alpha") if inverse else ("alpha", "C")
    with np.errstate(divide="ignore"):  # Alpha zero is an infinite C.
        inverses = {f"{other}_": float(1 / chosen), f"{other}s_": 1 / values}
    shape, coefs = (len(scores), len(l1_ratios), len(values)), paths.coef
    if fit_intercept:
        coefs = np.concatenate([coefs, paths.intercept[..., None]], axis=-1)
    return inverses | {
        f"{given}_": float(chosen),
        f"{given}s_": values,
        "l1_ratio_": l1_ratios[ratio].mean().item(),
        "scores_": scores.reshape(shape),
        "n_iter_": paths.n_iter[..., 0].reshape(shape),
        "coefs_paths_": coefs.reshape(*shape, *coefs.shape[2:]),
    }


def _legacy(history: dict[str, Any], classes: np.ndarray, has_ratios: bool) -> dict[str, Any]:
    """Rearrange the attributes into scikit-learn's older layout, which repeats them by class."""
    scores, n_iter, coefs = (
        history[name].swapaxes(1, 2) if has_ratios else history[name][:, 0]
        for name in ("scores_", "n_iter_", "coefs_paths_")
    )
    classes = classes[-coefs.shape[-2] :]
    return {
        **{name: np.full(len(classes), history[name]) for name in ("alpha_", "C_", "l1_ratio_")},
        "scores_": dict.fromkeys(classes, scores),
        "n_iter_": n_iter[None],
        "coefs_paths_": dict(zip(classes, np.moveaxis(coefs, -2, 0), strict=True)),
    }
