"""Properties of a stock that a signal may merely restate. Each is known at its row's close."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.market.exposures import compute_market_beta
from tickercast.market.measures import (
    MONTH,
    YEAR,
    compute_liquidity,
    compute_trailing_volatility,
)
from tickercast.market.panel import Panel
from tickercast.market.sectors import SECTOR_HEADER

REVERSAL_BARS = 5


def compute_styles(panel: Panel, rows: Ints) -> dict[str, Floats]:
    """Each style's values for `rows`, of which only the order matters; NaN where unknown."""
    close, history = panel["close"], panel.position[rows]

    def get_earlier_close(bar_count: int) -> Floats:
        return close[rows - np.minimum(history, bar_count)]

    momentum = get_earlier_close(MONTH) / get_earlier_close(YEAR)
    return {
        "beta": compute_market_beta(panel)[rows],
        "volatility": compute_trailing_volatility(panel)[rows],
        "size": compute_liquidity(panel)[rows],
        "momentum": np.where(history > MONTH, momentum, np.nan),
        "reversal": get_earlier_close(REVERSAL_BARS) / close[rows],
    }


def find_sectors(panel: Panel, rows: Ints, column: str | None) -> pd.Categorical | None:
    """The codes of `rows` in `column`, or else in the first integer column named like a sector."""
    for name in [column] if column in panel.extras else filter(SECTOR_HEADER.search, panel.extras):
        codes = panel[str(name)][rows]
        if np.isfinite(codes).any() and not (codes % 1 > 0).any():
            return pd.Categorical(codes).rename_categories(lambda code: f"{code:.0f}")
    return None
