"""The CNNpred study: one model for each market, on price levels and zero-filled gaps."""

import numpy as np
from lightning import Callback, LightningModule, Trainer
from torch import nn
from torch.nn import functional
lazy from sklearn.decomposition import PCA

from tickercast.arrays import Floats, Ints
from tickercast.classical.integrated import ForecastMode
from tickercast.config.settings import check_setting
from tickercast.errors import TickercastError
from tickercast.folds.run_config import RunConfig
from tickercast.market.panel import Panel
from tickercast.networks.base import InputShape
from tickercast.studies import cnnpred_generative
from tickercast.studies.base import (
    Method,
    Outcome,
    build_close_outcome,
    build_table,
    merge_outcomes,
    repeat_per_ticker,
    split_by_ticker,
    split_rows,
    standardise_columns,
)
from tickercast.studies.cnnpred_data import (
    CLIPPING_FLAW,
    build_direction_outcome,
    clip_outliers,
    gather_scrambled_windows,
    label_rises,
    restore_features,
    split_target_rows,
)
from tickercast.studies.fitting import NETWORK_KEYS, PublishedModule, build_network

HEAD_WEIGHT_DEVIATION = 0.05
ARIMA_FIRST_ROW = 3  # inferred: with it, both published errors are matched to the last digit
VALIDATION_INTERVAL, MAX_ACCURACY_DROP = 3, 0.015  # of the DNN; the interval is in epochs
WINDOW_FLAWS = (
    "Inputs include price levels, and test prices lie above those of training.",
    "Windows are reshaped instead of transposed, which scrambles days and features.",
)
CLASSIFIER_FLAWS = (*WINDOW_FLAWS, "A sigmoid precedes a loss that expects logits.")


def run_classifiers(config: RunConfig, panel: Panel) -> Outcome:
    """CNNpred 2D and 3D and the neural ODE, any of which may read all markets."""
    markets, window = split_by_ticker(panel), config.data.window
    if any(not np.array_equal(market.dates, panel.calendar) for market in markets):
        raise TickercastError(
            "This study's protocol needs the same dates in every market. Set data.start and "
            "data.end, or choose one market with data.tickers."
        )
    train_rows, test_rows = split_target_rows(markets[0], window)
    features = [_standardise_features(market, test_rows[0]) for market in markets]
    train_inputs, test_inputs = (
        np.stack([gather_scrambled_windows(values, rows, window) for values in features], axis=1)
        for rows in (train_rows, test_rows)
    )
    shape, outcomes = InputShape(features[0].shape[1], window, len(markets)), []
    for index, market in enumerate(markets):
        network = build_network(config, shape)
        if config.model["name"] == "cnnpred2d":
            for layer in network.modules():
                if isinstance(layer, nn.Linear):  # its convolutions
                    nn.init.kaiming_normal_(layer.weight)
        head = nn.Sequential(_build_dense_layer(network.width, 2), nn.Sigmoid())
        module = PublishedModule(
            config, network, head, functional.cross_entropy, market_index=index
        )
        visible = slice(None) if network.across_markets else index
        details = module.fit_rows(train_inputs[:, visible], label_rises(market, train_rows))
        forecast = module.forecast_rows(test_inputs[:, visible]).argmax(axis=1)
        outcomes.append(build_direction_outcome(market, test_rows, forecast, details))
    return merge_outcomes(panel.tickers, outcomes)


@repeat_per_ticker
def run_cnn_lstm(config: RunConfig, panel: Panel) -> Outcome:
    window = config.data.window
    train_rows, test_rows = split_target_rows(panel, window)
    values = _standardise_features(panel, test_rows[0])
    # Flattening the last window's states here spares the network doing so for every bar.
    network = build_network(config, InputShape(values.shape[1], window, n_markets=1), states=1)
    head = _build_dense_layer(window * network.width, 1)
    module = PublishedModule(config, network, head, state_count=window)
    train_inputs = gather_scrambled_windows(values, train_rows, window)
    details = module.fit_rows(train_inputs, values[train_rows, 0])
    z_scores = module.forecast_rows(gather_scrambled_windows(values, test_rows, window))
    train_closes = panel["close"][: test_rows[0]]
    forecast = train_closes.mean() + train_closes.std() * z_scores
    return build_close_outcome(panel, test_rows, forecast, details)


