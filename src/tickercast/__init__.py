"""Train stock-forecasting models, and find out whether they beat the naive forecast."""

from tickercast.errors import TickercastError
lazy from tickercast.api import (
    evaluate,
    evaluate_forecasts,
    lightning_modules,
    load_run,
    plot,
    predict,
    reproduce_study,
    sample,
    train,
)
lazy from tickercast.market.reading import read_prices
lazy from tickercast.pipeline.results import Results

__all__ = [
    "Results",
    "TickercastError",
    "evaluate",
    "evaluate_forecasts",
    "lightning_modules",
    "load_run",
    "plot",
    "predict",
    "read_prices",
    "reproduce_study",
    "sample",
    "train",
]
