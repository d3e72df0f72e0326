"""`permutation_test`, against refits on each permutation and against its error rates."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
    cross_val_score,
)

import jaxreg
from jaxreg import LassoCV, LogisticRegression, Ridge, RidgeClassifier, RidgeCV, permutation_test
from jaxreg._estimators import permutations, permuted_refits
from jaxreg._runtime import progress
from jaxreg._selection.permutations import Exchange, p_values
from tests.support import assert_close, counts, only_thorough, slow
from tests.test_nested_cv import FEW, LABELS, THREE, TIMES, VISITS, X, Y, name_of, y

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.exceptions.GridEdgeWarning")


@pytest.fixture
def run(monkeypatch):
    """Return a test of a few permutations, which also tells them and whether folds were kept."""

    def run(*arguments, n_permutations=3, cv=3, **options):
        drawn, kept = [], []

        def spy(study, scoring, orders, folds):
            drawn.extend(orders)
            kept.append(folds == "all")
            return permuted_refits.permuted_scores(study, scoring, orders, folds)

        monkeypatch.setattr(permutations, "permuted_scores", spy)
        result = permutation_test(
            *arguments, n_permutations=n_permutations, cv=cv, random_state=0, **options
        )
        assert_array_equal(drawn[0], np.arange(60))
        scores = np.concatenate([[result.score], result.null_scores])
        return scores.reshape(len(scores), -1).mean(axis=1), np.array(drawn), all(kept)

    return run


UNSTRATIFIED = FEW | {"cv": KFold(3)}
BATCHED = [
    (Ridge([1, 10, 100]), Y, None),
    (jaxreg.Lasso(0.1, standardize=True), y, get_scorer("neg_median_absolute_error")),
    (LassoCV(**FEW), y, "explained_variance"),
    slow(LassoCV(alpha_per_target=True, rule="1se", **FEW), Y, None),
    (RidgeCV(), Y, None),
    (RidgeCV([1.0, 100.0], cv=2, scoring=lambda model, X, y: model.score(X, y)), y, None),
    (RidgeCV([1.0, 10.0, 100.0], scoring=get_scorer("r2")), X[:, 0] + np.sin(np.arange(60)), None),
    slow(LogisticRegression(l1_ratio=1, adaptive=True, tol=1e-9), LABELS, "neg_log_loss"),
    slow(LassoCV(criterion="aic", alphas=8, tol=1e-9), y, None),
    slow(jaxreg.LogisticRegressionCV(criterion="bic", l1_ratios=[1], tol=1e-9), LABELS, None),
    slow(RidgeCV(criterion="bic"), y, None),
    slow(jaxreg.LogisticRegressionCV(criterion="alo", tol=1e-9), LABELS, "neg_log_loss"),
    (RidgeClassifier(), THREE, "f1_macro"),
    (jaxreg.RidgeClassifierCV(cv=KFold(3)), THREE, None),
    (LogisticRegression(), LABELS, "roc_auc"),
    (LogisticRegression(class_weight="balanced"), THREE, "neg_log_loss"),
    slow(jaxreg.RidgeClassifierCV(), LABELS, get_scorer("accuracy")),
    slow(RidgeClassifier(class_weight={"low": 3}), LABELS, None),
    slow(jaxreg.LogisticRegressionCV(**UNSTRATIFIED), LABELS, "neg_log_loss"),
    slow(jaxreg.LogisticRegressionCV(l1_ratios=[1], **UNSTRATIFIED), LABELS, "neg_log_loss"),
    slow(jaxreg.PoissonRegressorCV(**FEW), VISITS, None),
    slow(jaxreg.GammaRegressor(alpha=0.1), np.exp(y / 5), None),
    slow(jaxreg.QuantileRegressor(alpha=0.05), y, None),
]


def loop(model, y, orders, cv, scoring=None):
    return np.array(
        [cross_val_score(model, X, y[one], cv=cv, scoring=scoring).mean() for one in orders]
    )


@pytest.mark.parametrize(("model", "y", "scoring"), BATCHED, ids=name_of)
def test_a_batch_equals_refits_on_each_permutation(run, monkeypatch, model, y, scoring):
    monkeypatch.setattr(permuted_refits, "refit", None)
    scores, orders, _ = run(model, X, y, scoring=scoring)
    cv = list(check_cv(3, y, classifier=model._kind == "classifier").split(X, y))
    assert_close(scores, loop(model, y, orders, cv, scoring), 1e-5)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        slow(LassoCV(**FEW), Y),
        (jaxreg.Lasso(0.1, adaptive=True), y),
        slow(jaxreg.MultiTaskLasso(0.1), Y),
        slow(jaxreg.CoxRegressor(alpha=0.01), TIMES),
        slow(jaxreg.BandedRidgeCV([0] * 4 + [1] * 4), y),
        slow(jaxreg.QuantileRegressor(quantile=[0.3, 0.7], alpha=0.05), y),
        slow(jaxreg.LogisticRegressionCV(**UNSTRATIFIED), THREE),
    ],
    ids=name_of,
)
def test_the_other_estimators_equal_their_refits(run, model, y):
    scores, orders, _ = run(model, X, y, cv=KFold(3))
    assert_close(scores, loop(model, y, orders, KFold(3)), 1e-5)


def test_stratified_folds_stay_stratified(run):
    _, orders, kept = run(RidgeClassifier(), X, THREE, n_permutations=20)
    assert kept
    for _, test in check_cv(3, THREE, classifier=True).split(X, THREE):
        assert (np.sort(orders[:, test]) == test).all()
    # These cut the rows too finely to permute within them, and are drawn again.
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=4, random_state=0)
    scores, orders, kept = run(RidgeClassifier(), X, THREE, cv=cv)
    assert not kept
    assert_close(scores, loop(RidgeClassifier(), THREE, orders, cv))


HALVES = np.random.default_rng(0).permutation(60) % 2
FAMILIES = np.repeat(np.arange(20), [1, 2, 3, 4, 5] * 4)


@pytest.mark.parametrize(
    "cv",
    [
        StratifiedKFold(5, shuffle=True, random_state=0),
        RepeatedStratifiedKFold(n_splits=3, n_repeats=4, random_state=0),
        StratifiedShuffleSplit(8, test_size=0.2, random_state=0),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_listed_folds_that_are_stratified_give_a_constant_model_no_edge(run, cv):
    # Its scores depend only on the folds' shares of each class.
    pairs = list(cv.split(X, HALVES))
    for model in (Ridge(), jaxreg.RidgeClassifierCV([1.0], cv=4)):
        scores, _, _ = run(model, 0 * X, HALVES, cv=pairs, n_permutations=2)
        assert np.allclose(scores, scores[0])


def test_folds_that_move_with_y_amount_to_permuting_X(run):
    pairs = list(StratifiedShuffleSplit(8, test_size=0.4, random_state=0).split(X, HALVES))
    model = RidgeCV([1.0, 30.0, 1e3], cv=2)
    scores, orders, _ = run(model, X, HALVES, cv=pairs, n_permutations=1)
    expected = [cross_val_score(model, X[one.argsort()], HALVES, cv=pairs).mean() for one in orders]
    assert_close(scores, np.array(expected))


def test_groups_of_unequal_size_get_stratified_folds_in_every_permutation(run):
    cv, y = StratifiedGroupKFold(2), HALVES[FAMILIES]
    scores, orders, _ = run(Ridge(), X, y, cv=cv, groups=FAMILIES)
    folds = [list(cv.split(X, y[one], FAMILIES)) for one in orders]
    expected = [loop(Ridge(), y, [one], own) for one, own in zip(orders, folds, strict=True)]
    assert_close(scores, np.concatenate(expected))


def test_a_callable_finds_the_permuted_offset_in_its_column(run):
    given = Ridge(offset_column=8), np.c_[X, 9 * np.sin(np.arange(60))], y
    assert_close(run(*given, scoring=get_scorer("r2"))[0], run(*given)[0])


@pytest.mark.parametrize("weight", [counts(60), np.linspace(0, 2, 60)], ids=["few", "many"])
@pytest.mark.parametrize("place", [None, np.asarray, sparse.csr_array, pd.DataFrame])
def test_weights_and_offsets_move_with_y(run, weight, place):
    offset = 3 * np.sin(np.arange(60))
    if place is None:
        scores, orders, _ = run(Ridge(), X, y, sample_weight=weight, offset=offset)
    else:
        model = Ridge(offset_column=8)
        scores, orders, _ = run(model, place(np.c_[X, offset]), y, sample_weight=weight)
    assert (weight[orders][:, weight == 0] == 0).all()

    def score(order, train, test):
        fit = Ridge().fit(X[train], *(a[order][train] for a in (y, weight, offset)))
        return fit.score(X[test], *(a[order][test] for a in (y, weight, offset)))

    expected = [np.mean([score(one, *fold) for fold in KFold(3).split(X)]) for one in orders]
    assert_close(scores, np.array(expected))


def test_blocks_groups_and_strata_confine_the_permutations(run):
    labels = np.arange(60) % 6
    for model, target, options in [
        (Ridge(), y, {"blocks": pd.Series(labels).astype(str)}),
        (Ridge(), y, {"groups": labels, "cv": GroupKFold(3)}),
        (jaxreg.CoxRegressor(alpha=0.05), TIMES, {"strata": labels}),
    ]:
        _, orders, _ = run(model, X, target, n_permutations=1, **options)
        assert (labels[orders] == labels).all()
        assert (orders[1] != orders[0]).mean() > 0.7


def test_groups_with_one_y_exchange_it_whole(run):
    groups = np.repeat(np.arange(12), [2, 8] * 6)
    scores, orders, _ = run(Ridge(), X, y[groups], groups=groups, cv=GroupKFold(3))
    for order in orders:
        assert len(set(zip(groups, groups[order], strict=True))) == len(set(groups[order])) == 12
    cv = list(GroupKFold(3).split(X, groups=groups))
    assert_close(scores, loop(Ridge(), y[groups], orders, cv))


def test_every_permutation_within_cells_is_equally_likely():
    orders = Exchange(np.array([1, 0, 1, 0, 1]), np.arange(5)).draw(np.random.default_rng(0), 6000)
    distinct, times = np.unique(orders, axis=0, return_counts=True)
    assert len(distinct) == 12
    assert (distinct % 2 == np.arange(5) % 2).all()
    assert stats.chisquare(times).pvalue > 0.01


def test_p_values_follow_their_definition():
    scores = np.random.default_rng(0).normal(size=(40, 4)) * [1, 10, 0.1, 1]
    scores[0] = [3, 15, 0.1, -1]
    standard = stats.zscore(scores)
    falling = np.argsort(-standard[0])
    steps = [np.mean(standard[:, falling[k:]].max(1) >= standard[0, falling[k]]) for k in range(4)]
    plain, adjusted = p_values(scores)
    assert_array_equal(plain, (1 + (scores[1:] >= scores[0]).sum(axis=0)) / 40)
    assert_array_equal(adjusted[falling], list(itertools.accumulate(steps, max)))
    # Ties up to rounding, and permutations without a score, count against the observed one.
    odd = np.array([[0.1 + 0.2, 5, np.nan], [0.3, np.nan, 1], [0.3, 0, 2], [0.3, 1, 3]])
    assert_array_equal(p_values(odd), [[1, 0.5, np.nan]] * 2)


def test_p_values_are_uniform_under_the_null_and_find_a_signal():
    rng = np.random.default_rng(0)
    Y = rng.standard_t(3, size=(60, 300)) * rng.lognormal(size=300)
    Y[:, 0] = X[:, 0] + 0.1 * rng.normal(size=60)
    model = RidgeCV([1.0, 100.0, 1e4], alpha_per_target=True)
    result = permutation_test(model, X, Y, n_permutations=99, cv=3, random_state=0)
    assert stats.kstest(result.pvalue[1:], "uniform").pvalue > 0.01
    assert result.pvalue[0] == 0.01
    assert np.flatnonzero(result.adjusted_pvalue <= 0.05).tolist() == [0]


@only_thorough
def test_false_discoveries_come_at_the_stated_rate():
    def p_values_of(rng):
        blocks, X = np.arange(60) // 15, rng.normal(size=(60, 5))
        Y = rng.normal(size=(60, 1)) + rng.normal(size=(60, 6)) + blocks[:, None]
        options = {"n_permutations": 19, "cv": 3, "random_state": rng}
        many = permutation_test(Ridge(), X + blocks[:, None], Y, blocks=blocks, **options)
        one = permutation_test(RidgeClassifier(), X, THREE, scoring="roc_auc_ovr", **options)
        return many.adjusted_pvalue.min(), one.pvalue

    found = np.array(list(map(p_values_of, np.random.default_rng(0).spawn(300)))) <= 0.2
    assert all(stats.binomtest(int(count), 300, 0.2).pvalue > 0.01 for count in found.sum(axis=0))


def test_results_depend_on_the_seed_and_not_on_the_batches(monkeypatch):
    def test():
        frame = pd.DataFrame(Y, columns=list("uvw"))
        return permutation_test(clone(Ridge()), X, frame, n_permutations=9, random_state=1)

    whole = test()
    monkeypatch.setattr(permutations, "_batch_size", lambda _: 3)
    assert_close(test().null_scores, whole.null_scores)
    table = whole.to_frame()
    assert table["target"].tolist() == list("uvw")
    assert_array_equal(table["adjusted_pvalue"], whole.adjusted_pvalue)


@pytest.mark.parametrize(
    ("model", "y"),
    [(RidgeCV(), y), (jaxreg.Lasso(0.1, adaptive=True), y), (LogisticRegression(), THREE)],
    ids=name_of,
)
def test_progress_counts_every_refit_once(monkeypatch, model, y):
    tallies = []
    monkeypatch.setattr(progress, "_draw", lambda tally, _: tallies.append(tally))
    permutation_test(clone(model).set_params(progress=True), X, y, n_permutations=2, cv=2)
    assert [(one.done, one.total) for one in tallies] == [(6, 6)]


TENS = np.arange(60) // 10


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (y, {"n_permutations": 0}, "n_permutations must be"),
        (y, {"blocks": [0, 1]}, "blocks has shape"),
        (y[TENS], {"blocks": TENS}, "constant within every block"),
        (y[TENS], {"groups": TENS, "cv": GroupKFold(2), "offset": y}, "same sample_weight"),
        (y[TENS], {"groups": TENS, "cv": GroupKFold(2), "blocks": THREE}, "within one of the"),
        (y, {"cv": LeaveOneOut(), "n_permutations": 2}, "undefined on every fold"),
    ],
)
def test_bad_arguments_are_named(y, arguments, message):
    with pytest.raises(ValueError, match=message):
        permutation_test(Ridge(), X, y, **arguments)
