"""Estimates that a penalty has not biased, with their standard errors.

Each is ``coef_j − z·slope / (u·H x_j)``, with the sandwich variance of ``u·slope / (u·H x_j)``.
Here z is what the other columns leave of column j, and u is what the fit leaves of z. Without a
penalty both are the exact residual, and this is the usual covariance. With one, z comes from a
nodewise lasso, and u corrects for the degrees of freedom that the fit has spent.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from jaxreg._design.data import Data, make_design
from jaxreg._design.memory import ADVICE, require_memory
from jaxreg._design.scales import deviations
from jaxreg._problems.grid import Grid
from jaxreg._problems.nodewise import Nodewise
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import fit_all_rows
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import Array, chunks, divide
from jaxreg._runtime.parallel import parallel_map
from jaxreg._runtime.progress import advance, expect
from jaxreg._selection.inference.information import Information
from jaxreg._selection.inference.scores import scores_at

# With this many rows for each coefficient, or events under a link, a fit needs no penalty.
_ROWS_EACH, _EVENTS_EACH = 2, 20
# Under a link, a penalised fit needs this many events for each degree of freedom that it spends.
# With fewer it nearly separates them, and its errors are far too small.
_EVENTS_PER_DF = 4
# The step by which an alpha that is too weak is raised.
_STRONGER = 2
# The share of its penalty that a clear effect keeps, so that an optimum still exists, and how many
# effects are examined.
_RELEASED, _MOST_RELEASED = 0.01, 32
# At an optimum a Newton step moves no prediction. Where none exists, it moves some by about one.
_RUNAWAY = 0.1
# A robust variance that rests on fewer rows than this is too noisy, and usually too small.
FEW_ROWS = 10
# The least share of a cluster's noise that its residuals are taken to hold.
_LEAST_LEFT = 0.1
# A feature with less than this share of its information left is reproduced by those in use.
_SPANNED = 1e-9
# Features in a chunk, and float64 vectors that each holds, as long as a row or a column of X.
_CHUNK, _VECTORS = 256, 12


class Covariance(NamedTuple):
    classical: bool
    clusters: np.ndarray | None  # (rows,) codes from zero
    # Whether to correct a robust variance that rests on few rows, or on clusters that the fit has
    # bent towards. The usual formulas of unpenalised models do not.
    corrected: bool = False


class Estimates(NamedTuple):
    coef: Array  # (features asked for,)
    std_error: Array  # infinite for a coefficient that the data do not identify
    on_few_rows: Array  # whether a robust error rests on too few rows to be trusted
    residual_df: float
    alpha: float  # of the fit that was debiased, or zero
    unmet_gap: float


class Fit(NamedTuple):
    coef: Array  # (all features,)
    information: Information
    alpha: float
    unmet_gap: float


def usable_features(data: Data, options: Options) -> np.ndarray:
    """Mark the features that an infinite penalty factor has not taken out of the model."""
    factor = options.penalty_factor
    return np.ones(data.design.shape[1], bool) if factor is None else np.isfinite(factor)


def _n_informative(data: Data) -> int:
    """Count the rows of the rarer class, or those with an event or a count, or else all rows."""
    y = data.y[0, data.weight > 0]
    if data.datafit.classifies:
        return int(min(np.count_nonzero(y > 0), np.count_nonzero(y < 1)))
    return int(np.count_nonzero(y)) if _may_run_away(data) else len(y)


def _may_run_away(data: Data) -> bool:
    return data.datafit.saturates or data.datafit.couples_rows


def needs_penalty(data: Data, options: Options) -> bool:
    """Tell whether there are too many features for the unpenalised fit to be trusted."""
    each = _ROWS_EACH if data.datafit.is_quadratic else _EVENTS_EACH
    return _n_informative(data) < each * (usable_features(data, options).sum() + 1)


def _fit(data: Data, options: Options, grid: Grid, covariance: Covariance) -> Fit:
    path = fit_all_rows(PathProblem, data, options, lambda _: grid)[0].take(0)
    coef, usable = path.dense(data.design.shape[1])[0], usable_features(data, options)
    linear = data.design.predict(coef[None], slice(None))[0] + path.level[0]
    scores = scores_at(
        data, linear + (0 if data.offset is None else data.offset), covariance.classical
    )
    alpha, l1_ratio = grid.alphas.item(), grid.l1_ratios.item()
    ridge = np.full(len(coef), alpha * (1 - l1_ratio) * (1 if grid.summed else data.weight.sum()))
    if options.standardize:
        ridge *= deviations(data, np.ones((1, len(linear))))[0] ** 2
    if options.penalty_factor is not None:
        ridge[usable] *= options.penalty_factor[usable]
    support = np.flatnonzero(coef if alpha * l1_ratio else usable)
    information = Information(data, scores, support, ridge[support])
    return Fit(coef, information, alpha, float(path.unmet_gap()))


def _restrained_fit(data: Data, options: Options, grid: Grid, covariance: Covariance) -> Fit:
    """Raise alpha until the fit leaves most of the noise in its residuals."""
    each = _ROWS_EACH if data.datafit.is_quadratic else _EVENTS_PER_DF
    fit, most = _fit(data, options, grid, covariance), _n_informative(data) / each
    # No alpha restrains the intercept, or a feature with a penalty factor of zero.
    n_free = 1 + (0 if options.penalty_factor is None else np.sum(options.penalty_factor == 0))
    while fit.information.n_fitted > n_free + most:
        grid = grid._replace(alphas=_STRONGER * grid.alphas)
        fit = _fit(data, options, grid, covariance)
    return fit


def unpenalised(
    data: Data, options: Options, features: np.ndarray, covariance: Covariance
) -> Estimates | None:
    """Return the estimates of the fit without a penalty, or None if it has no optimum."""
    n_rows, n_features = np.count_nonzero(data.weight), usable_features(data, options).sum()
    if n_features >= n_rows:
        raise ValueError(
            f"Without a penalty, {n_features} features on {n_rows} rows leave no degrees of "
            "freedom to estimate the noise. Use a tuned lasso, such as LassoCV."
        )
    options = options._replace(relax=False, adaptive=False, standardize=False)
    fit = _fit(data, options, Grid.per_target(np.zeros(1), np.zeros(1)), covariance)
    information, scores = fit.information, fit.information.scores
    if _may_run_away(data):
        gradient = information.combine_rows((scores.weight * scores.slope)[None])
        step = information.predict(information.solve(gradient))[0, data.weight > 0]
        if fit.unmet_gap == np.inf or abs(step).max() > _RUNAWAY:
            return None

    def exact(features: np.ndarray) -> tuple[Array, Array, Array]:
        residuals = information.predict(information.inverse(features))
        return residuals, residuals, np.ones(len(features))

    return _estimates(fit, exact, features, covariance, options)


def debiased(
    data: Data,
    options: Options,
    grid: Grid,
    features: np.ndarray,
    covariance: Covariance,
    strata: np.ndarray | None,
) -> Estimates:
    """Return the estimates that one corrected step takes an elastic net to."""
    fit = _restrained_fit(data, options, grid, covariance)
    if not data.datafit.is_quadratic and len(clear := _clear(fit, options, covariance, strata)):
        # The step is linear, so under a link it cannot undo the shrinkage of a strong effect.
        factor = (
            np.ones(len(fit.coef)) if options.penalty_factor is None else options.penalty_factor
        )
        factor = np.where(np.isin(range(len(factor)), clear), _RELEASED * factor, factor)
        grid = grid._replace(alphas=np.full_like(grid.alphas, fit.alpha))
        fit = _restrained_fit(data, options._replace(penalty_factor=factor), grid, covariance)
    return _stepped(fit, options, features, covariance, strata)


def _clear(
    fit: Fit, options: Options, covariance: Covariance, strata: np.ndarray | None
) -> np.ndarray:
    """Return those of the largest effects that chance would give to none of the features."""
    data = fit.information.data
    size = abs(fit.coef) * deviations(data, np.ones((1, len(data.weight))))[0]
    largest = np.argsort(-size)[: min(_MOST_RELEASED, np.count_nonzero(size))]
    if not len(largest):
        return largest
    found = _stepped(fit, options, largest, covariance, strata)
    chance = np.sqrt(2 * np.log(usable_features(data, options).sum() + 1))
    return largest[abs(found.coef) > chance * found.std_error]


def _stepped(
    fit: Fit,
    options: Options,
    features: np.ndarray,
    covariance: Covariance,
    strata: np.ndarray | None,
) -> Estimates:
    information, scores, data = fit.information, fit.information.scores, fit.information.data
    weighted = _within(data._replace(weight=data.weight * scores.curvature), strata)
    nodewise = Nodewise(weighted, usable_features(data, options), options.settings.working_dtype)

    def approximate(features: np.ndarray) -> tuple[Array, Array, Array]:
        residuals = nodewise.residuals(features)
        unexplained = information.unexplained(residuals, features)
        bent = scores.bend(data.design.rows(features=features).T)
        left = np.vecdot(unexplained, bent)
        return residuals, unexplained, left * (left > _SPANNED * np.vecdot(residuals, bent))

    return _estimates(fit, approximate, features, covariance, options)


def _within(data: Data, strata: np.ndarray | None) -> Data:
    """Centre the columns in each stratum, since a Cox model learns nothing from their means."""
    if strata is None:
        return data
    require_memory(3 * 8 * math.prod(data.design.shape), data, ADVICE)
    X, members = data.design.rows(), _membership(strata)
    X -= divide((members * data.weight) @ X, (members @ data.weight)[:, None])[strata]
    return data._replace(design=make_design(X, data.weight, fit_intercept=False))


def _membership(codes: np.ndarray) -> csr_array:
    """Return the indicators of each code's rows, (codes, rows)."""
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


