"""Lasso paths on wide data with few rows, which start from the homotopy."""

import numpy as np
import pytest

from jaxreg import LassoCV, lasso_path
from jaxreg._paths import elastic_net, few_rows
from tests.support import counts, regression

SHAPE, TOL = (24, 120), 1e-4


def design(kind, shape=SHAPE):
    X, y = regression(shape)
    if kind == "duplicates":
        X[:, 60:] = X[:, :60] * np.resize([1, -1, 2], 60)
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


@pytest.fixture(autouse=True)
def _takes_the_homotopy(monkeypatch):
    calls = []

    def starts(*arguments):
        calls.append(arguments)
        return few_rows.homotopy_starts(*arguments)

    monkeypatch.setattr(elastic_net, "homotopy_starts", starts)
    yield
    assert calls


designs = pytest.mark.parametrize("kind", ["plain", "duplicates", "binary", "low rank"])
signs = pytest.mark.parametrize("positive", [False, True])


@designs
@signs
@pytest.mark.parametrize(("eps", "n_alphas"), [(1e-3, 100), (1e-7, 100), (1e-3, 3)])
def test_every_point_meets_tol(kind, positive, eps, n_alphas):
    X, y = design(kind)
    alphas, coefs, _ = lasso_path(X, y, eps=eps, alphas=n_alphas, positive=positive)
    assert gaps(X, y, coefs.T, alphas, positive).max() <= TOL
    assert not positive or coefs.min() >= 0


@designs
@signs
def test_weights_are_repeats(kind, positive):
    X, y = design(kind)
    weight = counts(len(y))
    model = LassoCV(cv=3, positive=positive, store_path=True).fit(X, y, weight)
    X, y = X.repeat(weight, axis=0), y.repeat(weight)
    assert gaps(X, y, model.coef_path_, model.alphas_, positive, centre=True).max() <= TOL


def test_later_twins_get_no_weight():
    X, y = regression(SHAPE)
    X[:, 60:] = X[:, :60]
    assert not lasso_path(X, y)[1][60:].any()


@pytest.mark.parametrize("factor", [0, -3, np.nan])
def test_a_homotopy_gone_astray_is_repaired(factor, monkeypatch):
    follow = few_rows._follow

    def astray(*arguments):
        state, segments = follow(*arguments)
        return state, segments._replace(coef=factor * np.asarray(segments.coef))

    monkeypatch.setattr(few_rows, "_follow", astray)
    X, y = design("plain")
    alphas, coefs, _ = lasso_path(X, y)
    assert gaps(X, y, coefs.T, alphas, positive=False).max() <= TOL
