"""One spelling of array code for host arrays, device arrays and tracers.

Everything below the estimators is written once, against `namespace`. Given NumPy arrays it runs
step by step, with shapes that follow the data, and only the solvers' inner loops are compiled.
Given JAX arrays it is traced into one program with static shapes.
"""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

if TYPE_CHECKING:  # The two libraries' stubs disagree even on `abs`, so mypy cannot use the union.
    type Array = Any
else:
    Array = np.ndarray | jax.Array


def namespace(*arrays: Any) -> ModuleType:
    """Return `jax.numpy` if any of the arrays belongs to JAX, and `numpy` otherwise."""
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, jax.Array):
            return jnp
    return np


def on_host(*trees: Any) -> bool:
    """Tell whether the trees hold no JAX array, so that shapes may depend on values."""
    return namespace(*jax.tree.leaves(trees)) is np


def is_csr(array: Any) -> bool:
    """Tell whether a checked X is sparse."""
    return hasattr(array, "indptr")


def is_traced(*trees: Any) -> bool:
    """Tell whether any value in the trees is unknown until the program runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def staged[Function: Callable[..., Any]](*static: str) -> Callable[[Function], Function]:
    """Compile a function when it is given JAX arrays, and call it as it is otherwise."""

    def decorate(function: Any) -> Any:
        compiled = jax.jit(function, static_argnames=static)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return (function if on_host(args) else compiled)(*args, **kwargs)

        return call

    return decorate


def kept_on_host[Owner, Value](method: Callable[[Owner], Value]) -> Callable[[Owner], Value]:
    """Remember a method's result, unless a trace made it. That may not outlive its loop."""

    @functools.wraps(method)
    def call(owner: Owner) -> Value:
        if (key := f"{method.__name__}()") in (kept := vars(owner)):
            return kept[key]
        if on_host(value := method(owner)):
            kept[key] = value
        return value

    return call


def while_loop[State](
    keep_going: Callable[[State], Array], step: Callable[[State], State], state: State
) -> State:
    """Run `lax.while_loop`, or a Python loop on the host."""
    if not on_host(state):
        return lax.while_loop(keep_going, step, state)
    while keep_going(state):
        state = step(state)
    return state


def repeat[State](count: int, step: Callable[[State], State], state: State) -> State:
    """Run `lax.fori_loop`, or a Python loop on the host."""
    if not on_host(state):
        return lax.fori_loop(0, count, lambda _, state: step(state), state)
    for _ in range(count):
        state = step(state)
    return state


def when[State](condition: Array, change: Callable[[State], State], state: State) -> State:
    """Return `change(state)` if the condition holds, and `state` otherwise."""
    if not is_traced(condition):
        return change(state) if condition else state

    def once(carry: tuple[Array, State]) -> tuple[bool, State]:
        program, shapes = jax.make_jaxpr(change, return_shape=True)(carry[1])
        # Without the barrier, XLA moves work on what `change` closes over out of the loop.
        _, closed_over = lax.optimization_barrier((carry[0], program.consts))
        leaves = jax.core.eval_jaxpr(program.jaxpr, closed_over, *jax.tree.leaves(carry[1]))
        return False, jax.tree.unflatten(jax.tree.structure(shapes), leaves)

    # Under `vmap` a `cond` always runs its branch. A loop runs only if some member needs it.
    return lax.while_loop(lambda carry: carry[0], once, (condition, state))[1]


def branch[State](
    condition: Array, if_true: Callable[[], State], if_false: Callable[[], State]
) -> State:
    """Run `lax.cond`, or a Python `if` when the condition is known."""
    if is_traced(condition):
        return lax.cond(condition, if_true, if_false)
    return if_true() if condition else if_false()


def select[State](tree: State, position: Any) -> State:
    """Index every array of a tree in the same way."""
    return jax.tree.map(lambda leaf: leaf[position], tree)


def stack[State](trees: Sequence[State]) -> State:
    """Stack equal trees along a new first axis."""
    return jax.tree.map(lambda *leaves: namespace(*leaves).stack(leaves), *trees)


def concatenate[State](trees: Sequence[State], axis: int = 0) -> State:
    """Join equal trees along an axis."""
    if len(trees) == 1:
        return trees[0]
    return jax.tree.map(lambda *leaves: namespace(*leaves).concatenate(leaves, axis), *trees)


def assign(array: Array, position: Any, values: Array) -> Array:
    """Return the array with `values` at `position`. A host array is changed in place."""
    if namespace(array, values) is jnp:
        return jnp.asarray(array).at[position].set(values)
    array[position] = values
    return array


def broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    """Do as `broadcast_to`, which is slow even if there is nothing to do."""
    return array if array.shape == shape else namespace(array).broadcast_to(array, shape)


def times_in_place(array: Array, factor: Array) -> Array:
    """Multiply, in place if the array is the host's own and has the result's shape."""
    is_own = type(array) is type(factor) is np.ndarray and array.flags.owndata
    if is_own and np.broadcast_shapes(array.shape, factor.shape) == array.shape:
        return np.multiply(array, factor, out=array)
    return array * factor


def add_to_diagonal(matrices: Array, values: Array) -> Array:
    """Return the matrices with `values` added to their diagonals, in place on the host."""
    diagonal = (..., *np.diag_indices(matrices.shape[-1]))
    return assign(matrices, diagonal, matrices[diagonal] + values.astype(matrices.dtype))


def pad_to(array: Array, shape: Sequence[int]) -> Array:
    """Extend an array with zeros."""
    if array.shape == tuple(shape):
        return array
    corner = tuple(slice(size) for size in array.shape)
    return assign(namespace(array).zeros(shape, array.dtype), corner, array)


def divide(numerator: Array, denominator: Array) -> Array:
    """Divide by a non-negative array, giving zero where it is zero."""
    xp = namespace(numerator, denominator)
    nonzero = denominator > 0
    return numerator * nonzero / xp.where(nonzero, denominator, 1)


def safe_log(array: Array) -> Array:
    """Return the logarithm of a non-negative array, with -69 standing in for that of zero."""
    xp = namespace(array)
    return xp.log(xp.maximum(array, 1e-30))


def chunks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into the fewest nearly equal slices of at most `size`."""
    count = max(-(-length // max(size, 1)), 1)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def as_slice(rows: np.ndarray) -> np.ndarray | slice:
    """Turn increasing indices into a slice if they have no gaps, so that indexing is a view."""
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


def probes(count: int, length: int) -> np.ndarray:
    """Return fixed Gaussian vectors, (count, length), for randomised checks that must repeat."""
    return np.random.default_rng(0).standard_normal((count, length))
