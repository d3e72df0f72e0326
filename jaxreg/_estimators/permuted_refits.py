"""A study's refits and scores for many permutations of y, in as few batches as can be."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.data import Data, Rows
from jaxreg._estimators.held_out import held_out_scores, in_place, outer_scorer, scores_of
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.refits import (
    Refit,
    at_one_alpha,
    by_fit,
    can_batch,
    refit,
    tuned_together,
    within,
)
from jaxreg._estimators.ridge import RidgeCVBase, RidgeModel
from jaxreg._estimators.study import Kept, Study
from jaxreg._inputs import Inputs, class_weights
from jaxreg._inputs.placing import placed
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import FoldModels
from jaxreg._problems.result import Path
from jaxreg._runtime.arrays import Array, concatenate, divide, is_csr, namespace
from jaxreg._runtime.progress import counted_as
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.criteria.information import INFORMATION_CRITERIA
from jaxreg._selection.scorers import Scorer, decisions, held_out
from jaxreg._selection.scores import CLASSIFICATION_SCORES

# X is repeated for each class up to this many entries. Beyond it, the calls that a batch saves
# cost less than the rows that it adds.
_MOST_REPEATED = 2**17
# What chooses a classifier's alpha from each column of y, without knowing the rows' classes.
_WITHOUT_CLASSES = (
    *INFORMATION_CRITERIA,
    "neg_log_loss",
    "neg_mean_squared_error",
    "neg_mean_deviance",
)


def permuted_scores(
    study: Study, scoring: Any, orders: np.ndarray, kept: Kept
) -> Iterator[np.ndarray]:
    """Yield the scores of each of these permutations, (folds, targets or 1)."""
    batches = kept == "all" and can_batch(study)
    batches = batches and bool((study.weight[orders] == study.weight).all())
    # A callable reads an offset's column from X, which a batch leaves as it is.
    if study.inputs.offset_column is not None:
        batches &= not (callable(scoring) or callable(getattr(study.estimator, "scoring", None)))
    if batches and _can_be_targets(study):
        yield from _scores(study, scoring, orders, _as_targets(study, orders))
    elif batches and _can_be_weights(study, orders):
        yield from _scores(study, scoring, orders, _as_weights(study, orders))
    else:
        for order in orders:
            permuted = study.permuted(order, kept)
            yield held_out_scores(permuted, scoring, refit(permuted))


def _side_by_side(inputs: Inputs, orders: np.ndarray) -> Inputs:
    """Make each permutation some more columns of y."""
    y = to_host(inputs.y).reshape(len(inputs.y), -1)

    def permuted(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values.reshape(len(y), -1), y.shape)[orders.T].reshape(len(y), -1)

    offset = None if inputs.offset is None else permuted(inputs.offset)
    return inputs._replace(y=permuted(y), offset=offset, codes=None)


class _Columns(NamedTuple):
    """The models of one permutation, among those of many."""

    models: FoldModels
    columns: range

    def predict(self, rows: Rows, targets: slice) -> Array:
        own = self.columns[targets]
        return self.models.predict(rows, slice(own.start, own.stop))

    def test_error(self, rows: Rows, weight: Array) -> None:
        return None

    def path(self) -> Path:
        return self.models.path().take(slice(None), slice(self.columns.start, self.columns.stop))


def _each_apart(
    make: Callable[[Inputs, Data], Scorer], inputs: Inputs, wide: Data, orders: np.ndarray
) -> Scorer:
    """Score each permutation by a scorer of its own, as classes and callables need."""
    width, scorers = len(wide.y) // len(orders), []
    for first, order in zip(range(0, len(wide.y), width), orders, strict=True):
        moved = {name: getattr(inputs, name) for name in ("y", "codes", "offset")}
        moved = {name: to_host(rows)[order] for name, rows in moved.items() if rows is not None}
        data = wide._replace(y=wide.y[first : first + width])
        scorers.append((make(inputs._replace(**moved), data), range(first, first + width)))
    return lambda models, *fold: concatenate(
        [scorer(_Columns(models, columns), *fold) for scorer, columns in scorers], axis=1
    )


def _accuracies(study: Study, orders: np.ndarray) -> Scorer:
    """Score all permutations in one call, which the formula of the accuracy allows."""

    def scorer(models: FoldModels, test: Array, n_candidates: int) -> Array:
        rows, weight = held_out(test, study.weight)
        linear = to_host(models.predict(rows, slice(None)))
        linear = linear.reshape(n_candidates, len(orders), -1, len(weight))
        logits = np.asarray(decisions(study.inputs.datafit, linear))
        codes = study.inputs.codes[orders[:, rows]]
        return CLASSIFICATION_SCORES["accuracy"](codes, logits, weight)

    return scorer


def _scores(study: Study, scoring: Any, orders: np.ndarray, refits: list[Refit]) -> np.ndarray:
    """Score models that have the outputs of all permutations: (permutations, folds, targets)."""
    inputs, wide = study.inputs, _side_by_side(study.inputs, orders)

    def make(inputs: Inputs, data: Data) -> Scorer:
        return outer_scorer(study, inputs, data, scoring)

    with in_place(study, wide) as (data, _):
        if study.classes is not None and scoring in (None, "accuracy"):
            scorer = _accuracies(study, orders)
        elif inputs.codes is not None or callable(scoring):
            scorer = _each_apart(make, inputs, data, orders)
        else:
            scorer = make(wide, data)
        scores = scores_of(study, scorer, data, refits)
    return scores.reshape(len(scores), len(orders), -1).swapaxes(0, 1)


def _can_be_targets(study: Study) -> bool:
    """Tell whether a column of y gets the model among many that it would get in its own sample."""
    estimator, inputs = study.estimator, study.inputs
    weighs = getattr(estimator, "adaptive", False) or getattr(estimator, "class_weight", None)
    if weighs or inputs.joint or inputs.outcomes is not None:
        return False
    is_wide = inputs.X.shape[1] > study.n_rows
    if is_wide and isinstance(estimator, PathCV) and inputs.datafit.is_quadratic:
        return False  # On wide data only a lone target gets exact starts, which beat any batch.
    if study.posed is not None or estimator.alpha_per_target or inputs.y.size == study.n_rows:
        return True
    # Targets that share an alpha can be scored together, if their grid depends on X alone.
    if not isinstance(estimator, RidgeCVBase) or estimator.criterion:
        return False
    return study.inner is not None or estimator.rule == "min"


def _as_targets(study: Study, orders: np.ndarray) -> list[Refit]:
    if study.posed is None:
        trains = enumerate(study.folds.train)
        return [_tuned_targets(study, orders, fold, train) for fold, train in trains]
    _, inputs, grid = study.posed
    alphas, ratios = (np.tile(own.ravel(), len(orders) if len(own) > 1 else 1) for own in grid[:2])
    grid = Grid.per_target(alphas, ratios, grid.summed)
    posed = study.posed._replace(inputs=_side_by_side(inputs, orders), grid=grid)
    return at_one_alpha(study, posed, study.folds.train, len(orders))


def _tuned_targets(study: Study, orders: np.ndarray, fold: int, train: np.ndarray) -> Refit:
    """Tune every permutation on one outer fold, in one search."""
    estimator = study.variant(**({} if study.inner is None else {"cv": study.inner[fold]}))
    tuner = study.variant(alpha_per_target=True, _keeps_fold_models=False, _keeps_errors=False)
    inputs = within(study.inputs, train)
    folds = estimator._folds(inputs, None, None, None)
    scoring = estimator._scoring(inputs, folds)
    wide, width = _side_by_side(inputs, orders), inputs.y.size // study.n_rows

    def make(inputs: Inputs, data: Data) -> Scorer:
        return estimator._scorer(inputs, data, scoring)

    scope = placed(wide, tuner._parameters(), iterative=not isinstance(estimator, RidgeModel))
    with counted_as(len(orders)), scope as (data, options):
        scorer = None
        if callable(scoring) or (inputs.codes is not None and scoring not in _WITHOUT_CLASSES):
            scorer = _each_apart(make, inputs, data, orders)
        if width > 1 and not estimator.alpha_per_target:
            scorer = _pooled(scorer or make(wide, data), len(orders), width)
        model = tuner._search(wide, data, options, folds, scorer).model
        coef, intercept, *_ = model.solution(data.design.shift)
        return Refit.of(coef, intercept, None)


def _pooled(scorer: Scorer, n_orders: int, width: int) -> Scorer:
    """Give the columns of each permutation their mean score, so that they choose one alpha."""

    def pooled(models: FoldModels, test: Array, n_candidates: int) -> Array:
        scores = scorer(models, test, n_candidates).reshape(n_candidates, n_orders, -1)
        return namespace(scores).repeat(scores.mean(axis=2), width, axis=1)

    return pooled


def _can_be_weights(study: Study, orders: np.ndarray) -> bool:
    estimator, inputs, codes = study.estimator, study.inputs, study.classes
    if codes is None or inputs.offset is not None or callable(getattr(estimator, "scoring", None)):
        return False
    if study.posed is None and (study.inner is None or isinstance(estimator, RidgeModel)):
        return False
    if not (type(inputs.X) is np.ndarray or is_csr(inputs.X)):
        return False
    if inputs.X.size * len(inputs.classes) > _MOST_REPEATED:
        return False
    # Balanced weights follow the classes of a training set, which must then stay as they are.
    return estimator.class_weight != "balanced" or all(
        (train[orders] == train).all() for train in study.folds.train
    )


def _as_weights(study: Study, orders: np.ndarray) -> list[Refit]:
    """Fit permutations of classes as weights, over rows that are repeated once for each class."""
    estimator, codes = study.estimator, study.inputs.codes
    inputs = study.inputs if study.posed is None else study.posed.inputs
    n_classes, y_of_class = len(inputs.classes), inputs.y[np.unique_all(codes).indices]
    refits = []
    for fold, train in enumerate(study.folds.train):
        rows = np.tile(np.flatnonzero(train), n_classes)
        labels = np.arange(n_classes).repeat(len(rows) // n_classes)
        trains = train[rows] * (codes[orders[:, rows]] == labels)
        factors = estimator.class_weight
        if factors == "balanced":
            each = class_weights(factors, inputs.classes, codes, train * study.weight)
            totals = np.bincount(codes, each), np.bincount(codes, train * study.weight)
            factors = dict(zip(inputs.classes.tolist(), divide(*totals), strict=True))
        repeated = inputs._replace(
            X=inputs.X[rows],
            y=y_of_class[labels],
            codes=labels,
            weight=class_weights(factors, inputs.classes, labels, study.weight[rows]),
            test_weight=study.weight[rows],
        )
        found: list[Any]
        if study.posed is not None:
            found = at_one_alpha(study, study.posed._replace(inputs=repeated), trains)
        elif study.inner is not None:
            inner = study.inner[fold].at(rows)
            found = tuned_together(estimator, repeated, list(trains), [inner] * len(orders))
        pairs = zip(found, orders, strict=True)
        found = [one or by_fit(study.permuted(order), fold, train) for one, order in pairs]
        refits.append(Refit(*concatenate([one[:2] for one in found])))
    return refits
