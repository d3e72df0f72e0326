"""One block of group problems: certify, renew the working set, solve, repeat.

A working set is whole groups, and the folds that are solved together share it.
"""

from typing import NamedTuple

import numpy as np

from jaxreg._arrays import Array, assign, divide, namespace, repeat, when, while_loop
from jaxreg._paths.blocks import Block, Report
from jaxreg._paths.least_squares_block import AIM, ROUNDINGS, STAGE, Restrictions, violation_share
from jaxreg._paths.result import Options
from jaxreg._paths.working_set import size_for
from jaxreg._problem.features import gather, regather
from jaxreg._problem.group_loss import FreeColumns, evaluate
from jaxreg._problem.group_penalty import GroupPenalty
from jaxreg._problem.groups import Groups
from jaxreg._problem.squared_loss import SquaredLoss
from jaxreg._solvers.gears import Gearbox
from jaxreg._solvers.group_gears import minimise_groups

# Groups pulled by this share of their L1 weight get a place, as they often enter after all.
_NEARLY = 0.97
# Newcomers per feature in use, and the least room for them.
_GROWTH, _LEAST_GROWTH = 0.5, 64


class Weights(NamedTuple):
    """What each group's norm is charged, per unit of a problem's L1 and L2 strength."""

    groups: Groups
    l1: Array  # (folds, groups)
    l2: Array
    free: FreeColumns | None

    def on(self, index: Array | None, l1: Array, l2: Array) -> GroupPenalty:
        """Return the penalty of a working set, for strengths (folds, problems)."""
        groups, kept = self.groups.on(index)
        return GroupPenalty(
            groups, l1[..., None] * self.l1[:, None, kept], l2[..., None] * self.l2[:, None, kept]
        )

    def pulls(self, gradient: Array) -> Array:
        """Return the L1 strength that would just hold each group at zero."""
        return self.groups.norms(gradient) * divide(1, self.l1)[:, None, :]

    def working_set(self, used: Array, priority: Array) -> Array | None:
        """Return the groups in use, and as many others by priority as suit a compiled size."""
        sizes, n_features = self.groups.sizes, len(self.groups.labels)
        if self.free is not None:
            used = assign(used.copy(), self.groups.labels[self.free.features], True)
        order = np.argsort(np.where(used, -np.inf, -priority), kind="stable")
        n_used, n_pulled = sizes[used].sum(), sizes[~used & (priority > _NEARLY)].sum()
        room = min(n_pulled, max(_GROWTH * n_used, _LEAST_GROWTH))
        filled = sizes[order].cumsum()
        least = filled[min(used.sum(), len(filled) - 1)]  # however large the next group is
        size = size_for(max(n_used + room, least), n_features)
        if size == n_features:
            return None
        chosen = assign(np.zeros_like(used), order[filled <= size], True)
        return np.tile(np.flatnonzero(chosen[self.groups.labels]), (len(self.l1), 1))


class Iterate(NamedTuple):
    working_set: Array | None
    coef: Array  # (folds, problems, targets, working set)
    gradient: Array  # (folds, problems, targets, features)
    pulls: Array  # (folds, problems, groups)
    error: Array  # (folds, problems) the mean squared residual, summed over targets
    stage: Array  # (folds, problems) the L1 strength that has been reached
    report: Report
    gearbox: Gearbox
    attempts: Array  # ()


def _rounding(coef: Array, groups: Groups) -> Array:
    """Return the violation that rounding alone may leave in each group."""
    xp = namespace(coef)
    per_feature = ROUNDINGS * xp.finfo(coef.dtype).eps * (1 + abs(coef).sum(axis=(-2, -1)))
    return per_feature[..., None] * xp.sqrt(groups.sizes.astype(coef.dtype))


