"""Indicators against values worked by hand, and against plain loops over their definitions."""

from statistics import fmean, linear_regression, pstdev

import numpy as np
import pytest
from numpy.testing import assert_allclose

NAN = float("nan")


def apply_rolling(statistic, values, n):
    return np.array(
        [statistic(values[t - n + 1 : t + 1]) if t >= n - 1 else NAN for t in range(len(values))]
    )


def smooth_exponentially(values, n, weight):
    """An exponential average, started from the mean of the first n known values."""
    start = int(np.isnan(values).sum()) + n - 1
    result = [NAN] * start + [fmean(values[start - n + 1 : start + 1])]
    for value in values[start + 1 :]:
        result.append(weight * value + (1 - weight) * result[-1])
    return np.array(result)


def compute_ema(values, n):
    return smooth_exponentially(values, n, 2 / (n + 1))


def compute_wilder_average(values, n):
    return smooth_exponentially(values, n, 1 / n)


def compute_slope(values):
    return linear_regression(range(len(values)), values).slope


def lag_values(values, n=1):
    return np.append([NAN] * n, values[:-n])


def compute_reference_indicators(o, h, lo, c, v):
    sma = {n: apply_rolling(fmean, c, n) for n in (5, 8, 13, 20, 60)}
    band = 2 * apply_rolling(pstdev, c.tolist(), 20)
    step = c - lag_values(c)
    gain, loss = (
        compute_wilder_average(np.maximum(step, 0), 14),
        compute_wilder_average(np.maximum(-step, 0), 14),
    )
    line = compute_ema(c, 12) - compute_ema(c, 26)
    histogram = line - compute_ema(line, 9)
    k = (
        100
        * (c - apply_rolling(min, lo, 5))
        / (apply_rolling(max, h, 5) - apply_rolling(min, lo, 5))
    )
    top, bottom = apply_rolling(max, h, 14), apply_rolling(min, lo, 14)
    atr = compute_wilder_average(
        np.max([h - lo, abs(h - lag_values(c)), abs(lo - lag_values(c))], axis=0), 14
    )
    moves = list(zip(np.diff(h), -np.diff(lo), strict=True))
    plus = (
        compute_wilder_average([NAN] + [up if up > max(down, 0) else 0 for up, down in moves], 14)
        / atr
    )
    minus = (
        compute_wilder_average([NAN] + [down if down > max(up, 0) else 0 for up, down in moves], 14)
        / atr
    )
    flow, direction = (h + lo + c) / 3 * v, np.sign(h + lo + c - lag_values(h + lo + c))
    rising = apply_rolling(sum, flow * np.maximum(direction, 0), 14)
    obv = np.cumsum(np.append(0, np.sign(step[1:]) * v[1:]))
    return {
        "return_1": 100 * step / lag_values(c),
        "return_10": 100 * (c / lag_values(c, 10) - 1),
        "log_difference_high": np.log(h / lag_values(h)),
        "log_difference_volume": np.log(v / lag_values(v)),
        "high_low_percent": 100 * (h - lo) / c,
        "open_close_percent": 100 * (c - o) / o,
        **{f"sma_gap_{n}": 100 * (sma[n] - c) / c for n in sma},
        "sma_5_over_13": 100 * (sma[5] - sma[13]) / sma[13],
        **{f"ema_gap_{n}": 100 * (compute_ema(c, n) - c) / c for n in (20, 50)},
        "macd_line": 100 * line / c,
        "macd_histogram": 100 * histogram / c,
        "macd_histogram_change": 100 * (histogram - lag_values(histogram)) / c,
        "plus_di_14": 100 * plus,
        "minus_di_14": 100 * minus,
        "di_balance_14": 100 * (plus - minus) / (plus + minus),
        "adx_14": compute_wilder_average(100 * abs(plus - minus) / (plus + minus), 14),
        **{f"price_slope_{n}": 100 * apply_rolling(compute_slope, c, n) / c for n in (5, 50)},
        "rsi_14": 100 - 100 / (1 + gain / loss),
        "stochastic_k_5": k,
        "stochastic_d_5": apply_rolling(fmean, k, 3),
        "williams_r_14": -100 * (top - c) / (top - bottom),
        "bollinger_upper_20": 100 * (sma[20] + band - c) / c,
        "bollinger_lower_20": 100 * (sma[20] - band - c) / c,
        "bollinger_width_20": 100 * band / sma[20],
        "atr_14": 100 * atr / c,
        "ulcer_14": apply_rolling(fmean, (100 * (c / apply_rolling(max, c, 14) - 1)) ** 2, 14)
        ** 0.5,
        "mfi_14": 100 * rising / apply_rolling(sum, flow * abs(direction), 14),
        **{
            f"obv_slope_{n}": apply_rolling(compute_slope, obv, n) / apply_rolling(fmean, v, n)
            for n in (5, 13)
        },
    }


