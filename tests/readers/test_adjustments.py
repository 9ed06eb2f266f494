"""However a file states a corporate action, the adjusted prices are the same."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from readers.price_files import PRICES, format_csv, generate_bars, scale_prices

from tickercast import TickercastError, read_prices
from tickercast.market.audit import find_unadjusted_splits
from tickercast.market.sources import load_panel

BARS = generate_bars()
ROW = 20
ROWS = np.arange(len(BARS))


def create_split_file(bars, ratio, row):
    """The bars as traded, and each way to state their split."""
    rows = np.arange(len(bars))
    factor = np.where(rows < row, ratio, 1.0)
    quoted, returns = scale_prices(bars, factor), bars["close"].pct_change()
    previous = quoted["close"] / (1 + returns)
    return quoted, {
        "Adj Close": bars["close"],
        "AdjustmentClose": bars["close"],
        "Cierre ajustado": bars["close"],
        "調整後終値": bars["close"],
        "Total Return Index": 7 * bars["close"],
        "split": np.where(rows == row, ratio, 1),
        "Stock Splits": np.where(rows == row, ratio, 0),
        "split_ratio": np.where(rows == row, 1 / ratio, np.nan),
        "Splits": np.where(rows == row, f"{12 * ratio:.0f}:12", ""),
        "AdjustmentFactor": np.where(rows == row, 1 / ratio, 1),
        "adj_factor": 3 / factor,
        "factor": factor,
        "CFACPR": factor,
        "FACPR": np.where(rows == row, ratio - 1, np.nan),
        "Variation %": returns.map("{:.10%}".format),
        "pre_close": previous,
        "RET": returns,
        "return": np.log1p(returns),
        "pct_chg": 100 * returns,
        "change": quoted["close"] - previous,
    }


HEADERS = list(create_split_file(BARS, 2, ROW)[1])


@pytest.mark.parametrize("header", HEADERS)
def test_each_statement_of_a_split_gives_the_same_prices(write, header):
    quoted, columns = create_split_file(BARS, 1.25, ROW)
    path = write(format_csv(quoted.assign(**{header: columns[header]})))
    bars = read_prices(path)
    assert_allclose(bars[PRICES], BARS[PRICES])
    assert bars.attrs["price_basis"] in ("split-adjusted", "total return")
    assert_allclose(read_prices(path, adjust=False)[PRICES], quoted[PRICES])


@given(
    seed=st.integers(0, 1000),
    ratio=st.sampled_from([4 / 3, 1.5, 2, 10, 1 / 4]),
    row=st.integers(1, 39),
    headers=st.sets(
        st.sampled_from(["Adj Close", "split", "CFACPR", "RET", "pre_close"]), min_size=1
    ),
)
def test_a_split_stated_several_times_counts_once(tmp_path_factory, seed, ratio, row, headers):
    expected = generate_bars(seed=seed)
    quoted, columns = create_split_file(expected, ratio, row)
    path = tmp_path_factory.mktemp("splits") / "a.csv"
    quoted.assign(**{name: columns[name] for name in sorted(headers)})[::-1].to_csv(path)
    assert_allclose(read_prices(path)[PRICES], expected[PRICES])


@pytest.mark.parametrize("header", ["split", "Stock Splits", "adj_factor", "CFACPR"])
def test_a_split_that_prices_include_is_not_applied_again(write, header):
    column = create_split_file(BARS, 2, ROW)[1][header]
    assert_allclose(
        read_prices(write(format_csv(BARS.assign(**{header: column}))))[PRICES], BARS[PRICES]
    )


def test_a_dividend_is_added_to_its_return(write):
    path = write("date,close,dividend\n2022-01-03,100,0\n2022-01-04,98,2\n2022-01-05,49,0\n")
    bars = read_prices(path)
    assert_allclose(bars["close"], [98, 98, 49])
    assert bars.attrs["price_basis"] == "total return"
    assert_allclose(read_prices(path, price_basis="total_return")["close"], [100, 98, 49])


def test_dividends_beside_adjusted_prices_are_not_applied_again(write):
    actions = {"Dividends": np.where(ROWS % 13 == 5, 0.4, 0), "Stock Splits": 0.0}
    path = write(format_csv(BARS.assign(**actions)))
    assert_allclose(read_prices(path)["close"], BARS["close"])
    assert read_prices(path, price_basis="raw")["close"][0] < 0.99 * BARS["close"][0]


def test_a_dividend_missing_from_the_adjusted_close_is_applied_and_noted(write):
    quoted = scale_prices(BARS, np.where(ROWS < ROW, 1.12, 1))
    dividend = np.where(ROWS == ROW, 0.12 * BARS["close"], 0)
    text = format_csv(quoted.assign(adj_close=quoted["close"], dividend=dividend))
    panel = load_panel({"path": write(text)})
    assert_allclose(panel["close"], BARS["close"])
    assert [note.date for note in panel.notes if "missing" in note.kind] == ["2022-01-31"]


@pytest.mark.parametrize(
    "columns",
    [
        {"return": BARS["close"].pct_change().shift(-1)},
        {"prev_close": BARS["open"]},
        {"split": np.where(ROWS < ROW, "train", "test")},
        {"dividend": 4.0},
        {"dividend_yield": 4 / BARS["close"], "sma": BARS["close"].rolling(5).mean()},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_columns_that_state_no_action_change_nothing(write, columns):
    assert_allclose(read_prices(write(format_csv(BARS.assign(**columns))))[PRICES], BARS[PRICES])


def test_a_missing_row_is_no_action(write):
    bars = BARS.assign(pre_close=BARS["close"].shift()).drop([7, 8, 30])
    assert_allclose(read_prices(write(format_csv(bars)))["close"], bars["close"])


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    ("role", "header"),
    [
        ("adjusted", "Adj Close"),
        ("factor", "adj_factor"),
        ("split", "split"),
        ("previous_close", "pre_close"),
        ("total_return", "RET"),
        ("total_return", "pct_chg"),
    ],
)
def test_an_unknown_column_that_explains_a_jump_is_refused(write, role, header, separator):
    quoted, columns = create_split_file(BARS, 2, ROW)
    path = write(format_csv(quoted.assign(Xq=columns[header]), sep=separator))
    with pytest.raises(TickercastError, match=rf"data\.columns\.{role}='Xq'.*ignore_columns"):
        read_prices(path)
    assert_allclose(read_prices(path, columns={role: "Xq"})[PRICES], BARS[PRICES])
    bars = read_prices(path, ignore_columns=["xq"])
    assert_allclose(bars[PRICES], quoted[PRICES])
    assert bars.attrs == {"price_basis": "not stated", "ignored_columns": ["Xq"]}


def test_an_unknown_column_is_checked_unless_a_known_one_explains_the_jump(write):
    quoted, columns = create_split_file(BARS, 2, ROW)
    quoted = quoted.assign(Xq=columns["split"])
    path = write(format_csv(quoted.assign(pre_close=columns["pre_close"])))
    assert_allclose(read_prices(path)["close"], BARS["close"])
    with pytest.raises(TickercastError, match="Xq"):
        read_prices(write(format_csv(quoted.assign(ret=quoted["close"].pct_change()))))


def test_indicators_beside_a_crash_are_not_refused(write):
    bars = scale_prices(BARS, np.where(ROWS < ROW, 2, 1))
    close = bars["close"]
    indicators = {"sma": close.rolling(5).mean(), "one": 1, "lagged": close.shift(2), "copy": close}
    assert_allclose(read_prices(write(format_csv(bars.assign(**indicators))))["close"], close)


def test_an_unknown_dividend_column_is_refused_by_its_name(write):
    path = write(format_csv(BARS.assign(special_dividend_usd=np.where(ROWS == ROW, 2, 0))))
    with pytest.raises(TickercastError, match="special_dividend_usd"):
        read_prices(path)


CRSP = """PERMNO,date,TICKER,PRC,RET,DLRET,VOL
1,2022-03-14,OLD,100,C,,10
1,2022-03-15,OLD,-101,0.01,,0
1,2022-03-16,NEW,50.5,0,,10
1,2022-03-17,NEW,51.51,0.02,,10
1,2022-03-18,,,,-0.5,
2,2022-03-16,OLD,10,-66,,10
2,2022-03-17,OLD,11,0.1,,10
2,2022-03-18,OLD,12.1,0.1,-0.5,10
3,2022-03-14,OLD,7,B,,10
"""


def test_crsp(write):
    panel = load_panel({"path": write(CRSP), "min_price": 11})
    assert panel.frame["ticker"].tolist() == ["NEW"] * 5 + ["OLD"] * 3 + ["OLD.3"]
    assert_allclose(panel["close"], [50, 50.5, 50.5, 51.51, 25.755, 20, 22, 12.1, 7])
    assert panel["member"].tolist() == [True] * 5 + [False, True, True, False]
    assert not find_unadjusted_splits(panel).any()
    assert not panel.extras


def test_monthly_crsp_counts_volume_in_hundreds(write):
    bars = generate_bars(12, freq="BME")
    columns = {"PERMNO": 1, "date": bars["date"], "PRC": bars["close"], "VOL": 5}
    assert set(read_prices(write(format_csv(pd.DataFrame(columns))))["volume"]) == {500}


def test_ranges_on_the_adjusted_scale_are_brought_to_the_close(write):
    factor = np.where(ROWS < ROW, 0.9, 0.94)
    bars = scale_prices(BARS, factor).rename(columns={"close": "adj_close"})
    path = write(format_csv(bars.assign(close=BARS["close"])))
    assert_allclose(read_prices(path, adjust=False)[PRICES], BARS[PRICES])


def test_prices_that_cross_zero_lose_their_bars_near_zero(write):
    close = np.arange(-5, 40) / 10 + 0.01
    text = format_csv(generate_bars(len(close))[["date"]].assign(close=close))
    assert_allclose(read_prices(write(text))["close"], close[close > 2])
