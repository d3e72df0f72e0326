"""`functional.logistic`, `.multinomial` and `.poisson`, and the estimators as one program."""

from functools import partial

import jax
import numpy as np
import pytest
from scipy import special
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

from jaxreg import LogisticRegression, LogisticRegressionCV
from jaxreg import functional as F
from jaxreg.functional._cross_validate import _Tuner
from tests.smooth_support import (
    classification,
    count_data,
    l2_and_l1,
    tight_logistic,
    tight_poisson,
    violation,
)
from tests.support import (
    TALL,
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    only_thorough,
    slow,
)

STRENGTHS = np.array([0.3, 3.0, 0.03])
DATA = {
    F.logistic: partial(classification, 2),
    F.multinomial: partial(classification, 3),
    F.poisson: count_data,
}
every_solver = pytest.mark.parametrize("solver", DATA)


def worst(solver, X, y, solution, l1_ratio, strengths=STRENGTHS, **rows):
    """Return the largest violation on centred columns, which is what `tol` bounds."""
    poisson, mean = solver is F.poisson, np.average(X, axis=0, weights=rows.get("weight"))
    alphas = strengths if poisson else 1 / (strengths * np.sum(rows.get("weight", len(y))))
    return max(
        violation(
            X - mean, y, coef, intercept + coef @ mean, alpha, l1_ratio, poisson=poisson, **rows
        )
        for coef, intercept, alpha in zip(*map(np.asarray, solution[:2]), alphas, strict=True)
    )


@every_solver
@pytest.mark.parametrize("strengths", [1, [0.1], STRENGTHS], ids=np.shape)
def test_shapes_and_types(solver, strengths):
    solution = solver(*DATA[solver](), strengths)
    grid = np.shape(strengths)
    models = (*grid, 3) if solver is F.multinomial else grid
    assert [array.shape for array in solution] == [(*models, TALL[1]), models, *[grid] * 3]
    assert [array.dtype for array in solution] == ["float32"] * 3 + ["int32", "bool"]
    assert solution.converged.all()


@every_solver
@both_shapes
@l2_and_l1
def test_each_point_of_a_shuffled_grid_meets_tol(solver, shape, l1_ratio, x64):
    X, y = DATA[solver](shape)
    weight = counts(len(y))
    solution = solver(X, y, STRENGTHS, l1_ratio=l1_ratio, sample_weight=weight)
    assert solution.converged.all()
    assert worst(solver, X, y, solution, l1_ratio, weight=weight) < 1e-4


@both_shapes
@l2_and_l1
@pytest.mark.parametrize("solver", [F.logistic, F.poisson])
def test_many_columns_are_independent_problems(solver, shape, l1_ratio, x64, shrink):
    shrink(chunk_bytes=2**19)
    X, _ = classification(shape=shape)
    rng = np.random.default_rng(0)
    Y = rng.random((len(X), 100)) < special.expit(X @ rng.normal(size=(shape[1], 100)) / 9)
    Y[:, 7] = False
    solution = solver(X, Y, STRENGTHS, l1_ratio=l1_ratio, tol=1e-8)
    assert solution.converged.all()
    for target, y in enumerate(Y.T):
        one = [np.asarray(array)[:, target] for array in solution]
        assert worst(solver, X, y, one, l1_ratio) < 1e-8


@pytest.mark.parametrize(
    ("solver", "shape"),
    [
        (F.logistic, WIDE),
        slow(F.multinomial, TALL),
        slow(F.poisson, TALL),
    ],
)
def test_under_jit_and_vmap(solver, shape, x64):
    X, y = DATA[solver](shape)
    offset = np.linspace(-1, 1, len(y))
    options = {"n_classes": 3} if solver is F.multinomial else {"offset": offset}

    @jax.jit
    @jax.vmap
    def solve(X, y, weight, strengths, l1_ratio):
        return solver(X, y, strengths, l1_ratio=l1_ratio, sample_weight=weight, tol=1e-8, **options)

    good = X, y, counts(len(y)), STRENGTHS, 1
    faults = [(0, np.nan), (0, np.inf), (1, np.nan), (1, np.inf), (1, -1), (2, np.nan), (3, np.nan)]
    batch = [np.array([one] * (2 + len(faults)), float) for one in good]
    batch[4][1] = 0
    for member, (argument, value) in enumerate(faults, 2):
        batch[argument][member].flat[: 3 if argument == 3 else 1] = value
    batch[2][:, 0] += 1
    solution = solve(*batch)
    assert solution.converged.sum(axis=1).tolist() == [3, 3] + [0] * len(faults)
    rows = {"weight": batch[2][0], "offset": options.get("offset", 0)}
    for member, l1_ratio in enumerate([1, 0]):
        assert worst(solver, X, y, [array[member] for array in solution], l1_ratio, **rows) < 1e-8


@only_thorough
def test_float32_under_jit_and_no_optimum():
    X, y = classification()
    X = (X + 100).astype(np.float32)
    solve = jax.jit(F.logistic)
    for C in (1.0, np.inf):
        solution = solve(X, y, C)
        assert solution.converged
        assert_close(
            solution.coef, tight_logistic(alpha=1 / C).fit(X.astype(float) - 100, y).coef_[0], 1e-4
        )
    solution = solve(X, (X[:, 0] > np.median(X[:, 0])).astype(int), np.inf)
    assert not solution.converged
    assert np.isfinite(solution.coef).all()


