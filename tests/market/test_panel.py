import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickercast.market import measures
from tickercast.market.panel import Panel
from tickercast.market.synthetic import generate_synthetic_panel


def build_panel(dates, values, **columns):
    bars = {"ticker": "A", "date": pd.to_datetime(dates), "close": values} | columns
    return Panel.from_bars(pd.DataFrame(bars))


def test_a_gap_is_not_a_return_but_a_holiday_week_is():
    dates = ["2020-01-20", "2020-01-21", "2020-01-22", "2020-02-03", "2020-06-01", "2020-06-02"]
    panel = build_panel(dates, [1, 2, 4, 8, 100, 50])
    expected = np.log([np.nan, 2, 2, 2, np.nan, 0.5])
    np.testing.assert_allclose(measures.compute_log_return(panel), expected)


def test_monthly_bars_are_not_gaps():
    panel = build_panel(pd.date_range("2020-01-01", periods=12, freq="MS"), np.arange(1, 13))
    assert panel.position.tolist() == list(range(12))


@given(st.integers(0, 100), st.integers(1, 12))
def test_lags_and_windows_match_pandas_on_ragged_tickers(seed, bars):
    full_panel = generate_synthetic_panel(3, 30, seed=seed)
    panel = full_panel.take(np.random.default_rng(seed).random(len(full_panel)) < 0.9)
    by_ticker = panel.frame.groupby("ticker", observed=True)["close"]
    for shift in (bars, -bars):
        np.testing.assert_array_equal(panel.lag(panel["close"], shift), by_ticker.shift(shift))
    mean = by_ticker.rolling(bars, 1).mean()
    np.testing.assert_allclose(panel.compute_trailing_mean(panel["close"], bars), mean)
    holed = panel.frame["close"].where(np.random.default_rng(bars).random(len(panel)) < 0.7)
    median = holed.groupby(panel.ticker_ids).rolling(3 * bars, 1).median()
    np.testing.assert_array_equal(panel.compute_trailing_median(holed.to_numpy(), 3 * bars), median)


def test_liquidity_is_per_day_whatever_the_bar():
    hours = [f"2020-01-0{day} {hour}:00" for day in (6, 7) for hour in (10, 11, 12, 13)]
    weeks = pd.date_range("2020-01-03", periods=8, freq="7D")
    assert measures.compute_liquidity(build_panel(hours, 10.0, volume=100))[-1] == 4000
    assert measures.compute_liquidity(build_panel(weeks, 10.0, volume=100))[-1] == pytest.approx(
        200
    )


@pytest.mark.parametrize("signal", [0, 0.04, 0.25])
def test_the_planted_signal_has_its_stated_strength(signal):
    panel = generate_synthetic_panel(100, 1000, signal=signal)
    returns = pd.Series(measures.compute_log_return(panel))
    assert returns.autocorr() == pytest.approx(np.sqrt(signal), abs=0.01)
    assert (panel["high"] >= np.maximum(panel["open"], panel["close"])).all()
