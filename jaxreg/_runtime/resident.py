"""A matrix that stays on an accelerator, while the driver that uses it runs on the host."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._runtime.arrays import Array

# The device that takes the large stages of a fit whose driver is on the host, or None.
accelerator = jax.make_user_context(default_value=None)


class Resident:
    """Holds the array where `on_host` does not see it. It may be narrower than its `dtype`."""

    def __init__(self, array: jax.Array, dtype: Any = None) -> None:
        self.array, self.shape, self.size = array, array.shape, array.size
        self.dtype = array.dtype if dtype is None else dtype

    def __len__(self) -> int:
        return self.shape[0]


@functools.partial(jax.jit, static_argnums=0)
def _stage(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def compiled_stage(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a function where its resident arguments are, and leave the result there."""
    arrays = jax.tree.map(
        lambda leaf: leaf.array if isinstance(leaf, Resident) else leaf, arguments
    )
    return _stage(function, *arrays)


def on_accelerator(function: Callable[..., Any], *arguments: Any) -> Any:
    """Do as `compiled_stage`, and bring the result to the host."""
    return jax.tree.map(np.array, jax.device_get(compiled_stage(function, *arguments)))


def in_bucket(array: Array) -> Array:
    """Repeat an array's entries up to 8, 32, 128, ..., so that few programs serve all lengths."""
    size = 8
    while size < len(array):
        size *= 4 if size < 128 else 2
    return array.take(np.arange(size), axis=0, mode="wrap")
