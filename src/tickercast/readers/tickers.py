"""Tickers: their normal form, and those that the names of files, sheets and directories state."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from tickercast.readers.headers import NAMES

SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|tab|dat|prn|xls[xmb]?|ods|parquet|pq|gz|bz2|xz|zip))+$", re.IGNORECASE
)
YEAR = r"(?:19|20)\d\d"
MONTH = (
    "(?:JAN(?:UARY)?|FEB(?:RUARY)?|MAR(?:CH)?|APR(?:IL)?|MAY|JUNE?|JULY?|AUG(?:UST)?"
    "|SEP(?:T|TEMBER)?|OCT(?:OBER)?|NOV(?:EMBER)?|DEC(?:EMBER)?|Q[1-4])"
)
_INTERVAL = r"(?:\d{1,3}(?:S|M|MIN|H|D|W|WK|MO)|[MHDW]\d{1,2}|DAILY|HOURLY|WEEKLY|MONTHLY)"
_DATE = (
    rf"(?:(?:FY|YEAR=)?{YEAR}(?:[-_. ]?(?:\d\d|{MONTH}|H[12])|[-_.]\d){{0,2}}"
    rf"|(?:\d\d[-_.]?){{0,2}}(?:{MONTH}[-_ ]?)?{YEAR})"
)
_PERIOD = rf"{_DATE}(?:[-_ ]+(?:TO[-_ ]+)?{_DATE})?"
_PART = r"(?:SHEET|TABELLE|FEUIL|HOJA|PART|PAGE)[-_ ]?\d+"
_PERIOD_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<stem>)(?:{_PERIOD}|{_PART}|{MONTH})",
        rf"(?P<stem>.+?)(?:[-_ ]+{_INTERVAL})?(?:[-_ ]+(?:{_PERIOD}|{_PART})| \(\d\))",
        rf"{_PERIOD}[_ ]+(?P<stem>.+)",
    )
]
_MONTH_NAME = re.compile(MONTH)
_PARTITION = re.compile(r"[\\/](?:ticker|symbol)=([^\\/]+)[\\/]", re.IGNORECASE)


def normalize_ticker(ticker: str) -> str:
    """Equal for variants of one ticker, such as `brk-b.us` and `BRK.B`."""
    text = unicodedata.normalize("NFKC", ticker).upper().strip(". ").removesuffix(".US")
    return text.replace(".", "-").replace("/", "-").replace(" ", "-")


def derive_ticker(path: str) -> str:
    """AAPL for `aapl.us.txt`, and for any file in a partition directory such as `ticker=AAPL`."""
    if "=" in path and (partition := _PARTITION.search(path)):
        return partition[1]
    return SUFFIXES.sub("", _split_path(path)[1]).upper().removesuffix(".US")


def derive_tickers(paths: Iterable[str], root: str) -> dict[str, str]:
    """The ticker of each path: its own name, or its directory's if that is the informative one."""
    tickers = {path: derive_ticker(path) for path in paths}
    by_directory = defaultdict(list)
    for path in tickers:
        by_directory[_split_path(path)[0]].append(path)
    # Among other names, a directory named 2002 is a ticker.
    has_named_child = {
        parent for parent, name in map(_split_path, by_directory) if not _is_period_directory(name)
    }

    def find_owner(directory: str) -> str | None:
        parent, name = _split_path(directory)
        if len(directory) <= len(root):
            return None
        is_period = _is_period_directory(name) and parent not in has_named_child
        return find_owner(parent) if is_period or _is_generic(name) else name.upper()

    by_only_name: dict[str, dict[str, str]] = defaultdict(dict)
    for directory, members in by_directory.items():
        owner, first = find_owner(directory), members[0]
        if owner is None or _PARTITION.search(first):
            continue
        if all(_is_generic(tickers[path]) for path in members):
            tickers |= dict.fromkeys(members, owner)
        elif len(members) == 1 and directory.endswith(owner) and _split_path(first)[1].islower():
            by_only_name[tickers[first]][first] = owner
    for owners in by_only_name.values():  # one lower-case name in directories named in capitals
        tickers |= owners if len(owners) > 1 else {}
    return tickers


def remove_period(ticker: str) -> str | None:
    """`BTC` for `BTC-1H-2023-01`, blank for `2023`, and None for a name without a period."""
    if ticker.isalpha() and not _MONTH_NAME.fullmatch(ticker):
        return None
    matches = (pattern.fullmatch(ticker) for pattern in _PERIOD_PATTERNS)
    return next((match["stem"] for match in matches if match), None)


def derive_series_name(path: str, ticker: str) -> str | None:
    """The ticker that `path` has if it holds one period of a longer series."""
    stem = remove_period(ticker)
    return _find_owner(path) if stem == "" else stem


def _find_owner(path: str) -> str:
    """The name of the nearest enclosing directory or workbook that is not a period."""
    parent = _split_path(path)[0]
    name = derive_ticker(parent) or "PRICES"  # a relative path may have no directory
    return _find_owner(parent) if _is_period_directory(name) else name


def _is_period_directory(name: str) -> bool:
    return bool(re.fullmatch(rf"{_PERIOD}|(MONTH=|DAY=)?\d\d?", name.upper()))


def _is_generic(name: str) -> bool:
    words = re.split(r"[-_. ]+", remove_period(name.upper()) or name.upper())
    generic = NAMES["generic_file_words"]
    return all(word.lower() in generic or re.fullmatch(_INTERVAL, word) for word in words)


def _split_path(path: str) -> tuple[str, str]:
    """The directory and the name. Paths are strings here, as `Path` is slow for thousands."""
    directory, _, name = path.replace("\\", "/").rpartition("/")
    return directory, name
