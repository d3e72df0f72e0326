"""Choosing an alpha for each band: a coarse grid, then descent on the cross-validation error."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.memory import require_memory
from jaxreg._design.scales import deviations
from jaxreg._design.units import fold_units
from jaxreg._problems.result import Options
from jaxreg._ridge.banded import BandedFold
from jaxreg._ridge.banded.lbfgs import Minimum, minimise_each
from jaxreg._ridge.banded.systems import Bands
from jaxreg._ridge.banded.tall import tall_folds
from jaxreg._ridge.banded.wide import wide_folds
from jaxreg._runtime.arrays import Array, assign, chunks, concatenate, divide
from jaxreg._runtime.parallel import parallel_map
from jaxreg._runtime.progress import advance, expect
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.choice import standard_error
from jaxreg._selection.folds import Folds
from jaxreg._selection.search import check_training_weight

# Gains are in units of one over their band's sum of squares. At the least a band adds nothing, and
# at the greatest its alpha still outweighs the rounding of a factorisation.
_LEAST_GAIN, _GREATEST_GAIN = 1e-8, 1e13
# A column with less than this share of its band's sum of squares is shrunk even at that gain.
_LEAST_SHARE = 10 / _GREATEST_GAIN
# The grid's gains for its leading band. Smaller ones come first, so ties go to the strongest alpha.
_MULTIPLES = np.geomspace(1e-1, 1e11, 19)
# The grid also favours and slights each band by this factor, if there are at most so many bands.
# Each such mixture costs an eigendecomposition for each fold.
_CONTRAST, _FEW_BANDS = 30.0, 8
# Descent takes a gain to be a multiple of sinh(z)². That is a logarithm for large gains, but a
# useless band's optimum is at z = 0, and not at the end of a plateau. The strongest band starts at
# the second z, and none below the first: the error then curves about equally in all of them.
_STARTS = 0.2, 1.2
# A band is hardly shrunk from this many times its knee on, the gain that halves a typical
# direction. The error is then too flat to descend, and the band is tried at these multiples of it.
_PLATEAU, _TRIALS = 10.0, (100.0, 10.0, 1.0, 0.01)
# With more bands than this, a step gains so small a share of what is left that `tol` is tightened.
_QUICK_BANDS = 4
# Halvings of the range in which the one-standard-error rule looks: they leave 2% of alpha.
_BISECTIONS, _WIDEST_RATIO = 10, 1e9
# Entries of the matrices that are factorised at a time, one for each target.
_CHUNK_ENTRIES = 2**20


class BandedSearch(NamedTuple):
    alphas: Array  # (targets or 1, bands)
    scores: Array  # (folds, targets) at those alphas
    coef: Array  # (targets, features) refitted on all rows
    level: Array  # (targets,)
    n_iter: Array  # (targets or 1,)
    converged: Array  # (targets or 1,)


class _Criterion(NamedTuple):
    """The folds' mean squared errors. A problem is a target, or all that share alphas."""

    folds: list[BandedFold]
    unit: Array  # (bands,) of the gains
    n_targets: int
    per_target: bool

    def by_problem(self, values: Array) -> Array:
        """Turn (..., targets) into (..., problems)."""
        return values if self.per_target else values.mean(axis=-1, keepdims=True)

    def batches(self, gains: Array, problems: Array) -> list[tuple[Array, Array]]:
        """Return gains and their targets, in the batches that a fold takes."""
        if not self.per_target:
            return [(gains * self.unit, np.arange(self.n_targets))]
        parts = chunks(len(problems), _CHUNK_ENTRIES // self.folds[0].size ** 2)
        return [(gains[part] * self.unit, problems[part]) for part in parts]

    def errors(self, gains: Array, problems: Array) -> tuple[Array, Array]:
        """Return errors, (folds, targets), and their gradients, (folds, targets, bands)."""
        tasks = [(fold, batch) for fold in self.folds for batch in self.batches(gains, problems)]
        flops = len(self.folds) * len(gains) * self.folds[0].size ** 3
        found = parallel_map(lambda task: task[0].error(*task[1]), tasks, flops)
        errors, gradients = concatenate(list(found))
        errors = errors.reshape(len(self.folds), -1)
        advance(errors.size)
        return errors, gradients.reshape(*errors.shape, -1)

    def best_of_grid(self, mixtures: Array) -> Array:
        """Return each problem's best multiple of a mixture of the bands, (problems, bands)."""
        tasks = [(fold, mixture * self.unit) for fold in self.folds for mixture in mixtures]
        flops = 10 * len(tasks) * self.folds[0].size ** 3
        errors = np.zeros((len(mixtures), len(_MULTIPLES), self.n_targets))
        found = parallel_map(lambda task: task[0].errors_along(task[1], _MULTIPLES), tasks, flops)
        for task, along in enumerate(found):
            errors[task % len(mixtures)] += along
            advance(along.size)
        errors = self.by_problem(errors.reshape(-1, self.n_targets))
        best = (errors <= errors.min(axis=0) * (1 + 1e-10)).argmax(axis=0)
        return (mixtures[:, None] * _MULTIPLES[:, None]).reshape(len(errors), -1)[best]


def _mixtures(squares: Array) -> Array:
    """Return the ratios of gains that the grid tries, (mixtures, bands). One is plain ridge's."""
    tilts = np.eye(len(squares))[: len(squares) * (len(squares) <= _FEW_BANDS)]
    mixtures = np.vstack([squares, squares**0, _CONTRAST**tilts, _CONTRAST**-tilts])
    return np.unique((mixtures / mixtures.max(axis=1, keepdims=True)).astype(np.float32), axis=0)


def _descend(criterion: _Criterion, start: Array, problems: Array, options: Options) -> Minimum:
    """Minimise the logarithm of these problems' mean errors, so that `tol` is relative."""
    strongest = start.max(axis=1, keepdims=True)
    scale = np.minimum(strongest / np.sinh(_STARTS[1]) ** 2, start / np.sinh(_STARTS[0]) ** 2)

    def gains_at(z: Array, at: Array | slice) -> tuple[Array, Array]:
        """Return the gains, and the slopes of their logarithms."""
        gains = _LEAST_GAIN + scale[at] * np.sinh(z) ** 2
        slopes = scale[at] * np.sinh(2 * z) / gains
        return np.minimum(gains, _GREATEST_GAIN), slopes * (gains < _GREATEST_GAIN)

    def evaluate(z: Array, at: Array) -> tuple[Array, Array]:
        gains, slopes = gains_at(z, at)
        errors, gradients = criterion.errors(gains, problems[at])
        error = criterion.by_problem(errors.mean(axis=0)) + np.finfo(float).tiny
        gradient = criterion.by_problem(gradients.mean(axis=0).T).T
        return np.log(error), gradient * slopes / error[:, None]

    tol = options.tol / max(start.shape[1] / _QUICK_BANDS, 1) ** 3
    found = minimise_each(evaluate, np.arcsinh((start / scale) ** 0.5), tol, options.max_iter)
    return found._replace(point=gains_at(found.point, slice(None))[0])


def _off_plateaus(
    criterion: _Criterion, found: Minimum, knee: Array, tol: float
) -> tuple[Array, Array]:
    """Shrink one unshrunk band after another, where that helps. Also tell which problems gained."""
    gains, error = found.point.copy(), np.exp(found.value)
    for band, multiple in itertools.product(range(len(knee)), _TRIALS):
        problems = np.flatnonzero(found.point[:, band] > knee[band] * max(_PLATEAU, 2 * multiple))
        if len(problems):
            trial = gains[problems]
            trial[:, band] = knee[band] * multiple
            errors = criterion.by_problem(criterion.errors(trial, problems)[0].mean(axis=0))
            better = errors < error[problems]
            gains[problems[better]], error[problems[better]] = trial[better], errors[better]
    return gains, error < np.exp(found.value - tol)


def _minimise(criterion: _Criterion, start: Array, knee: Array, options: Options) -> Minimum:
    """Descend, and do so again from wherever leaving a plateau has lowered the error."""
    found = _descend(criterion, start, np.arange(len(start)), options)
    while (left := options.max_iter - found.n_iter.max()) > 0:
        gains, gained = _off_plateaus(criterion, found, knee, options.tol)
        if not len(problems := np.flatnonzero(gained)):
            break
        again = _descend(criterion, gains[problems], problems, options._replace(max_iter=left))
        again = again._replace(n_iter=again.n_iter + found.n_iter[problems])
        found = Minimum(
            *(assign(old, problems, new) for old, new in zip(found, again, strict=True))
        )
    return found


def _within_one_error(criterion: _Criterion, gains: Array) -> Array:
    """Strengthen a problem's alphas by one factor, until its error is a standard error up."""
    problems = np.arange(len(gains))
    errors = criterion.by_problem(criterion.errors(gains, problems)[0])
    limit = errors.mean(axis=0) + standard_error(errors[:, None])[0]
    for halving in range(1, _BISECTIONS + 1):
        trial = gains / _WIDEST_RATIO ** (0.5**halving)
        error = criterion.by_problem(criterion.errors(trial, problems)[0].mean(axis=0))
        gains = np.where((error <= limit)[:, None], trial, gains)
    return gains


def _bands(data: Data, train: Array, codes: Array, options: Options) -> Bands:
    factor = np.ones(len(codes)) if options.penalty_factor is None else options.penalty_factor
    unit = to_host(deviations(data, train)) if options.standardize else np.ones((len(train), 1))
    factor = to_host(factor)
    return Bands(codes, divide(1, factor**0.5) / unit, np.flatnonzero(factor == 0))


def _refuse_dwarfed(scale: Array, stretch: Array, codes: Array) -> None:
    """Refuse columns that the large units of others would keep out of the model.

    Where a column is further from 1 than its band is, it is the one that is negligible.
    """
    small = (
        scale * (stretch > 0) * np.bincount(codes, (scale * (stretch > 0)) ** 2)[codes] ** 0.5 > 1
    )
    for squares in (scale * stretch) ** 2, (scale * (stretch > 0)) ** 2:
        small &= squares < _LEAST_SHARE * np.bincount(codes, squares)[codes]
    if small.any():
        raise ValueError(
            f"X, column {small.argmax()}, is over a million times smaller than the rest of its "
            "group, so every alpha in reach would shrink it away. Pass standardize=True, or give "
            "the large columns their own group."
        )


def _require_memory(data: Data, n_sets: int, n_bands: int) -> None:
    n_rows, n_features = data.design.shape
    # The copies that are made while the matrices are built and decomposed count as three sets.
    per_set = 6 * n_features if n_features <= n_rows else n_bands * n_rows
    entries = (n_sets + 3) * (per_set + 4 * len(data.y)) * min(n_rows, n_features)
    require_memory(8 * entries, data, "Use fewer folds, feature groups, rows or features.")


def _banded_folds(
    data: Data, folds: Folds, wanted: Array, codes: Array, options: Options
) -> Iterator[BandedFold]:
    """Yield all rows as a training set, and then the folds, as far as they are `wanted`."""
    form = tall_folds if len(codes) <= len(data.weight) else wide_folds
    for train, test in folds.batches():
        own, wanted = np.split(wanted, [len(train)])
        test = np.where(test.any(axis=1, keepdims=True), test, train)  # Moments need some rows.
        if own.any():
            yield from form(data, train[own], test[own], _bands(data, train[own], codes, options))


def search_bands(
    data: Data, folds: Folds, codes: Array, options: Options, per_target: bool, rule: str
) -> BandedSearch:
    """Tune the alphas of the bands that `codes` numbers, and refit on all rows."""
    check_training_weight(data, folds.train)
    weight, n_targets = to_host(data.weight), len(data.y)
    scored = np.array([test @ weight > 0 for test in folds.test])
    if scored.sum() < 1 + (rule == "1se"):
        raise ValueError(
            f"rule={rule!r} needs at least {1 + (rule == '1se')} fold(s) whose test rows have "
            f"weight, but cv gives {scored.sum()}."
        )
    _require_memory(data, 1 + scored.sum(), codes.max() + 1)
    all_rows = np.ones((1, len(weight)), np.uint8)
    bands = _bands(data, all_rows, codes, options)
    scale = to_host(fold_units(data, all_rows)[1])[0]
    _refuse_dwarfed(scale, bands.stretch[0], codes)
    squares = np.bincount(codes, weight.sum() * (scale * bands.stretch[0]) ** 2)
    squares = np.where(squares > 0, squares, squares.max() or 1)
    mixtures = _mixtures(squares)
    expect(int(scored.sum()) * n_targets * len(mixtures) * len(_MULTIPLES))

    everything, *tested = _banded_folds(data, folds, np.r_[True, scored], codes, options)
    criterion = _Criterion(tested, 1 / squares, n_targets, per_target)
    knee = np.minimum(np.bincount(codes), len(weight)).astype(float)
    start = criterion.best_of_grid(mixtures)
    gains, _, n_iter, converged = _minimise(criterion, start, knee, options)
    if rule == "1se":
        gains = _within_one_error(criterion, gains)

    problems, scores = np.arange(len(gains)), np.full((len(scored), n_targets), np.nan)
    scores[scored] = -criterion.errors(gains, problems)[0]
    coef, level = concatenate(
        [everything.model(*one) for one in criterion.batches(gains, problems)]
    )
    return BandedSearch(squares / gains, scores, coef, level, n_iter, converged)
