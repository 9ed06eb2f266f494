"""A ticker's coming return, ranked among the tickers of that date."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.market.measures import rank_by_date
from tickercast.market.panel import Panel
from tickercast.market.ranks import rank_by_group
from tickercast.targets.base import (
    TARGETS,
    Fitted,
    Labels,
    NumericTarget,
    PriceChangeTarget,
    broadcast_constant,
)

MIN_TICKERS = 2


@TARGETS.register("rank")
class Rank(PriceChangeTarget, NumericTarget):
    """From -0.5 for the date's worst return to 0.5 for its best."""

    name = "rank"
    loss_name = "ranking loss"  # minus the rank IC
    baseline_names = ("zero", "reversal_1", "reversal_5")
    cross_sectional = True
    label_scale = float(np.sqrt(1 / 12))  # the standard deviation of the labels
    _cache: tuple[Ints, Floats, Floats] | None = None  # dates, outcomes and their standard ranks

    def labels(self, panel: Panel) -> Labels:
        change = self.compute_label_returns(panel)
        # A ticker that misses bars has a later return, which would carry that later date's news
        # into every rank. Only those that reach the date's median target date are ranked.
        end_dates = pd.Series(panel.lag(panel.date_ids.astype(float), -self.label_bars))
        median_end_dates = (
            end_dates.where(panel["member"]).groupby(panel.date_ids).transform("median")
        )
        is_late = (end_dates > median_end_dates).to_numpy()
        ranks = self.compare_returns(panel, np.where(is_late, np.nan, change))
        is_ranked = np.isfinite(ranks)
        is_alone = is_ranked & (
            np.bincount(panel.date_ids, is_ranked)[panel.date_ids] < MIN_TICKERS
        )
        return Labels(
            np.where(is_alone, np.nan, ranks),
            broadcast_constant(0, len(panel)),
            broadcast_constant(self.label_scale, len(panel)),
            {"dates with one ticker": int(is_alone.sum()), "missed bars": int(is_late.sum())},
        )

    def compare_returns(self, panel: Panel, log_returns: Floats) -> Floats:
        """Each member's label among the `log_returns` of its date."""
        return rank_by_date(panel, log_returns)

    def fit_baselines(self, panel: Panel, labels: Labels, rows: Ints) -> Fitted:
        return {}

    def baselines(self, panel: Panel, rows: Ints, fitted: Fitted) -> dict[str, Floats]:
        forecasts = {"zero": broadcast_constant(0, len(rows))}
        for bars in (1, 5):
            inverse_return = panel.lag(panel["close"], bars) / panel["close"]
            forecasts[f"reversal_{bars}"] = np.nan_to_num(rank_by_date(panel, inverse_return)[rows])
        return forecasts

    def row_losses(self, table: pd.DataFrame, baseline: str | None = None) -> Floats:
        """Terms whose mean over a date is minus that date's Spearman correlation."""
        dates, actual = pd.factorize(table["date"])[0], table["actual"].to_numpy()
        # Each forecaster is scored on the same table in turn, and ranking is what takes the time.
        cache = self._cache  # read once, since another thread may replace it
        if not (cache and all(map(np.array_equal, cache, (dates, actual), strict=False))):
            self._cache = cache = dates, actual.copy(), _standardise_ranks(actual, dates)
        return -cache[2] * _standardise_ranks(self.forecasts(table, baseline), dates)


def _standardise_ranks(values: Floats, dates: Ints) -> Floats:
    """Ranks with mean 0 and variance 1 on each date; 0 where all are equal."""
    if (values == values[:1]).all():
        return np.zeros(len(values))
    counts = np.bincount(dates)
    ranks = rank_by_group(values, dates) - (counts[dates] + 1) / 2
    deviation = np.sqrt(np.bincount(dates, ranks**2) / counts)[dates]
    return np.divide(ranks, deviation, out=np.zeros(len(ranks)), where=deviation > 0)
