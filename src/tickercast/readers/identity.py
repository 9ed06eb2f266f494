"""Decide which rows belong to one security, and give each security one ticker."""

import re
from collections import defaultdict
from itertools import chain

import numpy as np
import pandas as pd

from tickercast.arrays import Ints, Mask
from tickercast.errors import format_list
from tickercast.readers.frames import ROUNDING, get_codes, rename_tickers
from tickercast.readers.headers import NAMES, QUALIFIER
from tickercast.readers.notes import Note
from tickercast.readers.tickers import MONTH, YEAR, derive_series_name, normalize_ticker

SHARED_TICKERS = "securities that share a ticker"
MARGIN = pd.Timedelta(days=7)  # by which a file's bars may lie outside the period in its name


def resolve_identities(
    bars: pd.DataFrame, file_tickers: dict[str, str], notes: list[Note]
) -> pd.DataFrame:
    """`file_tickers` has, by label, the ticker of each file that has no ticker column."""
    bars = _merge_periods(bars, file_tickers, notes)
    if "security_id" in bars:
        bars = _name_by_identifier(bars, notes)
    bars = _merge_ticker_variants(bars, notes)
    if "series" in bars:
        series = bars["series"].cat.categories.str.lower()
        is_share = series.isin(list(NAMES["share_series"]))
        if is_share.any():
            is_other = ~is_share & (series != "")
            bars = _append_suffix(bars, "series", is_other[get_codes(bars, "series")], notes)
    if "currency" in bars:  # no return may cross a change of currency
        currencies = bars["currency"].where(bars["currency"] != "")
        mixed = currencies.groupby(get_codes(bars, "ticker")).transform("nunique") > 1
        bars = _append_suffix(bars, "currency", mixed.to_numpy(), notes)
    for name in bars.columns[bars.columns.str.startswith((QUALIFIER, "series"))]:
        repeated = bars.duplicated(["ticker", "date"], keep=False)
        if not repeated.any():
            break
        shared = np.isin(get_codes(bars, "ticker"), _find_shared_tickers(bars[repeated], name))
        bars = _append_suffix(bars, name, shared, notes)
    return bars


def _merge_periods(
    bars: pd.DataFrame, file_tickers: dict[str, str], notes: list[Note]
) -> pd.DataFrame:
    """Files such as `BTC-2023-01` and `BTC-2023-02`, or sheets `2022` and `2023`, are one series.

    A name only counts as a period if the bars lie in it: 2002 is also a stock in Taipei.
    """
    series = {
        label: name
        for label, ticker in file_tickers.items()
        if (name := derive_series_name(label, ticker))
    }
    if not series:
        return bars
    namesakes: dict[str, list[str]] = {name: [] for name in series.values()}
    for label, ticker in file_tickers.items():
        namesakes.get(ticker, []).append(label)
    involved = bars["file"].cat.categories.isin([*series, *chain(*namesakes.values())])
    candidates = bars[["file", "date", "close"]][involved[get_codes(bars, "file")]]
    rows_of = candidates.groupby("file", observed=True).indices
    dates, groups = candidates["date"].array, defaultdict(list)
    for label in sorted(series.keys() & rows_of.keys()):
        first, last = dates[rows_of[label]].min(), dates[rows_of[label]].max()
        suffix = file_tickers[label].replace(series[label], "", 1)
        years = [int(year) for year in re.findall(YEAR, suffix)] or [first.year, last.year]
        in_period = min(years) <= (first + MARGIN).year and (last - MARGIN).year <= max(years)
        if in_period and not (re.fullmatch(MONTH, suffix) and (last - first).days > 93):
            groups[series[label]].append(label)
    renamed = {}
    for name, labels in groups.items():
        members = rows_of.keys() & {*labels, *namesakes[name]}
        group = candidates.iloc[np.concatenate([rows_of[label] for label in members])]
        is_lone_number = len(labels) == 1 and name not in file_tickers[labels[0]]
        # Futures of several expiries overlap, with different prices.
        if is_lone_number or (len(members) > 1 and _find_conflicts(group, ["date"]).any()):
            continue
        renamed[name] = group.index
        if len(labels) > 1:
            notes.append(
                Note("tickers joined from several files", name, detail=format_list(labels, 3))
            )
    if not renamed:
        return bars
    names, codes = bars["ticker"].cat.categories, get_codes(bars, "ticker").astype(np.int64)
    for code, rows in enumerate(renamed.values(), len(names)):
        codes[rows] = code
    return rename_tickers(bars, codes, [*names, *renamed])


