"""standardize, penalty_factor, bounds, relax and rule, against NumPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxreg import (
    ConvergenceWarning,
    ElasticNet,
    ElasticNetCV,
    GroupLasso,
    Lasso,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    PoissonRegressorCV,
    Ridge,
    RidgeCV,
)
from tests.support import TALL, TIGHT, WIDE, assert_close, both_shapes, counts, regression

VERY_WIDE = (40, 300)
MSE = "neg_mean_squared_error"
layouts = pytest.mark.parametrize("layout", [np.array, sparse.csr_array], ids=["dense", "sparse"])


def options(kind, n_features):
    """Return parameters with every sort of factor or bound among them."""
    rng = np.random.default_rng(1)
    factor = rng.uniform(0.3, 3, n_features)
    lower, upper = np.full(n_features, -0.4), np.full(n_features, 0.7)
    lower[[0, 3, 4, 5]], upper[[0, 2, 5]] = [-np.inf, 0, 0.1, -0.3], [np.inf, 0, -0.3]
    extreme = factor.copy()
    extreme[[1, 6, 7]] = 0, np.inf, 0
    return {
        "standardize": {"standardize": True},
        "factor": {"penalty_factor": factor},
        "extreme": {"penalty_factor": extreme},
        "bounds": {"bounds": (lower, upper)},
        "all": {"standardize": True, "penalty_factor": extreme, "bounds": (lower, upper)},
        "unbounded": {"standardize": True, "penalty_factor": extreme},
    }[kind]


kinds = pytest.mark.parametrize("kind", ["standardize", "factor", "extreme", "bounds", "all"])


def penalty_weights(X, weight, l1, l2, standardize=False, penalty_factor=None, bounds=None):
    """Return the L1 and L2 weight and the two bounds of each coefficient."""
    unit = np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal()) if standardize else 1
    factor = np.ones(X.shape[1]) if penalty_factor is None else penalty_factor
    out = np.isinf(factor)
    lower, upper = (np.where(out, 0, side) for side in bounds or (-np.inf, np.inf))
    factor = np.where(out, 0, factor)
    return l1 * factor * unit, l2 * factor * unit**2, lower, upper


def violation(X, error, coef, weight, l1, l2, lower, upper):
    """Return the length of a proximal-gradient step, which is zero only at the optimum."""
    moved = coef - (weight * error) @ X / weight.sum() - l2 * coef
    step = np.clip(np.sign(moved) * np.maximum(abs(moved) - l1, 0), lower, upper) - coef
    assert (lower <= coef).all()
    assert (coef <= upper).all()
    return abs(step).max()


@kinds
@layouts
@pytest.mark.parametrize("shape", [TALL, VERY_WIDE])
@pytest.mark.parametrize(("l1_ratio", "fit_intercept"), [(1, True), (0.5, False), (0, True)])
def test_elastic_net_is_optimal(kind, layout, shape, l1_ratio, fit_intercept):
    (X, y), weight, given = regression(shape), counts(shape[0]), options(kind, shape[1])
    model = ElasticNet(0.2, l1_ratio=l1_ratio, fit_intercept=fit_intercept, **given)
    error = model.fit(layout(X), y, weight).predict(X) - y
    penalty = penalty_weights(X, weight, 0.2 * l1_ratio, 0.2 * (1 - l1_ratio), **given)
    assert violation(X, error, model.coef_, weight, *penalty) < 1e-10
    assert not fit_intercept or abs(weight @ error) < 1e-9


@kinds
@pytest.mark.parametrize("shape", [TALL, VERY_WIDE])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_paths_meet_tol_and_start_where_the_first_feature_moves(kind, shape, l1_ratio):
    (X, y), given, ones = regression(shape), options(kind, shape[1]), np.ones(shape[0])
    tuned = ElasticNetCV(l1_ratio=l1_ratio, alphas=20, cv=3, store_path=True, **given).fit(X, y)

    def solved(alpha):
        return ElasticNet(alpha, l1_ratio=l1_ratio, **given).fit(X, y).coef_

    for alpha, coef in zip(tuned.alphas_[::3], tuned.coef_path_[::3], strict=True):
        l1, l2, *_ = penalty_weights(X, ones, alpha * l1_ratio, alpha * (1 - l1_ratio), **given)
        ours, best = (
            np.var(y - X @ w) / 2 + l1 @ abs(w) + l2 @ w**2 / 2 for w in (coef, solved(alpha))
        )
        assert -1e-12 < ours - best < 1e-4 * y.var()
    first, at_rest = tuned.alphas_[0], solved(1e6)
    assert abs(solved(first) - at_rest).max() < 1e-9 < abs(solved(0.99 * first) - at_rest).max()


@kinds
@both_shapes
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_smooth_losses_are_optimal(kind, shape, l1_ratio, loss):
    (X, _), weight, given = regression(shape), 1 + counts(shape[0]), options(kind, shape[1])
    y = np.random.default_rng(0).poisson(np.exp(0.4 * (X[:, 0] - X[:, 0].mean())))
    X = X / 2
    layout = sparse.csr_array if l1_ratio else np.array
    if loss == "poisson":
        model = PoissonRegressor(alpha=0.02, l1_ratio=l1_ratio, **given).fit(layout(X), y, weight)
        error = model.predict(X) - y
    else:
        model = LogisticRegression(C=50 / weight.sum(), l1_ratio=l1_ratio, **given)
        error = model.fit(layout(X), y > 0, weight).predict_proba(X)[:, 1] - (y > 0)
    penalty = penalty_weights(X, weight, 0.02 * l1_ratio, 0.02 * (1 - l1_ratio), **given)
    assert violation(X, error, model.coef_.ravel(), weight, *penalty) < 1e-8


@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_multinomial_is_optimal(l1_ratio):
    (X, _), given, ones = regression(), options("unbounded", 8), np.ones(60)
    y = np.digitize(X[:, 0] + np.random.default_rng(2).normal(size=60), [-0.5, 1])
    model = LogisticRegression(C=1, l1_ratio=l1_ratio, **given).fit(X, y)
    error = special.softmax(X @ model.coef_.T + model.intercept_, axis=1) - np.eye(3)[y]
    penalty = penalty_weights(X, ones, l1_ratio / 60, (1 - l1_ratio) / 60, **given)
    for coef, column in zip(model.coef_, error.T, strict=True):
        assert violation(X, column, coef, ones, *penalty) < 1e-8


@kinds
def test_poisson_grid_starts_where_the_first_feature_moves(kind):
    (X, _), given = regression(), options(kind, 8) | {"l1_ratio": 1.0}
    y = np.random.default_rng(0).poisson(np.exp(0.4 * X[:, 0]))
    first = PoissonRegressorCV(alphas=3, cv=2, **given).fit(X, y).alphas_[0]
    rest, at, below = (
        PoissonRegressor(alpha=alpha, **given).fit(X, y).coef_
        for alpha in (1e4, first, first * 0.99)
    )
    assert abs(at - rest).max() < 1e-8 < abs(below - rest).max()


@pytest.mark.parametrize("kind", ["standardize", "factor", "extreme", "unbounded"])
@layouts
@both_shapes
def test_ridge_and_its_leave_one_out(kind, layout, shape):
    (X, y), weight, given = regression(shape), 1 + counts(shape[0]), options(kind, shape[1])
    _, l2, _, upper = penalty_weights(X, weight, 0, 1, **given)
    Z, l2 = np.c_[np.ones(len(y)), X[:, upper > 0]], np.r_[0, l2[upper > 0]]

    def solved(alpha, weight):
        return np.linalg.solve(Z.T * weight @ Z + np.diag(alpha * l2), Z.T * weight @ y)

    model = Ridge(3.0, **given).fit(layout(X), y, weight)
    assert_close(model.coef_[upper > 0], solved(3, weight)[1:])
    assert not model.coef_[upper == 0].any()
    tuned = RidgeCV([0.1, 30], store_cv_predictions=True, **given).fit(layout(X), y, weight)
    left_out = [
        row @ solved(tuned.alpha_, weight * keep)
        for row, keep in zip(Z, 1 - np.eye(len(y)), strict=True)
    ]
    assert_close(tuned.cv_predictions_, left_out, 1e-7)
    assert_close(tuned.coef_[upper > 0], solved(tuned.alpha_, weight)[1:], 1e-7)


@both_shapes
@layouts
@pytest.mark.parametrize(
    ("ours", "theirs", "scoring"),
    [
        (LassoCV(alphas=[1, 0.3, 0.1], tol=1e-12), linear_model.Lasso(**TIGHT), MSE),
        (RidgeCV([1, 0.3, 0.1]), linear_model.Ridge(), MSE),
        (
            LogisticRegressionCV(alphas=[1, 0.3, 0.1], tol=1e-10),
            linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12),
            "neg_log_loss",
        ),
    ],
    ids=["lasso", "ridge", "logistic"],
)
def test_standardize_is_a_scaler_inside_each_fold(shape, layout, ours, theirs, scoring):
    X, y = regression(shape)
    X *= np.geomspace(1e-3, 1e3, shape[1])
    X[:, 4] = np.arange(len(y)) == 0  # constant in one training fold
    y = y > np.median(y) if scoring == "neg_log_loss" else y
    pipeline = make_pipeline(StandardScaler(), theirs)
    grid = {f"{pipeline.steps[1][0]}__alpha": [1, 0.3, 0.1]}
    search = GridSearchCV(pipeline, grid, cv=KFold(3), scoring=scoring).fit(X, y)
    ours = clone(ours).set_params(standardize=True, cv=KFold(3), scoring=scoring).fit(layout(X), y)
    scores = [search.cv_results_[f"split{fold}_test_score"] for fold in range(3)]
    assert_close(ours.cv_scores_, scores, 1e-6)
    scaler, best = search.best_estimator_
    assert_close(ours.coef_ * scaler.scale_, best.coef_, 1e-6)


@pytest.mark.parametrize("kind", ["factor", "extreme", "bounds", "all"])
@both_shapes
def test_folds_and_targets_equal_separate_fits(kind, shape):
    (X, Y), given = regression(shape, (2,)), options(kind, shape[1])
    Y *= [1, 30]
    tuned = LassoCV(alphas=[2, 0.3], cv=2, tol=1e-12, **given).fit(X, Y)
    for scores, (train, test) in zip(tuned.cv_scores_, KFold(2).split(X), strict=True):
        for (at, target), score in np.ndenumerate(scores):
            model = Lasso(tuned.alphas_[at], **given).fit(X[train], Y[train, target])
            assert_close(-score, np.mean((model.predict(X[test]) - Y[test, target]) ** 2), 1e-6)


def test_bounded_least_squares():
    X, y = regression()
    expected = optimize.lsq_linear(X, y, (-0.2, 0.9), method="bvls", tol=1e-14).x
    assert_close(Lasso(0, fit_intercept=False, bounds=(-0.2, 0.9)).fit(X, y).coef_, expected)


def test_a_constant_column_rests_on_its_bound():
    X, y = regression(VERY_WIDE)
    X[:, -1] = 7
    lower = np.r_[np.full(299, -np.inf), 0.5]
    model, plain = Lasso(0.5, bounds=(lower, None)).fit(X, y), Lasso(0.5).fit(X, y)
    assert model.coef_[-1] == 0.5
    assert_close(model.predict(X), plain.predict(X))


def test_copies_of_a_column_share_a_bound_and_the_cheaper_one_wins():
    x = np.linspace(-1, 1, 9)[:, None]
    X, y = np.hstack([x, x]), 3 * x[:, 0]
    assert Lasso(0.01, bounds=(0, 1)).fit(X, y).coef_.tolist() == [1, 1]
    assert Lasso(0.01, penalty_factor=[2, 1]).fit(X, y).coef_[0] == 0
    assert Lasso(0.01, standardize=True).fit(X * [1, 5], y).coef_[1] == 0


def test_a_full_set_of_unpenalised_indicators():
    X, y = regression()
    indicators = np.eye(3)[np.arange(60) % 3]
    full, reduced = (
        LassoCV(penalty_factor=[0] * k + [1] * 8)
        .fit(Z := np.c_[indicators[:, :k], X], y)
        .predict(Z)
        for k in (3, 2)
    )
    assert_close(full, reduced)


def test_an_unpenalised_column_that_separates_the_classes():
    X, _ = regression()
    with pytest.warns(ConvergenceWarning, match="No optimum"):
        LogisticRegression(penalty_factor=[0] + [1] * 7).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("shape", [TALL, WIDE, VERY_WIDE])
@layouts
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_relax_refits_on_the_support_in_every_fold(shape, layout, l1_ratio):
    (X, y), alphas = regression(shape), np.geomspace(20, 0.2, 20)
    model = ElasticNetCV(l1_ratio=l1_ratio, alphas=alphas, cv=2, relax=True).fit(layout(X), y)

    def relaxed(alpha, X, y):
        kept = linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, **TIGHT).fit(X, y).coef_ != 0
        ridge = (
            linear_model.Ridge(alpha * (1 - l1_ratio) * len(y), solver="svd").fit(X * kept, y)
            if l1_ratio < 1
            else linear_model.LinearRegression().fit(X * kept, y)
        )
        return ridge

    assert_close(model.coef_, relaxed(model.alpha_, X, y).coef_)
    for scores, (train, test) in zip(model.cv_scores_, KFold(2).split(X), strict=True):
        predicted = [relaxed(alpha, X[train], y[train]).predict(X[test]) for alpha in alphas]
        assert_close(-scores, np.mean((predicted - y[test]) ** 2, axis=1), 1e-7)


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize(
    "model", [LassoCV(), RidgeCV(cv=5), RidgeCV(store_cv_results=True)], ids=repr
)
def test_one_standard_error(model, per_target):
    (X, Y), alphas = regression(targets=(2,), noise=2), np.geomspace(300, 0.01, 60)
    model = clone(model).set_params(alphas=alphas, alpha_per_target=per_target)
    best = model.fit(X, Y).alpha_
    scores = (
        -model.cv_results_.swapaxes(1, 2) if model.cv_scores_.shape[0] == 1 else model.cv_scores_
    )
    scores = scores if per_target else scores.mean(axis=2, keepdims=True)
    mean, error = scores.mean(axis=0), scores.std(axis=0, ddof=1) / len(scores) ** 0.5
    bar = np.take_along_axis(mean - error, mean.argmax(axis=0)[None], axis=0)
    chosen = model.set_params(rule="1se").fit(X, Y).alpha_
    assert_close(np.ravel(chosen), alphas[(mean >= bar).argmax(axis=0)])
    assert np.all(chosen > best)


def test_one_standard_error_picks_a_smaller_C():
    X, y = regression(noise=3)
    best, simple = (
        LogisticRegressionCV(Cs=30, rule=r).fit(X, y > y.mean()) for r in ("min", "1se")
    )
    assert simple.C_ < best.C_


def test_factors_in_a_series_are_matched_by_name():
    (X, y), factor = regression(), options("extreme", 8)["penalty_factor"]
    frame = pd.DataFrame(X, columns=list("hcafbedg"))
    shuffled = pd.Series(factor, frame.columns).sample(frac=1, random_state=0)
    expected = Lasso(0.1, penalty_factor=factor).fit(X, y).coef_
    assert_close(Lasso(0.1, penalty_factor=shuffled).fit(frame, y).coef_, expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Lasso(penalty_factor=[1, 2]), "penalty_factor has shape"),
        (Ridge(penalty_factor=[1, -1, 1]), "penalty_factor must not be negative.*'b'"),
        (Lasso(penalty_factor=[1, np.nan, 1]), "penalty_factor"),
        (Lasso(penalty_factor="abc"), "penalty_factor must hold numbers"),
        (Lasso(penalty_factor=pd.Series(1.0, list("abd"))), "penalty_factor is labelled"),
        (Lasso(bounds=(0, [1, 1, -1])), "bounds are crossed.*'c'"),
        (Lasso(bounds=(None, -1), positive=True), "bounds and positive"),
        (Lasso(bounds=([0, 0], 1)), r"bounds\[0\] has shape"),
        (Lasso(bounds=3), "bounds must be a pair"),
        (Lasso(bounds=(1, 2), penalty_factor=[1, 1, np.inf]), "infinite penalty_factor"),
        (LogisticRegression(bounds=(0, 1)), "bounds need two classes"),
        (LassoCV(rule="2se"), "rule"),
        (LassoCV(rule="1se", cv=[(range(6), range(6, 9))]), "at least 2 folds"),
        (RidgeCV(rule="1se", scoring="r2"), "Leave-one-out"),
        (LogisticRegressionCV(rule="1se", refit=False), "refit"),
    ],
    ids=str,
)
def test_bad_options_are_named(model, message):
    frame = pd.DataFrame(regression((9, 3))[0], columns=list("abc"))
    with pytest.raises(ValueError, match=message):
        model.fit(frame, np.arange(9) % 3)


@pytest.mark.parametrize(
    "model", [Lasso(0.3, relax=True), PoissonRegressor(l1_ratio=0.9, alpha=0.1)], ids=repr
)
def test_the_accelerators_route_gives_the_same(model, use_device):
    X, y = regression((20, 150) if isinstance(model, Lasso) else TALL)
    model = clone(model).set_params(**options("all", X.shape[1]))
    expected = clone(model).fit(X / 4, abs(y)).coef_
    use_device("gpu")
    assert_close(model.fit(X / 4, abs(y)).coef_, expected)


def test_factors_with_numeric_labels_are_not_applied_by_position():
    X, y = regression((9, 3))
    with pytest.raises(ValueError, match="penalty_factor has labels"):
        Lasso(penalty_factor=pd.Series({904: 0, 900: 1, 902: 1})).fit(
            pd.DataFrame(X, columns=[900, 902, 904]), y
        )


def test_leave_one_out_of_a_row_that_an_unpenalised_column_fits_alone():
    X, y = regression(noise=0.05)
    X, factor = np.c_[np.arange(60) == 0, X], np.r_[0, np.ones(8)]
    tuned = RidgeCV([1e-3], penalty_factor=factor, store_cv_predictions=True).fit(X, y)
    expected = linear_model.Ridge(1e-3).fit(X[1:, 1:], y[1:]).predict(X[:1, 1:])
    assert_close(tuned.cv_predictions_[:1], expected)


@pytest.mark.parametrize("seed", range(10))
def test_relax_adds_no_feature_at_the_top_of_a_grid(seed):
    model = LassoCV(alphas=2, cv=2, relax=True, positive=True, store_path=True)
    model.set_params(penalty_factor=[0] + [1] * 7).fit(*regression(seed=seed))
    assert not model.coef_path_[0, 1:].any()


def test_extreme_factors_and_units_act_as_their_limits():
    X, y = regression(noise=3)
    expected = LogisticRegression().fit(X[:, 1:], y > y.mean()).coef_
    huge = LogisticRegression(penalty_factor=[1e30] + [1] * 7).fit(X, y > y.mean())
    tiny = LogisticRegression().fit(X * np.r_[1e-15, np.ones(7)], y > y.mean())
    assert_close(huge.coef_[:, 1:], expected)
    assert_close(tiny.coef_[:, 1:], expected)
    free, nearly = (GroupLasso(0.1, penalty_factor=[f] + [1] * 7).fit(X, y) for f in (0, 1e-300))
    assert_close(nearly.coef_, free.coef_)
