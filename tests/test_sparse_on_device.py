"""Sparse X under a trace and on an accelerator gives what dense X gives on the host."""

import functools

import jax
import numpy as np
import pytest
from jax.experimental.sparse import BCOO, BCSR, COO
from scipy import sparse
from sklearn.base import clone

from jaxreg import Lasso, LassoCV, PoissonRegressor, RidgeCV, penalties
from jaxreg import functional as F
from jaxreg._design import placement
from jaxreg._runtime import triplets
from jaxreg.testing import as_device
from tests.support import assert_close, assert_same_model, slow
from tests.test_sparse import classes, events, problem

pytestmark = pytest.mark.usefixtures("x64")

X, y = problem((120, 20))
X[:, 0] += 1e5


@pytest.fixture
def never_dense(monkeypatch):
    monkeypatch.setattr(placement, "_SMALL_SPARSE", 0)
    monkeypatch.setattr(triplets, "_BLOCK_ENTRIES", 200)


def untidy(X):
    """Return a BCOO with every entry in two halves, and padding."""
    half = BCOO.fromdense(X / 2, nse=np.count_nonzero(X) + 3)
    return BCOO((np.tile(half.data, 2), np.tile(half.indices, (2, 1))), shape=X.shape)


@pytest.mark.parametrize(
    ("solver", "target"),
    [
        (functools.partial(F.elastic_net, alphas=0.1, standardize=True), y),
        slow(functools.partial(F.multinomial, Cs=1.0, n_classes=3, l1_ratio=0.5), classes(3)(y)),
        slow(functools.partial(F.ridge, alphas=1.0, fit_intercept=False), y),
        slow(functools.partial(F.solve, alphas=0.1, penalty=penalties.Group([0, 1, 2, 3] * 5)), y),
        slow(lambda X, y: F.cross_validate(F.lasso, X, y, [1, 0.1], folds=2).solution, y),
    ],
)
def test_jit(solver, target, never_dense):
    found, expected = jax.jit(solver)(untidy(X), target), solver(X, target)
    assert found.converged
    assert_close(found.coef, expected.coef, 1e-6)
    assert_close(found.predict(BCSR.fromdense(X)), expected.predict(X), 1e-6)


@pytest.mark.parametrize(("solver", "target"), [(F.lasso, y), slow(F.poisson, events(y))])
def test_the_derivative_in_alpha_is_a_difference_quotient(solver, target, never_dense):
    def loss(alpha, X=X):
        return (solver(X, target, alpha).predict(X) ** 2).mean()

    expected = (loss(0.1 + 1e-5) - loss(0.1 - 1e-5)) / 2e-5
    assert_close(jax.grad(loss)(0.1, sparse.csr_array(X)), expected, 1e-5)


def test_a_large_X_is_never_dense_under_a_trace():
    shape, rng = (4001, 5003), np.random.default_rng(0)
    large = sparse.random_array(shape, density=1e-3, rng=rng)
    program = str(jax.make_jaxpr(lambda y: F.lasso(large, y, 0.1))(rng.random(shape[0])))
    assert "4001]" in program
    assert not any(f"{a},{b}]" in program for a in shape for b in shape)
    with pytest.raises(ValueError, match=r"loo.*dense"):
        jax.jit(lambda y: F.cross_validate(F.ridge, large, y, [1.0], folds="loo"))(np.ones(4001))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (RidgeCV(cv=2, scoring=lambda model, X, y: model.score(X, y)), y),
        slow(LassoCV(alphas=5, cv=2), y),
        slow(PoissonRegressor(), events(y)),
    ],
)
def test_estimators_on_a_gpu(model, target, never_dense):
    expected = clone(model).fit(X, target)
    with as_device("gpu"):
        assert_same_model(model.fit(untidy(X), target), expected, 1e-6)
        assert_close(model.predict(untidy(X)), expected.predict(X), 1e-6)


def test_on_a_cpu_a_jax_array_is_checked_and_fitted_as_scipys():
    assert_same_model(Lasso(0.1).fit(untidy(X), y), Lasso(0.1).fit(X, y))
    faulty = X.copy()
    faulty[7, 2] = np.nan
    with pytest.raises(ValueError, match="column 2, row 7"):
        Lasso().fit(BCOO.from_scipy_sparse(sparse.coo_array(faulty)), y)
    with pytest.raises(ValueError, match="BCOO or a BCSR"):
        Lasso().fit(COO((np.ones(1), np.zeros(1, int), np.zeros(1, int)), shape=X.shape), y)


def test_a_column_with_a_large_mean_and_a_zero_keeps_its_coefficient(never_dense):
    far, weight = X.copy(), np.arange(len(X)) != 5
    far[:, 0] += 1.7e9
    far[5] = 0
    solve = functools.partial(F.lasso, y=y, alphas=0.01, sample_weight=weight)
    assert_close(jax.jit(solve)(BCOO.fromdense(far)).coef, solve(far).coef, 1e-6)


def test_a_stored_zero_has_a_derivative_and_a_negative_index_counts_from_the_end():
    solution, places = F.ridge(X, y, 1.0), np.array([[-1, 2], [3, 1]])

    def predicted(data):
        return solution.predict(BCOO((data, places), shape=X.shape))[np.array([-1, 3])].sum()

    assert_close(jax.grad(predicted)(np.array([1.0, 0.0])), solution.coef[np.array([2, 1])])


def test_an_estimator_refuses_a_traced_array():
    with pytest.raises(TypeError, match="X is traced"):
        jax.jit(lambda X: Lasso().fit(X, y).coef_)(BCOO.fromdense(X))
