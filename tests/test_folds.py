"""Folds against scikit-learn's splitters."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from jaxreg import LassoCV, LogisticRegressionCV, RidgeCV
from jaxreg._selection.folds import MOST_AT_ONCE, make_folds
from tests.support import regression


def assert_same(folds, splits):
    for train, test, (train_rows, test_rows) in zip(*folds, splits, strict=True):
        assert train.dtype == test.dtype == np.uint8
        assert_array_equal(np.flatnonzero(train), train_rows)
        assert_array_equal(np.flatnonzero(test), test_rows)


@pytest.mark.parametrize("cv", [None, 2, np.int64(7)])
@pytest.mark.parametrize("n_rows", [70, 83, 101])
def test_a_number_of_folds(cv, n_rows):
    codes = np.random.default_rng(n_rows).integers(4, size=n_rows)
    assert_same(make_folds(cv, n_rows), KFold(cv or 5).split(codes))
    assert_same(
        make_folds(cv, n_rows, stratify=codes), StratifiedKFold(cv or 5).split(codes, codes)
    )


def test_splitters():
    groups = np.arange(20) % 4
    assert_same(make_folds(TimeSeriesSplit(3), 20), TimeSeriesSplit(3).split(groups))
    cv = GroupKFold(2)
    assert_same(make_folds(cv, 20, groups=groups), cv.split(groups, groups=groups))
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    assert_same(make_folds(cv, 20, stratify=groups), cv.split(groups, groups))


@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(MOST_AT_ONCE, shuffle=True, random_state=0)])
@pytest.mark.parametrize("size", [1, 2, 50])
def test_many_folds_in_batches(cv, size):
    folds, rows = make_folds(cv, 300), np.arange(300)
    assert_same(folds, cv.split(rows))
    train, test = map(np.concatenate, zip(*folds.batches(size), strict=True))
    assert_same((train, test), [(rows, []), *cv.split(rows)])


@pytest.mark.parametrize("kind", [list, np.float32, pd.Series, pl.Series, jnp.asarray])
def test_a_fold_number_for_each_row(kind):
    numbers = np.random.default_rng(0).choice([7, 1, 2], 20)
    assert_same(make_folds(kind(numbers), 20), PredefinedSplit(numbers).split())


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV, LogisticRegressionCV])
def test_estimators_take_fold_numbers(kind):
    X, y = regression()
    y, numbers = (y > np.median(y)) * 1, np.arange(60) % 3 + 1
    given, split = (kind(cv=cv).fit(X, y) for cv in (numbers, PredefinedSplit(numbers)))
    assert_array_equal(given.cv_scores_, split.cv_scores_)


def test_pairs_with_repeats_and_masks():
    folds = make_folds(iter([([0] * 300 + [1], [-1]), ([True, False, True], [1, 1])]), 3)
    assert_array_equal(folds.train, [[300, 1, 0], [1, 0, 1]])
    assert_array_equal(folds.test, [[0, 0, 1], [0, 2, 0]])


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (5, None, "5 folds.*n_samples=4"),
        (1, None, "at least 2"),
        ([], None, "no folds"),
        ([0, 1], None, "2 entries, but X has 4 rows.*pair"),
        ([[0], [1]], None, "pair"),
        ([3, 3, 3, 3], None, "every row in one fold"),
        ([0, 1, -1, 1], None, "-1 in row 2.*PredefinedSplit"),
        ([0, 1, 0.5, 1], None, "0.5 in row 2"),
        ([0, np.nan, 0, 1], None, "nan in row 1"),
        (list("abab"), None, "LeaveOneGroupOut"),
        ([([], [1])], None, "train set of fold 0.*empty"),
        ([([0], [False] * 4)], None, "test set of fold 0.*empty"),
        ([([0], [4])], None, "index 4, out of range"),
        ([([0.5], [1])], None, "integer indices"),
        ([([True], [1])], None, "mask of 4 rows"),
        (2, [0, 0, 1, 1], "GroupKFold"),
        (KFold(2), [0, 0, 1, 1], "GroupKFold"),
        (GroupKFold(2), [0, 1], "groups has shape"),
    ],
)
def test_bad_folds(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        make_folds(cv, 4, groups=groups)
