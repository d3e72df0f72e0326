"""Categorical and text columns, against indicators that pandas makes and scikit-learn fits."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder

import jaxreg
from jaxreg import GroupLasso, Lasso, LogisticRegression, PoissonRegressor, Ridge, functional, plot
from jaxreg._inputs.features import features_to_extend, features_to_fit
from tests.support import TIGHT, assert_close, assert_same_model, reference, slow

N = 60
rng = np.random.default_rng(0)
COLUMNS = {
    "age": rng.normal(size=N).tolist(),
    "stage": rng.choice(np.array(["I", "II", "III", None]), N).tolist(),
    "smoker": (rng.random(N) < 0.5).tolist(),
    "site": rng.choice(["north", "south"], N).tolist(),
    "dose": rng.normal(size=N).tolist(),
}
TABLE = pd.DataFrame(COLUMNS)
NAMES = ["age", *(f"stage={one}" for one in ("I", "II", "III", "<missing>")), "smoker"]
NAMES += ["site=north", "site=south", "dose"]
DUMMIES = pd.get_dummies(TABLE.fillna({"stage": "<missing>"}), prefix_sep="=", dtype=float)[NAMES]
X = DUMMIES.to_numpy(float)
REDUCED = DUMMIES.drop(columns=["stage=I", "site=north"])
y = X @ [1, -1, 0, 2, 1, 0.5, 0.5, -0.5, 0] + rng.normal(size=N)
LABELS, COUNTS = y + 2 * rng.normal(size=N) > 1, rng.poisson(np.exp(y / 3))
SURVIVAL = np.c_[rng.exponential(np.exp(-y / 3)), rng.random(N) < 0.8]
ESTIMATORS = [name for name in jaxreg.__all__ if hasattr(getattr(jaxreg, name), "fit")]


def target(name):
    for word, values in [
        ("MultiTask", np.c_[y, COUNTS]),
        ("Logistic", LABELS),
        ("Classifier", LABELS),
        ("Cox", SURVIVAL),
    ]:
        if word in name:
            return values
    return np.exp(y / 3)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.astype({"stage": object, "site": "category"}),
        TABLE.convert_dtypes(),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"stage": pl.Categorical, "site": pl.Enum(["north", "south"])}),
    ],
    ids=["str", "object", "nullable", "polars", "polars categories"],
)
def test_factors_give_the_model_of_their_indicators(table):
    model = Ridge().fit(table, y)
    expected = reference(model).fit(X, y)
    assert_same_model(model, expected)
    assert model.coef_names_.tolist() == NAMES
    assert model.feature_names_in_.tolist() == list(COLUMNS)
    assert model.n_features_in_ == 5
    saved = pickle.loads(pickle.dumps(model))
    for new in table, TABLE, pl.DataFrame(COLUMNS):
        assert_close(saved.predict(new[::-1][:3]), expected.predict(X[::-1][:3]))


# Tuned models read X as their namesakes do, and are slow to compile.
@pytest.mark.parametrize(
    "name", [slow(one) if "CV" in one and "Ridge" not in one else one for one in ESTIMATORS]
)
def test_every_estimator_takes_factors(name):
    model, plain = getattr(jaxreg, name)(), getattr(jaxreg, name)()
    options = {"alpha": 0.05, "cv": 2, "alphas": [0.1, 0.05]}
    options = {key: options[key] for key in options.keys() & model.get_params().keys()}
    if name.startswith("Group"):
        plain.set_params(feature_groups=[one.partition("=")[0] for one in NAMES])
    dummies = REDUCED if name == "LinearRegression" else DUMMIES
    model.set_params(**options).fit(TABLE, target(name))
    plain.set_params(**options).fit(dummies, target(name))
    assert model.coef_names_.tolist() == plain.coef_names_.tolist() == list(dummies)
    assert_close(model.coef_, plain.coef_, 1e-6)
    assert_close(model.score(TABLE, target(name)), plain.score(dummies, target(name)), 1e-6)


def test_resamples_and_paths_take_factors():
    for function, options, field in [
        (jaxreg.bootstrap, {}, "coef"),
        (jaxreg.stability_selection, {"alphas": [0.1]}, "frequency"),
    ]:
        found, expected = (
            function(Lasso(0.1), data, y, n_resamples=4, random_state=0, **options)
            for data in (TABLE, X)
        )
        assert found.feature_names.tolist() == NAMES
        assert_close(getattr(found, field), getattr(expected, field))
    path = jaxreg.enet_path(TABLE, y, alphas=[0.1], tol=1e-12)[1]
    assert_close(path, linear_model.enet_path(X, y, alphas=[0.1], **TIGHT)[1], 1e-5)
    with pytest.raises(ValueError, match=r"column 'stage', holds text or categories.*an estimator"):
        functional.ridge(TABLE, y, 1.0)


def test_an_unseen_level_contributes_nothing():
    model = Ridge().fit(TABLE, y)
    new = TABLE[:2].assign(stage=["IV", " II "], site=np.nan)
    rows = DUMMIES[:2].assign(**dict.fromkeys(NAMES[1:5] + NAMES[6:8], 0.0))
    rows["stage=II"] = [0.0, 1.0]
    assert_close(model.predict(new), rows.to_numpy(float) @ model.coef_ + model.intercept_)
    untyped = pl.DataFrame(new.to_dict("list") | {"site": [None, None]})
    assert_close(model.predict(untyped), model.predict(new))


@pytest.mark.parametrize("codes", [[2139, 10001, 94110], ["02139", "10001", "94110"]])
def test_a_categorical_of_codes_is_a_factor_however_it_is_read_later(codes):
    positions = np.arange(N) % 3
    table = pd.DataFrame({"zip": pd.Categorical.from_codes(positions, codes)})
    model = Ridge().fit(table, y)
    expected = reference(model).fit(np.eye(3)[positions], y)
    assert_same_model(model, expected)
    assert model.coef_names_.tolist() == [f"zip={code}" for code in codes]
    for new in [2139, 7], [2139.0, np.nan], [str(codes[0]), "7"]:
        for frame in pd.DataFrame, pl.DataFrame:
            assert_close(
                model.predict(frame({"zip": new})), expected.predict(np.diag([1, 0, 0])[:2])
            )


def test_columns_without_names_may_be_factors():
    table = TABLE.set_axis(range(5), axis=1)
    model = Ridge().fit(table, y)
    assert not hasattr(model, "feature_names_in_")
    assert model.coef_names_[1] == "1=I"
    assert_close(model.predict(table), reference(model).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (X, "column 'stage' holds categories.*Pass a data frame"),
        (TABLE.iloc[:, ::-1], "same order"),
        (TABLE.assign(dose=["1"] + ["?"] * (N - 1)), r"column 'dose'.*row 1 has '\?'"),
        (TABLE.assign(site="North"), "'North', which differs from the level 'north' only in case"),
    ],
    ids=["array", "reordered", "text", "case"],
)
def test_predictions_refuse_another_table(new, message):
    with pytest.raises(ValueError, match=message):
        Ridge().fit(TABLE, y).predict(new)


def test_unpenalised_fits_drop_a_reference_level():
    model = LogisticRegression(alpha=0).fit(TABLE, LABELS)
    exact = linear_model.LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    assert_same_model(model, exact.fit(REDUCED, LABELS), 1e-6)
    assert model.reference_levels_ == {"stage": "I", "site": "north"}
    assert_close(model.predict_proba(TABLE), exact.predict_proba(REDUCED), 1e-6)
    for model in jaxreg.LinearRegression(), Ridge(0), GroupLasso(0):
        assert_same_model(model.fit(TABLE, y), linear_model.LinearRegression().fit(REDUCED, y))
    assert jaxreg.CoxRegressor(alpha=0).fit(TABLE, SURVIVAL).coef_names_.tolist() == list(REDUCED)


def test_a_plot_sets_an_unpenalised_model_beside_a_penalised_one():
    models = [jaxreg.LinearRegression().fit(TABLE, y), Ridge().fit(TABLE, y)]
    ax = plot.coefficients(models, Figure().subplots())
    shown = [label.get_text() for label in ax.get_yticklabels()]
    assert sorted(shown) == sorted(NAMES)
    for model, bars in zip(models, ax.containers, strict=True):
        coef = dict(zip(model.coef_names_, model.coef_, strict=True))
        assert bars.datavalues.tolist() == [coef.get(name, 0) for name in shown]


def test_the_reference_follows_the_dtype_the_weights_and_the_intercept():
    def references(table=TABLE, weight=None, **options):
        return Lasso(0, **options).fit(table, y, weight).reference_levels_

    order = ["west", "south", "north"]
    assert references(TABLE.astype({"site": pd.CategoricalDtype(order)}))["site"] == "south"
    assert references(pl.DataFrame(COLUMNS).cast({"site": pl.Enum(order)}))["site"] == "south"
    codes = pl.DataFrame({"visit": ["10", "2"] * (N // 2)}).cast(pl.Categorical)
    assert references(codes) == {"visit": "2"}
    assert references(weight=1 - X[:, 1])["stage"] == "II"
    assert references(fit_intercept=False) == {"site": "north"}
    assert references(penalty_factor={"stage=III": np.inf}) == {"site": "north"}


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("column", ["dose", -1])
def test_an_offset_column_after_a_factor(alpha, column):
    dummies = DUMMIES if alpha else REDUCED
    model = PoissonRegressor(alpha=alpha, offset_column=column).fit(TABLE, COUNTS)
    exposure = np.exp(TABLE["dose"])
    exact = linear_model.PoissonRegressor(
        alpha=alpha / exposure.mean(), solver="newton-cholesky", tol=1e-12
    ).fit(dummies.iloc[:, :-1], COUNTS / exposure, exposure)
    assert_close(model.coef_, np.r_[exact.coef_, 1], 1e-6)
    assert_close(model.predict(TABLE, offset=0), exact.predict(dummies.iloc[:, :-1]), 1e-6)
    with pytest.raises(ValueError, match="'site' holds categories"):
        Ridge(offset_column="site").fit(TABLE, y)


@pytest.mark.parametrize(
    ("name", "given", "spelt_out"),
    [
        ("penalty_factor", {"age": 0}, [0, 1, 1, 1, 1, 1, 1, 1, 1]),
        ("penalty_factor", {"stage": 2, "stage=II": 0.5}, [1, 2, 0.5, 2, 2, 1, 1, 1, 1]),
        ("penalty_factor", [1, 2, 3, 4, 5], [1, 2, 2, 2, 2, 3, 4, 4, 5]),
        ("penalty_factor", {}, None),
        ("bounds", ({"stage": 0}, None), ([-9, 0, 0, 0, 0, -9, -9, -9, -9], None)),
        ("feature_groups", {"stage": "a", "dose": "a"}, [0, 1, 1, 1, 1, 2, 3, 3, 1]),
        ("feature_groups", [0, 1, 0, 1, 2], [0, 1, 1, 1, 1, 0, 1, 1, 2]),
    ],
)
def test_an_option_for_a_column_covers_its_levels(name, given, spelt_out):
    model, expected = (PoissonRegressor(alpha=0.1, **{name: one}) for one in (given, spelt_out))
    assert_same_model(model.fit(TABLE, COUNTS), expected.fit(X, COUNTS))


def test_default_groups_are_weighted_by_column():
    weights = [0, 1, 2, 3, 4]
    expected = GroupLasso(0.1, feature_groups=[0, 1, 1, 1, 1, 2, 3, 3, 4], group_weights=weights)
    for given in weights, dict(zip(COLUMNS, weights, strict=True)):
        assert_same_model(GroupLasso(0.1, group_weights=given).fit(TABLE, y), expected.fit(X, y))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"stages": 0}, "'stages', which is not in X.*Did you mean 'stage'"),
        ({"stage=IV": 0}, "'stage=IV', which is not in X"),
        ([1, 2], "5 columns, which make 9 coefficients"),
        ({"site": -1}, "negative.*'site=north'"),
    ],
)
def test_options_that_match_nothing_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Lasso(penalty_factor=given).fit(TABLE, y)


def test_a_name_must_stand_for_one_columns_coefficients():
    with pytest.raises(ValueError, match=r"'stage=II', which names a level .* also another column"):
        Ridge(penalty_factor={"stage=II": 0}).fit(TABLE.rename(columns={"age": "stage=II"}), y)
    with pytest.raises(ValueError, match="'stage=I', the reference level"):
        Lasso(0, bounds=({"stage=I": 1}, None)).fit(TABLE, y)


def test_text_stays_a_factor_in_rows_where_it_is_all_missing():
    rows = TABLE["stage"].isna().to_numpy()
    model = Ridge().fit(TABLE[rows], y[rows])
    assert_close(model.predict(TABLE), reference(model).fit(X[rows], y[rows]).predict(X))


def test_coefficients_pass_to_the_next_model_as_they_are():
    for alpha, dummies in (1, DUMMIES), (0, REDUCED):
        size = abs(LogisticRegression(alpha=alpha).fit(TABLE, LABELS).coef_)
        model = LogisticRegression(penalty_factor=1 / size).fit(TABLE, LABELS)
        exact = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
        scaled = dummies.to_numpy(float) * np.sqrt(size)
        assert_close(model.predict_proba(TABLE), exact.fit(scaled, LABELS).predict_proba(scaled))


def test_ten_thousand_levels_stay_sparse():
    n_rows, rng = 30_000, np.random.default_rng(1)
    town, age = rng.permutation(n_rows) % 10_000, rng.normal(size=n_rows)
    table = pd.DataFrame({"town": [f"t{one:04}" for one in town], "age": age})
    target = age + 9 * (town < 5) + rng.normal(size=n_rows)
    indicators = sparse.hstack([OneHotEncoder().fit_transform(town[:, None]), age[:, None]]).tocsr()
    exact = linear_model.Lasso(4e-4, tol=1e-10).fit(indicators, target)
    model = Lasso(4e-4).fit(table, target)  # Imports would count as memory.
    tracemalloc.start()
    try:
        predicted = model.fit(table, target).predict(table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30e6  # As a dense array it would take 2400 MB.
    assert_same_model(model, exact, 1e-6)
    assert_close(predicted, exact.predict(indicators), 1e-6)
    assert_close(model.predict(table[:1]), predicted[:1])


@pytest.mark.parametrize("dtype", [str, "category", pd.CategoricalDtype(["III", "I", "II"])])
def test_later_rows_add_their_levels_in_the_order_of_one_fit(dtype):
    table = TABLE.sort_values("stage", ascending=False)
    first, rest = (part.astype({"stage": dtype}) for part in (table[:8], table[8:]))
    extended = features_to_extend(rest, "Ridge", features_to_fit(first))
    whole = features_to_fit(table.astype({"stage": dtype}))
    assert extended.names.tolist() == whole.names.tolist()
    assert_close(extended.values, DUMMIES.loc[rest.index, whole.names].to_numpy(float))


def test_a_model_of_numbers_reads_a_categorical_as_numbers():
    table = pd.DataFrame({"visits": COUNTS})
    model = Ridge().fit(table, y)
    assert_close(model.predict(table.astype("category")), model.predict(table))