@pytest.mark.parametrize("ticker", ["S0", "S3"])
def test_indicators_match_plain_loops(stocks, named_set, compute, ticker):
    rows = stocks["ticker"] == ticker
    actual = compute(stocks, **named_set("indicators")["columns"])[rows]
    bars = (stocks[name][rows] for name in ("open", "high", "low", "close", "volume"))
    for name, expected in compute_reference_indicators(*bars).items():
        assert_allclose(actual[name], expected, rtol=1e-5, atol=1e-6, err_msg=name)


def test_rsi_by_hand(one_ticker, compute):
    # Mean gain and loss: 1 and 1/2, then 2 and 1/4, then 1 and 1/8. Then nothing moved for 2 bars.
    actual = compute(one_ticker([10, 12, 11, 14, 14, 14]), rsi={"period": 2})
    assert_allclose(actual["rsi_2"], [NAN, NAN, 200 / 3, 800 / 9, 800 / 9, 50], rtol=1e-6)


def test_rsi_without_losses_is_100(one_ticker, compute):
    assert compute(one_ticker([1, 2, 3, 4]), rsi={"period": 2})["rsi_2"].iloc[-1] == 100


def test_money_flow_by_hand(one_ticker, compute):
    # Flows: 200 up, 100 down, none, none.
    panel = one_ticker([10, 20, 10, 10, 12], volume=[1, 10, 10, 5, 0])
    assert_allclose(compute(panel, mfi={"period": 2})["mfi_2"], [NAN, NAN, 200 / 3, 0, 50], 1e-6)


@pytest.mark.parametrize("factor", [1, 0.1, 1.37, 1e-9])
def test_a_bar_that_extends_equally_both_ways_has_no_direction(one_ticker, compute, factor):
    half_range = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    panel = one_ticker(
        [7 * factor] * 6, high=(7 + half_range) * factor, low=(7 - half_range) * factor
    )
    assert (compute(panel, adx={"period": 2}).iloc[-1] == 0).all()


@pytest.mark.parametrize(
    ("close", "volume", "category"),
    [
        ([12, 11, 10], [5, 5, 5], 0),
        ([10, 13, 12], [5, 1, 9], 1),  # OBV: 0, 1, -8
        ([10, 11, 12], [100, 1, 1], 1),  # OBV rises by 3% of the mean volume a bar: flat
        ([13, 10, 11], [5, 1, 9], 2),
        ([12, 11, 10], [100, 1, 1], 2),
        ([10, 11, 12], [5, 5, 5], 3),
    ],
)
def test_obv_divergence_by_hand(one_ticker, compute, close, volume, category):
    actual = compute(one_ticker(close, volume=volume), obv_divergence={"periods": [3]})
    assert_allclose(actual["obv_divergence_3"], [NAN, NAN, category])


def test_closes_by_hand(one_ticker, compute):
    volatility = np.sqrt(np.pi / 2) * 0.02  # from the mean of 0.01 and 0.03
    actual = compute(one_ticker(np.exp([0, 0.01, -0.02])), closes={}).iloc[-1]
    assert_allclose(actual, [-0.03 / volatility, np.log(volatility)], rtol=1e-6)


@pytest.mark.parametrize("price", [1.1, 3e-9, 7e9])
def test_flat_prices_without_trades_are_neutral(stocks, named_set, compute, price):
    columns = named_set("indicators")["columns"]
    panel = stocks.take(stocks["ticker"] == "S0")
    frozen = panel.position >= 60
    prices = {
        name: np.where(frozen, price, panel[name] * price / 100)
        for name in ("open", "high", "low", "close")
    }
    actual = compute(panel.assign(**prices, volume=np.where(frozen, 0, panel["volume"])), **columns)
    assert np.isfinite(actual[60:]).all(axis=None)
    midpoints = {"rsi": 50, "mfi": 50, "stochastic": 50, "williams": -50, "obv_divergence": 2}
    for name, value in actual.iloc[-1].items():
        expected = next((v for start, v in midpoints.items() if name.startswith(start)), 0)
        assert value == pytest.approx(expected, abs=1e-3), name


def test_closes_alone_leave_unknown_only_what_needs_more(stocks, named_set, compute):
    closes = stocks.assign(open=NAN, high=NAN, low=NAN, volume=NAN)
    actual = compute(closes, **named_set("indicators")["columns"])[stocks.position >= 60]
    needs_more = actual.columns.str.contains("obv|mfi|percent|difference_(?:open|high|low|volume)")
    assert actual.loc[:, needs_more].isna().all(axis=None)
    assert actual.loc[:, ~needs_more].notna().all(axis=None)


def test_one_unknown_bar_does_not_spoil_later_rows(stocks, named_set, compute):
    columns = named_set("indicators")["columns"]
    holes = {
        name: np.where(stocks.position == 100, NAN, stocks[name])
        for name in ("open", "high", "low", "volume")
    }
    actual = compute(stocks.assign(**holes), **columns)
    assert actual[stocks.position >= 102].notna().all(axis=None)
    later = stocks.position >= 300
    assert_allclose(actual[later], compute(stocks, **columns)[later], atol=1e-3)
