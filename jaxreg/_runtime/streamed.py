"""A host matrix that stays where it is, in its own dtype, and is read a block at a time."""

import mmap
from typing import Any

import numpy as np

from jaxreg._runtime.arrays import chunks

# Entries converted at a time: few enough to stay in cache, enough for products to run at speed.
BLOCK_ENTRIES = 2**20
# The fewest rows in a block. With fewer, a product would mostly read its other factor.
LEAST_ROWS = 16


class Streamed:
    """`stored`, seen as floats of `dtype`. Only the part that is indexed is converted.

    `device` is set if the matrix is too large for the accelerator. The fit then runs on host
    arrays, and sends blocks to that device for its large products.
    """

    ndim = 2

    def __init__(self, stored: np.ndarray, dtype: Any, device: Any = None) -> None:
        self.stored, self.dtype, self.device = stored, np.dtype(dtype), device
        self.shape, self.size = stored.shape, stored.size

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, position: Any) -> np.ndarray:
        return self.stored[position].astype(self.dtype, copy=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.stored, dtype or self.dtype, copy=copy)

    def sendable(self, block: np.ndarray) -> np.ndarray:
        """Return stored entries in a dtype that devices have. Narrow ones travel as they are."""
        narrow = block.itemsize <= 2 and block.dtype.isnative
        return block if narrow else block.astype(self.dtype, copy=False)

    def __matmul__(self, right: np.ndarray) -> np.ndarray:
        blocks = chunks(len(self), max(BLOCK_ENTRIES // self.shape[1], LEAST_ROWS))
        return np.concatenate([self[rows] @ right for rows in blocks])


def is_mapped(array: Any) -> bool:
    """Tell whether an array is a view of a memory-mapped file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def has_slow_passes(X: Any) -> bool:
    """Tell whether each pass over a checked X may read a file, or send X to a device."""
    return exceeds_device(X) or (isinstance(X, Streamed) and is_mapped(X.stored))


def exceeds_device(X: Any) -> bool:
    """Tell whether a checked X is a host array that is too large for the accelerator."""
    return isinstance(X, Streamed) and X.device is not None
