"""Estimate when a company's next report is due, from its news scores in earlier quarters."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tickercast.arrays import Floats, Ints, Mask
from tickercast.features.base import FEATURES, Columns, Feature
from tickercast.features.basic import compute_activity, compute_range_surprise
from tickercast.features.rhythm import QUARTER_DAYS, find_rows_after
from tickercast.features.sessions import compute_session_moves
from tickercast.market import measures
from tickercast.market.panel import Panel

# Lags in quarters, by group. Four quarters is the most informative, as fiscal dates repeat.
ANNIVERSARIES = {"1q": (1,), "2q_3q": (2, 3), "4q": (4,), "5q_7q": (5, 6, 7), "8q": (8,)}
SEASONS = {"quarters": (1, 2, 3), "years": (4, 8)}
WEEK_DAYS, FORTNIGHT = 7, 10  # the second in bars
NEWS_OFFSET, MAX_NEWS = 0.7, 3.0  # offset and cap of the news score


@FEATURES.register("earnings")
@dataclass
class Earnings(Feature):
    """Company-specific news scores around the next bar's anniversaries, and recent ones."""

    cross_sectional = True

    @property
    def history(self) -> int:
        days = max(map(max, ANNIVERSARIES.values())) * QUARTER_DAYS + WEEK_DAYS
        return days + FORTNIGHT + measures.HISTORY  # some markets trade every day

    def columns(self, panel: Panel) -> Columns:
        news, rows = compute_news_score(panel), np.arange(len(panel))
        fortnight = panel.compute_trailing_mean(news, FORTNIGHT)

        def average_at(values: Floats, lags: list[tuple[Ints, Mask]], offset: int = 0) -> Floats:
            total = sum(valid * values[np.clip(past + offset, 0, rows)] for past, valid in lags)
            return total / np.maximum(sum(valid for _, valid in lags), 1)

        find_anniversary = cache(lambda quarters: find_rows_after(panel, quarters * QUARTER_DAYS))
        due = np.zeros(len(panel))
        for name, quarters in ANNIVERSARIES.items():
            lags = [find_anniversary(lag) for lag in quarters]
            yield f"news_{name}", (same_day := average_at(news, lags))
            due += same_day * (max(quarters) <= 4)
            for side, sign in (("before", -1), ("after", 1)):
                yield f"news_{name}_bar_{side}", average_at(news, lags, sign)
                shifted = [
                    find_rows_after(panel, n * QUARTER_DAYS - sign * WEEK_DAYS) for n in quarters
                ]
                yield f"news_{name}_week_{side}", average_at(news, shifted)
        for name, quarters in SEASONS.items():
            lags = [find_anniversary(lag) for lag in quarters]
            yield f"news_{name}_passed", average_at(fortnight, lags, -1)
            yield f"news_{name}_coming", average_at(fortnight, lags, FORTNIGHT)
        for bars in (1, 2, 5, FORTNIGHT, 21, 42):
            yield f"news_last_{bars}", panel.rolling(news, bars, 1).max().to_numpy()
        yield "news_punctuality", panel.compute_trailing_mean(news * panel.lag(due), measures.YEAR)
        yield "news_size", panel.compute_trailing_mean(news**2, measures.YEAR)


def compute_news_score(panel: Panel) -> Floats:
    """Score a bar's volume, gap and range in excess of the market's; 0 on an ordinary day."""

    def demean_values(values: Floats) -> Floats:
        filled = np.nan_to_num(values)
        return np.nan_to_num(filled - measures.average_by_date(panel, filled))

    gap = np.abs(demean_values(compute_session_moves(panel)[0]))
    score = demean_values(compute_activity(panel)) + gap / 3
    return np.clip(score + demean_values(compute_range_surprise(panel)) - NEWS_OFFSET, 0, MAX_NEWS)