class AccuracyDropStopping(Callback):
    """Stops when validation accuracy has fallen by MAX_ACCURACY_DROP since the last check."""

    def __init__(self, inputs: Floats, classes: Ints) -> None:
        self.inputs, self.classes, self.last_accuracy = inputs, classes, 0.0

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, PublishedModule)
        if (trainer.current_epoch + 1) % VALIDATION_INTERVAL == 0:
            accuracy = float(np.mean((module.forecast_rows(self.inputs) > 0) == self.classes))
            trainer.should_stop |= self.last_accuracy - accuracy >= MAX_ACCURACY_DROP
            self.last_accuracy = accuracy


@repeat_per_ticker
def run_pca_dnn(config: RunConfig, panel: Panel) -> Outcome:
    rows = np.arange(1, len(panel))
    train_rows, val_rows, test_rows = split_rows(
        rows, int(0.7 * len(panel)), int(0.85 * len(panel))
    )
    values = standardise_columns(clip_outliers(restore_features(panel)), train_rows - 1)
    inputs = PCA().fit(values[train_rows - 1]).transform(values)[:, None]
    network = build_network(config, InputShape(inputs.shape[2], window=1, n_markets=1))
    loss = functional.binary_cross_entropy_with_logits
    module = PublishedModule(config, network, nn.Linear(network.width, 1), loss)
    stopping = AccuracyDropStopping(inputs[val_rows - 1], label_rises(panel, val_rows))
    labels = label_rises(panel, train_rows).astype(float)
    details = module.fit_rows(inputs[train_rows - 1], labels, [stopping])
    forecast = module.forecast_rows(inputs[test_rows - 1]) > 0
    return build_direction_outcome(panel, test_rows, forecast, details)


@repeat_per_ticker
def run_random_walk(config: RunConfig, panel: Panel) -> Outcome:
    """ARIMA(0,1,0) with a drift in the price, which is the order that the study's search chose."""
    close = panel["close"]
    _, rows = split_rows(np.arange(len(panel)), int(0.9 * len(panel)))
    is_path = check_setting(ForecastMode, "model.forecasts", config.model["forecasts"]) == "path"
    origins = np.full_like(rows, rows[0] - 1) if is_path else rows - 1
    drift = (close[origins] - close[ARIMA_FIRST_ROW]) / (origins - ARIMA_FIRST_ROW)
    forecast = close[origins] + drift * (rows - origins)
    table = build_table(panel, rows, close[rows], forecast, close[origins])
    return Outcome(table, "last close before the test" if is_path else "last close")


def _standardise_features(panel: Panel, train_row_count: int) -> Floats:
    return standardise_columns(restore_features(panel), np.arange(train_row_count))


def _build_dense_layer(input_size: int, output_size: int) -> nn.Linear:
    layer = nn.Linear(input_size, output_size)
    nn.init.normal_(layer.weight, std=HEAD_WEIGHT_DEVIATION)
    return layer


_KEYS = (*NETWORK_KEYS, "data.window")
_ODE_KEYS = ("model.lags", "model.all_markets", "model.step_size", "model.adjoint")
METHODS = {
    "cnnpred2d": Method(run_classifiers, CLASSIFIER_FLAWS, (*_KEYS, "model.dropout")),
    "cnnpred3d": Method(run_classifiers, CLASSIFIER_FLAWS, (*_KEYS, "model.dropout")),
    "neural_ode": Method(run_classifiers, CLASSIFIER_FLAWS, (*_KEYS, *_ODE_KEYS)),
    "cnn_lstm": Method(run_cnn_lstm, WINDOW_FLAWS, (*_KEYS, "model.filters")),
    "pca_dnn": Method(
        run_pca_dnn,
        (CLIPPING_FLAW, WINDOW_FLAWS[0]),
        (*NETWORK_KEYS, "model.later_sizes", "model.dropout"),
    ),
    "arima": Method(
        run_random_walk,
        ("It models the level of the price, and has no validation days.",),
        ("model.forecasts",),
    ),
    **cnnpred_generative.METHODS,
}
