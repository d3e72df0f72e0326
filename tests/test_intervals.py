"""Intervals, against statsmodels, R's `survival`, NIST, and formulas that are written apart."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, special
from statsmodels.stats.multitest import multipletests

import jaxreg
from benchmarks import coverage
from jaxreg import (
    Lasso,
    LassoCV,
    LinearRegression,
    LogisticRegression,
    confidence_intervals,
    datafits,
)
from jaxreg._selection.inference import estimates
from jaxreg.testing import as_device
from tests import test_cox
from tests.support import assert_close, counts, regression, slow

RNG = np.random.default_rng(0)
X, y = regression((200, 4))
ETA = (y - y.mean()) / y.std()
LABELS, COUNTS = RNG.binomial(1, special.expit(ETA)), RNG.poisson(np.exp(ETA))
AMOUNTS, OFFSET = RNG.gamma(2, np.exp(ETA)), RNG.normal(0, 0.3, 200)
WEIGHT, CLUSTERS = counts(200) / 2, RNG.integers(0, 25, 200)
WIDE_X, WIDE_Y = regression((40, 50))
FIELDS = "coef", "std_error", "lower", "upper", "pvalue", "adjusted_pvalue"
COVARIANCES = {
    "nonrobust": {"covariance": "classical"},
    "HC1": {},
    "cluster": {"clusters": CLUSTERS},
}


def assert_same(actual, expected, tol=1e-8):
    for name in FIELDS:
        assert_close(getattr(actual, name), getattr(expected, name), tol)


def fitted(model, kind, rows, **options):
    if kind == "cluster":
        options |= {"cov_kwds": {"groups": CLUSTERS[rows]}}
    return model.fit(cov_type=kind, use_t=kind == "cluster" or type(model) is sm.WLS, **options)


@pytest.mark.parametrize("kind", COVARIANCES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_least_squares_matches_statsmodels(kind, fit_intercept):
    rows, model = WEIGHT > 0, LinearRegression(fit_intercept=fit_intercept)
    design = sm.add_constant(X) if fit_intercept else X
    expected = fitted(sm.WLS((y - OFFSET)[rows], design[rows], WEIGHT[rows]), kind, rows)
    found = confidence_intervals(
        model, X, y, level=0.9, sample_weight=WEIGHT, offset=OFFSET, **COVARIANCES[kind]
    )
    assert_close(found.std_error, expected.bse[-4:])
    assert_close(np.c_[found.lower, found.upper], expected.conf_int(0.1)[-4:])
    np.testing.assert_allclose(found.pvalue, expected.pvalues[-4:], 1e-6)
    np.testing.assert_allclose(found.adjusted_pvalue, multipletests(found.pvalue, method="h")[1])
    assert not hasattr(model, "coef_")


def general(datafit):
    return jaxreg.GeneralizedLinearEstimator(datafit, alpha=0)


LOG = sm.families.links.Log()
FAMILIES = {
    "logistic": (LogisticRegression(C=np.inf), LABELS, sm.families.Binomial()),
    "poisson": (jaxreg.PoissonRegressor(alpha=0), COUNTS, sm.families.Poisson()),
    "gamma": (jaxreg.GammaRegressor(alpha=0), AMOUNTS, sm.families.Gamma(LOG)),
    "tweedie": (general(datafits.Tweedie(1.5)), COUNTS, sm.families.Tweedie(LOG, 1.5)),
    "binomial": (
        general(datafits.NegativeBinomial()),
        COUNTS,
        sm.families.NegativeBinomial(LOG, 1),
    ),
}


@pytest.mark.filterwarnings("ignore:cov_type not fully supported with var_weights")
@pytest.mark.parametrize("kind", COVARIANCES)
@pytest.mark.parametrize("family", FAMILIES)
def test_generalised_models_match_statsmodels(family, kind):
    (model, target, family), rows = FAMILIES[family], WEIGHT > 0
    arrays = target[rows], sm.add_constant(X)[rows], family, OFFSET[rows]
    expected = fitted(sm.GLM(*arrays, var_weights=WEIGHT[rows]), kind, rows, tol=1e-13)
    found = confidence_intervals(
        model, X, target, sample_weight=WEIGHT, offset=OFFSET, **COVARIANCES[kind]
    )
    # Asked for HC1, statsmodels' GLM gives HC0.
    factor = np.sqrt(150 / 145) if kind == "HC1" else 1
    assert_close(found.coef, expected.params[1:], 1e-6)
    assert_close(found.std_error, expected.bse[1:] * factor, 1e-6)
    if kind != "HC1":
        np.testing.assert_allclose(found.pvalue, expected.pvalues[1:], 1e-4)


def test_a_loss_that_is_given_as_a_function():
    own = general(datafits.from_function(lambda y, eta: jnp.exp(eta) - y * eta))
    expected = confidence_intervals(jaxreg.PoissonRegressor(alpha=0), X, COUNTS)
    assert_same(confidence_intervals(own, X, COUNTS), expected, 1e-7)


# From survival 3.5.3: the roots of the diagonals of `naive.var` and `var`.
BY_R = {
    ("efron", False): [[0.2229625488, 0.1035339852], [0.21806667966, 0.08614334642]],
    ("efron", True): [[0.2947279073, 0.1572180720], [0.2649724374, 0.1231970333]],
    ("breslow", False): [[0.2212372766, 0.1027761770], [0.20233477427, 0.08052208503]],
    ("breslow", True): [[0.2952859058, 0.1580585656], [0.2688446144, 0.1215262614]],
}


@pytest.mark.parametrize(("ties", "everything"), BY_R)
def test_cox_matches_r(ties, everything):
    times = test_cox.INTERVALS if everything else test_cox.y
    rows = {"sample_weight": test_cox.WEIGHT, "strata": test_cox.STRATA} if everything else {}
    posed = jaxreg.CoxRegressor(alpha=0, ties=ties), test_cox.X[:, :3], times
    clusters = np.arange(80) % 13 if everything else None
    classical = confidence_intervals(*posed, covariance="classical", features=[0, 1], **rows)
    robust = confidence_intervals(*posed, clusters=clusters, features=[0, 1], **rows)
    assert_close([classical.std_error, robust.std_error], BY_R[ties, everything], 1e-7)


@pytest.mark.parametrize(("name", "digits"), [("longley", 10), ("filip", 5), ("wampler4", 6)])
def test_nists_certified_errors(load, name, digits):
    data = load(f"nist_{name}")
    found = confidence_intervals(LinearRegression(), data["X"], data["y"], covariance="classical")
    np.testing.assert_allclose(found.std_error, data["certified_sd"][1:], 10.0**-digits)
    np.testing.assert_allclose(found.coef, data["certified"][1:], 10.0**-digits)


@pytest.mark.parametrize(
    ("model", "target", "plain"),
    [
        (Lasso(alpha=100), y, LinearRegression()),
        (jaxreg.GroupLassoCV(feature_groups=[0, 0, 1, 1]), y, LinearRegression()),
        (jaxreg.PoissonRegressor(), COUNTS, jaxreg.PoissonRegressor(alpha=0)),
    ],
)
def test_tall_data_need_no_penalty(model, target, plain):
    found = confidence_intervals(model, X, target)
    assert found.method == "unpenalised"
    assert_same(found, confidence_intervals(plain, X, target))


@pytest.mark.parametrize("l1_ratio", [0.5, 0.0])
def test_nodewise_residuals_meet_the_conditions_of_a_scaled_lasso(monkeypatch, l1_ratio):
    seen = []

    class Watched(estimates.Nodewise):
        def residuals(self, features):
            seen.extend([super().residuals(features), self.correlation])
            return seen[0]

    monkeypatch.setattr(estimates, "Nodewise", Watched)
    weight, factor = 1.0 + counts(40), np.linspace(0, 2, 50)
    model = jaxreg.ElasticNet(0.1, l1_ratio=l1_ratio, standardize=True, penalty_factor=factor)
    found = confidence_intervals(model, WIDE_X, WIDE_Y, sample_weight=weight)
    (Z, limit), share = seen, weight / weight.sum()
    centred = WIDE_X - share @ WIDE_X
    correlation = (Z * share) @ centred / np.sqrt(np.outer(Z**2 @ share, share @ centred**2))
    np.fill_diagonal(correlation, 0)
    assert (abs(correlation).max(axis=1) / limit).min() > 0.7
    assert (abs(correlation).max(axis=1) / limit).max() < 1.4

    # The estimates and their errors follow from those residuals by dense algebra.
    model.set_params(alpha=found.alpha).fit(WIDE_X, WIDE_Y, weight)
    residual, ridge = (
        WIDE_Y - model.predict(WIDE_X),
        found.alpha * (1 - l1_ratio) * factor * (share @ centred**2),
    )

    def hat(used):
        C = np.c_[np.ones(40), WIDE_X[:, used]]
        return C @ np.linalg.solve((C.T * share) @ C + np.diag([0, *ridge[used]]), C.T * share)

    rest = np.eye(40) - hat(model.coef_ != 0)
    assert found.df == pytest.approx(np.trace(rest @ rest))
    for j in [0, 1, 2, *np.flatnonzero(model.coef_ == 0)[:3]]:
        u = Z[j] - hat((model.coef_ != 0) & (np.arange(50) != j)) @ Z[j]
        slope = (u * share) @ WIDE_X[:, j]
        assert found.coef[j] == pytest.approx(model.coef_[j] + Z[j] * share @ residual / slope)
        robust = np.linalg.norm(u * share * residual) * np.sqrt(40 / found.df) / slope
        pooled = np.sqrt(u**2 @ share * (share @ residual**2) / found.df) / slope
        is_thin = (u**2 @ share) ** 2 < 10 * (u**4 @ share**2)
        assert found.std_error[j] == pytest.approx(max(robust, pooled * is_thin))


@pytest.mark.parametrize(
    ("tuned", "fixed", "target"),
    [
        (LassoCV(alphas=[0.1, 1e3]), Lasso(alpha=0.1), WIDE_Y),
        (
            jaxreg.LogisticRegressionCV(Cs=[0.5], l1_ratios=[0.5], cv=2),
            LogisticRegression(C=0.5, l1_ratio=0.5),
            np.median(WIDE_Y) < WIDE_Y,
        ),
    ],
)
def test_a_tuned_model_is_debiased_at_its_choice(tuned, fixed, target):
    found = confidence_intervals(tuned, WIDE_X, target)
    assert found.method == "debiased"
    assert_same(found, confidence_intervals(fixed, WIDE_X, target))
    assert not hasattr(tuned, "coef_")


@pytest.mark.parametrize("arrays", [(X, y), (WIDE_X, WIDE_Y)], ids=["tall", "wide"])
def test_containers_devices_and_chunks_change_nothing(arrays, shrink):
    values, target = np.float32(arrays[0] * (abs(arrays[0]) > 1)), arrays[1]
    expected, tol = confidence_intervals(Lasso(0.1), np.float64(values), target), 0.02
    assert_same(confidence_intervals(Lasso(0.1), sparse.csr_array(values), target), expected, tol)
    for platform in ("gpu", "tpu"):
        with as_device(platform):
            found = confidence_intervals(Lasso(0.1), jnp.asarray(values), target)
        assert_same(found, expected)
    shrink(chunk_bytes=2**18)
    assert_same(confidence_intervals(Lasso(0.1), values, target), expected, tol)


def test_rows_without_weight_do_not_count():
    extra = np.r_[WIDE_X, 1e3 * WIDE_X[:9]], np.r_[WIDE_Y, WIDE_Y[:9]]
    found = confidence_intervals(Lasso(0.1), *extra, sample_weight=7.0 * (np.arange(49) < 40))
    assert_same(found, confidence_intervals(Lasso(0.1), WIDE_X, WIDE_Y), 0.02)


def test_factors_are_compared_with_their_first_level():
    stage = np.array(["I", "II", "III"])[CLUSTERS % 3]
    frame = pd.DataFrame({"age": X[:, 0], "stage": pd.Categorical(stage), "dose": X[:, 1]})
    found = confidence_intervals(LassoCV(), frame, y, features=["dose", "stage"])
    design = np.c_[np.ones(200), X[:, :2], stage == "II", stage == "III"]
    assert_close(found.std_error, sm.OLS(y, design).fit(cov_type="HC1").bse[2:])
    assert found.to_frame("polars")["feature"].to_list() == ["dose", "stage=II", "stage=III"]
    assert repr(found).splitlines()[2].startswith("dose")


def test_fixed_coefficients_have_no_interval():
    model = Lasso(offset_column=4, penalty_factor=[1, np.inf, 1, 1, 1])
    found = confidence_intervals(model, np.c_[X, OFFSET], y)
    assert found.coef[[1, 4]].tolist() == [0, 1]
    assert np.isnan(found.pvalue[[1, 4]]).all()
    expected = confidence_intervals(LinearRegression(), X[:, [0, 2, 3]], y - OFFSET)
    assert_close(found.std_error[[0, 2, 3]], expected.std_error)
    assert_close(found.adjusted_pvalue[[0, 2, 3]], expected.adjusted_pvalue)


@pytest.mark.parametrize(
    ("model", "values", "target"), [(LinearRegression(), X, y), (Lasso(0.1), WIDE_X, WIDE_Y)]
)
def test_copies_and_constants_are_not_identified(model, values, target):
    found = confidence_intervals(model, np.c_[values, 2 * values[:, 0], 3 + 0 * target], target)
    unknown = np.isin(found.features, [0, len(values.T), len(values.T) + 1])
    assert (np.isinf(found.upper) == unknown).all()
    assert (found.pvalue[unknown] == 1).all()
    assert "Not identified" in repr(found)
    expected = confidence_intervals(model, values, target).std_error[1:]
    assert_close(found.std_error[~unknown], expected, 1e-8 if len(values.T) == 4 else 0.2)


def test_cox_learns_nothing_of_a_column_that_strata_fix():
    values = np.c_[test_cox.X[:, :2], test_cox.STRATA == "a"]
    posed = jaxreg.CoxRegressor(alpha=0), values, test_cox.y
    found = confidence_intervals(*posed, strata=test_cox.STRATA)
    assert np.isinf(found.std_error).tolist() == [False, False, True]


def test_a_robust_error_from_one_row_is_marked():
    found = confidence_intervals(LinearRegression(), np.c_[X, np.arange(200) == 0], y)
    assert found.on_few_rows.tolist() == [False] * 4 + [True]
    assert "too narrow: ['x4']" in repr(found)
    posed = Lasso(), np.c_[X, np.arange(200) == 0], y
    classical = confidence_intervals(*posed, covariance="classical")
    assert confidence_intervals(*posed).std_error[4] == pytest.approx(classical.std_error[4])


def test_a_fit_that_separates_noise_gives_no_discoveries():
    labels = np.arange(40) % 2
    found = confidence_intervals(LogisticRegression(), WIDE_X, labels)
    assert found.alpha > 1
    assert found.adjusted_pvalue.min() > 0.05


def test_a_strong_effect_under_a_link_is_not_left_shrunken():
    labels = np.random.default_rng(1).binomial(1, special.expit(2 * X[:120, 0]))
    expected = sm.Logit(labels, sm.add_constant(X[:120])).fit(disp=0)
    found = confidence_intervals(LogisticRegression(alpha=30), X[:120], labels)
    assert found.method == "debiased"
    assert found.coef[0] == pytest.approx(expected.params[1], rel=0.05)
    assert (found.std_error > 0.95 * expected.bse[1:]).all()


def test_rounding_is_no_evidence():
    found = confidence_intervals(LinearRegression(), X, X[:, 0] / 3)
    assert found.pvalue[0] == 0
    assert found.pvalue[1:].min() > 0.3


def test_a_penalised_models_clustered_errors_allow_for_leverage():
    found = confidence_intervals(Lasso(), X, y, clusters=CLUSTERS)
    design, together = sm.add_constant(X), np.equal.outer(CLUSTERS, CLUSTERS)
    rows = np.linalg.pinv(design)[1:]
    rest = np.eye(200) - design @ np.linalg.pinv(design)
    terms = rows * (rest @ y)
    # Unsquared, this would leave the variance unbiased for errors that are independent and alike.
    factor = np.vecdot(rows, rows) / np.vecdot(rows @ (rest * together), rows)
    factor = np.maximum(factor**2, 25 / 24 * 199 / 195)
    assert_close(found.std_error**2, np.vecdot(terms @ together, terms) * factor)


def test_groups_are_clusters_by_default():
    expected = confidence_intervals(LassoCV(), X, y, clusters=CLUSTERS.astype(str))
    assert_same(confidence_intervals(LassoCV(), X, y, groups=CLUSTERS), expected)


def test_separable_classes_need_the_penalty():
    rare = np.c_[X[:, 0], LABELS * (np.arange(200) < 20)]
    with pytest.raises(ValueError, match="No optimum"):
        confidence_intervals(LogisticRegression(alpha=0), rare, LABELS)
    assert confidence_intervals(LogisticRegression(), rare, LABELS).method == "debiased"
    no_events = np.c_[test_cox.X[:, 0], (test_cox.y[:, 1] == 0) & (np.arange(80) < 30)]
    with pytest.raises(ValueError, match="No optimum"):
        confidence_intervals(jaxreg.CoxRegressor(alpha=0), no_events, test_cox.y)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Lasso, {}, "must be a jaxreg estimator"),
        (jaxreg.BandedRidgeCV([0, 0, 1, 1]), {}, "other than BandedRidgeCV"),
        (Lasso(alpha=-1), {}, "alpha must be"),
        (Lasso(positive=True), {}, "bounds or positive"),
        (jaxreg.QuantileRegressor(), {}, "bootstrap"),
        (jaxreg.RidgeClassifier(), {"y": LABELS}, "LogisticRegression"),
        (LogisticRegression(), {"y": CLUSTERS % 3}, "two classes"),
        (Lasso(), {"y": X}, "one target"),
        (Lasso(), {"level": 95}, "level must be"),
        (Lasso(), {"covariance": "HC3"}, "'robust' or 'classical'"),
        (Lasso(), {"covariance": "classical", "clusters": CLUSTERS}, "with clusters"),
        (general(datafits.Huber()), {"covariance": "classical"}, "the Huber loss"),
        (Lasso(), {"clusters": CLUSTERS[1:]}, "clusters has shape"),
        (Lasso(), {"clusters": 0 * CLUSTERS}, "one label"),
        (Lasso(), {"strata": CLUSTERS}, "CoxRegressor"),
        (Lasso(), {"features": [4]}, "features has 4"),
        (Lasso(), {"features": ["age"]}, "no names"),
        (Lasso(), {"features": [True]}, "mask of 1"),
        (Lasso(), {"features": []}, "empty"),
        (LinearRegression(), {"X": WIDE_X, "y": WIDE_Y}, "degrees of freedom"),
        (LassoCV(relax=True), {"X": WIDE_X, "y": WIDE_Y}, "relax=True"),
        (
            jaxreg.GroupLasso(feature_groups=np.arange(50) // 2),
            {"X": WIDE_X, "y": WIDE_Y},
            "not from groups",
        ),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        confidence_intervals(model, **{"X": X, "y": y} | arguments)


def test_a_subclass_that_fits_in_its_own_way_is_refused():
    class OfLogs(Lasso):
        def fit(self, X, y):
            return super().fit(X, np.log(y))

    with pytest.raises(ValueError, match="a `fit` of its own"):
        confidence_intervals(OfLogs(), X, AMOUNTS)


@pytest.mark.parametrize(
    ("name", "repeats"),
    [
        ("least squares, unequal variances", 150),
        ("lasso, fixed alpha", 40),
        slow("lasso, tall, 50 clusters", 300),
        slow("default L2 logistic", 100),
        slow("L1 Poisson", 40),
        slow("L1 Cox", 40),
    ],
)
def test_intervals_cover_and_null_pvalues_are_uniform(name, repeats):
    found = coverage.simulate(coverage.SETTINGS[name], repeats)
    assert 0.93 < found.overall < 0.97
    assert found.of_effects > 0.9
    assert found.distance < 0.06
    assert found.power > 0.5


def test_the_simulation_catches_a_covariance_that_is_wrong():
    setting = coverage.SETTINGS["broken: classical, overdispersed"]
    assert coverage.simulate(setting, 30).overall < 0.92
