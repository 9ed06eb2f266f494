"""What trading and short positions cost. Costs shrink all positions alike, so change no weight."""

from functools import cached_property

import numpy as np

from tickercast.arrays import Floats
from tickercast.errors import TickercastError
from tickercast.market.exposures import get_extra_column
from tickercast.market.measures import (
    MONTH,
    compute_liquidity,
    compute_traded_value,
    compute_trailing_volatility,
)
from tickercast.market.panel import Panel
from tickercast.portfolio.accounting import Ledger
from tickercast.portfolio.config import BASIS_POINT, BacktestConfig
from tickercast.portfolio.limits import YEAR
from tickercast.portfolio.period import TradingPeriod

TICK_SIZES = (0.0001, 0.001, 0.01)
TICK_TOLERANCE = 0.01  # in ticks; vendors store prices as 32-bit floats
MIN_ROUND_FRACTION = 0.95
MAX_MEDIAN_SPREAD = 0.1


class CostModel:
    """Each method returns costs by date, as fractions of capital."""

    def __init__(self, period: TradingPeriod, config: BacktestConfig) -> None:
        self._period, self._config, bars = period, config, period.bars
        tick_size = infer_tick_sizes(bars) if config.tick_size == "auto" else config.tick_size
        self._min_rates = tick_size / bars["quoted_close"] / 2
        if config.spread:
            self._min_rates = np.fmax(self._min_rates, get_spreads(bars, config.spread) / 2)

    def compute_total(self, ledger: Ledger) -> Floats:
        return sum(self.compute_components(ledger).values(), np.zeros(len(ledger.growth)))

    def compute_components(self, ledger: Ledger) -> dict[str, Floats]:
        config = self._config
        return {
            "trading": self.compute_trading(ledger, config.cost_bps, config.sell_bps),
            "borrowing": self.compute_borrowing(ledger),
            "impact": self.compute_impact(ledger, config.capital or 0),
        }

    def compute_trading(self, ledger: Ledger, buy_bps: float, sell_bps: float) -> Floats:
        rates = np.where(ledger.trades > 0, buy_bps, sell_bps) * BASIS_POINT
        return self._charge_trades(ledger, np.fmax(rates, self._min_rates[ledger.trade_bars]))

    def compute_borrowing(self, ledger: Ledger) -> Floats:
        """On the shorts of each close, for the calendar time until the next."""
        years = np.diff(self._period.bars.calendar) / YEAR
        rate = self._config.borrow_bps * BASIS_POINT
        return np.append(0, ledger.short_exposure[:-1] * years * rate)

    def compute_impact(self, ledger: Ledger, capital: float) -> Floats:
        """The square-root law: volatility times the root of the trade's share of traded value."""
        if not capital:
            return np.zeros(len(ledger.growth))
        rates = self._impact_scales[ledger.trade_bars] * np.sqrt(capital * np.abs(ledger.trades))
        return self._charge_trades(ledger, self._config.impact * rates)

    @property
    def has_volumes(self) -> bool:
        return bool(self._impact_scales.any())

    @cached_property
    def _impact_scales(self) -> Floats:
        """By bar, from the bars before it; 0 without volumes."""
        panel, rows = self._period.panel, self._period.rows
        if panel.bar_length == np.timedelta64(1, "D"):
            traded_value = compute_liquidity(panel)
        else:
            traded_value = panel.compute_trailing_median(compute_traded_value(panel), MONTH)
        rows = rows - (panel.position[rows] > 0)
        traded_value = np.where(traded_value[rows] > 0, traded_value[rows], np.nan)
        return np.nan_to_num(compute_trailing_volatility(panel)[rows] / np.sqrt(traded_value))

    def _charge_trades(self, ledger: Ledger, rates: Floats) -> Floats:
        date_ids = self._period.bars.date_ids[ledger.trade_bars]
        return np.bincount(date_ids, rates * np.abs(ledger.trades), len(ledger.growth)) * 1.0


def infer_tick_sizes(bars: Panel) -> Floats:
    """By bar, the largest of TICK_SIZES of which nearly all its ticker's closes are multiples."""
    bar_counts, tick_sizes = np.bincount(bars.ticker_ids), np.zeros(len(bars.tickers))
    for tick_size in TICK_SIZES:
        ticks = bars["quoted_close"] / tick_size
        round_counts = np.bincount(bars.ticker_ids, np.abs(ticks - ticks.round()) < TICK_TOLERANCE)
        is_round = (round_counts >= MIN_ROUND_FRACTION * bar_counts) & (bar_counts >= MONTH)
        tick_sizes[is_round] = tick_size
    return tick_sizes[bars.ticker_ids]


def get_spreads(panel: Panel, column: str) -> Floats:
    spreads = get_extra_column(panel, "backtest.spread", column)
    stated = spreads[~np.isnan(spreads)]
    if len(stated) and not 0 <= (median := np.median(stated)) <= MAX_MEDIAN_SPREAD:
        raise TickercastError(
            f"backtest.spread={column} has a median of {median:g}. It must hold the ask less the "
            "bid as a fraction of the price, such as 0.0005 for 5 basis points."
        )
    return spreads
