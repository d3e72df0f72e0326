"""Cross-validation folds as counts over the rows, so that X is never copied for a fold."""

import itertools
from collections.abc import Collection, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jaxreg._runtime.arrays import Array, assign, chunks, is_traced, namespace, stack

DEFAULT_FOLDS = 5
# The most folds that are held dense, or fitted together. More would share more work, but what
# they hold grows with their number times the rows, and with its square.
MOST_AT_ONCE = 64


class Runs:
    """Counts, (folds, rows), held as runs of equal values and read a few folds at a time."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows, self.folds = n_rows, list[tuple[np.ndarray, np.ndarray]]()

    def append(self, counts: np.ndarray) -> None:
        starts = np.flatnonzero(np.r_[True, counts[1:] != counts[:-1]])
        lengths = np.diff(starts, append=self.n_rows)
        self.folds.append((counts[starts], lengths.astype(np.min_scalar_type(lengths.max()))))

    def __len__(self) -> int:
        return len(self.folds)

    def __iter__(self) -> Iterator[np.ndarray]:
        return itertools.starmap(np.repeat, self.folds)

    def __getitem__(self, folds: slice) -> np.ndarray:
        return np.stack([np.repeat(*runs) for runs in self.folds[folds]])


class Folds(NamedTuple):
    """Arrays or, for many folds, `Runs`. Both can be iterated over and sliced."""

    train: Array  # (folds, rows) how often each row is trained on, as small unsigned integers
    test: Array  # (folds, rows) how often each row is scored

    def at(self, rows: np.ndarray) -> Folds:
        """Return the folds that these rows are in."""
        pairs = ((train[rows], test[rows]) for train, test in zip(*self, strict=True))
        return _collected(pairs, len(rows))

    def batches(self, size: int = MOST_AT_ONCE) -> Iterator[Folds]:
        """Yield dense folds, the first of which is one more: all rows, with none held out."""
        for part in chunks(1 + len(self.train), size):
            train, test = (sets[max(part.start - 1, 0) : max(part.stop - 1, 1)] for sets in self)
            if part.start == 0:
                xp = namespace(train, test)
                train = xp.concatenate([xp.ones_like(train[:1]), train])[part]
                test = xp.concatenate([xp.zeros_like(test[:1]), test])[part]
            yield Folds(train, test)


def _collected(pairs: Iterator[tuple[np.ndarray, np.ndarray]], n_rows: int) -> Folds:
    first = list(itertools.islice(pairs, MOST_AT_ONCE))
    if not first:
        raise ValueError("cv gave no folds. A generator is spent after one fit: pass a list.")
    if len(first) < MOST_AT_ONCE:
        return Folds(*map(np.stack, zip(*first, strict=True)))
    folds = Folds(Runs(n_rows), Runs(n_rows))
    for train, test in itertools.chain(first, pairs):
        folds.train.append(train)
        folds.test.append(test)
    return folds


def make_folds(
    cv: Any,
    n_rows: int,
    *,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    stratify: Array | None = None,
    shuffled: dict[int, np.ndarray] | None = None,
) -> Folds:
    """Build folds from None, a number, a splitter, (train, test) pairs or each row's fold number.

    A number gives consecutive blocks, taken within each class if `stratify` holds class codes.
    `X`, `y` and `groups` are only handed to a splitter. `shuffled` receives the training rows of
    the folds that do not list them in order, which counts cannot tell.
    """
    if groups is not None:
        _check_groups(cv, groups, n_rows)
    if isinstance(cv, Folds):
        return cv
    if cv is None or isinstance(cv, Integral):
        return _blocks(DEFAULT_FOLDS if cv is None else int(cv), n_rows, stratify)
    if numbers_rows(cv):
        return _numbered(_check_numbers(cv, n_rows))
    if hasattr(cv, "split"):
        X = np.empty((n_rows, 1)) if X is None else X
        y = stratify if y is None else y
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups=np.asarray(groups))
    pairs = (_count_pair(pair, fold, n_rows, shuffled) for fold, pair in enumerate(cv))
    return _collected(pairs, n_rows)


def folds_among(folds: Folds, rows: np.ndarray, n_rows: int) -> Folds:
    """Turn folds of some distinct `rows` into folds of all the rows."""

    def spread(counts: np.ndarray) -> np.ndarray:
        return assign(np.zeros(n_rows, counts.dtype), rows, counts)

    return _collected(zip(*(map(spread, sets) for sets in folds), strict=True), n_rows)


def leave_one_out_folds(n_rows: int, weight: Array | None, rule: str, scoring: Any) -> Folds:
    """Return the one fold of a problem that scores each row as if it had been left out."""
    if rule == "1se" and scoring is not None:
        raise ValueError(
            "Leave-one-out has a standard error only for its squared error. With rule='1se', "
            "leave scoring out, or pass a cv."
        )
    if (n_rows if weight is None or is_traced(weight) else np.count_nonzero(weight)) < 2:
        raise ValueError("Leave-one-out needs 2 rows of positive weight, but X has 1 sample.")
    return Folds(*np.ones((2, 1, n_rows), np.uint8))


def _blocks(n_folds: int, n_rows: int, stratify: Array | None) -> Folds:
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2 folds; got {n_folds}.")
    if n_folds > n_rows:
        raise ValueError(
            f"cv asks for {n_folds} folds, more than there are rows (n_samples={n_rows}). "
            "Use fewer folds or more rows."
        )
    # Dealing the rows out in turn fixes each fold's size. Sorting then makes the folds blocks.
    dealt = np.arange(n_rows) % n_folds
    if stratify is None:
        fold = np.repeat(np.arange(n_folds), np.bincount(dealt))
    else:
        fold = _within_classes(dealt, stratify)
    if is_traced(fold):
        test = stack([(fold == one).astype(np.uint8) for one in range(n_folds)])
        return Folds(1 - test, test)
    return _numbered(fold)


def numbers_rows(cv: Any) -> bool:
    """Tell whether `cv` is a sequence of scalars, and so gives each row its fold."""
    first = next(iter(cv), ()) if isinstance(cv, Collection) else ()
    return np.isscalar(first) or getattr(first, "ndim", None) == 0


def _check_numbers(cv: Any, n_rows: int) -> np.ndarray:
    numbers = np.asarray(cv)
    if numbers.shape != (n_rows,):
        raise ValueError(
            f"cv has {len(numbers)} entries, but X has {n_rows} rows. Pass a fold number for each "
            "row, or a list of (train, test) pairs."
        )
    if numbers.dtype.kind not in "biuf":
        raise ValueError(
            f"cv must hold fold numbers, but has {numbers.dtype} entries. To hold out each label "
            "in turn, pass them as `groups`, with `cv=LeaveOneGroupOut()`."
        )
    if (wrong := ~(numbers >= 0) | (numbers != np.floor(numbers))).any():
        raise ValueError(
            f"cv has the fold number {numbers[wrong][0]} in row {wrong.argmax()}. Use whole "
            "numbers from 0 up. For rows that no fold tests, pass scikit-learn's `PredefinedSplit`."
        )
    if numbers.min() == numbers.max():
        raise ValueError("cv puts every row in one fold, which leaves no rows to train on.")
    return numbers


def _numbered(fold: np.ndarray) -> Folds:
    """Hold out the rows of each number in turn, from the least up."""
    tests = ((fold == one).astype(np.uint8) for one in np.unique(fold))
    return _collected(((1 - test, test) for test in tests), len(fold))


def _within_classes(dealt: np.ndarray, codes: Array) -> Array:
    """Return each row's fold, once the folds that are dealt to a class are sorted."""
    xp = namespace(codes)
    # Classes are dealt in order of first appearance, so that their names do not matter.
    by_code = xp.argsort(codes, stable=True)
    first = by_code[xp.searchsorted(codes[by_code], codes)]
    order = xp.argsort(first, stable=True)
    dealt = xp.asarray(dealt)
    return assign(xp.empty_like(dealt), order, dealt[xp.lexsort((dealt, first[order]))])


