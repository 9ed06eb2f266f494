"""An ablation as terminal tables, in which an arm's name is never broken."""

from rich.console import Console

from tickercast.report.ablation import SEPARATE_TABLES, format_tables
from tickercast.report.page import Table
from tickercast.scoring.ablation import Ablation


def print_ablation(ablation: Ablation) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for table in ablation.tables:
        losses, details = format_tables(table)
        for title, view in ((f"Ablation: {losses.title}", losses), (details.title, details)):
            console.print(f"\n{title}", style="bold")
            console.print("\n".join(format_lines(view, console.width)), soft_wrap=True)
            if view is details or table is ablation.tables[0]:
                console.print(view.note, style="dim")
    if len(ablation.tables) > 1:
        console.print(f"\n{SEPARATE_TABLES}")
    for warning in ablation.warnings:
        console.print(f"Warning: {warning}", style="yellow", soft_wrap=True)


def format_lines(table: Table, max_width: int) -> list[str]:
    """A name that leaves no room for its numbers within `max_width` gets a line of its own."""
    rows = [table.header, *table.rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    numbers_width = sum(widths) + 2 * len(widths)
    name_width = max(0, min(name_width, max_width - numbers_width))
    lines = []
    for name, *cells in rows:
        numbers = "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
        fits = len(name) <= name_width
        lines += [name.ljust(name_width) + numbers] if fits else [name, " " * name_width + numbers]
    lines.insert(1, "─" * (name_width + numbers_width))
    return [line.rstrip() for line in lines]
