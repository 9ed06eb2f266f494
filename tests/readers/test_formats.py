"""However a table is saved, the same bars come out, or a message that settles the ambiguity."""

import bz2
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from market.diagnostics import get_faults

from tickercast.errors import TickercastError
from tickercast.market.reading import read_prices
from tickercast.market.sources import load_panel

BARS = pd.DataFrame(
    {
        "Date": pd.to_datetime(["2021-03-11", "2021-03-12", "2021-03-15", "2021-04-01"]),
        "Open": [998.5, 1001.25, 1010.0, 1020.125],
        "High": [1004.0, 1012.5, 1030.75, 1025.0],
        "Low": [990.25, 1000.0, 1005.5, 999.5],
        "Close": [1001.0, 1011.5, 1021.25, 1003.75],
        "Volume": [1_200_000, 950, 184_670_000, 12_345],
    }
)
CSV = BARS.to_csv(index=False, lineterminator="\n")
NUMBERS = list(BARS)[1:]


def format_csv(**options):
    return BARS.to_csv(index=False, **options)


def format_numbers(format_number, **options):
    return BARS.assign(**{c: BARS[c].map(format_number) for c in NUMBERS}).to_csv(
        index=False, **options
    )


def replace_dates(dates):
    return BARS.assign(Date=dates).to_csv(index=False)


def serialize_frame(method, frame=BARS, **options):
    content = io.BytesIO()
    getattr(frame, method)(content, **options)
    return content.getvalue()


def create_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def replace_header(header):
    return header + "\n" + format_csv(header=False)


def format_german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


