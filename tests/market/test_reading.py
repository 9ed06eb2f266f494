"""Directories, cleaning, adjustment, selection and the cache."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from market.diagnostics import get_faults
from numpy.testing import assert_allclose, assert_array_equal

from tickercast.errors import TickercastError
from tickercast.market import reading
from tickercast.market.panel import Note
from tickercast.market.reading import read_prices
from tickercast.market.selection import slice_panel
from tickercast.market.sources import load_panel
from tickercast.market.storage import dump_panel, map_panel, read_panel, write_panel
from tickercast.readers import batches
from tickercast.storage.cache import get_cache_directory

NAN = np.nan
SPLIT = """Date,Open,High,Low,Close,Adj Close,Volume
2020-01-02,98,104,96,100,45,10
2020-01-03,100,112,100,110,49.5,20
2020-01-06,55,56,54,56,50.4,30
"""


def format_closes(*values, start="2020-01-01"):
    dates = pd.bdate_range(start, periods=len(values), name="Date")
    return pd.Series(values, dates, name="Close").to_csv()


def count_note_kinds(panel):
    return Counter(note.kind for note in get_faults(panel))


def test_all_prices_share_one_factor_anchored_at_the_last_bar(write):
    path = write(SPLIT)
    assert_allclose(read_prices(path).iloc[0, 2:].tolist(), [49, 52, 48, 50, 10])
    assert read_prices(path, adjust=False)["close"].tolist() == [100, 110, 56]
    panel = load_panel({"path": path})
    for before_split in (
        load_panel({"path": path, "end": "2020-01-03"}),
        slice_panel(panel, end="2020-01-05"),
    ):
        assert_allclose(before_split["close"], [100, 110])
        assert_allclose(before_split["high"], [104, 112])


def test_a_missing_adjusted_close_takes_the_earlier_factor(write):
    panel = load_panel({"path": write(SPLIT.replace("49.5", "null"))})
    assert_allclose(panel["close"], [50, 55, 56])
    assert count_note_kinds(panel) == {"bars without an adjusted close": 1}


@pytest.mark.parametrize(
    ("bar", "expected_prices"),
    [
        ("0,11,9", [NAN, 11, 9]),
        ("10,11,-1", [10, 11, NAN]),
        ("10,0,9", [10, NAN, 9]),
        ("10,9,11", [10, NAN, NAN]),
        ("9.5,9.8,9", [9.5, NAN, 9]),
        ("12,11,9", [NAN, 11, 9]),
        ("inf,inf,9", [NAN, NAN, 9]),
        ("9.5,9.999,9", [9.5, 9.999, 9]),
    ],
)
def test_impossible_prices_are_blanked_and_the_row_stays(write, bar, expected_prices):
    panel = load_panel({"path": write(f"Date,Open,High,Low,Close\n2020-01-02,{bar},10\n")})
    assert_array_equal(panel.frame[["open", "high", "low"]].iloc[0], expected_prices)
    expected = [("impossible bars", "ABC", "2020-01-02")] * int(np.isnan(expected_prices).any())
    assert [(note.kind, note.ticker, note.date) for note in get_faults(panel)] == expected


def test_the_last_line_of_a_date_stands_and_jumps_are_left_alone(write):
    panel = load_panel({"path": write(format_closes(1, 500, 0, -1, 2) + "2020-01-01,1.5\n")})
    assert panel["close"].tolist() == [1.5, 500, 2]
    assert count_note_kinds(panel) == {"repeated dates": 1, "rows without a positive close": 2}


@given(
    rows=st.lists(
        st.tuples(*[st.sampled_from([1, 2, 3, 3, 0, -1, ""])] * 6), min_size=1, max_size=8
    ),
    cut=st.integers(0, 8),
)
def test_later_rows_change_no_earlier_one(tmp_path_factory, rows, cut):
    directory = tmp_path_factory.mktemp("dirt")
    bars = pd.DataFrame([(2, 2, 2, 2, 1, 2), *rows], columns=SPLIT.split("\n")[0].split(",")[1:])
    bars.index = pd.bdate_range("2020-01-01", periods=len(bars), name="Date")
    bars.to_csv(directory / "a.csv")
    truncated = load_panel({"path": directory / "a.csv", "end": bars.index[: cut + 1][-1].date()})
    bars[: cut + 1].to_csv(directory / "a.csv")
    pd.testing.assert_frame_equal(truncated.frame, load_panel({"path": directory / "a.csv"}).frame)


def test_bad_files_in_a_directory_are_skipped(write, tmp_path):
    for name in ("Stocks/aapl.us.txt", "Data/Stocks/aapl.us.txt", "ETFs/brk-b.us.txt"):
        write(format_closes(1, 2), name)
    write(format_closes(3, 4).replace(",", ";"), "0700.HK.CSV")
    write(format_closes(5, 6).replace("5\n", "5\n\n"), "Stocks/ab.us.txt")
    write(format_closes(7), "ticker=NA/part-0.csv")
    for name, text in {
        "no.csv": "",
        "read me.txt": "Hello\nyou",
        "a.png": "x",
        ".x.csv": "x",
    }.items():
        write(text, name)
    panel = load_panel({"path": tmp_path})
    assert panel.tickers == ["0700.HK", "AAPL", "AB", "BRK-B", "NA"]
    assert panel["close"].tolist() == [3, 4, 1, 2, 5, 6, 1, 2, 7]
    assert count_note_kinds(panel) == dict.fromkeys(
        ["empty files", "unreadable files", "files of other kinds", "copies of other files"], 1
    )
    write("Date,Close\n01/02/2020,1\n", "doubtful.csv")
    with pytest.raises(TickercastError, match=r"doubtful\.csv"):
        load_panel({"path": tmp_path})


def test_files_of_one_ticker_are_joined_unless_they_disagree(write, tmp_path):
    write(format_closes(1, 2), "old/a.csv")
    write(format_closes(2, 3, start="2020-01-02"), "new/a.csv")
    assert read_prices(tmp_path)["close"].tolist() == [1, 2, 3]
    write(format_closes(20, 30, start="2020-01-02"), "new/a.csv")
    with pytest.raises(TickercastError, match="both hold A, with different prices on 2020-01-02"):
        read_prices(tmp_path)


def test_spellings_of_a_ticker_merge_unless_they_share_a_date(write):
    rows = ["AB,2020-01-01", "ab,2020-01-02", "AB,2020-01-03", "BCPC,2020-01-01", "BCpC,2020-01-01"]
    bars = read_prices(write("ticker,date,close\n" + ",1\n".join(rows) + ",1"))
    assert bars["ticker"].tolist() == ["AB", "AB", "AB", "BCPC", "BCpC"]


@pytest.mark.parametrize(
    ("tickers", "expected"),
    [
        ("aapl", ["AAPL"]),
        (7203, ["7203"]),
        ("0700, brk.b", ["0700", "BRK-B"]),
        (["Aapl", "x"], ["AAPL", "X"]),
    ],
)
def test_tickers_are_found_in_any_spelling(write, tmp_path, tickers, expected):
    for name in ("aapl.us.txt", "brk-b.us.txt", "7203.csv", "0700.csv"):
        write(format_closes(1), name)
    write("ticker,date,close\nX,2020-01-01,1\nY,2020-01-01,1", "long.csv")
    assert load_panel({"path": tmp_path, "tickers": tickers}).tickers == expected


def test_other_tickers_files_are_not_opened(write, tmp_path):
    write(format_closes(1), "aapl.csv")
    write("Date,Close\n01/02/2020,1\n", "doubtful.csv")
    assert load_panel({"path": tmp_path, "tickers": ["AAPL"]}).tickers == ["AAPL"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tickers": ["nasdaq", "sp50"]}, "sp50, which the data lacks. Did you mean SP500"),
        ({"tickers": 448}, "0700 needs quotes. It has NASDAQ, SP500"),
        ({"tickers": [True]}, "quotes"),
        ({"start": "2030-01-01"}, "runs from 1999-01-04 to 2018-12-31"),
        ({"end": "1/2/2010"}, "not a date"),
        ({"name": "ohlcv"}, "data.path"),
        ({"path": "nowhere.csv"}, "does not exist"),
        ({"tikers": "a"}, "Did you mean 'tickers'"),
        ({"extra_columns": ["beta"]}, "no column beta"),
        ({"extra_columns": ["close"]}, "cannot hold close"),
    ],
)
def test_mistaken_settings(settings, message):
    with pytest.raises(TickercastError, match=message):
        load_panel({"name": "sample", **settings})


@pytest.mark.parametrize(
    ("end", "bars"), [("2020-01-02", 2), ("2020-01-02 09:30", 1), ("2020-01", 3), (2020, 3)]
)
def test_an_end_includes_all_that_it_names(write, end, bars):
    times = [
        "2020-01-02 09:30",
        "2020-01-02 15:30",
        "2020-01-31 09:30",
        "2021-01-04 09:30",
        "2021-01-04 15:30",
    ]
    assert (
        len(load_panel({"path": write("Date,Close\n" + ",1\n".join(times) + ",1"), "end": end}))
        == bars
    )


@pytest.mark.parametrize("name", ["sample", "synthetic", "yahoo", "alphavantage", "kaggle"])
def test_a_path_is_read_whatever_the_choice(write, name):
    assert load_panel({"name": name, "path": write(format_closes(1))}).tickers == ["ABC"]


@pytest.mark.parametrize("cell", ["-0.125", "-12.5%", "(0.125)", "0.125-", "\u22120.125"])
def test_extra_columns(write, cell):
    path = write(f"Date,Close,Short Interest,Other\n2020-01-02,1,{cell},9\n2020-01-03,1,,9\n")
    panel = load_panel({"path": path, "extra_columns": ["short_interest"]})
    assert panel.extras == ["short_interest"]
    assert_array_equal(panel["short_interest"], np.float32([-0.125, NAN]), strict=True)


def test_clean_files_stay_on_the_fast_parser_and_are_parsed_once(write, monkeypatch):
    path = write(SPLIT)
    monkeypatch.setattr(batches, "read_table", None)
    first = read_prices(path)
    monkeypatch.setattr(reading, "read_files", None)
    second = read_prices(path)
    second.loc[0, "close"] = -1
    pd.testing.assert_frame_equal(read_prices(path), first)


def test_a_changed_file_is_never_served_stale(write):
    path = Path(write(format_closes(1)))
    status = path.stat()
    for close in range(2, 10):
        write(format_closes(close))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert read_prices(path)["close"].tolist() == [close]


def test_a_damaged_cache_is_rebuilt(write, tmp_path, monkeypatch):
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path / "cache"))
    path = write(format_closes(1.5, 2.5))
    read_prices(path)
    (entry,) = (file for file in (get_cache_directory() / "prepared").iterdir() if not file.suffix)
    content = entry.read_bytes()
    assert np.float64(1.5).tobytes() in content
    entry.write_bytes(content.replace(np.float64(1.5).tobytes(), np.float64(9).tobytes()))
    assert read_prices(path)["close"].tolist() == [1.5, 2.5]


@pytest.mark.parametrize(("store", "load"), [(write_panel, read_panel), (dump_panel, map_panel)])
def test_a_stored_panel_comes_back_exactly(tmp_path, store, load):
    panel = load_panel({"name": "synthetic", "n_tickers": 200, "n_bars": 3})
    odd = np.resize(np.float32([NAN, -NAN, 0.0, -0.0, 1]), len(panel))
    panel = panel.assign(odd=odd, member=odd > 0).add_notes([Note("gaps", "Ü", "2020-01-02", '"')])
    store(panel, tmp_path / "panel")
    restored = load(tmp_path / "panel")
    pd.testing.assert_frame_equal(restored.frame, panel.frame, check_exact=True)
    assert (restored.fingerprint, restored.notes) == (panel.fingerprint, panel.notes)


def test_the_sample_loads_without_heavy_libraries():
    program = (
        "import sys; from tickercast.market.sources import load_panel;"
        "tickers = load_panel({'name': 'sample'}).tickers;"
        "print(tickers, {'torch', 'arch', 'scipy'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.strip() == "['NASDAQ', 'SP500'] set()"


@pytest.mark.parametrize("value", ["5GB", "-1", "nan"])
def test_an_invalid_cache_limit_is_named(write, monkeypatch, value):
    monkeypatch.setenv("TICKERCAST_CACHE_GB", value)
    with pytest.raises(TickercastError, match=f"TICKERCAST_CACHE_GB={value} is not valid"):
        read_prices(write(SPLIT))
