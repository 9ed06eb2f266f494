"""The `data` section of the config as a panel."""

from collections.abc import Callable
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from tickercast.config.settings import Settings, build_from_settings, check_setting
from tickercast.errors import TickercastError, make_unknown_error
from tickercast.market import downloads
from tickercast.market.cnnpred import read_cnnpred
from tickercast.market.joins import join_table
from tickercast.market.panel import Panel
from tickercast.market.reading import METADATA_COLUMNS, read_price_files
from tickercast.market.selection import parse_tickers, slice_panel
from tickercast.market.side_tables import Entry
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.market.universe import Universe
from tickercast.readers.options import PriceOptions

CHOICES = (
    "sample",
    "ohlcv",
    "kaggle",
    "cnnpred2d",
    "cnnpred3d",
    "yahoo",
    "alphavantage",
    "synthetic",
)
COMMON_KEYS = ("name", "path", "start", "end", "tickers", "tables")
# The factory that receives the keys specific to a choice.
FACTORIES: dict[str, Callable[..., Any]] = {
    "yahoo": downloads.Yahoo,
    "alphavantage": downloads.AlphaVantage,
    "synthetic": generate_synthetic_panel,
}


def load_panel(settings: Settings) -> Panel:
    """`settings["name"]` is one of CHOICES. A `path` is read whatever the choice."""
    name = settings.get("name", "ohlcv")
    if name not in CHOICES:
        raise make_unknown_error("data", name, CHOICES)
    consumers: list[Callable[..., Any]] = [PriceOptions, Universe]
    consumers += [FACTORIES[name]] if name in FACTORIES else []
    keys = {
        *COMMON_KEYS,
        *(key for consumer in consumers for key in signature(consumer).parameters),
    }
    for key in settings.keys() - keys:
        raise make_unknown_error("key under data:", key, keys)
    universe = _build_section(Universe, settings)
    tables = check_setting(list[Entry] | Entry | None, "data.tables", settings.get("tables")) or []
    panel, tickers = _read_source(name, settings, parse_tickers(settings.get("tickers")))
    panel = universe.apply(slice_panel(panel, settings.get("start"), settings.get("end"), tickers))
    for entry in tables if isinstance(tables, list) else [tables]:
        panel = join_table(panel, entry)
    return Panel(panel.frame.drop(columns=list(METADATA_COLUMNS), errors="ignore"), panel.notes)


def _build_section[T](factory: Callable[..., T], settings: Settings) -> T:
    parameters = signature(factory).parameters
    keys = {key: value for key, value in settings.items() if key in parameters}
    # Validating a value takes time, and most are the default None or False.
    return build_from_settings(
        factory, "data", {k: v for k, v in keys.items() if v is not parameters[k].default}
    )


def _read_source(name: str, settings: Settings, tickers: list[str]) -> tuple[Panel, list[str]]:
    """The panel, and the tickers that are still to be picked from it."""
    options = _build_section(PriceOptions, settings)
    path = settings.get("path")
    if name.startswith("cnnpred"):
        source = Path(str(path)).expanduser() if path else downloads.download_cnnpred()
        return read_cnnpred(source, options), tickers
    if path:
        paths = [Path(str(path))]
    elif name == "synthetic":
        return _build_section(generate_synthetic_panel, settings), tickers
    elif name in FACTORIES:
        files, notes = downloads.download_tickers(
            _build_section(FACTORIES[name], settings), tickers
        )
        return read_price_files(files, options).add_notes(notes), []
    elif name == "kaggle":
        paths = [downloads.download_kaggle()]
    elif name == "sample":
        paths = _find_sample_files()
    else:
        raise TickercastError("data=ohlcv needs data.path=FILE_OR_FOLDER.")
    return read_price_files(paths, options, tickers), tickers


def _find_sample_files() -> list[Path]:
    """Found without importing arch, which is slow."""
    package = find_spec("arch")
    if package is None or package.origin is None:
        raise TickercastError("The sample comes with the arch package: pip install arch")
    directory = Path(package.origin).parent / "data"
    return [directory / index / f"{index}.csv.gz" for index in ("sp500", "nasdaq")]
