import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tickercast.errors import TickercastError
from tickercast.market.joins import join_table
from tickercast.market.panel import Panel
from tickercast.market.sources import load_panel

NAN = np.nan
WEEK = pd.bdate_range("2020-02-03", periods=5)


def create_panel(dates=WEEK, tickers=("A",)):
    bars = pd.MultiIndex.from_product([tickers, dates], names=["ticker", "date"]).to_frame(False)
    return Panel.from_bars(bars.assign(close=1.0))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [NAN, 1, 1, 1, 2]),
        ({"delay": 0}, [1, 1, 1, 2, 2]),
        ({"delay": 3}, [NAN, NAN, NAN, 1, 1]),
        ({"max_age": 1}, [NAN, 1, 1, NAN, 2]),
    ],
)
def test_a_row_serves_from_the_next_day_until_it_is_too_old(write, keys, expected):
    path = write("date,rate\n2020-02-06,2\n2020-02-03,1\n2020-02-04,\n")
    joined = join_table(create_panel(tickers=("A", "B")), {"path": path, **keys})
    assert_array_equal(joined["rate"], np.float32(expected * 2), strict=True)


def test_timed_news_reaches_later_bars_only(write):
    path = write("time_published,ticker,headline,score\n20200203T103000,a,Up 5 percent,-0.5\n")
    hours = pd.date_range("2020-02-03 10:00", periods=2, freq="h")
    assert join_table(create_panel(hours), path).extras == ["score"]
    assert_array_equal(join_table(create_panel(hours), path)["score"], [NAN, -0.5])
    assert_array_equal(join_table(create_panel(), path)["score"][:2], [NAN, -0.5])


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_wrds_ratios(write, case):
    header = case("gvkey,permno,adate,qdate,public_date,bm,divyield,TICKER,cusip\n")
    rows = [
        "1,20,20190930,20190930,20200131,0.75,9%,A,00123",
        "2,10,20190930,20190930,20200131,0.5,12.5%,A,0012X",
        "3,30,20190930,20190930,20200131,0.25,,A,00125",
        "4,40,20190930,20190930,20200229,4,,B,00126",
    ]
    joined = join_table(create_panel(WEEK[:1], ("A", "B")), write(header + "\n".join(rows)))
    assert joined.extras == [case("bm"), case("divyield")]
    assert_array_equal(joined.frame[joined.extras], [[0.5, 0.125], [NAN, NAN]])


def test_features_can_be_chosen_and_prefixed(write):
    path = write("date,close,other\n2020-02-03,7,8\n")
    joined = join_table(create_panel(), {"path": path, "features": ["CLOSE"], "prefix": "vix_"})
    assert (joined.extras, joined["vix_close"][-1]) == (["vix_close"], 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,cpi\n2020-01-01,1\n2020-02-01,2\n2020-03-01,3", "delay:45"),
        ("ticker,qdate,roe\nA,2019-12-31,1", "when a row became known"),
        ("gvkey,date,roe\n1,2020-01-02,1", "no ticker column"),
        ("ticker,date,roe\nZ,2020-01-02,1", "none of the tickers"),
        ("date,close\n2020-01-02,1", "prefix"),
        ("date,mood\n2020-01-02,gloomy", "no column of numbers"),
        ("date,x\n01/02/2020,1", "this table's key dayfirst"),
    ],
)
def test_tables_that_would_leak_or_mislead_are_refused(write, text, message):
    with pytest.raises(TickercastError, match=message):
        join_table(create_panel(), write(text))


@given(
    st.sets(st.tuples(st.sampled_from("ABC"), st.integers(0, 12)), max_size=12), st.integers(1, 9)
)
def test_joins_agree_with_pandas(tmp_path_factory, rows, max_age):
    table = pd.DataFrame(sorted({("A", 1), *rows}), columns=["ticker", "day"])
    table["public_date"] = pd.Timestamp("2020-01-28") + pd.to_timedelta(table.pop("day"), "D")
    table["x"] = np.arange(len(table), dtype=float)
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    table.to_csv(path, index=False)
    panel = create_panel(tickers=("A", "B"))
    table["date"] = (table["public_date"] + pd.Timedelta(days=1)).astype("datetime64[ns]")
    bars = panel.frame.astype({"ticker": str}).sort_values("date")
    expected = pd.merge_asof(
        bars,
        table.sort_values("date"),
        on="date",
        by="ticker",
        tolerance=pd.Timedelta(days=max_age),
    ).sort_values(["ticker", "date"])
    assert_array_equal(
        join_table(panel, {"path": str(path), "max_age": max_age})["x"], expected["x"]
    )


