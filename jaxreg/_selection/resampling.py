"""Fit many resamples, each a vector of counts over the rows, and summarise their models."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.duplicates import first_duplicates
from jaxreg._design.scales import check_unpenalised, penalty_scale
from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.standardise import rows_loss
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import Problem, on_all_rows
from jaxreg._problems.result import Fitted, Options, Path, join_paths
from jaxreg._runtime.arrays import chunks, concatenate
from jaxreg._runtime.parallel import parallel_map
from jaxreg._runtime.progress import expect, reach
from jaxreg._selection.grids import automatic_alphas
from jaxreg.penalties._bounds import Bounds

# Resamples that one thread solves together. More make better products, but fall out of cache and
# wait for their slowest.
_HOST_BATCH = 8
# The Newton steps of a small model are mostly calls, which up to this many resamples share, while
# the weighted copies of X that they stand for hold no more than this many entries.
_NEWTON_BATCH, _NEWTON_ENTRIES = 128, 2**20


class Selections(NamedTuple):
    """How often features had a coefficient other than zero, for any target."""

    frequency: np.ndarray  # (candidates, features)
    n_selected: float  # the features that one resample selects at any candidate, on average
    unmet_gap: float  # the largest gap among the models that did not converge, or zero


def _fit_in_batches[Summary](
    kind: type[Problem],
    data: Data,
    counts: np.ndarray,
    grid: Grid,
    options: Options,
    summarise: Callable[[Path, np.ndarray], Summary],
) -> Iterator[Summary]:
    """Yield `summarise(finished models, their counts)` for one batch after another."""
    settings, per_resample = options.settings, kind.bytes_per_fold(data, grid.size)
    most = max(settings.chunk_bytes // per_resample, 1)
    if settings.host_arrays:
        small = _NEWTON_ENTRIES // (math.prod(data.design.shape) * len(data.y) * grid.size)
        takes_newton = data.datafit.smooth and not data.datafit.is_quadratic
        most = min(most, max(_HOST_BATCH, min(small, _NEWTON_BATCH) * takes_newton))
    batches = chunks(len(counts), most)
    size = max(batch.stop - batch.start for batch in batches)
    kind.require_memory(data, size, grid.size)
    check_unpenalised(data, grid.alphas, options.penalty_factor)

    def fit(batch: slice) -> Summary:
        own = counts[batch]
        # A short batch repeats a resample, since each size of batch has its own programs.
        train = np.resize(own, (size, own.shape[1]))
        models, path = kind(data, train, 0 * train, options).fit_folds(grid, finish=True)
        if path is None:
            each = [models(resample).path().take(None) for resample in range(len(own))]
            path = join_paths(each, data.design.shape[1], axis=0)
        return summarise(path.take(slice(len(own))), own)

    at_once = settings.chunk_bytes // (size * per_resample + data.design.copy_bytes)
    n_models = grid.size * len(data.y) // data.n_outputs
    expect(len(counts) * n_models)
    for wave in chunks(len(batches), at_once):
        summaries = parallel_map(fit, batches[wave], math.inf)
        for batch, summary in zip(batches[wave], summaries, strict=True):
            reach(batch.stop * n_models)
            yield summary


def resampled_models(
    kind: type[Problem], data: Data, counts: np.ndarray, grid: Grid, options: Options
) -> Fitted:
    """Fit a grid of one candidate on each resample: (resamples, targets, [features])."""

    def summarise(path: Path, _: np.ndarray) -> Fitted:
        return Fitted(*map(np.asarray, path.take(slice(None), 0).solution(data.design.shift)))

    return concatenate(list(_fit_in_batches(kind, data, counts, grid, options, summarise)))


def selection_alphas(
    kind: type[Problem],
    data: Data,
    counts: np.ndarray,
    penalty: Grid,
    options: Options,
    eps: float,
    n_alphas: int,
) -> np.ndarray:
    """Return alphas for this kind of penalty, from the least that selects nothing on all rows."""
    # Against a summed loss, alpha must follow the weight that a resample has.
    scale = counts.mean(axis=0) @ np.asarray(data.weight) if penalty.summed else 1
    largest = on_all_rows(kind, data, options).alpha_max()
    return automatic_alphas(scale * largest, penalty.l1_ratios[0], eps, n_alphas)


def _share_among_duplicates(
    selected: np.ndarray, data: Data, train: np.ndarray, options: Options
) -> None:
    """Let each set of copies be selected as one, in `selected` (resamples, candidates, features).

    The lasso may put a set's weight on any of its members, so which one it took means nothing.
    """
    loss, units = rows_loss(data, train)
    scale = penalty_scale(data, train, units.x_scale, options.standardize)
    weights = FeatureWeights.of(scale, options.penalty_factor, options.penalty, options.blocks)
    bounds = options.bounds
    if bounds is not None:  # Copies can split a weight whatever its limit, if they allow its sign.
        lower, upper = map(np.asarray, bounds)
        bounds = Bounds(np.where(lower < 0, -np.inf, lower), np.where(upper > 0, np.inf, upper))
    firsts = first_duplicates(loss.fingerprints(), weights.inverse[:, 0, 0], bounds)
    resample, copy = np.nonzero(firsts != np.arange(firsts.shape[1]))
    first: Any = (resample, slice(None), firsts[resample, copy])
    np.logical_or.at(selected, first, selected[resample, :, copy])
    selected[resample, :, copy] = selected[first]


def count_selections(
    kind: type[Problem],
    data: Data,
    counts: np.ndarray,
    grid: Grid,
    options: Options,
    share_duplicates: bool,
) -> Selections:
    """Count supports. With `share_duplicates`, a selected column also selects its copies."""
    n_features = data.design.shape[1]

    def summarise(path: Path, train: np.ndarray) -> tuple[np.ndarray, int, float]:
        selected = np.zeros((len(train), grid.size, n_features), bool)
        selected[..., path.features] = np.asarray(path.coef).any(axis=2)
        if share_duplicates:
            _share_among_duplicates(selected, data, train, options)
        return selected.sum(axis=0), int(selected.any(axis=1).sum()), float(path.unmet_gap())

    times, n_selected, unmet_gap = np.zeros((grid.size, n_features)), 0, 0.0
    # Relaxing moves the coefficients on a support, and leaves the support as it is.
    options = options._replace(relax=False)
    for more, n_more, gap in _fit_in_batches(kind, data, counts, grid, options, summarise):
        times += more
        n_selected, unmet_gap = n_selected + n_more, max(unmet_gap, gap)
    return Selections(times / len(counts), float(n_selected / len(counts)), unmet_gap)
