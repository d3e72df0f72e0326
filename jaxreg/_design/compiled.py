"""The design matrix of an X that XLA multiplies on one CPU device, as it does under a trace."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._design.dense import DenseDesign, Rows
from jaxreg._runtime.arrays import Array, chunks
from jaxreg._runtime.parallel import add_into

# The entries in a block, which stays in cache, and its fewest rows, which repay adding it up.
_BLOCK_ENTRIES, _LEAST_ROWS = 2**19, 1024
# With fewer blocks, a loop takes longer to compile than it will save.
_LEAST_BLOCKS = 4
# XLA has no symmetric product, so the upper triangle is covered by a few panels of about this many
# columns or more. Further panels would save flops, but cost as much in copies.
_PANEL_COLUMNS, _MOST_PANELS = 192, 3


def _block_rows(n_features: int) -> int:
    return max(_BLOCK_ENTRIES // n_features, _LEAST_ROWS)


def _in_blocks(array: Array, n_blocks: int, padding: str = "constant") -> Array:
    """Turn (..., rows) into (blocks, ..., rows in a block)."""
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % n_blocks)]
    padded = jnp.pad(array, widths, padding)
    return jnp.moveaxis(padded.reshape(*array.shape[:-1], n_blocks, -1), -2, 0)


def _upper_panels(block: Array) -> list[Array]:
    """Return strips of `block.T @ block`, each from the diagonal to the last column."""
    n_features = block.shape[1]
    panels = chunks(n_features, max(_PANEL_COLUMNS, -(-n_features // _MOST_PANELS)))
    # A product is faster on a transposed copy, which XLA would fold away without the barrier.
    return [lax.optimization_barrier(block[:, one].T) @ block[:, one.start :] for one in panels]


def _symmetric(panels: list[Array]) -> Array:
    size = panels[0].shape[1]
    upper = jnp.concatenate([jnp.pad(one, ((0, 0), (size - one.shape[1], 0))) for one in panels])
    return jnp.triu(upper) + jnp.triu(upper, 1).T


@jax.jit
def _products(
    X: Array, shift: Array, rows: Array, root: Array, *rights: Array
) -> tuple[Array, ...]:
    n_blocks = len(chunks(len(rows), _block_rows(len(shift))))
    # The padding repeats the last row, with a weight of zero.
    rows, root = _in_blocks(rows, n_blocks, "edge"), _in_blocks(root, n_blocks)

    def summed(product: Callable[..., list[Array]], *others: Array) -> list[Array]:
        def term(at: Array) -> list[Array]:
            block = (X.at[rows[at]].get(mode="promise_in_bounds") - shift) * root[at, :, None]
            return product(block, *(other[at] for other in others))

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, 0))
        return lax.fori_loop(0, n_blocks, lambda at, total: add_into(total, term(at)), zeros)

    # The Gram matrix has a loop of its own, so that XLA takes it once for all who ask for it.
    return _symmetric(summed(_upper_panels)), *summed(
        lambda block, *rights: [right @ block for right in rights],
        *(_in_blocks(right, n_blocks) for right in rights),
    )


class CompiledDesign(DenseDesign):
    """Sums a tall X in a loop over blocks. A single product would first copy all of it."""

    def products(self, rows: Rows, root: Array | None, *rights: Array) -> tuple[Array, ...]:
        if root is None or len(root) < _LEAST_BLOCKS * _block_rows(self.shape[1]):
            return super().products(rows, root, *rights)
        positions = jnp.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        return _products(self.X, self.shift, positions, root, *rights)
