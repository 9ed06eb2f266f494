"""The calendar, the market, ranks, z-scores and log differences."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tickercast.features.differences import apply_log_difference, undo_log_difference
from tickercast.features.feature_set import FeatureSet
from tickercast.market.panel import Panel

NAN = float("nan")


def test_calendar_by_hand(one_ticker, compute):
    # A Thursday morning: 15 of April's 30 days and 106 of the year's 366 have passed.
    panel = one_ticker([1], date=[pd.Timestamp("2020-04-16 06:00")])
    actual = compute(panel, calendar={"cycles": ["day", "week", "month", "year"]}).iloc[0]
    angles = 2 * np.pi * np.array([1 / 4, 3 / 7, 1 / 2, 106 / 366])
    assert_allclose(actual[::2], np.sin(angles), atol=1e-6)
    assert_allclose(actual[1::2], np.cos(angles), atol=1e-6)


def test_ranks_and_breadth_by_hand(compute):
    bars = pd.DataFrame(
        {
            "ticker": np.repeat(list("ABCDE"), 2),
            "date": pd.to_datetime(["2020-01-06", "2020-01-07"] * 5),
            "close": [10, 9, 10, 11, 30, 33, 10, 15, 10, 1],
            "member": [True] * 8 + [False] * 2,
            "roe": np.repeat([4, 3, NAN, 1, 9], 2),
        }
    )
    ranks = {"of": {"returns": {}}, "extras": True}
    actual = compute(Panel.from_bars(bars), ranks=ranks, market={})[1::2]
    assert_allclose(actual["return_1_rank"], [-3 / 8, 0, 0, 3 / 8, NAN])
    assert_allclose(actual["roe_rank"], [1 / 3, 0, NAN, -1 / 3, NAN], rtol=1e-6)
    assert_allclose(actual["market_breadth"], [(3 - 1) / 4] * 5)


def test_market_columns_are_means_of_that_date(stocks, compute):
    actual = compute(stocks, moves={}, ranges={}, market={})
    means = actual.groupby(stocks.dates).transform("mean")
    for name in ("move_1", "move_22", "range_level", "range_1"):
        assert_allclose(actual[f"market_{name}"], means[name], atol=1e-5)
    deviation = (actual["move_1"] - means["move_1"]).abs().groupby(stocks.dates).transform("mean")
    assert_allclose(actual["market_dispersion"], deviation, atol=1e-5)


def test_other_rows_do_not_affect_members(stocks, named_set, compute):
    columns = named_set("all")["columns"]
    member = stocks["ticker"] != "S1"
    hidden = compute(stocks.assign(member=member), **columns)[member]
    assert_array_equal(hidden, compute(stocks.take(member), **columns))
    seen = compute(stocks, **columns)[member]
    assert not np.allclose(hidden["market_move_1"], seen["market_move_1"], equal_nan=True)


def test_sets_know_whether_they_look_across_tickers(named_set):
    assert FeatureSet(named_set("cross_section")["columns"]).cross_sectional
    assert FeatureSet({"zscores": {"of": {"market": {}}}}).cross_sectional
    assert not FeatureSet({"zscores": {"of": {"rsi": {}}}}).cross_sectional


def test_zscores_by_hand(one_ticker, compute):
    panel = one_ticker([1] * 7, roe=[1, 2, 3, 7, 7, 7, NAN])
    actual = compute(panel, zscores={"extras": ["roe"], "period": 3})["roe_z"]
    assert_allclose(actual, [NAN, 0.5**0.5, 1, 3 / 7**0.5, 3**-0.5, 0, NAN], rtol=1e-6)


def test_log_differences_by_hand(one_ticker, compute):
    panel = one_ticker(np.exp([0, 1, 3, 7, 8]), volume=[1, 2, 0, 3, NAN])
    seasonal = compute(panel, log_differences={"of": ["close"], "season": 2})
    assert_allclose(seasonal["log_difference_close"], [NAN, NAN, NAN, 4 - 1, 1 - 2], rtol=1e-6)
    nonseasonal = compute(panel, log_differences={"of": ["volume"]})
    assert_allclose(nonseasonal["log_difference_volume"], [NAN, np.log(2), 0, 0, NAN], rtol=1e-6)


@given(st.integers(0, 30))
def test_log_differences_invert_exactly(stocks, season):
    close = stocks["close"]
    restored = undo_log_difference(
        stocks, close, apply_log_difference(stocks, close, season), season
    )
    assert_allclose(restored, np.where(stocks.position > season, close, NAN), rtol=1e-13)


@pytest.mark.parametrize("season", [0, 1, 12])
def test_the_inverse_does_not_read_the_level_that_it_gives(stocks, season):
    close, forecast = stocks["close"], np.full(len(stocks), 0.01)
    altered = np.where(stocks.position >= 50, 1.0, close)
    actual, expected = (undo_log_difference(stocks, c, forecast, season) for c in (altered, close))
    assert_array_equal(actual[stocks.position <= 50], expected[stocks.position <= 50])
