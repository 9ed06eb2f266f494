"""A document as named columns: the dialect and header of text, or Parquet as it is."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet as pq
lazy from charset_normalizer import from_bytes

from tickercast.arrays import Mask
from tickercast.errors import TickercastError
from tickercast.readers.archives import (
    Document,
    convert_errors,
    create_size_error,
    extract_documents,
)
from tickercast.readers.dates import looks_like_date
from tickercast.readers.directories import list_files
from tickercast.readers.headers import find_column, has_role, match_roles
from tickercast.readers.notes import Note
from tickercast.readers.options import ParseOptions, UnreadableError

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
SEPARATORS = "\t;|, "  # those that also occur inside cells come last
SAMPLE_LINES = 200
SAMPLE_BYTES = 4_000_000
_DECIMAL = re.compile(r"\d+[.,]\d+")

type Row = list[str]


@dataclass
class Table:
    """Columns of text, or typed ones from Parquet. Without a header they are named 1, 2, ..."""

    label: str
    names: Row
    columns: list[pa.ChunkedArray]
    other_headers: list[Row] = field(default_factory=list)  # nearest to the names first
    separator: str = ","
    has_header: bool = True
    notes: list[Note] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)  # the lines above the header

    def get_text(self, index: int) -> pa.ChunkedArray:
        return pc.utf8_trim_whitespace(self.columns[index].cast(pa.string())).fill_null("")

    def match_cells(self, index: int, pattern: str) -> Mask:
        return np.asarray(pc.match_substring_regex(self.get_text(index), pattern))

    def filter_rows(self, rows: Mask) -> None:
        if not rows.all():
            self.columns = [column.filter(rows) for column in self.columns]


def read_single_table(path: str, options: ParseOptions) -> Table:
    return read_table(read_single_document(path, options), options)


def read_single_document(path: str, options: ParseOptions) -> Document:
    files, _ = list_files(Path(path).expanduser())
    documents = [document for file in files for document in extract_documents(file, options)]
    if len(documents) != 1:
        raise TickercastError(
            f"{path} holds {len(documents)} tables. Name a file with exactly one."
        )
    return documents[0]


def read_table(document: Document, options: ParseOptions) -> Table:
    with convert_errors(document.label):
        if document.data.startswith(b"PAR1"):
            return _read_parquet(document, options)
        return _read_text(document, options)


def _read_parquet(document: Document, options: ParseOptions) -> Table:
    file = pq.ParquetFile(pa.BufferReader(document.data))
    metadata = file.metadata
    byte_count = sum(
        metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
    )
    if max(byte_count, 8 * metadata.num_rows * metadata.num_columns) > options.max_gb * 1e9:
        raise create_size_error(document.label, options)
    table = file.read()
    names = [re.sub(r"__index_level_\d+__", "", name) for name in table.column_names]
    return Table(document.label, names, table.columns)


def _read_text(document: Document, options: ParseOptions) -> Table:
    label, text = document.label, _decode_text(document, options)
    head = text[:SAMPLE_BYTES].splitlines(keepends=True)[:SAMPLE_LINES]
    lines = [line.decode(errors="ignore").strip("\r\n") for line in head]
    separator, rows, records = _detect_dialect(label, lines, options)
    width = Counter(len(rows[index]) for index in records).most_common(1)[0][0]
    header = _find_header_row(rows, records, width, options)
    text = text[sum(map(len, head[: records[0] if header is None else header + 1])) :]
    columns, notes = _parse_columns(label, text, separator, width)
    if header is None:
        names = [str(index + 1) for index in range(width)]
        return Table(label, names, columns, [], separator, has_header=False, notes=notes)
    below = rows[header + 1 : next(index for index in records if index > header)]
    # A bar without a date is no further header.
    if stop := [i for i, row in enumerate(below) if any(map(_DECIMAL.fullmatch, row))][:1]:
        below = below[: stop[0]]
    header_rows = [rows[header], *below[:2], *[row for row in rows[:header] if any(row)][-1:]]
    names, *others = ((row + [""] * width)[:width] for row in header_rows)
    # Under a header of two levels, pandas names the index on a row of its own.
    cells = [(index, cell) for row in below[-1:] for index, cell in enumerate(row[:width]) if cell]
    if len(cells) == 1 and has_role(cells[0][1], "date"):
        names[cells[0][0]] = cells[0][1]
    table = Table(label, names, columns, others, separator, notes=notes, titles=lines[:header])
    unnamed = range(len(rows[header]), width)
    if any(rows[header][width:]) or any(table.match_cells(index, ".").any() for index in unnamed):
        raise UnreadableError(
            f"{label} names {len(rows[header])} columns, but its rows have {width} cells. "
            f"Name every column, and put numbers that contain {separator!r} in quotes."
        )
    return table


def _decode_text(document: Document, options: ParseOptions) -> bytes:
    encodings = [options.encoding] if options.encoding else ENCODINGS
    decoded = from_bytes(document.data, cp_isolation=encodings, threshold=1.0).best()
    if decoded is None:
        raise UnreadableError(
            f"{document.label} is not CSV, Excel or Parquet, or its encoding is unusual. "
            f"If so, name it, as in {options.format_key('encoding')}=gb18030."
        )
    return str(decoded).encode()


def _detect_dialect(
    label: str, lines: list[str], options: ParseOptions
) -> tuple[str, list[Row], list[int]]:
    """The separator, the lines cut by it, and which of those hold data.

    It is the first to set a date apart in about as many lines as any other does. csv.Sniffer is
    no help here: title rows defeat it, and it takes decimal commas for separators.
    """
    rows, records = {}, {}
    for candidate in SEPARATORS:
        rows[candidate] = [_split_line(line, candidate) for line in lines]
        records[candidate] = [
            i for i, row in enumerate(rows[candidate]) if _is_record(row, options)
        ]
        if 2 * len(records[candidate]) > len(lines):  # no later one can have twice as many
            break
    max_count = max(map(len, records.values()))
    if not max_count:
        raise UnreadableError(
            f"{label} has no rows with a date and a value in its first {SAMPLE_LINES} lines, which "
            f"start {' '.join(lines)[:80]!r}. If its dates are unusual, describe them, as in "
            f"{options.format_key('date_format')}=%d%m%y."
        )
    separator = next(
        candidate for candidate in SEPARATORS if 2 * len(records[candidate]) > max_count
    )
    return separator, rows[separator], records[separator]


def _split_line(line: str, separator: str) -> Row:
    if separator not in line:
        return [line.strip()]
    if '"' not in line and separator != " ":
        return list(map(str.strip, line.split(separator)))
    cells = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(cells, [])]


def _is_record(row: Row, options: ParseOptions) -> bool:
    # A header may hold tickers such as 005930, which could be counts of days.
    heading = len(row) < 2 or row[0].lower() in ("date", "ticker")
    cells = row if len(row) < 100 else row[:10] + row[-10:]  # a wide table has it at one end
    return not heading and any(looks_like_date(cell, options) for cell in cells)


def _find_header_row(
    rows: list[Row], records: list[int], width: int, options: ParseOptions
) -> int | None:
    """The row with the most known headers, if at least two; else the fullest above the data."""
    overrides = [name for name in options.columns.values() if name]
    sizes = [sum(map(bool, row)) for row in rows]
    role_counts = {
        index: sum(
            _is_known(cell) or find_column(cell, overrides) is not None
            for cell in rows[index]
            if cell
        )
        for index in range(records[-1])
        if index not in records and len(rows[index]) > 1
    }
    if max(role_counts.values(), default=0) > 1:
        return max(role_counts, key=role_counts.__getitem__)
    # Details of the export, such as "Exported,2024-01-31", look like records but are short.
    median_size = median(sizes[index] for index in records)
    first = next(index for index in records if sizes[index] > min(2, median_size - 1))
    above = [
        index
        for index in role_counts
        if index < first and 2 * sizes[index] >= min(width, median_size)
    ]
    return max(above, key=lambda index: (role_counts[index], sizes[index], index), default=None)


def _is_known(header: str) -> bool:
    """A percent sign alone does not count, since a row of units has many."""
    return bool(match_roles(header).keys() - {"change"})


def _parse_columns(
    label: str, body: bytes, separator: str, width: int
) -> tuple[list[pa.ChunkedArray], list[Note]]:
    notes = []

    def skip_row(row: pyarrow.csv.InvalidRow) -> str:
        if re.search(r"\d", row.text):
            notes.append(
                Note("lines with too few or too many cells", detail=f"{label}: {row.text[:80]}")
            )
        return "skip"

    # pyarrow knows neither runs of spaces as separators nor spaces before a quote.
    if separator == " ":
        body = re.sub(rb"(?m)^ +| +(?=[ \r]|$)", b"", body)
    body = body.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    if body.count(b'"') % 2:
        raise UnreadableError(f"{label} has a quotation mark that is never closed. Remove it.")
    names = [str(index) for index in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_row
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if len(notes) > max(5, len(table) / 10):
        raise TickercastError(
            f"{len(notes):,} lines do not have {width} cells like the others, as in "
            f"{notes[0].detail}. Put cells that contain {separator!r} in quotes."
        )
    return table.columns, notes
