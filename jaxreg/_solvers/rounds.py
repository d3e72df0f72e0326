"""The loop that owns the step limit and the stopping rule of the first-order solvers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxreg._arrays import Array, namespace, repeat, while_loop
from jaxreg._problem.penalty import Correction

# Steps between checks. More wastes steps after convergence, fewer wastes time on checks.
STEPS_PER_ROUND = 10


class Progress(NamedTuple):
    """What a solver achieved on a batch of corrections."""

    move: Array  # (folds, problems, features)
    rounds: Array  # (folds, problems)
    solved: Array  # (folds, problems)


def batched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map `function(shared, *own)` over folds and problems. A fold's problems share the first."""

    def over_problems(shared: Any, *own: Any) -> Any:
        return jax.vmap(lambda *one: function(shared, *one))(*own)

    return jax.vmap(over_problems)


def run_rounds(
    step: Callable[[Any], Any],
    read: Callable[[Any], tuple[Array, Array]],
    state: Any,
    problem: Correction,
    max_rounds: Array,
) -> Progress:
    """Step until every problem has been solved once, and keep each one's first solution.

    `read` returns a state's move, and the quadratic times that move.
    """
    xp = namespace(*jax.tree.leaves(state))

    def one_round(carry: tuple[Any, Progress, Array]) -> tuple[Any, Progress, Array]:
        state, so_far, count = carry
        state = repeat(STEPS_PER_ROUND, step, state)
        move, curvature = read(state)
        progress = Progress(
            xp.where(so_far.solved[..., None], so_far.move, move),
            so_far.rounds + ~so_far.solved,
            so_far.solved | problem.is_solved(move, curvature),
        )
        return state, progress, count + 1

    batch = problem.coef.shape[:-1]
    start = Progress(xp.zeros_like(problem.coef), xp.zeros(batch, xp.int32), xp.zeros(batch, bool))
    return while_loop(
        lambda carry: (carry[2] < max_rounds) & ~carry[1].solved.all(),
        one_round,
        (state, start, xp.int32(0)),
    )[1]
