"""The overrides that settle what a file leaves ambiguous. docs/data.md explains each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from tickercast.errors import TickercastError

type Role = Literal[
    "ticker",
    "security_id",
    "qualifier",
    "date",
    "time",
    "open",
    "high",
    "low",
    "close",
    "volume",
    "turnover",
    "adjusted",
    "total_return",
    "previous_close",
    "factor",
    "split",
    "dividend",
    "delisting_return",
]


class UnreadableError(TickercastError):
    """A file that yields no bars. In a directory it is skipped, whereas an ambiguity is fatal."""


@dataclass(frozen=True)
class ParseOptions:
    """How to parse the headers, dates and numbers of any table."""

    columns: Mapping[Role, str | None] = field(default_factory=dict)
    ignore_columns: tuple[str, ...] = ()
    dayfirst: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    max_gb: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 4.0

    def format_key(self, name: str) -> str:
        """The option `name` as the user types it."""
        return f"data.{name}"


@dataclass(frozen=True)
class PriceOptions(ParseOptions):
    wide: bool = False
    extra_columns: tuple[str, ...] = ()
    price_basis: Literal["raw", "split_adjusted", "total_return"] | None = None
    volume_unit: PositiveFloat | None = None
    mixed_intervals: bool = False
