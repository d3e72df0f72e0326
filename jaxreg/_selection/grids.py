"""Grids of penalties, given as values or as a count."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import Problem
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.sharding import to_host

DEFAULT_ALPHAS = 100
# Without an L1 term no alpha zeroes the model, so the grid starts where this l1_ratio's would.
_LEAST_L1_RATIO = 1e-3
# With nothing to fit, any alpha gives the same model.
_NOTHING_TO_FIT = np.finfo(np.float64).resolution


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


def logistic_grid(given: Any, inverse: bool) -> np.ndarray:
    """Read alphas, or if `inverse` Cs, as values or as a count over scikit-learn's range."""
    if is_count(given):
        return np.logspace(-4, 4, given) if inverse else np.logspace(4, -4, given)
    return np.array(given, np.float64, ndmin=1)
