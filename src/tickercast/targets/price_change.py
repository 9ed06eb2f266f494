"""The log change of the price from `target.entry` on, or from there to a later open."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.errors import TickercastError
from tickercast.market.entry import compute_entry_log_returns
from tickercast.market.measures import compute_trailing_volatility
from tickercast.market.panel import Panel
from tickercast.targets.base import (
    TARGETS,
    Fitted,
    Labels,
    NumericTarget,
    PriceChangeTarget,
    broadcast_constant,
)

HUBER_DELTA = 1.345  # in trailing volatilities; 95% efficient on normal errors


@TARGETS.register("return")
class Return(PriceChangeTarget, NumericTarget):
    """ln C[t+h]/C[t], if the entry is the close."""

    name = "return"
    loss_name = "Huber loss"
    baseline_names = ("no_change", "train_mean", "train_median")
    is_log_price_change = True

    def labels(self, panel: Panel) -> Labels:
        return Labels(self.change(panel), broadcast_constant(0, len(panel)), self.scale(panel))

    def scale(self, panel: Panel) -> Floats:
        volatility = compute_trailing_volatility(panel)
        return volatility if self.horizon == 1 else volatility * np.sqrt(self.horizon)

    def change(self, panel: Panel) -> Floats:
        return self.compute_label_returns(panel)

    def fit_baselines(self, panel: Panel, labels: Labels, rows: Ints) -> Fitted:
        changes = labels.actual[rows]
        return {"train_mean": float(changes.mean()), "train_median": float(np.median(changes))}

    def baselines(self, panel: Panel, rows: Ints, fitted: Fitted) -> dict[str, Floats]:
        values = {"no_change": 0.0, **fitted}
        return {name: broadcast_constant(values[name], len(rows)) for name in self.baseline_names}

    def row_losses(self, table: pd.DataFrame, baseline: str | None = None) -> Floats:
        error = np.abs(table["actual"].to_numpy() - self.forecasts(table, baseline))
        error /= table["scale"].to_numpy()
        quadratic_part = np.minimum(error, HUBER_DELTA)
        return quadratic_part * (error - quadratic_part / 2)


@TARGETS.register("open")
class Open(Return):
    """ln O[t+h]/C[t], if the entry is the close."""

    name = "open"

    def change(self, panel: Panel) -> Floats:
        if np.isnan(panel["open"]).all():
            raise TickercastError("target=open needs an open column. Use target=return.")
        return compute_entry_log_returns(panel, self.entry, self.horizon, panel["open"])
