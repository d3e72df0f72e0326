"""Cox models, against a partial likelihood that is written apart, and against R's `survival`."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from jaxreg import CoxRegressor, CoxRegressorCV, datafits
from jaxreg.exceptions import ConvergenceWarning
from tests.objectives import cox, cox_terms, draw
from tests.support import assert_close, counts

X, y = draw(datafits.Cox())
RNG = np.random.default_rng(1)
INTERVALS = np.c_[np.floor(y[:, 0] * RNG.random(len(y))), y]
STRATA = RNG.choice(["a", "b", "c"], len(y))
WEIGHT = counts(len(y)) / 2
KINDS = [(y, None), (y, STRATA), (INTERVALS, None), (INTERVALS, STRATA)]
every_kind = pytest.mark.parametrize(
    ("y", "strata"), KINDS, ids=["plain", "strata", "start", "both"]
)


@every_kind
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_the_score_vanishes_and_the_baseline_sums_the_hazards(y, strata, ties):
    model = CoxRegressor(alpha=0, ties=ties).fit(X + 100, y, WEIGHT, strata=strata)
    eta = X @ model.coef_
    assert abs(cox(y, eta, WEIGHT, ties, strata)[1] @ X).max() < 1e-10
    expected = np.zeros(len(y))
    for tied, each, risks in cox_terms(y, eta, WEIGHT, ties, strata):
        same = True if strata is None else strata == strata[tied][0]
        expected += same * (y[tied, -2][0] <= 7) * each * (1 / risks.sum(axis=1)).sum()
    survival = model.predict_survival(X + 100, [-1, 7], strata)
    assert_close(survival, np.exp(-np.outer(expected * np.exp(eta), [0, 1])))


@every_kind
def test_concordance_counts_the_pairs(y, strata):
    model = CoxRegressor(alpha=0.05).fit(X.round(), y)
    risk, (*start, stop, event), right, total = model.predict(X.round()), y.T, 0, 0
    for i, j in itertools.permutations(range(len(y)), 2):
        outlives = stop[j] > stop[i] or (stop[j] == stop[i] and not event[j])
        present = (not start or start[0][j] < stop[i]) and (
            strata is None or strata[i] == strata[j]
        )
        pair = WEIGHT[i] * WEIGHT[j] * event[i] * outlives * present
        right, total = right + pair * (1 + np.sign(risk[i] - risk[j])) / 2, total + pair
    assert model.score(X.round(), y, WEIGHT, strata=strata) == pytest.approx(right / total)


def test_folds_are_scored_by_what_they_add_to_the_partial_likelihood():
    train, test, alphas = np.arange(60), np.arange(60, 80), [0.1, 0.02]
    tuned = CoxRegressorCV(alphas=alphas, cv=[(train, test)], tol=1e-10).fit(X, y, strata=STRATA)

    def added(alpha):
        eta = CoxRegressor(alpha=alpha).fit(X[train], y[train], strata=STRATA[train]).predict(X)
        sets = np.ones(80), 1.0 * (np.arange(80) < 60)
        whole, rest = (w.sum() * cox(y, eta, w, strata=STRATA)[0] for w in sets)
        return 2 * (whole - rest) / 20

    assert_close(np.diff(tuned.cv_scores_[0]), -np.diff([added(one) for one in alphas]), 1e-5)


def test_a_structured_array_and_concordance_as_the_score():
    records = np.rec.fromarrays([y[:, 1] > 0, y[:, 0]], names="status,days")
    tuned = CoxRegressorCV(alphas=[0.05], cv=2, scoring="concordance", tol=1e-10).fit(X, records)
    half = CoxRegressor(alpha=0.05).fit(X[40:], y[40:])
    assert tuned.cv_scores_[0, 0] == pytest.approx(half.score(X[:40], y[:40]))


@pytest.mark.parametrize(
    "y",
    [np.c_[np.ones(80), y[:, 1]], np.c_[y[:, 0], np.arange(80) < 20]],
    ids=["tied", "no events"],
)
def test_degenerate_times_fit(y):
    tuned = CoxRegressorCV(alphas=5, eps=0.1, cv=2).fit(X, y)
    assert np.isfinite(tuned.cv_scores_).all()
    gradient = cox(y, X @ tuned.coef_, np.ones(80))[1] @ X
    assert abs(gradient).max() == pytest.approx(tuned.alpha_)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (y[:, 0], "two columns"),
        (y[:, ::-1], "event other than 0 or 1 in row 0"),
        (y * [1, 0], "no events"),
        (y - np.outer(np.arange(80) == 3, [99, 0]), "negative time in row 3"),
        (y[:, [0, 0, 1]], "not after its start in row 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(y, message):
    with pytest.raises(ValueError, match=message):
        CoxRegressor().fit(X, y)


def test_a_baseline_needs_its_stratum():
    model = CoxRegressor(alpha=0.1).fit(X, y, strata=STRATA)
    with pytest.raises(ValueError, match="strata must be given"):
        model.predict_survival(X)
    with pytest.raises(ValueError, match="'d'"):
        model.predict_survival(X[:1], strata=["d"])


# From `coxph(Surv(start, stop, event) ~ X + strata(STRATA), weights = WEIGHT)` of survival 3.5-3.
R_COEF = {
    "efron": [0.8952099939, 0.4403592022, -0.905946124, 0.1324229646, -0.3526799547, -0.4372894104],
    "breslow": [0.874592986, 0.421269926, -0.811881646, 0.113724415, -0.323032387, -0.385208626],
}
R_CONCORDANCE = {"efron": 0.80657894737, "breslow": 0.80263157895}


@pytest.mark.parametrize("ties", R_COEF)
def test_the_model_is_that_of_r(ties):
    model = CoxRegressor(alpha=0, ties=ties).fit(X, INTERVALS, WEIGHT, strata=STRATA)
    assert model.coef_ == pytest.approx(R_COEF[ties], abs=1e-8)
    assert model.score(X, INTERVALS, WEIGHT, strata=STRATA) == pytest.approx(R_CONCORDANCE[ties])


@pytest.mark.parametrize("seed", range(3))
def test_the_rounding_of_long_risk_sets_does_not_stall_the_last_steps(seed):
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((4000, 4)) < 0.2)
    y = np.c_[rng.exponential(np.exp(-X[:, 0])), rng.random(len(X)) < 0.7]
    assert max(CoxRegressor(alpha=alpha).fit(X, y).n_iter_ for alpha in (0.03, 0.01, 0.001)) < 20


@pytest.mark.parametrize(
    "options", [{"alpha": 0}, {"alpha": 0.01, "relax": True}, {"penalty_factor": [1] * 6 + [0]}]
)
def test_a_level_without_events_warns(options):
    with pytest.warns(ConvergenceWarning, match="No optimum exists"):
        CoxRegressor(**options).fit(np.c_[X, y[:, 1] == 0], y)


def test_a_strong_effect_does_not_warn():
    time = np.random.default_rng(0).exponential(np.exp(-5 * X[:, 3]))
    model = CoxRegressor(alpha=0).fit(X, np.c_[time, y[:, 1]])
    assert model.coef_[3] == pytest.approx(5, rel=0.4)
    with pytest.raises(ValueError, match="times has NaN, at position 1"):
        model.predict_survival(X, [1, np.nan])


def test_a_sparse_path_that_nearly_orders_the_rows_converges():
    rng = np.random.default_rng(8)
    X = rng.normal(size=(60, 90)) * (rng.random((60, 90)) < 0.3)
    y = np.c_[rng.exponential(np.exp(-X[:, 0])), rng.random(60) < 0.7]
    model = CoxRegressorCV(alphas=10, eps=0.03, cv=2, max_iter=100)
    dense = model.fit(X, y, strata=np.arange(60) % 10).cv_scores_
    assert_close(
        model.fit(sparse.csr_array(X), y, strata=np.arange(60) % 10).cv_scores_, dense, 1e-2
    )
