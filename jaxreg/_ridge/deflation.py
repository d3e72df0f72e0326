"""An SVD that keeps the digits of small singular values, on any device.

A plain SVD errs by a rounding of the largest value. Each round here keeps the values that stand
clear of that, and decomposes again what the matrix does in the other directions.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, divide

# The share of its digits that a value may lose. A smaller share takes more rounds.
_DIGITS_LOST = 1 / 4
# Each projection leaves a rounding of what it took off. More bridge wider gaps between values.
_PROJECTIONS = 3


class State(NamedTuple):
    rest: Array  # (rows, rank) the matrix times the directions that are not kept yet
    left: Array  # (rows, rank)
    singular: Array  # (rank,)
    right: Array  # (columns, rank)
    kept: Array  # (rank,)
    unfinished: Array  # ()


@functools.partial(jax.jit, static_argnames="graded")
def deflated_svd(
    matrix: Array, floor: Array, count: Array, graded: bool = False
) -> tuple[Array, Array, Array]:
    """Return the thin SVD of a tall matrix, with care for `count` values, down to `floor`.

    If `graded`, each row of U is accurate for its own size, at some cost in orthogonality.
    """
    rank, eps = matrix.shape[1], jnp.finfo(matrix.dtype).eps

    def step(state: State) -> State:
        known = state.left * state.kept
        rest = lax.fori_loop(0, _PROJECTIONS, lambda _, a: a - known @ (known.T @ a), state.rest)
        # The kept directions go back in above the rest, which then stays orthogonal to them.
        left, singular, turn = linalg.svd(rest + 2 * jnp.linalg.norm(rest) * known)
        rest = rest @ turn.T
        kept = singular >= singular[state.kept.sum()] * eps**_DIGITS_LOST
        wanted = ~kept & (jnp.arange(rank) < count)
        return State(
            rest * ~kept,
            jnp.where(state.kept, state.left, divide(rest, singular) if graded else left),
            jnp.where(state.kept, state.singular, singular),
            jnp.where(state.kept, state.right, state.right * ~state.kept @ turn.T),
            kept,
            (kept.sum() > state.kept.sum()) & (wanted & (singular >= floor)).any(),
        )

    zeros, identity = jnp.zeros(rank, matrix.dtype), jnp.eye(rank, dtype=matrix.dtype)
    start = State(matrix, jnp.zeros_like(matrix), zeros, identity, zeros > 0, jnp.array(True))
    found = lax.while_loop(lambda state: state.unfinished, step, start)
    return found.left, found.singular, found.right.T
