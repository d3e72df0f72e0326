"""Confidence intervals and p-values for the coefficients of an estimator."""

import contextlib
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._estimators.fitting import report_convergence
from jaxreg._estimators.logistic import LogisticBase
from jaxreg._estimators.path_model import PathModel
from jaxreg._estimators.resampling import strata_for
from jaxreg._estimators.ridge import RidgeModel
from jaxreg._estimators.subclasses import overrides
from jaxreg._estimators.table import Table
from jaxreg._inputs import Inputs
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.placing import placed
from jaxreg._inputs.row_labels import number_labels
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options
from jaxreg._runtime.devices import imitated_platform
from jaxreg._selection.inference import wald
from jaxreg._selection.inference.estimates import (
    FEW_ROWS,
    Covariance,
    Estimates,
    debiased,
    needs_penalty,
    unpenalised,
    usable_features,
)
from jaxreg._selection.inference.scores import LIKELIHOODS
from jaxreg.penalties import L1, L2, ElasticNet

_NO_OPTIMUM = (
    "No optimum exists, so there are no intervals: the loss keeps falling as an unpenalised "
    "coefficient grows, as it does when classes are separable or a level has no events. Penalise "
    "that feature, or leave it out."
)


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Table):
    """What `confidence_intervals` found. Each array has an entry for each feature asked for.

    Attributes
    ----------
    coef : array
        The estimates, which no penalty has shrunk.
    std_error, lower, upper : array
        Infinite for a coefficient that the data do not identify, and NaN for one that the model
        fixes: that of the offset's column, or of a feature that is left out.
    pvalue : array
        Two-sided, against a coefficient of zero.
    adjusted_pvalue : array
        By Holm's method, over the features asked for.
    features : array of int
        Their positions among all the coefficients.
    feature_names : array of str, or None
    level : float
    method : {"unpenalised", "debiased"}
    alpha : float
        Of the fit that was debiased, or zero. It exceeds the estimator's if that one overfits.
    covariance : {"classical", "robust", "clustered"}
    df : float
        Of the t distribution that was used. It is infinite for the normal one.
    on_few_rows : array of bool
        Marks the robust errors that rest on fewer than 10 rows, and are probably too small.
    """

    coef: np.ndarray
    std_error: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    pvalue: np.ndarray
    adjusted_pvalue: np.ndarray
    features: np.ndarray
    feature_names: np.ndarray | None
    level: float
    method: str
    alpha: float
    covariance: str
    df: float
    on_few_rows: np.ndarray

    def _labels(self) -> np.ndarray:
        if self.feature_names is None:
            return np.array([f"x{position}" for position in self.features], object)
        return self.feature_names

    def _heading(self) -> str:
        lines = [f"{100 * self.level:g}% intervals: {self.method}, {self.covariance} covariance"]
        notes = {
            "Not identified, as other columns reproduce them": np.isinf(self.std_error),
            f"On fewer than {FEW_ROWS} rows, so probably too narrow": self.on_few_rows,
        }
        for note, marked in notes.items():
            if marked.any():
                lines.append(f"{note}: {reprlib.repr(self._labels()[marked].tolist())}")
        return "\n".join(lines)

    def _columns(self) -> dict[str, np.ndarray]:
        names = "coef", "std_error", "lower", "upper", "pvalue", "adjusted_pvalue"
        return {"feature": self._labels()} | {name: getattr(self, name) for name in names}


