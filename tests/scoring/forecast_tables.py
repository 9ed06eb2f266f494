"""Forecasts tables for tests, made without a model."""

import numpy as np
import pandas as pd

from tickercast.market.measures import compute_liquidity
from tickercast.targets.base import ClassTarget


def make_table(panel, target, forecast=None, train=0.3, val=0.2):
    """`forecast` covers all panel rows; by default the model repeats the last baseline."""
    labels = target.labels(panel)
    usable = np.isfinite(labels.standardised())
    elapsed = panel.date_ids / len(panel.calendar)
    fitted = target.fit_baselines(panel, labels, np.flatnonzero(usable & (elapsed < train)))
    rows = np.flatnonzero(usable & (elapsed >= train))
    table = pd.DataFrame(
        {
            "ticker": panel.frame["ticker"].array[rows],
            "date": panel.dates[rows],
            "target_date": panel.dates[rows + target.label_bars],
            "fold": 0,
            "split": np.where(elapsed[rows] < train + val, "val", "test"),
            "actual": labels.actual[rows],
            "close": panel["close"][rows],
            "scale": labels.scale[rows],
            "liquidity": compute_liquidity(panel)[rows],
        }
    )
    forecasts = target.baselines(panel, rows, fitted)
    forecasts[None] = forecasts[target.baseline_names[-1]] if forecast is None else forecast[rows]
    for name, values in forecasts.items():
        table[target.columns(name)] = values.reshape(len(rows), -1)
        if isinstance(target, ClassTarget):
            table[f"baseline_{name}" if name else "forecast"] = values.argmax(axis=1)
    if not isinstance(target, ClassTarget):
        table["lower"] = table["forecast"] - 1.645 * table["scale"]
        table["upper"] = table["forecast"] + 1.645 * table["scale"]
    return table
