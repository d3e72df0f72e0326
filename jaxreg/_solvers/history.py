"""What earlier solves showed about the next one, and what a solve returns."""

from typing import NamedTuple

import numpy as np

from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.shapes import Coef, Mask, PerProblem, Scalar
from jaxreg._solvers.rounds import Progress

# The rounds that Newton steps may cost, to be taken first when a model is being finished.
FINISH_ROUNDS = 100


class History(NamedTuple):
    fista_rounds: Scalar = np.float32(0)  # that FISTA is expected to need
    stalled_rounds: Scalar = np.float32(0)  # that did not end in a solution

    def after(self, progress: Progress, fista_rounds: Scalar) -> History:
        """Expect `fista_rounds` from now on, and count the rounds of a solve that fell short."""
        xp = namespace(progress.rounds)
        stalled = self.stalled_rounds + progress.rounds.max() * ~progress.solved.all()
        return History(xp.asarray(fista_rounds, xp.float32), xp.asarray(stalled, xp.float32))

    def favouring_newton(self, rounds: Scalar | int = FINISH_ROUNDS) -> History:
        """Go straight to Newton steps, if they cost no more than these rounds."""
        xp = namespace(self.stalled_rounds, rounds)
        stalled = xp.maximum(self.stalled_rounds, rounds).astype(xp.float32)
        return self._replace(stalled_rounds=stalled)

    def renewed(self) -> History:
        """Keep only what carries over to nearby problems."""
        return self._replace(stalled_rounds=0 * self.stalled_rounds)


class Improved(NamedTuple):
    coef: Coef
    rounds: PerProblem
    history: History
    attempts: Scalar | int = 1  # the gradients that it started from
    stuck: Mask | bool = False  # where it was undone, and would be again
