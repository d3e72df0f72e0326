"""Walking down a grid of alphas in blocks, each started from the one before."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._runtime.arrays import Array, chunks, divide, namespace, on_host
from jaxreg._runtime.gather import scatter
from jaxreg._runtime.progress import advance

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


def _extrapolate(values: Array, known: Array, wanted: Array, keep_sign: bool) -> Array:
    """Continue each line's values, (folds, lines, alphas, ...), from `known` to `wanted` alphas.

    A lasso path is linear in alpha until its support changes.
    """
    xp, width = namespace(values), known.shape[-1]
    earlier = max(width - 1 - max(width // 4, 1), 0)
    last, before = values[:, :, -1:], values[:, :, earlier, None]
    distance = divide(known[..., -1:] - wanted, known[..., earlier, None] - known[..., -1:])
    distance = xp.clip(distance, 0, _REACH).reshape(*wanted.shape, *[1] * (values.ndim - 3))
    start = last + distance * (last - before)
    return xp.where(start * last > 0, start, 0) if keep_sign else start


def _solve_next(
    solve: BlockSolver, block: Block, known: Array, l1: Array, l2: Array, start: Block | None
) -> Block:
    """Solve the block after `block`. All the arrays here are (folds, lines, alphas, ...)."""
    if start is None:
        coef, level = _extrapolate(block.coef, known, l1 + l2, keep_sign=True), block.level
        level = None if level is None else _extrapolate(level, known, l1 + l2, keep_sign=False)
        start = block._replace(coef=coef, level=level)
    flat = _map_problems(lambda array: array.reshape(len(array), -1, *array.shape[3:]), start)
    flat = flat._replace(report=None, memory=block.memory)
    solved = solve(flat, l1.reshape(len(l1), -1), l2.reshape(len(l2), -1))
    return _map_problems(lambda array: array.reshape(*l1.shape, *array.shape[2:]), solved)


def _map_problems(function: Callable[..., Array], *blocks: Block) -> Block:
    """Apply a function to the arrays of blocks that have an entry for each problem."""
    coef, report, level = jax.tree.map(function, *((b.coef, b.report, b.level) for b in blocks))
    return blocks[0]._replace(coef=coef, report=report, level=level)


def block_spans(n_alphas: int, n_lines: int, widest: int) -> list[slice]:
    """Cut a grid into blocks of alphas.

    Many lines fill the products, so their blocks can be narrow, which gives better warm starts.
    """
    return chunks(n_alphas, min(max(4 * widest // n_lines, widest // 4), widest))


def walk(
    solve: BlockSolver, first: Block, l1: Array, l2: Array, spans: Sequence[slice], n_features: int
) -> Block:
    """Solve a descending grid, (folds, lines, alphas), in blocks that cover these spans of alphas.

    The arrays of `first` are (folds, lines, starts, ...): one start for each line, or on the host
    one for each of the leading alphas. Those of the result are (folds, lines, alphas, ...), and its
    working set is the features in use, which all folds share.
    """
    if not on_host(l1):
        width = max(span.stop - span.start for span in spans)
        return _scan(solve, first, l1, l2, width, n_features)
    blocks, block, known = [], first, 0 * l1[..., :1]
    for span in spans:
        start = None
        if span.stop <= first.coef.shape[2]:
            start = _map_problems(operator.itemgetter(np.s_[:, :, span]), first)
        block = _solve_next(solve, block, known, l1[..., span], l2[..., span], start)
        blocks.append(block)
        advance(l1[..., span].size)
        known = l1[..., span] + l2[..., span]
    features, coefs = _on_features_in_use(blocks, n_features)
    blocks = [
        Block(features, coef, b.report, None, b.level)
        for coef, b in zip(coefs, blocks, strict=True)
    ]
    return _map_problems(lambda *arrays: np.concatenate(arrays, axis=2), *blocks)


def _scan(
    solve: BlockSolver, first: Block, l1: Array, l2: Array, width: int, n_features: int
) -> Block:
    """Walk under a trace, where every block has the same shapes."""
    # The strongest alpha is the cheapest, so it is repeated to fill the first block.
    n_extra = -l1.shape[-1] % width
    order = np.maximum(np.arange(-n_extra, l1.shape[-1]), 0).reshape(-1, width)
    grid = [jnp.moveaxis(array[:, :, order], 2, 0) for array in (l1, l2)]

    def step(carry: tuple[Block, Array], strengths: list[Array]) -> tuple[Any, Block]:
        block = _solve_next(solve, *carry, strengths[0], strengths[1], None)
        coef = scatter(block.coef, block.working_set, n_features)
        output = Block(None, coef, block.report, None, block.level)
        return (block._replace(report=None), sum(strengths)), output

    def in_order(array: Array) -> Array:
        array = jnp.moveaxis(array, 0, 2)
        return array.reshape(*l1.shape[:2], order.size, *array.shape[4:])[:, :, n_extra:]

    first = _map_problems(lambda array: jnp.repeat(array, width, axis=2), first)
    return _map_problems(in_order, jax.lax.scan(step, (first, 0 * grid[0][0]), grid)[1])


def _on_features_in_use(blocks: Sequence[Block], n_features: int) -> tuple[Any, list[Array]]:
    used = np.zeros(n_features, bool)
    for block in blocks:
        by_fold = block.coef.any(axis=tuple(range(1, block.coef.ndim - 1)))
        used |= scatter(by_fold, block.working_set, n_features).any(axis=0)
    n_used = int(used.sum())
    if 2 * n_used > n_features:
        return None, [scatter(b.coef, b.working_set, n_features) for b in blocks]
    # Unused features hold only zeros, and all share one spare place.
    place = np.where(used, np.cumsum(used) - 1, n_used)
    compact = [
        block.coef[..., used]
        if block.working_set is None
        else scatter(block.coef, place[block.working_set], n_used + 1)[..., :-1]
        for block in blocks
    ]
    return np.flatnonzero(used), compact
