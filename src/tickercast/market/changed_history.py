"""How other data differs from the data that a run stored."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints, Mask
from tickercast.market.panel import Note, Panel
from tickercast.readers.notes import format_date

CHANGED_HISTORY = "tickers whose history has changed since training"
MISSING_COLUMNS = "tickers that lack columns which the run was trained with"
PRICE_TOLERANCE = 1e-4  # in log returns
VOLUME_TOLERANCE = 0.01
PRICE_ROUNDING = 0.02  # adjusted prices may be rounded to cents: two bars, in each of two files


def find_history_changes(stored: Panel, new: Panel) -> list[Note]:
    """A note for each ticker whose bars differ between the first and last date that both have.

    Only ratios are compared, since a later split or dividend rescales all earlier levels.
    """
    old_rows, new_rows = _match_rows(stored, new)
    if not len(new_rows):
        return []
    tickers = new.ticker_ids[new_rows]
    follows = np.append(False, np.diff(tickers) == 0)

    def compute_log_ratio(column: str) -> Floats:
        return np.log(new[column][new_rows] / stored[column][old_rows])

    def difference_rows(values: Floats | Ints) -> Floats:
        return np.where(follows, np.diff(values, prepend=0), 0)

    level = compute_log_ratio("close")
    rescaled = _compute_medians(np.abs(level), tickers) > 1e-6
    min_close = np.minimum(new["close"][new_rows], stored["close"][old_rows])
    tolerance = PRICE_TOLERANCE + rescaled * PRICE_ROUNDING / min_close
    differences: dict[str, Mask] = {
        "bars added or removed": (difference_rows(old_rows) > 1) | (difference_rows(new_rows) > 1),
        "close": np.abs(difference_rows(level)) > tolerance,
    }
    for price in ("open", "high", "low"):
        differences[price] = np.abs(compute_log_ratio(price) - level) > tolerance
    with np.errstate(divide="ignore", invalid="ignore"):
        volume = compute_log_ratio("volume")
        differences["volume"] = (
            np.abs(volume - _compute_medians(volume, tickers)) > VOLUME_TOLERANCE
        )
    for extra in set(stored.extras) & set(new.extras):
        old, current = stored[extra][old_rows], new[extra][new_rows]
        differences[extra] = ~np.isclose(current, old, PRICE_TOLERANCE, equal_nan=True)

    changed = np.flatnonzero(np.any(list(differences.values()), axis=0))
    _, firsts, counts = np.unique(tickers[changed], return_index=True, return_counts=True)
    return [
        Note(
            CHANGED_HISTORY,
            new.tickers[tickers[row]],
            format_date(new.dates[new_rows[row]]),
            f"{', '.join(name for name, rows in differences.items() if rows[row])}; "
            f"bars that differ: {count:,}",
        )
        for row, count in zip(changed[firsts], counts, strict=True)
    ]


def find_missing_columns(stored: Panel, new: Panel) -> list[Note]:
    """Report tickers without a column that they, or for new ones most tickers, had in `stored`."""
    in_stored, in_new = (
        panel.frame.groupby("ticker", observed=True)[["open", "high", "low", "volume"]].count() > 0
        for panel in (stored, new)
    )
    expected = in_stored.astype(float).reindex(new.tickers).fillna(in_stored.mean()) > 0.5
    missing = expected & ~in_new.to_numpy()
    return [
        Note(MISSING_COLUMNS, ticker, detail=", ".join(missing.columns[row]))
        for ticker, row in missing[missing.any(axis=1)].iterrows()
    ]


def _match_rows(stored: Panel, new: Panel) -> tuple[Ints, Ints]:
    """Return the row indices in `stored` and in `new` of their common (ticker, date) pairs."""
    tickers = pd.Index(new.tickers).get_indexer(stored.tickers)[stored.ticker_ids]
    dates = pd.Index(new.calendar).get_indexer(stored.calendar)[stored.date_ids]
    candidates = np.flatnonzero((tickers >= 0) & (dates >= 0))
    requested_keys = tickers[candidates] * len(new.calendar) + dates[candidates]
    keys = new.ticker_ids.astype(np.int64) * len(new.calendar) + new.date_ids
    indices = np.minimum(np.searchsorted(keys, requested_keys), len(keys) - 1)
    matches = keys[indices] == requested_keys
    return candidates[matches], indices[matches]


def _compute_medians(values: Floats, tickers: Ints) -> Floats:
    return pd.Series(values).groupby(tickers).transform("median").to_numpy()
