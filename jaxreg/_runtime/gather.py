"""Moving between all features and a working set of them, which differs from fold to fold.

An index is (folds, size), or None for all features. Features lie along the last axis.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, assign, namespace, select
from jaxreg._runtime.shapes import Mask, WorkingSet


def gather(array: Array, index: WorkingSet) -> Array:
    """Take each fold's working set from an array (folds, ..., features)."""
    if index is None:
        return array
    if namespace(array, index) is not np:
        return jax.vmap(lambda values, chosen: values[..., chosen])(array, index)
    result = np.empty((*array.shape[:-1], index.shape[1]), array.dtype)
    for values, chosen, out in zip(array, index, result, strict=True):
        values.take(chosen, axis=-1, out=out, mode="clip")
    return result


def scatter(array: Array, index: WorkingSet, n_features: int) -> Array:
    """Undo `gather`, with zeros for the other features."""
    if index is None:
        return array
    xp = namespace(array, index)
    result = xp.zeros((*array.shape[:-1], n_features), array.dtype)
    if xp is not np:
        return jax.vmap(lambda out, values, at: out.at[..., at].set(values))(result, array, index)
    for values, chosen, out in zip(array, index, result, strict=True):
        out[..., chosen] = values
    return result


def regather(array: Array, old: WorkingSet, new: WorkingSet, n_features: int) -> Array:
    """Move an array from one working set to another, without passing through all features."""
    if old is new:
        return array
    if old is None or new is None:
        return gather(scatter(array, old, n_features), new)
    xp = namespace(array, old, new)
    places = xp.broadcast_to(xp.arange(1, old.shape[1] + 1), old.shape)
    with_zero = xp.concatenate([xp.zeros_like(array[..., :1]), array], axis=-1)
    return gather(with_zero, gather(scatter(places, old, n_features), new))


def over_problems[Result](
    function: Callable[..., Result], wanted: Mask, *trees: Any, others: Result | None = None
) -> Result:
    """Apply a function of flat batches to the wanted problems of (folds, problems, ...).

    The rest get `others`, or zeros. On the host only the wanted ones are computed.
    """
    xp = namespace(wanted, *jax.tree.leaves(trees))
    if xp is np and not wanted.all():
        found = function(*select(trees, wanted))
        if others is None:
            others = jax.tree.map(lambda a: np.zeros(wanted.shape + a.shape[1:], a.dtype), found)
        return jax.tree.map(lambda old, new: assign(old.copy(), wanted, new), others, found)
    found = function(*jax.tree.map(lambda a: a.reshape(wanted.size, *a.shape[2:]), trees))
    found = jax.tree.map(lambda a: a.reshape(wanted.shape + a.shape[1:]), found)
    if xp is np or others is None:
        return found
    return jax.tree.map(lambda new, old: xp.where(wanted.T, new.T, old.T).T, found, others)
