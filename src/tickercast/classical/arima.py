"""ARIMA on log prices, fitted with NumPy and SciPy alone."""

from dataclasses import dataclass
from typing import Literal

from tickercast.arrays import Floats
from tickercast.classical import arma
from tickercast.classical.base import CLASSICAL
from tickercast.classical.integrated import IntegratedModel, compute_deviance
from tickercast.classical.orders import Order
from tickercast.classical.per_ticker import Parameters


@CLASSICAL.register("arima")
@dataclass
class Arima(IntegratedModel):
    method: Literal["least_squares", "two_stage"]

    name = "arima"
    reads_features = False
    pooled_bars = 20_000
    tickers_per_process = 250

    def estimate_order(self, series: Floats, regressors: Floats, order: Order) -> Parameters:
        solve = arma.fit_two_stage if self.method == "two_stage" else arma.fit_least_squares
        ar, ma = solve(series, *order)
        return {
            "ar": ar,
            "ma": ma,
            "effects": [],
            "deviance": compute_deviance(arma.compute_residuals(ar, ma, series)),
        }