def evaluate_settled(
    loss: SquaredLoss, free: FreeColumns | None, index: Array | None, coef: Array
) -> tuple[Array, Array, Array]:
    """Solve for the unpenalised columns. Returns the coefficients, the gradient and the error."""
    point = coef, *evaluate(loss, coef)
    if free is None:
        return point
    xp = namespace(coef)
    floor = ROUNDINGS * xp.finfo(coef.dtype).eps * (1 + abs(coef).sum(axis=-1, keepdims=True))
    unsettled = (abs(point[1][..., free.features]) > floor).any(axis=-1, keepdims=True)
    at = (..., free.features if index is None else index[0].searchsorted(free.features))

    def settle(point: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        moved = assign(coef.copy(), at, coef[at] + unsettled * free.step(point[1]))
        return moved, *evaluate(loss, moved)

    return when(unsettled.any(), settle, point)


def _tolerance(penalty: GroupPenalty, state: Iterate, tol: Array, rough: Array) -> Array:
    """Return the violation in each group at which the gap should be within `tol`.

    With an L2 term, violations leave a gap of at most the sum of their squares over twice its
    weight.
    """
    xp, coef = namespace(state.coef), state.coef
    l1_term = (penalty.l1 * penalty.groups.norms(coef)).sum(axis=-1)
    tolerance = violation_share(l1_term, state.error, tol, rough) * penalty.l1
    tolerance = xp.maximum(tolerance, xp.sqrt(tol * penalty.l2 / penalty.groups.count))
    # Unpenalised groups are held to the strictest of the others.
    least = xp.where(tolerance > 0, tolerance, xp.inf).min(axis=-1, keepdims=True)
    tolerance = xp.where(tolerance > 0, tolerance, xp.where(least < xp.inf, least, AIM * tol))
    # If that is met already, it was too generous, and no progress would be made.
    rounding = _rounding(coef, penalty.groups)
    violation = penalty.violation(coef, gather(state.gradient, state.working_set))
    excess = (violation / xp.maximum(tolerance, rounding)).max(axis=-1, keepdims=True)
    return xp.maximum(tolerance * xp.minimum(excess / 2, 1), rounding)


def solve_group_block(
    restrict: Restrictions,
    weights: Weights,
    strengths: tuple[Array, Array],
    start: Block,
    options: Options,
    finish: bool,
) -> Block:
    """Solve a block to `tol`, and with `finish` on to the precision of its dtype."""
    xp, (l1, l2) = namespace(start.coef), strengths

    def certify(state: Iterate, tol: Array) -> Iterate:
        index = state.working_set
        coef, gradient, error = evaluate_settled(
            restrict(index)[0], weights.free, index, state.coef
        )
        penalty, inside, pulls = (
            weights.on(index, l1, l2),
            gather(gradient, index),
            weights.pulls(gradient),
        )
        outside = xp.zeros_like(error)
        if index is not None:
            outside = np.delete(pulls, weights.groups.labels[index[0]], axis=-1).max(axis=-1) / l1
        violation = penalty.violation(coef, inside)
        gap = penalty.gap(coef, inside, error, outside)
        gap = xp.maximum(xp.where(gap < xp.inf, gap, violation.max(axis=-1)), 0)
        # Later attempts accept more rounding than the least that is plausible.
        floor = _rounding(coef, penalty.groups) * xp.clip(state.attempts, 1, 16)
        at_floor = (violation <= floor).all(axis=-1) & (outside <= 1)
        report = Report(gap, state.report.rounds, (gap < tol) | at_floor)
        return state._replace(coef=coef, gradient=gradient, pulls=pulls, error=error, report=report)

    def unsolved(state: Iterate) -> Array:
        return ~state.report.converged & (state.report.rounds < options.max_iter)

    def renew_working_set(state: Iterate, wanted: Array) -> tuple[Iterate, bool]:
        """Also returns whether a group that violates its optimality condition found no place."""
        old, labels = state.working_set, weights.groups.labels
        if old is None:
            return state, False
        priority = (state.pulls * (wanted / state.stage)[..., None]).max(axis=(0, 1))

        def is_crowded(index: Array | None) -> bool:
            return index is not None and bool((np.delete(priority, labels[index[0]]) > 1).any())

        if not is_crowded(old):
            return state, False
        used = np.zeros(weights.groups.count, bool)
        used[labels[old[0, state.coef.any(axis=(0, 1, 2))]]] = True
        index = weights.working_set(used, priority)
        coef = regather(state.coef, old, index, len(labels))
        return state._replace(working_set=index, coef=coef), is_crowded(index)

    def improve(state: Iterate, tol: Array, finishing: Array) -> Iterate:
        wanted, stage = unsolved(state), xp.maximum(STAGE * state.stage * (l1 > 0), l1)
        state, crowded = renew_working_set(state._replace(stage=stage), wanted)
        penalty = weights.on(state.working_set, stage, l2)
        tolerance = _tolerance(penalty, state, tol, (stage > l1) | crowded)
        solved = minimise_groups(
            restrict(state.working_set)[1],
            penalty,
            (state.coef, gather(state.gradient, state.working_set)),
            xp.where(wanted[..., None], tolerance, xp.inf),
            state.gearbox,
            options.max_iter - (state.report.rounds * wanted).max(),
            options.settings.working_dtype,
            finishing,
        )
        rounds = state.report.rounds + xp.maximum(solved.rounds, wanted)
        state = state._replace(
            coef=solved.coef,
            report=state.report._replace(rounds=rounds),
            gearbox=solved.gearbox,
            attempts=state.attempts + 1,
        )
        return certify(state, tol)

    def solve_pass(carry: tuple[Iterate, Array]) -> tuple[Iterate, Array]:
        state, finishing = carry
        tol = xp.where(finishing, 0, options.tol).astype(l1.dtype)
        state = certify(state._replace(attempts=np.int32(0)), tol)
        groups, kept = weights.groups.on(state.working_set)
        used = assign(xp.zeros(state.pulls.shape, bool), (..., kept), groups.norms(state.coef) > 0)
        state = state._replace(stage=(state.pulls * ~used).max(axis=-1))
        state = while_loop(lambda s: unsolved(s).any(), lambda s: improve(s, tol, finishing), state)
        return state, np.True_

    zeros, (*batch, _) = 0 * l1, start.coef.shape
    state = Iterate(
        start.working_set,
        start.coef,
        gradient=xp.zeros((*batch, len(weights.groups.labels)), l1.dtype),
        pulls=xp.zeros((*l1.shape, weights.groups.count), l1.dtype),
        error=zeros,
        stage=zeros,
        report=Report(zeros, zeros.astype(xp.int32), zeros > 0),
        gearbox=start.memory,
        attempts=np.int32(0),
    )
    # As a loop, the two passes are compiled once.
    state, _ = repeat(1 + finish, solve_pass, (state, np.False_))
    gap, rounds, converged = state.report
    report = Report(gap, xp.maximum(rounds, 1), converged | (gap <= options.tol))
    return Block(state.working_set, state.coef, report, state.gearbox.renewed())
