"""Inputs that have broken other libraries."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.certificates import relative_gap
from jaxreg import ElasticNet, ElasticNetCV, Lasso, LassoCV, Ridge, RidgeCV, lasso_path
from jaxreg import functional as F
from tests.support import (
    EXACT,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    reference,
    regression,
    with_and_without_intercept,
)

SINGLE = [Ridge(), Lasso(0.1), ElasticNet(0.1)]
WITH_FOLDS = [RidgeCV(cv=3), LassoCV(alphas=8, cv=3), ElasticNetCV(alphas=8, cv=3)]


@pytest.fixture(params=[*SINGLE, RidgeCV(), *WITH_FOLDS], ids=repr)
def model(request):
    return clone(request.param)


@pytest.fixture(params=WITH_FOLDS, ids=repr)
def tuned(request):
    exact = {} if isinstance(request.param, RidgeCV) else EXACT
    return clone(request.param).set_params(**exact)


@with_and_without_intercept
@pytest.mark.parametrize("smallest", [1e-16, 0])
@pytest.mark.parametrize("cv", [None, 5])
def test_tiny_alphas_on_noiseless_data(fit_intercept, smallest, cv):
    X, coef = regression((100, 50))[0], np.linspace(-1, 2, 50)
    model = RidgeCV([1, 1e-8, 1e-12, smallest], fit_intercept=fit_intercept, cv=cv).fit(X, X @ coef)
    assert np.isfinite(model.cv_scores_).all()
    assert_close(model.coef_, coef, 1e-7 if cv else 1e-11)


@both_shapes
def test_alpha_zero_scores_as_its_limit(shape):
    scores = RidgeCV([0, 1e-9]).fit(*regression(shape)).cv_scores_[0]
    assert_close(scores[0], scores[1], 1e-7)


def test_a_nan_score_never_wins():
    def scoring(model, X, y):
        return np.nan if abs(model.coef_).max() < 1e-3 else -model.score(X, y)

    assert RidgeCV([1e9, 10, 0], cv=3, scoring=scoring).fit(*regression()).alpha_ == 10


@with_and_without_intercept
@pytest.mark.parametrize("span", [1, 10])
def test_high_degree_polynomial(fit_intercept, span):
    x = np.linspace(0, span, 20)
    X, y = PolynomialFeatures(15).fit_transform(x[:, None]), np.sin(7 * x / span) + x % 0.13
    X -= fit_intercept * X.mean(axis=0)
    target = y - fit_intercept * y.mean()
    bound = np.linalg.norm(X @ np.linalg.lstsq(X, target)[0] - target)
    residual = Ridge(0, fit_intercept=fit_intercept).fit(X, y).predict(X) - y
    # Where both find the optimum, they differ by the rounding of the prediction.
    assert np.linalg.norm(residual) <= bound * (1 + 1e-5)


@pytest.mark.parametrize("convert", [np.int8, np.uint64, np.bool_, np.ndarray.tolist])
def test_integers_booleans_and_lists(model, convert):
    X, y = ((array > np.median(array, axis=0)).astype(int) for array in regression())
    expected = clone(model).fit(X.astype(float), y.astype(float))
    assert_same_model(model.fit(convert(X), convert(y)), expected, 1e-12)


@pytest.mark.parametrize("kind", [RidgeCV, LassoCV])
@pytest.mark.parametrize("alphas", [[1, 10], np.uint8([1, 10]), range(1, 11, 9), [False, True]])
def test_integer_alphas(kind, alphas):
    X, y = regression()
    expected = kind(alphas=np.array(alphas, float)).fit(X, y)
    assert_close(kind(alphas=alphas).fit(X, y).cv_scores_, expected.cv_scores_, 0)


@both_shapes
@with_and_without_intercept
def test_weights_are_repeats(tuned, shape, fit_intercept):
    X, y = regression(shape)
    weight, fold = counts(len(y)), np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), weight)
    tuned.set_params(fit_intercept=fit_intercept)
    expected = clone(tuned).set_params(cv=PredefinedSplit(fold[rows])).fit(X[rows], y[rows])
    tuned.set_params(cv=PredefinedSplit(fold)).fit(X, y, weight)
    assert_same_model(tuned, expected)
    for name in {"alpha_", "alphas_", "cv_scores_"} & vars(expected).keys():
        assert_close(getattr(tuned, name), getattr(expected, name))


@both_shapes
def test_rows_of_zero_weight_may_hold_anything(model, shape):
    X, y = regression(shape)
    weight = counts(len(y))
    expected = clone(model).fit(X, y, weight)
    X[weight == 0], y[weight == 0] = 1e12, -1e12
    assert_same_model(model.fit(X, y, weight), expected)


def test_ties_go_to_the_strongest_penalty(tuned):
    tuned.set_params(alphas=[1, 30, 2], scoring=lambda model, X, y: 0.5)
    assert tuned.fit(*regression()).alpha_ == 30
    assert LassoCV(alphas=[1e3, 1e5, 1e4]).fit(*regression()).alpha_ == 1e5


@both_shapes
@pytest.mark.parametrize("value", [0, 0.1, -1e9 / 3])
def test_constant_y(model, shape, value):
    model.fit(regression(shape)[0], np.full(shape[0], value), counts(shape[0]) / 3)
    assert not model.coef_.any()
    assert model.intercept_ == value
    assert np.isfinite(getattr(model, "cv_scores_", 0)).all()


@both_shapes
@pytest.mark.parametrize("value", [0, 0.1])
def test_constant_x(model, shape, value):
    y = regression(shape)[1]
    assert not model.fit(np.full(shape, value), y).coef_.any()
    assert_close(model.intercept_, y.mean())


@both_shapes
def test_a_column_that_is_constant_in_one_training_fold(tuned, shape):
    X, y = regression(shape)
    X[next(KFold(3).split(X))[0], 0] = 0.3
    tuned.set_params(alphas=[1, 0.05])
    assert_close(clone(tuned).fit(X, y).cv_scores_[0], tuned.fit(X[:, 1:], y).cv_scores_[0])


@pytest.mark.parametrize(("shape", "dtype"), [((60, 1), np.float64), ((4, 10), np.float32)])
def test_small_shapes(model, shape, dtype):
    X, y = (array.astype(dtype) for array in regression(shape))
    assert model.fit(X, y).coef_.shape == shape[1:]
    assert model.coef_.dtype == model.predict(X).dtype == dtype
    assert np.isfinite(model.predict(X)).all()


@with_and_without_intercept
@pytest.mark.parametrize("model", SINGLE, ids=repr)
@pytest.mark.parametrize("n_features", [1, 8])
def test_one_row(model, fit_intercept, n_features):
    X, y = regression((1, n_features))
    model = clone(model).set_params(fit_intercept=fit_intercept)
    assert_same_model(model.fit(X, y), reference(model).fit(X, y))


@both_shapes
def test_an_automatic_grid_without_an_l1_term(shape):
    X, y = regression(shape)
    model = ElasticNetCV(l1_ratio=0, cv=3, store_path=True).fit(X, y)
    assert (np.diff(model.alphas_) < 0).all()
    assert abs(model.coef_path_[0]).max() < 0.01 * abs(model.coef_path_[-1]).max()
    assert ElasticNet(model.alphas_[-1], l1_ratio=0).fit(X, y).score(X, y) > 0.9


@both_shapes
@pytest.mark.parametrize(("dtype", "power"), [(np.float64, 50), (np.float32, 25)])
@pytest.mark.parametrize("signs", [(1, 0), (-1, 0), (0, 1), (0, -1), (0.5, -0.5), (1, 1), (-1, -1)])
@pytest.mark.parametrize(
    "model", [Ridge(), RidgeCV(), RidgeCV([0.1, 1, 10], cv=3), Lasso(0.1), WITH_FOLDS[1]], ids=repr
)
def test_units(model, shape, dtype, power, signs):
    X, y = regression(shape)
    x_unit, y_unit = 10.0 ** (power * np.array(signs))
    expected, model = clone(model).fit(X, y), clone(model)
    if isinstance(model, RidgeCV) and model.alphas:
        model.alphas = np.array(model.alphas) * x_unit**2
    elif hasattr(model, "alpha"):
        model.alpha *= x_unit * (x_unit if isinstance(model, Ridge) else y_unit)
    model.fit((X * x_unit).astype(dtype), (y * y_unit).astype(dtype))
    tol = 1e-8 if dtype is np.float64 else 1e-4
    assert_close(model.coef_ * (x_unit / y_unit), expected.coef_, tol)


@both_shapes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_columns_in_very_different_units(shape, l1_ratio):
    X, y = regression(shape)
    X *= np.geomspace(1e3, 1e-9, shape[1])
    model = ElasticNet(0.01, l1_ratio=l1_ratio).fit(X, y)
    assert relative_gap(X, y, model.coef_, model.intercept_, 0.01, l1_ratio) < 1e-7


@both_shapes
def test_large_means(model, shape):
    X, y = (array + 1e9 for array in regression(shape))
    assert_close(model.fit(X, y).coef_, clone(model).fit(X - 1e9, y - 1e9).coef_)


@both_shapes
@pytest.mark.parametrize("distance", [1e5, 1e7])
def test_a_ridge_fold_far_from_the_other_rows(shape, distance):
    X, y = regression(shape)
    model = RidgeCV([0.1, 1, 10], cv=[(range(6), range(6, 9))])
    expected = clone(model).fit(X[:9], y[:9])
    X[9:, 0] += distance
    assert_close(model.fit(X, y).cv_scores_, expected.cv_scores_)


def test_float32_with_large_means_and_rare_indicators(model):
    X, y = regression((1_000_000, 8))
    X[:, :4] += 1e4
    X[:, 6:] = np.arange(len(y))[:, None] % [50_000, 9_999] == 7
    X, y = X.astype(np.float32), (y + 5 * X[:, 6] + 1e4).astype(np.float32)
    if isinstance(model, Lasso | ElasticNet):
        model.alpha = 1e-6
    expected = clone(model).fit(X.astype(float), y.astype(float))
    assert_close(model.fit(X, y).coef_, expected.coef_, 1e-3)


@both_shapes
@pytest.mark.parametrize("layout", ["plain", "read-only", "mapped", "fortran", "strided"])
def test_inputs_are_left_alone(model, shape, layout, tmp_path):
    def arrange(array, path):
        np.save(path, array)
        return {
            "plain": array.copy(),
            "read-only": np.broadcast_to(array, array.shape),
            "mapped": np.load(path, mmap_mode="r"),
            "fortran": np.array(array, order="F"),
            "strided": np.repeat(array[::-1], 2, axis=-1)[::-1][..., ::2],
        }[layout]

    originals = (*regression(shape), counts(shape[0]) + 0.5)
    given = [arrange(array, tmp_path / f"{i}.npy") for i, array in enumerate(originals)]
    assert_same_model(model.fit(*given), clone(model).fit(*originals))
    assert all(map(np.array_equal, given, originals, strict=False))


@both_shapes
@pytest.mark.parametrize("model", SINGLE, ids=repr)
def test_one_target_alone_or_among_a_thousand(model, shape):
    X, y = regression(shape, (1000,))
    together = clone(model).fit(X, y).coef_
    for target in (0, 517, 999):
        assert_close(together[target], clone(model).fit(X, y[:, target]).coef_)


def test_a_mirrored_column_with_positive_coefficients():
    x = regression()[0][:, :1]
    coef = Lasso(0.1, positive=True).fit(np.hstack([-x, x]), 2 * x[:, 0]).coef_
    assert_close(coef, [0, 2 - 0.1 / x.var()])


def test_a_shifted_column_without_an_intercept():
    x = regression()[0][:, :1]
    coef = Lasso(0.1, fit_intercept=False).fit(np.hstack([x, x + 1]), 2 * x[:, 0] + 2).coef_
    assert_close(coef, [0, 2 - 0.1 / np.mean((x + 1) ** 2)])


@both_shapes
@pytest.mark.parametrize("alphas", [[0.01, 0.1, 1], [0.1, 1, 0.01], [0.1, 0.01, 0.1, 1, 0.01]])
def test_each_result_belongs_to_its_own_alpha(shape, alphas):
    X, y = regression(shape)
    with jax.enable_x64(True):
        lasso, ridge = F.lasso(X, y, alphas, tol=1e-13), F.ridge(X, y, alphas)
    assert_close(lasso.coef, [reference(Lasso(alpha)).fit(X, y).coef_ for alpha in alphas])
    assert_close(ridge.coef, [reference(Ridge(alpha)).fit(X, y).coef_ for alpha in alphas])
    scores = [RidgeCV([alpha]).fit(X, y).best_score_ for alpha in alphas]
    assert_close(RidgeCV(alphas).fit(X, y).cv_scores_[0], scores)
    grid, coefs, _ = lasso_path(X, y, alphas=alphas)
    assert grid.tolist() == sorted(alphas, reverse=True)
    assert relative_gap(X, y, coefs.T, None, grid).max() <= 1e-4


@pytest.mark.parametrize("frame", [lambda data: pd.DataFrame(data).convert_dtypes(), pl.DataFrame])
def test_data_frames(model, frame):
    X, y = regression()
    columns = {"size": X[:, 0], "count": X[:, 1].astype(int), "flag": X[:, 2] > X[:, 2].mean()}
    expected = clone(model).fit(np.column_stack(list(columns.values())), y)
    assert_same_model(model.fit(frame(columns), pd.Series(y)), expected)
    assert model.feature_names_in_.tolist() == list(columns)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(columns)[list(columns)[::-1]])


def with_entry(array, position, value):
    array = array.copy()
    array[position] = value
    return array


def refuse(*_, **__):
    pytest.fail("The input was not checked before the fit began.")


@pytest.fixture
def no_fitting(monkeypatch):
    """Return a function after which it is an error to get as far as a solver."""

    return lambda: monkeypatch.setattr("jaxreg._design.placement.make_design", refuse)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (with_entry(X, (3, 2), np.nan), y), "X, column 2, row 3.*NaN"),
        (lambda X, y: (X, with_entry(y, 4, np.inf)), "y, row 4.*infinity"),
        (lambda X, y: (pd.DataFrame({"a": y, "town": [*map(str, y[1:]), "?"]}), y), "'town'"),
        (lambda X, y: (X, y[1:]), "X and y"),
        (lambda X, y: (X, y, y[1:] ** 2), "X and sample_weight"),
        (lambda X, y: (X, y, -(y**2)), "Negative.*sample_weight"),
        (lambda X, y: (X, y, 0 * y), "sample_weight is zero"),
    ],
)
def test_bad_data_leaves_the_earlier_fit(model, spoil, message, no_fitting):
    X, y = regression()
    predicted = model.fit(X, y).predict(X)
    no_fitting()
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(X, y))
    np.testing.assert_array_equal(model.predict(X), predicted)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Ridge, "alpha", -1),
        (Ridge, "alpha", [1, 2]),
        (Lasso, "alpha", np.nan),
        (Lasso, "alpha", [1, 2]),
        (Lasso, "tol", -1),
        (ElasticNet, "l1_ratio", 1.5),
        (ElasticNet, "l1_ratio", None),
        (RidgeCV, "alphas", [1, -1]),
        (RidgeCV, "cv", 61),
        (LassoCV, "alphas", []),
        (LassoCV, "cv", 61),
        (ElasticNetCV, "l1_ratio", [0.5, -0.1]),
    ],
)
def test_bad_parameters_are_named_before_the_fit_begins(kind, name, value, no_fitting):
    no_fitting()
    with pytest.raises(ValueError, match=name):
        kind(**{name: value}).fit(*regression())


@pytest.mark.parametrize("model", [RidgeCV(scoring="accuracy"), LassoCV(scoring="best")], ids=repr)
def test_a_bad_score_is_named_before_the_search_begins(model, monkeypatch):
    monkeypatch.setattr("jaxreg._estimators.tuning.search", refuse)
    with pytest.raises(ValueError, match="scoring"):
        model.fit(*regression())


def test_a_wide_fold_far_from_the_other_rows_keeps_its_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 80))
    y = 3 * X[:, 0] + rng.normal(size=60)
    cv = [(np.arange(15), np.arange(15, 20))]
    near = LassoCV(alphas=[0.5, 0.2], cv=cv, tol=1e-8).fit(X, y)
    X[20:, 0] += 1e8
    far = LassoCV(alphas=[0.5, 0.2], cv=cv, tol=1e-6).fit(X, y)
    np.testing.assert_allclose(far.mse_path_, near.mse_path_, rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_very_weak_elastic_net_on_repeated_rows_converges(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(45, 60))[rng.integers(0, 45, 90)]
    y = X[:, :5].sum(axis=1) + rng.normal(size=90)
    model = ElasticNetCV(l1_ratio=[0.1, 0.9, 1], eps=1e-6, cv=3).fit(X, y)  # Warnings are errors.
    assert model.dual_gap_ < 1e-7 * y.var()
