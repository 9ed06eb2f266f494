"""The components of a page, and their rendering as one offline HTML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, Self

lazy from jinja2 import Environment, StrictUndefined, Template
lazy from plotly.offline import get_plotlyjs

from tickercast.report.figures import Figure, to_plotly_json
from tickercast.report.glossary import TERMS
from tickercast.report.ticker_chart import TickerChart
from tickercast.storage.files import write_atomically

FILE_NAME = "report.html"
MAX_PAGE_BYTES = 16_000_000
MAX_TABLE_ROWS = 10_000  # of a table that has a row for each ticker or trial
SCRIPTS = ("figures.js", "tickers.js", "terms.js", "tables.js", "page.js")


class Link(str):
    """A table cell that leads to the element `anchor`, and there to a ticker and a date."""

    anchor: str
    ticker: str
    date: str

    def __new__(cls, text: str, anchor: str, ticker: str = "", date: str = "") -> Self:
        link = super().__new__(cls, text)
        link.anchor, link.ticker, link.date = anchor, ticker, date
        return link


@dataclass(frozen=True)
class Chart:
    title: str
    note: str  # how to read it
    views: dict[str, Figure]  # several get a menu of their names
    half_width: bool = False  # of the page's width


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    half_width: bool = False
    collapsed: bool = False
    text_columns: int = 1  # leading columns that hold text rather than numbers
    sortable: bool = True  # False if the rows have different units
    shaded: bool = False  # colours each number by its sign and size
    page_length: int | None = None  # rows shown at first; a longer table gets a search field


@dataclass(frozen=True)
class Listing:
    title: str
    text: str


@dataclass(frozen=True)
class Findings:
    title: str
    items: dict[str, str]  # by heading


type Block = Chart | TickerChart | Table | Listing | Findings


@dataclass(frozen=True)
class Section:
    title: str
    intro: str
    blocks: Sequence[Block]
    collapsed: bool = False
    anchor: str = ""  # hides the section until a Link leads to it


class Tile(NamedTuple):
    label: str
    value: str
    detail: str


class Answer(NamedTuple):
    text: str  # a few words
    detail: str
    tone: str = "plain"


@dataclass(frozen=True)
class Question:
    """A part of a page. The first screen repeats its title and answer."""

    title: str
    answer: Answer
    sections: Sequence[Section | None]
    intro: str = ""
    tiles: Sequence[Tile] = ()


@dataclass(frozen=True)
class Page:
    """All text is plain. Nothing in it is ever read as markup."""

    title: str
    subtitle: str
    tone: str  # the colour of the headline: a verdict's result, or "plain"
    headline: str
    summary: str
    warnings: Sequence[str]
    tiles: Sequence[Tile]
    sections: Sequence[Question | Section | None]
    picture: Block | None = None  # beside the headline
    next_steps: Findings | None = None

    def write_html(self, output_directory: Path) -> Path:
        """Ticker charts share the bytes that the rest leaves of MAX_PAGE_BYTES."""
        chunks = [self._render_template().encode(), f"<script>{get_plotlyjs()}</script>".encode()]
        free_bytes = MAX_PAGE_BYTES - sum(map(len, chunks))
        charts = list_ticker_charts(self.sections)
        if isinstance(self.picture, TickerChart):
            charts.append(self.picture)
        for chart in sorted(charts, key=lambda chart: chart.max_size_fraction):
            chunks.append(chart.encode_html(int(free_bytes * chart.max_size_fraction)))
            free_bytes -= len(chunks[-1])
        with write_atomically(output_directory / FILE_NAME) as path, path.open("wb") as file:
            file.writelines(chunks)
        return output_directory / FILE_NAME

    def _render_template(self) -> str:
        return load_template().render(
            style=_read_assets("page.css"),
            script=_read_assets(*SCRIPTS),
            page=self,
            terms=TERMS,
            version=version("tickercast"),
            size_limit=f"{MAX_PAGE_BYTES / 1e6:g} MB",
        )


def list_ticker_charts(parts: Sequence[Question | Section | None]) -> list[TickerChart]:
    groups = (part.sections if isinstance(part, Question) else [part] for part in parts)
    blocks = (block for group in groups for section in group if section for block in section.blocks)
    return [block for block in blocks if isinstance(block, TickerChart)]


@cache
def load_template() -> Template:
    templates = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"to_plotly_json": to_plotly_json, "encode_rows": _encode_rows}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.from_string(_read_assets("page.html"))


def _read_assets(*names: str) -> str:
    directory = files("tickercast.report") / "templates"
    return "\n".join((directory / name).read_text(encoding="utf-8") for name in names)


def _encode_rows(rows: Sequence[Sequence[str]]) -> list[list[str | list[str]]]:
    """As tables.js reads them: a Link is [text, anchor, ticker, date]."""
    return [
        [[c, c.anchor, c.ticker, c.date] if isinstance(c, Link) else c for c in row] for row in rows
    ]
