"""The forecasts table in a form whose rows are quick to select and to find in the panel."""

import pandas as pd

from tickercast.market.panel import Panel
from tickercast.scoring.direction import PANEL_ROW, find_panel_rows

UNSCORED_COLUMNS = ("forecast_price", "lower_price", "upper_price", "probability_of_rise")


def compact_forecasts(table: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """`table` without UNSCORED_COLUMNS, with categorical text and with PANEL_ROW.

    The result may be scored against `panel` only.
    """
    table = table.drop(columns=list(UNSCORED_COLUMNS), errors="ignore")
    table = table.astype({"ticker": "category", "split": "category"})
    return table.assign(**{PANEL_ROW: find_panel_rows(table, panel)})
