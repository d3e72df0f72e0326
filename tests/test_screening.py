"""One lasso on tall data, fitted on the columns that a trial on a few rows picks."""

import functools

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from jaxreg import Lasso
from jaxreg._design.placement import place
from jaxreg._problems import screening
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import on_all_rows
from jaxreg._problems.result import Options
from jaxreg._runtime.devices import fitting
from tests.support import TIGHT, assert_close, counts, regression, with_and_without_intercept

SHAPE = (1500, 20)


@pytest.fixture(autouse=True)
def _screen_small_data(monkeypatch):
    monkeypatch.setattr(screening, "_LEAST_FEATURES", 0)
    monkeypatch.setattr(screening, "_LEAST_ENTRIES", 0)


def fit(X, y, alpha, l1_ratio=1.0, weight=None, fit_intercept=True):
    """Return the model, and whether it took the whole Gram matrix."""
    with fitting(X) as settings:
        data = place(X, y, weight, fit_intercept, settings)
        problem = on_all_rows(PathProblem, data, Options(settings))
        path = problem.fit(Grid.per_target(np.array(alpha), np.array(l1_ratio)))
    return path.take(0, 0).solution(data.design.shift), "folds" in vars(problem)


@with_and_without_intercept
@pytest.mark.parametrize(
    ("alpha", "l1_ratio", "whole"),
    [(1e3, 1, False), (1, 1, False), (2, 0.7, False), (1e-4, 1, True)],
)
def test_agrees_with_scikit_learn(alpha, l1_ratio, whole, fit_intercept):
    (X, y), weight = regression(SHAPE), counts(SHAPE[0]) / 2
    y = y if fit_intercept else y - 3
    model, took_whole = fit(X, y, alpha, l1_ratio, weight, fit_intercept)
    expected = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept, **TIGHT)
    expected.fit(X, y, weight)
    assert took_whole == whole
    assert_close(model.coef, expected.coef_)
    assert_close(model.intercept, expected.intercept_)


def test_finds_a_column_that_the_trial_never_sees():
    X, y = regression(SHAPE)
    X[:, 15] = 30.0 * (np.arange(len(y)) == 1)
    y[1] += 200
    model, took_whole = fit(X + 1e4, y, 0.5)
    assert model.coef[15] > 1
    assert not took_whole
    assert_close(model.coef, ElasticNet(0.5, l1_ratio=1, **TIGHT).fit(X, y).coef_)


def test_names_the_column_that_is_out_of_range():
    X, y = regression(SHAPE)
    X[1, 15] = 1e200
    with pytest.raises(ValueError, match="column 15, has values too large"):
        fit(X, y, 0.5)


def test_the_estimator_screens(monkeypatch):
    sizes, set_up = [], PathProblem.folds.func
    spy = functools.cached_property(
        lambda self: sizes.append(self.train.sum() * self.data.design.shape[1]) or set_up(self)
    )
    spy.__set_name__(PathProblem, "folds")
    monkeypatch.setattr(PathProblem, "folds", spy)
    X, y = regression(SHAPE)
    assert_close(Lasso().fit(X, y).coef_, ElasticNet(l1_ratio=1, **TIGHT).fit(X, y).coef_)
    assert 0 < max(sizes) < X.size / 2
