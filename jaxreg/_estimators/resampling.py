"""The bootstrap and stability selection, for the estimators that have one penalty."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxreg._estimators.fitting import Posed, report_convergence
from jaxreg._estimators.subclasses import overrides
from jaxreg._inputs import Inputs
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.placing import placed
from jaxreg._inputs.row_labels import number_labels
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._runtime.arrays import Array, select
from jaxreg._runtime.devices import like
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.draws import Population, bootstrap_counts, generator, subsample_counts
from jaxreg._selection.grids import is_count
from jaxreg._selection.resampling import count_selections, resampled_models, selection_alphas


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The models that `bootstrap` fitted.

    Attributes
    ----------
    coef : array of shape (resamples, [outputs], features)
        Each has the shape of the estimator's `coef_`.
    intercept : array of shape (resamples, [outputs])
    feature_names : array of shape (features,), or None
    counts : array of shape (resamples, rows)
        How often each resample drew each row.
    """

    coef: Array
    intercept: Array
    feature_names: np.ndarray | None
    counts: np.ndarray = field(repr=False)


@dataclass(frozen=True, eq=False)
class Stability:
    """How often `stability_selection` selected each feature.

    Attributes
    ----------
    frequency : array of shape (alphas, features)
    alphas : array of shape (alphas,)
    n_selected : float
        How many features a resample selects at one alpha or more, on average.
    feature_names : array of shape (features,), or None
    counts : array of shape (resamples, rows)
        1 for the rows of each resample, and 0 for the others.
    """

    frequency: np.ndarray
    alphas: np.ndarray
    n_selected: float
    feature_names: np.ndarray | None
    counts: np.ndarray = field(repr=False)


def bootstrap(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_resamples: int = 200,
    random_state: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    strata: Any = None,
) -> Bootstrap:
    """Fit an estimator on many resamples of the rows, drawn with replacement.

    Resample b minimises the estimator's objective with row i weighted by
    ``counts[b, i] * sample_weight[i]``. The spread of the coefficients shows how much they depend
    on the sample. It does not show the bias that the penalty gives them.

    Parameters
    ----------
    estimator : estimator with one penalty, such as `Lasso`, `Ridge` or `LogisticRegression`
        Only its parameters are used. It is neither fitted nor changed.
    X, y, sample_weight, offset, strata
        As in the estimator's `fit`. Rows of weight zero are never drawn.
    groups : array of shape (rows,), optional
        A label for each row, such as its patient. Whole groups are then drawn in place of rows.
    n_resamples : int, default=200
        A resample that lacks one of a classifier's classes, or has only zeros or no event, is drawn
        again.
    random_state : int or NumPy random generator, optional

    Returns
    -------
    Bootstrap
        With `coef` (resamples, [outputs], features), `intercept`, `feature_names` and `counts`.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import Ridge, bootstrap
    >>> *X, noise = np.random.default_rng(0).normal(size=(3, 400))
    >>> models = bootstrap(Ridge(), np.transpose(X), 2 * X[0] + noise, random_state=0)
    >>> models.coef.shape, models.coef.std(axis=0).round(2)
    ((200, 2), array([0.05, 0.05]))
    """
    check_parameters(locals())
    kind, inputs, grid = _posed(estimator, X, y, sample_weight, offset, strata)
    counts = bootstrap_counts(generator(random_state), n_resamples, _population(inputs, groups))
    with placed(inputs, estimator._parameters(), iterative=kind is PathProblem) as (data, options):
        models = resampled_models(kind, data, counts, grid, options)
        report_convergence(np.where(models.converged, 0, models.gap).max(), options, "A resample")
    coef = inputs.reported(models.coef)
    one = inputs.attributes(select(models, 0), fit_intercept=True)
    return Bootstrap(
        like(inputs.X, coef.reshape(-1, *one["coef_"].shape)),
        like(inputs.X, models.intercept.reshape(-1, *one["intercept_"].shape)),
        inputs.names,
        counts,
    )


