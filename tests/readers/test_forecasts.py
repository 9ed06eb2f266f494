import pickle

import numpy as np
import pandas as pd
import pytest

from tickercast.errors import TickercastError
from tickercast.readers.forecasts import ForecastFileOptions, read_forecast_file

TICKERS = ["AAA", "NA"]
EXPECTED = pd.DataFrame(
    {
        "ticker": ["AAA", "AAA", "NA", "NA"],
        "date": np.array(["2024-01-15", "2024-01-16"] * 2, "datetime64[ns]"),
        "forecast": [0.0125, -0.002, 0.003, 0.04],
    }
)
INDEXED = EXPECTED.set_index(["date", "ticker"])
WRITERS = {
    "csv": lambda path: EXPECTED.to_csv(path),
    "no_header": lambda path: EXPECTED.to_csv(path, header=False, index=False),
    "json": lambda path: EXPECTED.to_json(path, orient="records", date_format="iso"),
    "qlib": lambda path: (
        INDEXED.rename_axis(["datetime", "instrument"]).set_axis(["score"], axis=1).to_parquet(path)
    ),
    "unnamed_index": lambda path: INDEXED.rename_axis([None, None]).to_parquet(path),
    "wide": lambda path: INDEXED["forecast"].unstack().rename_axis("time").to_csv(path),
    "only_number": lambda path: (
        INDEXED.rename(columns={"forecast": "NHITS"}).assign(y=1).to_csv(path)
    ),
    "spreadsheet": lambda path: path.write_text(
        "Our picks\n\nSymbol;Datum;Expected return;Comment\nAAA;15.01.2024;1,25%;a\n"
        ";16.01.2024;-0,2%;\nNA;15.01.2024;0,3%;\n;16.01.2024;4%;\n"
    ),
}


def read_file(path, class_count=0, **options):
    return read_forecast_file(str(path), ForecastFileOptions(**options), TICKERS, class_count)


@pytest.mark.parametrize("layout", WRITERS)
def test_layouts_give_the_same_rows(layout, tmp_path):
    WRITERS[layout](tmp_path / "file")
    file = read_file(tmp_path / "file")
    pd.testing.assert_frame_equal(file.rows[list(EXPECTED)], EXPECTED, check_dtype=False)
    assert not file.is_dated_by_target


def test_a_file_without_tickers_takes_that_of_its_name(tmp_path):
    (tmp_path / "aaa.csv").write_text("ds,yhat\n2024-01-15,0.5\n")
    file = read_file(tmp_path / "aaa.csv")
    assert file.rows["ticker"].tolist() == ["AAA"]
    assert file.is_dated_by_target


def test_a_named_column_takes_precedence(tmp_path):
    EXPECTED.assign(other=1.5).to_csv(tmp_path / "file", index=False)
    file = read_file(tmp_path / "file", columns={"forecast": "other"})
    assert set(file.rows["forecast"]) == {1.5}
    assert [note.detail for note in file.notes] == [f"{tmp_path / 'file'}: forecast"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"ticker,date,a,b\nAAA,2024-01-15,1,2\n", {}, "file.columns.forecast=NAME"),
        (b"date,forecast\n2024-01-15,1\n", {}, "file.columns.ticker=NAME"),
        (b"ticker,when,forecast\nAAA,2024-01-15,1\n", {}, "file.columns.date=NAME"),
        (b"ticker,date,forecast\nAAA,01/02/2024,1\n", {}, "file.dayfirst=true"),
        (b"ticker,date,forecast\nAAA,2024-01-15,1%\n", {"units": "percent"}, "convert them twice"),
        (b"ticker,date,p_0,p_1\nAAA,2024-01-15,0.5,0.5\n", {}, "target has no classes"),
        (pickle.dumps(EXPECTED), {}, "is a pickle"),
    ],
    ids=range(7),
)
def test_an_ambiguous_file_is_refused(content, options, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(TickercastError, match=message):
        read_file(tmp_path / "file", **options)
