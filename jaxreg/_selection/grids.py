"""Automatic grids of alphas."""

import numpy as np

from jaxreg._arrays import Array

# Without an L1 term no alpha zeroes the model, so the grid starts where this l1_ratio's would.
_LEAST_L1_RATIO = 1e-3
# With nothing to fit, any alpha gives the same model.
_NOTHING_TO_FIT = np.finfo(np.float64).resolution


def automatic_alphas(largest_pull: Array, l1_ratios: np.ndarray, eps: float, count: int) -> Array:
    """Return (l1_ratios, count) alphas, from the least that zeroes the model to `eps` times it."""
    if not largest_pull > 0:
        return np.full((len(l1_ratios), count), _NOTHING_TO_FIT)
    smooth = l1_ratios == 0
    first = float(largest_pull) / np.where(smooth, _LEAST_L1_RATIO, l1_ratios)
    # A grid that starts higher must also reach further, or it holds only overshrunk models.
    last = first * eps * np.where(smooth, _LEAST_L1_RATIO, 1)
    return -np.sort(-np.geomspace(first, last, count, axis=1), axis=1)
