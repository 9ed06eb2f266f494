"""The two-branch study: price levels, min-max scaled over training and test days together."""

import numpy as np
from torch import nn
lazy from sklearn.preprocessing import minmax_scale

from tickercast.arrays import Floats
from tickercast.folds.run_config import RunConfig
from tickercast.market.panel import PRICES, Panel
from tickercast.networks.base import InputShape
from tickercast.studies.base import (
    Method,
    Outcome,
    build_table,
    gather_windows,
    repeat_per_ticker,
    require_columns,
    split_rows,
)
from tickercast.studies.fitting import NETWORK_KEYS, PublishedModule, build_network

BASIC_DENSE_SIZE = 64  # the study gives none, so it is that of the two-branch network
FLAWS = (
    "Inputs and labels are scaled by their minimum and maximum over all days, test days included.",
    "The network forecasts the price level, and test prices lie above those of training.",
)


def compute_indicators(closes: Floats) -> Floats:
    """[n, 2]: the mean of each window of `closes` [n, T], and EMA 12 less EMA 26 from that mean."""
    mean = closes.mean(axis=1)

    def compute_ema(period: int) -> Floats:
        ema = mean
        for close in closes.T[-period:]:
            ema = ema + 2 / (period + 1) * (close - ema)
        return ema

    return np.column_stack([mean, compute_ema(12) - compute_ema(26)])


@repeat_per_ticker
def run_lstm(config: RunConfig, panel: Panel) -> Outcome:
    window = config.data.window
    last_rows = np.arange(window, len(panel) - 1)  # the study drops the first bar
    train_count = int(0.8 * len(last_rows))
    train, _, test = split_rows(np.arange(len(last_rows)), int(0.9 * train_count), train_count)
    bars = require_columns(panel, *PRICES, "volume")
    open_, high, low, close, _ = bars.T
    columns = np.column_stack([bars, 100 * (high - low) / close, 100 * (close - open_) / open_])
    scaled = np.vstack([np.zeros(columns.shape[1]), minmax_scale(columns[1:])])
    inputs = gather_windows(scaled, last_rows, window)
    has_indicators = config.model["name"] == "two_branch_lstm"
    if has_indicators:  # the network reads them from the last two columns of the last bar
        indicators = minmax_scale(compute_indicators(inputs[..., PRICES.index("close")]))
        inputs = np.concatenate([inputs, np.repeat(indicators[:, None], window, axis=1)], axis=2)

    network = build_network(config, InputShape(inputs.shape[2], window, n_markets=1))
    head: nn.Module = nn.Linear(network.width, 1)
    if not has_indicators:
        dense = nn.Linear(network.width, BASIC_DENSE_SIZE)
        head = nn.Sequential(dense, nn.Sigmoid(), nn.Linear(BASIC_DENSE_SIZE, 1))
    module = PublishedModule(config, network, head)
    details = module.fit_rows(inputs[train], scaled[last_rows[train] + 1, 0])

    forecast = open_[1:].min() + np.ptp(open_[1:]) * module.forecast_rows(inputs[test])
    rows = last_rows[test] + 1
    table = build_table(panel, rows, open_[rows], forecast, close[rows - 1])
    return Outcome(table, "last close", details=details)


_KEYS = (*NETWORK_KEYS, "model.num_layers", "model.dropout", "data.window")
METHODS = {
    "two_branch_lstm": Method(
        run_lstm, FLAWS, (*_KEYS, "model.indicator_size", "model.dense_size")
    ),
    "lstm": Method(run_lstm, FLAWS, _KEYS),
}