def _name_by_identifier(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Each identifier takes its last ticker. Of several with one ticker, the newest keeps it."""
    identified = (bars["security_id"] != "").to_numpy()
    pairs = bars[identified].groupby(["security_id", "ticker"], observed=True)["date"].max()
    history = pairs.reset_index().astype({"security_id": str, "ticker": str})
    history = history[history["ticker"] != ""].sort_values("date", kind="stable")
    latest = history.drop_duplicates("security_id", keep="last").set_index("security_id")["ticker"]
    shared = latest.duplicated(keep="last")
    latest = latest.mask(shared, latest + "." + latest.index)
    notes += [Note(SHARED_TICKERS, name, detail="by identifier") for name in latest[shared]]
    for identifier, ticker in zip(history["security_id"], history["ticker"], strict=True):
        if latest[identifier] not in (ticker, f"{ticker}.{identifier}"):
            notes.append(Note("renamed tickers", latest[identifier], detail=f"formerly {ticker}"))
    names = [latest.get(name, name) for name in bars["security_id"].cat.categories]
    fallback_codes = get_codes(bars, "ticker").astype(np.int64) + len(names)
    codes = np.where(identified, get_codes(bars, "security_id"), fallback_codes)
    return rename_tickers(bars, codes, [*names, *bars["ticker"].cat.categories])


def _merge_ticker_variants(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Rename variants such as `brk.b` and `BRK-B` to the commonest, unless they share a date."""
    codes, names = get_codes(bars, "ticker"), bars["ticker"].cat.categories.tolist()
    variants = defaultdict(list)
    for code, name in enumerate(names):
        variants[normalize_ticker(name)].append(code)
    if len(variants) == len(names):
        return bars
    rows_of = pd.Series(codes).groupby(codes).indices
    for group in variants.values():
        present = sorted((c for c in group if c in rows_of), key=lambda code: -len(rows_of[code]))
        if len(present) > 1:
            rows = np.concatenate([rows_of[code] for code in present])
            if bars[["ticker", "date"]].iloc[rows].drop_duplicates()["date"].is_unique:
                for code in present[1:]:
                    notes.append(Note("respelt tickers", names[present[0]], detail=names[code]))
                    names[code] = names[present[0]]
    return rename_tickers(bars, codes, names)


def _find_conflicts(bars: pd.DataFrame, keys: list[str]) -> Mask:
    """The rows that have another close than some row with equal `keys`."""
    closes = bars.groupby(keys, observed=True)["close"]
    return (closes.transform("max") > ROUNDING * closes.transform("min").abs()).to_numpy()


def _find_shared_tickers(bars: pd.DataFrame, qualifier: str) -> Ints:
    """The codes of the tickers under which `qualifier` separates different closes of one date."""
    conflicting = bars[_find_conflicts(bars, ["ticker", "date"])]
    counts = conflicting.groupby(["ticker", "date"], observed=True)[qualifier].transform("nunique")
    return get_codes(conflicting, "ticker")[counts > 1]


def _append_suffix(bars: pd.DataFrame, column: str, mask: Mask, notes: list[Note]) -> pd.DataFrame:
    """Rename the rows in `mask` to `TICKER.VALUE`, with their value of `column`."""
    mask = mask & (bars[column] != "").to_numpy()
    if not mask.any():
        return bars
    names, suffixes = list(bars["ticker"].cat.categories), bars[column].cat.categories
    codes: Ints = get_codes(bars, "ticker").astype(np.int64)
    pair_codes, pairs = pd.factorize(codes[mask] * len(suffixes) + get_codes(bars, column)[mask])
    codes[mask] = len(names) + pair_codes
    added = [f"{names[pair // len(suffixes)]}.{suffixes[pair % len(suffixes)]}" for pair in pairs]
    detail = f"by {column.removeprefix(QUALIFIER + ':')}"
    notes += [Note(SHARED_TICKERS, name, detail=detail) for name in added]
    return rename_tickers(bars, codes, names + added)
