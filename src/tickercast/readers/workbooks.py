"""The sheets of an Excel or OpenDocument workbook as CSV."""

import csv
import io
import re
import zipfile

lazy from python_calamine import CalamineWorkbook

from tickercast.readers.options import UnreadableError

# The parser allocates the whole rectangle around a sheet's values, at 32 bytes a cell.
MAX_EMPTY_CELLS, MAX_EMPTY_RATIO = 3_000_000, 20
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")


def read_sheets(label: str, data: bytes) -> dict[str, bytes]:
    """The CSV text of each sheet that can hold a table; of the first if none can."""
    if zipfile.is_zipfile(io.BytesIO(data)):
        archive = zipfile.ZipFile(io.BytesIO(data))
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                _check_extent(label, archive.read(name))
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
        ]
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    return {sheet.name: _format_csv(sheet.to_python()) for sheet in tables or sheets[:1]}


def _check_extent(label: str, sheet_xml: bytes) -> None:
    """Refuse a nearly empty rectangle. The sheet's declared dimension is not reliable."""
    cell_count, last_row, last_column = 0, 0, b""
    for match in _FILLED_CELL.finditer(sheet_xml):
        cell_count += 1
        last_row = max(last_row, int(match[2]))
        if (len(match[1]), match[1]) > (len(last_column), last_column):
            last_column = match[1]
    width = sum((letter - 64) * 26**power for power, letter in enumerate(last_column[::-1]))
    if last_row * width > max(MAX_EMPTY_CELLS, MAX_EMPTY_RATIO * cell_count):
        raise UnreadableError(
            f"{label} has only {cell_count:,} values, but they extend to row {last_row} and column "
            f"{last_column.decode()}. Delete the stray cells there, or save the table as CSV."
        )


def _format_csv(rows: list[list]) -> bytes:
    # A workbook stores the ticker 7203 and the date 20240131 as floats.
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in rows
        if row.count("") < len(row)
    )
    return text.getvalue().encode()
