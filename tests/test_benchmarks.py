"""The benchmark's checks and arithmetic. Nothing here is timed."""

from dataclasses import asdict

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

from benchmarks import certificates, grids
from benchmarks.problem import Fit, Problem
from benchmarks.race import Result
from benchmarks.report import Ratio, speedup

TIGHT = {"tol": 1e-12, "max_iter": 100_000}
RNG = np.random.default_rng(0)
X = RNG.standard_normal((80, 6)) + 0.5
Y = X[:, 0] - 2 * X[:, 1] + RNG.standard_normal(80)


def assert_certifies(certificate, y, model, *penalty):
    """Near zero at the optimum, large beside it, and the same for sparse X."""
    coef, intercept = model.fit(X, y).coef_, model.intercept_
    assert np.all(np.abs(certificate(X, y, coef, intercept, *penalty)) < 1e-8)
    # Unequal shifts, because a common one leaves a multinomial model as it is.
    shifted = intercept + np.linspace(0.5, 1, np.size(intercept))
    assert np.all(certificate(X, y, coef, shifted, *penalty) > 1e-3)
    perturbed = certificate(X, y, coef + 0.1, intercept, *penalty)
    assert np.all(perturbed > 1e-3)
    from_sparse = certificate(sparse.csr_matrix(X), y, coef + 0.1, intercept, *penalty)
    np.testing.assert_allclose(from_sparse, perturbed)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_relative_gap(l1_ratio):
    model = linear_model.ElasticNet(alpha=0.1, l1_ratio=l1_ratio, **TIGHT)
    assert_certifies(certificates.relative_gap, Y, model, 0.1, l1_ratio)


def test_relative_gap_of_a_loose_path_equals_scikit_learns():
    alphas, coef, gaps = linear_model.lasso_path(X, Y, alphas=5, tol=1e-2)
    ours = certificates.relative_gap(X, Y, coef.T, None, alphas)
    np.testing.assert_allclose(ours, gaps * len(Y) / (Y @ Y), atol=1e-12)


def test_ridge_residual_with_an_alpha_per_target():
    alphas = np.array([0.1, 30.0])
    targets = np.column_stack([Y, Y**2])
    assert_certifies(certificates.ridge_residual, targets, linear_model.Ridge(alphas), alphas)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("cuts", [[0], [-2, 1]], ids=["binary", "multinomial"])
def test_logistic_violation(cuts, l1_ratio):
    model = linear_model.LogisticRegression(
        C=0.2, l1_ratio=l1_ratio, solver="saga", random_state=0, **TIGHT
    )
    alpha = 1 / (len(Y) * model.C)
    assert_certifies(certificates.logistic_violation, np.digitize(Y, cuts), model, alpha, l1_ratio)


def test_poisson_violation():
    model = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", **TIGHT)
    assert_certifies(certificates.poisson_violation, np.round(np.abs(Y)), model, 0.1, 0.0)


def test_elastic_net_grid_is_scikit_learns_automatic_one():
    problem = grids.elastic_net(X, Y, eps=1e-2, l1_ratios=(0.1, 1.0))
    model = linear_model.ElasticNetCV(l1_ratio=problem.l1_ratios, eps=problem.eps)
    np.testing.assert_allclose(problem.alphas, model.fit(problem.X, problem.y).alphas_)


def test_problems_and_fits_survive_the_trip_between_processes(tmp_path):
    problem = grids.ridge(sparse.csr_matrix(X), Y)
    problem.save(tmp_path)
    loaded = Problem.load(tmp_path)
    np.testing.assert_array_equal(loaded.X.toarray(), X)
    np.testing.assert_array_equal(loaded.alphas, problem.alphas)

    Fit(np.asfortranarray(X), Y, 1.0, 1.0).save(tmp_path)
    np.testing.assert_array_equal(Fit.load(tmp_path, X.shape[1]).coef, X)


def test_speedup_shows_losses_and_bounds_and_needs_a_passed_check():
    own, quick, stopped, missing, inexact = map(
        asdict,
        [
            Result(warm=2.0),
            Result(warm=1.0),
            Result("over the limit", at_least=60.0),
            Result("missing"),
            Result("failed its check", warm=0.1),
        ],
    )
    assert speedup(own, [quick, stopped, missing]) == Ratio(0.5, is_lower_bound=False)
    assert speedup(own, [stopped, missing]) == Ratio(30.0, is_lower_bound=True)
    assert speedup(own, [missing]) is None
    assert speedup(inexact, [quick]) is None