def _count_pair(
    pair: Any, fold: int, n_rows: int, shuffled: dict[int, np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray]:
    try:
        train, test = pair
    except TypeError, ValueError:
        raise ValueError(f"Fold {fold} of cv must be a (train, test) pair of indices.") from None
    counts = (
        _count(train, f"The train set of fold {fold} of cv", n_rows),
        _count(test, f"The test set of fold {fold} of cv", n_rows),
    )
    if shuffled is not None and (rows := np.asarray(train)).dtype != bool:
        rows = rows.astype(np.intp) % n_rows
        if (rows[1:] < rows[:-1]).any():
            shuffled[fold] = rows[np.sort(np.unique(rows, return_index=True)[1])]
    return counts


def _count(indices: Any, where: str, n_rows: int) -> np.ndarray:
    rows = np.asarray(indices)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"{where} is empty. Give every fold rows to train on and rows to test.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ValueError(
            f"{where} must be integer indices or a boolean mask of {n_rows} rows; "
            f"got {rows.dtype} of shape {rows.shape}."
        )
    rows = rows.astype(np.intp, copy=False)
    if (outside := (rows < -n_rows) | (rows >= n_rows)).any():
        raise ValueError(
            f"{where} has index {rows[outside][0]}, out of range for {n_rows} rows. "
            "Give positions in X, not the labels of an index."
        )
    counts = np.bincount(rows % n_rows, minlength=n_rows)
    return counts.astype(np.min_scalar_type(counts.max()))


def is_from_sklearn(cv: Any) -> bool:
    """Tell whether `cv` is one of scikit-learn's own splitters."""
    return hasattr(cv, "split") and type(cv).__module__.startswith("sklearn.")


def uses_groups(cv: Any) -> bool:
    """Tell whether `cv` is a splitter that looks at groups."""
    # scikit-learn's own splitters declare whether they use groups. Any other is trusted to.
    if is_from_sklearn(cv):
        return bool(cv.get_metadata_routing().consumes("split", ["groups"]))
    return hasattr(cv, "split")


def _check_groups(cv: Any, groups: Any, n_rows: int) -> None:
    if not uses_groups(cv):
        raise ValueError(
            "groups was given, but cv would ignore it and split groups across folds. "
            "Pass a splitter such as `cv=GroupKFold()`, or leave groups out."
        )
    if np.shape(groups)[:1] != (n_rows,):
        raise ValueError(
            f"groups has shape {np.shape(groups)}. Pass one label for each of the {n_rows} rows."
        )
