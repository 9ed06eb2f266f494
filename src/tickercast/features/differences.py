"""Log differencing, which turns levels into changes, and its inverse."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from tickercast.arrays import Floats
from tickercast.errors import make_unknown_error
from tickercast.features.bars import adjust_volume
from tickercast.features.base import FEATURES, Columns, Feature
from tickercast.market.panel import PRICES, Panel


@FEATURES.register("log_differences")
@dataclass
class LogDifferences(Feature):
    """Log differences of prices, volume or extra columns, optionally seasonal."""

    of: tuple[str, ...] = (*PRICES, "volume")
    season: Annotated[int, Field(ge=0, le=10_000)] = 0

    @property
    def history(self) -> int:
        return self.season + 2

    def columns(self, panel: Panel) -> Columns:
        choices = (*PRICES, "volume", *panel.extras)
        for name in self.of:
            if name not in choices:
                raise make_unknown_error("column to difference", name, choices)
            levels = adjust_volume(panel) if name == "volume" else panel[name]
            yield f"log_difference_{name}", apply_log_difference(panel, levels, self.season)


def apply_log_difference(panel: Panel, levels: Floats, season: int = 0) -> Floats:
    """z[t] = r[t] - r[t - season], where r[t] = ln y[t]/y[t-1]. With no season, z is r.

    A step to or from a level that is not positive, such as a day without volume, has r = 0.
    """
    return _compute_log_ratios(panel, levels) - _lag_log_ratios(panel, levels, season)


def undo_log_difference(
    panel: Panel, levels: Floats, differences: Floats, season: int = 0
) -> Floats:
    """The level y[t] that each z[t] implies. Of `levels`, only rows before t are used."""
    return panel.lag(levels) * np.exp(differences + _lag_log_ratios(panel, levels, season))


def _compute_log_ratios(panel: Panel, levels: Floats) -> Floats:
    previous = panel.lag(levels)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.minimum(levels, previous) <= 0, 0.0, np.log(levels / previous))


def _lag_log_ratios(panel: Panel, levels: Floats, season: int) -> Floats | float:
    return panel.lag(_compute_log_ratios(panel, levels), season) if season else 0.0
