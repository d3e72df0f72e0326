"""The design matrix of an X that is read in blocks, and of which no copy is ever held."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._design.dense import ALL, DenseDesign, Rows, weighted_moments
from jaxreg._design.standardised import Standardised
from jaxreg._runtime.arrays import Array, chunks
from jaxreg._runtime.room import is_affordable
from jaxreg._runtime.streamed import BLOCK_ENTRIES

# Products gain no speed from blocks thicker than this, which only take more memory.
_THICKEST = 2048
# A block for an accelerator is this many times larger, to repay the cost of sending it.
_DEVICE_BLOCKS = 16


@functools.partial(jax.jit, static_argnums=0)
def _on_device(product: Callable[..., Any], stored: Array, shift: Array, *others: Any) -> Any:
    return product(stored.astype(shift.dtype) - shift, *others)


class UncopiedDesign(DenseDesign):
    """A design that keeps no transposed copy of X on the host, and reads X for its columns."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`
    needs_copy = False

    def column_moments(self, share: Array) -> tuple[Array, Array]:
        return self._sum_over_rows(weighted_moments, share)

    @property
    def columns(self) -> StreamedColumns:
        return StreamedColumns(self)

    def __rmatmul__(self, weights: Array) -> Array:
        return self.combine_rows(weights)


class StreamedDesign(UncopiedDesign):
    """The matrix `X - shift` for a `Streamed` X. Every product is one pass over its blocks."""

    dense_entries: float = 4 * BLOCK_ENTRIES
    is_streamed = True

    def standardised(self, mean: Array, per_scale: Array, first: bool) -> Any:
        if is_affordable(self.copy_bytes):
            return super().standardised(mean, per_scale, first)
        return Standardised.of(self, mean, per_scale, first)

    def _stored(self, rows: Rows, features: Rows) -> np.ndarray:
        if isinstance(rows, slice) or isinstance(features, slice):
            return self.X.stored[rows, features]
        return self.X.stored[np.ix_(rows, features)]

    def rows(self, rows: Rows = ALL, features: Rows = ALL) -> Array:
        return np.subtract(
            self._stored(rows, features), self.shift[features], dtype=self.shift.dtype
        )

    def largest(self, features: Rows) -> Array:
        blocks = chunks(self.shape[0], BLOCK_ENTRIES // len(self.shift[features]))
        sizes = (abs(self.rows(rows, features)).max(axis=0) for rows in blocks)
        return functools.reduce(np.maximum, sizes)

    def _apply(self, product: Callable[..., Any], rows: Rows, features: Rows, *others: Any) -> Any:
        # A few chosen columns are multiplied before a program for their number would compile.
        if self.X.device is None or not isinstance(features, slice):
            return super()._apply(product, rows, features, *others)
        stored = self.X.sendable(self._stored(rows, features))
        sent = jax.device_put((stored, self.shift[features], *others), self.X.device)
        return jax.tree.map(np.array, jax.device_get(_on_device(product, *sent)))

    def _block_side(self, other_side: int, least: int) -> int:
        entries = BLOCK_ENTRIES * (1 if self.X.device is None else _DEVICE_BLOCKS)
        return max(entries // other_side, min(least, _THICKEST))


class StreamedColumns:
    """A design's transpose, (features, rows), as far as working sets and gradients need it."""

    def __init__(self, design: UncopiedDesign) -> None:
        self.T, self.shape = design, design.shape[::-1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, features: Rows) -> np.ndarray:
        return np.ascontiguousarray(self.T.rows(features=features).T)

    def take(self, features: np.ndarray, axis: int, **_: Any) -> np.ndarray:
        """Serve `np.take(self, features, axis=0)`."""
        assert axis == 0
        return self[features]