def stability_selection(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    alphas: Any,
    n_resamples: int = 200,
    fraction: float = 0.5,
    random_state: Any = None,
    eps: float = 0.1,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    strata: Any = None,
) -> Stability:
    """Count how often a sparse model selects each feature on random subsets of the rows.

    ``frequency[a, j]`` is the share of the resamples whose optimum at ``alphas[a]`` has
    ``w_j ≠ 0``, for any target or class. Columns that are identical on a resample's rows count as
    selected together.

    Parameters
    ----------
    estimator : estimator with one penalty that has an L1 term, such as `Lasso` or `GroupLasso`
        Only its parameters are used. It is neither fitted nor changed.
    X, y, sample_weight, offset, strata
        As in the estimator's `fit`. Rows of weight zero are never drawn.
    groups : array of shape (rows,), optional
        A label for each row, such as its patient. Whole groups are then drawn in place of rows.
    alphas : array or int
        Values for the estimator's `alpha`, whose order is kept. An integer asks for so many,
        from the least that selects nothing on all rows down to `eps` times it.
    n_resamples : int, default=200
    fraction : float, default=0.5
        The share of the rows in a resample, drawn without replacement, and by class for a
        classifier.
    random_state : int or NumPy random generator, optional
    eps : float, default=0.1

    Returns
    -------
    Stability
        With `frequency` (alphas, features), `alphas`, `n_selected`, `feature_names` and `counts`.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import Lasso, stability_selection
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> stability_selection(Lasso(), X, X[:, 0] - X[:, 2], alphas=[0.2], random_state=0).frequency
    array([[1., 0., 1., 0.]])
    """
    check_parameters(locals())
    if alphas is None:
        raise ValueError("alphas must be the values to select at, or a count of them; got None.")
    kind, inputs, penalty = _posed(estimator, X, y, sample_weight, offset, strata)
    l1_ratios, parameters = penalty.l1_ratios[0], estimator._parameters()
    if np.ptp(penalty.l1_ratios):
        raise ValueError("stability_selection needs one l1_ratio for all targets.")
    if not l1_ratios.all():
        raise ValueError(
            f"{estimator!r} has no L1 penalty, so it selects every feature. Use Lasso, or an "
            "estimator with l1_ratio above 0."
        )
    rng = generator(random_state)
    counts = subsample_counts(rng, n_resamples, _population(inputs, groups), float(fraction))
    with placed(inputs, parameters) as (data, options):
        if is_count(alphas):
            alphas = selection_alphas(kind, data, counts, penalty, options, eps, alphas)
        alphas = np.array(alphas, np.float64).ravel()
        # An L2 term selects copies together anyway, and copies in two groups cannot be swapped.
        share_duplicates = l1_ratios[0] == 1 and inputs.penalty.blocks.labels is None
        grid = Grid.of(alphas, l1_ratios, penalty.summed)
        found = count_selections(kind, data, counts, grid, options, share_duplicates)
        report_convergence(found.unmet_gap, options, "A resample")
    return Stability(found.frequency, alphas, found.n_selected, inputs.names, counts)


def _posed(estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any, strata: Any) -> Posed:
    if isinstance(estimator, type) or not hasattr(estimator, "_posed"):
        raise ValueError(
            f"estimator must be a jaxreg estimator with one penalty, such as `Lasso(alpha=0.1)`; "
            f"got {estimator!r}. To use a penalty that cross-validation chose, pass it on, as in "
            "`Lasso(alpha=tuned.alpha_)`. In place of a pipeline's scaler, use `standardize=True`."
        )
    if overrides(estimator, "fit"):
        raise ValueError(
            f"{type(estimator).__name__} has a `fit` of its own, which a batch of resamples would "
            "not call. Pass the jaxreg estimator that it extends."
        )
    return estimator._posed(X, y, sample_weight, offset, **strata_for(estimator, strata))


def strata_for(estimator: Any, strata: Any) -> dict[str, Any]:
    """Return `strata` as a keyword for `fit`, if they are given."""
    if strata is None:
        return {}
    if "strata" not in inspect.signature(estimator.fit).parameters:
        raise ValueError(
            f"strata give each set of rows its own baseline hazard, which {estimator!r} does not "
            "have. Use CoxRegressor, or to keep rows together, pass `groups`."
        )
    return {"strata": strata}


def _population(inputs: Inputs, groups: Any) -> Population:
    n_rows, codes = len(inputs.y), None if inputs.multilabel else inputs.codes
    usable = np.ones(n_rows, bool) if inputs.weight is None else inputs.weight > 0
    groups, needed = number_labels(groups, "groups", n_rows), np.zeros((0, n_rows), bool)
    if groups is not None and not np.ptp(groups[usable]):
        raise ValueError("groups puts every row in one group, so all resamples would be the same.")
    if codes is not None:
        needed = np.unique(codes)[:, None] == codes
    elif inputs.datafit.saturates or inputs.datafit.couples_rows:
        needed = np.atleast_2d(to_host(inputs.y).T > 0)
    return Population.of(usable, groups, codes, needed)
