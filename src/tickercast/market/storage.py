"""A panel and its notes in one file: Parquet for a run directory, Arrow IPC for the cache."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64
lazy import pyarrow.parquet as pq

from tickercast.market.panel import Note, Panel
from tickercast.storage.files import write_atomically

CHECKSUM_BYTES = 8


def write_panel(panel: Panel, path: str | Path) -> None:
    """Write Parquet that `read_panel` turns into a panel with the same fingerprint."""
    tickers = pa.DictionaryArray.from_arrays(panel.ticker_ids, pa.array(panel.tickers, pa.string()))
    table = _build_table(panel, tickers)
    with write_atomically(Path(path)) as partial:
        # Dictionaries of prices and statistics double the time, and nothing reads by range.
        pq.write_table(
            table,
            partial,
            compression="snappy",  # zstd saves a quarter of the bytes in twice the time
            use_dictionary=["ticker", "date"],
            write_statistics=False,
            write_page_checksum=True,
        )


def read_panel(path: str | Path) -> Panel:
    table = pq.ParquetFile(path, page_checksum_verification=True).read()
    tickers, notes = _parse_metadata(table.schema)
    frame = table.to_pandas(split_blocks=True)
    frame["ticker"] = frame["ticker"].cat.set_categories(tickers)
    return Panel(frame, notes)


def dump_panel(panel: Panel, path: Path) -> None:
    """Write an uncompressed Arrow IPC stream, then its checksum, for which IPC has no field."""
    table = _build_table(panel, pa.array(panel.frame["ticker"].array.codes))
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    checksum = xxh3_64(np.memmap(path, mode="r").data).digest()
    with path.open("ab") as file:
        file.write(checksum)


def map_panel(path: Path) -> Panel:
    """Memory-map the output of `dump_panel`, copy-on-write. Raise OSError if it is damaged."""
    data = np.asarray(np.memmap(path, mode="c"))
    stream = data[:-CHECKSUM_BYTES].data
    if xxh3_64(stream).digest() != data[-CHECKSUM_BYTES:].tobytes():
        raise OSError(f"{path} is damaged: its checksum does not match.")
    batch = pa.ipc.open_stream(pa.py_buffer(stream)).read_next_batch()
    tickers, notes = _parse_metadata(batch.schema)
    columns = {}
    # Arrow's to_numpy gives read-only views, and users edit the frame that read_prices returns.
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        buffer, dtype = column.buffers()[1], column.type.to_pandas_dtype()
        if dtype is np.bool_:
            bits = np.frombuffer(buffer, np.uint8)
            columns[name] = np.unpackbits(bits, count=len(batch), bitorder="little").view(dtype)
        else:
            offset = buffer.address - data.ctypes.data
            columns[name] = np.frombuffer(data, dtype, len(batch), offset)
    columns["ticker"] = pd.Categorical.from_codes(columns["ticker"], tickers, validate=False)
    return Panel(pd.DataFrame(columns, copy=False), notes)


def _build_table(panel: Panel, tickers: pa.Array) -> pa.Table:
    # NaN is stored as a value, bit for bit, because the fingerprint includes its sign.
    columns = {name: pa.array(panel[name]) for name in panel.frame.columns[1:]}
    metadata = {"tickers": panel.tickers, "notes": [astuple(note) for note in panel.notes]}
    return pa.table({"ticker": tickers, **columns}, metadata={"panel": json.dumps(metadata)})


def _parse_metadata(schema: pa.Schema) -> tuple[list[str], tuple[Note, ...]]:
    metadata = json.loads(schema.metadata[b"panel"])
    return metadata["tickers"], tuple(Note(*fields) for fields in metadata["notes"])