class _Sandwich:
    """The variance of the slope along a direction."""

    def __init__(self, information: Information, covariance: Covariance) -> None:
        scores, n_fitted = information.scores, information.n_fitted
        self.scores, self.classical = scores, covariance.classical
        self.members: Any = None
        self.basis = None  # (rows, fitted) orthonormal under the Hessian
        n_rows = int(np.count_nonzero(scores.weight))
        self.residual_df = n_rows - n_fitted
        if self.residual_df < 0.5:
            raise ValueError(
                f"The fit spends {n_fitted:.0f} degrees of freedom on {n_rows} rows, which leaves "
                "none to estimate the noise. Leave fewer features without a penalty."
            )
        self.inflation = n_rows / self.residual_df
        if covariance.clusters is not None:
            self.members = _membership(covariance.clusters)
            n_clusters = np.count_nonzero(self.members @ scores.weight)
            self.inflation = n_clusters / (n_clusters - 1) * (n_rows - 1) / self.residual_df
            if covariance.corrected:
                require_memory(16 * n_rows * len(information.root.T), information.data, ADVICE)
                self.basis = np.ascontiguousarray(information.predict(information.root.T).T)

    def _inflation(self, directions: Array) -> Array | float:
        """Make up for the share of each cluster's part of a direction that the fit takes.

        The power is the jackknife's, since noise that a cluster shares is the most easily fitted.
        """
        if self.basis is None:
            return self.inflation
        bent = directions * (self.scores.weight * self.scores.curvature)
        taken = np.array([(((self.members * one) @ self.basis) ** 2).sum() for one in bent])
        left = 1 - divide(taken, np.vecdot(bent, directions))
        return np.maximum(np.maximum(left, _LEAST_LEFT) ** -2, self.inflation)

    def __call__(self, directions: Array) -> tuple[Array, Array]:
        """Also returns a variance that pools all rows, where too few carry the robust one."""
        scores = self.scores
        shares = directions**2 * (scores.weight * scores.curvature)
        information = np.vecdot(directions, scores.bend(directions))
        if self.classical:
            dispersion = scores.pearson() / self.residual_df if scores.loss.has_dispersion else 1
            return information * dispersion, 0 * information
        terms = scores.terms(directions)
        terms = terms if self.members is None else terms @ self.members.T
        shares = divide(shares, shares.sum(axis=1, keepdims=True))
        pooled = information * scores.pooled() / self.residual_df
        is_thin = np.vecdot(shares, shares) * FEW_ROWS > 1
        return np.vecdot(terms, terms) * self._inflation(directions), pooled * is_thin


