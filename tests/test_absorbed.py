"""Leave-one-out ridge on a factor of many levels, against a refit without each row."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge as Reference

from jaxreg import RidgeCV
from jaxreg._design import sparse as sparse_design
from jaxreg._ridge import absorbed
from tests.support import assert_close, assert_same_model, counts

N, ALPHAS = 40, [1e-3, 1.0, 30.0]
rng = np.random.default_rng(0)
# One level is so common that its column is shifted, and several have one row.
TOWN = np.eye(12)[np.r_[:12, rng.integers(4, size=N - 12) * (rng.random(N - 12) < 0.2)]]
X = np.c_[1e3 + rng.normal(size=N), TOWN, np.eye(2)[np.arange(N) % 2]]
Y = (X - X.mean(axis=0)) @ rng.normal(size=(15, 2)) + rng.normal(size=(N, 2)) * [0.1, 5]


@pytest.fixture
def _any_size(monkeypatch):
    monkeypatch.setattr(sparse_design, "_LARGEST_FACTORISED", 0)
    monkeypatch.setattr(absorbed, "_GRID_COST", 0)


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_errors_are_those_of_refits(fit_intercept, monkeypatch):
    monkeypatch.setattr(absorbed, "LeaveOneOutProblem", None)
    weight = counts(N) / 2
    model = RidgeCV(ALPHAS, fit_intercept=fit_intercept, store_cv_results=True)
    model.fit(sparse.csr_array(X), Y, weight)
    for position, alpha in enumerate(ALPHAS):
        refit = Reference(alpha, fit_intercept=fit_intercept, solver="svd")
        left_out = [refit.fit(X, Y, weight * (np.arange(N) != i)).predict(X)[i] for i in range(N)]
        assert_close(model.cv_results_[..., position], weight[:, None] * (Y - left_out) ** 2, 1e-7)
    assert_same_model(model, refit.set_params(alpha=model.alpha_).fit(X, Y, weight))


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True, "rule": "1se"},
        {"alpha_per_target": True, "rule": "1se"},
        {"alphas": None, "scoring": "neg_mean_absolute_error"},
        {"penalty_factor": [0, np.inf, *[2] * 11, 0, 0]},
        {"penalty_factor": [1, *[0] * 12, 1, 1]},
        {"alphas": [0.0, 1.0]},
    ],
    ids=str,
)
def test_options_mean_what_they_do_for_dense_indicators(options):
    offset = np.linspace(0, 1, N)
    model, dense = (
        RidgeCV(**{"alphas": ALPHAS} | options).fit(data, Y, offset=offset)
        for data in (sparse.csr_array(X), X)
    )
    assert_close(model.alpha_, dense.alpha_)
    assert_close(model.cv_scores_, dense.cv_scores_, 1e-7)
    assert_close(model.predict(X, offset), dense.predict(X, offset))


def test_ten_thousand_levels_need_no_gram_matrix():
    town, age = rng.permutation(30_000) % 10_000, rng.normal(size=30_000)
    table = pd.DataFrame({"town": pd.Categorical(town), "age": age})
    y = rng.normal(size=10_000)[town] + age + rng.normal(size=30_000)
    tracemalloc.start()
    try:
        model = RidgeCV([0.1, 1, 10]).fit(table, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 80e6  # a tenth of that matrix
    assert model.alpha_ == 1  # the variance of the noise over that of the towns
    indicators = sparse.hstack([sparse.eye_array(10_000).tocsr()[town], age[:, None]])
    assert_same_model(model, Reference(solver="lsqr", tol=1e-13).fit(indicators, y))
