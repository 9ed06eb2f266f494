"""The roles and units that headers state, looked up in synonyms.toml."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from tickercast.errors import TickercastError, format_list
from tickercast.readers.options import ParseOptions, UnreadableError

type Roles = dict[str, int]  # the index of the column that has each role

QUALIFIER = "qualifier"  # the prefix of a role that several columns can have
CACHE_SIZE = 1 << 16


@lru_cache(CACHE_SIZE)
def normalize_name(name: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    folded = unicodedata.normalize("NFKD", name).casefold().replace("\u0131", "i")
    return unicodedata.normalize("NFC", "".join(filter(str.isalnum, folded)))


@lru_cache(CACHE_SIZE)
def normalize_header(name: str) -> str:
    """`close` for `<CLOSE>`, `4. close`, `Close Price` and `Close (USD)`."""
    bracket = normalize_name("".join(re.split(r"[(\uff08]", name)[1:]))
    if "%" in name or PATTERNS["adjusted_word"].search(bracket):
        return normalize_name(name.replace("%", "percent"))
    stem = normalize_name(re.sub(r"^\s*\d+\w?\.\s|(?<=.)[(\[\uff08].*[)\]\uff09]", "", name))
    return stem.removesuffix("price").removeprefix("price") or stem


def _load_synonyms(section: str) -> dict[str, dict[str, int]]:
    """For each key of `section`, the rank of each of its normalized words."""
    synonyms = {}
    for key, text in _TABLE[section].items():
        words = dict.fromkeys(map(normalize_name, text.replace("%", "percent").split()))
        synonyms[key] = {word: rank for rank, word in enumerate(words)}
    return synonyms


_TABLE = tomllib.loads(Path(__file__).with_name("synonyms.toml").read_text(encoding="utf-8"))
PATTERNS = {key: re.compile(pattern) for key, pattern in _TABLE["patterns"].items()}
ROLES, NAMES = _load_synonyms("roles"), _load_synonyms("names")
FORECAST_ROLES = _load_synonyms("forecast_roles")
UNITS = {word: float(key) for key, words in _load_synonyms("units").items() for word in words}


@lru_cache(CACHE_SIZE)
def match_roles(name: str) -> dict[str, int]:
    """The roles that the header `name` can have, each with its rank among the synonyms."""
    header = normalize_header(name)
    quantity, unit = split_unit(name)
    if quantity and unit in NAMES["currencies"]:
        return {"turnover": len(ROLES["turnover"])}
    if ranks := {role: words[header] for role, words in ROLES.items() if header in words}:
        return ranks
    # "Volume BTC" counts coins, whereas "Volume To" is money.
    if quantity and (unit in UNITS or re.match(r"(?i)volume[ _](?!usd|to\b)", name)):
        return {quantity: len(ROLES[quantity])}
    # A description that follows the name, as on web pages, may mention an adjustment.
    start = normalize_name(name)[:20]
    is_adjusted = PATTERNS["adjusted_word"].search(start) and PATTERNS["close_word"].search(start)
    if is_adjusted and not PATTERNS["previous_word"].search(header[:20]):
        return {"adjusted": len(ROLES["adjusted"])}
    # Any percentage may be the bar's change. It is only used if it agrees with the closes.
    return {"change": len(ROLES["change"])} if PATTERNS["percentage"].search(header) else {}


def has_role(name: str, role: str) -> bool:
    return role in match_roles(name)


def split_unit(name: str) -> tuple[str, str]:
    """The role and the unit's word, `("volume", "000")`, of `Volume ('000)`; otherwise blanks."""
    text = normalize_name(name)
    for length in range(min(len(text), 24), 2, -1):
        for role in ("volume", "turnover"):
            if text[:length] in ROLES[role]:
                return role, normalize_unit(text[length:])
    return "", ""


def normalize_unit(text: str) -> str:
    """`thousands` for `in thousands of shares`."""
    return re.sub(r"^(in(?!r$)|x)|(?<=.)(of)?shares$", "", normalize_name(text))


def find_column(name: str, names: Sequence[str]) -> int | None:
    """The index of a column that the user named, in any case and punctuation."""
    if name in names:
        return names.index(name)
    key = normalize_name(name)
    return next((index for index, other in enumerate(names) if normalize_name(other) == key), None)


def find_ignored_columns(names: Sequence[str], options: ParseOptions) -> set[int]:
    keys = set(map(normalize_name, options.ignore_columns))
    return {index for index, name in enumerate(names) if keys and normalize_name(name) in keys}


def find_roles(label: str, names: Sequence[str], options: ParseOptions) -> Roles:
    """The roles in `options.columns`, then those that the remaining headers state."""
    roles: Roles = {}
    for role, name in options.columns.items():
        if name is not None:
            index = find_column(name, names)
            if index is None:
                raise UnreadableError(
                    f"{label} has no column {name!r} for {options.format_key('columns')}.{role}. "
                    f"Its columns: {format_list(names, 20)}."
                )
            roles[role] = index
    used = {*roles.values(), *find_ignored_columns(names, options)}
    candidates = defaultdict(list)
    for index, name in enumerate(names):
        for kind, rank in match_roles(name).items():
            candidates[kind].append((rank, index))
    for kind in ROLES:
        unused = sorted(pair for pair in candidates[kind] if pair[1] not in used)
        if kind in roles or kind == QUALIFIER or not unused:
            continue
        best = [index for rank, index in unused if rank == unused[0][0]]
        if len(best) > 1 and kind == "close":
            raise TickercastError(
                f"{label} has several columns that could be the close: "
                f"{format_list(names[index] for index in best)}. "
                f"Select one with {options.format_key('columns')}.close=NAME."
            )
        roles[kind] = best[0]
        used.add(best[0])
    # A second identifier, such as a name beside a code, can also separate two securities.
    for _, index in [*sorted(candidates[QUALIFIER]), *sorted(candidates["ticker"])]:
        if index not in used:
            roles[f"{QUALIFIER}:{normalize_header(names[index])}"] = index
    return roles
