"""Minimise a penalised quadratic, in the cheapest gear that is still making progress."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxreg._arrays import Array, namespace, when
from jaxreg._problem.penalty import Correction, Penalty
from jaxreg._solvers.admm import admm, stiffness
from jaxreg._solvers.fista import fista
from jaxreg._solvers.launch import Curvature, launch
from jaxreg._solvers.rounds import STEPS_PER_ROUND, AnyCorrection, Progress, per_problem, times
from jaxreg._solvers.support import support_newton

# Rounds of FISTA that one round of ADMM is worth, on the problems where the choice is close.
_ADMM_ADVANTAGE = 4
# Rounds of ADMM before its stiffness is estimated afresh, and Newton steps are considered.
_ADMM_ROUNDS = 20
# Rounds of FISTA on a matrix-free quadratic before the caller may renew the working set.
_PRODUCT_ROUNDS = 25
# Newton steps before the caller may renew the working set.
NEWTON_ROUNDS = 12
# Newton steps that a problem typically needs after ADMM, times their inefficiency per flop.
_NEWTON_COST = 50
# The share of its starting violation that one solve can reach, in roundings of its dtype.
_REACH = 64
# A product with fewer vectors than this is no quicker.
_LEAST_BATCH = 16


class Gearbox(NamedTuple):
    """What earlier solves showed about the next one."""

    fista_rounds: Array  # () the rounds that FISTA is expected to need
    stalled_rounds: Array  # () the rounds of ADMM that did not end in a solution

    @classmethod
    def first(cls) -> "Gearbox":
        return cls(np.float32(0), np.float32(0))

    @classmethod
    def finishing(cls, one_step: bool = False) -> "Gearbox":
        """Start in the last gear, unless the supports are so large that the others are cheaper.

        They must be larger still if a single Newton step is expected to do.
        """
        return cls(np.float32(0), np.float32(1000 if one_step else 100))

    def after(self, progress: Progress, fista_rounds: Array) -> "Gearbox":
        """Expect `fista_rounds` from now on, and count the rounds of a solve that fell short."""
        xp = namespace(progress.rounds)
        stalled = self.stalled_rounds + progress.rounds.max() * ~progress.solved.all()
        return Gearbox(xp.asarray(fista_rounds, xp.float32), xp.asarray(stalled, xp.float32))

    def renewed(self) -> "Gearbox":
        """Keep only what carries over to nearby problems."""
        return self._replace(stalled_rounds=0 * self.stalled_rounds)


class Solved(NamedTuple):
    coef: Array  # (folds, problems, [targets], features)
    rounds: Array  # (folds, problems)
    gearbox: Gearbox

    def moved_to(self, coef: Array, keep: Array, rounds: Array, gearbox: Gearbox) -> "Solved":
        """Take the new coefficients of the problems to `keep`, unless they have overflowed."""
        xp = namespace(coef)
        keep = keep & xp.isfinite(coef).all(axis=tuple(range(2, coef.ndim)))
        return Solved(xp.where(per_problem(keep, coef), coef, self.coef), rounds, gearbox)


def reachable(tolerance: Array, violation: Array, dtype: Any) -> Array:
    """Loosen a tolerance to what one solve in `dtype` can reach from these violations."""
    worst = violation.max(axis=-1, keepdims=True)
    return namespace(worst).maximum(tolerance, _REACH * np.finfo(dtype).eps * worst)


def round_flops(coef: Array) -> tuple[int, float]:
    """Return how many vectors a fold's product is costed for, and the flops of a round."""
    batch = max(math.prod(coef.shape[1:-1]), _LEAST_BATCH)
    return batch, 2.0 * STEPS_PER_ROUND * len(coef) * batch * coef.shape[-1] ** 2


def run_admm(
    curvature: Curvature, problem: AnyCorrection, rho: Array, max_rounds: Array
) -> tuple[Progress, Array]:
    """Also returns which moves to keep. ADMM does not descend at every step, so some are not."""
    dtype = rho.dtype.type
    operands = curvature.loaded(dtype), *curvature.shifted_inverse(rho)
    progress = launch(admm, operands, problem, namespace(rho).minimum(max_rounds, _ADMM_ROUNDS))

    def or_descends(solved: Array) -> Array:
        product = times(curvature.in_dtype(dtype), progress.move)
        return solved | (problem.change(progress.move, product) < 0)

    return progress, when(~progress.solved.all(), or_descends, progress.solved)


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
        progress = launch(fista, (curvature.loaded(working_dtype),), problem, budget)
        needed = xp.where(progress.solved.all(), progress.rounds.max(), xp.inf)
        after = gearbox._replace(fista_rounds=needed.astype(xp.float32))
        return accept(problem, progress, wanted, after)

    def by_products() -> Solved:
        problem, budget = correction(working_dtype), min(max_rounds, _PRODUCT_ROUNDS)
        progress = fista(curvature.in_dtype(working_dtype), problem, budget)
        return accept(problem, progress, wanted, gearbox.after(progress, gearbox.fista_rounds))

    def second_gear(_: Solved) -> Solved:
        problem, rho = correction(working_dtype), stiffness(penalty, coef, wanted, working_dtype)
        progress, keep = run_admm(curvature, problem, rho, max_rounds)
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