@every_solver
def test_cross_validation_agrees_with_scikit_learn(solver, x64):
    X, y = DATA[solver]()
    cv = F.cross_validate(solver, X, y, STRENGTHS, folds=3, tol=1e-10)
    poisson = solver is F.poisson
    alone = [tight_poisson(alpha=s) if poisson else tight_logistic(alpha=1 / s) for s in STRENGTHS]
    scoring = "neg_mean_poisson_deviance" if poisson else "neg_log_loss"
    folds = KFold(3) if poisson else StratifiedKFold(3)
    expected = np.array([cross_val_score(one, X, y, cv=folds, scoring=scoring) for one in alone])
    assert_close(cv.scores, expected.T)
    best = expected.mean(axis=1).argmax()
    assert cv.best_alpha == STRENGTHS[best]
    assert cv.converged
    assert_close(cv.solution.coef, alone[best].fit(X, y).coef_.squeeze())


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "average_precision"])
def test_a_multinomial_of_two_classes_scores_as_the_logistic(scoring, x64):
    X, y = classification()
    two, one = (
        F.cross_validate(solver, X, y, Cs, scoring=scoring, tol=1e-10).scores
        for solver, Cs in ((F.multinomial, STRENGTHS), (F.logistic, 2 * STRENGTHS))
    )
    assert_close(two, one)


@pytest.mark.parametrize("solver", [F.logistic, F.multinomial])
def test_probabilities_are_scored_by_their_own_loss(solver, x64):
    X, y = DATA[solver]()
    soft = np.eye(y.max() + 1)[y] * 0.4 + 0.6 / (y.max() + 1)
    given, test = soft[:, 1] if solver is F.logistic else soft, np.arange(len(y)) < 20
    logits = solver(X[~test], given[~test], 1.0)
    logits = X[test] @ logits.coef.T + logits.intercept
    logits = np.c_[0 * logits, logits] if solver is F.logistic else logits
    cv = F.cross_validate(solver, X, given, [1.0], folds=test[None], tol=1e-10)
    assert_close(cv.scores, [[(soft[test] * special.log_softmax(logits, 1)).sum(1).mean()]])


def test_rows_sorted_by_class_are_stratified_under_jit(monkeypatch):
    X, y = classification(3)
    X, y = X[order := np.argsort(-y)], y[order]
    # Only the folds come back, since a solver would take many seconds to compile.
    monkeypatch.setattr(_Tuner, "_search", lambda _, job, folds, keep_models: folds.test)
    monkeypatch.setattr(_Tuner, "_outcome", lambda _, job, test: test)
    tune = partial(F.cross_validate, F.multinomial, alphas=[1.0], folds=3, n_classes=3)
    expected = [np.isin(range(len(y)), test) for _, test in StratifiedKFold(3).split(X, y)]
    np.testing.assert_array_equal(jax.jit(tune)(X, y), expected)


@only_thorough
def test_cross_validation_of_label_columns_under_jit(x64):
    X, y = classification(3)
    Y = np.column_stack([y > 0, y > 1])
    mask = np.array([np.isin(range(len(y)), test) for _, test in StratifiedKFold(3).split(X, y)])
    folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in mask]
    tune = partial(F.cross_validate, F.logistic, alphas=STRENGTHS, alpha_per_target=True, tol=1e-10)
    alone = [LogisticRegressionCV(Cs=STRENGTHS, cv=folds, tol=1e-10).fit(X, y) for y in Y.T]
    for cv in (tune(X, Y, folds=mask), jax.jit(tune)(X, Y, folds=mask)):
        assert_close(cv.scores.T, [one.cv_scores_.T for one in alone])
        assert_close(cv.best_alpha, [one.C_ for one in alone])
        assert_close(cv.solution.coef, [one.coef_[0] for one in alone])


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (LogisticRegression(l1_ratio=1.0, warm_start=True), classification(2, WIDE)),
        (LogisticRegressionCV(Cs=STRENGTHS, refit=False, tol=1e-10), classification(3)),
    ],
    ids=["logistic", "multinomial"],
)
def test_the_settings_of_a_gpu_give_the_same_fit(model, data, use_device):
    rows = {"sample_weight": counts(len(data[1])), "offset": np.linspace(0, 1, len(data[1]))}
    expected = clone(model).fit(*data, **rows)
    use_device("gpu")
    assert_same_model(model.fit(*data, **rows), expected, 1e-7)
    assert_close(getattr(model, "cv_scores_", 0), getattr(expected, "cv_scores_", 0), 1e-7)


@pytest.mark.parametrize(
    ("solver", "y", "message"),
    [
        (F.logistic, [-1, 1, 1], "labels 0 and 1"),
        (F.logistic, [1, 1, 1], "one class"),
        (F.multinomial, [0, 1, 1.5], "class numbers"),
        (F.multinomial, [2, 2, 2], "one class"),
        (F.multinomial, [[1, 0], [1, 0], [1, 0]], "one class"),
        (F.multinomial, [[1, 1], [0, 1], [0, 0]], "sum to 1"),
        (F.poisson, [0, 1, -1], "negative"),
        (jax.jit(F.multinomial), [0, 1, 2], "static n_classes"),
    ],
)
def test_bad_targets_are_refused(solver, y, message):
    with pytest.raises(ValueError, match=message):
        solver(np.eye(3), np.array(y), 1.0)