def test_real_ratios(real_data):
    tables = [str(real_data / "us500_ratios.csv")]
    panel = load_panel({"path": real_data / "us500", "tickers": "a", "tables": tables})
    assert len(panel.extras) == 7
    first = pd.read_csv(tables[0]).iloc[0]
    first_joined = panel.frame.dropna(subset="roe").iloc[0]
    assert first_joined["date"] == pd.Timestamp(first["public_date"]) + pd.Timedelta(days=1)
    assert first_joined["roe"] == pytest.approx(first["roe"])


YEARS = pd.bdate_range("2018-01-01", "2020-12-31")


def get_values(panel, name, dates, ticker="A"):
    bars = panel.frame[panel.frame["ticker"] == ticker].set_index("date")
    return bars.loc[pd.to_datetime(dates), name].to_numpy()


def get_notes(panel, kind):
    return [note for note in panel.notes if note.kind == kind]


@pytest.mark.parametrize("header", ["fillingDate", "Veröffentlicht", "x"])
@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y"])
def test_the_latest_of_several_date_columns_counts(write, header, date_format):
    table = pd.DataFrame({"date": pd.to_datetime(["2018-03-31", "2018-06-30", "2018-09-29"])})
    table[header] = pd.to_datetime(["2018-05-02", None, "2018-11-05"])
    text = table.assign(ticker="A", sales=[1, 2, 3]).to_csv(index=False, date_format=date_format)
    joined = join_table(create_panel(YEARS), {"path": write(text), "dayfirst": True})
    dates = ["2018-05-02", "2018-05-03", "2018-07-02", "2018-11-05", "2018-11-06"]
    assert_array_equal(get_values(joined, "sales", dates)[[0, 1, 2, 4]], [NAN, 1, 1, 3])
    assert joined.extras == ["sales"]


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2018-01-01", periods=12, freq="BME"),
        pd.date_range("2018-01-01", periods=12, freq="BMS"),
        pd.date_range("2018-02-18", periods=4, freq="13W-SUN"),
        pd.to_datetime(["2018-03-29", "2018-06-29", "2018-09-28"]),
        pd.to_datetime(["2018-12-31", "2019-12-31"]),
    ],
)
def test_period_ends_need_a_delay(write, dates):
    path = write(pd.DataFrame({"date": dates, "x": 1}).to_csv(index=False))
    with pytest.raises(TickercastError, match="delay:45"):
        join_table(create_panel(YEARS), path)
    joined = join_table(create_panel(YEARS), {"path": path, "delay": 45})
    assert joined.frame.dropna(subset="x")["date"].min() >= dates[0] + pd.Timedelta(days=45)


@pytest.mark.parametrize("header", ["RIC", "Wertpapier"])
def test_a_ticker_column_is_found_by_its_values(write, header):
    path = write(f"{header},filing_date,pe\nA,2020-02-03,10\nB,2020-02-04,99\n")
    joined = join_table(create_panel(tickers=("A", "B", "C")), path)
    assert_array_equal(joined["pe"][joined.last_rows], [10, 99, NAN])


@pytest.mark.parametrize("names", [("A.N", "A.N"), ("Acme Inc", "Bolt plc"), (11, 12)])
def test_an_unknown_company_column_is_refused(write, names):
    rows = [f"{name},2020-02-0{day},1.5" for day in (3, 4) for name in names]
    path = write("\n".join(["Firma,date,x", *rows]))
    with pytest.raises(TickercastError, match="'Firma' seems to identify companies"):
        join_table(create_panel(), path)
    assert join_table(create_panel(), {"path": path, "ignore_columns": ["Firma"]})["x"][-1] == 1.5


def test_numbers_in_any_notation_are_joined_and_the_rest_is_named(write):
    header = "ticker;filing_date;a;b;c;d;e;rating\n"
    rows = "A;2020-02-03;1 500,25;1,2bn;USD 300;2,5 MIO;12,5x;strong\nB.N;2020-02-03;1;1;1;1;1;weak"
    joined = join_table(create_panel(tickers=("A", "B")), write(header + rows))
    assert joined.frame.loc[1, joined.extras].tolist() == [1500.25, 1.2e9, 300, 2.5e6, 12.5]
    assert [note.ticker for note in get_notes(joined, "unmatched tickers of tables")] == ["B.N"]
    assert get_notes(joined, "ignored columns")[0].detail.endswith("rating")
    assert "40% of bars and 1 of 2 tickers" in get_notes(joined, "table coverage")[0].detail


@pytest.mark.parametrize("times", [[""] * 3, [" 09:00", " 11:30", " 18:00"]])
@pytest.mark.parametrize(("aggregate", "expected"), [("mean", 0.5), ("sum", 1.5), ("last", -0.25)])
def test_all_scores_of_a_day_count(write, times, aggregate, expected):
    rows = [f"A,2020-02-03{time},{x}" for time, x in zip(times, (1, 0.75, -0.25), strict=True)]
    path = write("\n".join(["ticker,date,score", *rows]))
    joined = join_table(create_panel(), {"path": path, "aggregate": aggregate})
    assert_array_equal(joined["score"][:2], [NAN, expected])


