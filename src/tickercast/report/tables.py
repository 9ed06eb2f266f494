"""The leaderboard as files for a spreadsheet and for a paper."""

from pathlib import Path

import pandas as pd

from tickercast.report.export import escape_formula
from tickercast.scoring.leaderboard import Leaderboard
from tickercast.storage.files import write_text

# Column: heading and format. A paper has room for these only; the CSV has them all.
LATEX_COLUMNS = {
    "name": ("Model", ""),
    "seeds": ("Seeds", "d"),
    "loss": ("Loss", ".5f"),
    "loss_sd": ("SD", ".5f"),
    "skill": ("Skill", ".4f"),
    "p_holm": ("$p$ (Holm)", ".3f"),
    "mcs_p": ("$p$ (MCS)", ".3f"),
    "net_sharpe": ("Net Sharpe", ".2f"),
    "result": ("Verdict", ""),
}


def write_leaderboard_tables(leaderboard: Leaderboard, output_directory: Path) -> None:
    """Write leaderboard.csv and leaderboard.tex, which needs the booktabs package."""
    write_text(output_directory / "leaderboard.csv", _format_csv(leaderboard))
    write_text(output_directory / "leaderboard.tex", _format_latex(leaderboard))


def _format_csv(leaderboard: Leaderboard) -> str:
    unfinished = leaderboard.unfinished.rename(columns={"status": "kind"})
    table = pd.concat([leaderboard.table.reset_index(), unfinished]).astype(object)
    return table.map(escape_formula).to_csv(index=False, lineterminator="\n")


def _format_latex(leaderboard: Leaderboard) -> str:
    table = leaderboard.table.reset_index()
    present = {key: column for key, column in LATEX_COLUMNS.items() if key in table}
    table = table[list(present)].set_axis([heading for heading, _ in present.values()], axis=1)
    # Braces keep a leading [ or * from being read as an argument of the line break before it.
    formats = {
        heading: "${:" + spec + "}$" if spec else "{{{}}}" for heading, spec in present.values()
    }
    styled = table.style.hide(axis="index").format(formats, na_rep="", escape="latex")
    return styled.to_latex(hrules=True)
