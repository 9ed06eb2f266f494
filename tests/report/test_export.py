import csv

import pandas as pd
import pytest

from tickercast.report.export import WRITERS


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_only_text_that_starts_a_formula_is_escaped(tmp_path, dtype):
    formulas, ordinary = ["=1+1", "+A", "-A", "@A", "\tA", " =A"], ["BRK-B", "^GSPC", "EUR=X"]
    table = pd.DataFrame({"ticker": pd.Series(formulas + ordinary, dtype=dtype), "forecast": -0.5})
    WRITERS[".csv"](table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["ticker"] for row in rows] == [f"'{text}" for text in formulas] + ordinary
    assert {row["forecast"] for row in rows} == {"-0.5"}
