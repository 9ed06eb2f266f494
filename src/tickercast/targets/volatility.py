"""The log of the coming bars' mean high-low range."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.market.measures import (
    MONTH,
    QUARTER,
    RANGE_FLOOR,
    compute_bar_range,
    compute_log_mean_range,
)
from tickercast.market.panel import Panel
from tickercast.targets.base import TARGETS, Fitted, Labels, NumericTarget, broadcast_constant

HAR_BARS = (1, 5, MONTH, QUARTER)
TYPICAL_ERROR = 0.4  # of a log-range forecast; it only brings labels near unit size


@TARGETS.register("volatility")
class Volatility(NumericTarget):
    """ln(0.001 + mean of ln H/L over the next h bars), leaving out flat bars."""

    name = "volatility"
    loss_name = "squared error"
    baseline_names = ("last_value", "har")

    def labels(self, panel: Panel) -> Labels:
        actual = panel.lag(compute_log_mean_range(panel, self.horizon), -self.horizon)
        flat = np.isnan(actual) & (panel.lag(compute_bar_range(panel), -1) == 0)
        flat &= panel.count_remaining_bars() >= self.horizon
        centre = _compute_recent_levels(panel, (MONTH, QUARTER))[0]
        return Labels(
            actual,
            centre,
            broadcast_constant(TYPICAL_ERROR, len(panel)),
            {"flat bars": int(flat.sum())},
        )

    def fit_baselines(self, panel: Panel, labels: Labels, rows: Ints) -> Fitted:
        rows = rows[np.isfinite(labels.actual[rows])]
        weights = np.linalg.lstsq(
            _build_har_regressors(panel, rows), labels.actual[rows], rcond=None
        )[0]
        return {"har": weights.tolist()}

    def baselines(self, panel: Panel, rows: Ints, fitted: Fitted) -> dict[str, Floats]:
        last_value = _compute_recent_levels(panel, (self.horizon, *HAR_BARS[1:]))[0][rows]
        return {"last_value": last_value, "har": forecast_har(panel, rows, fitted)}

    def row_losses(self, table: pd.DataFrame, baseline: str | None = None) -> Floats:
        return (table["actual"].to_numpy() - self.forecasts(table, baseline)) ** 2


def forecast_har(panel: Panel, rows: Ints, fitted: Fitted) -> Floats:
    """Corsi's heterogeneous autoregression on the last day, week, month and quarter."""
    return _build_har_regressors(panel, rows) @ np.asarray(fitted["har"])


def _build_har_regressors(panel: Panel, rows: Ints) -> Floats:
    levels = [level[rows] for level in _compute_recent_levels(panel, HAR_BARS)]
    return np.column_stack([np.ones(len(rows)), *levels])


def _compute_recent_levels(panel: Panel, spans: tuple[int, ...]) -> list[Floats]:
    """The log mean range over each span. A span of flat bars takes the value of the next span."""
    levels = [broadcast_constant(np.log(RANGE_FLOOR), len(panel))]
    for bars in reversed(spans):
        level = compute_log_mean_range(panel, bars)
        levels.insert(0, np.where(np.isnan(level), levels[0], level))
    return levels[:-1]
