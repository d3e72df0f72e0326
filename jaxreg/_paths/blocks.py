"""Walking down a grid of alphas in blocks, each started from the one before."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._arrays import Array, concatenate, divide, namespace, on_host, scan
from jaxreg._problem.features import scatter

# How far beyond its two anchors a warm start is extrapolated, in units of their distance.
_REACH = 4.0


class Block(NamedTuple):
    """The solutions of a block. Its problems are (lines, alphas), a line being one path."""

    working_set: Array | None  # (folds, size)
    coef: Array  # (folds, problems, size)
    report: Any  # a tree of arrays (folds, problems, ...)
    memory: Any  # what the solver wants to remember for the next block


# Takes the last block with its `coef` moved to the warm start, then l1 and l2, (folds, problems).
BlockSolver = Callable[[Block, Array, Array], Block]


def block_width(n_alphas: int, n_lines: int, widest: int) -> int:
    """Return the alphas per block. Many lines fill the products, so their blocks can be narrow."""
    width = min(max(4 * widest // n_lines, widest // 4), widest)
    return -(-n_alphas // -(-n_alphas // width))


def _extrapolate(coef: Array, known: Array, wanted: Array) -> Array:
    """Continue each line's solutions at the strengths `known` to `wanted`.

    A lasso path is linear in alpha until its support changes.
    """
    xp = namespace(coef)
    n_folds, n_lines, width = known.shape
    lines = coef.reshape(n_folds, n_lines, width, -1)
    earlier = max(width - 1 - max(width // 4, 1), 0)
    last, before = lines[:, :, -1:], lines[:, :, earlier, None]
    distance = divide(known[..., -1:] - wanted, known[..., earlier, None] - known[..., -1:])
    start = last + xp.clip(distance, 0, _REACH)[..., None] * (last - before)
    return xp.where(start * last > 0, start, 0).reshape(coef.shape)


def walk(
    solve: BlockSolver, first: Block, l1: Array, l2: Array, width: int, n_features: int
) -> tuple[Any, Array, Any]:
    """Solve a descending grid, (folds, lines, alphas), from a `first` block of starting points.

    Returns the features in use, the coefficients (folds, lines, alphas, features in use) and the
    reports (folds, lines, alphas, ...).
    """
    xp = namespace(l1)
    n_folds, n_lines, n_alphas = l1.shape
    # The strongest alpha is the cheapest, so it is repeated to fill the first block.
    n_extra = -n_alphas % width
    order = np.maximum(np.arange(-n_extra, n_alphas), 0).reshape(-1, width)
    grid = tuple(xp.moveaxis(array[:, :, order], 2, 0) for array in (l1, l2))

    def step(carry: tuple[Block, Array], strengths: tuple[Array, Array]) -> tuple[Any, Any]:
        (block, known), wanted = carry, strengths[0] + strengths[1]
        start = block._replace(coef=_extrapolate(block.coef, known, wanted))
        block = solve(start, *(array.reshape(n_folds, -1) for array in strengths))
        return (block._replace(report=None), wanted), block._replace(memory=None)

    def in_order(array: Array) -> Array:
        """Turn (blocks, folds, problems, ...) into (folds, lines, alphas, ...)."""
        tail = array.shape[3:]
        array = xp.moveaxis(array.reshape(len(order), n_folds, n_lines, width, *tail), 0, 2)
        return array.reshape(n_folds, n_lines, order.size, *tail)[:, :, n_extra:]

    blocks = scan(step, (first, 0 * grid[0][0]), grid, list)
    if on_host(l1):
        features, coef = _on_features_in_use(blocks, n_features)
        report = concatenate([jax.tree.map(lambda a: a[None], block.report) for block in blocks])
    else:
        features, report = None, blocks.report
        coef = jax.vmap(lambda a, index: scatter(a, index, n_features))(blocks.coef, blocks[0])
    return features, in_order(coef), jax.tree.map(in_order, report)


def _on_features_in_use(blocks: Sequence[Block], n_features: int) -> tuple[Any, Array]:
    used = np.zeros(n_features, bool)
    for block in blocks:
        used |= scatter(block.coef.any(axis=1), block.working_set, n_features).any(axis=0)
    n_used = np.count_nonzero(used)
    if 2 * n_used > n_features:
        return None, np.stack([scatter(b.coef, b.working_set, n_features) for b in blocks])
    # Unused features hold only zeros, and all share one spare place.
    place = np.where(used, np.cumsum(used) - 1, n_used)
    compact = [
        block.coef[..., used]
        if block.working_set is None
        else scatter(block.coef, place[block.working_set], n_used + 1)[..., :-1]
        for block in blocks
    ]
    return np.flatnonzero(used), np.stack(compact)
