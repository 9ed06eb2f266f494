"""Download prices into the cache directory, from where they are read like any other file."""

import json
import logging
import os
import re
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from importlib.util import find_spec
from io import BytesIO, StringIO
from pathlib import Path
from typing import Literal
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import urlopen

import pandas as pd
from filelock import FileLock
from pydantic import NonNegativeFloat
lazy import kagglehub
lazy import yfinance
lazy from rich.console import Console
lazy from rich.progress import track
lazy from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

from tickercast.errors import (
    DownloadError,
    MissingExtraError,
    TickercastError,
    make_missing_extra_error,
)
from tickercast.market.panel import Note
from tickercast.readers.notes import format_date
from tickercast.storage.cache import get_cache_directory
from tickercast.storage.files import write_atomically

KAGGLE_HANDLE = "borismarjanovic/price-volume-data-for-all-us-stocks-etfs/versions/3"
CNNPRED_URL = (
    "https://archive.ics.uci.edu/static/public/554/"
    "cnnpred+cnn+based+stock+market+prediction+using+a+diverse+set+of+variables.zip"
)
ALPHA_VANTAGE_URL = "https://www.alphavantage.co/query"
KEY_VARIABLE = "ALPHAVANTAGE_API_KEY"
RETRY_DELAYS = (2, 15, 60)  # seconds before each retry of a throttled request
TIMEOUT_SECONDS = 60
MAX_BYTES = 200_000_000
OLD_DOWNLOAD, NO_DOWNLOAD = "old downloads", "tickers without a download"  # kinds of note
REMEDY = "If you are offline or have the files already, pass data.path=FILE_OR_FOLDER."


class ThrottledError(TickercastError):
    """The request was rate-limited, and may succeed after a delay."""


class NoPricesError(TickercastError):
    """The service works, but has nothing for this ticker."""


@dataclass(frozen=True)
class Yahoo:
    interval: Literal["1d", "1wk", "1mo", "1h", "30m", "15m", "5m", "1m"] = "1d"
    refresh_hours: NonNegativeFloat = 12

    @property
    def directory(self) -> str:
        return f"yahoo/{self.interval}"

    def fetch(self, ticker: str) -> pd.DataFrame:
        if find_spec("yfinance") is None:
            raise make_missing_extra_error("data=yahoo", "yahoo")
        # Otherwise a failed connection looks like a delisted ticker.
        yfinance.config.debug.hide_exceptions = False
        try:
            bars = yfinance.Ticker(ticker).history(
                period="max", interval=self.interval, auto_adjust=False, actions=False
            )
        except YFRateLimitError:
            raise ThrottledError("Yahoo is limiting requests. Try again later.") from None
        except YFTickerMissingError as error:
            # yfinance also raises this when the service fails, and then adds its status.
            if re.search(r"status_code = (?!404)", str(error)):
                raise TickercastError(f"Yahoo did not answer for {ticker} ({error}).") from None
            raise NoPricesError(f"Yahoo has no prices for {ticker}: {error.rationale}.") from None
        except Exception as error:
            if getattr(getattr(error, "response", None), "status_code", 0) == HTTPStatus.NOT_FOUND:
                raise NoPricesError(f"Yahoo has no prices for {ticker}: {error}.") from None
            raise TickercastError(f"Yahoo did not answer for {ticker} ({error}).") from None
        return bars.reset_index()


@dataclass(frozen=True)
class AlphaVantage:
    series: Literal["daily_adjusted", "daily", "weekly_adjusted", "monthly_adjusted"] = (
        "daily_adjusted"
    )
    refresh_hours: NonNegativeFloat = 12

    @property
    def directory(self) -> str:
        return f"alphavantage/{self.series}"

    def fetch(self, ticker: str) -> pd.DataFrame:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not key:
            raise TickercastError(f"Put your Alpha Vantage key in the variable {KEY_VARIABLE}.")
        query = {"function": f"TIME_SERIES_{self.series.upper()}", "symbol": ticker}
        query |= {"outputsize": "full", "datatype": "csv", "apikey": key}
        response = _fetch_url("Alpha Vantage", f"{ALPHA_VANTAGE_URL}?{urlencode(query)}")
        if response.startswith(b"timestamp,"):
            return pd.read_csv(BytesIO(response), dtype=str)
        # Refusals come as JSON with status 200, and some of them quote the key.
        text = response.decode(errors="replace").replace(key, "(your key)")
        try:
            message = " ".join(json.loads(text or "{}").values())
        except ValueError, AttributeError, TypeError:
            raise TickercastError(f"Alpha Vantage sent no prices but {text[:80]!r}.") from None
        if not message or message.startswith("Invalid API call"):
            return pd.DataFrame()
        if re.search("per minute|per second|sparingly|frequency", message):
            raise ThrottledError(f"Alpha Vantage is limiting requests: {message}")
        if re.search("premium (endpoint|feature)\\b", message):
            message += " With a free key, try data.series=weekly_adjusted, or use data=yahoo."
        raise TickercastError(f"Alpha Vantage refused {ticker}: {message}")