def confidence_intervals(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    level: float = 0.95,
    covariance: str = "robust",
    clusters: Any = None,
    features: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    strata: Any = None,
) -> Intervals:
    """Estimate each coefficient of the model of all features, with an interval and a p-value.

    Without a penalty these are Wald's. A penalty is dropped if the rows are many for the features.
    Otherwise the fit is debiased: ``w_j + z·(y − mean) / (u·H x_j)``, where z is the residual of a
    lasso of column j on the others, and u is what the fit leaves of z. A feature has an interval
    whether or not it was selected.

    Parameters
    ----------
    estimator : estimator of one output and a smooth loss, such as `LassoCV` or `CoxRegressor`
        Only its parameters are used. It is neither fitted nor changed.
    X, y, sample_weight, offset, strata
        As in the estimator's `fit`. Rows of weight zero do not count, and any other counts once.
    level : float, default=0.95
    covariance : {"robust", "classical"}, default="robust"
        "robust" is HC1, which allows unequal variances. "classical" trusts the likelihood.
    clusters : array of shape (rows,), optional
        Labels. Rows with the same one may depend on each other.
    features : sequence of names or positions, or a mask, optional
        The coefficients to report, by default all. Time is saved in proportion.
    groups : array of shape (rows,), optional
        Labels for the splitter of a CV estimator. They are also the default for `clusters`,
        unless the covariance is classical.

    Returns
    -------
    Intervals
        A table with `coef`, `std_error`, `lower`, `upper`, `pvalue` and `adjusted_pvalue`.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import LinearRegression, confidence_intervals
    >>> *X, noise = np.random.default_rng(0).normal(size=(3, 400))
    >>> found = confidence_intervals(LinearRegression(), np.transpose(X), 2 * X[0] + noise)
    >>> found.std_error.round(2), found.adjusted_pvalue < 0.05
    (array([0.05, 0.05]), array([ True, False]))
    """
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95; got {level!r}.")
    if not isinstance(estimator, PathModel | RidgeModel):
        raise ValueError(
            "estimator must be a jaxreg estimator, such as `LassoCV()`, other than BandedRidgeCV; "
            f"got {estimator!r}. In place of a pipeline's scaler, use `standardize=True`."
        )
    if overrides(estimator, "fit"):
        raise ValueError(
            f"{type(estimator).__name__} has a `fit` of its own, which the intervals would not "
            "follow. Pass the jaxreg estimator that it extends."
        )
    rows = {"sample_weight": sample_weight, "offset": offset, **strata_for(estimator, strata)}
    inputs, grid = _read(estimator, X, y, rows)
    parameters = estimator._parameters()
    sandwich = _read_covariance(covariance, clusters, groups, inputs, parameters)
    is_elastic_net = isinstance(inputs.penalty.penalty, L1 | L2 | ElasticNet)
    inputs = inputs.unpenalised(parameters)
    asked, found = _read_features(features, inputs), None

    with _on_host(inputs, parameters) as (data, options):
        usable = usable_features(data, options)
        is_estimated = usable[asked] & (asked != inputs.offset_column)
        if not is_estimated.any():
            raise ValueError("No coefficient is left to estimate: the model fixes them all.")
        estimated, is_penalised = asked[is_estimated], _is_penalised(grid, options, usable)
        sandwich = sandwich._replace(corrected=is_penalised)
        if not (is_penalised and needs_penalty(data, options)):
            found = unpenalised(data, options, estimated, sandwich)
    if found is None and is_penalised:
        _check_debiasable(estimator, is_elastic_net)
        grid = grid or _chosen_penalty(estimator, X, y, rows | {"groups": groups})
        codes = number_labels(strata, "strata", len(inputs.y))
        with _on_host(inputs, parameters) as (data, options):
            found = debiased(data, options, grid, estimated, sandwich, codes)
    if found is None or found.unmet_gap == np.inf:
        raise ValueError(_NO_OPTIMUM)
    report_convergence(found.unmet_gap, options)

    def for_asked(values: np.ndarray, fixed: Any = np.nan) -> np.ndarray:
        filled = np.full(len(asked), fixed)
        filled[is_estimated] = values
        return filled

    df = _degrees_of_freedom(found, sandwich, inputs)
    reach = wald.half_width(found.std_error, df, float(level))
    pvalue = wald.two_sided(found.coef, found.std_error, df)
    return Intervals(
        for_asked(found.coef, 1.0 * (asked == inputs.offset_column)),
        *map(for_asked, (found.std_error, found.coef - reach, found.coef + reach)),
        *map(for_asked, (pvalue, wald.holm(pvalue))),
        features=asked,
        feature_names=None if inputs.names is None else inputs.names[asked],
        level=float(level),
        method="debiased" if found.alpha else "unpenalised",
        alpha=found.alpha,
        covariance=covariance if sandwich.clusters is None else "clustered",
        df=df,
        on_few_rows=for_asked(found.on_few_rows, False),
    )


@contextlib.contextmanager
def _on_host(inputs: Inputs, parameters: dict[str, Any]) -> Iterator[tuple[Data, Options]]:
    """Take the CPU's route: an inverse needs float64, and nodewise working sets follow the data."""
    with imitated_platform("cpu"), placed(inputs, parameters, iterative=False) as posed:
        yield posed


