"""Which rows and files are one security, and which files are no prices at all."""

import io
import json
import time
import zipfile

import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from readers.price_files import format_csv, generate_bars

from tickercast import TickercastError, read_prices
from tickercast.market.sources import load_panel

SHARE, OTHER = generate_bars(10), generate_bars(10, seed=1, level=1000)


def count_rows(path, **overrides):
    return read_prices(path, **overrides)["ticker"].value_counts().to_dict()


def test_bonds_stay_out_of_the_share(write):
    share = SHARE.assign(SYMBOL="A", SERIES=["EQ"] * 5 + ["BE"] * 5).drop(2)
    bars = read_prices(
        write(format_csv(pd.concat([share, OTHER[2:4].assign(SYMBOL="A", SERIES="N1")])))
    )
    assert bars["ticker"].tolist() == ["A"] * 9 + ["A.N1"] * 2
    assert_allclose(bars["close"][:9], share["close"])


@pytest.mark.parametrize("header", ["exchange", "Name", "asset_type"])
def test_a_qualifier_separates_only_securities_that_share_dates(write, header):
    blocks = [
        SHARE.assign(code="1", **{header: "SZ"}),
        OTHER.assign(code="1", **{header: "SH"}),
        SHARE.assign(code="2", **{header: ["SZ"] * 5 + ["SH"] * 5}),
    ]
    assert count_rows(write(format_csv(pd.concat(blocks)))) == {"1.SZ": 10, "1.SH": 10, "2": 10}


def test_an_unknown_column_that_separates_securities_is_refused(write):
    blocks = [SHARE.assign(code=code, Borsa="X") for code in "ABCDEFGH"]
    path = write(format_csv(pd.concat([*blocks, OTHER[:2].assign(code="A", Borsa="Y")])))
    with pytest.raises(TickercastError, match=r"data\.columns\.qualifier='Borsa'"):
        read_prices(path)
    assert count_rows(path, columns={"qualifier": "Borsa"})["A.Y"] == 2


def test_two_securities_without_a_qualifier_are_refused(write):
    blocks = [SHARE.assign(code=code) for code in "ABCDEFGH"]
    with pytest.raises(TickercastError, match="several closes of A"):
        read_prices(write(format_csv(pd.concat([*blocks, OTHER.assign(code="A")]))))


def test_no_return_crosses_a_change_of_currency(write):
    path = write(format_csv(SHARE.assign(currency=["GBX"] * 6 + ["GBP"] * 4)))
    assert count_rows(path) == {"ABC.GBX": 6, "ABC.GBP": 4}


@pytest.mark.parametrize(
    "names",
    [
        ("ACME-1d-2021-12.csv", "ACME-1d-2022-01.csv"),
        ("acme_2021.csv", "acme_2022.csv"),
        ("2021_ACME.csv", "2022_ACME.csv"),
        ("ACME_2021Q4.csv", "ACME.csv"),
        ("ACME_20211227_20211231.csv", "ACME_20220103_20220107.csv"),
        ("ACME/2021.csv", "ACME/2022.csv"),
        ("ACME/2021/12/prices.csv", "ACME/2022/01/prices.csv"),
    ],
)
def test_periods_of_one_security_are_one_ticker(write, tmp_path, names):
    bars = generate_bars(10, start="2021-12-27")
    write(format_csv(bars[:5]), names[0])
    write(format_csv(bars[5:]), names[1])
    write(format_csv(OTHER), "OTHER.csv")
    assert count_rows(tmp_path) == {"ACME": 10, "OTHER": 10}
    assert_allclose(load_panel({"path": tmp_path, "tickers": "acme"})["close"], bars["close"])


@pytest.mark.parametrize(
    "names", [("2002", "2022"), ("CL_2022-03", "CL_2022-06"), ("MAR", "DEC"), ("DATA", "DAY")]
)
def test_tickers_that_look_like_periods_stay_apart(write, tmp_path, names):
    write(format_csv(SHARE), f"market/{names[0]}.csv")
    write(format_csv(OTHER), f"market/{names[1]}.csv")
    assert count_rows(tmp_path) == dict.fromkeys(names, 10)


@pytest.mark.parametrize("sheets", [("2021", "2022"), ("Dec", "Jan"), ("Sheet1", "Sheet2")])
def test_sheets_of_one_security_are_one_ticker(tmp_path, sheets):
    bars = generate_bars(10, start="2021-12-27")
    with pd.ExcelWriter(tmp_path / "acme.xlsx") as workbook:
        bars[:5].to_excel(workbook, sheet_name=sheets[0], index=False)
        bars[5:].to_excel(workbook, sheet_name=sheets[1], index=False)
    assert count_rows(tmp_path / "acme.xlsx") == {"ACME": 10}


