"""Minimise a penalised quadratic, in the cheapest gear that is still making progress."""

from typing import Any

import numpy as np

from jaxreg._objective.penalty import Correction, Penalty
from jaxreg._runtime.arrays import Array, namespace, when
from jaxreg._solvers.admm import stiffness
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.fista import fista
from jaxreg._solvers.gearbox import NEWTON_ROUNDS, Gearbox, Solved, reachable, round_flops
from jaxreg._solvers.launch import launch_admm, launch_fista
from jaxreg._solvers.rounds import STEPS_PER_ROUND, Progress
from jaxreg._solvers.support import support_newton

# Rounds of FISTA that one round of ADMM is worth, on the problems where the choice is close.
_ADMM_ADVANTAGE = 4
# Rounds of FISTA on a matrix-free quadratic before the caller may renew the working set.
_PRODUCT_ROUNDS = 25
# Newton steps that a problem typically needs after ADMM, times their inefficiency per flop.
_NEWTON_COST = 50


def minimise(
    curvature: Curvature,
    penalty: Penalty,
    coef: Array,
    gradient: Array,
    tolerance: Array,
    gearbox: Gearbox,
    max_rounds: Array,
    working_dtype: Any,
    uses: int = 1,
) -> Solved:
    """Improve `coef` until each coordinate's violation is within `tolerance`, or the gear stalls.

    The arrays are (folds, problems, features), and the quadratic has a unit diagonal. Problems
    that are within their tolerance already are left as they are. `uses` is how many solves are
    expected to share this quadratic, and so the cost of its inverse.
    """
    xp = namespace(coef)
    violation = penalty.violation(coef, gradient)
    wanted = (violation > tolerance).any(axis=-1)

    def correction(dtype: Any) -> Correction:
        problem = penalty.around(coef, gradient, reachable(tolerance, violation, dtype))
        problem = problem._replace(l2=xp.minimum(problem.l2, np.finfo(dtype).max ** 0.5))
        with np.errstate(over="ignore"):  # An infinite slope holds its coordinate at zero.
            return problem.map(lambda array: array.astype(dtype))

    def accept(problem: Correction, progress: Progress, keep: Array, after: Gearbox) -> Solved:
        moved = xp.where(progress.move == -problem.coef, 0, coef + progress.move)
        if penalty.bounds is not None and problem.limits is not None:
            for side, limit in zip(penalty.bounds, problem.limits, strict=True):
                moved = xp.where(progress.move == limit, side, moved)
            moved = penalty.bounds.clip(moved)
        return start.moved_to(moved, keep & wanted, progress.rounds * wanted, after)

    def first_gear(_: Solved) -> Solved:
        problem, budget = correction(working_dtype), xp.minimum(max_rounds, patience)
        progress = launch_fista(curvature, problem, budget)
        needed = xp.where(progress.solved.all(), progress.rounds.max(), xp.inf)
        after = gearbox._replace(fista_rounds=needed.astype(xp.float32))
        return accept(problem, progress, wanted, after)

    def by_products() -> Solved:
        problem, budget = correction(working_dtype), min(max_rounds, _PRODUCT_ROUNDS)
        progress = fista(curvature.in_dtype(working_dtype), problem, budget)
        return accept(problem, progress, wanted, gearbox.after(progress, gearbox.fista_rounds))

    def second_gear(_: Solved) -> Solved:
        problem, rho = correction(working_dtype), stiffness(penalty, coef, wanted, working_dtype)
        progress, keep = launch_admm(curvature, problem, rho, max_rounds)
        # A short last solve does not show that the problems have become easy.
        needed = xp.maximum(
            _ADMM_ADVANTAGE * progress.rounds.max(), xp.minimum(gearbox.fista_rounds, 2 * patience)
        )
        return accept(problem, progress, keep, gearbox.after(progress, needed))

    def last_gear(_: Solved) -> Solved:
        problem, budget = correction(coef.dtype), xp.minimum(max_rounds, NEWTON_ROUNDS * uses)
        progress = support_newton(curvature.in_dtype(coef.dtype), problem, budget)
        return accept(problem, progress, wanted, gearbox)

    start = Solved(coef, xp.zeros(wanted.shape, xp.int32), gearbox)
    if curvature.matrix_free:  # There is no inverse, and so no second gear.
        stalled = gearbox.stalled_rounds >= Gearbox.finishing().stalled_rounds
        return last_gear(start) if stalled else by_products()

    # Change gear once the rounds spent cost as much as the next gear's factorisations.
    batch, round_cost = round_flops(coef)
    patience = 3 + round(3 * coef.shape[-1] / (uses * batch * STEPS_PER_ROUND))
    newton_cost = _NEWTON_COST * ((1.0 * (coef != 0).sum(axis=-1)) ** 3 * wanted).sum()
    use_last = gearbox.stalled_rounds * round_cost > newton_cost
    use_first = ~use_last & (gearbox.fista_rounds <= patience) & (curvature.shifted is None)

    solved = when(use_first, first_gear, start)
    solved = when(~use_first & ~use_last, second_gear, solved)
    return when(use_last, last_gear, solved)
