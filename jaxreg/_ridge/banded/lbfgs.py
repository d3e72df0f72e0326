"""L-BFGS on a batch of small problems whose evaluations are dear and run on the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
lazy import optax

from jaxreg._runtime.arrays import Array

# A step that fails is cut to this share. Less wastes a good direction, and more fails again.
_RETREAT = 0.3
# The furthest that a coordinate moves in a step with no curvature to go by, and in any other.
_FIRST_MOVE, _LONGEST_MOVE = 0.25, 1.0
# optax shortens a first step to unit length only if the gradient is longer. Later steps do not
# depend on the gradient's unit.
_GRADIENT_UNIT = 1e-12


class Minimum(NamedTuple):
    point: Array  # (problems, coordinates)
    value: Array  # (problems,)
    n_iter: Array  # (problems,) evaluations
    converged: Array  # (problems,)


@jax.jit
@jax.vmap
def _directions(
    state: Any, point: Array, gradient: Array, moved: Array, afresh: Array
) -> tuple[Array, Any]:
    """Return each problem's quasi-Newton step, and its memory, which changes only if it moved."""

    def either(condition: Array, this: Any, that: Any) -> Any:
        return jax.tree.map(lambda a, b: jnp.where(condition, a, b), this, that)

    method = optax.scale_by_lbfgs()
    first = method.init(point)
    memory = first if state is None else either(afresh, first, state)
    direction, updated = method.update(gradient / _GRADIENT_UNIT, memory, point)
    return -direction, either(moved, updated, memory)


def minimise_each(
    evaluate: Callable[[Array, Array], tuple[Array, Array]],
    start: Array,
    tol: float,
    max_iter: int,
) -> Minimum:
    """Descend until a step gains less than `tol`, and the next one promises less.

    `evaluate(points, problems)` returns values and gradients, and is asked only about the problems
    that are still running. A step is kept only if it lowers the value, so NaN never is.
    """
    running = moved = afresh = np.ones(len(start), bool)
    point, (value, gradient) = start, evaluate(start, np.flatnonzero(running))
    n_iter, gained = np.ones(len(start), int), np.full(len(start), np.inf)
    step, state = np.zeros_like(start), None
    while True:
        direction, state = _directions(state, point, gradient, moved, afresh)
        step = np.where(moved[:, None], direction, _RETREAT * step)
        reach = np.where(afresh, _FIRST_MOVE, _LONGEST_MOVE)
        step /= np.maximum(abs(step).max(axis=1) / reach, 1)[:, None]
        promised = -np.vecdot(gradient, step)
        running = running & (promised > 0) & ((promised > tol) | (moved & (gained > tol)))
        if not running.any() or n_iter.max() >= max_iter:
            return Minimum(point, value, n_iter, ~running)
        trial, problems = point + step, np.flatnonzero(running)
        new_value, new_gradient = value.copy(), gradient.copy()
        new_value[problems], new_gradient[problems] = evaluate(trial[problems], problems)
        n_iter += running
        moved, gained = new_value < value, value - new_value
        # Negative curvature along a step would turn the next one uphill.
        afresh = moved & (np.vecdot(new_gradient - gradient, step) <= 0)
        point, value = np.where(moved[:, None], trial, point), np.where(moved, new_value, value)
        gradient = np.where(moved[:, None], new_gradient, gradient)
