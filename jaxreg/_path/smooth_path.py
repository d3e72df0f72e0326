"""The path of a smooth loss, in standardised units."""

import itertools

import jax
import numpy as np

from jaxreg._objective.smooth_dual import Baseline, Unpenalised
from jaxreg._objective.smooth_loss import Batch, SmoothLoss
from jaxreg._path.blocks import Block, walk
from jaxreg._path.penalties import Penalties, Profile
from jaxreg._path.result import Options
from jaxreg._path.smooth_block import SmoothBlock
from jaxreg._path.working_set import first_working_set, with_working_set
from jaxreg._runtime.arrays import Array, is_traced, namespace, select, staged
from jaxreg._runtime.devices import Settings
from jaxreg._runtime.gather import gather
from jaxreg._solvers.gearbox import Gearbox

# The largest ratio of alphas that share a Hessian. Beyond it they need more steps than it saves.
_BLOCK_SPAN = 3.0


def block_edges(alphas: Array, widest: int) -> tuple[int, ...]:
    """Return where the blocks of a descending grid, (..., alphas), begin and end."""
    n_alphas = alphas.shape[-1]
    if is_traced(alphas):
        return tuple(range(n_alphas + 1))
    alphas = np.asarray(alphas).reshape(-1, n_alphas)
    # The first block has no warm start, so it holds just enough alphas to extrapolate from.
    edges, width = [0], 2
    while (first := edges[-1]) < n_alphas:
        near = alphas[:, first, None] <= _BLOCK_SPAN * alphas[:, first : first + width]
        edges.append(first + int(near.all(axis=0).sum()))
        width = widest
    return tuple(edges)


@staged("settings", "edges", "finish")
def standardised_path(
    loss: SmoothLoss,
    free: Unpenalised,
    penalties: tuple[Array, Array, Profile, Baseline],
    start: tuple[Array, Array],
    limits: tuple[Array, Array],
    *,
    settings: Settings,
    edges: tuple[int, ...],
    finish: bool,
) -> Block:
    """Solve blocks of alphas that lie between these `edges`.

    `penalties` holds l1 and l2, (targets, l1_ratios, folds, alphas), their profile, (1, folds or 1,
    features), and the baseline of each target in each fold. `start` holds coefficients and
    intercepts, and `limits` holds `tol` and `max_iter`.
    """
    l1, l2, profile, baseline = penalties
    xp, options = namespace(l1), Options(settings, *limits)
    n_targets, n_ratios, n_folds, n_alphas = l1.shape
    n_outputs, n_features = start[0].shape[-2:]
    spans = [slice(*pair) for pair in itertools.pairwise(edges)]
    l1, l2 = (array.reshape(1, -1, n_alphas) for array in (l1, l2))
    coef, level = (array.reshape(1, l1.shape[1], *array.shape[3:]) for array in start)

    def solve(block: Block, l1: Array, l2: Array) -> Block:
        width = l1.size // (n_targets * n_ratios * n_folds)
        target, _, fold, _ = np.indices((n_targets, n_ratios, n_folds, width)).reshape(4, -1)
        batch, layout = Batch(target, fold), (n_targets * n_ratios, n_folds, width)
        l1, l2 = (xp.repeat(array, n_outputs, axis=1) for array in (l1, l2))
        own = jax.tree.map(lambda a: a[:, fold.repeat(n_outputs)] if a.shape[1] > 1 else a, profile)
        penalties = Penalties(l1, l2, own, n_intercepts=1)
        baselines = select(baseline, (target, fold))
        return SmoothBlock(loss, free, batch, layout, penalties, baselines, options).solve(
            block, finish
        )

    def solve_path(size: int | None) -> Block:
        index = first_working_set(coef.reshape(1, -1, n_features), profile, size, n_intercepts=1)
        first = Block(index, gather(coef, index), None, Gearbox.first(), level)
        return walk(solve, first, l1, l2, spans, n_features)

    return with_working_set(solve_path, l1, len(loss.design) * n_outputs, n_features)
