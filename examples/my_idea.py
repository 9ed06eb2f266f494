"""A network, a feature and a target of one's own. docs/extending.md walks through them."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt
from torch import Tensor, nn

from tickercast.arrays import Floats
from tickercast.features.base import FEATURES, Columns, Feature, Period
from tickercast.market.panel import Panel
from tickercast.networks.base import NETWORKS, InputShape, Network
from tickercast.targets.base import TARGETS
from tickercast.targets.price_change import Return


@NETWORKS.register("gated")
class Gated(Network):
    """One gated linear unit over the last few bars."""

    def __init__(self, shape: InputShape, hidden_size: PositiveInt, lags: PositiveInt) -> None:
        super().__init__(shape, width=hidden_size)
        self.reach = min(lags, shape.window)
        self.layers = nn.Sequential(
            nn.Linear(self.reach * shape.n_features, 2 * hidden_size), nn.GLU()
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.flatten(1)).unsqueeze(1)  # [B, T, F] -> [B, 1, H]


@FEATURES.register("below_peak")
@dataclass
class BelowPeak(Feature):
    """How far the close lies below the highest close of the last `period` bars."""

    period: Period = 20

    @property
    def history(self) -> int:
        return self.period

    def columns(self, panel: Panel) -> Columns:
        peak = panel.rolling(panel["close"], self.period).max().to_numpy()
        yield f"below_peak_{self.period}", np.log(panel["close"] / peak)


@TARGETS.register("open_to_close")
class OpenToClose(Return):
    """ln C[t+h]/O[t+1]: what buying at the next open earns. Loss and baselines are inherited."""

    name = "open_to_close"
    is_log_price_change = False  # it does not start from today's close, so it gives no price

    def change(self, panel: Panel) -> Floats:
        return np.log(panel.lag(panel["close"], -self.horizon) / panel.lag(panel["open"], -1))
