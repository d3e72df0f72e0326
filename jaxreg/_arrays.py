"""One spelling of array code for host arrays, device arrays and tracers."""

from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

# A NumPy array, a JAX array or a tracer. Their stubs share too little to check as a union.
Array: TypeAlias = Any


def namespace(*arrays: Any) -> ModuleType:
    """Return `jax.numpy` if any of the arrays belongs to JAX, and `numpy` otherwise."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
