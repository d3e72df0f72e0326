"""Resamples against models that are fitted on their rows, one at a time."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import jaxreg
from jaxreg import Lasso, LogisticRegression, MultiTaskLasso, Ridge, bootstrap, stability_selection
from tests.support import TIGHT, assert_close, both_shapes, counts, reference, regression

X, y = regression()
Y = regression(targets=(3,))[1]
LABELS = np.where(y > np.median(y), "high", "low")
VISITS = np.random.default_rng(0).poisson(np.exp((y - y.mean()) / y.std()))
ALPHAS = [0.1, 1.0, 0.02, 0.4]
FEW = {"n_resamples": 6, "random_state": 0}


def refits(model, X, y, result, **per_row):
    for count in result.counts:
        rows = np.repeat(np.arange(len(y)), count)
        yield clone(model).fit(X[rows], y[rows], **{k: v[rows] for k, v in per_row.items()})


def assert_bootstrap_equals(result, models, tol=1e-7):
    models = list(models)
    assert_close(result.coef, np.array([model.coef_ for model in models]), tol)
    assert_close(result.intercept, np.array([model.intercept_ for model in models]), tol)


def frequencies(models, X, y, result, **per_row):
    def selected(model):
        fits = refits(model, X, y, result, **per_row)
        return np.mean([np.atleast_2d(fit.coef_).any(axis=0) for fit in fits], axis=0)

    expected = np.array([selected(model) for model in models])
    assert ((expected > 0) & (expected < 1)).any()
    return expected


@both_shapes
@pytest.mark.parametrize(
    ("model", "targets"),
    [(Lasso(0.1), ()), (jaxreg.ElasticNet(0.1, positive=True), ()), (Ridge([1, 5, 20]), (3,))],
    ids=["lasso", "positive", "ridge"],
)
def test_the_bootstrap_equals_scikit_learn_on_each_resample(model, targets, shape):
    X, y = regression(shape, targets)
    weight = counts(len(y)) / 2
    result = bootstrap(model, X, y, sample_weight=weight, **FEW)
    assert_bootstrap_equals(result, refits(reference(model), X, y, result, sample_weight=weight))
    assert (result.counts.sum(axis=1) == np.count_nonzero(weight)).all()
    assert not result.counts[:, weight == 0].any()
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("y", [LABELS, Y.argmax(axis=1)], ids=["binary", "multinomial"])
def test_the_logistic_bootstrap_equals_scikit_learn(y):
    result = bootstrap(LogisticRegression(C=0.5), X, y, **FEW)
    exact = linear_model.LogisticRegression(alpha=2.0, solver="newton-cg", tol=1e-10)
    assert_bootstrap_equals(result, refits(exact, X, y, result), 1e-6)


def test_an_offset_follows_its_rows():
    model, exposure = jaxreg.PoissonRegressor(alpha=0.1), np.linspace(1, 3, len(X))
    result = bootstrap(model, X, VISITS, offset=np.log(exposure), **FEW)
    assert_bootstrap_equals(result, refits(model, X, VISITS, result, offset=np.log(exposure)))


@both_shapes
def test_frequencies_equal_scikit_learns_on_the_same_subsets(shape):
    X, y = regression(shape)
    result = stability_selection(Lasso(), X, y, alphas=ALPHAS, n_resamples=11, random_state=0)
    models = [linear_model.Lasso(alpha, **TIGHT) for alpha in ALPHAS]
    assert_close(result.frequency, frequencies(models, X, y, result))
    ever = np.any([[fit.coef_ for fit in refits(m, X, y, result)] for m in models], axis=0)
    assert result.n_selected == pytest.approx(ever.sum(axis=1).mean())
    assert result.alphas.tolist() == ALPHAS
    assert result.counts.max() == 1
    assert (result.counts.sum(axis=1) == len(y) // 2).all()


def test_logistic_alphas_are_inverse_cs_and_classes_keep_their_shares():
    result = stability_selection(LogisticRegression(l1_ratio=1), X, LABELS, alphas=[4, 1], **FEW)
    models = [LogisticRegression(l1_ratio=1, C=C) for C in (0.25, 1)]
    assert_close(result.frequency, frequencies(models, X, LABELS, result))
    assert (result.counts[:, LABELS == "high"].sum(axis=1) == 15).all()


def test_columns_are_standardised_within_each_resample():
    result = bootstrap(Lasso(0.2, standardize=True), X, y, **FEW)
    for coef, count in zip(result.coef, result.counts, strict=True):
        scaler = StandardScaler().fit(X, sample_weight=count)
        exact = linear_model.Lasso(0.2, **TIGHT).fit(scaler.transform(X), y, sample_weight=count)
        assert_close(coef, exact.coef_ / scaler.scale_)


def test_penalty_factors_and_bounds_hold_in_every_resample():
    factor, upper = [np.inf, 1, 1, 0, 2, 1, 0.5, 1], [9, 0.2, 9, 9, 9, 9, 9, 9]
    model = Lasso(0.1, penalty_factor=factor, bounds=(None, upper))
    result = bootstrap(model, X, y, **FEW)
    assert_bootstrap_equals(result, refits(model, X, y, result))
    frequency = stability_selection(model, X, y, alphas=ALPHAS, **FEW).frequency
    assert frequency[:, [0, 3]].tolist() == [[0, 1]] * len(ALPHAS)


@pytest.mark.parametrize(
    ("model", "y"), [(Lasso(), y), (LogisticRegression(l1_ratio=1), LABELS)], ids=["lasso", "logit"]
)
def test_copies_all_get_the_frequency_of_their_set(model, y):
    alone = stability_selection(model, X, y, alphas=ALPHAS, **FEW).frequency
    copies = np.column_stack([X, X[:, 0], 1 - X[:, 5], X[:, 1] / 2])
    together = stability_selection(model, copies, y, alphas=ALPHAS, **FEW).frequency
    assert alone[:, [0, 1, 5]].any(axis=0).all()
    assert_close(together, np.column_stack([alone, alone[:, [0, 5]], np.zeros(len(ALPHAS))]))


@pytest.mark.parametrize(
    ("options", "copy", "shared"),
    [
        ({"penalty_factor": [1] * 8 + [2]}, X[:, 0], False),
        ({"positive": True}, -X[:, 0], False),
        ({"fit_intercept": False}, X[:, 0] - X[:, 0].mean(), False),
        ({"standardize": True}, 2 * X[:, 0], True),
    ],
    ids=["dearer", "opposite", "shifted", "rescaled"],
)
def test_only_columns_that_can_be_swapped_are_copies(options, copy, shared):
    both, y = np.column_stack([X, copy]), X[:, 0]
    frequency = stability_selection(Lasso(**options), both, y, alphas=[0.1, 1e3], **FEW).frequency
    assert frequency[0, 0] == 1
    assert (frequency[:, 0] == frequency[:, 8]).all() == shared


def test_columns_that_agree_on_a_subset_are_copies_there():
    both = np.column_stack([X, X[:, 0]])
    both[0, 8] += 5
    ahead = stability_selection(Lasso(), both, y, alphas=ALPHAS, **FEW)
    behind = stability_selection(Lasso(), both[:, ::-1], y, alphas=ALPHAS, **FEW)
    assert not ahead.counts[:, 0].all()
    assert_close(ahead.frequency, behind.frequency[:, ::-1])


def test_a_count_of_alphas_starts_where_nothing_is_selected():
    alphas = stability_selection(Lasso(), X, y, alphas=4, eps=0.001, **FEW).alphas
    assert_close(alphas, abs((y - y.mean()) @ X).max() / len(y) * np.logspace(0, -3, 4))
    alphas = stability_selection(LogisticRegression(l1_ratio=1), X, LABELS, alphas=2, **FEW).alphas
    assert alphas[0] == pytest.approx(abs(((LABELS == "high") - 0.5) @ X).max() / 2)


def test_results_depend_on_the_seed_and_not_on_the_batches(shrink):
    first, other = (bootstrap(Ridge(), X, y, n_resamples=11, random_state=s) for s in (0, 1))
    shrink(chunk_bytes=1)
    assert_close(bootstrap(Ridge(), X, y, n_resamples=11, random_state=0).coef, first.coef)
    assert not np.allclose(first.coef, other.coef)
    states = (np.random.RandomState(3) for _ in range(2))
    assert_close(*(bootstrap(Ridge(), X, y, n_resamples=2, random_state=s).coef for s in states))


@both_shapes
def test_frames_sparse_and_float32_give_the_same_models(shape):
    X, y = regression(shape)
    X, names = X * (X > 0), [f"gene {j}" for j in range(shape[1])]
    plain = bootstrap(Lasso(0.1), X, y, **FEW)
    named = pickle.loads(
        pickle.dumps(bootstrap(Lasso(0.1), pd.DataFrame(X, columns=names), y, **FEW))
    )
    assert (named.feature_names.tolist(), plain.feature_names) == (names, None)
    assert_close(named.coef, plain.coef)
    assert_close(bootstrap(Lasso(0.1), sparse.csc_array(X), y, **FEW).coef, plain.coef)
    single = bootstrap(Lasso(0.1), X.astype(np.float32), y, **FEW).coef
    assert single.dtype == np.float32
    assert_close(single, plain.coef, 1e-4)
    both = (
        stability_selection(Lasso(), A, y, alphas=ALPHAS, **FEW) for A in (X, sparse.csr_array(X))
    )
    assert_close(*(result.frequency for result in both))


def test_every_resample_holds_a_rare_class():
    rare = np.arange(len(X)) == 7
    assert bootstrap(jaxreg.RidgeClassifier(), X, rare, n_resamples=24).counts[:, 7].all()
    result = stability_selection(LogisticRegression(l1_ratio=1), X, rare, alphas=[4, 1], **FEW)
    assert result.counts[:, 7].all()


def test_a_resample_without_an_optimum_is_reported():
    with pytest.warns(jaxreg.ConvergenceWarning, match="No optimum"):
        bootstrap(LogisticRegression(C=np.inf), X, X[:, 0] > np.median(X[:, 0]), **FEW)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (jaxreg.LassoCV(), {}, "tuned.alpha_"),
        (linear_model.Lasso(), {}, "jaxreg estimator"),
        (Lasso, {}, "jaxreg estimator"),
        (Ridge(), {}, "no L1 penalty"),
        (Lasso(), {"alphas": [-1]}, "alphas"),
        (Lasso(), {"alphas": None}, "alphas"),
        (Lasso(), {"fraction": 1.5}, "fraction"),
        (Lasso(), {"fraction": 0.01}, "fewer than 2"),
        (Lasso(), {"n_resamples": 0}, "n_resamples"),
        (Lasso(), {"random_state": "a"}, "random_state"),
        (Lasso(), {"offset": y[1:]}, "X and offset have inconsistent"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        stability_selection(model, X, y, **{"alphas": ALPHAS} | arguments)


def test_classes_too_rare_to_meet_are_refused():
    with pytest.raises(ValueError, match="rare classes"):
        bootstrap(jaxreg.RidgeClassifier(), X, np.arange(len(X)))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (jaxreg.GroupLasso(0.3, feature_groups=[0, 0, 1, 2, 2, 2, 3, 3]), y),
        (jaxreg.MultiTaskLasso(0.3), Y),
    ],
    ids=["groups", "tasks"],
)
def test_group_penalties_equal_their_own_refits(model, y):
    result = bootstrap(model, X, y, **FEW)
    assert_bootstrap_equals(result, refits(model, X, y, result))
    result = stability_selection(model, X, y, alphas=ALPHAS, **FEW)
    models = [clone(model).set_params(alpha=alpha) for alpha in ALPHAS]
    assert_close(result.frequency, frequencies(models, X, y, result))


@pytest.mark.parametrize(
    "model",
    [Lasso(bounds=(-50, 50)), jaxreg.GroupLasso(feature_groups=np.arange(50))],
    ids=["bounded", "groups of one"],
)
def test_copies_are_selected_together_on_wide_data(model):
    X, y = regression((20, 50))
    X[:, -1] = X[:, 0]
    frequency = stability_selection(model, X, y + X[:, 0], alphas=ALPHAS, **FEW).frequency
    assert frequency[:, 0].any()
    assert_close(frequency[:, -1], frequency[:, 0])


def test_a_bootstrap_keeps_the_lone_target_of_a_multi_task_model():
    X, y = regression(targets=(1,))
    models = bootstrap(MultiTaskLasso(), X, y, n_resamples=2)
    assert (models.coef.shape, models.intercept.shape) == ((2, 1, 8), (2, 1))


def test_a_bootstrap_of_rare_counts_always_draws_one():
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.eye(30)[4]
    models = bootstrap(jaxreg.PoissonRegressor(), X, y, n_resamples=16, random_state=0)
    assert models.counts[:, 4].all()
    assert models.intercept.min() > -5


PATIENTS = np.random.default_rng(0).permutation(np.repeat(list("abcdefghijkl"), [2, 8] * 6))


def counts_of_patients(result):
    by_patient = [result.counts[:, name == PATIENTS] for name in np.unique(PATIENTS)]
    assert all((own == own[:, :1]).all() for own in by_patient)
    return np.stack([own[:, 0] for own in by_patient], axis=1)


def test_groups_are_drawn_whole():
    result = bootstrap(Ridge(), X, y, groups=pd.Series(PATIENTS), **FEW)
    drawn = counts_of_patients(result)
    assert (drawn.sum(axis=1) == 12).all()
    assert drawn.max() > 1
    assert_bootstrap_equals(result, refits(linear_model.Ridge(), X, y, result))
    result = stability_selection(Lasso(), X, y, alphas=[0.1], groups=PATIENTS, **FEW)
    assert (np.sort(counts_of_patients(result)) == [0] * 6 + [1] * 6).all()
    assert_close(result.frequency, frequencies([linear_model.Lasso(0.1, **TIGHT)], X, y, result))


def test_subsets_of_groups_hold_every_class():
    model, options = LogisticRegression(l1_ratio=1), {"alphas": [1.0], "groups": PATIENTS, **FEW}
    ill = np.isin(PATIENTS, list("abcd"))
    drawn = counts_of_patients(stability_selection(model, X, ill, **options))
    assert (drawn[:, :4].sum(axis=1) == 2).all()
    assert stability_selection(model, X, np.arange(60) == 0, **options).counts[:, 0].all()


def test_a_bootstrap_of_groups_shows_the_spread_that_one_of_rows_hides():
    rng, groups = np.random.default_rng(0), np.arange(1000) // 10
    x, noise = rng.normal(size=(2, 100))[:, groups]
    by_row, by_group = (
        bootstrap(Ridge(), x[:, None], noise, groups=one, random_state=0).coef.std()
        for one in (None, groups)
    )
    assert by_group == pytest.approx(100**-0.5, rel=0.25)
    assert by_row == pytest.approx(1000**-0.5, rel=0.25)


def test_strata_hold_in_every_resample():
    model, strata = jaxreg.CoxRegressor(alpha=0.05, ties="breslow"), np.arange(60) % 2
    times = np.c_[np.exp(y / 10 + strata), np.arange(60) % 5 > 0]
    result = bootstrap(model, X, times, strata=strata, **FEW)
    expected = [one.coef_ for one in refits(model, X, times, result, strata=strata)]
    assert_close(result.coef, np.array(expected), 1e-6)
    result = stability_selection(model, X, times, alphas=[0.05], strata=strata, **FEW)
    assert_close(result.frequency, frequencies([model], X, times, result, strata=strata))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [0, 1]}, "groups has shape"),
        ({"groups": np.zeros(60)}, "one group"),
        ({"groups": [*range(59), None]}, "groups, row 59, contains NaN"),
        ({"strata": PATIENTS}, "baseline hazard"),
    ],
)
def test_bad_labels_of_rows_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bootstrap(Ridge(), X, y, **arguments)


def test_a_subclass_with_its_own_fit_is_refused():
    class Logged(Lasso):
        def fit(self, X, y):
            return super().fit(X, np.log(y))

    with pytest.raises(ValueError, match="Logged has a `fit` of its own"):
        bootstrap(Logged(), np.eye(3), [1, 2, 3])
