"""X standardised once, for losses that must return to the rows at every step."""

import numpy as np

from jaxreg._design.centred import Centred, csr, rescaled
from jaxreg._design.data import Data
from jaxreg._design.dense import weighted_moments
from jaxreg._design.magnitudes import check_squares
from jaxreg._design.sparse import SparseDesign
from jaxreg._design.tails import typical_centre
from jaxreg._design.units import column_units, spread
from jaxreg._objective.resident_smooth_loss import ResidentSmoothLoss
from jaxreg._objective.smooth_loss import SmoothLoss
from jaxreg._objective.sparse_smooth_loss import SparseSmoothLoss
from jaxreg._objective.streamed_smooth_loss import (
    Standardised,
    StreamedSmoothLoss,
    is_too_large_to_copy,
)
from jaxreg._runtime.arrays import Array, assign, chunks, divide, namespace, on_host
from jaxreg._runtime.parallel import CACHED_ENTRIES, PASS, parallel_map, sum_of
from jaxreg._runtime.resident import Resident, compiled_stage
from jaxreg.datafits import Datafit

# A sparse column whose mean is below this many standard deviations is left uncentred. Centring
# would gain little, and would make it the intercept's copy in a fold that has none of its entries.
_SMALL_MEAN = 0.03


def smooth_loss(
    datafit: Datafit, design: Array, y: Array, share: Array, offset: Array
) -> SmoothLoss:
    """Return the loss on a design from `standardise`."""
    kinds = {
        Centred: SparseSmoothLoss,
        Resident: ResidentSmoothLoss,
        Standardised: StreamedSmoothLoss,
    }
    kind = kinds.get(type(design), SmoothLoss)
    return kind(datafit, design, y, share, offset)


def _whole(X: Array, shift: Array, mean: Array, per_scale: Array, first: Array | bool) -> Array:
    columns = (X - shift - mean) * per_scale
    return namespace(X).pad(columns, ((0, 0), (1, 0)), constant_values=first)


def standardise(data: Data) -> tuple[Array, Array, Array]:
    """Return the intercept's column and the standardised ones, and their means and scales."""
    xp, (n_rows, n_features) = namespace(data.weight), data.design.shape
    share = data.weight / data.weight.sum()
    if isinstance(data.design, SparseDesign):
        return _standardise_sparse(data, share)
    blocks = chunks(n_rows, max(CACHED_ENTRIES // n_features, 16) if on_host(share) else n_rows)
    flops = 4 * PASS * n_rows * n_features

    def moments(rows: slice) -> tuple[Array, Array]:
        return weighted_moments(data.design.rows(rows), share[rows])

    if resident := isinstance(data.design.X, Resident):
        (mean,), (second_moment,) = data.design.column_moments(share[None])
    else:
        mean, second_moment = sum_of(moments, blocks, flops)
    check_squares("X", second_moment, data.design.largest)
    mean = mean * data.fit_intercept
    scale = spread(mean, second_moment)
    mean = typical_centre(data, mean, scale)
    per_scale = divide(1, scale)
    whole = data.design.X, data.design.shift, mean, per_scale, data.fit_intercept
    if resident:
        return Resident(compiled_stage(_whole, *whole)), mean, scale
    if is_too_large_to_copy(data.design):
        parts = np.r_[-1, mean], np.r_[data.fit_intercept, per_scale]
        return Standardised(data.design, np.arange(-1, n_features), *parts), mean, scale
    if not on_host(share):  # An empty array to fill would lie whole on each device.
        return _whole(*whole), mean, scale
    design = xp.empty((n_rows, 1 + n_features), share.dtype)

    def fill(rows: slice) -> Array:
        block = data.design.rows(rows)
        block -= mean
        block *= per_scale
        return assign(design, (rows, np.s_[1:]), block)

    *_, design = parallel_map(fill, blocks, flops)
    return assign(design, np.s_[:, 0], data.fit_intercept), mean, scale


def _standardise_sparse(data: Data, share: Array) -> tuple[Centred, Array, Array]:
    (mean,), (scale,) = column_units(data, share[None])
    mean = typical_centre(data, mean, scale)
    mean, per_scale = mean * (abs(mean) > _SMALL_MEAN * scale), divide(1, scale)
    columns = rescaled(data.design.columns, per_scale, None)
    # The intercept's column is an empty one, less a mean of -1.
    columns = csr(columns.data, columns.indices, np.insert(columns.indptr, 0, 0), len(share))
    means = np.insert(mean * per_scale, 0, -float(data.fit_intercept))
    return Centred(columns, means, np.ones_like(share)), mean, scale
