"""The conjugate residual method, for batches of positive semidefinite systems.

Conjugate gradients diverge on a singular system that has no solution, as identical columns give.
This method minimises the residual instead, and so ends at the pseudo-inverse's answer.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jaxreg._runtime.arrays import Array, divide

# The relative residual to reach is the precision to this power: 12 digits in float64.
_DIGITS = 0.75
# Curvature below this many roundings of a unit diagonal is none.
_FLAT_ROUNDINGS = 16
# The same where a product goes through a factor and its transpose, which squares the rounding.
_FACTORED_FLAT_ROUNDINGS = 1e-3
# Exact arithmetic needs one step for each unknown. Rounding delays ill-conditioned systems.
_STEPS_PER_UNKNOWN = 200


class _Krylov(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    pushed: Array  # the matrix times the direction
    energy: Array  # the residual times the matrix times the residual
    squares: Array  # the residual times itself
    steps: Array


def conjugate_residual(
    times: Callable[[Array], Array], right: Array, axes: tuple[int, ...], factored: bool = False
) -> Array:
    """Solve `times(solution) == right`, where each system spans `axes` and has a diagonal near one.

    A system that does not converge gives NaN.
    """
    eps = float(jnp.finfo(right.dtype).eps)
    flat = eps * (_FACTORED_FLAT_ROUNDINGS if factored else _FLAT_ROUNDINGS)

    def dot(first: Array, second: Array) -> Array:
        return (first * second).sum(axis=axes, keepdims=True)

    def is_large(state: _Krylov) -> Array:
        return state.squares > eps ** (2 * _DIGITS)

    def is_unsolved(state: _Krylov) -> Array:
        curved = state.energy > flat * state.squares
        return is_large(state) & (curved | (state.steps == 0))

    def step(state: _Krylov) -> _Krylov:
        length = is_unsolved(state) * divide(state.energy, dot(state.pushed, state.pushed))
        residual = state.residual - length * state.pushed
        product = times(residual)
        energy = dot(residual, product)
        memory = is_unsolved(state) * divide(energy, state.energy)
        return _Krylov(
            state.solution + length * state.direction,
            residual,
            residual + memory * state.direction,
            product + memory * state.pushed,
            energy,
            dot(residual, residual),
            state.steps + 1,
        )

    size = abs(right).max(axis=axes, keepdims=True)
    residual, zeros = divide(right, size), jnp.zeros_like(right)
    # The first step has no direction yet, and only takes the first product.
    state = _Krylov(zeros, residual, zeros, zeros, 0 * size, dot(residual, residual), jnp.int32(0))
    limit = min(_STEPS_PER_UNKNOWN * right.size // size.size, 2**30)
    state = lax.while_loop(lambda s: is_unsolved(s).any() & (s.steps < limit), step, state)
    # A residual that remains lies in the null space, and is all that the solution holds of it.
    stray = is_large(state) * divide(dot(state.solution, state.residual), state.squares)
    return jnp.where(is_unsolved(state), jnp.nan, size * (state.solution - stray * state.residual))
