"""Continuing tickers' bars from drawn returns, so that their features can be computed again.

A generative network draws the close. The rest of the bar is copied from a *template*: one of the
ticker's bars up to the origin that had a similar return. Shapes: P paths, T bars, K steps.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Floats, Ints
from tickercast.features.basic import compute_log_traded_value
from tickercast.market import measures
from tickercast.market.panel import PRICES, Panel

TEMPLATE_COUNT = measures.YEAR
NEIGHBOUR_COUNT = 9  # templates with the nearest returns by rank, of which one is drawn
WEEK = np.timedelta64(7, "D")


class _BarShapes(NamedTuple):
    """Over all rows of a panel. Log ratios are in the trailing volatility of the bar before."""

    moves: Floats  # the return
    offsets: Floats  # [N, 4]: the log of each of PRICES over the close
    log_value_level: Floats  # the mean log traded value of the last month
    activity: Floats  # the log traded value less that level


class SimulatedBars:
    """The last `max_bar_count` bars of paths whose `origins` have equally many bars in use."""

    def __init__(self, panel: Panel, origins: Ints, max_bar_count: int, step_count: int) -> None:
        self._max_bar_count, self._extras = max_bar_count, panel.extras
        bar_count = min(max_bar_count, int(panel.position[origins].min()) + 1)
        rows = origins[:, None] + np.arange(1 - bar_count, 1)
        names = ("date", *PRICES, "volume", "quoted_close")
        self._columns = {name: panel[name][rows] for name in names}
        self._tickers = pd.CategoricalDtype([f"{index:09d}" for index in range(len(origins))])
        self._shapes = shapes = _compute_bar_shapes(panel)
        self._log_value_level = shapes.log_value_level[origins]
        self._adjustment = panel["quoted_close"][origins] / panel["close"][origins]
        distinct, inverse = np.unique(origins, return_inverse=True)
        self._dates = np.stack([extend_dates(panel, row, step_count) for row in distinct.tolist()])[
            inverse
        ]
        lags = np.minimum(np.arange(TEMPLATE_COUNT), panel.position[distinct, None])
        candidates = distinct[:, None] - lags  # a segment's first bar has no return, and pads them
        order = np.argsort(shapes.moves[candidates], axis=1, kind="stable")  # NaN last
        self._templates = np.take_along_axis(candidates, order, axis=1)[inverse]
        self._template_moves = shapes.moves[self._templates]
        self._template_counts = np.isfinite(self._template_moves).sum(axis=1)

    def append_bar(self, step: int, moves: Floats, volatility: Floats, uniforms: Floats) -> Floats:
        """Add a bar whose return is `moves` [P] times `volatility`, and return its close.

        `uniforms`, between 0 and 1, select the templates.
        """
        neighbour_counts = np.minimum(NEIGHBOUR_COUNT, self._template_counts)
        ranks = (self._template_moves < moves[:, None]).sum(axis=1)
        first = np.clip(ranks - NEIGHBOUR_COUNT // 2, 0, self._template_counts - neighbour_counts)
        indices = np.minimum(first + (uniforms * neighbour_counts).astype(int), TEMPLATE_COUNT - 1)
        templates = self._templates[np.arange(len(moves)), indices]
        close = self._columns["close"][:, -1] * np.exp(moves * volatility)
        prices = close * np.exp(self._shapes.offsets[templates].T * volatility)
        bar = dict(zip(PRICES, prices, strict=True)) | {"close": close}
        bar["date"], bar["quoted_close"] = self._dates[:, step], close * self._adjustment
        traded_value = np.exp(self._log_value_level + self._shapes.activity[templates])
        bar["volume"] = traded_value / bar["quoted_close"]
        for name, values in self._columns.items():
            self._columns[name] = np.column_stack([values[:, 1 - self._max_bar_count :], bar[name]])
        return close

    def build_panel(self) -> Panel:
        """A panel in which each path is a ticker. Extra columns are unknown."""
        path_count, bar_count = self._columns["close"].shape
        codes = np.repeat(np.arange(path_count), bar_count)
        columns = {
            "ticker": pd.Categorical.from_codes(codes, dtype=self._tickers),
            **{name: values.ravel() for name, values in self._columns.items()},
            "member": np.ones(len(codes), bool),
            **dict.fromkeys(self._extras, np.full(len(codes), np.nan, np.float32)),
        }
        return Panel(pd.DataFrame(columns, copy=False))


def extend_dates(panel: Panel, origin: int, step_count: int) -> Dates:
    """The dates after row `origin`: its ticker's times of the week in the last fortnight, repeated.

    So weekends and nights are skipped where the ticker skips them, and holidays are not.
    """
    dates = panel.dates[origin - panel.position[origin] : origin + 1]
    if panel.bar_length >= WEEK:
        return dates[-1] + panel.bar_length * np.arange(1, step_count + 1)
    recent = dates[np.searchsorted(dates, dates[-1] - 2 * WEEK) :]
    offsets = np.unique(WEEK - (dates[-1] - recent) % WEEK)  # above 0, up to a week
    weeks, slots = np.divmod(np.arange(step_count), len(offsets))
    return dates[-1] + weeks * WEEK + offsets[slots]


@measures.cache_per_panel
def _compute_bar_shapes(panel: Panel) -> _BarShapes:
    volatility = panel.lag(measures.compute_trailing_volatility(panel))
    offsets = np.log(panel.frame[list(PRICES)].to_numpy() / panel["close"][:, None])
    log_value = compute_log_traded_value(panel)
    level = panel.compute_trailing_mean(log_value, measures.MONTH)
    moves = measures.compute_log_return(panel) / volatility
    return _BarShapes(moves, offsets / volatility[:, None], level, log_value - level)