def _read(estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> tuple[Inputs, Grid | None]:
    """Return the inputs, and the penalty unless it is yet to be tuned."""
    name, parameters = type(estimator).__name__, estimator._parameters()
    check_parameters(parameters)
    if parameters.get("positive") or parameters.get("bounds") is not None:
        raise ValueError(
            "An estimate that is held by bounds or positive=True is not normally distributed, so "
            "it has no interval here. Leave them out."
        )
    if hasattr(estimator, "_posed"):
        _, inputs, grid = estimator._posed(X, y, **rows)
    else:
        inputs, grid = estimator._inputs(X, y, **rows), None
    if not inputs.datafit.smooth:
        raise ValueError(f"{name} has a loss without curvature, so no covariance. Use `bootstrap`.")
    if inputs.datafit.is_quadratic and inputs.classes is not None:
        raise ValueError(f"{name} models no probabilities to test. Use LogisticRegression.")
    if inputs.y.size > len(inputs.y):
        raise ValueError(
            f"confidence_intervals needs one target or two classes, but y has {inputs.y.shape[1]} "
            "outputs. Take each target apart, or each class against the rest."
        )
    return inputs, grid


def _read_covariance(
    covariance: Any, clusters: Any, groups: Any, inputs: Inputs, parameters: dict[str, Any]
) -> Covariance:
    if not isinstance(covariance, str) or covariance not in ("robust", "classical"):
        raise ValueError(f"covariance must be 'robust' or 'classical'; got {covariance!r}.")
    if covariance == "classical":
        refused = {
            "clusters": clusters is not None,
            "class_weight": parameters.get("class_weight") is not None,
            f"the {type(inputs.datafit).__name__} loss": type(inputs.datafit) not in LIKELIHOODS,
        }
        if any(refused.values()):
            raise ValueError(
                "covariance='classical' needs a likelihood of independent rows, and so cannot go "
                f"with {next(name for name in refused if refused[name])}. Use 'robust'."
            )
        return Covariance(True, None)
    name, labels = ("groups", groups) if clusters is None else ("clusters", clusters)
    codes = number_labels(labels, name, len(inputs.y))
    counted = slice(None) if inputs.weight is None else inputs.weight > 0
    if codes is not None and not np.ptp(codes[counted]):
        raise ValueError(f"{name} has one label, but a clustered covariance needs many clusters.")
    return Covariance(False, codes)


def _read_features(features: Any, inputs: Inputs) -> np.ndarray:
    """Return the positions of the coefficients that are asked for."""
    header = inputs.header
    every = np.arange(header.n_features)
    if features is None:
        return every
    given = np.ravel(np.asarray(features, object)).tolist()
    if given and all(isinstance(one, bool | np.bool_) for one in given):
        if len(given) != len(every):
            raise ValueError(f"features is a mask of {len(given)}, but X has {header.width}.")
        given = np.flatnonzero(given).tolist()
    asked: list[int] = []
    for one in given:
        if isinstance(one, Integral) and -len(every) <= int(one) < len(every):
            asked.append(int(one) % len(every))
        elif isinstance(one, str) and len(positions := header.positions(one)):
            asked.extend(positions)
        else:
            raise ValueError(
                f"features has {one!r}, which is neither a name nor a position in X. X has "
                f"{header.width}{', and no names' * (header.names is None)}."
            )
    if not asked:
        raise ValueError("features is empty. Name at least one, or pass None for all.")
    return np.array(list(dict.fromkeys(asked)))


def _is_penalised(grid: Grid | None, options: Options, usable: np.ndarray) -> bool:
    factor = usable if options.penalty_factor is None else options.penalty_factor[usable]
    return bool(factor.any() and (grid is None or grid.alphas.any()))


def _check_debiasable(estimator: Any, is_elastic_net: bool) -> None:
    options = [f"{name}=True" for name in ("relax", "adaptive") if getattr(estimator, name, False)]
    if options or not is_elastic_net:
        raise ValueError(
            "X has too few rows for an unpenalised fit, and debiasing starts from an L1, L2 or "
            f"elastic-net penalty, not from {options[0] if options else 'groups, MCP or SCAD'}. "
            "Use a tuned lasso: the intervals are for the same coefficients."
        )


def _chosen_penalty(estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> Grid:
    given = {name: value for name, value in rows.items() if value is not None}
    tuned = estimator.__sklearn_clone__().fit(X, y, **given)
    if isinstance(tuned, RidgeModel):
        l1_ratio = 0.0
    else:
        l1_ratio = tuned.l1_ratio_ if hasattr(tuned, "l1_ratio_") else tuned._l1_ratio()
    is_summed = isinstance(tuned, RidgeModel | LogisticBase)
    return Grid.per_target(np.float64(tuned.alpha_), np.float64(l1_ratio), is_summed)


def _degrees_of_freedom(found: Estimates, covariance: Covariance, inputs: Inputs) -> float:
    if covariance.clusters is not None:
        counted = slice(None) if inputs.weight is None else inputs.weight > 0
        return len(np.unique(covariance.clusters[counted])) - 1.0
    return float(found.residual_df) if inputs.datafit.is_quadratic or found.alpha else np.inf
