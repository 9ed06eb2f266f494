"""Each cost, each reason for no fill, and the benchmark, against accounts worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scoring.backtest_cases import NAN, backtest_forecasts, build_panel

from tickercast.errors import TickercastError
from tickercast.market.sources import load_panel
from tickercast.scoring.performance import compute_sharpe_interval

ROUND_TRIP = {"A": [1, -1, -1]}


def get_net(result):
    return result.curves["net"].tolist()


def test_buying_and_selling_have_their_own_costs():
    result = backtest_forecasts(
        build_panel({"A": [50] * 4}), ROUND_TRIP, cost_bps=5, sell_cost_bps=15
    )
    assert get_net(result) == pytest.approx([1, 0.9995, *[0.9995 * 0.9985] * 2])
    by_cost = {row["cost_bps"]: row["total_return"] for row in result.summary["by_cost"]}
    assert (by_cost[0], by_cost[50]) == pytest.approx((0, 0.995**2 - 1))


def test_a_short_sale_pays_the_selling_cost():
    settings = {"strategy": "long_short", "cost_bps": 5, "sell_cost_bps": 15}
    result = backtest_forecasts(build_panel({"A": [50] * 3}), {"A": [-1, -1]}, **settings)
    assert get_net(result)[1] == pytest.approx(0.9985)


@pytest.mark.parametrize(("cost_bps", "rate"), [(10, 0.005 / 2), (30, 0.003)])
def test_a_trade_costs_at_least_half_a_tick_of_the_quoted_price(cost_bps, rate):
    panel = build_panel({"A": [50] * 4}, quoted_close={"A": 2.0})
    result = backtest_forecasts(panel, ROUND_TRIP, cost_bps=cost_bps, tick_size=0.01)
    assert get_net(result)[-1] == pytest.approx((1 - rate) ** 2)


@pytest.mark.parametrize(("price", "tick_size"), [(1.25, 0.01), (1.253, 0.001), (1.253456, 0)])
def test_the_tick_is_inferred_from_round_prices(price, tick_size):
    result = backtest_forecasts(build_panel({"A": [price] * 30}), {"A": [1] * 29})
    assert get_net(result)[-1] == pytest.approx(1 - tick_size / 2 / price)


def test_a_trade_costs_at_least_half_the_quoted_spread():
    panel = build_panel({"A": [50] * 4}, spread={"A": [0.09, 0.004, NAN, 0.09]})
    result = backtest_forecasts(panel, ROUND_TRIP, cost_bps=10, spread="spread")
    assert get_net(result)[-1] == pytest.approx(0.998 * 0.999)
    with pytest.raises(TickercastError, match=r"median of 40\. .*fraction of the price"):
        backtest_forecasts(panel.assign(spread=40.0), ROUND_TRIP, spread="spread")


def test_shorts_pay_the_borrowing_fee_for_calendar_days():
    panel = build_panel({"A": [50] * 7, "B": [50] * 7})  # Monday to the next Tuesday
    forecasts = {"A": [1] * 6, "B": [-1] * 6}
    result = backtest_forecasts(panel, forecasts, strategy="long_short", borrow_bps=3652.5)
    # 0.1% a day on half of the capital, from Tuesday's close on
    assert get_net(result)[-1] == pytest.approx(0.9995**4 * 0.9985)


def test_impact_follows_the_square_root_law():
    closes = np.tile([100, 102], 4)
    panel = build_panel({"A": closes}, volume={"A": 4e6 / closes})
    result = backtest_forecasts(panel, {"A": [NAN] * 5 + [1, 1]}, capital=1e6, impact=0.5)
    volatility = np.sqrt(np.pi / 2) * np.log(1.02)
    assert get_net(result)[1] == pytest.approx(1 - 0.5 * volatility * np.sqrt(1 / 4))
    by_capital = {row["capital"]: row["total_return"] for row in result.summary["by_capital"]}
    assert by_capital[1e8] == pytest.approx(1.02 * (1 - 0.5 * volatility * 5) - 1)


def test_a_suspended_stock_is_not_bought():
    panel = build_panel({"A": [10, 10, 10, 12, 15]}, volume={"A": [1e6, 0, 0, 1e6, 1e6]})
    result = backtest_forecasts(panel, {"A": [1] * 4}, min_liquidity=0)
    assert get_net(result) == [1] * 5
    assert result.summary["unfilled_orders"] == 1
    assert result.positions["date"].tolist() == panel.calendar[[0, 3]].astype("M8[us]").tolist()


def test_a_suspended_stock_is_not_sold_and_its_money_is_not_spent():
    panel = build_panel(
        {"A": [10, 10, 10, 8, 8, 8], "B": [10, 10, 10, 11, 12, 15]},
        volume={"A": [1e6, 1e6, 0, 1e6, 1e6, 1e6], "B": 1e6},
    )
    forecasts = {"A": [1] + [-1] * 4, "B": [0] * 5}
    result = backtest_forecasts(panel, forecasts, strategy="top_k", top_k=1)
    assert get_net(result) == pytest.approx([1, 1, 1, 0.8, 0.8, 0.8 * 15 / 12])
    assert result.positions["ticker"].tolist() == ["A", "A", "B", "B", "B"]


@pytest.mark.parametrize(("price_limit", "expected"), [(0.095, 1.05), (0.11, 1.05**2)])
def test_no_fill_at_a_stated_price_limit(price_limit, expected):
    panel = build_panel({"A": [100, 110, 115.5, 121.275]})
    result = backtest_forecasts(panel, {"A": [1] * 3}, price_limit=price_limit)
    assert get_net(result)[-1] == pytest.approx(expected)


@pytest.mark.parametrize(("low", "expected"), [(110, 1), (108, 1.05)])
def test_a_bar_that_is_locked_at_one_price_is_at_a_limit(low, expected):
    panel = build_panel(
        {"A": [100, 110, 115.5]}, high={"A": [101, 110, 116]}, low={"A": [99, low, 111]}
    )
    assert get_net(backtest_forecasts(panel, {"A": [1, 1]}))[-1] == pytest.approx(expected)


def test_a_stated_delisting_return_is_booked(tmp_path):
    bars = build_panel({"A": [10] * 31, "B": [10] * 33}).frame[["ticker", "date", "close"]]
    bars.loc[30, ["close", "dlret"]] = NAN, -0.5  # the ratio of a split, which would be voided
    bars.to_csv(tmp_path / "prices.csv", index=False)
    panel = load_panel({"path": str(tmp_path / "prices.csv")})
    forecasts = {"A": [1] * 30, "B": [0] * 32}
    result = backtest_forecasts(panel, forecasts, strategy="top_k", top_k=1)
    assert result.summary["gross"]["total_return"] == pytest.approx(-0.5)


def write_index(path, closes, start="2020-01-06"):
    pd.DataFrame({"date": pd.bdate_range(start, periods=len(closes)), "close": closes}).to_csv(
        path, index=False
    )
    return str(path)


def test_excess_over_a_benchmark(tmp_path):
    panel = build_panel({"A": [100, 100, 104, 101.92, 107.016]})
    benchmark = write_index(tmp_path / "index.csv", [50, 50.5, 51.005, 50.49495, 51.504849])
    result = backtest_forecasts(panel, {"A": [1] * 4}, benchmark=benchmark)
    returns, index_returns = np.array([[0, 0.04, -0.02, 0.05], [0.01, 0.01, -0.01, 0.02]])
    deviation = np.sqrt(4 * 0.02**2 / 3)  # of -1%, 3%, -1% and 3%
    expected = {
        "dates": 4,
        "annual_return": 0.01 * 365.25,
        "tracking_error": deviation * np.sqrt(365.25),
        "information_ratio": 0.01 / deviation * np.sqrt(365.25),
        "beta": stats.linregress(index_returns, returns).slope,
    }
    assert {key: result.summary["excess"][key] for key in expected} == pytest.approx(expected)
    assert result.curves["benchmark"].iloc[-1] == pytest.approx(51.504849 / 50)


@pytest.mark.parametrize(("start", "date_count"), [("2020-01-02", 2), ("2019-01-07", 0)])
def test_only_dates_that_the_benchmark_covers_are_compared(start, date_count, tmp_path):
    benchmark = write_index(tmp_path / "index.csv", [50, 51, 52, 51, 53], start)
    result = backtest_forecasts(build_panel({"A": [9] * 6}), {"A": [1] * 5}, benchmark=benchmark)
    assert result.summary["excess"]["dates"] == date_count


def test_the_sharpe_interval_covers_nine_times_in_ten():
    samples = 0.1 + np.random.default_rng(0).standard_t(5, (500, 400)) / np.sqrt(5 / 3)
    lower, upper = np.transpose([compute_sharpe_interval(sample, 100) for sample in samples])
    assert np.mean((lower < 1) & (upper > 1)) == pytest.approx(0.91, abs=0.04)
