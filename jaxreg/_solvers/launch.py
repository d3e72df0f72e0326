"""Calls from the host into compiled solvers, padded so that few programs serve all shapes."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._arrays import Array, chunks, concatenate, namespace, on_host, pad_to, select, when
from jaxreg._parallel import parallel_map
from jaxreg._solvers.admm import admm
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.fista import fista
from jaxreg._solvers.padding import bucket, padded
from jaxreg._solvers.rounds import AnyCorrection, Progress, times

# Less time to compile, and no slower to run. The pass would make three kernels of every sum.
COMPILER_OPTIONS = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# Rounds of ADMM before its stiffness is estimated afresh, and Newton steps are considered.
_ADMM_ROUNDS = 20
# From this many features on, each fold has a launch of its own. Its matrix then stays in cache, and
# it stops when it is solved, which outweighs the cost of more calls.
_ALONE = 128

_COMPILED: dict[Any, Any] = {
    solver: jax.jit(solver, compiler_options=COMPILER_OPTIONS) for solver in (fista, admm)
}


def _launch(
    solver: Callable[..., Progress],
    operands: tuple[Any, ...],
    problem: AnyCorrection,
    max_rounds: Array,
) -> Progress:
    """Run `solver(*operands, problem, max_rounds)`. The operands come padded."""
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


def launch_fista(curvature: Curvature, problem: AnyCorrection, max_rounds: Array) -> Progress:
    return _launch(fista, (curvature.loaded(problem.coef.dtype.type),), problem, max_rounds)


def launch_admm(
    curvature: Curvature, problem: AnyCorrection, rho: Array, max_rounds: Array
) -> tuple[Progress, Array]:
    """Also returns which moves to keep. ADMM does not descend at every step, so some are not."""
    dtype = rho.dtype.type
    operands = curvature.loaded(dtype), *curvature.shifted_inverse(rho)
    progress = _launch(admm, operands, problem, namespace(rho).minimum(max_rounds, _ADMM_ROUNDS))

    def or_descends(solved: Array) -> Array:
        product = times(curvature.in_dtype(dtype), progress.move)
        return solved | (problem.change(progress.move, product) < 0)

    return progress, when(~progress.solved.all(), or_descends, progress.solved)
