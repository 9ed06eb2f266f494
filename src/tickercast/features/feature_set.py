"""The features that a config names, as one matrix."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from struct import Struct
from typing import Any

import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest

from tickercast.arrays import Floats
from tickercast.config.formula_overrides import FORMULAS_KEY
from tickercast.config.settings import Settings
from tickercast.errors import TickercastError
from tickercast.features.base import Feature, MatrixFeature, build_features
from tickercast.market.panel import Panel
from tickercast.storage.cache import load_or_compute
from tickercast.storage.disk_matrix import DiskColumns, DiskMatrix
lazy from tickercast.features.formulas import Formulas

log = logging.getLogger(__name__)

type Matrix = tuple[Floats, list[str]]

MIN_CACHED_ROWS = 200_000  # below this, computing takes a fraction of a second
MIN_DISK_VALUES = 2**26  # 268 MB
SHAPE_FORMAT = Struct("<QQ")
BLOCK_ROWS = 4096  # columns interleave several times faster in blocks that fit the CPU's cache

_allocate_array = partial(np.empty, dtype=np.float32)


class FeatureSet:
    """`columns` maps feature names to their settings, and `formulas` column names to their text.

    In the matrix, the columns of formulas come first and a panel's extra columns last.
    """

    def __init__(self, columns: Settings, formulas: Settings | None = None) -> None:
        self.features = build_features("features.columns", columns)
        if formulas:
            self.features[FORMULAS_KEY] = Formulas.from_settings(formulas)
        self.history = max((feature.history for feature in self.features.values()), default=1)
        self.cross_sectional = any(feature.cross_sectional for feature in self.features.values())
        # The cache notices changes to this package's code only.
        self.cacheable = not any(feature.is_external for feature in self.features.values())

    def is_cached(self, panel: Panel) -> bool:
        return self.cacheable and bool(self.features) and len(panel) >= MIN_CACHED_ROWS

    def compute_matrix(self, panel: Panel) -> Matrix:
        """A float32 matrix [rows, F] with NaN where a value is unknown, and its column names."""
        if not self.is_cached(panel):
            return self._compute_matrix(panel)
        key = ("features", panel.fingerprint, self.features)
        return load_or_compute(
            key, lambda: self._compute_matrix(panel), _write_matrix, _read_matrix
        )

    def open_matrix(self, panel: Panel) -> tuple[Any, list[str]]:
        """`compute_matrix`, except that a large matrix of formulas is a DiskMatrix in the cache."""
        width = sum(len(f.names) for f in self.features.values() if isinstance(f, MatrixFeature))
        is_large = self.is_cached(panel) and len(panel) * width >= MIN_DISK_VALUES
        if not (is_large and hasattr(os, "preadv")):
            return self.compute_matrix(panel)
        written: list[tuple[DiskMatrix, list[str]]] = []

        def write_entry(_: object, path: Path) -> None:
            matrix, names = self._compute_matrix(panel, partial(DiskMatrix, path, create=True))
            _append_trailer(path, matrix, names)
            written.append((matrix, names))

        key = ("disk features", panel.fingerprint, self.features)
        stored = load_or_compute(key, lambda: None, write_entry, _open_disk_matrix)
        # With neither, the cache cannot be written.
        return stored or (written[0] if written else self._compute_matrix(panel))

    def _compute_matrix(
        self,
        panel: Panel,
        allocate: Callable[[tuple[int, int]], Any] = _allocate_array,
    ) -> tuple[Any, list[str]]:
        wide = {name: f for name, f in self.features.items() if isinstance(f, MatrixFeature)}
        columns = compute_columns({n: f for n, f in self.features.items() if n not in wide}, panel)
        names: list[str] = []
        for feature_name, feature in wide.items():
            for name in {*names, *columns}.intersection(feature.names):
                raise _make_repeat_error(feature_name, name)
            names += feature.names
        for extra in panel.extras:
            name = extra
            while name in columns or name in names:
                name += "_extra"
            if name != extra:
                log.warning("The data's column %r is now %r: a feature has its name.", extra, name)
            columns[name] = _cast_float32(panel[extra])
        if not columns and not names:
            raise TickercastError("There are no features. Choose a set, such as features=default.")
        matrix, offset = allocate((len(panel), len(names) + len(columns))), 0
        for feature in wide.values():
            feature.write_matrix(panel, _select_columns(matrix, offset, len(feature.names)))
            offset += len(feature.names)
        remainder = _select_columns(matrix, offset, len(columns))
        for start in range(0, len(panel) if columns else 0, BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            remainder[block, :] = np.array([values[block] for values in columns.values()]).T
        return matrix, [*names, *columns]


def _select_columns(matrix: Any, start: int, count: int) -> Any:
    """A view for writing."""
    columns = slice(start, start + count)
    return DiskColumns(matrix, columns) if isinstance(matrix, DiskMatrix) else matrix[:, columns]


def compute_columns(features: dict[str, Feature], panel: Panel) -> dict[str, Floats]:
    """The features' columns by name, as float32."""
    columns: dict[str, Floats] = {}
    for feature_name, feature in features.items():
        for name, values in feature.columns(panel):
            if name in columns:
                raise _make_repeat_error(feature_name, name)
            if np.shape(values) != (len(panel),):
                raise TickercastError(
                    f"The feature {feature_name!r} gives its column {name!r} the shape "
                    f"{np.shape(values)}. It must have one value for each of {len(panel)} rows."
                )
            columns[name] = _cast_float32(values)
            del values  # before the next column is allocated
    return columns


