"""Compiled elementwise functions of host arrays, whose shapes differ from call to call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg._runtime.arrays import Array, namespace

# Entries in one call. Fewer take more calls, and more are wasted on small inputs.
_SMALL, _LARGE = 2**11, 2**15


def elementwise(function: Callable[..., Any], parameters: Any, *arrays: Array) -> Any:
    """Return the pair `function(parameters, *arrays)`, from one of two programs on the host."""
    xp = namespace(*arrays)
    arrays = xp.broadcast_arrays(*arrays)
    if xp is not np:
        return function(parameters, *arrays)
    shape, size = arrays[0].shape, arrays[0].size
    piece = _SMALL if size <= 4 * _SMALL else _LARGE
    pieces = (np.pad(one.ravel(), (0, -size % piece), "edge").reshape(-1, piece) for one in arrays)
    results = [function(parameters, *one) for one in zip(*pieces, strict=True)]
    return tuple(np.concatenate(one)[:size].reshape(shape) for one in zip(*results, strict=True))
