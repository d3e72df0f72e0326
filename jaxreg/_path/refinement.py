"""The loop that solves a block with a squared loss: certify, renew the working set, solve, repeat.

Each step is called from one place, for `tol` and for the finish, so a trace compiles it once.
"""

from typing import NamedTuple, Protocol

import numpy as np

from jaxreg._objective.gaps import is_certified
from jaxreg._path.blocks import Block, Report
from jaxreg._path.result import Options
from jaxreg._path.working_set import has_room
from jaxreg._runtime.arrays import Array, namespace, when, while_loop
from jaxreg._runtime.gather import regather
from jaxreg._solvers.gearbox import Gearbox, Solved

# A distant alpha is approached in stages, each this share of the last, to keep supports small.
_STAGE = 0.2
# The first attempts aim at the least rounding that is plausible. Later ones accept up to this much.
MOST_ROUNDINGS = 16


class Certificate(NamedTuple):
    """How good some coefficients are, on all features."""

    coef: Array  # with the unpenalised ones solved for
    gradient: Array  # (folds, problems, [targets], features)
    pulls: Array  # (folds, problems, features or groups) or None without a working set
    error: Array  # (folds, problems) the mean squared residual
    gap: Array  # (folds, problems)
    roundings: Array  # (folds, problems) the worst violation, over what rounding may leave
    proven: Array = True  # (folds, problems) whether the gap is that of a dual point


class Iterate(NamedTuple):
    working_set: Array | None
    coef: Array  # (folds, problems, [targets], working set)
    stage: Array  # (folds, problems) the L1 strength that has been reached
    report: Report
    gearbox: Gearbox
    attempts: Array  # () since the start, or since the finish began
    finishing: Array  # ()
    moved: Array  # () whether `coef` is newer than the report
    stuck: Array  # (folds, problems) whether a solve was undone


class Goal(NamedTuple):
    """What one solve should reach."""

    wanted: Array  # (folds, problems)
    rough: Array  # (folds, problems) where the solution is only a step on the way
    tol: Array  # ()
    max_rounds: Array  # ()


class Steps(Protocol):
    """What depends on the penalty."""

    def certify(self, index: Array | None, coef: Array) -> Certificate: ...

    def begin(self, state: Iterate, certificate: Certificate) -> Iterate:
        """Set the stage before the first attempt, and again before the first of the finish."""

    def renew(self, state: Iterate, pulls: Array, wanted: Array) -> tuple[Array | None, Array]:
        """Return the next working set, and whether a violator found no place in it."""

    def solve(self, state: Iterate, certificate: Certificate, goal: Goal) -> Solved: ...


def refine(steps: Steps, l1: Array, start: Block, options: Options, finish: bool) -> Block:
    """Solve a block to `tol`, and with `finish` on to the precision of its dtype."""
    xp = namespace(start.coef)

    def tol_of(state: Iterate) -> Array:
        return xp.where(state.finishing, 0, options.tol).astype(l1.dtype)

    def judge(state: Iterate, certificate: Certificate) -> tuple[Report, Array]:
        """Also returns the problems that are worth another attempt."""
        allowed = xp.minimum(xp.maximum(state.attempts, 1), MOST_ROUNDINGS)
        gap = xp.maximum(certificate.gap, 0)
        done = (gap < tol_of(state)) | (certificate.roundings <= allowed) | state.stuck
        rounds, room = state.report.rounds, has_room(state.working_set, state.coef)
        wanted = ~done & (rounds < options.max_iter) & room
        return Report(gap, rounds, is_certified(gap, options.tol) & certificate.proven), wanted

    def improve(state: Iterate, certificate: Certificate, wanted: Array) -> Iterate:
        state = when(state.attempts == 0, lambda state: steps.begin(state, certificate), state)
        stage = xp.maximum(_STAGE * state.stage * (l1 > 0), l1)
        state, crowded = state._replace(stage=stage), False
        if state.working_set is not None:
            index, crowded = steps.renew(state, certificate.pulls, wanted)
            coef = regather(state.coef, state.working_set, index, certificate.gradient.shape[-1])
            state = state._replace(working_set=index, coef=coef)
        rounds, rough = state.report.rounds, (stage > l1) | (crowded & (stage > 0))
        goal = Goal(wanted, rough, tol_of(state), options.max_iter - (rounds * wanted).max())
        solved = steps.solve(state, certificate, goal)
        return state._replace(
            coef=solved.coef,
            stuck=state.stuck | solved.stuck,
            report=state.report._replace(rounds=rounds + xp.maximum(solved.rounds, wanted)),
            gearbox=solved.gearbox,
            attempts=state.attempts + 1,
            moved=np.True_,
        )

    def attempt(state: Iterate) -> Iterate:
        certificate = steps.certify(state.working_set, state.coef)
        state = state._replace(coef=certificate.coef, moved=np.False_)
        report, wanted = judge(state, certificate)
        if finish:
            begins = ~state.finishing & ~wanted.any()
            state = state._replace(
                attempts=state.attempts * ~begins, finishing=state.finishing | begins
            )
            report, wanted = judge(state, certificate)
        state = state._replace(report=report)
        return when(wanted.any(), lambda state: improve(state, certificate, wanted), state)

    unknown = Report(l1, xp.zeros(l1.shape, xp.int32), xp.zeros(l1.shape, bool))
    state = Iterate(
        start.working_set,
        start.coef,
        l1,
        unknown,
        start.memory,
        np.int32(0),
        np.False_,
        np.True_,
        unknown.converged,
    )
    state = while_loop(lambda state: state.moved, attempt, state)
    report = state.report._replace(rounds=xp.maximum(state.report.rounds, 1))
    return Block(state.working_set, state.coef, report, state.gearbox.renewed())
