"""The loop that owns the step limit and the stopping rule of the first-order solvers.

They work on a whole batch, (folds, problems, [targets], features), with any kind of correction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxreg._objective.group_penalty import GroupCorrection
from jaxreg._objective.penalty import Correction
from jaxreg._runtime.arrays import Array, namespace, repeat, while_loop

# Steps between checks. More wastes steps after convergence, fewer wastes time on checks.
STEPS_PER_ROUND = 10

AnyCorrection = Correction | GroupCorrection


class Progress(NamedTuple):
    """What a solver achieved on a batch of corrections."""

    move: Array  # (folds, problems, [targets], features)
    rounds: Array  # (folds, problems)
    solved: Array  # (folds, problems)


def times(operator: Any, move: Array) -> Array:
    """Apply each fold's operator to all of its problems and targets."""
    return operator.times(move.reshape(len(move), -1, move.shape[-1])).reshape(move.shape)


def per_problem(values: Array, like: Array) -> Array:
    """Make (folds, problems) broadcast against coefficients."""
    return values.reshape(*values.shape, *[1] * (like.ndim - 2))


def run_rounds(
    step: Callable[[Any], Any],
    read: Callable[[Any], tuple[Array, Array]],
    state: Any,
    problem: AnyCorrection,
    max_rounds: Array,
) -> Progress:
    """Step until every problem has been solved once, and keep each one's first solution.

    `read` returns a state's move, and the quadratic times that move.
    """
    xp = namespace(problem.coef)

    def one_round(carry: tuple[Any, Progress, Array]) -> tuple[Any, Progress, Array]:
        state, so_far, count = carry
        state = repeat(STEPS_PER_ROUND, step, state)
        move, curvature = read(state)
        progress = Progress(
            xp.where(per_problem(so_far.solved, move), so_far.move, move),
            so_far.rounds + ~so_far.solved,
            so_far.solved | problem.is_solved(move, curvature),
        )
        return state, progress, count + 1

    batch = problem.coef.shape[:2]
    start = Progress(xp.zeros_like(problem.coef), xp.zeros(batch, xp.int32), xp.zeros(batch, bool))
    return while_loop(
        lambda carry: (carry[2] < max_rounds) & ~carry[1].solved.all(),
        one_round,
        (state, start, xp.int32(0)),
    )[1]
