"""The permutation test of a cross-validated score."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from jaxreg._estimators.fitting import one_or_many, without_lone_target
from jaxreg._estimators.held_out import check_scoring, target_names
from jaxreg._estimators.permuted_refits import permuted_scores
from jaxreg._estimators.ridge import RidgeModel
from jaxreg._estimators.study import Kept, Study
from jaxreg._estimators.table import Table
from jaxreg._estimators.tuning import UNDEFINED_SCORE
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.row_labels import number_labels
from jaxreg._runtime.arrays import chunks, divide, is_csr
from jaxreg._runtime.devices import settings_for
from jaxreg._runtime.progress import expect, progress_bar
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.choice import mean_over_folds
from jaxreg._selection.draws import generator
from jaxreg._selection.folds import Folds, is_from_sklearn
from jaxreg._selection.grids import DEFAULT_ALPHAS
from jaxreg._selection.permutations import Exchange, crossed, p_values, spread_within
from jaxreg.exceptions import GridEdgeWarning

# Permutations are confined further only if this share of y's variance can still move.
_MOVABLE = 0.8
# Folds count as stratified if y varies between them by less than this share of what it does in so
# many permutations.
_STRATIFIED, _TRIALS = 0.5, 10
# Bytes that a column of y takes for each row, and for each coefficient that is fitted to it.
_ROW_BYTES, _COEF_BYTES = 128, 48


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Table):
    """What `permutation_test` found.

    Attributes
    ----------
    score : float or array of shape (targets,)
        The mean over the folds.
    null_scores : array of shape (permutations, [targets])
    pvalue : float or array of shape (targets,)
    adjusted_pvalue : float or array of shape (targets,)
        It controls the chance of any false discovery among the targets.
    target_names : array of shape (targets,), or None
    """

    score: Any
    null_scores: np.ndarray
    pvalue: Any
    adjusted_pvalue: Any
    target_names: np.ndarray | None

    def _heading(self) -> str:
        return f"Permutation test of the held-out score, with {len(self.null_scores)} permutations"

    def _columns(self) -> dict[str, np.ndarray]:
        null = self.null_scores.reshape(len(self.null_scores), 1, -1)
        return {
            "target": np.arange(null.shape[2]) if self.target_names is None else self.target_names,
            "score": np.atleast_1d(self.score),
            "null_mean": mean_over_folds(null)[0],
            "pvalue": np.atleast_1d(self.pvalue),
            "adjusted_pvalue": np.atleast_1d(self.adjusted_pvalue),
        }


def permutation_test(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_permutations: int = 1000,
    cv: Any = 5,
    scoring: Any = None,
    blocks: Any = None,
    random_state: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    strata: Any = None,
) -> PermutationTest:
    """Test whether X predicts y, by repeating `nested_cv` on permutations of y.

    ``pvalue = (1 + #{null_scores ≥ score}) / (1 + n_permutations)``. A cross-validated estimator
    is tuned anew for each permutation and fold.

    Parameters
    ----------
    estimator, X, y, cv, scoring, strata
        As in `nested_cv`. All columns of y are permuted together, within any strata.
    n_permutations : int, default=1000
    blocks : array of shape (rows,), optional
        A label for each row. Rows exchange their y only within a block.
    random_state : int or NumPy random generator, optional
    sample_weight, offset
        As in `nested_cv`. They move with y. Rows of weight zero stay where they are.
    groups : array of shape (rows,), optional
        Labels for the splitter, and by default the blocks. If each group has a single y, whole
        groups exchange it.

    Returns
    -------
    PermutationTest
        With `score`, `null_scores`, `pvalue` and `adjusted_pvalue`, for each target.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import Ridge, permutation_test
    >>> *X, noise = np.random.default_rng(0).normal(size=(4, 100))
    >>> permutation_test(Ridge(), np.transpose(X), X[0] + noise, n_permutations=999).pvalue
    0.001
    """
    check_parameters(locals())

    cv = list(cv) if isinstance(cv, Iterator) else cv
    study = Study(estimator, X, y, cv, sample_weight, offset, groups, strata)
    check_scoring(study, scoring)
    rng = generator(random_state)
    exchange, kept = _confined(study, _exchange(study, blocks), rng)

    means: list[np.ndarray] = []
    with progress_bar(estimator.progress), warnings.catch_warnings():
        # Without a signal, the strongest penalty of any grid is the best.
        warnings.simplefilter("ignore", GridEdgeWarning)
        expect((1 + n_permutations) * len(study.folds.train))
        for batch in chunks(1 + n_permutations, _batch_size(study)):
            orders = exchange.draw(rng, batch.stop - batch.start)
            if not means:  # The observed y goes the way of the others, and gets their rounding.
                orders[0] = np.arange(study.n_rows)
            for scores in permuted_scores(study, scoring, orders, kept):
                means.append(mean_over_folds(scores[:, None])[0])
                if len(means) == 1 and np.isnan(means[0]).all():
                    raise ValueError(UNDEFINED_SCORE)

    scores = np.array(means)
    plain, adjusted = map(one_or_many, p_values(scores))
    null, names = without_lone_target(scores[1:]), target_names(y, scores.shape[1])
    return PermutationTest(one_or_many(scores[0]), null, plain, adjusted, names)


def _batch_size(study: Study) -> int:
    """Return how many permutations fit in memory at once."""
    n_models = len(study.folds.train) if study.inner is None else 1 + len(study.inner[0].train)
    # Direct ridge scores its candidates without holding their coefficients.
    is_direct = isinstance(study.estimator, RidgeModel) and not is_csr(study.inputs.X)
    n_models *= DEFAULT_ALPHAS if study.posed is None and not is_direct else 1
    column = _ROW_BYTES * study.n_rows + _COEF_BYTES * n_models * study.inputs.X.shape[1]
    return settings_for(study.inputs.X).chunk_bytes // (column * _moving(study).shape[1])


def _moving(study: Study) -> np.ndarray:
    """Return y as numbers, (rows, columns)."""
    inputs = study.inputs
    y = inputs.y if inputs.outcomes is None else inputs.outcomes
    return to_host(y).reshape(study.n_rows, -1)


def _spread(study: Study, cells: np.ndarray) -> np.ndarray:
    counted = study.weight > 0
    return spread_within(cells[counted], _moving(study)[counted])


def _exchange(study: Study, blocks: Any) -> Exchange:
    """Read which rows are exchangeable if X says nothing about y."""
    groups, cells, units = study.group_numbers, study.weight > 0, np.arange(study.n_rows)
    if groups is not None and not _spread(study, groups).any():
        units = groups
        own = [one for one in (study.weight, study.inputs.offset) if one is not None]
        if spread_within(groups, np.column_stack(own)).any():
            raise ValueError(
                "Each group has a single y, so whole groups exchange it, with their weights and "
                "offsets. Give all rows of a group the same sample_weight and offset."
            )
    elif blocks is None:
        blocks = groups
    for name, labels in (("blocks", blocks), ("strata", study.strata)):
        numbers = number_labels(labels, name, study.n_rows)
        if numbers is not None and units is groups and spread_within(units, numbers[:, None]).any():
            raise ValueError(f"Whole groups exchange y, so each must lie within one of the {name}.")
        cells = cells if numbers is None else crossed(cells, numbers)
    if not _spread(study, cells).any():
        raise ValueError(
            "y is constant within every block, so no permutation changes it. To let whole sets of "
            "rows exchange their y, pass them as `groups`, with a splitter such as `GroupKFold()`."
        )
    return Exchange(cells.astype(np.intp), units)


def _confined(study: Study, exchange: Exchange, rng: np.random.Generator) -> tuple[Exchange, Kept]:
    """Let permutations keep the weights and the make-up of the folds, where that costs no power.

    They can then share one batch, and the test is still exact. Also tells which folds are kept.
    """
    least, units = _MOVABLE * _spread(study, exchange.cells), exchange.units

    def confined(labels: Iterable[np.ndarray]) -> Exchange | None:
        cells = exchange.cells
        for one in labels:
            cells = crossed(cells, one)
            if (_spread(study, cells) < least).any():
                return None
        splits_groups = spread_within(units, cells[:, None]).any()
        return None if splits_groups else exchange._replace(cells=cells)

    def within(splits: list[Folds]) -> Exchange | None:
        # Whole groups keep a fold's make-up only if they trade with others of their size.
        return confined(itertools.chain([np.bincount(units)[units]], _sets(splits)))

    def follow_y(folds_of: Callable[[Study], list[Folds]], kept: Kept) -> bool:
        trial = study.permuted(exchange.draw(rng, 1)[0], kept)
        pairs = itertools.zip_longest(_sets(folds_of(study)), _sets(folds_of(trial)))
        return not all(itertools.starmap(np.array_equal, pairs))

    exchange = free = confined([study.weight]) or exchange
    drawn_anew, given = follow_y(lambda one: [one.folds], "none"), _are_given(study.cv)
    # Stratified folds raise a score, so every permutation needs them as stratified as y has them.
    if drawn_anew or given or study.classes is not None:
        exchange = within([study.folds]) or exchange
    if exchange is free and drawn_anew:
        return free, "none"
    if exchange is free and given and _look_stratified(study, free.draw(rng, _TRIALS)):
        return free, "moved"
    if study.inner is None or not follow_y(lambda one: one.inner or [], "outer"):
        return exchange, "all"
    finest = within(study.inner)
    return (finest, "all") if finest else (exchange, "outer")


def _are_given(cv: Any) -> bool:
    """Tell whether the folds may have been made beforehand, from y."""
    if is_from_sklearn(cv):
        return hasattr(cv, "test_fold")
    return not isinstance(cv, Integral | None)


def _look_stratified(study: Study, orders: np.ndarray) -> bool:
    """Tell whether y is spread over the test sets more evenly than these permutations of it."""
    y, counted = _moving(study).astype(np.float64), study.weight > 0
    y = np.where(counted[:, None], y - y[counted].mean(axis=0), 0)[:, np.ptp(y[counted], 0) > 0]

    def imbalance(y: np.ndarray) -> np.ndarray:
        return np.sum([(test @ y) ** 2 for test in study.folds.test], axis=0)

    by_chance = np.mean([imbalance(y[order]) for order in orders], axis=0)
    return bool(divide(imbalance(y), by_chance).mean() < _STRATIFIED)


def _sets(splits: list[Folds]) -> Iterator[np.ndarray]:
    """Yield the counts of every training and test set."""
    return itertools.chain(*itertools.chain(*splits))
