"""What the gears of every penalty share: their memory, their costs and their results."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._solvers.rounds import STEPS_PER_ROUND, Progress, per_problem

# Newton steps before the caller may renew the working set.
NEWTON_ROUNDS = 12
# The share of its starting violation that one solve can reach, in roundings of its dtype.
_REACH = 64
# A product with fewer vectors than this is no quicker.
_LEAST_BATCH = 16
# The share of the null deviance by which rounding may move a loss that is still worth minimising.
_UNRESOLVED = 1e-3


class Gearbox(NamedTuple):
    """What earlier solves showed about the next one."""

    fista_rounds: Array  # () the rounds that FISTA is expected to need
    stalled_rounds: Array  # () the rounds of ADMM that did not end in a solution

    @classmethod
    def first(cls) -> Gearbox:
        return cls(np.float32(0), np.float32(0))

    @classmethod
    def finishing(cls, one_step: bool = False) -> Gearbox:
        """Start in the last gear, unless the supports are so large that the others are cheaper.

        They must be larger still if a single Newton step is expected to do.
        """
        return cls(np.float32(0), np.float32(1000 if one_step else 100))

    def after(self, progress: Progress, fista_rounds: Array) -> Gearbox:
        """Expect `fista_rounds` from now on, and count the rounds of a solve that fell short."""
        xp = namespace(progress.rounds)
        stalled = self.stalled_rounds + progress.rounds.max() * ~progress.solved.all()
        return Gearbox(xp.asarray(fista_rounds, xp.float32), xp.asarray(stalled, xp.float32))

    def renewed(self) -> Gearbox:
        """Keep only what carries over to nearby problems."""
        return self._replace(stalled_rounds=0 * self.stalled_rounds)


class Solved(NamedTuple):
    coef: Array  # (folds, problems, [targets], features)
    rounds: Array  # (folds, problems)
    gearbox: Gearbox
    stuck: Array = False  # (folds, problems) whether the solve was undone

    def within_resolution(self, start: Array, column_norm: Array = 1) -> Solved:
        """Undo the solves that ended where a Gram matrix cannot tell good models from bad."""
        xp, coef = namespace(start), self.coef
        with np.errstate(over="ignore"):
            squares = ((coef * column_norm) ** 2).sum(axis=tuple(range(2, coef.ndim)))
        stuck = squares * np.finfo(coef.dtype).eps > _UNRESOLVED
        return self._replace(coef=xp.where(per_problem(stuck, coef), start, coef), stuck=stuck)

    def moved_to(self, coef: Array, keep: Array, rounds: Array, gearbox: Gearbox) -> Solved:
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
