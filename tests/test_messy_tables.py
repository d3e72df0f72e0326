"""Files as people save them give the clean file's model, or an error that names the cause."""

import io
import textwrap

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge as Reference

from jaxreg import Ridge
from tests.support import assert_close, assert_same_model

N = 24
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "site": ["Zürich", "São Paulo", "Leeds"] * (N // 3),
        "income": rng.uniform(1000, 9000, N).round(2),
        "smoker": rng.random(N) < 0.5,
    }
)
y = rng.normal(size=N)
CSV = TABLE.to_csv(index=False)
INCOME = str(TABLE["income"][2])
both_readers = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def fit(library, text):
    table = library.read_csv(io.StringIO(text))
    return Ridge().fit(table, np.resize(y, len(table)))


@both_readers
@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace("Leeds", " Leeds ", 1),
        CSV.replace("São Paulo", "Sa\u0303o\u00a0 Paulo", 1),
    ],
    ids=["clean", "spaces", "decomposed accent"],
)
def test_what_cannot_be_seen_changes_nothing(library, text):
    dummies = pd.get_dummies(TABLE).iloc[:, [2, 3, 4, 0, 1]]
    assert_same_model(fit(library, text), Reference(solver="svd").fit(dummies, y))


FAULTS = {
    "error cell": (CSV.replace(INCOME, "#DIV/0!"), "'income'.*mostly numbers: row 2 has '#DIV/0!'"),
    "thousands": (CSV.replace(INCOME, '"1,234"'), "'income'.*mostly numbers: row 2 has '1,234'"),
    "units": (CSV.replace("\n", "\n,EUR,\n", 1), "'income'.*row 0 has 'EUR'.*row of units"),
    "title": ("Survey,,\n" + CSV, "mostly numbers: row 0 has 'income'.*skip a title"),
    "semicolons": (CSV.replace(",", ";"), "whole lines.*separator ';'"),
    "index": (TABLE.to_csv(), "row numbers.*index_col=0"),
    "index twice": ("Unnamed: 0.1" + TABLE.to_csv(), "row numbers"),
    "space": (CSV.replace(INCOME, '" "'), "'income'.*numbers as text: row 2 is blank"),
    "totals": (CSV + "Total,120000,True\n", "'site'.*totals: row 24 has 'Total'"),
    "blank row": (CSV + ",,\n", "Row 24 has no number at all"),
    "case": (CSV.replace("Leeds", "leeds", 1), "'leeds', which differs from the level 'Leeds'"),
    "full stop": (CSV.replace("Leeds", "Leeds.", 1), "'Leeds.', which differs"),
    "booleans": (CSV.replace(",T", ", T").replace(",F", ", F"), "'smoker'.*true and false as text"),
}


@both_readers
@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_a_misread_file_is_explained(library, text, message):
    with pytest.raises(ValueError, match=message):
        fit(library, text)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.5, 2, "n.d."], "mostly numbers: row 2 has 'n.d.'"),
        (["?", "?", "?", "3.5"], r"mostly numbers: row 0 has '\?'"),
        (["$1,200.50", "(300)", "12%"], r"mostly numbers: row 0 has '\$1,200.50'"),
        (["1", "2", "3"], "numbers as text: row 0 has '1'"),
        (["1", "2", "3", "2-3"], "mostly numbers: row 3 has '2-3'"),
        (["<0.1", "0.5", "0.7"], "mostly numbers: row 0 has '<0.1'"),
        (["<1", "<2", "<3", "4.5", "5.5"], "mostly numbers: row 0 has '<1'"),
        (["4 mars 2021", "5. Januar 2021"], "mostly dates"),
        (["1981 Q1", "Q2 1981"], "mostly dates"),
        ([f"120/{70 + low}" for low in range(13)], "mostly numbers: row 0 has '120/70'"),
        (["1.5", "2.5", "3a"], "mostly numbers: row 2 has '3a'"),
        ([f"USD {cost}" for cost in range(13)], "mostly numbers: row 0 has 'USD 0'"),
        (["Monday, 4 September 2021", "Tue 5 Sept"], "mostly dates"),
        ([f"{60 + kg} kg" for kg in range(13)], "mostly numbers: row 0 has '60 kg'"),
        (["2021-03-04", "2021-03-05 10:30", "unknown"], "mostly dates.*row 2 has 'unknown'"),
        (["3/4/21", "04.03.2021"], "mostly dates.*row 0 has '3/4/21'"),
        (["4 Mar 2021", "March 5, 2021", "Mar-21"], "mostly dates"),
        ([f"P{row}" for row in range(N - 1)], "identifier, with 23 values in 24 cells"),
    ],
)
def test_text_that_is_no_category_is_a_factor_only_on_request(cells, message):
    table = pd.DataFrame({"odd": np.resize(np.array(cells, object), N)})
    with pytest.raises(ValueError, match=f"column 'odd'.*{message}.*categorical dtype"):
        Ridge().fit(table, y)
    assert len(Ridge().fit(table.astype("category"), y).coef_) == len(set(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["18-25", "26-40", "41-65", "65+"],
        ["10 mg", "20 mg", "placebo"],
        ["Jan", "Feb", "May"],
        ["A+", "A-", "O+"],
        ["T1", "T2a", "Stage 3"],
        ["yes", "no"],
        ["1", "2", "3a"],
        ["0", "1", "2", "3+"],
        ["<18", "18-65", ">65"],
        ["0", "1-2", "3-5", ">5"],
        ["0", "0", "0", "0", "A", "B", "AB"],
        ["AA", "Aa", "aa"],
        ["Marker 1", "Decile 2", "Octane 95"],
        ["version 1.2.10", "version 1.3.10"],
        [f"LOT {lot}" for lot in range(13)],
    ],
)
def test_categories_may_have_digits_and_signs(cells):
    model = Ridge().fit(pd.DataFrame({"arm": np.resize(cells, N)}), y)
    assert model.levels_ == {"arm": sorted(set(cells))}


def test_numbers_of_which_some_are_stored_as_text_are_numbers():
    table = TABLE.astype({"income": object})
    table.loc[2, "income"] = INCOME
    assert_same_model(Ridge().fit(table, y), Ridge().fit(TABLE, y))


@both_readers
def test_a_later_file_may_lack_the_level_that_made_its_column_text(library):
    model = fit(library, "stage,smoker\n" + "1,TRUE\n2,FALSE\n3a,unknown\n" * 8)
    later = library.read_csv(io.StringIO("stage,smoker\n1,TRUE\n2,FALSE\n"))
    assert_close(model.predict(later), model.intercept_ + model.coef_[[[0, 4], [1, 3]]].sum(axis=1))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_missing_numbers_are_named_with_a_pipeline_that_imputes_them(frame):
    columns = TABLE.to_dict("list") | {"age": [None, *range(N - 1)]}
    columns["income"][3] = columns["site"][4] = None
    with pytest.raises(ValueError, match=r"missing in the columns \['income', 'age'\]") as raised:
        Ridge().fit(frame(columns), y)
    scope = {"model": Ridge()}
    exec(textwrap.dedent(str(raised.value).partition("To impute them:")[2]), scope)
    table = pd.DataFrame(columns)
    filled = pd.get_dummies(table.fillna(table[["income", "age"]].median()), dummy_na=True)
    expected = Reference(solver="svd").fit(filled, y).predict(filled)
    assert_close(scope["model"].fit(frame(columns), y).predict(frame(columns)), expected)
