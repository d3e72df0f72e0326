"""The benchmark's checks and arithmetic. Nothing here is timed."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model, model_selection

from benchmarks import accuracy, certificates, grids, references, summary
from benchmarks.costs import products
from benchmarks.problem import Fit, Problem
from benchmarks.process import OverTime
from benchmarks.race import Limits, Result, _Heat
from benchmarks.report import Ratio, speedup

TIGHT = {"tol": 1e-12, "max_iter": 100_000}
RNG = np.random.default_rng(0)
X = RNG.standard_normal((80, 6)) + 0.5
Y = X[:, 0] - 2 * X[:, 1] + RNG.standard_normal(80)
TARGETS = np.column_stack([Y, Y**2])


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
    assert_certifies(certificates.ridge_residual, TARGETS, linear_model.Ridge(alphas), alphas)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("cuts", [[0], [-2, 1]], ids=["binary", "multinomial"])
def test_logistic_violation(cuts, l1_ratio):
    model = linear_model.LogisticRegression(
        alpha=5.0, l1_ratio=l1_ratio, solver="saga", random_state=0, **TIGHT
    )
    alpha = model.alpha / len(Y)
    assert_certifies(certificates.logistic_violation, np.digitize(Y, cuts), model, alpha, l1_ratio)


def test_poisson_violation():
    model = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", **TIGHT)
    assert_certifies(certificates.poisson_violation, np.round(np.abs(Y)), model, 0.1, 0.0)


def assert_judged(problem, coef, intercept, alpha, l1_ratio=1.0):
    """The benchmark passes the optimum, and fails a slightly shrunken one."""
    assert abs(accuracy.worst_gap(problem, Fit(coef, intercept, alpha, l1_ratio))) < 1e-8
    assert accuracy.worst_gap(problem, Fit(0.95 * coef, intercept, alpha, l1_ratio)) > 1e-4


def lasso_with(**options):
    return Problem("elastic_net", "cv", X, Y, np.array([[0.1]]), [1.0], options=options)


def test_a_lasso_for_each_target():
    models = [linear_model.Lasso(a, **TIGHT).fit(X, y) for a, y in [(0.1, Y), (0.3, Y**2)]]
    coef, intercept = np.array([m.coef_ for m in models]), [m.intercept_ for m in models]
    assert_judged(replace(lasso_with(), y=TARGETS), coef, intercept, [0.1, 0.3])


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_multi_task_gap(l1_ratio):
    problem = grids.multi_task(X, TARGETS, 1e-2, l1_ratio)
    grid = linear_model.MultiTaskElasticNetCV(l1_ratio=l1_ratio, eps=1e-2).fit(X, problem.y).alphas_
    np.testing.assert_allclose(problem.alphas[0], grid)
    model = linear_model.MultiTaskElasticNet(0.1, l1_ratio=l1_ratio, **TIGHT).fit(X, problem.y)
    assert_judged(problem, model.coef_, model.intercept_, 0.1, l1_ratio)


def test_group_gap_on_orthogonal_columns():
    orthogonal = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(len(X))
    problem = grids.group_lasso(orthogonal, Y, 1e-2)
    assert problem.group_sizes == [2, 3, 1]
    parts = np.split(orthogonal.T @ problem.y / len(X), [2, 5])
    assert problem.alphas[0, 0] == pytest.approx(max(np.sqrt(np.mean(p**2)) for p in parts))
    coef = np.concatenate([p * max(0, 1 - 0.1 / np.sqrt(np.mean(p**2))) for p in parts])
    assert_judged(problem, coef, problem.y.mean(), 0.1)


def test_gaps_of_the_options():
    for options, factor in [
        ({"standardize": True}, X.std(axis=0)),
        ({"penalty_factor": [0, 1, 2, 3, 0.5, 1]}, np.array([1e-9, 1, 2, 3, 0.5, 1])),
    ]:
        model = linear_model.Lasso(0.1, **TIGHT).fit(X / factor, Y)
        assert_judged(lasso_with(**options), model.coef_ / factor, model.intercept_, 0.1)

    model = linear_model.Lasso(0.1, positive=True, **TIGHT).fit(X, Y)
    assert_judged(lasso_with(bounds=[0, 10]), model.coef_, model.intercept_, 0.1)
    outside = Fit(model.coef_, model.intercept_, 0.1, 1.0)
    assert accuracy.worst_gap(lasso_with(bounds=[0, 0.5]), outside) == np.inf

    model = linear_model.LinearRegression().fit(X[:, :2], Y)
    assert_judged(lasso_with(relax=True), np.pad(model.coef_, (0, 4)), model.intercept_, 0.1)


@pytest.mark.parametrize("shape", [(30, 25), (15, 60)])
def test_exact_supports(shape):
    rng = np.random.default_rng(1)
    X = rng.standard_normal(shape) + 2 * rng.standard_normal((shape[0], 1))
    y = X[:, 0] - X[:, 1] + rng.standard_normal(len(X))
    X, y = X - X.mean(axis=0), y - y.mean()
    alphas = 1.1 * grids.elastic_net(X, y, 1e-3, n_alphas=30).alphas[0] * y.std()
    expected = linear_model.lasso_path(X, y, alphas=alphas, **TIGHT)[1].T != 0
    assert (expected[:-1] & ~expected[1:]).any(), "no feature leaves this path"
    np.testing.assert_array_equal(references.exact_supports(X, y, alphas), expected)


def test_held_out_gradient_equals_finite_differences():
    def fit(factor):
        model = linear_model.Lasso(0.1, **TIGHT).fit(X[:64] / factor, Y[:64])
        return np.mean((model.predict(X[64:] / factor) - Y[64:]) ** 2), model.coef_

    loss, coef = fit(np.ones(6))
    expected = [(fit(1 + step)[0] - fit(1 - step)[0]) / 2e-4 for step in 1e-4 * np.eye(6)]
    found = references.held_out_loss_and_gradient(lasso_with(), coef)
    np.testing.assert_allclose(np.append(*found), [loss, *expected], atol=1e-6)


@pytest.mark.parametrize("n_rows", [80, 5], ids=["tall", "wide"])
def test_banded_residual_and_cv_loss(n_rows):
    problem = grids.banded_ridge(X[:n_rows], TARGETS[:n_rows], 2)
    alphas = np.array([[0.5, 20.0], [3.0, 1.0]])
    coef, intercept, losses = [], [], []
    for root, y in zip(np.sqrt(alphas.repeat(3, axis=1)), problem.y.T, strict=True):
        model = linear_model.Ridge(1.0).fit(problem.X / root, y)
        coef.append(model.coef_ / root)
        intercept.append(model.intercept_)
        scoring = "neg_mean_squared_error"
        losses.append(-model_selection.cross_val_score(model, problem.X / root, y, scoring=scoring))
    assert_judged(problem, np.array(coef), intercept, alphas)
    loss = accuracy.banded_cv_loss(problem, Fit(coef, intercept, alphas, 0.0))
    assert loss == pytest.approx(np.mean(losses))


def test_only_products_within_the_span_and_outside_compilation_count(monkeypatch):
    monkeypatch.setattr(products.COMPILING, "spans", [(1.7, 1.9)])
    places = [
        "dgemm_kernel_SKYLAKEX (/numpy.libs/libscipy_openblas64_.so)",
        "ynn::dot_fp32_4x64x1_1x16x1_avx512 (/jaxlib/libjax_common.so)",
        "blas_thread_server (/numpy.libs/libscipy_openblas64_.so)",
        "Eigen::ThreadPoolTempl<EigenEnvironment>::GlobalSteal (/jaxlib/libjax_common.so)",
        "DOUBLE_multiply (/blas/numpy/_multiarray_umath.so)",
    ]
    samples = [(moment, place) for moment in (0.5, 1.5, 1.8) for place in places]
    assert products.count(samples, 1, 2) == {"samples": 5, "blas": 1, "xla": 1}


def test_summary_divides_by_the_baseline_only_times_that_count():
    rows = [
        {"workload": name, "contender": "jaxreg", "baseline": baseline, **asdict(result)}
        for name, baseline, result in [
            ("plain", "", Result(warm=2.0)),
            ("bounds", "plain", Result(warm=3.0)),
            ("relax", "plain", Result("failed its check", warm=1.0)),
        ]
    ]
    assert summary.table(rows).splitlines()[2:] == [
        "| plain | 2 |  |",
        "| bounds | 3 | 1.50× |",
        "| relax | failed its check |  |",
    ]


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


class ScriptedPeer:
    """A worker whose settings take given times. The gap of a fit tells which one made it."""

    def __init__(self, times, folder):
        self.times, self.folder, self.calls = times, folder, []
        self.peak_memory = self.reset_peak_memory = lambda: 0

    def receive(self, _):
        return {"settings": list(map(str, self.times)), "version": "", "blas": []}

    def ask(self, request, time_limit):
        if request == "save":
            return self.fit(self.calls[-1]).save(self.folder)
        self.calls.append(request)
        if self.times[request] > time_limit:
            raise OverTime
        return {"seconds": self.times[request], "warnings": []}

    def fit(self, setting):
        return Fit(np.zeros((1, 6)), setting, 0.1, 1.0)


@pytest.mark.parametrize(
    ("times", "calls", "best"),
    [
        ([0.6, 0.4, 0.5], [0, 0, 1, 2, 1, 1], 1),
        ([2, 1.5, 2.5], [0, 0, 1, 2], 1),
        ([2, 30], [0, 0, 1], 0),
        ([8, 6, 7, 9], [0, 1, 2], 1),
        ([12, 13], [0], 0),
    ],
)
def test_a_peer_is_shown_with_the_best_setting_that_it_tried(times, calls, best, tmp_path):
    peer, problem = ScriptedPeer(times, tmp_path), lasso_with()
    result = _Heat("scikit-learn", peer, problem, tmp_path, Limits(20, np.inf)).run()
    assert peer.calls == calls
    assert (result.status, result.warm, result.setting) == ("ok", times[best], str(times[best]))
    assert result.gap == accuracy.worst_gap(problem, peer.fit(best))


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
