"""The loop that batches a first-order solver, and owns its step limit and its stopping rule."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxreg._objective.sparse_quadratic import SparseFactor
from jaxreg._runtime.arrays import Array, namespace, on_host, repeat, while_loop
from jaxreg._runtime.shapes import Coef, Mask, PerProblem, Scalar
from jaxreg.penalties._weighted import Correction

# Steps between checks. More wastes steps after convergence, fewer wastes time on checks.
STEPS_PER_ROUND = 10


class Progress(NamedTuple):
    """What a solver achieved on a batch of corrections."""

    move: Coef
    rounds: PerProblem
    solved: Mask


def batched[State](
    step: Callable[[Any, Correction, State], State], operator: Any, problem: Correction
) -> Callable[[State], State]:
    """Lift one problem's step to (folds, problems). The problems of a fold share its operator."""
    # NumPy broadcasts by itself, and one sparse product serves a whole batch.
    if not (on_host(problem) or isinstance(operator, SparseFactor)):
        own = problem.map(lambda _: 0, shared=lambda _: None)
        step = jax.vmap(jax.vmap(step, (None, own, 0)), (0, own, 0))
    return functools.partial(step, operator, problem)


def run_rounds[State](
    step: Callable[[State], State],
    read: Callable[[State], tuple[Coef, Coef]],
    state: State,
    problem: Correction,
    max_rounds: Scalar,
) -> Progress:
    """Step until every problem has been solved once, and keep each one's first solution.

    `read` returns a state's move, and the quadratic times that move.
    """
    xp = namespace(problem.coef)

    def one_round(carry: tuple[State, Progress, Array]) -> tuple[State, Progress, Array]:
        state, so_far, count = carry
        state = repeat(STEPS_PER_ROUND, step, state)
        move, product = read(state)
        progress = Progress(
            xp.where(so_far.solved[..., None, None], so_far.move, move),
            so_far.rounds + ~so_far.solved,
            so_far.solved | problem.is_solved(move, product),
        )
        return state, progress, count + 1

    batch = problem.coef.shape[:2]
    start = Progress(xp.zeros_like(problem.coef), xp.zeros(batch, xp.int32), xp.zeros(batch, bool))
    return while_loop(
        lambda carry: (carry[2] < max_rounds) & ~carry[1].solved.all(),
        one_round,
        (state, start, xp.int32(0)),
    )[1]
