"""Lasso paths that start from the homotopy."""

import tracemalloc

import jax
import numpy as np
import pytest

from jaxreg import Lasso, LassoCV, lasso_path
from jaxreg._homotopy import follower
from jaxreg._homotopy.tableau import Tableau
from jaxreg._problems import batch
from jaxreg._terms import quadratic_term
from tests.support import counts, regression

# Tall, wide with all features in the tableau, and wide with candidates. Two need several runs.
TALL, FEW, MANY = (150, 120), (24, 120), (100, 800)
TOL = 1e-4


def design(kind, shape):
    X, y = regression(shape)
    if kind == "duplicates":
        X[:, -60:] = X[:, :60] * np.resize([1, -1, 2], 60)
        X[-4:] = X[:4]
    elif kind == "binary":  # With integer y, several columns reach the bound at once.
        X = (np.random.default_rng(0).random(shape) < 0.15).astype(float)
        y = X[:, :6].sum(axis=1)
    elif kind == "low rank":
        X = X[:, :5] @ np.random.default_rng(0).normal(size=(5, shape[1]))
    return X, y


def gaps(X, y, coefs, alphas, positive, centre=False):
    """Return the relative duality gap of each row of `coefs`."""
    if centre:
        X, y = X - X.mean(axis=0), y - y.mean()
    residual, l1 = y - coefs @ X.T, len(y) * alphas
    pull = (residual @ X if positive else abs(residual @ X)).max(axis=1)
    scale, squares = l1 / np.maximum(pull, l1), (residual**2).sum(axis=1)
    primal = squares / 2 + l1 * abs(coefs).sum(axis=1)
    return (primal - scale * (residual @ y) + scale**2 * squares / 2) / (y @ y)


def spy(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


@pytest.fixture(autouse=True)
def _takes_the_homotopy(monkeypatch):
    calls = spy(monkeypatch, batch, "exact_starts")
    yield
    assert calls


shapes = pytest.mark.parametrize("shape", [TALL, FEW, MANY], ids=["tall", "few", "many"])
designs = pytest.mark.parametrize("kind", ["plain", "duplicates", "binary", "low rank"])
signs = pytest.mark.parametrize("positive", [False, True])


@shapes
@designs
@signs
@pytest.mark.parametrize(("eps", "n_alphas"), [(1e-3, 100), (1e-7, 100), (1e-3, 3)])
def test_every_point_meets_tol(shape, kind, positive, eps, n_alphas):
    X, y = design(kind, shape)
    alphas, coefs, _ = lasso_path(X, y, eps=eps, alphas=n_alphas, positive=positive)
    assert gaps(X, y, coefs.T, alphas, positive).max() <= TOL
    assert not positive or coefs.min() >= 0


@shapes
@signs
def test_the_starts_are_exact(shape, positive, monkeypatch):
    repairs = spy(monkeypatch, quadratic_term, "minimise")
    X, y = design("plain", shape)
    alphas, coefs, _ = lasso_path(X, y, positive=positive)
    assert not repairs
    assert gaps(X, y, coefs.T, alphas, positive).max() <= 1e-10


@shapes
@designs
@signs
def test_weights_are_repeats(shape, kind, positive):
    X, y = design(kind, shape)
    weight = counts(len(y))
    model = LassoCV(cv=3, positive=positive, store_path=True).fit(X, y, weight)
    X, y = X.repeat(weight, axis=0), y.repeat(weight)
    assert gaps(X, y, model.coef_path_, model.alphas_, positive, centre=True).max() <= TOL


@shapes
def test_later_duplicates_get_no_weight(shape):
    X, y = regression(shape)
    X[:, -60:] = X[:, :60]
    assert not lasso_path(X, y)[1][-60:].any()


@shapes
@pytest.mark.parametrize("limit", ["_PIVOTS_PER_ALPHA", "LARGEST_TABLEAU"])
def test_iteration_goes_on_where_the_homotopy_stops(shape, limit, monkeypatch):
    monkeypatch.setattr(follower, "_LEAST_PIVOTS", 1)
    monkeypatch.setattr(follower, limit, 0)
    X, y = design("plain", shape)
    alphas, coefs, _ = lasso_path(X, y)
    assert gaps(X, y, coefs.T, alphas, positive=False).max() <= TOL
    coef = Lasso(alphas[-1], fit_intercept=False).fit(X, y).coef_
    assert gaps(X, y, coef[None], alphas[-1:], positive=False).max() <= 1e-10


@shapes
@pytest.mark.parametrize("factor", [0, -3, np.nan])
def test_a_homotopy_gone_astray_is_repaired(shape, factor, monkeypatch):
    collect = Tableau.collect

    def astray(tableau):
        run = collect(tableau)
        return run._replace(coef=factor * run.coef)

    monkeypatch.setattr(Tableau, "collect", astray)
    X, y = design("plain", shape)
    alphas, coefs, _ = lasso_path(X, y)
    assert gaps(X, y, coefs.T, alphas, positive=False).max() <= TOL


@shapes
@pytest.mark.parametrize("unit", [1e-110, 1e110])
def test_the_unit_of_x_does_not_matter(shape, unit):
    X, y = design("plain", shape)
    scaled, plain = lasso_path(X * unit, y)[1], lasso_path(X, y)[1]
    np.testing.assert_allclose(scaled * unit, plain, atol=1e-7)


def test_a_constant_column_makes_no_nan():
    X, y = design("plain", TALL)
    X[:, 0] = 1
    with jax.debug_nans(True), jax.debug_infs(True):
        assert Lasso(0.1).fit(X, y).coef_[0] == 0


def test_many_folds_hold_few_tableaux_at_a_time():
    X, y = design("plain", (24, 500))
    folds = [(np.delete(np.arange(24), row), [row]) for row in range(24)] * 4
    model = LassoCV(cv=folds, alphas=3, eps=0.3).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(folds) * 8 * 500**2 / 3
