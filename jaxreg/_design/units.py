"""The means and scales of columns and targets, taken so that they do not cancel."""

from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data, middle, typical_rows
from jaxreg._design.magnitudes import check_squares
from jaxreg._runtime.arrays import (
    Array,
    chunks,
    namespace,
    on_host,
)
from jaxreg._runtime.parallel import CACHED_ENTRIES

# A variance below this many roundings of the second moment is taken for a constant.
_CONSTANT_ROUNDINGS = 64
# A scale below this share of the mean has lost half its digits too.
_FAR = 1e-4


class Units(NamedTuple):
    """Where each fold's training rows are centred, and how far they spread from there."""

    total: Array  # (folds,) the sum of the weights
    x_mean: Array  # (folds, features) of the shifted design; zero without an intercept
    y_mean: Array  # (folds, targets)
    x_scale: Array  # (folds, features)
    y_scale: Array  # (folds, targets)


def spread(mean: Array, second_moment: Array) -> Array:
    """Return standard deviations, exactly zero where only rounding is left."""
    xp = namespace(mean)
    variance = second_moment - mean**2
    limits = xp.finfo(mean.dtype)
    constant = variance <= _CONSTANT_ROUNDINGS * limits.eps * second_moment + limits.tiny
    return xp.sqrt(xp.where(constant, 0, variance))


def is_finite(x_scale: Array, y_scale: Array) -> Array:
    """Tell for each target whether its data were finite, which a trace cannot check beforehand.

    Compiled masks turn NaN into zero, so a column or target that holds one passes for a constant.
    """
    return namespace(x_scale, y_scale).isfinite(y_scale + x_scale.sum(axis=-1, keepdims=True))


def shift_targets(data: Data) -> tuple[Array, Array]:
    """Return y less a typical value, (targets, rows), and that value, (targets,)."""
    shift = middle(data.y[:, typical_rows(data.weight)].T).astype(data.weight.dtype)
    shift = shift * data.fit_intercept
    return data.y - shift[:, None], shift


def variance(data: Data) -> Array:
    """Return each target's variance, the unit of relative gaps. No intercept means no centring."""
    y, _ = shift_targets(data.less_offset())
    share = data.weight / data.weight.sum()
    return spread(y @ share * data.fit_intercept, (y * y) @ share) ** 2


def column_units(data: Data, share: Array) -> tuple[Array, Array]:
    """Return each column's mean and scale under weights (folds, rows) that sum to one."""
    mean, second_moment = data.design.column_moments(share)
    check_squares("X", second_moment, data.design.largest)
    mean = mean * data.fit_intercept
    scale = spread(mean, second_moment)
    if on_host(share):
        # A fold far from the shift has lost its variance to cancellation, so take it in two passes.
        for fold, far in enumerate(scale < _FAR * abs(mean)):
            for part in (
                chunks(int(far.sum()), CACHED_ENTRIES // share.shape[1]) if far.any() else []
            ):
                features = np.flatnonzero(far)[part]
                centred = data.design.rows(features=features) - mean[fold, features]
                scale[fold, features] = spread(share[fold] @ centred, share[fold] @ centred**2)
    return mean, scale


def fold_units(data: Data, train: Array) -> tuple[Array, Array]:
    """Return each column's mean and scale on the training rows of each fold."""
    weight = train * data.weight
    return column_units(data, weight / weight.sum(axis=1, keepdims=True))