@pytest.mark.parametrize("name", ["daily.csv", "price_history.csv", "koersen.csv", "1d/data.csv"])
def test_one_directory_per_ticker(write, tmp_path, name):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for ticker, bars in {"A": SHARE, "B": OTHER}.items():
            write(format_csv(bars), f"prices/{ticker}/{name}")
            members.writestr(f"{ticker}/{name}", format_csv(bars))
    assert count_rows(tmp_path / "prices") == {"A": 10, "B": 10}
    assert count_rows(write(archive.getvalue(), "all.zip")) == {"A": 10, "B": 10}
    assert load_panel({"path": tmp_path / "prices", "tickers": "b"}).tickers == ["B"]


def test_a_directory_named_like_a_year_can_be_a_ticker(write, tmp_path):
    write(format_csv(SHARE), "2002/daily.csv")
    write(format_csv(OTHER), "2330/daily.csv")
    assert count_rows(tmp_path) == {"2002": 10, "2330": 10}


@pytest.mark.parametrize("levels", [["ticker", "date"], ["date", "ticker"]])
def test_merged_cells(tmp_path, levels):
    bars = pd.concat([SHARE.assign(ticker="A"), OTHER.assign(ticker="B")])
    bars.set_index(levels).sort_index().to_excel(tmp_path / "a.xlsx")
    assert_allclose(read_prices(tmp_path / "a.xlsx")["close"], bars["close"])
    pd.read_excel(tmp_path / "a.xlsx", engine="openpyxl").to_csv(tmp_path / "a.csv", index=False)
    assert_allclose(read_prices(tmp_path / "a.csv")["close"], bars["close"])


def test_a_sheet_with_a_stray_cell_is_refused_quickly(tmp_path):
    SHARE.to_excel(tmp_path / "a.xlsx", index=False)
    workbook = openpyxl.load_workbook(tmp_path / "a.xlsx")
    workbook.active["Z1048576"] = "x"
    workbook.save(tmp_path / "a.xlsx")
    start = time.process_time()
    with pytest.raises(TickercastError, match="row 1048576 and column Z"):
        read_prices(tmp_path / "a.xlsx")
    assert time.process_time() - start < 2


def test_worksheets_among_price_files_are_skipped_with_a_warning(write, tmp_path):
    for name in "ABC":
        write(format_csv(SHARE), f"{name}.csv")
    write("Date,A,B\n2022-01-03,0.1,-0.2\n", "ratios.csv")
    write("2022-01-03,0.03,0.1,0.7\n2022-01-04,0.04,0.2,0.7\n", "scratch.csv")
    write("2022-01-03,0.03\n2022-01-04,0.04\n", "weights.csv")
    with pytest.warns(UserWarning, match=r"(?s)skipped 3 .*ratios.*scratch.*weights"):
        assert count_rows(tmp_path) == {"A": 10, "B": 10, "C": 10}


FORECASTS = SHARE[-1:].assign(ticker="A", forecast=0.1, baseline_zero=0.0, close=1.0)
OUTPUTS = {
    "tomorrow.csv": format_csv(FORECASTS),
    "tomorrow.parquet": FORECASTS.to_parquet(),
    "tomorrow.json": FORECASTS.to_json(orient="records", date_format="iso", indent=1),
    "leaderboard.csv": "model,kind,seeds,trials,date,close\ngru,model,1,1,2022-01-03,1\n",
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_own_output_files_are_never_prices(write, tmp_path, name):
    write(format_csv(SHARE), "A.csv")
    with pytest.raises(TickercastError, match="is an output of Tickercast"):
        read_prices(write(OUTPUTS[name], name))
    panel = load_panel({"path": tmp_path})
    assert_allclose(panel["close"], SHARE["close"])
    assert any(name in note.detail for note in panel.notes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("manifest.json", {"format_version": 1, "status": "running"}),
        ("sweep.json", {"arguments": [], "choices": {}}),
        ("metrics.json", {"verdict": None}),
    ],
)
def test_output_directories_are_never_input(write, tmp_path, name, content):
    write(format_csv(SHARE), "A.csv")
    write(json.dumps({"vendor": "any"}), name)
    write(json.dumps(content), f"outputs/run/{name}")
    write(format_csv(OTHER), "outputs/run/folds/B.csv")
    panel = load_panel({"path": tmp_path})
    assert panel.tickers == ["A"]
    assert "outputs of Tickercast" in {note.kind for note in panel.notes}
    with pytest.raises(TickercastError, match="run or sweep directory"):
        read_prices(tmp_path / "outputs" / "run")
