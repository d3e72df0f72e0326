"""Cross-validation: fit every fold, score every candidate, choose and refit."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.scales import check_unpenalised
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import (
    FoldModels,
    OffsetModels,
    PathModels,
    Problem,
    ScoredByRow,
    target_chunks,
)
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import Array, as_slice, chunks, divide, is_traced, namespace
from jaxreg._runtime.parallel import parallel_map
from jaxreg._runtime.progress import expect, reach
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.choice import choose, mean_over_folds, standard_error
from jaxreg._selection.folds import MOST_AT_ONCE, Folds
from jaxreg._selection.scorers import Scorer


class Search(NamedTuple):
    """The outcome of cross-validation."""

    grid: Grid
    scores: Array  # (folds, candidates, targets or 1)
    errors: Array | None  # (folds, candidates, targets) mean squared errors, on request
    mean_scores: Array  # (candidates, targets or 1) over the folds, and over targets that share
    best: Array  # (targets or 1,) the chosen candidates
    best_score: Array  # (targets or 1,)
    model: Path  # (targets,) refitted on all rows
    unmet_gap: Array  # () the largest gap among the fold models that did not converge, or zero
    first_models: Callable[[int], FoldModels]  # at 0, every candidate on all rows
    fold_models: list[FoldModels]  # kept only on request
    problem: Problem  # whose first training set is all rows


def check_training_weight(data: Data, train: Array) -> None:
    if not is_traced(data.weight, train):
        weighted = np.asarray(data.weight > 0)
        for fold, counts in enumerate(train):
            if not counts[weighted].any():
                raise ValueError(
                    f"sample_weight is zero on every training row of fold {fold}. "
                    "Shuffle the rows, or pass a cv that spreads the weighted rows."
                )


def _with_offset(models: Callable[[int], FoldModels], offset: Array, fold: int) -> FoldModels:
    return OffsetModels(models(fold), offset)


def search(
    kind: type[Problem],
    data: Data,
    folds: Folds,
    make_grid: Callable[[Problem], Grid],
    scorer: Scorer,
    options: Options,
    *,
    n_candidates: int,
    per_target: bool = False,
    keep_models: bool = False,
    rule: str = "min",
    by_error: Scorer | None = None,
) -> Search:
    """Tune a kind of problem. All rows form one more fold, the first, which warms the refit.

    `by_error` scores the squared error, which is then kept whichever score chooses.
    """
    check_training_weight(data, folds.train)
    if rule == "1se" and len(folds.train) < 2 and not issubclass(kind, ScoredByRow):
        raise ValueError("rule='1se' needs at least 2 folds to estimate a standard error.")
    n_sets = 1 + len(folds.train)
    size = options.settings.chunk_bytes // kind.bytes_per_fold(data, n_candidates)
    size = min(max(size, 2), MOST_AT_ONCE)
    kind.require_memory(data, -(-n_sets // len(chunks(n_sets, size))), n_candidates)

    scores, errors, kept, unmet_gap = [], [], [], 0.0
    per_fold = n_candidates * len(data.y) // data.n_outputs
    expect(n_sets * per_fold)
    for batch, (train, test) in enumerate(folds.batches(size)):
        problem = kind(data, train, test, options)
        if batch == 0:
            grid = make_grid(problem)
            check_unpenalised(data, grid.alphas, options.penalty_factor)
        without_offset, path = problem.fit_folds(grid)
        models = functools.partial(_with_offset, without_offset, data.offset)
        if batch == 0:
            first_problem, first_models, first_path = problem, models, path
        if path is not None:
            unmet_gap = namespace(path.gap).maximum(unmet_gap, path.unmet_gap())
        tested = range(batch == 0, len(train))
        flops = 0 if path is not None else 10 * min(data.design.shape) ** 3 * len(tested)
        for fold, fold_models in zip(tested, parallel_map(models, tested, flops), strict=True):
            scores.append(scorer(fold_models, test[fold], grid.size))
            if by_error is not None:
                scored = fold_models, test[fold], grid.size
                errors.append(-scores[-1] if by_error is scorer else -by_error(*scored))
            if keep_models:  # Coefficients, unlike a factorisation, do not grow with the rows.
                few = n_sets <= MOST_AT_ONCE
                path_alone = None if few else PathModels(data, fold_models.path())
                kept.append(OffsetModels(path_alone, data.offset) if path_alone else fold_models)
            reach((1 + len(scores)) * per_fold)

    xp = namespace(*scores, data.y)
    stacked = xp.stack(scores)
    mean = mean_over_folds(stacked)
    mean = mean if per_target else mean.mean(axis=1, keepdims=True)
    error = None
    if rule == "1se" and isinstance(first_problem, ScoredByRow):
        error = first_problem.standard_error(per_target)
    elif rule == "1se":
        error = standard_error(stacked if per_target else stacked.mean(axis=2, keepdims=True))
    best = choose(mean, grid, error)
    start = None
    if first_path is not None:
        targets = np.arange(first_path.level.shape[2])
        start = first_path.take(0).take(best, targets)
    model = first_problem.fit(grid.pick(best), start).take(0)
    best_score = mean[best, np.arange(len(best))]
    outcome = best, best_score, model, unmet_gap, first_models, kept, first_problem
    return Search(grid, stacked, xp.stack(errors) if errors else None, mean, *outcome)


def out_of_fold(result: Search, folds: Folds) -> np.ndarray:
    """Return each row's held-out linear predictor at the chosen candidates, (targets, rows).

    A row that several folds test gets their mean, and one that none tests gets NaN.
    """
    n_targets = len(result.model.level)
    best = np.broadcast_to(np.asarray(result.best), n_targets)
    times = sum((test > 0).astype(int) for test in folds.test)
    total = np.zeros((n_targets, *np.shape(times)))
    for models, test in zip(result.fold_models, folds.test, strict=True):
        rows = as_slice(np.flatnonzero(test))
        for targets in target_chunks(n_targets, result.grid.size, int(np.count_nonzero(test))):
            predicted = to_host(models.predict(rows, targets))
            total[targets, rows] += predicted[best[targets], np.arange(predicted.shape[1])]
    return np.where(times > 0, divide(total, times), np.nan)
