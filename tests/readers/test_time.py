"""Dates, zones, sessions and bar intervals."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from readers.price_files import format_csv, generate_bars

from tickercast import TickercastError, read_prices
from tickercast.market.sources import load_panel

BARS = generate_bars(12, start="2022-12-26")
HOURS = generate_bars(12, start=pd.Timestamp("2023-10-28 22:00", tz="Europe/Berlin"), freq="h")


@pytest.mark.parametrize("date_format", ["%y%m%d", "%d%m%y", "%m%d%y"])
def test_six_digit_dates(write, date_format):
    bars = read_prices(write(format_csv(BARS, date_format=date_format)))
    assert bars["date"].tolist() == BARS["date"].tolist()


def test_six_digit_dates_with_two_readings_are_refused(write):
    path = write("date,close\n200102,1\n200203,2\n200304,3\n")
    with pytest.raises(TickercastError, match=r"data\.date_format"):
        read_prices(path)
    assert read_prices(path, date_format="%y%m%d")["date"][2] == pd.Timestamp("2020-03-04")


def test_years_counted_from_1911(write):
    bars = read_prices(write("日期,收盤價\n112/12/29,5\n113/01/02,6\n"))
    assert bars["date"].tolist() == [pd.Timestamp("2023-12-29"), pd.Timestamp("2024-01-02")]


def test_both_hours_count_when_clocks_go_back(write, tmp_path):
    expected = HOURS["date"].dt.tz_convert(None).tolist()
    assert read_prices(write(format_csv(HOURS)))["date"].tolist() == expected
    assert read_prices(write(HOURS.to_parquet(), "a.parquet"))["date"].tolist() == expected
    naive = write(format_csv(HOURS.assign(date=HOURS["date"].dt.tz_localize(None))))
    with pytest.raises(TickercastError, match=r"data\.timezone"):
        read_prices(naive)
    bars = read_prices(naive, timezone="Europe/Berlin")
    assert bars["date"].tolist() == expected
    assert_allclose(bars["close"], HOURS["close"])


def test_intraday_bars_of_two_zones_line_up_by_instant(write, tmp_path):
    bars = generate_bars(6, start=pd.Timestamp("2023-03-06 14:00", tz="UTC"), freq="h")
    for name, zone in {"A": "America/New_York", "B": "Europe/Berlin"}.items():
        write(format_csv(bars.assign(date=bars["date"].dt.tz_convert(zone))), f"{name}.csv")
    assert read_prices(tmp_path)["date"].dt.hour.tolist() == [*range(14, 20)] * 2
    assert (
        read_prices(tmp_path, timezone="America/New_York")["date"].dt.hour.tolist()
        == [*range(9, 15)] * 2
    )
    assert read_prices(tmp_path / "B.csv")["date"].dt.hour.tolist() == [*range(15, 21)]


@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        ("Australia/Sydney", 10),
        ("Europe/London", 0),
        ("America/New_York", 16),
        ("Pacific/Auckland", 10),
    ],
)
def test_daily_bars_in_utc_keep_their_trading_date(write, zone, hour):
    bars = generate_bars(60, start="2022-09-05")
    stamps = (bars["date"] + pd.Timedelta(hours=hour)).dt.tz_localize(zone).dt.tz_convert("UTC")
    assert (
        read_prices(write(format_csv(bars.assign(date=stamps))))["date"].tolist()
        == bars["date"].tolist()
    )


@pytest.mark.parametrize("direction", [1, -1])
def test_a_night_session_precedes_its_trading_date(write, direction):
    times = [f"2023-03-{day} {hour}:00" for day in (10, 13) for hour in (21, 23, 10, 15)]
    bars = generate_bars(8).assign(date=times)
    actual = read_prices(write(format_csv(bars[::direction])))
    assert_allclose(actual["close"], bars["close"])
    assert actual["date"].dt.day.tolist() == [9, 9, 10, 10, 10, 10, 13, 13]


def test_shuffled_intraday_bars_keep_their_times(write):
    bars = generate_bars(96, freq="6h")
    actual = read_prices(write(format_csv(bars.sample(frac=1, random_state=0))))
    assert actual["date"].tolist() == bars["date"].tolist()


@pytest.mark.parametrize(
    ("freq", "name"), [("W-MON", "weekly"), ("MS", "monthly"), ("h", "60-minute")]
)
def test_different_intervals_are_not_pooled(write, tmp_path, freq, name):
    write(format_csv(BARS), "A.csv")
    write(format_csv(generate_bars(12, freq=freq)), "B.csv")
    with pytest.raises(TickercastError, match=rf"{name} bars.*data\.mixed_intervals=true"):
        read_prices(tmp_path)
    assert len(read_prices(tmp_path, mixed_intervals=True)) == 24
    assert load_panel({"path": tmp_path, "tickers": "A"}).tickers == ["A"]
    for index in range(10):
        write(format_csv(BARS), f"A{index}.csv")
    with pytest.warns(UserWarning, match=name):
        assert "B" not in set(read_prices(tmp_path)["ticker"])


def test_an_illiquid_daily_ticker_is_not_weekly(write, tmp_path):
    write(format_csv(BARS), "A.csv")
    days = pd.to_timedelta([0, 7, 14, 21, 22, 28, 35, 42, 49, 56, 63, 70], "D")
    write(format_csv(BARS.assign(date=BARS["date"][0] + days)), "B.csv")
    assert len(read_prices(tmp_path)) == 24


@pytest.mark.parametrize(("freq", "row_count"), [("W-MON", 12), ("MS", 12), ("W-FRI", 13)])
def test_a_last_day_within_the_bar_before_is_no_bar(write, freq, row_count):
    bars = generate_bars(13, freq=freq)
    bars.loc[12, "date"] = bars["date"][11] + pd.Timedelta(days=4)
    assert len(read_prices(write(format_csv(bars)))) == row_count


@pytest.mark.parametrize("method", ["to_csv", "to_parquet"])
def test_the_year_9999_in_a_file_is_no_date(write, method):
    bars = BARS.astype({"date": "datetime64[us]"})
    bars.loc[11, "date"] = pd.Timestamp("9999-12-31")
    panel = load_panel({"path": write(getattr(bars, method)())})
    assert_allclose(panel["close"], BARS["close"][:11])
    assert "rows without a date" in {note.kind for note in panel.notes}


def test_the_year_9999_as_a_bound(write):
    path = write(format_csv(BARS))
    assert len(load_panel({"path": path, "start": "0001-01-01", "end": "9999-12-31"})) == 12
    assert len(load_panel({"path": path, "end": 9999})) == 12
    with pytest.raises(TickercastError, match="No bars lie between"):
        load_panel({"path": path, "start": "9999-12-31"})
