"""Columns whose tails lie far beyond their typical values, as codes for missing values do."""

import numpy as np

from jaxreg._arrays import Array
from jaxreg._problem.design import Data, typical_rows

# A value this many times further from the median than any typical one is in a far tail.
_FAR = 1e3
# A tail matters once it makes the column's scale this many times that of its typical values.
_DOMINANT = 30


def typical_reach(data: Data) -> Array:
    """Return how far each column's typical values lie from its shift, or zero if all are equal."""
    return abs(data.design.sample(typical_rows(data.weight)) - data.design.shift).max(axis=0)


def far_rows(data: Data, scale: Array) -> Array:
    """Mark the rows that lie in a far tail, given each column's scale."""
    reach = typical_reach(data)
    suspects = np.flatnonzero((reach > 0) & (scale > _DOMINANT * reach))
    return (abs(data.design.rows(features=suspects)) > _FAR * reach[suspects]).any(axis=1)
