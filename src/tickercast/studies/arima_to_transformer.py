"""The ARIMA-to-Transformer study, which models z[t] = r[t] - r[t - 12] for log returns r."""

import warnings

import numpy as np
import pandas as pd
from torch import nn
lazy from statsmodels.tsa.statespace.sarimax import SARIMAX

from tickercast.arrays import Floats, Ints
from tickercast.classical import arma
from tickercast.classical.orders import Order, OrderSetting, parse_order_range, select_order
from tickercast.config.settings import check_setting
from tickercast.features.differences import apply_log_difference, undo_log_difference
from tickercast.folds.run_config import RunConfig
from tickercast.market.panel import PRICES, Panel
from tickercast.networks.base import InputShape
from tickercast.studies.base import (
    Method,
    Outcome,
    build_close_outcome,
    build_table,
    gather_windows,
    repeat_per_ticker,
    require_columns,
    split_rows,
)
from tickercast.studies.fitting import NETWORK_KEYS, PublishedModule, build_network

SEASON = 12
INDICATOR_PERIOD = 14
TARGET_OFFSET = 2  # bars from a window's last to its label
LSTM_DENSE_SIZE = 64
SEASON_FLAW = "Returns are differenced again at lag 12, which only adds noise."
NETWORK_FLAWS = (
    SEASON_FLAW,
    "The forecast shown for a day is built from the true close of the day after.",
)


def compute_inputs(panel: Panel) -> Floats:
    """[N, 16] before the transform. The indicators follow the study's code, not the textbook."""
    bars = require_columns(panel, *PRICES, "volume")
    _, high, low, close, volume = (pd.Series(column) for column in bars.T)
    highest, lowest = (
        high.shift().rolling(INDICATOR_PERIOD).max(),
        low.shift().rolling(INDICATOR_PERIOD).min(),
    )
    typical = (high + low + close) / 3
    flow = (typical * volume).shift()
    rising, falling = (
        flow.where(moved, 0).rolling(INDICATOR_PERIOD).sum()
        for moved in (typical.diff() > 0, typical.diff() < 0)
    )
    earlier = close.shift().rolling(INDICATOR_PERIOD)
    drawdown_square = (
        earlier.var(ddof=0) + (earlier.mean() - earlier.max()) ** 2
    ) / earlier.max() ** 2
    indicators = [
        close.pct_change(),
        close.diff() / close,
        (highest - close) / (highest - lowest),
        100 * rising / (rising + falling),
        100 * np.sqrt(drawdown_square),
        (high - low).rolling(INDICATOR_PERIOD).mean(),
        *(close.rolling(period).mean() for period in (5, 10, 20)),
        *(close.ewm(span=period, adjust=False).mean() for period in (20, 50)),
    ]
    return np.column_stack([bars, *indicators])


@repeat_per_ticker
def run_arima(config: RunConfig, panel: Panel) -> Outcome:
    train_rows, test_rows = _split_days(panel, first_row=SEASON + 1)
    close = panel["close"]
    z = _transform_levels(panel, close)
    deviations = z - z[train_rows].mean()

    def forecast_closes(order: Order) -> Floats:
        errors = arma.compute_residuals(
            *arma.fit_two_stage(deviations[train_rows], *order), deviations
        )
        return undo_log_difference(panel, close, z - errors, SEASON)[test_rows]

    def compute_test_error(order: Order) -> float:
        return float(np.mean((forecast_closes(order) - close[test_rows]) ** 2))

    ranges = [
        parse_order_range(key, check_setting(OrderSetting, f"model.{key}", config.model[key]))
        for key in "pq"
    ]
    p, q = select_order(compute_test_error, ranges, "in_turn")
    return build_close_outcome(panel, test_rows, forecast_closes((p, q)), {"p": p, "q": q})


@repeat_per_ticker
def run_sarimax(config: RunConfig, panel: Panel) -> Outcome:
    """The next midpoint of high and low, from one fit and each day's regressors."""
    train_rows, test_rows = _split_days(panel, first_row=SEASON + 2)
    bars = require_columns(panel, *PRICES, "volume")
    midpoint = (panel["high"] + panel["low"]) / 2
    regressors = np.column_stack(
        [_transform_levels(panel, column) for column in (*bars.T, midpoint)]
    )
    z = regressors[:, -1].copy()
    # It warns about starting values and convergence, and its first import resets the filters.
    with warnings.catch_warnings(record=True, action="ignore"):
        model = SARIMAX(z[train_rows], regressors[train_rows - 1], order=(1, 1, 1))
        result = model.fit(disp=False, cov_type="none")
        z[test_rows] = result.forecast(len(test_rows), exog=regressors[test_rows - 1])
    forecast = undo_log_difference(panel, midpoint, z, SEASON)[test_rows]
    table = build_table(
        panel, test_rows, midpoint[test_rows], forecast, panel["close"][test_rows - 1]
    )
    return Outcome(table, "last close")


@repeat_per_ticker
def run_network(config: RunConfig, panel: Panel) -> Outcome:
    window, close = config.data.window, panel["close"]
    train_rows, test_rows = _split_days(panel, first_row=max(window, SEASON))
    test_rows = test_rows[:-TARGET_OFFSET]
    inputs = np.column_stack(
        [_transform_levels(panel, column) for column in compute_inputs(panel).T]
    )
    z = _transform_levels(panel, close)
    network = build_network(config, InputShape(inputs.shape[1], window, n_markets=1))
    head: nn.Module = nn.Linear(network.width, 1)
    if config.model["name"] == "lstm":  # the Transformer has its dense layer already
        dense = nn.Linear(network.width, LSTM_DENSE_SIZE)
        head = nn.Sequential(dense, nn.ReLU(), nn.Linear(LSTM_DENSE_SIZE, 1))
    module = PublishedModule(config, network, head)
    details = module.fit_rows(
        gather_windows(inputs, train_rows, window), z[train_rows + TARGET_OFFSET]
    )
    z[test_rows + TARGET_OFFSET] = module.forecast_rows(gather_windows(inputs, test_rows, window))
    forecast = undo_log_difference(panel, close, z, SEASON)[test_rows + TARGET_OFFSET]
    return build_close_outcome(panel, test_rows, forecast, details)


def _split_days(panel: Panel, first_row: int) -> list[Ints]:
    return split_rows(np.arange(first_row, len(panel)), int(0.8 * len(panel)) - first_row)


def _transform_levels(panel: Panel, levels: Floats) -> Floats:
    """z, and 0 where it is undefined."""
    return np.nan_to_num(apply_log_difference(panel, levels, SEASON), posinf=0, neginf=0)


_KEYS = (*NETWORK_KEYS, "model.num_layers", "model.dropout", "data.window")
METHODS = {
    "transformer": Method(
        run_network, NETWORK_FLAWS, (*_KEYS, "model.heads", "model.feed_forward_size")
    ),
    "lstm": Method(run_network, NETWORK_FLAWS, _KEYS),
    "arima": Method(
        run_arima, ("The orders are chosen by the test error.", SEASON_FLAW), ("model.p", "model.q")
    ),
    "sarimax": Method(run_sarimax, (SEASON_FLAW, "The model differences them a third time.")),
}
