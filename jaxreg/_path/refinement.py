"""The loop that solves a block of alphas: certify, renew the working set, solve, repeat.

Each step is called from one place, for `tol` and for the finish, so a trace compiles it once.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._objective.gaps import MOST_ROUNDINGS, is_certified
from jaxreg._path.certificate import (
    Optimality,
    Problems,
    check_optimality,
    duality_gap,
    with_outside,
)
from jaxreg._path.tolerances import violations_to_reach
from jaxreg._path.working_set import has_room, is_shared, next_working_set
from jaxreg._runtime.arrays import namespace, when, while_loop
from jaxreg._runtime.gather import gather, regather, scatter
from jaxreg._runtime.shapes import Coef, Mask, PerProblem, Scalar, WorkingSet
from jaxreg._solvers.history import FINISH_ROUNDS, History
from jaxreg._solvers.newton import Point
from jaxreg._terms.term import Effort, Restricted
from jaxreg.penalties._bounds import clip
from jaxreg.penalties._weighted import OWN

# A distant alpha is approached in stages, each this share of the last, to keep supports small.
_STAGE = 0.2


class Limits(NamedTuple):
    tol: Scalar | float
    max_iter: Scalar | int
    dtype: Any  # of the first-order solvers


class Report(NamedTuple):
    gap: PerProblem
    rounds: PerProblem
    converged: Mask


class AlphaBlock(NamedTuple):
    """Coefficients for a block of alphas. Its problems are (paths, alphas)."""

    working_set: WorkingSet
    coef: Coef
    history: Any
    report: Any = None  # a `Report`, once the block is solved


class _Iterate(NamedTuple):
    working_set: WorkingSet
    coef: Coef
    history: History
    stage: PerProblem  # the L1 strength that has been reached
    gap: PerProblem  # NaN until it is taken
    proven: Mask
    rounds: PerProblem
    stuck: Mask
    attempts: Scalar = np.int32(0)  # since the start, or since the finish began
    finishing: Scalar = np.False_
    moved: Scalar = np.True_  # whether `coef` has not been judged yet


class _Refinement(NamedTuple):
    problems: Problems
    limits: Limits
    shared: bool

    def goal(self, state: _Iterate, at: Restricted) -> tuple[Scalar, PerProblem | None]:
        return self.problems.term.goal(at.penalty, at.point.coef, self.limits.tol, state.finishing)

    def is_exhausted(self, state: _Iterate, found: Optimality) -> Mask:
        allowed = namespace(found.worst).clip(state.attempts, 1, MOST_ROUNDINGS)
        return found.worst <= allowed * found.rounding

    def certify(self, state: _Iterate) -> tuple[_Iterate, Optimality]:
        xp, found = namespace(state.coef), check_optimality(self.problems, *state[:2])
        _, limit = self.goal(state, found.at)
        found, due = with_outside(self.problems, found, limit), xp.ones_like(state.proven)
        if limit is not None:
            due = (found.worst <= limit) | self.is_exhausted(state, found)
            due = xp.isnan(state.gap) & (due | (state.rounds >= self.limits.max_iter))

        def measured(known: tuple[PerProblem, Mask]) -> tuple[PerProblem, Mask]:
            gap, proven = duality_gap(self.problems, found, due)
            return xp.where(due, gap, known[0]), xp.where(due, proven, known[1])

        known = state.gap, state.proven
        gap, proven = measured(known) if limit is None else when(due.any(), measured, known)
        return state._replace(coef=found.at.point.coef, gap=gap, proven=proven), found

    def unsolved(self, state: _Iterate, found: Optimality) -> Mask:
        tol, limit = self.goal(state, found.at)
        done = state.gap < tol if limit is None else (state.gap < tol) & (found.worst <= limit)
        done |= self.is_exhausted(state, found) | state.stuck
        room = has_room(state.working_set, state.coef, self.shared)
        return ~done & (state.rounds < self.limits.max_iter) & room

    def next_stage(self, state: _Iterate, found: Optimality) -> PerProblem:
        xp, (term, weights, l1, _), index = namespace(state.coef), self.problems, state.working_set
        if index is None and not term.is_quadratic:  # Each stage would cost Newton steps.
            return l1

        def first(_: PerProblem) -> PerProblem:
            coef, _, gradient = found.at.point
            entry = weights.on(index).entry_strengths(gradient, coef == 0).max(axis=OWN)
            return xp.maximum(entry, found.outside * l1)

        return xp.maximum(_STAGE * when(state.attempts == 0, first, state.stage) * (l1 > 0), l1)

    def improve(self, state: _Iterate, found: Optimality, wanted: Mask) -> _Iterate:
        xp, (term, weights, l1, l2) = namespace(state.coef), self.problems
        index, coef, stage = state.working_set, state.coef, self.next_stage(state, found)
        rough = stage > l1
        if index is not None:
            staged = weights, (stage, l2), wanted, self.shared
            index, crowded = next_working_set(index, coef, found.entry, *staged)
            coef = regather(coef, state.working_set, index, weights.n_features)
            rough |= crowded & (stage > 0)

        point = Point(coef, found.at.point.loss, gather(found.gradient, index))
        at = Restricted(index, weights.on(index).at(stage, l2), point)
        tolerance = violations_to_reach(term, at, self.goal(state, at), rough, wanted)
        spent = state.history, state.rounds, state.attempts, state.finishing
        improved = term.minimise(at, tolerance, Effort(*spent, *self.limits[1:]))
        return state._replace(
            working_set=index,
            coef=improved.coef,
            history=improved.history,
            stage=stage,
            gap=xp.where(wanted, xp.nan, state.gap),
            rounds=state.rounds + xp.maximum(improved.rounds, wanted),
            stuck=state.stuck | improved.stuck,
            attempts=state.attempts + improved.attempts,
            moved=np.True_,
        )


def refine(problems: Problems, start: AlphaBlock, limits: Limits, finish: bool) -> AlphaBlock:
    """Solve a block to `tol`, and with `finish` on to the precision of its dtype."""
    xp, (term, weights, l1, l2), index = namespace(start.coef), problems, start.working_set
    steps = _Refinement(problems, limits, is_shared(term, weights))

    def attempt(state: _Iterate) -> _Iterate:
        state, found = steps.certify(state._replace(moved=np.False_))
        wanted = steps.unsolved(state, found)
        if finish:
            begins = ~state.finishing & ~wanted.any()
            attempts, finishing = state.attempts * ~begins, state.finishing | begins
            state = state._replace(attempts=attempts, finishing=finishing)
            wanted = steps.unsolved(state, found)
        return when(wanted.any(), lambda state: steps.improve(state, found, wanted), state)

    penalty, no = weights.on(index).at(l1, l2), xp.zeros(l1.shape, bool)
    coef = term.safe_start(index, penalty, clip(start.coef * ~penalty.barred, penalty.bounds))
    unknown = xp.full_like(l1, xp.nan), no, no.astype(xp.int32), no
    state = while_loop(
        lambda s: s.moved, attempt, _Iterate(index, coef, start.history, l1, *unknown)
    )
    converged = is_certified(state.gap, limits.tol) & state.proven
    report = Report(state.gap, xp.maximum(state.rounds, 1), converged)
    return AlphaBlock(state.working_set, state.coef, state.history.renewed(), report)


def relaxed(
    problems: Problems, sparse: AlphaBlock, limits: Limits, guess: Coef | None, finish: bool
) -> AlphaBlock:
    """Solve each problem of a finished block again on its support, without the L1 term.

    A `guess` is exact but for rounding, and so is kept if it meets `tol`.
    """
    xp, weights, index = namespace(sparse.coef), problems.weights, sparse.working_set
    support = sparse.coef != 0
    support = support if weights.penalty.separable else support.any(axis=-2, keepdims=True)
    on_support = weights.without_l1(scatter(support, index, weights.n_features))
    problems = problems._replace(weights=on_support, l1=0 * problems.l1)
    # A single Newton step solves a quadratic, so it repays a dearer factorisation.
    start = sparse._replace(history=History().favouring_newton(10 * FINISH_ROUNDS))
    start = start if guess is None else start._replace(coef=guess)
    tol = 0.0 if guess is None or finish else limits.tol
    found = refine(problems, start, limits._replace(tol=tol), finish=False)

    gap = xp.maximum(sparse.report.gap, found.report.gap)
    converged = sparse.report.converged & is_certified(gap, limits.tol)
    report = Report(gap, sparse.report.rounds + found.report.rounds, converged)
    coef = regather(found.coef, found.working_set, index, weights.n_features)
    return sparse._replace(coef=coef, report=report)
