"""Each kind of loss on standardised columns, for each kind of design."""

from typing import Any

from jaxreg._design.centred import Centred
from jaxreg._design.data import Data
from jaxreg._design.dense import DenseDesign
from jaxreg._design.device_sparse import DeviceCentred, DeviceSparseDesign
from jaxreg._design.magnitudes import check_squares
from jaxreg._design.moments import FoldSums
from jaxreg._design.sparse import SparseDesign
from jaxreg._design.standardised import ResidentStandardised, Standardised
from jaxreg._design.tails import typical_centre
from jaxreg._design.units import Units, column_units, shift_targets, spread
from jaxreg._objective.device_sparse_losses import DeviceRowsLoss, DeviceSmoothLoss
from jaxreg._objective.resident_smooth_loss import ResidentSmoothLoss
from jaxreg._objective.smooth_loss import SmoothLoss
from jaxreg._objective.sparse_smooth_loss import SparseSmoothLoss
from jaxreg._objective.sparse_squared_loss import SparseRowsLoss
from jaxreg._objective.squared_loss import GramLoss, RowsLoss, SquaredLoss
from jaxreg._objective.streamed_smooth_loss import StreamedSmoothLoss
from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg.datafits import Datafit

# A sparse column whose mean is below this many standard deviations is left uncentred. Centring
# would gain little, and would make it the intercept's copy in a fold that has none of its entries.
_SMALL_MEAN = 0.03

_ROWS_LOSSES: dict[type, Any] = {SparseDesign: SparseRowsLoss, DeviceSparseDesign: DeviceRowsLoss}
_SMOOTH_LOSSES = {
    Centred: SparseSmoothLoss,
    DeviceCentred: DeviceSmoothLoss,
    ResidentStandardised: ResidentSmoothLoss,
    Standardised: StreamedSmoothLoss,
}


def gram_loss(sums: FoldSums) -> tuple[GramLoss, Units]:
    """Standardise the second moments of each fold."""
    units, gram, xy = sums.training_moments(standardised=True)
    return GramLoss(gram, xy, (units.y_scale > 0).astype(xy.dtype)), units


def rows_loss(data: Data, train: Array) -> tuple[SquaredLoss, Units]:
    """Standardise X and y for each fold, without a copy of X for each."""
    xp = namespace(data.y)
    weight = train * data.weight
    total = weight.sum(axis=1)
    share = weight / total[:, None]
    x_mean, x_scale = column_units(data, share)
    y, y_shift = shift_targets(data)
    y_mean = share @ y.T * data.fit_intercept
    y_scale = spread(y_mean, share @ (y * y).T)
    root = xp.sqrt(share)
    y = divide(y - y_mean[:, :, None], y_scale[:, :, None]) * root[:, None, :]
    kind = _ROWS_LOSSES.get(type(data.design), RowsLoss)
    loss = kind(data.design.columns, x_mean, divide(1, x_scale), root, y)
    return loss, Units(total, x_mean, y_mean + y_shift, x_scale, y_scale)


def standardise(data: Data) -> tuple[Array, Array, Array]:
    """Return the intercept's column and the standardised ones, and their means and scales."""
    design, share = data.design, data.weight / data.weight.sum()
    if isinstance(design, DenseDesign):
        mean, second_moment = design.moments_by_rows(share)
        check_squares("X", second_moment, design.largest)
        mean = mean * data.fit_intercept
        scale = spread(mean, second_moment)
        mean = typical_centre(data, mean, scale)
    else:
        (mean,), (scale,) = column_units(data, share[None])
        mean = typical_centre(data, mean, scale)
        mean = mean * (abs(mean) > _SMALL_MEAN * scale)
    return design.standardised(mean, divide(1, scale), data.fit_intercept), mean, scale


def smooth_loss(
    datafit: Datafit, design: Array, y: Array, share: Array, offset: Array
) -> SmoothLoss:
    """Return the loss on a design from `standardise`."""
    return _SMOOTH_LOSSES.get(type(design), SmoothLoss)(datafit, design, y, share, offset)
