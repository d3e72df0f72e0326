"""Calls from the host into compiled solvers, padded so that few programs serve all shapes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._arrays import Array, chunks, concatenate, on_host, pad_to, select
from jaxreg._parallel import parallel_map
from jaxreg._problem.quadratic import Quadratic
from jaxreg._solvers.admm import admm
from jaxreg._solvers.fista import fista
from jaxreg._solvers.padding import bucket, padded
from jaxreg._solvers.rounds import AnyCorrection, Progress

# Less time to compile, and no slower to run. The pass would make three kernels of every sum.
COMPILER_OPTIONS = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# An inverse is kept until the diagonal that it was made for is off by this factor.
_STALE_SHIFT = 2.5
# From this many features on, each fold has a launch of its own. Its matrix then stays in cache, and
# it stops when it is solved, which outweighs the cost of more calls.
_ALONE = 128

_COMPILED: dict[Any, Any] = {
    solver: jax.jit(solver, compiler_options=COMPILER_OPTIONS) for solver in (fista, admm)
}


def load(operand: Any) -> Any:
    """Pad an operator, or a positive array (folds, features), to its bucket."""
    if not on_host(operand):
        return operand
    if isinstance(operand, np.ndarray):
        n_folds, size = operand.shape
        return np.hstack([operand, np.ones((n_folds, bucket(size) - size), operand.dtype)])
    return operand.padded(bucket(operand.size))


class Curvature:
    """The quadratic of a working set, built once in each form that a solver asks for."""

    def __init__(
        self, build: Callable[[Any], Quadratic], remember: bool, matrix_free: bool
    ) -> None:
        # What is built inside a traced loop may not outlive it.
        memoise: Any = functools.cache if remember else lambda function: function
        in_dtype = self.in_dtype = memoise(build)
        self.loaded = memoise(lambda dtype: load(in_dtype(dtype)))
        self._remember, self.matrix_free = remember, matrix_free
        self.shifted: tuple[Any, Array] | None = None

    def shifted_inverse(self, rho: Array) -> tuple[Any, Array]:
        """Return the inverse of the quadratic plus a diagonal near `rho`, and that diagonal."""
        if self.shifted is not None:
            drift = np.log(self.shifted[1][:, : rho.shape[1]] / rho).mean(axis=1)
            if abs(drift).max() < np.log(_STALE_SHIFT):
                return self.shifted
        shifted = load(self.in_dtype(rho.dtype.type).inverse(rho)), load(rho)
        if self._remember:
            self.shifted = shifted
        return shifted


def launch(
    solver: Callable[..., Progress],
    operands: tuple[Any, ...],
    problem: AnyCorrection,
    max_rounds: Array,
) -> Progress:
    """Run `solver(*operands, problem, max_rounds)`. The operands come from `load`."""
    n_folds, n_problems, *_, n_features = problem.coef.shape
    if on_host(problem):
        problem = padded(problem)

        def run(folds: slice) -> tuple[Array, ...]:
            arguments = *select(operands, folds), problem.map(lambda array: array[folds])
            return tuple(map(np.asarray, _COMPILED[solver](*arguments, np.int32(max_rounds))))

        parts = chunks(n_folds, 1 if bucket(n_features) >= _ALONE else n_folds)
        progress: Any = concatenate(list(parallel_map(run, parts, math.inf)))
    else:
        if problem.coef[0].size == n_features:  # XLA's product with a single vector is slow.
            problem = problem.map(lambda array: pad_to(array, (n_folds, 2, *array.shape[2:])))
        progress = solver(*operands, problem, max_rounds)
    move, rounds, solved = (array[:, :n_problems] for array in progress)
    return Progress(move[..., :n_features], rounds, solved)
