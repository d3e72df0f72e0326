"""One standardised copy of X, for losses that must return to the rows at every step."""

import numpy as np

from jaxreg._arrays import Array, assign, chunks, divide, namespace, on_host
from jaxreg._problem.design import Data
from jaxreg._problem.moments import spread

_CACHED_ENTRIES = 2**16


def standardise(data: Data) -> tuple[Array, Array, Array]:
    """Return the intercept's column and the standardised ones, and their means and scales."""
    xp, (n_rows, n_features) = namespace(data.weight), data.design.shape
    share = data.weight / data.weight.sum()
    size = max(_CACHED_ENTRIES // n_features, 1) if on_host(share) else n_rows
    blocks = chunks(n_rows, size)
    design, mean, second_moment = xp.empty((n_rows, 1 + n_features), share.dtype), 0, 0
    for rows in blocks:
        block = data.design.rows(rows)
        mean, second_moment = mean + share[rows] @ block, second_moment + share[rows] @ block**2
    mean = mean * data.fit_intercept
    scale = spread(mean, second_moment)
    per_scale = divide(1, scale)
    for rows in blocks:
        design = assign(design, (rows, np.s_[1:]), (data.design.rows(rows) - mean) * per_scale)
    return assign(design, np.s_[:, 0], data.fit_intercept), mean, scale
