import numpy as np
import pandas as pd
import pytest

from tickercast.errors import TickercastError
from tickercast.features.base import Feature
from tickercast.features.feature_set import FeatureSet
from tickercast.features.leak_check import (
    SAMPLE_BARS,
    SAMPLE_TICKERS,
    check_external_features,
    check_features,
)
from tickercast.market.measures import compute_log_return
from tickercast.market.synthetic import generate_synthetic_panel


def create_plugin_feature(formula):
    class Mine(Feature):
        history = 5

        def columns(self, panel):
            yield "signal", formula(panel)

    return Mine


def group_by_ticker(panel, values):
    return pd.Series(values).groupby(panel.ticker_ids)


def compute_centred_mean(panel):
    closes = group_by_ticker(panel, panel["close"])
    return closes.rolling(5, 1, center=True).mean().to_numpy() / panel["close"]


def compute_full_sample_zscore(panel):
    returns = compute_log_return(panel)
    return (returns - np.nanmean(returns)) / np.nanstd(returns)


def compute_next_close_ratio(panel):
    return panel.lag(panel["close"], -1) / panel["close"]


def compute_next_direction(panel):
    return compute_next_close_ratio(panel) > 1


def backfill_returns(panel):
    monthly = np.where(panel.position % 22 == 0, compute_log_return(panel), np.nan)
    return group_by_ticker(panel, monthly).bfill()


def compute_tiny_leak(panel):
    return 1e-12 * compute_full_sample_zscore(panel)


LEAKS = [
    compute_centred_mean,
    compute_full_sample_zscore,
    compute_next_close_ratio,
    compute_next_direction,
    backfill_returns,
    compute_tiny_leak,
]


@pytest.mark.parametrize("check", [check_features, check_external_features])
@pytest.mark.parametrize("formula", LEAKS)
def test_leaks_are_caught_and_named(stocks, register, formula, check):
    register("mine", create_plugin_feature(formula))
    with pytest.raises(TickercastError, match=r"'mine'.*'signal' for S\d on 202.*are removed"):
        check(FeatureSet({"moves": {}, "mine": {}}), stocks)


def test_a_leak_inside_a_built_in_feature_is_caught(stocks, register):
    register("mine", create_plugin_feature(compute_next_close_ratio))
    with pytest.raises(TickercastError, match="signal_rank"):
        check_external_features(FeatureSet({"ranks": {"of": {"mine": {}}}}), stocks)


def test_adjusted_price_levels_are_caught(stocks, register):
    register("mine", create_plugin_feature(lambda panel: np.log(panel["close"])))
    with pytest.raises(TickercastError, match=r"later split.*quoted_close"):
        check_external_features(FeatureSet({"mine": {}}), stocks)


@pytest.mark.parametrize(
    "formula",
    [
        lambda panel: panel["quoted_close"],
        lambda panel: group_by_ticker(panel, np.log(panel["close"])).diff(3),
        lambda panel: group_by_ticker(panel, compute_log_return(panel)).expanding().std(),
    ],
)
def test_causal_features_pass_on_a_bounded_sample(register, formula):
    sizes = []
    register(
        "mine", create_plugin_feature(lambda panel: sizes.append(len(panel)) or formula(panel))
    )
    panel = generate_synthetic_panel(n_tickers=SAMPLE_TICKERS + 2, n_bars=SAMPLE_BARS + 100)
    check_external_features(FeatureSet({"mine": {}}), panel)
    assert max(sizes) == SAMPLE_TICKERS * (SAMPLE_BARS + 5)


def test_built_in_features_need_no_look_at_the_data(named_set):
    features = FeatureSet(named_set("all")["columns"])
    assert check_external_features(features, panel=None) is None
