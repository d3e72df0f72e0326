"""Calls from the host into compiled solvers, padded so that few programs serve all shapes."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, chunks, namespace, on_host, pad_to, select, when
from jaxreg._runtime.parallel import for_each
from jaxreg._solvers.admm import admm
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.fista import fista
from jaxreg._solvers.padding import bucket, padded, runs_in_numpy
from jaxreg._solvers.rounds import Progress
from jaxreg.penalties._coordinates import CoordinateCorrection
from jaxreg.penalties._weighted import OWN, Correction

# Less time to compile, and no slower to run. The pass would make three kernels of every sum.
COMPILER_OPTIONS = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# Rounds of ADMM before its stiffness is estimated afresh, and Newton steps are considered.
_ADMM_ROUNDS = 20
# From this many features on, this many problems of a fold have a launch of their own. Its matrix
# then stays in cache, and it stops when they are solved, which outweighs the cost of more calls.
_ALONE, _BATCH = 128, 16

_COMPILED: dict[Any, Any] = {
    solver: jax.jit(solver, compiler_options=COMPILER_OPTIONS) for solver in (fista, admm)
}


def _launch(
    solver: Callable[..., Progress],
    operands: tuple[Any, ...],
    problem: Correction,
    max_rounds: Array,
) -> Progress:
    """Run `solver(*operands, problem, max_rounds)`. The operands of a program come padded."""
    n_folds, n_problems, *_, n_features = problem.coef.shape
    if on_host(problem):
        call = _in_batches if bucket(n_features) >= _ALONE and on_host(operands) else _call
        return call(solver, operands, problem, max_rounds)
    if problem.coef[0].size == n_features:  # XLA's product with a single vector is slow.
        problem = problem.map(lambda array: pad_to(array, (n_folds, 2, *array.shape[2:])))
    return select(solver(*operands, problem, max_rounds), np.s_[:, :n_problems])


def _is_compiled(problem: Correction) -> bool:
    separable = isinstance(problem, CoordinateCorrection)
    return not (on_host(problem) and runs_in_numpy(problem.coef.shape[-1], separable))


def _quadratic(curvature: Curvature, problem: Correction) -> Any:
    form = curvature.loaded if _is_compiled(problem) else curvature.in_dtype
    return form(problem.coef.dtype.type)


def _call(
    solver: Callable[..., Progress],
    operands: tuple[Any, ...],
    problem: Correction,
    max_rounds: Array,
) -> Progress:
    _, n_problems, *_, n_features = problem.coef.shape
    if not _is_compiled(problem):
        return solver(*operands, problem, max_rounds)
    progress = _COMPILED[solver](*operands, padded(problem), np.int32(max_rounds))
    move, rounds, solved = (np.asarray(array)[:, :n_problems] for array in progress)
    return Progress(move[..., :n_features], rounds, solved)


def _in_batches(
    solver: Callable[..., Progress],
    operands: tuple[Any, ...],
    problem: Correction,
    max_rounds: Array,
) -> Progress:
    """Solve the problems that have a finite tolerance, a few of one fold at a time."""
    wanted = np.isfinite(problem.tolerance).any(axis=OWN)
    result = Progress(np.zeros_like(problem.coef), np.zeros(wanted.shape, np.int32), ~wanted)

    compiled = _is_compiled(problem)

    def solve(batch: tuple[int, np.ndarray]) -> None:
        fold, problems = batch
        if compiled:  # Each size of batch has its own programs, so a short one repeats.
            problems = np.resize(problems, min(wanted.shape[1], _BATCH))
        own = problem.map(lambda array: array[fold, problems][None])
        progress = _call(solver, select(operands, np.s_[fold, None]), own, max_rounds)
        for whole, part in zip(result, progress, strict=True):
            whole[fold, problems] = part[0]

    batches = [
        (fold, problems[part])
        for fold, problems in enumerate(map(np.flatnonzero, wanted))
        if len(problems)
        for part in chunks(len(problems), _BATCH * (1 if compiled else 3))
    ]
    for_each(solve, batches, math.inf)
    return result


def launch_fista(curvature: Curvature, problem: Correction, max_rounds: Array) -> Progress:
    return _launch(fista, (_quadratic(curvature, problem),), problem, max_rounds)


def launch_admm(
    curvature: Curvature, problem: Correction, rho: Array, max_rounds: Array
) -> tuple[Progress, Array]:
    """Also returns which moves to keep. ADMM does not descend at every step, so some are not."""
    dtype = rho.dtype.type
    operands = _quadratic(curvature, problem), curvature.shifted_inverse(rho, _is_compiled(problem))
    progress = _launch(admm, operands, problem, namespace(rho).minimum(max_rounds, _ADMM_ROUNDS))

    @np.errstate(over="ignore", invalid="ignore")  # A move that overflows is not kept.
    def or_descends(solved: Array) -> Array:
        product = curvature.in_dtype(dtype).times(progress.move)
        change = problem.change(progress.move, product)
        return solved | ((change < 0) & (change > -np.inf))

    return progress, when(~progress.solved.all(), or_descends, progress.solved)
