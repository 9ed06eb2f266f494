"""Seasonal ARIMA with regressors, fitted by statsmodels' exact likelihood."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
lazy from statsmodels.tsa.statespace.sarimax import SARIMAX

from tickercast.arrays import Floats
from tickercast.classical import arma
from tickercast.classical.base import CLASSICAL
from tickercast.classical.integrated import IntegratedModel
from tickercast.classical.orders import Order, OrderSetting, parse_order_range
from tickercast.classical.per_ticker import Parameters
from tickercast.datamodules.examples import Inputs
from tickercast.errors import TickercastError, make_unknown_error


@CLASSICAL.register("sarimax")
@dataclass
class Sarimax(IntegratedModel):
    season: Annotated[int, Field(ge=2, le=1000)]
    seasonal_p: OrderSetting
    seasonal_q: OrderSetting
    regressors: list[str] | Literal["all"]
    lags: Annotated[int, Field(ge=1, le=100)]

    name = "sarimax"
    pooled_bars = 10_000
    tickers_per_process = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        seasonal = [parse_order_range(k, getattr(self, k)) for k in ("seasonal_p", "seasonal_q")]
        for key, nonseasonal, seasonal_range in zip("pq", self.ranges, seasonal, strict=True):
            if seasonal_range[-1] and nonseasonal[-1] >= self.season:
                raise TickercastError(
                    f"model.{key} reaches lag {self.season}, which model.seasonal_{key} covers. "
                    f"Keep model.{key} below model.season."
                )
        self.ranges += seasonal
        if self.regressors and (self.target.horizon > 1 or self.forecasts == "path"):
            raise TickercastError(
                "model=sarimax has regressor values for the next bar only. Use target.horizon=1 "
                "with model.forecasts=rolling, or model.regressors=[] for any horizon."
            )

    def get_regressors(self, inputs: Inputs, bars: slice) -> Floats:
        names = inputs.names if self.regressors == "all" else self.regressors
        if unknown_names := set(names) - set(inputs.names):
            raise make_unknown_error(
                "feature in model.regressors", min(unknown_names), inputs.names
            )
        values = inputs.values[bars][:, [inputs.names.index(name) for name in names]]
        lag_rows = np.maximum(np.arange(len(values))[:, None] - np.arange(self.lags), 0)
        return values[lag_rows].reshape(len(values), -1).astype(np.float64)

    def compute_memory(self, parameters: Parameters) -> int:
        return super().compute_memory(parameters) + self.lags

    def estimate_order(self, series: Floats, regressors: Floats, order: Order) -> Parameters:
        p, q, seasonal_p, seasonal_q = order
        effects = np.zeros(regressors.shape[1])
        mean_only = {"ar": arma.ONE, "ma": arma.ONE, "effects": effects, "deviance": np.inf}
        if not series.std():
            return mean_only
        # The optimiser needs full rank, and features can be collinear or constant.
        scaled = regressors / np.sqrt(len(series))
        columns, singular_values, rotation = np.linalg.svd(scaled, full_matrices=False)
        keep_mask = singular_values > 1e-5 * singular_values.max(initial=0)
        # statsmodels warns of starting values and flat optima for each ticker, and its constructor
        # makes a deprecated NumPy call.
        with warnings.catch_warnings(action="ignore"):
            model = SARIMAX(
                series,
                columns[:, keep_mask] * np.sqrt(len(series)) if keep_mask.any() else None,
                order=(p, 0, q),
                seasonal_order=(seasonal_p, 0, seasonal_q, self.season * any(order[2:])),
                concentrate_scale=any(order)
                or keep_mask.any(),  # one parameter must be left to fit
            )
            try:
                result = model.fit(disp=False, cov_type="none", low_memory=True)
            except np.linalg.LinAlgError:
                return mean_only
        return {
            "ar": self._multiply_polynomials(result.polynomial_ar, result.polynomial_seasonal_ar),
            "ma": self._multiply_polynomials(result.polynomial_ma, result.polynomial_seasonal_ma),
            "effects": (result.params[: keep_mask.sum()] / singular_values[keep_mask])
            @ rotation[keep_mask],
            "deviance": -2 * result.llf,
        }

    def _multiply_polynomials(self, nonseasonal: Floats, seasonal: Floats) -> Floats:
        """Multiply the two polynomials, each damped at its own lag: one bar, and one season."""
        cycles = np.zeros(len(seasonal))
        cycles[:: self.season] = arma.damp_roots(seasonal[:: self.season])
        return np.convolve(arma.damp_roots(nonseasonal), cycles)
