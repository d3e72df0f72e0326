"""Lasso and elastic-net paths for every fold and target."""

import itertools
import math

import numpy as np

from jaxreg._design.duplicates import later_twins
from jaxreg._design.units import Units, is_finite
from jaxreg._homotopy.starts import exact_starts, suits_homotopy
from jaxreg._objective.squared_loss import GramLoss, RowsLoss, SquaredLoss
from jaxreg._path.anchors import by_anchors
from jaxreg._path.blocks import Block, block_spans, walk
from jaxreg._path.least_squares_block import relax_block, solve_block
from jaxreg._path.penalties import Penalties, Profile
from jaxreg._path.restrictions import Restrictions
from jaxreg._path.result import Options, Path, join_paths
from jaxreg._path.working_set import first_working_set, with_working_set
from jaxreg._runtime.arrays import Array, chunks, divide, is_traced, namespace, on_host, staged
from jaxreg._runtime.devices import Settings
from jaxreg._runtime.gather import gather, scatter
from jaxreg._runtime.parallel import CACHED_ENTRIES, parallel_map
from jaxreg._solvers.gearbox import Gearbox

# From this share of the penalty on, the L2 term makes supports several times larger.
_DENSE_L2_SHARE = 0.7
# l1_ratios that are solved as one batch. More wait for their slowest, and suit one inverse less.
_RATIOS_TOGETHER = 3
# A pull that was solved for is rounded up, or the first feature enters at the size of a rounding.
_PULL_ROUNDINGS = 4096


def _alike(l1: np.ndarray, l2: np.ndarray, wide: bool) -> list[slice]:
    """Cut the l1_ratios into short runs with similar supports. The lasso is a kind of its own."""
    l1, l2 = l1[0, 0].sum(axis=-1), l2[0, 0].sum(axis=-1)
    kind = np.where(l2 == 0, -1, wide & (l2 > _DENSE_L2_SHARE * (l1 + l2)))
    edges = [0, *(np.flatnonzero(np.diff(kind)) + 1), len(kind)]
    return [
        slice(first + part.start, first + part.stop)
        for first, last in itertools.pairwise(edges)
        for part in chunks(last - first, _RATIOS_TOGETHER)
    ]


def _y_scale(units: Units) -> Array:
    return namespace(units.y_scale).where(units.y_scale > 0, units.y_scale, 1)


def _profile(units: Units, scale: Array, options: Options) -> Profile:
    unit = None if options.bounds is None else units.x_scale[:, None] / _y_scale(units)[..., None]
    return Profile.of(scale, unit, options)


def largest_pull(loss: SquaredLoss, units: Units, scale: Array, options: Options) -> Array:
    """Return each target's least L1 weight at which no penalised coefficient moves."""
    xp, profile = namespace(scale), _profile(units, scale, options)
    gradient = loss.gradient_at_zero()
    coef = xp.broadcast_to(profile.nearest_zero(), gradient.shape)
    if profile.free is not None or (profile.bounds is not None and coef.any()):
        ones, limits = xp.ones((*coef.shape[:2], 1, 1), coef.dtype), (options.tol, options.max_iter)
        null = _standardised_path(
            loss, (ones, 0 * ones), profile.pinned(), coef, limits, options.settings, finish=True
        )
        features = None if null.working_set is None else null.working_set[None]
        coef = scatter(null.coef[:, :, 0], features, scale.shape[1])
        index = first_working_set(coef, profile, None) if on_host(coef) else None
        gradient, _ = loss.restrict(index).evaluate(gather(coef, index))
        gradient = gradient * (1 + _PULL_ROUNDINGS * np.finfo(np.float64).eps)
    return (profile.pulls(coef, gradient) * units.y_scale[..., None]).max(axis=(0, 2))


