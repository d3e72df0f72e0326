"""Sparse X gives what dense X gives, by every route, without becoming dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from jaxreg import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    PoissonRegressorCV,
    Ridge,
    RidgeClassifier,
    RidgeClassifierCV,
    RidgeCV,
    enet_path,
)
from jaxreg import functional as F
from jaxreg._design.sparse import SparseDesign
from tests.support import (
    assert_close,
    assert_same_model,
    counts,
    run_python,
    with_and_without_intercept,
)

both_shapes = pytest.mark.parametrize("shape", [(120, 20), (30, 50)], ids=["tall", "wide"])


def problem(shape, mean=0.0):
    """Return mostly zeros, with a full column, an empty one and an empty row, and a signal."""
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, shape) * (rng.random(shape) < 0.25)
    X[:, 0], X[:, 4], X[5] = rng.normal(size=len(X)), 0, 0
    y = X[:, :4] @ [1, -2, 1.5, 1] + 0.5 * rng.normal(size=len(X))
    X[:, 0] += mean
    return X, y


def classes(count):
    return lambda y: y.argsort().argsort() * count // len(y)


def events(y):
    return np.round(np.exp(y / 3))


def two_targets(y):
    return np.c_[y, y[::-1]]


MODELS = {
    "ridge": (Ridge(), two_targets),
    "ridge-positive": (Ridge(positive=True), np.copy),
    "ridge-loo": (RidgeCV(), np.copy),
    "ridge-cv": (RidgeCV([0.1, 1, 10], cv=3), two_targets),
    "ridge-classes": (RidgeClassifier(), classes(3)),
    "ridge-classes-loo": (RidgeClassifierCV(), classes(2)),
    "lasso": (Lasso(0.05), two_targets),
    "net": (ElasticNet(0.05), np.copy),
    "lasso-cv": (LassoCV(alphas=4, eps=0.1, cv=3, tol=1e-12), np.copy),
    "net-cv": (ElasticNetCV(alphas=4, eps=0.1, cv=3, tol=1e-12), np.copy),
    "logistic": (LogisticRegression(), classes(2)),
    "logistic-l1": (LogisticRegression(l1_ratio=1), classes(2)),
    "multinomial": (LogisticRegression(), classes(3)),
    "logistic-cv": (LogisticRegressionCV(Cs=[0.1, 1], cv=3, tol=1e-9), classes(2)),
    "poisson": (PoissonRegressor(alpha=0.1, l1_ratio=0.5), events),
    "poisson-cv": (PoissonRegressorCV(alphas=[1, 0.1], cv=3, tol=1e-9), events),
}


@pytest.fixture
def as_if_large(monkeypatch):
    """Send small problems the way of large ones: no Gram matrix, kernel or dense copy."""
    monkeypatch.setattr("jaxreg._design.sparse._LARGEST_FACTORISED", 0)
    monkeypatch.setattr("jaxreg._objective.sparse_quadratic._LARGEST_GRAM", 0)
    monkeypatch.setattr("jaxreg._design.centred._SPARSE_COST", 0)
    monkeypatch.setattr(SparseDesign, "dense_entries", 400)


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@with_and_without_intercept
@both_shapes
@pytest.mark.parametrize("name", MODELS)
def test_equals_dense(name, shape, fit_intercept, large, request):
    if large:
        request.getfixturevalue("as_if_large")
    model, targets = MODELS[name]
    model = clone(model).set_params(fit_intercept=fit_intercept)
    X, y = problem(shape, mean=1e6 * fit_intercept)
    ours, dense = (
        clone(model).fit(one, targets(y), sample_weight=counts(len(y)))
        for one in (sparse.csr_array(X), X)
    )
    assert_same_model(ours, dense, 1e-7)
    if hasattr(dense, "cv_scores_"):
        assert_close(ours.cv_scores_, dense.cv_scores_, 1e-4)


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool])
def test_layouts_and_dtypes(layout, dtype):
    X, y = problem((30, 50))
    X = X.astype(dtype)
    given = layout(X)
    ours, dense = (ElasticNet(0.05).fit(one, y) for one in (given, X))
    assert ours.coef_.dtype == dense.coef_.dtype
    assert_same_model(ours, dense, 1e-6)
    np.testing.assert_array_equal(given.toarray(), X)


@pytest.mark.parametrize("name", ["ridge", "ridge-loo", "lasso", "logistic", "poisson"])
@both_shapes
def test_no_entries_at_all(name, shape):
    model, targets = MODELS[name]
    assert not clone(model).fit(sparse.csr_array(shape), targets(problem(shape)[1])).coef_.any()


@both_shapes
def test_path(shape):
    X, y = problem(shape)
    ours, dense = (enet_path(one, y, alphas=5, tol=1e-14) for one in (sparse.csr_array(X), X))
    assert_close(ours[0], dense[0])
    assert_close(ours[1], dense[1], 1e-6)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("solver", [F.ridge, F.lasso])
def test_functional(solver):
    X, y = problem((120, 20))
    ours, dense = (solver(one, y, 0.05) for one in (sparse.csr_array(X), X))
    assert ours.converged
    assert_close(ours.coef, dense.coef, 1e-6)
    ours, dense = (F.cross_validate(solver, one, y, [1, 0.1]) for one in (sparse.csr_array(X), X))
    assert_close(ours.solution.coef, dense.solution.coef, 1e-6)


def test_stays_on_the_host_whatever_the_device(use_device):
    X, y = problem((120, 20))
    dense = Lasso(0.05).fit(X, y)
    use_device("tpu")
    assert_same_model(Lasso(0.05).fit(sparse.csr_array(X), y), dense)


@both_shapes
def test_least_squares_in_blocks(shape, monkeypatch):
    monkeypatch.setattr(SparseDesign, "dense_entries", 400)
    X, y = problem(shape)
    X[:, 6], X[:, 7] = X[:, 1], X[:, 2] * (1 + 1e-6 * np.cos(np.arange(len(X))))
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    assert_close(Ridge(0).fit(sparse.csr_array(X), y).coef_, expected, 1e-7)


@both_shapes
@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("shaped", [False, True])
def test_alpha_zero_gives_the_solution_of_least_norm(shape, large, shaped, request):
    if large:
        request.getfixturevalue("as_if_large")
    X, y = problem(shape)
    X[:, 6], X[:, 7], X[:, 8:11] = 30 * X[:, 1], X[:, 2] - X[:, 3], np.eye(3)[counts(len(y)) % 3]
    weight = counts(len(y), 1) if shaped else np.ones(len(y))
    factor = np.linspace(1, 1 + 3 * shaped, shape[1])
    mean = np.average(X, 0, weight)
    stretched = (X - mean) * weight[:, None] ** 0.5 / factor**0.5
    expected = np.linalg.lstsq(stretched, y * weight**0.5, rcond=1e-12)[0] / factor**0.5
    model = Ridge(0, penalty_factor=factor).fit(sparse.csr_array(X), y, weight)
    assert_close(model.coef_, expected, 1e-7)
    assert_close(model.intercept_, np.average(y, 0, weight) - mean @ expected, 1e-7)
    tuned = RidgeCV([0, 1], cv=2)
    ours, dense = (tuned.fit(one, y, weight).cv_scores_ for one in (sparse.csr_array(X), X))
    assert_close(ours, dense, 1e-4)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (Ridge(0), (100_000, 200)),
        (Ridge(0), (200, 100_000)),
        (RidgeCV(), (100_000, 200)),
        (Ridge(), (4000, 5000)),
        (LassoCV(alphas=3, eps=0.5, cv=2), (4000, 5000)),
        (LogisticRegression(), (4000, 5000)),
    ],
    ids=str,
)
def test_is_never_dense(model, shape):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=1e-3, format="csr", rng=rng)
    y = 1.0 * (X @ rng.normal(size=shape[1]) > 0)
    tracemalloc.start()
    try:
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * np.prod(shape) / 2


def test_dense_fits_do_not_import_sparse():
    code = """
import sys, numpy as np, scipy.linalg, jaxreg
before = "scipy.sparse" in sys.modules
jaxreg.RidgeCV(cv=2).fit(np.eye(6, 3), np.arange(6))
print(before, "scipy.sparse" in sys.modules)
"""
    assert run_python(code).split() == ["False", "False"]
