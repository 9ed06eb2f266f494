"""Units, quotes, unknown headers and tables with columns per ticker."""

import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from readers.price_files import PRICES, format_csv, generate_bars, scale_prices

from tickercast import TickercastError, read_prices

BARS = generate_bars(12)


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("Volume ('000)", 1e3),
        ("Vol. in thousands", 1e3),
        ("Volume (x1000)", 1e3),
        ("volume_000s", 1e3),
        ("Volume (millions of shares)", 1e6),
        ("Volume (M)", 1e6),
        ("成交量(手)", 100),
        ("出来高(千株)", 1e3),
        ("Volume (shares)", 1),
        ("Volume (BTC)", 1),
        ("Volume (USD)", 1 / BARS["close"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_states_the_unit_of_volume(write, header, unit):
    bars = BARS.drop(columns="volume").assign(**{header: BARS["volume"] / unit})
    assert_allclose(read_prices(write(format_csv(bars)))["volume"], BARS["volume"])


def test_a_title_or_a_row_states_the_unit_of_volume(write):
    header, body = format_csv(BARS.assign(volume=BARS["volume"] / 1000)).split("\n", 1)
    for text in (f"Volume in thousands\n{header}\n{body}", f"{header}\n,$,$,$,$,'000\n{body}"):
        assert_allclose(read_prices(write(text))["volume"], BARS["volume"])


@pytest.mark.parametrize(
    ("unit", "money_unit"), [(1, 1), (100, 1), (1000, 1), (100, 1000), (1, 1000)]
)
def test_the_traded_value_implies_the_unit_of_volume(write, unit, money_unit):
    amount = BARS["volume"] * (BARS["high"] + BARS["low"]) / 2 / money_unit
    path = write(format_csv(BARS.assign(volume=BARS["volume"] / unit, amount=amount)))
    assert_allclose(read_prices(path)["volume"], BARS["volume"])


@pytest.mark.parametrize("header", ["Volume (lots)", "Volume (dozens)"])
def test_an_unknown_unit_is_refused(write, header):
    path = write(format_csv(BARS.rename(columns={"volume": header})))
    with pytest.raises(TickercastError, match=r"data\.volume_unit"):
        read_prices(path)
    assert_allclose(read_prices(path, volume_unit=12)["volume"], 12 * BARS["volume"])


def test_unknown_bar_columns_are_not_dropped_silently(write):
    names = {"open": "Q1x", "high": "Q2x", "low": "Q3x", "close": "Q4x", "volume": "Q5x"}
    path = write(format_csv(BARS.rename(columns=names)))
    with pytest.raises(TickercastError) as caught:
        read_prices(path, columns={"close": "Q4x"})
    for role in ("open", "high", "low", "volume"):
        assert f"data.columns.{role}='{names[role]}'" in str(caught.value)
    assert_allclose(read_prices(path, columns=names)[list(names)], BARS[list(names)])


@pytest.mark.parametrize(
    "header",
    [
        "Tarih,Açılış,Yüksek,Düşük,Şimdi,Hac.",  # noqa: RUF001
        "Data,Otwarcie,Max.,Min.,Ostatnio,Wol.",
        "Datum,Open,Hoog,Laag,Laatste,Vol.",
        "日期,開盤價,最高價,最低價,收盤價,成交股數",
        "Tanggal,Pembukaan,Tertinggi,Terendah,Terakhir,Vol.",
    ],
)
def test_headers_in_other_languages(write, header):
    bars = read_prices(write(f"{header}\n{format_csv(BARS, header=False)}"))
    assert_allclose(bars[[*PRICES, "volume"]], BARS[[*PRICES, "volume"]])


@pytest.mark.parametrize("pattern", ["{side}{field}", "{side}_{field}", "{field} {side}"])
def test_the_midpoint_of_bid_and_ask_is_the_price(write, pattern):
    columns = {
        pattern.format(side=side, field=field.title()): scale_prices(BARS, factor)[field]
        for side, factor in {"Bid": 0.999, "Ask": 1.001}.items()
        for field in PRICES
    }
    bars = read_prices(write(format_csv(BARS[["date"]].assign(**columns))))
    assert_allclose(bars[PRICES], BARS[PRICES])


@pytest.mark.parametrize(
    "text",
    [
        "Start Date,2022-01-03,,,\n,,,,\n,A US Equity,,B US Equity,\n,,,,\n"
        "Dates,PX_LAST,PX_VOLUME,PX_LAST,PX_VOLUME\n,9,50,8,50\n"
        "2022-01-04,1,50,#N/A N/A,\n2022-01-05,2,50,3,50\n2022-01-06,,,4,50\n",
        "A US Equity,,,B US Equity,\nDate,PX_LAST,,Date,PX_LAST\n"
        "2022-01-04,1,,2022-01-05,3\n2022-01-05,2,,2022-01-06,4\n",
    ],
    ids=["shared dates", "own dates"],
)
def test_a_terminal_sheet_with_several_securities(write, text):
    bars = read_prices(write(text))
    assert bars["ticker"].tolist() == ["A US Equity"] * 2 + ["B US Equity"] * 2
    assert bars["date"].dt.day.tolist() == [4, 5, 5, 6]
    assert bars["close"].tolist() == [1, 2, 3, 4]


def test_names_with_tickers_keep_their_adjusted_close(write):
    text = "Date,A.Close,A.Adjusted,B.Close,B.Adjusted\n2022-01-03,4,2,3,3\n2022-01-04,2,2,3,3\n"
    assert read_prices(write(text))["close"].tolist() == [2, 2, 3, 3]


def test_a_wide_table_takes_linear_time(write):
    def measure_seconds(ticker_count):
        frame = pd.DataFrame(np.ones((5, ticker_count)), BARS["date"][:5]).add_prefix("T")
        path, start = write(frame.to_csv()), time.process_time()
        assert len(read_prices(path, wide=True)) == 5 * ticker_count
        return time.process_time() - start

    assert measure_seconds(3000) < 30 * measure_seconds(300)  # quadratic would be 100
