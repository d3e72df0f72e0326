"""Lasso and elastic-net paths for every fold and target."""

import itertools

import numpy as np

from jaxreg._arrays import Array, chunks, divide, is_traced, namespace, on_host, staged
from jaxreg._devices import Settings
from jaxreg._paths.blocks import Block, walk
from jaxreg._paths.few_rows import has_few_rows, homotopy_starts
from jaxreg._paths.least_squares_block import Restrictions, solve_block
from jaxreg._paths.result import Options, Path, join_paths
from jaxreg._paths.working_set import Penalties, first_working_set, with_working_set
from jaxreg._problem.features import gather
from jaxreg._problem.moments import Units, is_finite
from jaxreg._problem.squared_loss import GramLoss, RowsLoss, SquaredLoss
from jaxreg._problem.twins import later_twins
from jaxreg._solvers.gears import Gearbox

# From this share of the penalty on, the L2 term makes supports several times larger.
_DENSE_L2_SHARE = 0.7


def _alike(l1: np.ndarray, l2: np.ndarray) -> list[slice]:
    """Cut the l1_ratios into runs whose supports, on wide data, are of about the same size."""
    l1, l2 = l1[0, 0].sum(axis=-1), l2[0, 0].sum(axis=-1)
    kind = l2 > _DENSE_L2_SHARE * (l1 + l2)
    edges = [0, *(np.flatnonzero(np.diff(kind)) + 1), len(kind)]
    return [slice(*pair) for pair in itertools.pairwise(edges)]


def elastic_net_path(
    loss: SquaredLoss,
    units: Units,
    strengths: tuple[Array, Array],
    options: Options,
    start: Array | None = None,
    finish: bool = False,
) -> Path:
    """Minimise `mean(residual**2) / 2 + l1 * |coef| + l2 * coef**2 / 2`.

    The strengths l1 and l2 broadcast to (folds, targets, l1_ratios, alphas), with the alphas
    descending. `start` is (folds, targets, features).
    """
    xp, (l1, l2) = namespace(units.total), strengths
    if on_host(l1) and not isinstance(loss, GramLoss) and len(groups := _alike(l1, l2)) > 1:
        apart = [(l1[:, :, group], l2[:, :, group]) for group in groups]
        paths = [elastic_net_path(loss, units, pair, options, start, finish) for pair in apart]
        return join_paths(paths, units.x_scale.shape[1], axis=1)
    n_folds, n_targets = units.y_scale.shape
    shape = (n_folds, n_targets, *np.broadcast_shapes(l1.shape, l2.shape)[-2:])
    y_scale = xp.where(units.y_scale > 0, units.y_scale, 1)
    l1, l2 = xp.broadcast_to(l1 / y_scale[:, :, None, None], shape), xp.broadcast_to(l2, shape)
    if start is None:
        start = xp.zeros((n_folds, n_targets, units.x_scale.shape[1]), y_scale.dtype)
    start = start * units.x_scale[:, None, :] / y_scale[:, :, None]

    twins = np.zeros(units.x_scale.shape, bool)
    if not is_traced(loss, l2) and (l2 == 0).any():
        twins = later_twins(loss.fingerprints(), units.x_scale, options.positive)
        # Weight on a later twin is optimal too, and would be left there.
        start = xp.where(twins[:, None, :], 0, start)
    features, coef, report, *_ = _standardised_path(
        loss,
        (l1, l2, units.x_scale, twins),
        xp.maximum(start, 0) if options.positive else start,
        (options.tol, options.max_iter),
        settings=options.settings,
        positive=options.positive,
        finish=finish,
    )

    def by_candidate(array: Array) -> Array:
        by_target = array.reshape(n_folds, n_targets, shape[2] * shape[3], *array.shape[3:])
        return by_target.swapaxes(1, 2)

    features = slice(None) if features is None else features
    coef = (
        by_candidate(coef) * divide(y_scale[:, :, None], units.x_scale[:, None, features])[:, None]
    )
    level = units.y_mean[:, None, :] - xp.vecdot(coef, units.x_mean[:, None, None, features])
    gap, n_iter, converged = map(by_candidate, report)
    converged = converged & is_finite(units.x_scale, units.y_scale)[:, None]
    return Path(coef, level, gap, n_iter, converged, features)


@staged("settings", "positive", "finish")
def _standardised_path(
    loss: SquaredLoss,
    penalties: tuple[Array, Array, Array, Array],
    start: Array,
    limits: tuple[Array, Array],
    *,
    settings: Settings,
    positive: bool,
    finish: bool,
) -> Block:
    l1, l2, scale, twins = penalties
    xp, options = namespace(l1), Options(settings, *limits)
    n_folds, n_targets, n_ratios, n_alphas = l1.shape
    l1, l2 = (array.reshape(n_folds, -1, n_alphas) for array in (l1, l2))
    n_features = scale.shape[1]
    # Many lines fill the products, so their blocks can be narrow, which gives better warm starts.
    widest = settings.block_width
    spans = chunks(n_alphas, min(max(4 * widest // (n_targets * n_ratios), widest // 4), widest))
    one_lasso_path = on_host(l2) and l2.shape[1] == 1 and n_alphas > 1 and not l2.any()

    def solve_path(size: int | None) -> Block:
        if size is None and one_lasso_path and has_few_rows(loss):
            index, coef = homotopy_starts(loss, l1[:, 0], scale, twins, positive)
        else:
            index = first_working_set(start, size)
            coef = xp.repeat(gather(start, index), n_ratios, axis=1)[:, :, None]
        restrict = Restrictions(loss, index)

        def solve(block: Block, l1: Array, l2: Array) -> Block:
            block_penalties = Penalties(l1, l2, scale, twins, positive)
            return solve_block(restrict, block_penalties, block, options, finish)

        return walk(solve, Block(index, coef, None, Gearbox.first()), l1, l2, spans, n_features)

    n_rows = loss.y.shape[-1] if isinstance(loss, RowsLoss) else n_features
    return with_working_set(solve_path, l1, n_rows, n_features)