def download_tickers(
    service: Yahoo | AlphaVantage, tickers: list[str]
) -> tuple[list[Path], list[Note]]:
    """Return a file for each of `tickers` that `service` has, a stale one if the refresh fails."""
    if not tickers:
        raise TickercastError("No tickers to download. Set data.tickers=[AAPL,MSFT].")
    directory = get_cache_directory() / "downloads" / service.directory
    directory.mkdir(parents=True, exist_ok=True)
    paths = {
        name: directory / f"{quote(name, safe='')}.download.csv" for name in map(str.upper, tickers)
    }
    notes, failure = [], None
    with FileLock(directory / "lock"):
        oldest = time.time() - 3600 * service.refresh_hours
        pending = [
            name
            for name, path in paths.items()
            if not path.exists() or path.stat().st_mtime < oldest
        ]
        # A daily quota may end the loop, so the next run must continue where this one stopped.
        pending.sort(key=lambda name: _get_last_attempt(paths[name]))
        console = Console(stderr=True)
        show_progress = bool(pending) and console.is_terminal
        for name in track(pending, "Downloading", console=console, disable=not show_progress):
            try:
                if failure:
                    raise failure
                _save_bars(_fetch_with_retry(service.fetch, name), name, paths[name])
            except MissingExtraError:
                raise
            except TickercastError as error:
                # After one failure of the service itself, skip the remaining requests.
                failure = None if isinstance(error, NoPricesError) else error
                if not failure:
                    paths[name].with_suffix(".missing").touch()
                if paths[name].exists():
                    since = format_date(
                        pd.Timestamp.fromtimestamp(paths[name].stat().st_mtime).floor("s")
                    )
                    notes.append(Note(OLD_DOWNLOAD, name, detail=f"from {since}: {error}"))
                elif failure and not _get_last_attempt(paths[name]):
                    count = sum(path.exists() for path in paths.values())
                    progress = (
                        f" {count:,} of {len(paths):,} tickers are stored; the same command "
                        "continues with the others, tomorrow if the limit is daily."
                    )
                    raise DownloadError(f"{error}{progress if count else ''} {REMEDY}") from None
                else:
                    notes.append(Note(NO_DOWNLOAD, name, detail=str(error)))
    files = [path for path in paths.values() if path.exists()]
    if not files:
        raise TickercastError(f"{notes[0].detail} {REMEDY}")
    return files, notes


def download_kaggle() -> Path:
    """kagglehub caches the set. Its log goes to a terminal's standard error, or nowhere."""
    stream = sys.stderr if sys.stderr.isatty() else StringIO()
    try:
        download = kagglehub.dataset_download  # the import adds a log handler for standard output
        for handler in logging.getLogger("kagglehub").handlers:
            if type(handler) is logging.StreamHandler:
                handler.stream = stream
        with redirect_stdout(stream):
            return Path(download(KAGGLE_HANDLE))
    except Exception as error:
        raise DownloadError(
            f"The Kaggle download failed ({type(error).__name__}). {REMEDY}"
        ) from None


def download_cnnpred() -> Path:
    path = get_cache_directory() / "downloads" / "cnnpred.zip"
    if not zipfile.is_zipfile(path):
        try:
            with Console(stderr=True).status("Downloading CNNpred"):
                archive = _fetch_with_retry(
                    lambda url: _fetch_url("The UCI repository", url), CNNPRED_URL
                )
        except TickercastError as error:
            raise DownloadError(f"{error} {REMEDY}") from None
        if not zipfile.is_zipfile(BytesIO(archive)):
            raise TickercastError(f"The UCI repository did not send a zip archive. {REMEDY}")
        with write_atomically(path) as partial:
            partial.write_bytes(archive)
    return path


def _get_last_attempt(path: Path) -> float:
    """When the service last answered for this file, with prices or without; 0 if never."""
    files = (path, path.with_suffix(".missing"))
    return max((file.stat().st_mtime for file in files if file.exists()), default=0.0)


def _save_bars(bars: pd.DataFrame, ticker: str, path: Path) -> None:
    if bars.empty:
        raise NoPricesError(f"The service has no prices for {ticker}. Check data.tickers.")
    with write_atomically(path) as partial:
        bars.assign(ticker=ticker).to_csv(partial, index=False)


def _fetch_with_retry[T](fetch: Callable[[str], T], target: str) -> T:
    for delay in RETRY_DELAYS:
        try:
            return fetch(target)
        except ThrottledError:
            time.sleep(delay)
    return fetch(target)


def _fetch_url(service: str, url: str) -> bytes:
    """Through urllib, which unlike requests puts no URL, and so no key, into logs or errors."""
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read(MAX_BYTES)
            if response.length or response.read(1):
                raise TickercastError(f"{service}'s reply was cut off or too long.")
            return content
    except HTTPError as error:
        error.close()
        busy = error.code in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
        error_type = ThrottledError if busy else TickercastError
        raise error_type(f"{service} answered with status {error.code}.") from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", type(error).__name__)
        raise TickercastError(f"{service} cannot be reached ({cause}).") from None
