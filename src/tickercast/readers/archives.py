"""Extract the tables of a file: itself, the members of an archive or the sheets of a workbook."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tickercast.errors import TickercastError
from tickercast.readers.directories import HIDDEN_PREFIXES
from tickercast.readers.options import ParseOptions, UnreadableError
from tickercast.readers.tickers import SUFFIXES, derive_ticker, derive_tickers
from tickercast.readers.workbooks import read_sheets

DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
# Prices compress about tenfold. A far higher ratio indicates a damaged or hostile archive.
MAX_COMPRESSION_RATIO, MIN_LIMIT_BYTES = 200, 50_000_000
MAX_DEPTH = 3


@dataclass(frozen=True)
class Document:
    """One table's bytes. `label` is for messages; `ticker` is the one that its name suggests."""

    label: str
    ticker: str
    data: bytes


def extract_documents(file: str, options: ParseOptions, ticker: str = "") -> Iterator[Document]:
    """`ticker` replaces the one that the name of `file` suggests."""
    with convert_errors(file), open(file, "rb", buffering=0) as stream:  # noqa: PTH123 - Path is slow
        size = stream.seek(0, io.SEEK_END)
        extractor = _Extractor(file, size, options)
        extractor.reserve_bytes(size)
        stream.seek(0)
        document = Document(file, ticker or derive_ticker(file), stream.readall())
        yield from extractor.extract_documents(document, 0)


@contextmanager
def convert_errors(label: str) -> Iterator[None]:
    """Raise UnreadableError for the errors that each format's library has for a damaged file."""
    try:
        yield
    except TickercastError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        raise UnreadableError(f"{label} cannot be read ({cause}). Save it again.") from None


def create_size_error(label: str, options: ParseOptions) -> TickercastError:
    return TickercastError(
        f"{label} exceeds the limit of {options.max_gb:g} GB, uncompressed. "
        f"Split it, or raise {options.format_key('max_gb')} if there is memory for it."
    )


class _Extractor:
    """Opens one file, and counts all extracted bytes against the limits."""

    def __init__(self, file: str, size: int, options: ParseOptions) -> None:
        self._file, self._options = file, options
        self._max_bytes = min(
            int(options.max_gb * 1e9), max(MIN_LIMIT_BYTES, MAX_COMPRESSION_RATIO * size)
        )
        self._byte_count = 0

    def reserve_bytes(self, size: int) -> None:
        self._byte_count += size
        if self._byte_count > self._options.max_gb * 1e9:
            raise create_size_error(self._file, self._options)
        if self._byte_count > self._max_bytes:
            raise TickercastError(
                f"{self._file} expands beyond the limit of {MAX_COMPRESSION_RATIO} times its size, "
                "which price files do not. If you trust it, extract it first."
            )

    def extract_documents(self, document: Document, depth: int) -> Iterator[Document]:
        label, data = document.label, document.data
        if depth > MAX_DEPTH:
            raise UnreadableError(
                f"{label} has over {MAX_DEPTH} nested archives. Extract it first."
            )
        if data[:3] in DECOMPRESSORS:
            stream = DECOMPRESSORS[data[:3]](io.BytesIO(data))
            content = stream.read(self._max_bytes - self._byte_count + 1)
            self.reserve_bytes(len(content))
            yield from self.extract_documents(Document(label, document.ticker, content), depth + 1)
        elif data.startswith(b"PK\x03\x04"):
            yield from self._extract_members(document, depth)
        elif data.startswith(XLS_SIGNATURE):
            yield from _extract_sheets(document)
        else:
            yield document

    def _extract_members(self, document: Document, depth: int) -> Iterator[Document]:
        archive = zipfile.ZipFile(io.BytesIO(document.data))
        # zipfile never yields more than a member declares.
        self.reserve_bytes(sum(member.file_size for member in archive.infolist()))
        if WORKBOOK_MEMBERS & set(archive.namelist()):
            yield from _extract_sheets(document)
            return
        members = {
            f"{document.label}/{member.filename}": member
            for member in archive.infolist()
            if SUFFIXES.search(member.filename)
            and not Path(member.filename).name.startswith(HIDDEN_PREFIXES)
        }
        extracted = set()
        for label, ticker in derive_tickers(sorted(members), document.label).items():
            member = members[label]
            if (identity := (ticker, member.CRC, member.file_size)) not in extracted:
                extracted.add(identity)
                content = Document(label, ticker, archive.read(member))
                yield from self.extract_documents(content, depth + 1)


def _extract_sheets(document: Document) -> Iterator[Document]:
    """Where several sheets hold tables, their names are the tickers."""
    sheets = read_sheets(document.label, document.data)
    for name, data in sheets.items():
        if len(sheets) > 1:
            yield Document(f"{document.label}/{name}", name.strip().upper(), data)
        else:
            yield Document(document.label, document.ticker, data)
