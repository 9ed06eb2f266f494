"""An ablation as files for a spreadsheet and for a paper."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tickercast.report.ablation import describe_table, format_tables
from tickercast.report.export import escape_formula
from tickercast.report.page import Table
from tickercast.runs.outputs import ABLATION_FILES
from tickercast.scoring.ablation import Ablation
from tickercast.storage.files import write_text

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
# The rules are those of booktabs where it is loaded, so the file needs no package.
LATEX_PREAMBLE = "% Tickercast ablation\n" + "".join(
    f"\\providecommand{{\\{rule}rule}}{{\\hline}}%\n" for rule in ("top", "mid", "bottom")
)


def write_ablation_files(ablation: Ablation, output_directory: Path) -> None:
    csv_name, latex_name = ABLATION_FILES
    write_text(output_directory / csv_name, _format_csv(ablation))
    write_text(output_directory / latex_name, _format_latex(ablation))


def _format_csv(ablation: Ablation) -> str:
    tables = [
        table.table.reset_index().assign(
            table=index + 1,
            target=table.target.name,
            horizon=table.target.horizon,
            rows=table.row_count,
        )
        for index, table in enumerate(ablation.tables)
    ]
    rows = pd.concat(table.astype(object) for table in tables)
    return rows.map(escape_formula).to_csv(index=False, lineterminator="\n")


def _format_latex(ablation: Ablation) -> str:
    """Two tabulars, as all columns in one would be wider than a page. Each table is a panel."""
    titles = [describe_table(table) for table in ablation.tables]
    views = zip(*map(format_tables, ablation.tables), strict=True)
    tabulars = (_format_tabular(panels, titles) for panels in views)
    return LATEX_PREAMBLE + "\\par\\bigskip\n".join(tabulars)


def _format_tabular(panels: Sequence[Table], titles: list[str]) -> str:
    header = ["arm", *panels[0].header[1:]]
    headings = [_escape_latex(name[0].upper() + name[1:]) for name in header]
    lines = [
        f"\\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\toprule",
        " & ".join(headings).replace("Sd", "SD").replace("Holm p", "Holm $p$") + r" \\",
    ]
    for title, panel in zip(titles, panels, strict=True):
        lines.append(r"\midrule")
        if len(panels) > 1:
            lines.append(
                rf"\multicolumn{{{len(header)}}}{{l}}{{\emph{{{_escape_latex(title)}}}}} \\"
            )
        lines += [
            " & ".join([_format_arm(name), *map(_format_numbers, cells)]) + r" \\"
            for name, *cells in panel.rows
        ]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _format_arm(name: str) -> str:
    """One override a line. Braces keep a leading [ or * from being an argument of a line break."""
    lines = [f"{{{_escape_latex(override)}}}" for override in re.split(r" (?=\S+=)", name)]
    if len(lines) == 1:
        return lines[0]
    return r"\begin{tabular}[t]{@{}l@{}}" + r" \\ \quad ".join(lines) + r"\end{tabular}"


def _format_numbers(cell: str) -> str:
    """In math mode, for true minus signs. An interval becomes [lower, upper]."""
    numbers = [text.replace(",", "{,}").replace("%", r"\%") for text in cell.split(" to ")]
    return cell and (f"$[{', '.join(numbers)}]$" if len(numbers) > 1 else f"${numbers[0]}$")


def _escape_latex(text: str) -> str:
    return text.translate(LATEX_ESCAPES)