DAYS = BARS["Date"].dt
UNIX = (BARS["Date"] - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
GERMAN = "Datum;Eröffnung;Hoch;Tief;Schluss;Stück\n" + format_numbers(
    format_german, sep=";", header=False
)
RESAVED = {
    "clean": CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "aligned": BARS.to_string(index=False),
    "quoted with spaces": format_csv(quoting=1).replace('","', '", "'),
    "trailing commas": CSV.replace("\n", ",\n"),
    "utf-8 mark": CSV.encode("utf-8-sig"),
    "utf-16": format_csv(sep="\t").encode("utf-16"),
    "utf-16 unmarked": CSV.encode("utf-16-le"),
    "windows-1252": GERMAN.encode("cp1252"),
    "euros in windows-1252": format_numbers(lambda n: f"{format_german(n)} €", sep=";").encode(
        "cp1252"
    ),
    "titles": "Prices of ABC, daily\nExported,2024-01-31\nCurrency,USD\n\n"
    + CSV
    + "\nSource: a bank",
    "padded titles": "Report,,,,,\nDate,2024-01-31,,,,\n,,,,,\n" + CSV + "Total,1,2,3,4,5\n",
    "long details": "Symbol,ABC\nFrom,2020-01-01,to,2022-01-01\n" + CSV,
    "units": replace_header("Date,Open,High,Low,Close,Volume\n,USD,USD,USD,USD,shares"),
    "empty rows": CSV.replace("\n", "\n\n,,,,,\n"),
    "no header": format_csv(header=False),
    "no name for the date": replace_header(",open,high,low,close,volume"),
    "row numbers": BARS.to_csv(),
    "brackets": replace_header("<DATE>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>"),
    "long names": replace_header(
        "Trade Date,Open Price,High Price,Low Price,Close (USD),Shares Traded"
    ),
    "numbered names": replace_header("date,1. open,2. high,3. low,4. close,5. volume"),
    "names with ticker": replace_header("Index,ABC.Open,ABC.High,ABC.Low,ABC.Close,ABC.Volume"),
    "chinese": replace_header("日期,开盘,最高,最低,收盘,成交量"),
    "adjusted only": CSV.replace("Close", "Adj Close"),
    "all adjusted": replace_header("date,adj_open,adj_high,adj_low,adj_close,adj_volume"),
    "decoys": BARS.assign(**{"Prev Close": 1, "Last": 2, "Close %": 3}).iloc[:, ::-1].to_csv(),
    "newest first": BARS[::-1].to_csv(index=False),
    "dollars": format_numbers("${:,}".format),
    "currency codes": format_numbers("{} USD".format),
    "decimal commas in quotes": format_csv(decimal=","),
    "spaces in numbers": format_numbers(lambda n: format_german(n).replace(".", "\u202f"), sep=";"),
    "apostrophes": format_numbers(lambda n: f"{n:,}".replace(",", "'")),
    "lakhs": CSV.replace("184670000", '"18,46,70,000"'),
    "suffixes": BARS.assign(Volume=["1.2M", "950", "0.18467B", "12.345k"]).to_csv(index=False),
    **{
        form: replace_dates(DAYS.strftime(form))
        for form in [
            *["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%Y/%m/%d", "%d-%b-%y", "%b %d, %Y"],
            *[
                "%A, %d %B %Y",
                "%d%b%Y",
                "%Y年%m月%d日",
                "%m/%d/%Y 4:00 PM",
                "%Y-%m-%dT00:00:00.000Z",
            ],
            *["%Y-%m-%d 16:00:00", "%Y-%m-%d 00:00:00+09:00", "%Y%m%d 000000", "%Y%m%d160000"],
        ]
    },
    "mixed offsets": replace_dates(DAYS.tz_localize("America/New_York")),
    "unix": replace_dates(UNIX + 52_200),
    "unix in two units": replace_dates(UNIX * [1, 1, 1000, 1000]),
    "unix nanoseconds": replace_dates(UNIX * 10**9),
    "spreadsheet days": replace_dates(UNIX // 86_400 + 25_569),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "zip": create_zip(
        {"a/abc.csv": CSV, "b/abc.csv": CSV, "__MACOSX/._abc.csv": "x", "a.pdf": "x"}
    ),
    "excel": serialize_frame("to_excel", index=False, startrow=2, startcol=1),
    "parquet": serialize_frame("to_parquet"),
    "parquet in a zone": serialize_frame(
        "to_parquet", BARS.set_index("Date").tz_localize("Asia/Tokyo")
    ),
}


@pytest.mark.parametrize("way", RESAVED)
def test_resaving_changes_nothing(write, way):
    bars = read_prices(write(RESAVED[way]))
    assert list(bars) == ["ticker", "date", "open", "high", "low", "close", "volume"]
    assert set(bars["ticker"]) == {"ABC"}
    assert bars.iloc[:, 1:].to_numpy().tolist() == BARS.to_numpy().tolist()


@pytest.mark.parametrize("method", ["to_csv", "to_excel", "to_parquet"])
@pytest.mark.parametrize("tickers_on_top", [False, True])
@pytest.mark.parametrize("tickers", [["NA"], ["005930", "NA"]])
def test_headers_of_two_levels(write, method, tickers_on_top, tickers):
    one = BARS.set_index("Date")
    blocks = {name: (one * (offset + 1))[offset:] for offset, name in enumerate(tickers)}
    frame = pd.concat(blocks, axis=1, names=["Ticker", "Price"], sort=True)
    frame = frame if tickers_on_top else frame.swaplevel(axis=1).sort_index(axis=1)
    bars = read_prices(write(serialize_frame(method, frame)))
    assert list(bars["ticker"].unique()) == tickers
    for name, block in blocks.items():
        assert (
            bars[bars["ticker"] == name].iloc[:, 2:].to_numpy().tolist()
            == block.to_numpy().tolist()
        )


def test_sheets_are_tickers(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        BARS.to_excel(book, sheet_name="aaa", index=False)
        BARS[:2].to_excel(book, sheet_name="0700", index=False)
    assert read_prices(tmp_path / "book.xlsx")["ticker"].tolist() == ["0700"] * 2 + ["AAA"] * 4


@pytest.mark.parametrize("separator", ",;")
def test_tickers_stay_themselves(write, separator):
    names = ["0700", "1E5", "LOW", "NA", "TRUE", "nan"]
    text = "symbol,date,close\n" + "".join(f"{name},2020-01-02,5.5\n" for name in names)
    assert read_prices(write(text.replace(",", separator)))["ticker"].tolist() == names


@pytest.mark.parametrize(
    "text",
    [
        "Date,Close\n2020-01-13 09:30:00-05:00,1\n2020-01-13 15:45:00-05:00,2\n",
        "Date,Time,Close\n1/13/2020,9:30 AM,1\n1/13/2020,3:45 PM,2\n",
        "Date,Time,Close\n20200113,93000,1\n20200113,154500,2\n",
        "Date,Time,Close\n20200113,930,1\n20200113,1545,2\n",
        "2020.01.13,09:30,1\n2020.01.13,15:45,2\n",
    ],
)
def test_intraday_bars_keep_their_local_time(write, text):
    bars = read_prices(write(text))
    assert bars["date"].dt.strftime("%F %R").tolist() == ["2020-01-13 09:30", "2020-01-13 15:45"]
    assert bars["open"].isna().all()


TOKYO = pd.bdate_range("2020-01-06", periods=5, tz="Asia/Tokyo").tz_convert("UTC")
AMBIGUITIES = [
    ("Date,Close\n01/02/2020,7\n", "dayfirst", True, ("2020-02-01", 7)),
    ("Date,Close\n01/02/2020,7\n", "dayfirst", False, ("2020-01-02", 7)),
    ("Date,Bid,Fix\n2020-01-02,6,7\n", "columns", {"close": "fix"}, ("2020-01-02", 7)),
    ("Date,Close,close\n2020-01-02,6,7\n", "columns", {"close": "close"}, ("2020-01-02", 7)),
    ("Date,AAA,BBB\n2020-01-02,7,8\n", "wide", True, ("2020-01-02", 7)),
    ("Volume,When,Close\n493729600,2020-01-02,7\n", "columns", {"date": "When"}, ("2020-01-02", 7)),
    ("2020-01-02,7,9,6,8,10\n2020-01-03,9,7,6,8,10", "columns", {"close": 2}, ("2020-01-02", 7)),
    ("Date;Close\n2020-01-02;1,234\n", "decimal", "comma", ("2020-01-02", 1.234)),
    ("Date;Close\n2020-01-02;1.234\n", "decimal", "comma", ("2020-01-02", 1234)),
    ('Date,Close\n2020-01-02,"1,234"\n', "decimal", "point", ("2020-01-02", 1234)),
    ("Date;Close\n2020-01-02;1.5\n2020-01-03;1,5", "decimal", "point", ("2020-01-02", 1.5)),
    (
        "Date,Close\n20-01-02,7\n20-01-03,7\n20-01-06,7",
        "date_format",
        "%y-%m-%d",
        ("2020-01-02", 7),
    ),
    ("Date,Close\n02_01_20,7\n", "date_format", "%d_%m_%y", ("2020-01-02", 7)),
    (pd.Series(7, TOKYO, name="Close").to_csv(), "timezone", "Asia/Tokyo", ("2020-01-06", 7)),
]


@pytest.mark.parametrize(("text", "key", "value", "first"), AMBIGUITIES)
def test_an_ambiguity_names_the_file_and_the_key_that_settles_it(write, text, key, value, first):
    path = write(text)
    with pytest.raises(TickercastError, match=rf"abc\.csv.*data\.{key}"):
        read_prices(path)
    bars = read_prices(path, **{key: value})
    assert (str(bars["date"][0].date()), bars["close"][0]) == first


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("Date,Close\n", "no rows"),
        ("<html>\n<p>Error 404</p>\n</html>", "no rows with a date"),
        (bytes(range(256)) * 9, "abc.csv"),
        (gzip.compress(CSV.encode())[:-20], "cannot be read"),
        (serialize_frame("to_parquet")[:-20], "cannot be read"),
        ("Date,Close\n2020-01-02,1,234.5\n2020-01-03,1,235.5\n", "in quotes"),
        ('Date,Close\n2020-01-02,"1\n2020-01-03,2\n', "never closed"),
        ("Date,Close\n13/01/2020,1\n01/14/2020,2\n", "change places"),
        ("Date,Close\n2020-09-01,1\n2020-10-01,1\n13/01/2020,1\n", "swaps day and month"),
        ("Date,Close\n2020-01-02,0\n", "positive close"),
        ("Date,Close\n" + "2 Jan 2020,1\n" * 20 + "4 Mai 2020,1\n" * 6, "4 Mai 2020"),
        ("Date,Id,Close\n" + "".join(f"2020-01-02,{n},{n}\n" for n in range(1, 9)), "ticker=NAME"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 22 else "",
)
def test_unreadable_files_get_a_message(write, content, cause):
    with pytest.raises(TickercastError, match=cause):
        read_prices(write(content))


def test_a_named_encoding_and_a_single_series(write):
    text = "日期,收盘\n2020-01-02,7\n".encode("gb18030")
    assert read_prices(write(text), encoding="gb18030")["close"].tolist() == [7]
    series = write("observation_date,SP500\n1/2/62,7\n1/15/62,.\n", "SP500.csv")
    assert read_prices(series)["date"].tolist() == [pd.Timestamp("1962-01-02")]


def test_bad_cells_and_lines_are_noted(write):
    path = write(
        "Date,Open,Close\n2020-01-02,about 5,5\n2020-02-30,5,5\n2020-01-03,5,6\n2020-01-06,5"
    )
    panel = load_panel({"path": path})
    assert panel["close"].tolist() == [5, 6]
    assert np.isnan(panel["open"][0])
    assert {note.kind for note in get_faults(panel)} == {
        "unreadable numbers",
        "rows without a date",
        "lines with too few or too many cells",
    }


def test_a_row_with_an_impossible_time_is_left_out(write):
    path = write("Date,Time,Close\n2020-01-02,9:00,1\n2020-01-02,25:99,2\n2020-01-02,10:00,3")
    assert read_prices(path)["close"].tolist() == [1, 3]


def test_unadjusted_prices_beside_an_adjusted_close_are_dropped(write):
    text = "Date,Open,High,Low,Adj Close\n2020-01-02,100,104,96,50\n2020-01-03,100,101,99,100\n"
    panel = load_panel({"path": write(text)})
    assert panel.frame[["open", "high", "low"]].isna().all(axis=None)
    assert [note.kind for note in get_faults(panel)] == ["files with only the close adjusted"]


def test_size_limits(write):
    with pytest.raises(TickercastError, match=r"data\.max_gb"):
        read_prices(write(CSV), max_gb=1e-7)
    for packed in (gzip.compress(CSV.encode() * 99), create_zip({"a.csv": CSV * 99})):
        with pytest.raises(TickercastError, match=r"data\.max_gb"):
            read_prices(write(packed), max_gb=1e-5)
    with pytest.raises(TickercastError, match="200 times its size"):
        read_prices(write(create_zip({"a.csv": bytes(60_000_000)})))


@given(
    cents=st.lists(st.integers(1, 10**11), min_size=1, max_size=5),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    separator=st.sampled_from(",;\t|"),
    sign=st.sampled_from(["", "$", "€ ", "CHF "]),
)
def test_any_amount_survives_any_notation(tmp_path_factory, cents, marks, separator, sign):
    cells = [sign + f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    path = tmp_path_factory.mktemp("amounts") / "a.csv"
    dates = pd.bdate_range("2020-01-01", periods=len(cents), name="date")
    pd.Series(cells, dates, name="close").to_csv(path, sep=separator)
    assert read_prices(path)["close"].tolist() == [n / 100 for n in cents]


def test_every_vendor_file(real_data):
    expected = json.loads((real_data / "formats" / "expected.json").read_text())
    assert len(expected) == 13
    for name, facts in expected.items():
        bars = read_prices(real_data / "formats" / name, adjust=False)
        assert len(bars) == facts["rows_with_close"] - facts["duplicate_dates"], name
        assert bars["ticker"].nunique() == facts.get("tickers", 1), name
        for ticker, ticker_facts in facts.get("per_ticker", {bars["ticker"][0]: facts}).items():
            ends = bars[bars["ticker"] == ticker].iloc[[0, -1]]
            assert ends["close"].tolist() == [
                ticker_facts["first_close"],
                ticker_facts["last_close"],
            ], name
            assert list(ends["date"]) == [
                pd.Timestamp(ticker_facts[k]) for k in ("first_date", "last_date")
            ]
