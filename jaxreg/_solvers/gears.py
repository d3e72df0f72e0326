"""Minimise a penalised quadratic, in the cheapest gear that is still making progress."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._arrays import Array, namespace, when
from jaxreg._problem.penalty import Correction, Penalty
from jaxreg._solvers.admm import admm, stiffness
from jaxreg._solvers.fista import fista, host_fista
from jaxreg._solvers.launch import Curvature, launch
from jaxreg._solvers.rounds import STEPS_PER_ROUND, Progress
from jaxreg._solvers.support import support_newton

# Rounds of FISTA that one round of ADMM is worth, on the problems where the choice is close.
_ADMM_ADVANTAGE = 4
# Rounds of ADMM before its stiffness is estimated afresh, and Newton steps are considered.
_ADMM_ROUNDS = 20
# Rounds of FISTA on a matrix-free quadratic before the caller may renew the working set.
_PRODUCT_ROUNDS = 25
# Newton steps before the caller may renew the working set.
_NEWTON_ROUNDS = 12
# Newton steps that a problem typically needs after ADMM, times their inefficiency per flop.
_NEWTON_COST = 50
# The share of its starting violation that one solve can reach, in roundings of its dtype.
_REACH = 64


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

    def renewed(self) -> "Gearbox":
        """Keep only what carries over to nearby problems."""
        return self._replace(stalled_rounds=0 * self.stalled_rounds)


class Solved(NamedTuple):
    coef: Array  # (folds, problems, features)
    rounds: Array  # (folds, problems)
    gearbox: Gearbox


def _in_dtype(problem: Correction, worst: Array, dtype: Any) -> Correction:
    xp = namespace(problem.coef)
    limits = xp.finfo(dtype)
    problem = problem._replace(
        tolerance=xp.maximum(problem.tolerance, _REACH * limits.eps * worst),
        l2=xp.minimum(problem.l2, limits.max**0.5),
    )
    with np.errstate(over="ignore"):  # An infinite slope holds its coordinate at zero.
        return jax.tree.map(lambda array: array.astype(dtype), problem)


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
    precise = penalty.around(coef, gradient, tolerance)
    violation = penalty.violation(coef, gradient)
    wanted = (violation > tolerance).any(axis=-1)
    worst = violation.max(axis=-1, keepdims=True)
    n_folds, n_problems, n_features = coef.shape

    def accept(problem: Correction, progress: Progress, keep: Array, *expected: Array) -> Solved:
        moved = xp.where(progress.move == -problem.coef, 0, coef + progress.move)
        if penalty.bounds is not None and problem.limits is not None:
            for side, limit in zip(penalty.bounds, problem.limits, strict=True):
                moved = xp.where(progress.move == limit, side, moved)
            moved = penalty.bounds.clip(moved)
        keep = keep & wanted & xp.isfinite(moved).all(axis=-1)
        gearbox = Gearbox(*(xp.asarray(value, xp.float32) for value in expected))
        return Solved(xp.where(keep[..., None], moved, coef), progress.rounds * wanted, gearbox)

    def first_gear(_: Solved) -> Solved:
        problem = _in_dtype(precise, worst, working_dtype)
        budget = xp.minimum(max_rounds, patience)
        progress = launch(fista, (curvature.loaded(working_dtype),), problem, budget)
        needed = xp.where(progress.solved.all(), progress.rounds.max(), xp.inf)
        return accept(problem, progress, wanted, needed, gearbox.stalled_rounds)

    def by_products() -> Solved:
        problem = _in_dtype(precise, worst, working_dtype)
        budget = min(max_rounds, _PRODUCT_ROUNDS)
        progress = host_fista(curvature.in_dtype(working_dtype), problem, budget)
        stalled = gearbox.stalled_rounds + budget * ~progress.solved.all()
        return accept(problem, progress, wanted, gearbox.fista_rounds, stalled)

    def second_gear(_: Solved) -> Solved:
        problem = _in_dtype(precise, worst, working_dtype)
        operator = curvature.in_dtype(working_dtype)
        rho = stiffness(penalty, coef, wanted, working_dtype)
        budget = xp.minimum(max_rounds, _ADMM_ROUNDS)
        operands = (curvature.loaded(working_dtype), *curvature.shifted_inverse(rho))
        progress = launch(admm, operands, problem, budget)
        # ADMM does not descend at every step, so an unfinished move may be worse than none.
        keep = when(
            ~progress.solved.all(),
            lambda keep: keep | (problem.change(progress.move, operator.times(progress.move)) < 0),
            progress.solved,
        )
        rounds = progress.rounds.max()
        stalled = gearbox.stalled_rounds + rounds * ~progress.solved.all()
        # A short last solve does not show that the problems have become easy.
        needed = xp.maximum(
            _ADMM_ADVANTAGE * rounds, xp.minimum(gearbox.fista_rounds, 2 * patience)
        )
        return accept(problem, progress, keep, needed, stalled)

    def last_gear(_: Solved) -> Solved:
        problem = _in_dtype(precise, worst, coef.dtype)
        budget = xp.minimum(max_rounds, _NEWTON_ROUNDS * uses)
        progress = support_newton(curvature.in_dtype(coef.dtype), problem, budget)
        return accept(problem, progress, wanted, *gearbox)

    solved = Solved(coef, xp.zeros(wanted.shape, xp.int32), gearbox)
    if curvature.matrix_free:  # There is no inverse, and so no second gear.
        stalled = gearbox.stalled_rounds >= Gearbox.finishing().stalled_rounds
        return last_gear(solved) if stalled else by_products()

    # Change gear once the rounds spent cost as much as the next gear's factorisations.
    batch = max(n_problems, 16)
    patience = 3 + round(3 * n_features / (uses * batch * STEPS_PER_ROUND))
    round_cost = 2.0 * STEPS_PER_ROUND * n_folds * batch * n_features**2
    newton_cost = _NEWTON_COST * ((1.0 * (coef != 0).sum(axis=-1)) ** 3 * wanted).sum()
    use_last = gearbox.stalled_rounds * round_cost > newton_cost
    use_first = ~use_last & (gearbox.fista_rounds <= patience) & (curvature.shifted is None)

    solved = when(use_first, first_gear, solved)
    solved = when(~use_first & ~use_last, second_gear, solved)
    return when(use_last, last_gear, solved)