def _estimates(
    fit: Fit,
    residuals_of: Callable[[np.ndarray], tuple[Array, Array, Array]],
    features: np.ndarray,
    covariance: Covariance,
    options: Options,
) -> Estimates:
    """`residuals_of` returns z, u and ``u·H x_j`` for some features."""
    information, scores = fit.information, fit.information.scores
    sandwich = _Sandwich(information, covariance)
    if scores.loss.couples_rows and not fit.alpha:  # The estimator of Lin and Wei has no factor.
        sandwich.inflation = 1.0
    unidentified = information.support[~information.is_identified]

    def of_chunk(part: slice) -> tuple[Array, Array, Array]:
        own = features[part]
        residuals, unexplained, curvature = residuals_of(own)
        curvature = curvature * ~np.isin(own, unidentified)
        step = divide(residuals @ (scores.weight * scores.slope), curvature)
        variance, pooled = sandwich(unexplained)
        variance = np.maximum(variance, pooled) if covariance.corrected else variance
        if fit.alpha and not (covariance.classical or scores.loss.is_quadratic):
            least = scores.least_variance(unexplained, sandwich.residual_df)
            variance = np.maximum(variance, least)
        spread = np.sqrt(variance + scores.rounding(unexplained))
        std_error = np.where(curvature > 0, divide(spread, curvature), np.inf)
        advance(len(own))
        return fit.coef[own] - step, std_error, (variance < pooled) & (curvature > 0)

    vector_bytes = 8 * max(information.data.design.shape)
    size = min(_CHUNK, options.settings.chunk_bytes // (4 * _VECTORS * vector_bytes))
    expect(len(features))
    found = parallel_map(of_chunk, chunks(len(features), size), math.inf)
    coef, std_error, on_few_rows = map(np.concatenate, zip(*found, strict=True))
    return Estimates(coef, std_error, on_few_rows, sandwich.residual_df, fit.alpha, fit.unmet_gap)
