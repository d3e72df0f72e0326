"""A smooth loss on an X that is too large to copy, and is standardised a block at a time."""

from typing import Any

import numpy as np

from jaxreg._design.data import Design
from jaxreg._design.dense import DenseDesign
from jaxreg._design.memory import is_affordable, require_host_memory
from jaxreg._objective.smooth_loss import LARGEST_HESSIAN, Hessian, OnCopiedColumns, SmoothLoss
from jaxreg._runtime.arrays import Array, concatenate
from jaxreg._runtime.parallel import PASS, parallel_map, sum_of


def is_too_large_to_copy(design: Design) -> bool:
    return design.is_streamed and not is_affordable(design.copy_bytes)


class Standardised:
    """Some of the columns of `standardise`, of which only the rows that are asked for exist."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`

    def __init__(self, design: DenseDesign, features: Array, mean: Array, per_scale: Array) -> None:
        """A column is `(design[:, feature] - mean) * per_scale`. Feature -1 is all zeros."""
        self.design, self.features, self.mean, self.per_scale = design, features, mean, per_scale
        self.shape = design.shape[0], len(features)
        self.size = design.shape[0] * len(features)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        block = self.design.X.stored[rows].take(self.features, axis=1)
        block = np.subtract(block, self.design.shift[self.features], dtype=self.mean.dtype)
        block[:, self.features < 0] = 0
        block -= self.mean
        block *= self.per_scale
        return block

    def blocks(self, rows: slice = slice(None)) -> list[Any]:
        return self.design.row_blocks(rows)

    def combine_rows(self, weights: Array, rows: slice = slice(None)) -> Array:
        """Return `weights @ self[rows]`."""

        def product(block: slice) -> Array:
            return weights[:, block.start - first : block.stop - first] @ self[block]

        first, flops = rows.start or 0, 2 * weights.size * self.shape[1]
        return sum_of(product, self.blocks(rows), flops + PASS * weights.shape[1] * self.shape[1])

    __rmatmul__ = combine_rows

    def take(self, columns: Array) -> Standardised:
        parts = self.features, self.mean, self.per_scale
        return Standardised(self.design, *(part[columns] for part in parts))

    def dense(self) -> Array:
        return concatenate(list(parallel_map(self.__getitem__, self.blocks(), PASS * self.size)))


class StreamedSmoothLoss(SmoothLoss):
    """Its design is `Standardised`. A working set that is small enough is copied."""

    __slots__ = ()

    def restrict(self, index: Array | None) -> SmoothLoss:
        if index is None:
            return self
        design = self.design.take(index[0])
        if not is_affordable(design.size * self.share.itemsize):
            return self._replace(design=design)
        return OnCopiedColumns(*self._replace(design=design.dense()))

    def dense_columns(self, columns: Array) -> Array:
        return self.design.take(columns).dense().T

    def _predict(self, coef: Array, rows: slice) -> Array:
        parts = [coef @ self.design[block].T for block in self.design.blocks(rows)]
        return concatenate(parts, axis=1)

    def _hessian(self, *arrays: Any) -> Hessian:
        if self.design.shape[1] > min(len(self.design), LARGEST_HESSIAN):
            # Such a Hessian is kept as its weighted columns, made from a copy of them.
            copy_bytes = self.design.size * self.share.itemsize
            require_host_memory(2 * copy_bytes, self.design.design.shape)
        return super()._hessian(*arrays)

    def _row_blocks(self, size: int) -> list[slice]:
        return self.design.blocks()