def test_of_periods_filed_together_the_latest_counts(write):
    rows = "A,2019-12-31,2020-02-03,4\nA,2018-12-31,2020-02-03,1\n"
    assert join_table(create_panel(), write("ticker,period_end,filed,x\n" + rows))["x"][-1] == 4


@pytest.mark.parametrize(("days", "max_age"), [(1, 7), (7, 21), (30, 62), (91, 130), (365, 460)])
def test_max_age_follows_the_frequency(write, days, max_age):
    dates = pd.date_range(end="2019-03-14", periods=4, freq=f"{days}D")
    path = write(pd.DataFrame({"released": dates, "x": 1}).to_csv(index=False))
    joined = join_table(create_panel(pd.date_range(dates[0], "2020-12-31")), path)
    expected = pd.date_range(dates[0], dates[-1] + pd.Timedelta(days=max_age)).shift(1)
    assert joined.frame.dropna(subset="x")["date"].tolist() == expected.tolist()


def test_tickers_whose_last_bar_has_expired_values_are_noted(write):
    path = write("ticker,filed,x\nA,2018-02-14,1\nB,2020-12-01,2\n")
    (note,) = get_notes(join_table(create_panel(YEARS, ("A", "B", "C")), path), "expired tables")
    assert (note.ticker, note.detail) == ("A", f"{path}: last row of 2018-02-14")


def test_timed_rows_reach_intraday_bars_by_instant(write):
    bars = "".join(f"2020-02-03 {hour}:00+09:00,1\n" for hour in (10, 11, 12))
    table = write("published,score\n2020-02-03T01:30:00Z,5\n", "news.csv")
    panel = load_panel({"path": write("date,close\n" + bars), "tables": table})
    assert_array_equal(panel["score"], [NAN, 5, 5])


def test_a_permanent_identifier_outlasts_a_reused_ticker(write):
    prices = "permno,date,ticker,prc\n1,2020-02-03,OLD,5\n1,2020-02-05,NEW,5\n2,2020-02-05,OLD,9\n"
    table = write("permno,ticker,public_date,roe\n1,OLD,2020-02-03,7\n", "ratios.csv")
    panel = load_panel({"path": write(prices), "tables": table})
    assert (panel.tickers, panel.extras) == (["NEW", "OLD"], ["roe"])
    assert_array_equal(panel["roe"], [NAN, 7, NAN])


def test_rows_of_different_metrics_are_not_averaged(write):
    rows = [
        f"A,2020-02-0{day},{name},{x}" for day in (3, 4) for name, x in {"pe": 9, "pb": 1}.items()
    ]
    path = write("\n".join(["ticker,date,metric,x", *rows]))
    with pytest.raises(TickercastError, match="differ in 'metric'"):
        join_table(create_panel(), path)
    assert join_table(create_panel(), {"path": path, "ignore_columns": ["metric"]})["x"][-1] == 5


def test_large_numbers_are_no_dates_and_a_frequency_is_no_ticker(write):
    path = write("date,freq,consolidated_sales,reported\n2020-02-03,M,1600000000,45000\n")
    joined = join_table(create_panel(tickers=("A", "M")), path)
    assert joined.frame.loc[4, joined.extras].tolist() == [1.6e9, 45000]


def test_a_row_of_percent_signs_is_no_header(write):
    path = write("date,a,b,c\n,%,%,%\n2020-02-03,1,2,3\n")
    assert join_table(create_panel(), path).extras == ["a", "b", "c"]


def test_sector_names_become_codes_that_later_rows_do_not_change(write):
    text = (
        "ticker,date,GICS Sector\nB,2001-01-03,Utilities\nA,2001-01-03,energy\nC,2001-01-03,n/a\n"
    )
    text += "D,2001-01-03,ENERGY\n"
    panel = create_panel(tickers=("A", "B", "C", "D"))
    joined = join_table(panel, write(text))
    assert_array_equal(joined["GICS Sector"], np.repeat([1, 2, NAN, 1], 5))
    assert "GICS Sector: 1 energy, 2 utilities" in [note.detail for note in joined.notes]
    extended = join_table(panel, write(text + "A,2020-02-05,Banks\n"))
    assert_array_equal(extended["GICS Sector"][:6], [1, 1, 1, 3, 3, 2])


def test_sector_names_beside_numbers_are_joined_when_listed_and_never_averaged(write):
    rows = ["A,2020-02-02,1,Banks", "B,2020-02-02,4,Steel", "A,2020-02-02,2,Steel"]
    path, panel = (
        write("\n".join(["ticker,date,score,sector", *rows])),
        create_panel(tickers=("A", "B")),
    )
    assert join_table(panel, path).extras == ["score"]
    joined = join_table(panel, {"path": path, "features": ["score", "sector"]})
    assert (joined["score"][0], joined["sector"][0]) == (1.5, 2)
