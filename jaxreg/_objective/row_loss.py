"""One problem's loss on the rows of X themselves, with no Gram matrix or centred copy between."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxreg._design.data import Data
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, chunks, divide, namespace, on_host
from jaxreg._runtime.parallel import stop_if_abandoned
from jaxreg._runtime.streamed import BLOCK_ENTRIES
from jaxreg.datafits._datafit import Derivatives, over_outputs


class RowLoss(NamedTuple):
    """Coefficients are (outputs, columns), in the units of X. The first column is the intercept."""

    data: Data
    y: Array  # (outputs, rows)
    share: Array  # (rows,) weights that sum to one

    def change(self, move: Array) -> Array:
        """Return what a move adds to the linear predictor, (outputs, rows), on the rows in use."""
        change = self.data.design.predict(move[:, 1:], slice(None)) + move[:, :1]
        return namespace(change).where(self.share > 0, change, 0)

    def linear(self, coef: Array) -> Array:
        return self.change(coef) + (0 if self.data.offset is None else self.data.offset)

    def evaluate(self, linear: Array) -> tuple[Array, Array]:
        """Return each row's share of the loss, and of its slope."""
        loss, slope = map(
            namespace(linear).asarray, self.data.datafit.loss_and_slope(self.y, linear)
        )
        return over_outputs(loss) * self.share, slope * self.share

    def derivatives(self, linear: Array) -> Derivatives:
        xp = namespace(linear, self.y)
        found = self.data.datafit.derivatives(self.y, xp.broadcast_to(linear, self.y.shape))
        return jax.tree.map(xp.asarray, found)

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        n_rows, n_features = self.data.design.shape
        size = max(BLOCK_ENTRIES // (n_features * len(self.y) ** 2), 4 * n_features)
        for rows in chunks(n_rows, size if on_host(self.share) else n_rows):
            stop_if_abandoned()
            block = self.data.design.rows(rows)
            xp = namespace(block)
            yield rows, xp.concatenate([xp.ones_like(block[:, :1]), block], axis=1)

    def gradient(self, slope: Array) -> tuple[Array, Array]:
        """Return the gradient, and the size of the terms that cancel in each of its entries."""
        gradient = terms = 0
        for rows, block in self._blocks():
            gradient += slope[:, rows] @ block
            terms += abs(slope[:, rows]) @ abs(block)
        return gradient, terms

    def root(self, own: Array, cross: Array | None) -> Array:
        """Return R, (outputs × columns, at most as many), whose `R @ R.T` is the Hessian."""
        xp, factor = namespace(own), (own**0.5)[None]
        if cross is not None:
            diagonal = np.eye(len(own), dtype=bool)[:, :, None]
            factor = xp.where(diagonal, divide(own, cross**0.5), -(cross**0.5)[:, None] * cross)
        factor = xp.moveaxis(factor * self.share**0.5, -1, 0)[..., None]
        blocks = (
            (factor[rows] * block[:, None, None]).reshape(len(block) * len(own), -1)
            for rows, block in self._blocks()
        )
        return linalg.triangle(blocks).T
