"""The chart of any ticker's test forecasts beside their outcomes."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats
from tickercast.market.panel import Panel
from tickercast.report.figures import Figure
from tickercast.report.forecast_figures import (
    OUTCOME_HEIGHT,
    compute_outcome_heights,
    plot_forecasts,
    plot_prices,
    plot_probabilities,
)
from tickercast.report.formats import get_price_name
from tickercast.report.ticker_chart import (
    RowSelection,
    TickerChart,
    allocate_rows,
    cast_column,
    merge_rows,
    rank_tickers,
    select_spaced_rows,
)
from tickercast.report.units import convert_to_unit, get_unit, has_price_forecasts
from tickercast.targets.annualising import ANNUAL_FORECAST
from tickercast.targets.base import ClassTarget, Target

FORECASTS_ANCHOR = "forecasts"
ACTUAL_PRICE = "actual_price"  # from which tickers.js derives the other prices
SOURCE_COLUMNS = ("ticker", "target_date", "actual", "close", "liquidity", ANNUAL_FORECAST)


def build_forecast_chart(
    table: pd.DataFrame, target: Target, panel: Panel, names: tuple[str, str], cases: pd.DataFrame
) -> TickerChart:
    """Every labelled test row of the forecasts `table` of one horizon, liquid or not.

    `names` are the model's and its best baseline's. `cases` are rows that survive thinning.
    """
    views, note = _build_views(cases.head(1).set_index("target_date"), target, panel, *names)
    drawn = dict.fromkeys(trace["meta"]["y"] for view in views.values() for trace in view["data"])
    is_charted = (table["split"] == "test") & table["actual"].notna()
    rows = table.filter(dict.fromkeys([*SOURCE_COLUMNS, *drawn]))[is_charted]
    linked_rows = np.searchsorted(np.flatnonzero(is_charted), table.index.get_indexer(cases.index))
    ticker_ids, tickers = pd.factorize(rows["ticker"])
    row_counts = np.bincount(ticker_ids)
    ranking = rank_tickers(np.bincount(ticker_ids, rows["liquidity"].fillna(0)), row_counts)
    columns = {name: _compute_column(rows, name, target) for name in drawn}
    constants = {
        name: cast_column(values[0], np.float32)
        for name, values in columns.items()
        if not np.ptp(values)
    }
    dtypes: dict[str, type[np.floating]] = {
        name: np.float16 for name in columns if name not in constants
    }
    if has_price_forecasts(target):
        columns[ACTUAL_PRICE] = (rows["close"] * np.exp(rows["actual"])).to_numpy()
        dtypes[ACTUAL_PRICE] = np.float32

    def select_rows(max_bytes: int, date_bytes: int) -> list[RowSelection]:
        row_bytes = date_bytes + sum(np.dtype(dtype).itemsize for dtype in dtypes.values())
        counts = allocate_rows(row_counts, ranking, max_bytes // row_bytes - len(linked_rows))
        kept = merge_rows(len(rows), select_spaced_rows(row_counts, counts), linked_rows)
        arrays = {name: cast_column(columns[name][kept], dtype) for name, dtype in dtypes.items()}
        return [RowSelection(kept, arrays | constants)]

    return TickerChart(
        "Probabilities and outcome" if target.n_classes else "Forecast and outcome",
        note,
        views,
        FORECASTS_ANCHOR,
        tickers.tolist(),
        row_counts,
        ranking,
        rows["target_date"].to_numpy(),
        panel.calendar,
        select_rows,
    )


def _build_views(
    example: pd.DataFrame, target: Target, panel: Panel, name: str, baseline: str
) -> tuple[dict[str, Figure], str]:
    """The figures of one `example` row, whose values tickers.js replaces, and their caption."""
    note = "Each forecast stands at the date of its outcome."
    if isinstance(target, ClassTarget):
        note += " The dot lies in the class that occurred."
        return {"": plot_probabilities(example, target)}, note
    figure = plot_forecasts(example, target, name, baseline)
    if target.is_log_price_change:
        figure["layout"]["meta"] = "simple_return"
    if not has_price_forecasts(target):
        return {"": figure}, note
    prices = plot_prices(example, target, name, get_price_name(panel))
    prices["layout"]["meta"] = "price"
    note += (
        " As a price, any forecast that starts from the last close follows the outcome closely, "
        "as the naive one shows. Only the gap between those two lines is due to the model."
    )
    return {f"As a {get_unit(example, target).name}": figure, "As a price": prices}, note


def _compute_column(rows: pd.DataFrame, name: str, target: Target) -> Floats:
    if name == OUTCOME_HEIGHT and isinstance(target, ClassTarget):
        return compute_outcome_heights(rows, target)
    if target.is_log_price_change:  # a logarithm keeps its precision in float16 near -100% too
        return rows[name].to_numpy()
    return convert_to_unit(rows, name, target).to_numpy()
