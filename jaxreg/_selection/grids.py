"""Grids of penalties, given as values or as a count."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import Problem
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.sharding import to_host

DEFAULT_ALPHAS, DEFAULT_EPS = 100, 1e-3
# Without an L1 term no alpha zeroes the model, so the grid starts where this l1_ratio's would.
_LEAST_L1_RATIO = 1e-3
# With nothing to fit, any alpha gives the same model.
_NOTHING_TO_FIT = np.finfo(np.float64).resolution
# The best L2 weight against a summed loss is about the columns' total variance, over that of the
# linear predictor in units of the noise. These are the inverses of a faint and of a strong signal.
_L2_RANGE = np.array([30, 3e-3])
# Ridge's grid, in variances against the mean loss: from an almost null to an almost unshrunk model.
_RIDGE_FIRST, _RIDGE_LAST = 10, 1e-4
# Its length, where a spectrum serves all alphas, and where each takes iterations.
_RIDGE_ALPHAS, _ITERATIVE_RIDGE_ALPHAS = 50, 12
# Iterations slow down as alpha falls, so their grid ends at this share of the total variance.
_ITERATIVE_RIDGE_LAST = 0.02
# Columns with less than this share of the median variance are left to an extension of the grid.
_FAINT = 1e-6
# No extension reaches a column with less than this share of the largest variance.
_OUT_OF_REACH = 1e-24


def automatic_alphas(alpha_max: Array, l1_ratios: np.ndarray, eps: float, count: int) -> Array:
    """Return (l1_ratios, count) alphas, from the least that zeroes the model to `eps` times it."""
    alpha_max = np.max(alpha_max)
    if not alpha_max > 0:
        return np.full((len(l1_ratios), count), _NOTHING_TO_FIT)
    smooth = l1_ratios == 0
    first = float(alpha_max) / np.where(smooth, _LEAST_L1_RATIO, l1_ratios)
    # A grid that starts higher must also reach further, or it holds only overshrunk models.
    last = first * eps * np.where(smooth, _LEAST_L1_RATIO, 1)
    return -np.sort(-np.geomspace(first, last, count, axis=1), axis=1)


def is_count(alphas: Any) -> bool:
    """Tell whether `alphas` asks for an automatic grid."""
    return alphas is None or isinstance(alphas, Integral)


def descending_grid(
    alphas: Any, n_alphas: int | None, l1_ratios: np.ndarray, eps: float, per_target: bool = False
) -> tuple[Callable[[Problem], Grid], int]:
    """Read `alphas` as values or a count. Returns a maker of the grid, and its length."""
    if not is_count(alphas):
        values = -np.sort(-np.ravel(np.asarray(alphas, np.float64)))
        return lambda _: Grid.of(values, l1_ratios), len(values)
    if n_alphas is not None and alphas not in (None, DEFAULT_ALPHAS, n_alphas):
        raise ValueError(f"alphas={alphas} and n_alphas={n_alphas} disagree. Pass only alphas.")
    count = int(n_alphas or alphas or DEFAULT_ALPHAS)

    def make_grid(problem: Problem) -> Grid:
        largest = to_host(problem.alpha_max())
        firsts = largest if per_target else [largest]
        grids = [automatic_alphas(first, l1_ratios, eps, count) for first in firsts]
        return Grid(np.stack(grids), l1_ratios[None])

    return make_grid, count


def penalised_variances(problem: Problem) -> np.ndarray:
    """Return those of the columns that some alpha could let into the model, or else 1."""
    variances = to_host(problem.variances()).astype(np.float64)
    return variances[variances > _OUT_OF_REACH * variances.max()] if variances.any() else np.ones(1)


def _total_weight(problem: Problem) -> float:
    return float(to_host(problem.data.weight).sum())


def logistic_grid(problem: Problem, count: int, l1_ratios: np.ndarray) -> Grid:
    """Return a descending grid that all the ratios share, against the summed loss."""
    variances = penalised_variances(problem)
    # A median, unlike a sum, is not carried off by one column in large units.
    smooth = [] if l1_ratios.all() else [_L2_RANGE * len(variances) * np.median(variances)]
    sparse = l1_ratios[l1_ratios > 0]
    largest = to_host(problem.alpha_max()) * _total_weight(problem) if len(sparse) else [0.0]

    def of_target(alpha_max: float) -> np.ndarray:
        ends = [*smooth, *automatic_alphas(alpha_max, sparse, DEFAULT_EPS, 2)]
        return np.tile(np.geomspace(np.max(ends), np.min(ends), count), (len(l1_ratios), 1))

    return Grid(np.stack(list(map(of_target, largest))), l1_ratios[None], summed=True)


def ridge_grid(alphas: Any, iterative: bool) -> tuple[Callable[[Problem], Grid], int]:
    """Read `alphas` as values, or None as a descending grid that depends on X alone."""
    if alphas is not None:
        grid = Grid.of(np.asarray(alphas, np.float64), np.zeros(1), summed=True)
        return lambda _: grid, grid.size
    count = _ITERATIVE_RIDGE_ALPHAS if iterative else _RIDGE_ALPHAS

    def make_grid(problem: Problem) -> Grid:
        variances, total = penalised_variances(problem), _total_weight(problem)
        least = variances[variances > _FAINT * np.median(variances)].min()
        last = _ITERATIVE_RIDGE_LAST * variances.sum() if iterative else _RIDGE_LAST * total * least
        values = np.geomspace(_RIDGE_FIRST * total * variances.sum(), last, count)
        return Grid.of(values, np.zeros(1), summed=True)

    return make_grid, count
