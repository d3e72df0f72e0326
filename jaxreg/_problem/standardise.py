"""One standardised copy of X, for losses that must return to the rows at every step."""

import numpy as np

from jaxreg._arrays import Array, assign, chunks, divide, namespace, on_host
from jaxreg._parallel import CACHED_ENTRIES, PASS, parallel_map, sum_of
from jaxreg._problem.design import Data
from jaxreg._problem.moments import spread


def standardise(data: Data) -> tuple[Array, Array, Array]:
    """Return the intercept's column and the standardised ones, and their means and scales."""
    xp, (n_rows, n_features) = namespace(data.weight), data.design.shape
    share = data.weight / data.weight.sum()
    blocks = chunks(n_rows, max(CACHED_ENTRIES // n_features, 16) if on_host(share) else n_rows)
    flops = 4 * PASS * n_rows * n_features

    def moments(rows: slice) -> tuple[Array, Array]:
        block = data.design.rows(rows)
        return share[rows] @ block, share[rows] @ block**2

    mean, second_moment = sum_of(moments, blocks, flops)
    mean = mean * data.fit_intercept
    scale = spread(mean, second_moment)
    per_scale = divide(1, scale)
    design = xp.empty((n_rows, 1 + n_features), share.dtype)

    def fill(rows: slice) -> Array:
        block = data.design.rows(rows)
        block -= mean
        block *= per_scale
        return assign(design, (rows, np.s_[1:]), block)

    *_, design = parallel_map(fill, blocks, flops)
    return assign(design, np.s_[:, 0], data.fit_intercept), mean, scale
