"""Tune a model on each of many training sets, with their inner folds all in one batch."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.scales import check_unpenalised
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import OffsetModels, Problem
from jaxreg._problems.result import Fitted, Options
from jaxreg._problems.several_grids import SeveralGrids
from jaxreg._runtime.arrays import Array, chunks, concatenate, probes
from jaxreg._runtime.progress import counted_as
from jaxreg._selection.choice import choose, mean_over_folds, standard_error
from jaxreg._selection.folds import MOST_AT_ONCE, Folds
from jaxreg._selection.scorers import Scorer

# Rows that are looked at to count the cells into which a batch's folds cut X.
_SAMPLED_ROWS = 2048


class Training(NamedTuple):
    """The rows that one model is tuned and fitted on."""

    counts: Array  # (rows,)
    inner: Folds  # within those rows, and without their counts
    scorer: Scorer


class Tuning(NamedTuple):
    """How every model is tuned."""

    make_grid: Callable[[Problem], Grid]
    n_candidates: int
    per_target: bool
    rule: str
    # From the mean scores, whether the search is over, or would go on with another grid.
    is_final: Callable[[Problem, Grid, Array], bool]


class TunedModel(NamedTuple):
    model: Fitted  # (targets,)
    alphas: Array  # (targets or 1,)
    unmet_gap: float  # of its batch


def tune_each(
    data: Data, trainings: Sequence[Training], tuning: Tuning, options: Options
) -> Iterator[TunedModel | None]:
    """Yield each one's model, or None where it takes more than one batch and one grid."""
    n_sets = 1 + max(len(one.inner.train) for one in trainings)
    room = options.settings.chunk_bytes // SeveralGrids.bytes_per_fold(data, tuning.n_candidates)
    if not (size := min(room, MOST_AT_ONCE) // n_sets):
        yield from [None] * len(trainings)
        return
    if data.datafit.is_quadratic and not _share_cells(trainings[:size]):
        size = 1
    for batch in chunks(len(trainings), size):
        with counted_as(batch.stop - batch.start):
            models = _tune_batch(data, trainings[batch], tuning, options)
        yield from models


def _sets(trainings: Sequence[Training], rows: slice = slice(None)) -> Folds:
    """Return every training set, and then the inner folds of each."""
    outer = np.stack([one.counts[rows] for one in trainings])
    inner = (Folds(*(sets[:, rows] * one.counts[rows] for sets in one.inner)) for one in trainings)
    return concatenate([Folds(outer, 0 * outer), *inner])


def _share_cells(trainings: Sequence[Training]) -> bool:
    """Tell whether a few cells of rows make up all the sets, so that X is summed only once."""
    sets = np.concatenate(_sets(trainings, np.s_[:: 1 + len(trainings[0].counts) // _SAMPLED_ROWS]))
    return len(np.unique((probes(1, len(sets)).T * sets).sum(axis=0))) <= len(sets)


def _tune_batch(
    data: Data, trainings: Sequence[Training], tuning: Tuning, options: Options
) -> list[TunedModel | None]:
    train, test = _sets(trainings)
    SeveralGrids.require_memory(data, len(train), tuning.n_candidates)
    problem = SeveralGrids(data, train, test, options)
    alone = [problem.alone(outer) for outer in range(len(trainings))]
    grids = list(map(tuning.make_grid, alone))
    sizes = [len(one.inner.train) for one in trainings]
    owners = np.r_[: len(sizes), np.repeat(np.arange(len(sizes)), sizes)]
    whole = Grid.per_fold([grids[owner] for owner in owners])
    check_unpenalised(data, whole.alphas, options.penalty_factor)
    models, path = problem.fit_folds(whole)

    bests, is_final = [], []
    for outer, (training, grid) in enumerate(zip(trainings, grids, strict=True)):
        folds = zip(np.flatnonzero(owners == outer)[1:].tolist(), training.inner.test, strict=True)
        scores = np.stack(
            [
                training.scorer(OffsetModels(models(fold), data.offset), test, grid.size)
                for fold, test in folds
            ]
        )
        mean = mean_over_folds(scores)
        if not tuning.per_target:
            mean, scores = mean.mean(axis=1, keepdims=True), scores.mean(axis=2, keepdims=True)
        bests.append(choose(mean, grid, standard_error(scores) if tuning.rule == "1se" else None))
        is_defined = (mean > -np.inf).any(axis=0).all()
        is_final.append(is_defined and tuning.is_final(alone[outer], grid, mean))

    chosen = [grid.pick(best) for grid, best in zip(grids, bests, strict=True)]
    finished: list[TunedModel | None] = []
    for _, run in itertools.groupby(chosen, _kind_of_penalty):
        own = slice(len(finished), len(finished) + len(list(run)))
        sets, targets = np.r_[own][:, None, None], np.arange(len(data.y))
        start = path.take(sets, np.stack(bests[own])[:, None], targets)
        fits = problem.finish(own, Grid.per_fold(chosen[own]), start)
        gap = max(float(path.unmet_gap()), float(fits.unmet_gap()))
        finished += [
            TunedModel(fits.take(place, 0).solution(data.design.shift), grid.alphas.ravel(), gap)
            for place, grid in enumerate(chosen[own])
        ]
    return [one if final else None for one, final in zip(finished, is_final, strict=True)]


def _kind_of_penalty(grid: Grid) -> tuple[bytes, bytes]:
    """Return what the folds of one solve must have in common."""
    return grid.l1_ratios.tobytes(), (grid.alphas == 0).tobytes()
