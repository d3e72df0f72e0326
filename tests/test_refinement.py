"""The loop over a block takes no step that it does not need, and traces each step once."""

from collections import Counter

import jax
import numpy as np
import pytest

from jaxreg._path.blocks import Block
from jaxreg._path.refinement import Certificate, refine
from jaxreg._path.result import Options
from jaxreg._runtime.devices import SETTINGS
from jaxreg._solvers.gearbox import Gearbox, Solved


class Halving:
    """The optimum is zero, the gap is the coefficient, and 1/64 is as near as rounding allows."""

    def __init__(self):
        self.calls = Counter()

    def certify(self, index, coef):
        self.calls["certify"] += 1
        gap = coef[..., 0]
        return Certificate(coef, coef, None, gap, gap, 1 + 100 * (gap > 1 / 64))

    def begin(self, state, certificate):
        return state

    def solve(self, state, certificate, goal):
        self.calls["solve"] += 1
        return Solved(state.coef / 2, goal.wanted.astype(np.int32), state.gearbox)

    def run(self, start, finish, max_iter=100):
        block = Block(None, start.reshape(1, 1, 1), None, Gearbox.first())
        options = Options(SETTINGS["cpu"], 0.2, max_iter)
        return refine(self, np.ones((1, 1), np.float32), block, options, finish)


@pytest.mark.parametrize(
    ("start", "finish", "max_iter", "solves", "converged"),
    [
        (1 / 8, False, 100, 0, True),
        (1 / 64, True, 100, 0, True),
        (1, False, 100, 3, True),
        (1, True, 100, 6, True),
        (1, True, 4, 4, True),
        (1, True, 2, 2, False),
    ],
)
def test_each_solve_costs_one_certificate(start, finish, max_iter, solves, converged):
    steps = Halving()
    block = steps.run(np.float32([start]), finish, max_iter)
    assert steps.calls == Counter(certify=1 + solves, solve=solves)
    assert block.coef == block.report.gap == start / 2**solves
    assert block.report.converged == converged


def test_a_trace_holds_each_step_once():
    steps = Halving()
    block = jax.jit(lambda start: steps.run(start, finish=True))(np.float32([1]))
    assert steps.calls == Counter(certify=1, solve=1)
    assert block.coef == 1 / 64