def _make_repeat_error(feature_name: str, name: str) -> TickercastError:
    key = feature_name if feature_name == FORMULAS_KEY else f"features.columns.{feature_name}"
    return TickercastError(
        f"The feature {feature_name!r} gives a second column named {name!r}. Remove the repeat "
        f"from {key}, or rename the column."
    )


def _cast_float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        single = np.array(values, np.float32)
    single[np.isinf(single)] = np.nan
    return single


def _compute_checksum(values: Floats | DiskMatrix, names: list[str]) -> str:
    """XXH3 is many times as fast as the CRC of an npz file."""
    digest = xxh3_64()
    for block in values.iterate_blocks() if isinstance(values, DiskMatrix) else [values]:
        digest.update(block.data)
    return digest.hexdigest() + xxh3_64_hexdigest(repr(names).encode())


def _write_matrix(matrix: Matrix, path: Path) -> None:
    with path.open("wb") as file:
        for array in (*matrix, _compute_checksum(*matrix)):
            np.save(file, array)


def _read_matrix(path: Path) -> Matrix:
    with path.open("rb") as file:
        values, names, checksum = np.load(file), np.load(file).tolist(), np.load(file)
    _verify_checksum(path, values, names, checksum)
    return values, names


def _verify_checksum(
    path: Path, values: Floats | DiskMatrix, names: list[str], checksum: Any
) -> None:
    if checksum != _compute_checksum(values, names):
        raise ValueError(f"The checksum of {path} does not match its content.")


def _append_trailer(path: Path, matrix: DiskMatrix, names: list[str]) -> None:
    """After the rows: the names and the checksum, then the matrix's shape in the last bytes."""
    with path.open("ab") as file:
        np.save(file, names)
        np.save(file, _compute_checksum(matrix, names))
        file.write(SHAPE_FORMAT.pack(*matrix.shape))


def _open_disk_matrix(path: Path) -> tuple[DiskMatrix, list[str]]:
    with path.open("rb") as file:
        file.seek(-SHAPE_FORMAT.size, os.SEEK_END)
        row_count, column_count = SHAPE_FORMAT.unpack(file.read())
        matrix = DiskMatrix(path, (row_count, column_count))
        file.seek(matrix.nbytes)
        names, checksum = np.load(file).tolist(), np.load(file)
    _verify_checksum(path, matrix, names, checksum)
    return matrix, names
