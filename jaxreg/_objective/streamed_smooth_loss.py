"""A smooth loss on an X that is too large to copy, and is standardised a block at a time."""

from typing import Any

from jaxreg._design.memory import require_host_memory
from jaxreg._objective.hessian import LARGEST_HESSIAN, Hessian
from jaxreg._objective.smooth_loss import OnCopiedColumns, SmoothLoss
from jaxreg._runtime.arrays import Array, concatenate
from jaxreg._runtime.room import is_affordable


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
