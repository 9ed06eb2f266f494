"""Refuse a table in which a column with an unknown header could change the meaning of the rows.

The evidence is the column's content, so this holds for any vendor and language.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tickercast.arrays import Floats, Ints, Mask
from tickercast.errors import TickercastError
from tickercast.readers.frames import (
    ROUNDING,
    compute_differences,
    compute_log,
    compute_sort_order,
    mark_starts,
)
from tickercast.readers.headers import (
    NAMES,
    PATTERNS,
    QUALIFIER,
    Roles,
    find_ignored_columns,
    match_roles,
    normalize_header,
    normalize_name,
)
from tickercast.readers.layouts import ACTION_ROLES
from tickercast.readers.numerals import parse_numbers
from tickercast.readers.options import PriceOptions
from tickercast.readers.tables import Table

MIN_JUMP = 0.15  # as a log return
MIN_ROWS = 5


def find_unknown_columns(names: list[str], roles: Roles, options: PriceOptions) -> list[int]:
    excluded = {*roles.values(), *find_ignored_columns(names, options)}
    return [
        index
        for index, name in enumerate(names)
        if name and index not in excluded and match_roles(name).keys() <= set(ACTION_ROLES)
        if normalize_header(name) not in NAMES["irrelevant"]
    ]


def check_unknown_columns(
    table: Table, roles: Roles, bars: pa.Table, options: PriceOptions
) -> None:
    """Raise TickercastError naming the overrides. `bars` has the rows of `table`."""
    unknown = find_unknown_columns(table.names, roles, options) if table.has_header else []
    unknown = [index for index in unknown if _is_scalar(table.columns[index].type)]
    if not unknown:
        return
    tickers = bars["ticker"].unify_dictionaries().combine_chunks().indices.to_numpy()
    dates = bars["date"].to_numpy()
    order = compute_sort_order(tickers, dates)
    order = np.arange(len(bars)) if order is None else order
    close, repeated = bars["close"].to_numpy()[order], ~mark_starts(tickers[order], dates[order])
    starts = mark_starts(tickers[order]) | repeated
    returns = compute_differences(compute_log(close), starts)
    suspects: dict[str, int] = {}
    if not any(role.startswith((QUALIFIER, "series", "security_id")) for role in roles):
        differences = np.abs(compute_differences(compute_log(close), ~repeated))
        conflicts = np.flatnonzero(differences > np.log(ROUNDING))
        suspects |= _find_qualifier(table, unknown, order[conflicts - 1], order[conflicts])
    stated = (bars[role].to_numpy()[order] for role in ACTION_ROLES if role in bars.column_names)
    has_jump = "adjusted" not in roles and bool((np.abs(returns) > MIN_JUMP).any())
    has_jump = has_jump and not any(_match_action(v, close, starts, False) for v in stated)
    is_complete = bool({"adjusted", "total_return"} & roles.keys())
    missing = [role for role in ("open", "high", "low") if role not in bars.column_names]
    lacks_volume = "volume" not in bars.column_names
    may_be_bar = len(bars) >= MIN_ROWS and (missing or (lacks_volume and options.columns))
    candidates = {}
    for index in unknown:
        is_named = bool(PATTERNS["corporate_action"].search(normalize_name(table.names[index])))
        is_named = is_named and not is_complete and not match_roles(table.names[index])
        may_be_action = has_jump or is_named
        if not (may_be_action or may_be_bar):
            continue
        values = _parse_leniently(table, index, options)
        if may_be_action and (role := _match_action(values[order], close, starts, is_named)):
            suspects.setdefault(role, index)
        elif may_be_bar and np.isfinite(values).any():
            candidates[index] = values
    if may_be_bar:
        close_is_unknown = bool(options.columns.get("close"))
        suspects |= _match_bar_columns(bars, candidates, lacks_volume, close_is_unknown)
    if suspects:
        names = {role: table.names[index] for role, index in suspects.items()}
        overrides = " ".join(f"data.columns.{role}={name!r}" for role, name in names.items())
        ignored = ",".join(map(repr, names.values()))
        raise TickercastError(
            f"{table.label} has unknown columns whose values could change the meaning of its "
            f"prices. Use them with {overrides}, or set data.ignore_columns=[{ignored}]."
        )


def _is_scalar(column_type: pa.DataType) -> bool:
    return not (pa.types.is_nested(column_type) or pa.types.is_binary(column_type))


def _parse_leniently(table: Table, index: int, options: PriceOptions) -> Floats:
    """An ambiguous decimal mark in a column that is not used must not stop the read."""
    copy = replace(table, notes=[])
    with suppress(TickercastError):
        return parse_numbers(copy, [index], options)[index]
    has_comma = table.separator == ";"
    options = replace(options, decimal="comma" if has_comma else "point")
    return parse_numbers(copy, [index], options)[index]


def _find_qualifier(table: Table, unknown: list[int], rows: Ints, other_rows: Ints) -> Roles:
    """A column with few values that differs between rows of one ticker and date."""
    for index in unknown if len(rows) > 1 else ():
        text = table.get_text(index)
        differs = pc.all(pc.not_equal(text.take(rows), text.take(other_rows))).as_py()
        if differs and pc.count_distinct(text).as_py() <= max(2, len(text) / 4):
            return {QUALIFIER: index}
    return {}


def _match_action(values: Floats, close: Floats, starts: Mask, is_named: bool) -> str | None:
    """The role under which `values` would change few returns, and cancel the jumps among them."""
    log_values, log_close = compute_log(values), compute_log(close)
    returns = compute_differences(log_close, starts)
    if np.isnan(returns).all():
        return None
    differences = compute_differences(log_values, starts)
    steps_by_role = [
        ("adjusted", differences - returns),
        ("factor", differences),
        ("split", log_values),
        ("dividend", compute_log(1 + values / np.exp(log_close))),
        ("previous_close", log_close - returns - log_values),
        ("total_return", compute_log(1 + values) - returns),
        ("total_return", compute_log(1 + values / 100) - returns),
    ]
    tolerance = max(0.1 * float(np.nanmedian(np.abs(returns))), 1e-4)
    for role, steps in steps_by_role:
        sizes = np.nan_to_num(np.abs(steps))
        if (sizes > tolerance).mean() > 0.25:
            continue
        residuals = np.abs(returns + steps)
        if role in ("factor", "split"):  # either direction is in use
            residuals = np.fmin(residuals, np.abs(returns - steps))
        large = sizes > MIN_JUMP
        explained = large & (residuals < 0.3 * np.abs(returns))
        if explained.sum() > large.sum() / 2 or (is_named and (sizes > 10 * tolerance).any()):
            return role
    return None


def _match_bar_columns(
    bars: pa.Table, candidates: dict[int, Floats], lacks_volume: bool, close_is_unknown: bool
) -> Roles:
    """The columns that behave like a missing open, high, low or volume."""
    limits = {role: bars[role].to_numpy() for role in ("high", "low") if role in bars.column_names}
    close, matches = bars["close"].to_numpy(), {}
    distances = {i: compute_log(values) - compute_log(close) for i, values in candidates.items()}
    near = {
        index: distance[np.isfinite(distance)]
        for index, distance in distances.items()
        if (np.abs(distance) < 0.3).mean() > 0.8 and (np.abs(distance) > 0).any()
    }
    for role, sign in (("high", 1), ("low", -1)):
        bounds = [index for index, distance in near.items() if (sign * distance >= 0).mean() > 0.99]
        if role not in limits and bounds:
            matches[role] = max(bounds, key=lambda index: np.abs(near[index]).mean())
    limits |= {role: candidates[index] for role, index in matches.items()}
    if len(limits) < 2:
        matches = {}  # one bound alone is rather a bid, an ask or an indicator
    elif "open" not in bars.column_names:
        for index in sorted(near.keys() - matches.values()):
            outside = (candidates[index] > limits["high"]) | (candidates[index] < limits["low"])
            if outside.mean() < 0.01:
                matches.setdefault("open", index)
    if lacks_volume and (matches or close_is_unknown):
        for index in sorted(candidates.keys() - near.keys()):
            values = pd.Series(compute_log(candidates[index]))
            if values.median() > np.log(100) and values.diff().abs().median() > 0.05:
                matches.setdefault("volume", index)
    return matches