def elastic_net_path(
    loss: SquaredLoss,
    units: Units,
    scale: Array,
    strengths: tuple[Array, Array],
    options: Options,
    start: Array | None = None,
    finish: bool = False,
) -> Path:
    """Minimise `mean(residual**2) / 2 + l1 * |coef| + l2 * coef**2 / 2`.

    `scale` is each column's in the units of the penalty, (folds, features). The strengths l1 and
    l2 broadcast to (folds, targets, l1_ratios, alphas), with the alphas descending. `start` is
    (folds, targets, features).
    """
    xp, (l1, l2), n_features = namespace(units.total), strengths, scale.shape[1]
    if on_host(l1) and len(runs := _alike(l1, l2, not isinstance(loss, GramLoss))) > 1:

        def solve(run: slice) -> Path:
            own = l1[:, :, run], l2[:, :, run]
            return elastic_net_path(loss, units, scale, own, options, start, finish)

        return join_paths(list(parallel_map(solve, runs, math.inf)), n_features, axis=1)
    n_folds, n_targets = units.y_scale.shape
    shape = (n_folds, n_targets, *np.broadcast_shapes(l1.shape, l2.shape)[-2:])
    y_scale, profile = _y_scale(units), _profile(units, scale, options)
    l1, l2 = xp.broadcast_to(l1 / y_scale[:, :, None, None], shape), xp.broadcast_to(l2, shape)
    if start is None:
        start = xp.zeros((n_folds, n_targets, n_features), y_scale.dtype)
    start = start * units.x_scale[:, None, :] / y_scale[:, :, None]
    if not is_traced(loss, l2, profile) and (l2 == 0).any():
        twins = later_twins(loss.fingerprints(), profile.hold[:, 0], options.bounds)
        profile = profile._replace(twins=twins[:, None])
    features, coef, report, *_ = _standardised_path(
        loss,
        (l1, l2),
        profile,
        start,
        (options.tol, options.max_iter),
        options.settings,
        finish=finish,
        relax=options.relax,
    )

    def by_candidate(array: Array) -> Array:
        by_target = array.reshape(n_folds, n_targets, shape[2] * shape[3], *array.shape[3:])
        return by_target.swapaxes(1, 2)

    features = slice(None) if features is None else features
    per_unit = divide(y_scale[:, :, None], units.x_scale[:, None, features])
    gap, n_iter, converged = map(by_candidate, report)
    gap = xp.where(is_finite(units.x_scale, units.y_scale)[:, None], gap, xp.nan)
    path = Path(by_candidate(coef) * per_unit[:, None], None, gap, n_iter, converged, features)
    path = path.within(options.bounds)
    x_mean = units.x_mean[:, None, None, path.features]
    return path._replace(level=units.y_mean[:, None, :] - xp.vecdot(path.coef, x_mean))


def _spans(n_exact: int, shape: tuple[int, ...], n_features: int, widest: int) -> list[slice]:
    """Cut the alphas into blocks. Those with exact starts are as wide as stays in cache."""
    n_folds, n_lines, n_alphas = shape
    rest = block_spans(n_alphas - n_exact, n_lines, widest)
    usual = block_spans(widest, n_lines, widest)[0].stop
    width = max(CACHED_ENTRIES // (n_folds * n_lines * n_features), usual)
    spans = chunks(n_exact, width) + [slice(n_exact + s.start, n_exact + s.stop) for s in rest]
    return [span for span in spans if span.stop > span.start]


@staged("settings", "finish", "relax")
def _standardised_path(
    loss: SquaredLoss,
    strengths: tuple[Array, Array],
    profile: Profile,
    start: Array,
    limits: tuple[Array, Array],
    settings: Settings,
    *,
    finish: bool,
    relax: bool = False,
) -> Block:
    xp, options, n_features = namespace(start), Options(settings, *limits), start.shape[-1]
    n_folds, _, n_ratios, n_alphas = strengths[0].shape
    l1, l2 = (array.reshape(n_folds, -1, n_alphas) for array in strengths)
    n_lines = l1.shape[1]
    from_zero = on_host(l2) and n_ratios == 1 and not l2.any() and not start.any()

    def solve_path(size: int | None) -> Block:
        n_exact = 0
        if size is None and from_zero and suits_homotopy(loss, l1, profile):
            index, coef, n_exact = exact_starts(loss, l1, profile)
        else:
            index = first_working_set(start, profile, size)
            coef = xp.repeat(gather(start, index), n_ratios, axis=1)[:, :, None]
        spans = _spans(n_exact, l1.shape, n_features, settings.block_width)
        restrict = Restrictions(loss, index)

        def solve_each(block: Block, l1: Array, l2: Array, options: Options) -> Block:
            penalties = Penalties(l1, l2, profile.for_problems(l1.shape[1]))
            if relax:
                return relax_block(restrict, penalties, block, options)
            return solve_block(restrict, penalties, block, options, finish)

        def solve(block: Block, l1: Array, l2: Array) -> Block:
            if n_exact and l1[0, 0] >= strengths[0][0, 0, 0, n_exact - 1]:
                block = block._replace(memory=Gearbox.finishing())
            elif not (finish or relax):
                return by_anchors(solve_each, block, (l1, l2), n_lines, options)
            return solve_each(block, l1, l2, options)

        coef = xp.stack([coef, coef], axis=3) if relax else coef
        path = walk(solve, Block(index, coef, None, Gearbox.first()), l1, l2, spans, n_features)
        return path._replace(coef=path.coef[:, :, :, 1]) if relax else path

    n_rows = loss.y.shape[-1] if isinstance(loss, RowsLoss) else n_features
    return with_working_set(solve_path, l1, n_rows, n_features)
