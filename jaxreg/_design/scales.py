"""The unit in which the penalty measures each coefficient."""

import numpy as np

from jaxreg._design.data import Data, make_design
from jaxreg._design.magnitudes import check_squares
from jaxreg._design.units import fold_units
from jaxreg._runtime.arrays import Array, is_traced, namespace


def deviations(data: Data, train: Array, known: Array | None = None) -> Array:
    """Return each column's standard deviation on each fold's training rows, or 1 if it has none.

    `known` holds the columns' scales, (folds, features), if they are at hand. Without an intercept
    they are not taken around the mean, and so will not do.
    """
    if known is None or not data.fit_intercept:
        if not data.fit_intercept:
            design = make_design(data.design.X, data.weight, fit_intercept=True)
            data = data._replace(design=design, fit_intercept=True)
        _, known = fold_units(data, train)
    check_squares("X", known**2, data.design.largest, each=True)
    return namespace(known).where(known > 0, known, 1)


def check_unpenalised(data: Data, alphas: Array, factor: Array | None) -> None:
    """Refuse a column too small to square, unless a penalty would keep it out of the model."""
    if is_traced(alphas, factor, data.weight, data.design.X):
        return
    least = np.min(np.asarray(alphas)) * (
        1 if factor is None else np.minimum(np.asarray(factor), 1)
    )
    if (free := least < np.finfo(data.weight.dtype).tiny ** 0.5).any():
        _, scale = fold_units(data, np.ones((1, len(data.weight)), np.uint8))
        check_squares(
            "X", np.where(free, np.asarray(scale) ** 2, 1), data.design.largest, each=True
        )


def penalty_scale(
    data: Data, train: Array, x_scale: Array, standardize: bool, stretch: Array | None = None
) -> Array:
    """Return the columns' scales in each fold, (folds, features), as the penalty sees them.

    `x_scale` is each fold's, or (features,) for all. `stretch` is the adaptive lasso's.
    """
    scale = namespace(x_scale).broadcast_to(x_scale, (len(train), x_scale.shape[-1]))
    if standardize:
        return scale / deviations(data, train, x_scale if x_scale.ndim > 1 else None)
    return scale if stretch is None else scale * stretch[: len(train)]
