"""A working set's quadratic in the forms that the solvers need."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._objective.quadratic import Quadratic
from jaxreg._runtime.arrays import Array, on_host
from jaxreg._runtime.resident import accelerator
from jaxreg._runtime.shapes import Columns
from jaxreg._solvers.admm import Shifted
from jaxreg._solvers.padding import bucket

# An inverse is kept until the diagonal that it was made for is off by this factor.
_STALE_SHIFT = 2.5
# From this many features on, an accelerator repays the launches of a solver and the transfers.
_LEAST_OFFLOADED = 256


def _load(operand: Any) -> Any:
    """Pad an operator, or a positive array (folds, features), to its bucket, where it will run."""
    if not on_host(operand):
        return operand
    if isinstance(operand, np.ndarray):
        n_folds, size = operand.shape
        return np.hstack([operand, np.ones((n_folds, bucket(size) - size), operand.dtype)])
    operand = operand.padded(bucket(operand.size))
    if accelerator.value is None or operand.size < _LEAST_OFFLOADED:
        return operand
    return jax.device_put(operand, accelerator.value)


class Curvature:
    """The quadratic of a working set, built once in each form that a solver asks for.

    It is a function of the coefficients times `scale`, if there is one.
    """

    def __init__(
        self,
        build: Callable[[Any], Quadratic],
        remember: bool,
        matrix_free: bool,
        scale: Columns | None = None,
    ) -> None:
        # What is built inside a traced loop may not outlive it.
        memoise: Any = functools.cache if remember else lambda function: function
        in_dtype = self.in_dtype = memoise(build)
        self.loaded = memoise(lambda dtype: _load(in_dtype(dtype)))
        self._remember, self.matrix_free, self.scale = remember, matrix_free, scale
        self.shifted: Shifted | None = None

    def shifted_inverse(self, rho: Array, compiled: bool) -> Shifted:
        """Return the inverse of the quadratic plus a diagonal near `rho`, and that diagonal."""
        if self.shifted is not None:
            drift = np.log(self.shifted.rho[:, : rho.shape[1]] / rho).mean(axis=1)
            if abs(drift).max() < np.log(_STALE_SHIFT):
                return self.shifted
        shifted = Shifted(self.in_dtype(rho.dtype.type).inverse(rho), rho)
        shifted = Shifted(*map(_load, shifted)) if compiled else shifted
        if self._remember:
            self.shifted = shifted
        return shifted
