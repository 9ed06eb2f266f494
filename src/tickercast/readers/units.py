"""Convert volume to shares, by the unit that a header states or that the traded value implies."""

import re

import numpy as np
import pandas as pd

from tickercast.arrays import Floats
from tickercast.errors import TickercastError
from tickercast.readers.frames import get_codes
from tickercast.readers.headers import NAMES, UNITS, Roles, normalize_unit, split_unit
from tickercast.readers.notes import Note
from tickercast.readers.options import PriceOptions
from tickercast.readers.tables import Table

VOLUME_UNITS = "volumes converted to shares"
RECENT_BARS = 20  # back-adjusted prices are closest to the traded ones at the end
_TITLE_UNIT = re.compile(r"(?i)\bvolumes? (?:is |are )?in (\S+)")


def apply_stated_units(
    table: Table, roles: Roles, values: dict[str, Floats], options: PriceOptions
) -> None:
    """Scale the volume and turnover in `values` by the units in the table's headers."""
    if "turnover" in values:
        quantity, word = split_unit(table.names[roles["turnover"]])
        values["turnover"] = values["turnover"] * UNITS.get(word, 1.0)
        if quantity == "volume" and "volume" not in values:  # as in "Volume (USD)"
            close = values["close"]
            values["volume"] = values.pop("turnover") / np.where(close > 0, close, np.nan)
            return
    if "volume" not in values:
        return
    unit = options.volume_unit or _find_volume_unit(table, roles["volume"])
    if np.isnan(unit) and "turnover" not in values:
        raise TickercastError(
            f"{table.label}: the unit of {table.names[roles['volume']]!r} is unknown. Set the "
            "number of shares that it stands for, as in data.volume_unit=100."
        )
    if unit != 1 and not np.isnan(unit):
        values["volume"] = values["volume"] * unit
        table.notes.append(Note(VOLUME_UNITS, detail=f"{table.label}: multiplied by {unit:,g}"))


def apply_implied_units(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Scale the volume where turnover / (close * volume) is a power of ten. `bars` is sorted."""
    turnover, value = bars["turnover"].to_numpy(), (bars["close"] * bars["volume"]).to_numpy()
    valid = (turnover > 0) & (turnover < np.inf) & (value > 0) & (value < np.inf)
    files = get_codes(bars, "file").astype(np.int64)
    groups, _ = pd.factorize(files * len(bars) + get_codes(bars, "ticker"))
    logs = np.log10(turnover[valid] / value[valid])
    counts, deviating = (np.bincount(groups[valid]), np.bincount(groups[valid], np.abs(logs) > 0.5))
    if (2 * deviating < np.clip(counts, 1, RECENT_BARS)).all():  # no median can deviate
        return bars
    ratios = pd.DataFrame({"group": groups[valid], "file": files[valid], "exponent": logs})
    medians = ratios.groupby("group").tail(RECENT_BARS).groupby("group").median()
    exponents = medians["exponent"].round()
    errors = (medians["exponent"] - exponents).abs()
    units = (10**exponents).where(exponents.between(1, 6) & (errors < 0.1), 1.0)
    # A tenth is lots of 100 beside a turnover in thousands. An adjustment factor near 10 would
    # look the same, hence the narrow tolerance and the vote among a file's tickers.
    is_tenth = ((exponents == -1) & (errors < 0.01)).groupby(medians["file"]).transform("mean")
    units = units.mask((exponents == -1) & (is_tenth > 0.5), 100.0)
    scaled = medians.assign(unit=units)[units != 1].drop_duplicates(["file", "unit"])
    for file, unit in zip(scaled["file"], scaled["unit"], strict=True):
        label = bars["file"].cat.categories[int(file)]
        detail = f"{label}: multiplied by {unit:,g}, as the traded value implies"
        notes.append(Note(VOLUME_UNITS, detail=detail))
    return bars.assign(volume=bars["volume"] * units.reindex(groups, fill_value=1.0).to_numpy())


def _find_volume_unit(table: Table, index: int) -> float:
    """From the header, a row of units or a title. NaN if the header states an unknown unit."""
    name = table.names[index]
    words = [split_unit(name)[1], *(normalize_unit(row[index]) for row in table.other_headers)]
    words += [normalize_unit(word) for line in table.titles for word in _TITLE_UNIT.findall(line)]
    stated = [word for word in words if word in UNITS]
    # A row above or below the header may hold tickers, such as M and K.
    if stated and (stated[0] == words[0] or len(stated[0]) > 2):
        return UNITS[stated[0]]
    bracket = re.search(r"(?<=.)[(\[](.*)[)\]]", name)
    is_asset = bracket and bracket[1].isalpha() and bracket[1].isupper()  # as in "Volume (BTC)"
    is_recognised = not bracket or not words[0] or is_asset or words[0] in NAMES["irrelevant"]
    return 1.0 if is_recognised else np.nan
