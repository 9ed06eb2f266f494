"""Returns split at the open: what happens overnight behaves unlike what happens in the day."""

from dataclasses import dataclass

import numpy as np

from tickercast.arrays import Floats
from tickercast.features.base import FEATURES, Columns, Feature, Lags
from tickercast.features.basic import MAX_MOVE
from tickercast.market import measures
from tickercast.market.panel import Panel


@FEATURES.register("sessions")
@dataclass
class Sessions(Feature):
    """Overnight and open-to-close moves over `periods`, in trailing volatilities."""

    periods: Lags = (1, 5, 22, 250)

    @property
    def history(self) -> int:
        return max(self.periods) + measures.HISTORY

    def columns(self, panel: Panel) -> Columns:
        for name, moves in zip(("overnight", "daytime"), compute_session_moves(panel), strict=True):
            for bars in self.periods:
                yield f"{name}_{bars}", panel.compute_trailing_mean(moves, bars) * np.sqrt(bars)


def compute_session_moves(panel: Panel) -> list[Floats]:
    """From the last close to the open, and from the open to the close."""
    ratios = (panel["open"] / panel.lag(panel["close"]), panel["close"] / panel["open"])
    volatility = measures.compute_trailing_volatility(panel)
    return [np.clip(np.log(ratio) / volatility, -MAX_MOVE, MAX_MOVE) for ratio in ratios]
