"""Columns whose tails lie far beyond their typical values, as codes for missing values do."""

import numpy as np

from jaxreg._design.data import Data, typical_rows
from jaxreg._runtime.arrays import Array

# A value this many times further from the median than any typical one is in a far tail.
_FAR = 1e3
# A tail matters once it makes the column's scale this many times that of its typical values.
_DOMINANT = 30
# A mean this many times further from the median than any typical row is that of a tail.
_FAR_MEAN = 10
# The largest mean square of a standardised column, which may not have been centred.
UNCENTRED_SQUARE = 1.25


def typical_reach(data: Data) -> Array:
    """Return how far each column's typical values lie from its shift, or zero if all are equal."""
    return abs(data.design.sample(typical_rows(data.weight)) - data.design.shift).max(axis=0)


def typical_centre(data: Data, mean: Array, scale: Array) -> Array:
    """Return the mean, or the median for a column whose mean would swamp its typical values."""
    typical = typical_reach(data)
    return mean * ~(
        (typical > 0)
        & (_FAR_MEAN * typical < abs(mean))
        & (mean**2 < (UNCENTRED_SQUARE - 1) * scale**2)
    )


def far_rows(data: Data, scale: Array) -> Array:
    """Mark the rows that lie in a far tail, given each column's scale."""
    reach = typical_reach(data)
    suspects = np.flatnonzero((reach > 0) & (scale > _DOMINANT * reach))
    return (abs(data.design.rows(features=suspects)) > _FAR * reach[suspects]).any(axis=1)
