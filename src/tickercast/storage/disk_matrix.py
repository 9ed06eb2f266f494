"""A float32 matrix in a file, of which only the requested rows are ever in memory."""

import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tickercast.arrays import Floats, Ints

BLOCK_BYTES = 2**22  # read at a time


class DiskMatrix:
    """Read like an array, but always as a copy. The file may be renamed or deleted.

    A memory map would keep every page that it touches resident, and crash on a full disk.
    """

    def __init__(self, path: Path, shape: tuple[int, int], *, create: bool = False) -> None:
        """The file starts with the rows, and may hold other data after them."""
        self.shape = shape
        self.row_bytes = shape[1] * np.dtype(np.float32).itemsize
        self.nbytes = shape[0] * self.row_bytes
        self._block_rows = BLOCK_BYTES // self.row_bytes + 1
        self._file = path.open("w+b" if create else "rb", buffering=0)
        weakref.finalize(self, self._file.close)
        if create:
            self._file.truncate(self.nbytes)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)

    def __getitem__(self, rows: Any) -> Floats:
        """`rows` is a slice without a step, a mask, or row indices [n]."""
        if not isinstance(rows, slice):
            return self.take(np.flatnonzero(rows) if rows.dtype == bool else rows)
        start, stop, _ = rows.indices(len(self))
        values = np.empty((stop - start, self.shape[1]), np.float32)
        self._transfer_bytes(os.preadv, values, start)
        return values

    def write_rows(self, rows: slice, values: Floats) -> None:
        self._transfer_bytes(os.pwritev, values, rows.indices(len(self))[0])

    def take(self, rows: Ints, axis: int = 0) -> Floats:
        assert axis == 0
        values = np.empty((len(rows), self.shape[1]), np.float32)
        order = np.argsort(rows, kind="stable")
        boundaries = np.flatnonzero(np.diff(rows[order] // self._block_rows)) + 1
        for indices in np.split(order, boundaries) if len(rows) else ():
            first, last = rows[indices[[0, -1]]].tolist()
            values[indices] = self[first : last + 1][rows[indices] - first]
        return values

    def iterate_blocks(self) -> Iterator[Floats]:
        step = self._block_rows
        return (self[start : start + step] for start in range(0, len(self), step))

    def _transfer_bytes(self, transfer: Any, values: Floats, first_row: int) -> None:
        """`transfer` takes an offset, so threads and forked processes can share the file."""
        pending, offset = values.reshape(-1).view(np.uint8), first_row * self.row_bytes
        while len(pending):
            byte_count = transfer(self._file.fileno(), [pending[:BLOCK_BYTES]], offset)
            if not byte_count:
                raise OSError(f"{self._file.name} ends at byte {offset} of {self.nbytes}.")
            pending, offset = pending[byte_count:], offset + byte_count


@dataclass(frozen=True)
class DiskColumns:
    """A write-only view of `matrix[:, columns]`."""

    matrix: DiskMatrix
    columns: slice

    def __setitem__(self, index: tuple[slice, Any], values: Floats) -> None:
        rows, columns = index
        block = self.matrix[rows]
        block[:, self.columns][:, columns] = values
        self.matrix.write_rows(rows, block)
