"""Results print as a table, in a terminal and in a notebook, and convert to frames."""

from xml.etree import ElementTree

import numpy as np
import pytest

from jaxreg._estimators.table import Table


class Effects(Table):
    def __init__(self, names):
        self.names = np.array(names, object)

    def _heading(self):
        return "Effects at p < 0.05"

    def _columns(self):
        return {"feature": self.names, "coef": np.arange(len(self.names)) / 3}


def test_text_is_aligned():
    assert repr(Effects(["age", "weight\nin kg"])).splitlines() == [
        "Effects at p < 0.05",
        "feature         coef",
        "age                0",
        "weight in kg  0.3333",
    ]


def test_a_long_table_shows_its_ends():
    lines = repr(Effects([f"gene{i}" for i in range(5000)])).splitlines()
    assert len(lines) == 24
    assert lines[-2].startswith("gene4999")
    assert "5000 rows" in lines[-1]


def test_names_stay_text_in_html():
    page = ElementTree.fromstring(f"<div>{Effects(['<b>a & b</b>'])._repr_html_()}</div>")
    assert page.find("p").text == "Effects at p < 0.05"
    assert [cell.text for cell in page.iter("td")] == ["<b>a & b</b>", "0"]


@pytest.mark.parametrize("backend", ["pandas", "polars"])
def test_frames_hold_every_row(backend):
    frame = Effects([f"gene{i}" for i in range(100)]).to_frame(backend)
    assert type(frame).__module__.startswith(backend)
    assert frame["feature"].str.replace("gene", "").to_list() == list(map(str, range(100)))
    assert frame["coef"][99] == 33


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match="'pandas' or 'polars'"):
        Effects(["age"]).to_frame("excel")
