"""Walking down a grid of alphas in blocks, each started from the one before."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._arrays import Array, divide, namespace, on_host, scan, stack
from jaxreg._problem.features import scatter

# How far beyond its two anchors a warm start is extrapolated, in units of their distance.
_REACH = 4.0


class Report(NamedTuple):
    gap: Array  # (folds, problems)
    rounds: Array
    converged: Array


class Block(NamedTuple):
    """The solutions of a block. Its problems are (lines, alphas), a line being one path."""

    working_set: Array | None  # (folds, size)
    coef: Array  # (folds, problems, [outputs], size)
    report: Any  # a `Report`, once the block is solved
    memory: Any  # what the solver wants to remember for the next block
    level: Array | None = None  # (folds, problems, outputs) intercepts, where they are solved for


# Takes the last block with its `coef` moved to the warm start, then l1 and l2, (folds, problems).
BlockSolver = Callable[[Block, Array, Array], Block]


def block_width(n_alphas: int, n_lines: int, widest: int) -> int:
    """Return the alphas per block. Many lines fill the products, so their blocks can be narrow."""
    width = min(max(4 * widest // n_lines, widest // 4), widest)
    return -(-n_alphas // -(-n_alphas // width))


def _extrapolate(values: Array, known: Array, wanted: Array, keep_sign: bool) -> Array:
    """Continue each line's values at the strengths `known` to `wanted`.

    A lasso path is linear in alpha until its support changes.
    """
    xp = namespace(values)
    n_folds, n_lines, width = known.shape
    lines = values.reshape(n_folds, n_lines, width, -1)
    earlier = max(width - 1 - max(width // 4, 1), 0)
    last, before = lines[:, :, -1:], lines[:, :, earlier, None]
    distance = divide(known[..., -1:] - wanted, known[..., earlier, None] - known[..., -1:])
    start = last + xp.clip(distance, 0, _REACH)[..., None] * (last - before)
    return (xp.where(start * last > 0, start, 0) if keep_sign else start).reshape(values.shape)


def walk(
    solve: BlockSolver, first: Block, l1: Array, l2: Array, width: int, n_features: int
) -> Block:
    """Solve a descending grid, (folds, lines, alphas).

    The arrays of `first` are (folds, lines, 1 or alphas, ...): a start for each line, or for every
    problem. Those of the result are (folds, lines, alphas, ...), and its working set is the
    features in use, which all folds share.
    """
    xp = namespace(l1)
    n_folds, n_lines, n_alphas = l1.shape
    # The strongest alpha is the cheapest, so it is repeated to fill the first block.
    n_extra = -n_alphas % width
    order = np.maximum(np.arange(-n_extra, n_alphas), 0).reshape(-1, width)

    def in_blocks(array: Array, order: np.ndarray = order) -> Array:
        """Turn (folds, lines, alphas, ...) into (blocks, folds, problems, ...)."""
        array = xp.moveaxis(array[:, :, order], 2, 0)
        return array.reshape(len(order), n_folds, n_lines * width, *array.shape[4:])

    def in_order(array: Array) -> Array:
        """Undo `in_blocks`."""
        tail = array.shape[3:]
        array = xp.moveaxis(array.reshape(len(order), n_folds, n_lines, width, *tail), 0, 2)
        return array.reshape(n_folds, n_lines, order.size, *tail)[:, :, n_extra:]

    def step(carry: tuple[Block, Array], inputs: tuple[Array, Array, Any]) -> tuple[Any, Any]:
        (block, known), (l1, l2, start) = carry, inputs
        wanted = (l1 + l2).reshape(known.shape)
        if start is None:
            coef, level = _extrapolate(block.coef, known, wanted, keep_sign=True), block.level
            start = coef, None if level is None else _extrapolate(level, known, wanted, False)
        else:
            block = block._replace(working_set=first.working_set)
        block = solve(block._replace(coef=start[0], level=start[1]), l1, l2)
        return (block._replace(report=None), wanted), block._replace(memory=None)

    starts = first.coef, first.level
    coef, level = jax.tree.map(lambda array: in_blocks(array, 0 * order[:1])[0], starts)
    given = jax.tree.map(in_blocks, starts) if first.coef.shape[2] > 1 else None
    carry = first._replace(coef=coef, level=level), xp.zeros((n_folds, n_lines, width), l1.dtype)
    blocks = scan(step, carry, (in_blocks(l1), in_blocks(l2), given), list)
    if on_host(l1):
        features, coef = _on_features_in_use(blocks, n_features)
        report, level = stack([(block.report, block.level) for block in blocks])
    else:
        features, report, level = None, blocks.report, blocks.level
        coef = jax.vmap(lambda a, index: scatter(a, index, n_features))(blocks.coef, blocks[0])
    coef, report, level = jax.tree.map(in_order, (coef, report, level))
    return Block(features, coef, report, None, level)


def _on_features_in_use(blocks: Sequence[Block], n_features: int) -> tuple[Any, Array]:
    used = np.zeros(n_features, bool)
    for block in blocks:
        by_fold = block.coef.any(axis=tuple(range(1, block.coef.ndim - 1)))
        used |= scatter(by_fold, block.working_set, n_features).any(axis=0)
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
