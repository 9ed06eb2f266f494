"""Numbers as people write them: `$1,234.50`, `1.234,5`, `1 234`, `184.67M`."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickercast.arrays import Floats
from tickercast.errors import TickercastError
from tickercast.readers.notes import Note
from tickercast.readers.options import ParseOptions
from tickercast.readers.tables import Table

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|[A-Z]{3}|Rs\.?|kr\.?|zł|Kč|Fr\.|円|元|원|p"
_DECORATION = rf"^(-?)(?:{_CURRENCY})|(?:{_CURRENCY})$"
_SPACING = r"[\s'’]"  # noqa: RUF001
_EXPONENTS = {
    "k|Tsd|thousand": "e3",
    "m[mn]?|Mio|mln|million": "e6",
    "bn?|Mrd|bln|billion": "e9",
    "t|tn|trillion": "e12",
    "万": "e4",
    "亿|億": "e8",
    "%": "e-2",
    "bps?": "e-4",
    "x": "",
}
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # the decimal mark, then the grouping one
MAX_NOTES_PER_COLUMN = 20  # for one column


def parse_numbers(table: Table, indices: Iterable[int], options: ParseOptions) -> dict[int, Floats]:
    """The columns at `indices`, with NaN where a cell is no number. The table notes such cells.

    A column that does not show its own decimal mark takes that of the others.
    """
    numbers, texts = {}, {}
    for index in indices:
        column = table.columns[index]
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            numbers[index] = column.cast(pa.float64(), safe=False).to_numpy()
        else:
            texts[index] = table.get_text(index)
    if table.separator == "," and options.decimal != "comma":
        with suppress(pa.ArrowInvalid):
            return numbers | {
                index: _cast_floats(text, pc.not_equal(text, "")) for index, text in texts.items()
            }
    texts = {index: _strip_decoration(text) for index, text in texts.items()}
    detected = {
        index: options.decimal or _detect_mark(table, text, options)
        for index, text in texts.items()
    }
    marks = set(detected.values())
    for index, text in texts.items():
        mark = detected[index] or _infer_mark(table, text, marks, texts.values(), options)
        numbers[index] = _parse_floats(text, mark)
        invalid = np.isnan(numbers[index]) & np.asarray(pc.match_substring_regex(text, r"\d"))
        table.notes += [
            Note("unreadable numbers", detail=f"{table.label}, {table.names[index]}: {cell[:40]}")
            for cell in table.get_text(index).filter(invalid)[:MAX_NOTES_PER_COLUMN].to_pylist()
        ]
    return numbers


def is_numeric(table: Table, index: int) -> bool:
    """Whether over half of the column's values are numbers, in any notation."""
    text = _strip_decoration(table.get_text(index))
    numeric = np.any([pc.match_substring_regex(text, _build_pattern(m)) for m in _MARKS], axis=0)
    # Markers of a missing value, such as n/a, have few letters and no digit.
    return bool(numeric.sum() > table.match_cells(index, r"\d|\pL{5}").sum() / 2)


def parse_ratios(table: Table, index: int) -> Floats:
    """Ratios such as `2:1`, `3/2` and `4-for-1`; NaN for other cells."""
    pattern = r"(?i)(?P<a>\d+(?:\.\d+)?)[ -]*(?:[:/]|for)[ -]*(?P<b>\d+(?:\.\d+)?)"
    terms = pc.extract_regex(table.get_text(index), pattern)
    numerator, denominator = (pc.struct_field(terms, name).cast(pa.float64()) for name in "ab")
    return pc.divide(numerator, denominator).to_numpy()


def _strip_decoration(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if _find_cell(text, r"[^\d.,-]|\d-$") is None:
        return text
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    if _find_cell(text, _SPACING) is not None:
        # Only a space or apostrophe that groups digits may stand between them.
        text = pc.replace_substring_regex(text, rf"(\d){_SPACING}(\d\d?(?:\D|$)|\d{{4}})", r"\1?\2")
        text = pc.replace_substring_regex(text, _SPACING, "")
    if _find_cell(text, r"[)-]$") is not None:
        text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    # Before the currency, which would otherwise take MIO for a code.
    letters = " ".join(pc.unique(pc.replace_substring_regex(text, r"^.*\d", "")).to_pylist())
    for suffix, exponent in _EXPONENTS.items():
        if re.search(suffix, letters, re.IGNORECASE):
            pattern = rf"(\d)(?i:{suffix})\.?(?:{_CURRENCY})?$"
            text = pc.replace_substring_regex(text, pattern, rf"\1{exponent}")
    if _find_cell(text, r"[^\de.,+-]") is None:
        return text
    return pc.replace_substring_regex(text, _DECORATION, r"\1")


def _build_pattern(mark: str) -> str:
    """Digits are grouped in threes or, in India, in twos before the last three."""
    decimal, group = _MARKS[mark]
    integer = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"
    return rf"^[+-]?(?:(?:{integer})(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][+-]?\d+)?$"


def _find_cell(text: pa.ChunkedArray, pattern: str) -> str | None:
    matches = text.filter(pc.match_substring_regex(text, pattern))
    return matches[0].as_py() if len(matches) else None


def _detect_mark(table: Table, text: pa.ChunkedArray, options: ParseOptions) -> str | None:
    """The decimal mark, if some cell can be read in only one way."""
    point, comma = (
        np.asarray(pc.match_substring_regex(text, _build_pattern(mark))) for mark in _MARKS
    )
    only_point, only_comma = text.filter(point & ~comma), text.filter(comma & ~point)
    if len(only_point) and len(only_comma):
        raise TickercastError(
            f"{table.label} has both {only_point[0]} and {only_comma[0]} in one column. Correct "
            f"it, or keep one kind with {options.format_key('decimal')}=point or =comma."
        )
    return "point" if len(only_point) else "comma" if len(only_comma) else None


def _infer_mark(
    table: Table,
    text: pa.ChunkedArray,
    detected: set[str | None],
    others: Iterable[pa.ChunkedArray],
    options: ParseOptions,
) -> str:
    marks = [mark for mark in detected if mark]
    ambiguous = _find_cell(text, r"^[+-]?\d+[.,]\d{3}(e.*)?$")
    if len(marks) == 1 or ambiguous is None:
        return marks[0] if marks else "point"
    if not marks:
        if "." in ambiguous and table.separator != ";":
            return "point"
        # A file that leaves large numbers ungrouped has no grouping mark.
        if table.separator != "," and any(_find_cell(other, r"^\d{5,7}$") for other in others):
            return "point" if "." in ambiguous else "comma"
    raise TickercastError(
        f"{table.label}: the mark in {ambiguous} could be a decimal or a thousands separator. "
        f"Set the decimal mark with {options.format_key('decimal')}=point or =comma."
    )


def _parse_floats(text: pa.ChunkedArray, mark: str) -> Floats:
    ungrouped = pc.replace_substring(text, "," if mark == "point" else ".", "")
    valid = pc.match_substring_regex(text, _build_pattern(mark))
    return _cast_floats(pc.replace_substring(ungrouped, ",", "."), valid)


def _cast_floats(text: pa.ChunkedArray, valid: pa.ChunkedArray) -> Floats:
    return pc.if_else(valid, text, None).cast(pa.float64()).to_numpy()
