"""Minimise a penalised quadratic with the cheapest solver that is still making progress.

FISTA comes first, then ADMM, and then Newton steps if the penalty has them. Each takes over once
the rounds that were spent have cost as much as its factorisations will.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg._runtime.arrays import namespace, when
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, Scalar
from jaxreg._solvers.admm import stiffness
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.fista import fista
from jaxreg._solvers.group_newton import group_newton, group_newton_flops
from jaxreg._solvers.history import FINISH_ROUNDS, History, Improved
from jaxreg._solvers.launch import launch_admm, launch_fista
from jaxreg._solvers.rounds import STEPS_PER_ROUND, Progress
from jaxreg._solvers.support import support_newton, support_newton_flops
from jaxreg.penalties._coordinates import WeightedCoordinates
from jaxreg.penalties._group_correction import WeightedGroups
from jaxreg.penalties._weighted import OWN, Weighted

# Rounds of FISTA that one round of ADMM is worth, on the problems where the choice is close.
_ADMM_ADVANTAGE = 4
# Rounds of FISTA on a matrix-free quadratic, and Newton steps, before a working set is renewed.
_PRODUCT_ROUNDS, _NEWTON_ROUNDS = 25, 12
# The share of its starting violation that one solve can reach, in roundings of its dtype.
_REACH = 64
# A product with fewer vectors than this is no quicker.
_LEAST_BATCH = 16


class Finish(NamedTuple):
    """Newton steps on the support."""

    solve: Callable[..., Progress]
    flops: Callable[[Coef, Mask], Any]
    by_products: bool  # whether it needs no matrix


_FINISHES: dict[type, Finish] = {
    WeightedCoordinates: Finish(support_newton, support_newton_flops, True),
    WeightedGroups: Finish(group_newton, group_newton_flops, False),
}


class Budget(NamedTuple):
    """What a solve may spend."""

    history: History
    max_rounds: Scalar | int
    dtype: Any  # of the first-order solvers
    uses: int = 1  # solves that are expected to share the quadratic, and so its inverse


def minimise(
    curvature: Curvature,
    penalty: Weighted,
    coef: Coef,
    gradient: Coef,
    tolerance: PerFeature,
    budget: Budget,
) -> Improved:
    """Improve `coef` until each violation is within `tolerance`, or the solver stalls.

    Problems that are within it already are left as they are. A concave penalty gives way to its
    tangent at `coef`.
    """
    penalty = penalty.tangent(coef)
    if curvature.scale is None:
        return _minimise(curvature, penalty, coef, gradient, tolerance, budget)
    scale = curvature.scale[:, None, None]
    scaled = penalty.rescaled(scale), coef * scale, gradient / scale, tolerance / scale
    found = _minimise(curvature, *scaled, budget)
    moved = (
        found.coef / scale if penalty.bounds is None else penalty.bounds.snap(found.coef / scale)
    )
    return found._replace(coef=namespace(coef).where(found.coef == scaled[1], coef, moved))


def _minimise(
    curvature: Curvature,
    penalty: Weighted,
    coef: Coef,
    gradient: Coef,
    tolerance: PerFeature,
    budget: Budget,
) -> Improved:
    xp, (history, max_rounds, dtype, uses) = namespace(coef), budget
    violation = penalty.violation(coef, gradient)
    wanted, worst = (violation > tolerance).any(axis=OWN), violation.max(axis=OWN, keepdims=True)

    def reachable(dtype: Any) -> PerFeature:
        loosened = xp.maximum(tolerance, _REACH * np.finfo(dtype).eps * worst)
        return xp.where(wanted[..., None, None], loosened, xp.inf)

    def accept(progress: Progress, after: History, keep: Mask | bool = True) -> Improved:
        moved = penalty.moved(coef, progress.move)
        keep = keep & wanted & xp.isfinite(moved).all(axis=OWN)
        return Improved(
            xp.where(keep[..., None, None], moved, coef), progress.rounds * wanted, after
        )

    def by_fista(_: Improved) -> Improved:
        problem = penalty.around(coef, gradient, reachable(dtype), dtype)
        if curvature.matrix_free:
            quadratic = curvature.in_dtype(problem.coef.dtype.type)
            progress = fista(quadratic, problem, xp.minimum(max_rounds, _PRODUCT_ROUNDS))
            return accept(progress, history.after(progress, history.fista_rounds))
        progress = launch_fista(curvature, problem, xp.minimum(max_rounds, patience))
        needed = xp.where(progress.solved.all(), progress.rounds.max(), xp.inf)
        return accept(progress, history._replace(fista_rounds=needed.astype(xp.float32)))

    def by_admm(_: Improved) -> Improved:
        problem = penalty.around(coef, gradient, reachable(dtype), dtype)
        rho = stiffness(penalty, coef, wanted, problem.coef.dtype)
        progress, keep = launch_admm(curvature, problem, rho, max_rounds)
        # A short last solve does not show that the problems have become easy.
        earlier = xp.minimum(history.fista_rounds, 2 * patience)
        needed = xp.maximum(_ADMM_ADVANTAGE * progress.rounds.max(), earlier)
        return accept(progress, history.after(progress, needed), keep)

    def by_newton(_: Improved) -> Improved:
        posed = curvature.in_dtype(coef.dtype), penalty, coef, gradient, reachable(coef.dtype)
        steps = xp.minimum(max_rounds, _NEWTON_ROUNDS * uses)
        return accept(_FINISHES[type(penalty)].solve(*posed, steps), history)

    n_folds, n_problems, n_outputs, size = coef.shape
    batch = max(n_problems * n_outputs, _LEAST_BATCH)
    patience = 3 + round(3 * size / (uses * batch * STEPS_PER_ROUND))
    newton_rounds, finish = np.inf, _FINISHES.get(type(penalty))
    if finish and curvature.matrix_free and not (finish.by_products or xp is np):
        finish = None  # Only the host forms the matrix of a sparse working set.
    if finish is not None:
        round_flops = 2.0 * STEPS_PER_ROUND * n_folds * batch * size**2
        newton_rounds = finish.flops(coef, wanted) / round_flops
        if curvature.matrix_free and finish.by_products:
            newton_rounds = FINISH_ROUNDS - 1
    use_newton = history.stalled_rounds > newton_rounds
    use_fista = (history.fista_rounds <= patience) & (curvature.shifted is None)
    use_fista |= curvature.matrix_free  # There is no inverse.

    result = Improved(coef, xp.zeros(wanted.shape, xp.int32), history)
    result = when(wanted.any() & ~use_newton & use_fista, by_fista, result)
    if not curvature.matrix_free:
        result = when(wanted.any() & ~use_newton & ~use_fista, by_admm, result)
    return result if finish is None else when(wanted.any() & use_newton, by_newton, result)
