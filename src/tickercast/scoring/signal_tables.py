"""The `signal` section of metrics.json: decay, quantile returns, persistence and exposures.

Every figure is the mean over dates of a statistic of that date's tickers. docs/signals.md defines
them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.market.entry import find_suspended_bars
from tickercast.market.panel import Panel
from tickercast.market.ranks import EMPTY, gather_cells, iterate_blocks, rank_rows
from tickercast.scoring.cross_sections import (
    TOLERANCE,
    average_rows,
    centre_rows,
    correlate_ranks,
    correlate_rows,
    regress_rows,
)
from tickercast.scoring.direction import (
    MIN_RANKED_TICKERS,
    PANEL_ROW,
    compute_signal,
    find_panel_rows,
    has_direction,
)
from tickercast.scoring.scores import ScoringConfig
from tickercast.scoring.significance import run_mean_test
from tickercast.scoring.styles import compute_styles, find_sectors
from tickercast.scoring.suspect_prices import correct_prices
from tickercast.scoring.tradability import select_trade_prices
from tickercast.targets.base import Target

DELAYS, HORIZONS, LAGS = (0, 1, 2, 5, 10, 20), (1, 5, 10, 20), (1, 5, 10, 20)
QUANTILE_COUNT = 5
MIN_REGRESSION_TICKERS = 20
MAX_LISTED_SECTORS = 100

# The path of a figure in the tables, the bars by which its dates overlap, and its value by date.
type DailySeries = Iterator[tuple[tuple[str | int, ...], int, Floats]]


def compute_signal_tables(
    table: pd.DataFrame,
    target: Target,
    panel: Panel,
    scoring: ScoringConfig,
    sector_column: str | None = None,
) -> dict[str, Any] | None:
    """For the headline test rows of a forecasts table. None if they have no cross-section."""
    if not has_direction(target):
        return None
    rows, signals = _select_signals(table, target, panel, scoring)
    if not len(rows):
        return None
    sectors = find_sectors(panel, rows, sector_column or getattr(target, "sectors", None))
    return _SignalAnalysis(panel, rows, signals, target, sectors).summarise_series()


def _select_signals(
    table: pd.DataFrame, target: Target, panel: Panel, scoring: ScoringConfig
) -> tuple[Ints, Floats]:
    """The ascending panel rows on dates with enough tickers, and their signals."""
    is_selected = scoring.select_headline(table, table["split"] == "test")
    test = table.filter(["ticker", "date", PANEL_ROW, *target.columns()])[is_selected]
    rows = find_panel_rows(test, panel)
    date_ids, order = panel.date_ids[rows], np.argsort(rows, kind="stable")
    order = order[(np.bincount(date_ids)[date_ids] >= MIN_RANKED_TICKERS)[order]]
    return rows[order], compute_signal(test, target)[order]


class _SignalAnalysis:
    """Arrays over the analysed rows. Each block of dates gathers its grids from them."""

    def __init__(
        self,
        panel: Panel,
        rows: Ints,
        signals: Floats,
        target: Target,
        sectors: pd.Categorical | None,
    ) -> None:
        self.panel, self.rows, self.signals, self.horizon = panel, rows, signals, target.horizon
        self.date_ids = pd.factorize(panel.date_ids[rows], sort=True)[0].astype(np.int32)
        self.entry = "next_close" if target.entry == "next_close" else "tradable"
        self.closes = correct_prices(panel).close
        self.trade_prices = select_trade_prices(panel, target.entry)
        self.sectors = sectors
        # Filled block by block. A lag reads only earlier dates.
        self.ranks, self.quantiles = np.empty((2, len(rows)), np.float32)
        self.earlier_indices = {lag: self._find_earlier_indices(lag) for lag in LAGS}

    def summarise_series(self) -> dict[str, Any]:
        series = defaultdict(list)
        for indices in iterate_blocks(self.date_ids):
            for path, overlap, values in self._compute_block(indices):
                series[path, overlap].append(values)
        tables: dict[str, Any] = {
            "rows": len(self.rows),
            "dates": int(self.date_ids.max()) + 1,
            "entry": self.entry,
        }
        for ((*sections, name), overlap), blocks in series.items():
            values = np.concatenate(blocks)
            if len(values := values[~np.isnan(values)]):
                section, test = tables, run_mean_test(values, overlap)
                for key in sections:
                    section = section.setdefault(str(key), {})
                bounds = {"lower": test.mean - test.margin, "upper": test.mean + test.margin}
                section[str(name)] = {"mean": test.mean, **bounds}
        return tables

    def _compute_block(self, indices: Ints) -> DailySeries:
        signals = gather_cells(self.signals, indices)
        ranks = rank_rows(signals)
        quantiles = assign_quantiles(ranks)
        is_filled = indices != EMPTY
        self.ranks[indices[is_filled]] = ranks[is_filled]
        self.quantiles[indices[is_filled]] = quantiles[is_filled]
        signals -= np.nanmax(
            signals, axis=1, keepdims=True
        )  # removes any offset; a constant becomes 0
        rows, panel = self.rows[indices], self.panel
        remaining_bars = np.where(is_filled, panel.stops[panel.segment_ids[rows]] - 1 - rows, -1)

        def compute_returns(prices: Floats, start: int, bar_count: int) -> Floats:
            first, last = (prices.take(rows + n, mode="clip") for n in (start, start + bar_count))
            is_suspended = find_suspended_bars(panel).take(rows + start, mode="clip")
            return np.where(
                (remaining_bars >= start + bar_count) & ~is_suspended, last / first - 1, np.nan
            )

        for delay in DELAYS:
            returns = compute_returns(self.closes, delay, 1)
            yield from _compute_ics(("by_delay", delay), 1, signals, ranks, returns)
        for horizon in sorted({*HORIZONS, self.horizon}):
            returns = compute_returns(self.trade_prices, 1, horizon)
            yield from _compute_ics(("by_horizon", horizon), horizon, signals, ranks, returns)
            yield from _compute_quantile_returns(horizon, quantiles, returns)
            if horizon == self.horizon:
                yield from self._compute_exposures(indices, signals, ranks, returns)
        yield from self._compute_persistence(indices, ranks, quantiles)

    def _find_earlier_indices(self, lag: int) -> Ints:
        """For each row, the one of its ticker `lag` forecast dates earlier, or EMPTY."""
        stride = np.int64(self.date_ids.max() + 1 + lag)
        keys = self.panel.ticker_ids[self.rows] * stride + self.date_ids
        indices = np.maximum(np.arange(len(keys)) - lag, 0)
        is_irregular = keys[indices] != keys - lag
        indices[is_irregular] = np.searchsorted(keys, keys[is_irregular] - lag)
        return np.where(keys[indices] == keys - lag, indices, EMPTY).astype(np.int32)

    def _compute_persistence(self, indices: Ints, ranks: Floats, quantiles: Floats) -> DailySeries:
        for lag, earlier_indices in self.earlier_indices.items():
            earlier = np.where(indices == EMPTY, EMPTY, earlier_indices[indices])
            correlations = correlate_rows(ranks, gather_cells(self.ranks, earlier))
            yield ("by_lag", lag, "autocorrelation"), lag, correlations
            is_new = gather_cells(self.quantiles, earlier) != quantiles
            has_earlier_date = self.date_ids[indices[:, :1]] >= lag
            for name, quantile in (("top_turnover", QUANTILE_COUNT), ("bottom_turnover", 1)):
                turnover = average_rows(is_new, has_earlier_date & (quantiles == quantile))
                yield ("by_lag", lag, name), lag, turnover

    def _compute_exposures(
        self, indices: Ints, signals: Floats, ranks: Floats, returns: Floats
    ) -> DailySeries:
        is_filled, regressors = indices != EMPTY, []
        for name, values in compute_styles(self.panel, self.rows[indices]).items():
            style_ranks = rank_rows(np.where(is_filled, values, np.nan))
            yield ("exposure", name), 1, correlate_rows(ranks, style_ranks)
            regressors.append(centre_rows(style_ranks, ~np.isnan(style_ranks)))
        centred = within_sectors = centre_rows(signals, is_filled)
        variances = np.vecdot(centred, centred)
        variances[variances == 0] = np.nan
        ticker_counts = np.count_nonzero(is_filled, axis=1)
        spare_counts = ticker_counts - 1
        if self.sectors is not None:
            # Rows without a code share a sector, and empty cells have their own.
            codes = np.where(is_filled, self.sectors.codes[indices].astype(np.int64) + 2, 0)
            scores = centred / np.sqrt(variances / ticker_counts)[:, None]
            for code, name in enumerate(self.sectors.categories[:MAX_LISTED_SECTORS], 2):
                yield ("by_sector", name), 1, average_rows(scores, codes == code)
            groups = pd.factorize((codes * len(codes) + np.arange(len(codes))[:, None]).ravel())[0]
            sizes = np.bincount(groups)
            within_sectors, *regressors = (
                grid - (np.bincount(groups, grid.ravel()) / sizes)[groups].reshape(grid.shape)
                for grid in (centred, *regressors)
            )
            sector_counts = (is_filled / sizes[groups].reshape(codes.shape)).sum(axis=1)
            spare_counts = ticker_counts - sector_counts.round()
        residuals = regress_rows(within_sectors, np.stack(regressors, axis=1))
        unexplained = np.vecdot(residuals, residuals) / variances
        residuals[unexplained < TOLERANCE] = 0
        is_fitted = spare_counts + 1 >= MIN_REGRESSION_TICKERS
        yield ("residual", "explained"), 1, np.where(is_fitted, 1 - unexplained, np.nan)
        residuals = np.where(is_filled & is_fitted[:, None], residuals, np.nan)
        yield from _compute_ics(
            ("residual",), self.horizon, residuals, rank_rows(residuals), returns
        )


def assign_quantiles(ranks: Floats) -> Floats:
    """From 1 to QUANTILE_COUNT in each row, as `pandas.qcut` does. Ties share a quantile."""
    counts = np.count_nonzero(~np.isnan(ranks), axis=1, keepdims=True)
    return np.maximum(np.ceil((ranks - 1) * QUANTILE_COUNT / (counts - 1)), 1)


def _compute_ics(
    path: tuple[str | int, ...], overlap: int, signals: Floats, ranks: Floats, returns: Floats
) -> DailySeries:
    yield (*path, "ic"), overlap, correlate_rows(signals, returns)
    yield (*path, "rank_ic"), overlap, correlate_ranks(ranks, returns)


def _compute_quantile_returns(horizon: int, quantiles: Floats, returns: Floats) -> DailySeries:
    """Each quantile's mean return less that of the date's tickers."""
    has_return = ~np.isnan(returns)
    groups = np.nonzero(has_return)[0] * QUANTILE_COUNT + quantiles[has_return].astype(int) - 1
    sums, counts = (
        np.bincount(groups, weights, len(returns) * QUANTILE_COUNT).reshape(-1, QUANTILE_COUNT)
        for weights in (returns[has_return], None)
    )
    means = sums / np.where(counts > 0, counts, np.nan) - average_rows(returns, has_return)[:, None]
    for index in range(QUANTILE_COUNT):
        yield ("by_horizon", horizon, "quantile_returns", index + 1), horizon, means[:, index]
    yield ("by_horizon", horizon, "top_minus_bottom"), horizon, means[:, -1] - means[:, 0]
