"""Minimise a quadratic with a group penalty, in the cheapest gear that is still making progress."""

from typing import Any

import numpy as np

from jaxreg._objective.group_loss import as_matrices
from jaxreg._objective.group_penalty import GroupPenalty
from jaxreg._runtime.arrays import Array, namespace, when
from jaxreg._solvers.admm import group_stiffness
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.fista import fista
from jaxreg._solvers.gearbox import NEWTON_ROUNDS, Gearbox, Solved, reachable, round_flops
from jaxreg._solvers.group_newton import group_newton
from jaxreg._solvers.launch import launch_admm, launch_fista
from jaxreg._solvers.rounds import STEPS_PER_ROUND, Progress

# Rounds of FISTA before ADMM takes over, unless its inverse costs more than those.
_PATIENCE = 2
# An inverse is costed as if of at least this size, since on easy problems ADMM is the slower gear.
_LEAST_INVERSE = 1280
# Rounds of FISTA that is not compiled, before the caller may renew the working set.
_UNCOMPILED_ROUNDS = 20
# FISTA gains too little from compiling on one problem, or up to this many coefficients in all.
_UNCOMPILED = 256
# Flops of the first-order gears that solving one problem by Newton steps costs, per size cubed.
_NEWTON_COST = 60
# Flops that Newton steps may take to finish a model. Beyond, the other gears try first.
_FINISH_FLOPS = 2e9
# Stalled rounds after which Newton steps are taken at any cost, and the largest size that allows.
_MOST_STALLED, _LARGEST_NEWTON = 200, 4096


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
    xp, limits, size = namespace(coef), np.finfo(dtype), coef.shape[-1]
    violation = penalty.violation(coef, gradient)
    wanted = (violation > tolerance).any(axis=-1)
    tolerance = xp.where(wanted[..., None], tolerance, xp.inf)
    precise = penalty.around(coef, gradient, reachable(tolerance, violation, dtype))
    # Weights this large hold a group at zero, or nearly, and keep the products finite.
    l1, l2 = xp.minimum(penalty.l1, limits.max**0.25), xp.minimum(penalty.l2, limits.max**0.75)
    with np.errstate(over="ignore"):  # An infinite tolerance is as good as a huge one.
        problem = precise._replace(l1=l1, l2=l2).map(lambda array: array.astype(dtype))

    def accept(progress: Progress, moved: Array, keep: Array, needed: Array) -> Solved:
        after = gearbox.after(progress, needed)
        return unmoved.moved_to(moved, keep & wanted, progress.rounds * wanted, after)

    def corrected(progress: Progress) -> Array:
        left = penalty.groups.norms(progress.move + problem.coef)
        return (coef + progress.move) * penalty.groups.spread(left > 0)

    def first_gear(_: Solved) -> Solved:
        if compiled:
            progress = launch_fista(curvature, problem, xp.minimum(max_rounds, 2 * patience))
        else:
            budget = min(max_rounds, _UNCOMPILED_ROUNDS)
            progress = fista(curvature.in_dtype(dtype), problem, budget)
        needed = xp.where(progress.solved.all(), progress.rounds.max() * compiled, xp.inf)
        # A short last solve does not show that the problems have become easy.
        needed = xp.maximum(needed, gearbox.fista_rounds)
        return accept(progress, corrected(progress), wanted, needed)

    def second_gear(_: Solved) -> Solved:
        rho = group_stiffness(precise, wanted, dtype)
        progress, keep = launch_admm(curvature, problem, rho, max_rounds)
        return accept(progress, corrected(progress), keep, gearbox.fista_rounds)

    def last_gear(_: Solved) -> Solved:
        matrices = as_matrices(curvature.in_dtype(coef.dtype))
        budget = xp.minimum(max_rounds, NEWTON_ROUNDS)
        progress = group_newton(matrices, penalty, start, tolerance, budget)
        return accept(progress, coef + progress.move, wanted, gearbox.fista_rounds)

    small = wanted.size == 1 or coef.size <= _UNCOMPILED
    compiled = not (curvature.matrix_free or (xp is np and small))
    batch, round_cost = round_flops(coef)
    patience = max(_PATIENCE, max(size, _LEAST_INVERSE) // (2 * batch * STEPS_PER_ROUND))
    # Change to Newton steps once the rounds that stalled have cost as much.
    spent = gearbox.stalled_rounds * round_cost
    allowance = spent + _FINISH_FLOPS * (finishing | ((not compiled) & (spent > 0)))
    use_last = allowance > _NEWTON_COST * float(size) ** 3 * wanted.sum()
    use_last |= gearbox.stalled_rounds >= _MOST_STALLED
    use_last &= (size <= _LARGEST_NEWTON) & wanted.any()
    use_first = (gearbox.fista_rounds <= patience) | curvature.matrix_free

    unmoved = Solved(coef, xp.zeros(wanted.shape, xp.int32), gearbox)
    solved = when(wanted.any() & ~use_last & use_first, first_gear, unmoved)
    solved = when(wanted.any() & ~use_last & ~use_first, second_gear, solved)
    return when(use_last, last_gear, solved) if size <= _LARGEST_NEWTON else solved
