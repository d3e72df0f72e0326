"""Moving between all features and a working set of them, which differs from fold to fold.

An index is (folds, size), or None for all features. Features lie along the last axis.
"""

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, namespace


def gather(array: Array, index: Array | None) -> Array:
    """Take each fold's working set from an array (folds, ..., features)."""
    if index is None:
        return array
    if namespace(array, index) is not np:
        return jax.vmap(lambda values, chosen: values[..., chosen])(array, index)
    result = np.empty((*array.shape[:-1], index.shape[1]), array.dtype)
    for values, chosen, out in zip(array, index, result, strict=True):
        values.take(chosen, axis=-1, out=out, mode="clip")
    return result


def scatter(array: Array, index: Array | None, n_features: int) -> Array:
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


def regather(array: Array, old: Array | None, new: Array | None, n_features: int) -> Array:
    """Move an array from one working set to another, without passing through all features."""
    if old is new:
        return array
    if old is None or new is None:
        return gather(scatter(array, old, n_features), new)
    xp = namespace(array, old, new)
    places = xp.broadcast_to(xp.arange(1, old.shape[1] + 1), old.shape)
    with_zero = xp.concatenate([xp.zeros_like(array[..., :1]), array], axis=-1)
    return gather(with_zero, gather(scatter(places, old, n_features), new))
