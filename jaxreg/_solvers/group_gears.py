"""Minimise a quadratic with a group penalty, in the cheapest gear that is still making progress."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._arrays import Array, divide, namespace, on_host, pad_to, when
from jaxreg._problem.group_loss import as_matrices
from jaxreg._problem.group_penalty import GroupCorrection, GroupPenalty
from jaxreg._problem.groups import Groups
from jaxreg._solvers.admm import admm
from jaxreg._solvers.fista import fista, host_fista
from jaxreg._solvers.gears import Gearbox, Solved
from jaxreg._solvers.group_newton import group_newton
from jaxreg._solvers.launch import COMPILER_OPTIONS, Curvature, bucket
from jaxreg._solvers.rounds import STEPS_PER_ROUND, Progress

# Rounds of FISTA before ADMM takes over, unless its inverse costs more than those.
_PATIENCE = 2
# An inverse is costed as if of at least this size, since on easy problems ADMM is the slower gear.
_LEAST_INVERSE = 1280
# Rounds of a first-order gear, and Newton steps, before the caller may renew the working set.
_ROUNDS, _NEWTON_ROUNDS = 20, 12
# FISTA gains too little from compiling on one problem, or up to this many coefficients in all.
_UNCOMPILED = 256
# Flops of the first-order gears that solving one problem by Newton steps costs, per size cubed.
_NEWTON_COST = 60
# Flops that Newton steps may take to finish a model. Beyond, the other gears try first.
_FINISH_FLOPS = 2e9
# Stalled rounds after which Newton steps are taken at any cost, and the largest size that allows.
_MOST_STALLED, _LARGEST_NEWTON = 200, 4096
# The share of its starting violation that one solve can reach, in roundings of its dtype.
_REACH = 64
# ADMM's stiffness, in units of the penalty's curvature, and its least value in roundings.
_STIFFNESS, _LEAST_STIFFNESS = 1.1, 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EachTarget:
    """An operator applied to every target of vectors (..., targets × features)."""

    operator: Any
    size: int = field(metadata={"static": True})

    def times(self, vectors: Array) -> Array:
        by_target = vectors.reshape(*vectors.shape[:-2], -1, self.size)
        return self.operator.times(by_target).reshape(vectors.shape)


def _run(
    solver: Callable[..., Progress],
    operands: tuple[Any, ...],
    arrays: tuple[Array, ...],
    labels: Array,
    max_rounds: Array,
) -> Progress:
    size = len(labels)
    problem = GroupCorrection(*arrays, groups=Groups(labels, arrays[-1].shape[-1]))  # type: ignore[misc]
    n_targets = problem.coef.shape[-1] // size
    widened = (
        jnp.tile(one, (1, n_targets)) if isinstance(one, jax.Array) else EachTarget(one, size)
        for one in operands
    )
    return solver(*widened, problem, max_rounds)


@functools.cache
def _compiled(solver: Callable[..., Progress]) -> Callable[..., Progress]:
    return jax.jit(functools.partial(_run, solver), compiler_options=COMPILER_OPTIONS)


def _launch(
    solver: Callable[..., Progress],
    operands: tuple[Any, ...],
    problem: GroupCorrection,
    max_rounds: Array,
) -> Progress:
    """Do as `launch`, for operands that serve each target."""
    arrays, labels = jax.tree.leaves(problem), problem.groups.labels
    if not on_host(problem):
        return _run(solver, operands, tuple(arrays), labels, max_rounds)
    (n_folds, n_problems, _), size = problem.coef.shape, len(labels)
    n_targets, room = problem.coef.shape[-1] // size, bucket(size)
    batch = (n_folds, n_problems + -n_problems % (4 if n_targets == 1 else 2))

    def padded(array: Array) -> Array:
        by_target = array.reshape(n_folds, n_problems, n_targets, size)
        return pad_to(by_target, (*batch, n_targets, room)).reshape(*batch, -1)

    # The padding is one more group, unless every feature is alone.
    count = room // 2 if problem.groups.count < room // 2 else room + 1
    count = room if problem.groups.alone else count
    packed = (*map(padded, arrays[:3]), *(pad_to(one, (*batch, count)) for one in arrays[3:]))
    labels = np.pad(labels.astype(np.int32), (0, room - size), constant_values=count - 1)
    progress = _compiled(solver)(operands, packed, labels, np.int32(max_rounds))
    move, rounds, solved = (np.asarray(array)[:, :n_problems] for array in progress)
    move = move.reshape(n_folds, n_problems, n_targets, room)[..., :size]
    return Progress(move.reshape(problem.coef.shape), rounds, solved)


def _stiffness(problem: GroupCorrection, wanted: Array, dtype: Any) -> Array:
    """Return ADMM's ρ, (folds, features): the penalty's curvature in the `wanted` problems."""
    xp, size = namespace(problem.coef), len(problem.groups.labels)
    weighted = problem.l1 * problem.norm
    typical = divide(weighted.sum(axis=-1), (weighted > 0).sum(axis=-1))[..., None]
    # Small and zero groups count as typical ones, as too stiff a group is slow to move.
    bend = divide(problem.l1**2, xp.maximum(weighted, typical))
    curvature = _STIFFNESS * xp.where(typical > 0, bend, problem.l1) + problem.l2
    wanted = wanted | ~wanted.any(axis=1, keepdims=True)
    mean = (curvature * wanted[..., None]).sum(axis=1) / wanted.sum(axis=1, keepdims=True)
    least = _LEAST_STIFFNESS * max(size, 32) * xp.finfo(dtype).eps
    return problem.groups.spread(xp.clip(mean, least, 1e6))[:, 0].astype(dtype)


def minimise_groups(
    curvature: Curvature,
    penalty: GroupPenalty,
    start: tuple[Array, Array],
    tolerance: Array,
    gearbox: Gearbox,
    max_rounds: Array,
    dtype: Any,
    finishing: Array,
) -> Solved:
    """Improve coefficients until each group's violation is within `tolerance`, or the gear stalls.

    `start` holds them and the gradient there, (folds, problems, targets, features). The
    first-order gears work in `dtype`.
    """
    coef, gradient = start
    xp, limits = namespace(coef), np.finfo(dtype)
    n_folds, n_problems, n_targets, size = coef.shape
    violation = penalty.violation(coef, gradient)
    wanted = (violation > tolerance).any(axis=-1)
    tolerance = xp.where(wanted[..., None], tolerance, xp.inf)
    reach = _REACH * limits.eps * violation.max(axis=-1, keepdims=True)
    precise = penalty.around(coef, gradient, xp.maximum(tolerance, reach))
    # Weights this large hold a group at zero, or nearly, and keep the products finite.
    l1, l2 = xp.minimum(penalty.l1, limits.max**0.25), xp.minimum(penalty.l2, limits.max**0.75)
    problem = jax.tree.map(lambda array: array.astype(dtype), replace(precise, l1=l1, l2=l2))

    def accept(progress: Progress, moved: Array, keep: Array, needed: Array) -> Solved:
        keep = keep & wanted & xp.isfinite(moved).all(axis=(-2, -1))
        stalled = gearbox.stalled_rounds + progress.rounds.max() * ~progress.solved.all()
        after = Gearbox(xp.asarray(needed, xp.float32), xp.asarray(stalled, xp.float32))
        return Solved(xp.where(keep[..., None, None], moved, coef), progress.rounds * wanted, after)

    def corrected(progress: Progress) -> Array:
        left = penalty.groups.norms((progress.move + problem.coef).reshape(coef.shape))
        return (coef + progress.move.reshape(coef.shape)) * penalty.groups.spread(left > 0)

    def first_gear(_: Solved) -> Solved:
        if compiled:
            budget = xp.minimum(max_rounds, 2 * patience)
            progress = _launch(fista, (curvature.loaded(dtype),), problem, budget)
        else:
            operator: Any = EachTarget(curvature.in_dtype(dtype), size)
            progress = host_fista(operator, problem, min(max_rounds, _ROUNDS))
        needed = xp.where(progress.solved.all(), progress.rounds.max() * compiled, xp.inf)
        # A short last solve does not show that the problems have become easy.
        return accept(
            progress, corrected(progress), wanted, xp.maximum(needed, gearbox.fista_rounds)
        )

    def second_gear(_: Solved) -> Solved:
        inverse = curvature.shifted_inverse(_stiffness(precise, wanted, dtype))
        budget = xp.minimum(max_rounds, _ROUNDS)
        progress = _launch(admm, (curvature.loaded(dtype), *inverse), problem, budget)
        # ADMM does not descend at every step, so an unfinished move may be worse than none.
        operator = EachTarget(curvature.in_dtype(dtype), size)
        keep = when(
            ~progress.solved.all(),
            lambda keep: keep | (problem.change(progress.move, operator.times(progress.move)) < 0),
            progress.solved,
        )
        return accept(progress, corrected(progress), keep, gearbox.fista_rounds)

    def last_gear(_: Solved) -> Solved:
        matrices = as_matrices(curvature.in_dtype(coef.dtype))
        budget = xp.minimum(max_rounds, _NEWTON_ROUNDS)
        progress = group_newton(matrices, penalty, start, tolerance, budget)
        return accept(progress, coef + progress.move, wanted, gearbox.fista_rounds)

    small = wanted.size == 1 or coef.size <= _UNCOMPILED
    compiled = not (curvature.matrix_free or (xp is np and small))
    batch = max(n_problems * n_targets, 16)
    patience = max(_PATIENCE, max(size, _LEAST_INVERSE) // (2 * batch * STEPS_PER_ROUND))
    # Change to Newton steps once the rounds that stalled have cost as much.
    spent = gearbox.stalled_rounds * (2.0 * STEPS_PER_ROUND * n_folds * batch * size**2)
    allowance = spent + _FINISH_FLOPS * (finishing | ((not compiled) & (spent > 0)))
    use_last = allowance > _NEWTON_COST * float(size) ** 3 * wanted.sum()
    use_last |= gearbox.stalled_rounds >= _MOST_STALLED
    use_last &= (size <= _LARGEST_NEWTON) & wanted.any()
    use_first = (gearbox.fista_rounds <= patience) | curvature.matrix_free

    solved = Solved(coef, xp.zeros(wanted.shape, xp.int32), gearbox)
    solved = when(wanted.any() & ~use_last & use_first, first_gear, solved)
    solved = when(wanted.any() & ~use_last & ~use_first, second_gear, solved)
    return when(use_last, last_gear, solved) if size <= _LARGEST_NEWTON else solved
