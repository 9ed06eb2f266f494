"""The bars that a strategy trades, and its signals on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tickercast.arrays import Floats, Ints, Mask
from tickercast.market.exposures import standardise_by_date
from tickercast.market.measures import compute_liquidity
from tickercast.market.panel import Panel


@dataclass(frozen=True, eq=False)
class TradingPeriod:
    panel: Panel  # with the history that trailing measures need
    rows: Ints  # of `panel`: the period's bars of the tickers that are ever tradable in it
    signals: Floats  # for each of `rows`; NaN where no position may be opened

    @classmethod
    def from_signals(
        cls, panel: Panel, period: Mask, signals: Floats, min_liquidity: float
    ) -> TradingPeriod:
        """`period` and `signals` cover all rows of `panel`."""
        tradable = period & panel["member"] & ~np.isnan(signals)
        tradable[tradable] = select_tradable_rows(
            compute_liquidity(panel)[tradable], panel.date_ids[tradable], min_liquidity
        )
        # Tickers that are never traded must not add their dates to the calendar.
        is_traded = np.bincount(panel.ticker_ids[tradable], minlength=len(panel.tickers)) > 0
        rows = np.flatnonzero(period & is_traded[panel.ticker_ids])
        return cls(panel, rows, np.where(tradable[rows], signals[rows], np.nan))

    @cached_property
    def bars(self) -> Panel:
        return self.panel.take(self.rows)

    @cached_property
    def z_scores(self) -> Floats:
        """Of `signals`, on each date."""
        return standardise_by_date(self.signals, self.bars.date_ids)

    @cached_property
    def is_tradable(self) -> Mask:
        return ~np.isnan(self.signals)


def select_tradable_rows(liquidity: Floats, date_ids: Ints, min_liquidity: float) -> Mask:
    """Rows that are liquid or of unknown liquidity, and every row before the first such date."""
    liquid = ~(liquidity < min_liquidity)
    return liquid | (date_ids < date_ids[liquid].min()) if liquid.any() else ~liquid
