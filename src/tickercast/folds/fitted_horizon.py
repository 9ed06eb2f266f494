"""What a fold learnt for one horizon besides the model, and the columns that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tickercast.arrays import Floats, Ints
from tickercast.folds.calibration import (
    Calibration,
    CalibrationMode,
    Outcomes,
    compute_conformal_shifts,
)
from tickercast.folds.dataset import ForecastDataset
from tickercast.model import Forecast
from tickercast.targets.annualising import make_volatility_columns
from tickercast.targets.base import ClassTarget, Target
from tickercast.targets.columns import Columns, make_forecast_columns, make_quantile_columns
from tickercast.targets.quantiles import Distribution

INTERVAL_LEVELS = (0.05, 0.95)
PERCENTILES = np.arange(1, 100) / 100
RISE = "probability_of_rise"
BOUNDED_COLUMNS = ("forecast", "lower", "upper")


@dataclass
class FittedHorizon:
    """All but `calibration` are keys of fold.json."""

    baselines: dict[str, Any]
    interval: list[float] | None = None  # on validation rows, in spreads from the forecast
    error_percentiles: list[float] | None = None  # of validation errors, in spreads
    decision_threshold: float | None = None  # on p_1; without one, the likeliest class is named
    conversion: dict[str, float] | None = None  # from a log range to annualised volatility
    calibration: Calibration | None = None  # older runs have only `interval`

    def fit_bounds(
        self, dataset: ForecastDataset, rows: Ints, forecast: Forecast, mode: CalibrationMode
    ) -> None:
        """From the `forecast` of the labelled validation `rows`, in the target's units."""
        assert forecast.spread is not None
        errors = (dataset.labels.actual[rows] - forecast.values) / forecast.spread
        self.error_percentiles = np.quantile(errors, PERCENTILES).tolist()
        self.interval = compute_conformal_shifts(
            np.column_stack([errors, errors]), np.array(INTERVAL_LEVELS)
        ).tolist()
        holdout = measure_outcomes(dataset, rows, forecast)
        target, levels = dataset.target, _get_levels(dataset.target)
        is_own = np.isin(levels, target.quantiles) & (forecast.quantiles is not None)
        self.calibration = Calibration.start(levels, is_own, holdout, target.horizon, mode)

    def make_columns(self, dataset: ForecastDataset, rows: Ints, forecast: Forecast) -> Columns:
        """The model's columns of the forecasts table, from its `forecast` in the target's units."""
        panel, target, values = dataset.panel, dataset.target, forecast.values
        columns = make_forecast_columns(target, values)
        if self.decision_threshold is not None:
            columns["forecast"] = (values[:, 1] > self.decision_threshold).astype(np.int64)
        if isinstance(target, ClassTarget) and 0 in target.edges:
            columns[RISE] = values[:, target.edges.index(0) + 1 :].sum(axis=1)
        if (spread := forecast.spread) is None:
            return columns
        if self.calibration:
            columns |= _make_bound_columns(self.calibration, dataset, rows, forecast)
        elif self.interval:
            columns["lower"], columns["upper"] = (values + end * spread for end in self.interval)
        bounded = {name: columns[name] for name in BOUNDED_COLUMNS}
        if target.is_log_price_change and target.entry == "close":  # a later price is not known
            close = panel["close"][rows]
            columns |= {f"{name}_price": close * np.exp(x) for name, x in bounded.items()}
        if target.is_log_price_change and self.error_percentiles:
            columns[RISE] = compute_rise_probability(values, spread, self.error_percentiles)
        if self.conversion:
            columns |= make_volatility_columns(bounded, panel, rows, self.conversion)
        return columns


def measure_outcomes(dataset: ForecastDataset, rows: Ints, forecast: Forecast) -> Outcomes:
    """Of the labelled `rows`, from their `forecast` in the target's units."""
    assert forecast.spread is not None
    errors = dataset.labels.actual[rows, None] - _get_bounds(dataset.target, forecast)
    return Outcomes(dataset.label_dates[rows], errors / forecast.spread[:, None])


def compute_rise_probability(
    forecast: Floats, spread: Floats, error_percentiles: list[float]
) -> Floats:
    """The fraction of validation errors with which the change would be above zero: 1% to 99%."""
    return 1 - np.interp(-forecast / spread, error_percentiles, PERCENTILES)


def _get_levels(target: Target) -> Floats:
    """The interval is calibrated together with the quantiles, so that none of them cross."""
    return np.union1d(target.quantiles, INTERVAL_LEVELS)


def _get_bounds(target: Target, forecast: Forecast) -> Floats:
    """Before calibration [n, K]: the model's own quantiles, and at other levels its mean."""
    levels = _get_levels(target)
    bounds = np.tile(forecast.values.astype(np.float64), (len(levels), 1)).T  # column-major
    if forecast.quantiles is not None:
        bounds[:, np.searchsorted(levels, target.quantiles)] = forecast.quantiles
    return bounds


def _make_bound_columns(
    calibration: Calibration, dataset: ForecastDataset, rows: Ints, forecast: Forecast
) -> Columns:
    assert forecast.spread is not None
    target, levels = dataset.target, calibration.levels
    quantiles, shortfalls = calibration.apply(
        _get_bounds(target, forecast), forecast.spread, dataset.panel.dates[rows]
    )
    lower, upper = quantiles.T[np.searchsorted(levels, INTERVAL_LEVELS)]
    indices = np.searchsorted(levels, target.quantiles)
    distribution = Distribution(forecast.values, quantiles[:, indices], shortfalls[:, indices])
    return {"lower": lower, "upper": upper} | make_quantile_columns(target, distribution)
