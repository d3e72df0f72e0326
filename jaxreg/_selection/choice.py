"""From the scores of every fold to one candidate."""

import numpy as np

from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Fitted
from jaxreg._runtime.arrays import Array, divide, namespace, select

# Mean scores this close, relative to their size, differ only by rounding and are a tie.
_TIE_ROUNDINGS = 64


def _defined(scores: Array) -> Array:
    """Tell the folds that define some candidate's score, (folds, 1, targets)."""
    return ~namespace(scores).isnan(scores).all(axis=1, keepdims=True)


def mean_over_folds(scores: Array) -> Array:
    """Average (folds, candidates, targets), without the folds that define no candidate's score."""
    xp, defined = namespace(scores), _defined(scores)
    total = xp.where(defined, scores, 0).sum(axis=0)
    mean = divide(total, defined.sum(axis=0).astype(scores.dtype))
    return xp.where(defined.any(axis=0), mean, xp.nan)


@np.errstate(invalid="ignore")  # An infinite score has no spread, and is never the best.
def standard_error(scores: Array) -> Array:
    """Return the sample standard deviation over folds, divided by the root of their number."""
    xp, defined = namespace(scores), _defined(scores)
    count = defined.sum(axis=0).astype(scores.dtype)
    squares = xp.where(defined, scores - mean_over_folds(scores), 0) ** 2
    return xp.sqrt(divide(squares.sum(axis=0), count * (count - 1)))


def choose(mean: Array, grid: Grid, error: Array | None = None) -> Array:
    """Return each column's best candidate. NaN never wins, and ties go to the strongest penalty.

    Given the standard error of each mean, return instead the strongest penalty within one of the
    best, at the best's `l1_ratio`.
    """
    xp = namespace(mean, grid.alphas)
    mean, strength = xp.where(xp.isnan(mean), -xp.inf, mean), grid.alphas.reshape(-1, grid.size).T
    top = mean.max(axis=0)
    top = top - _TIE_ROUNDINGS * np.finfo(np.float64).eps * xp.where(xp.isinf(top), 0, abs(top))
    best = xp.where(mean >= top, strength, -1).argmax(axis=0)
    if error is None:
        return best
    n_alphas = grid.alphas.shape[2]
    same_ratio = np.arange(len(mean))[:, None] // n_alphas == best // n_alphas
    near = mean >= top - xp.nan_to_num(xp.take_along_axis(error, best[None], axis=0))
    return xp.where(near & same_ratio, strength, -1).argmax(axis=0)


def average_of_winners(models: Fitted, scores: Array, grid: Grid) -> tuple[Array, Fitted]:
    """Return each fold's best of (folds, candidates), and the mean of those candidates' models."""
    best = choose(scores.T, grid)
    winners = select(models, (np.arange(len(best)), best))
    return best, Fitted(*(np.mean(array, axis=0) for array in winners))
