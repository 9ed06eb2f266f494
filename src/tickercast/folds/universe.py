"""The tickers and date ranges of a run, and how other data compares with them."""

import numpy as np
import pandas as pd

from tickercast.arrays import Mask
from tickercast.errors import TickercastError, format_list
from tickercast.market.panel import Panel

type Universe = dict[str, list[str]]
MIN_FRACTION = 0.9  # of a cross-section; tickers are delisted occasionally


def describe_universe(panel: Panel) -> Universe:
    """Each ticker's first date, the first since its last gap, and its last."""
    last = panel.last_rows
    rows = np.stack([np.append(0, last[:-1] + 1), last - panel.position[last], last], axis=1)
    dates = np.datetime_as_string(panel.dates[rows], unit="s")
    return dict(zip(panel.tickers, dates.tolist(), strict=True))


def has_whole_history(panel: Panel, universe: Universe) -> Mask:
    """For each row, whether its segment starts where it did in training, so is not truncated."""
    stored_dates = np.array(
        [universe.get(ticker, ["NaT"] * 3) for ticker in panel.tickers], "datetime64[s]"
    )
    ticker_ids, start_dates = panel.ticker_ids[panel.starts], panel.dates[panel.starts]
    after_gap = np.append(False, np.diff(ticker_ids) == 0)
    is_complete = after_gap | (start_dates[:, None] == stored_dates[ticker_ids, :2]).any(axis=1)
    return is_complete[panel.segment_ids]


def restrict_to_universe(panel: Panel, universe: Universe) -> Panel:
    """The panel with the run's cross-section: other tickers leave it, and few may be missing."""
    date_ranges = pd.DataFrame(universe).T.apply(pd.to_datetime)
    date = min(pd.Timestamp(panel.calendar[-1]), date_ranges[2].max())
    expected = set(date_ranges.index[(date_ranges[0] <= date) & (date <= date_ranges[2])])
    current = panel.dates[panel.last_rows] == panel.calendar[-1]
    missing = expected - {ticker for ticker, now in zip(panel.tickers, current, strict=True) if now}
    if len(missing) > (1 - MIN_FRACTION) * len(expected):
        raise TickercastError(
            f"This run compares tickers with each other, and {len(missing):,} of its "
            f"{len(expected):,} have no bar on the data's last date: "
            f"{format_list(sorted(missing))}. Give data for the run's whole universe, or retrain."
        )
    is_in_universe = np.array([ticker in universe for ticker in panel.tickers])
    return panel.assign(member=panel["member"] & is_in_universe[panel.ticker_ids])
