"""Rewrite the README's headline figures from the tables of the manual.

    python -m scripts.readme_figures

LINES names each figure as {page;table;row;column}. The table follows the comment `<!-- table -->`
in that page. The row is the first whose cells, joined by " / ", start with `row`. A line with a
figure that has not been measured is left out, and the command prints which.
"""

import re

from benchmarks.pages import ROOT, read_table_rows, replace_section

README, DOCS = ROOT / "README.md", ROOT / "docs"
LINES = [
    "| On test years ([method and intervals](docs/results.md)) | Tickercast | Compared with |",
    "|---|---|---|",
    "| CSI 300: rank IC | {results;csi300;`best_portfolio`;Rank IC} "
    "| {results;csi300;Qlib's LightGBM;Rank IC}, Qlib's LightGBM |",
    "| CSI 300: information ratio after costs "
    "| {results;csi300;`best_portfolio`;Net information ratio} "
    "| {results;csi300;Qlib's LightGBM;Net information ratio}, Qlib's LightGBM |",
    "| 500 surviving US stocks: long-short Sharpe ratio after costs "
    "| {results;us500;`best_portfolio`;Net Sharpe} "
    "| {results;us500;LightGBM;Net Sharpe}, LightGBM |",
    "| 500 surviving US stocks: squared error of volatility "
    "| {results;volatility;`best_volatility`;Test} "
    "| {results;volatility;LightGBM;Test}, LightGBM; {results;volatility;`har`;Test}, HAR |",
    "| 500 surviving US stocks: days beyond the 1% value at risk "
    "| {results;risk;`us500`, horizon 1, 1%;Breaches} "
    "| {results;risk;`us500`, horizon 1, 1%;GJR-GARCH's breaches}, GJR-GARCH |",
    "",
    "| On a CPU ([method](docs/performance.md)) | Tickercast's speed |",
    "|---|---|",
    "| Training a GRU to the converged loss of darts "
    "| {performance;peers;`gru`, time to their converged loss / darts;Ratio} times darts' |",
    "| Training an MLP "
    "| {performance;peers;`mlp`, a million targets / neuralforecast;Ratio} "
    "times neuralforecast's |",
    "| Forecasting with a GRU "
    "| {performance;peers;Forecasting every test row with a GRU / neuralforecast;Ratio} "
    "times neuralforecast's |",
    "| Searching ARIMA orders | {performance;peers;ARIMA search;Ratio} times statsforecast's |",
    "| CSI 300 files to Alpha158, LightGBM and a backtest "
    "| {performance;peers;CSI 300 files;Ratio} times Qlib's |",
]
NUMBER = re.compile(r"[+-]?\d[\d,]*(?:\.\d+)?%?")


def read_figure(page: str, table: str, row: str, column: str) -> str:
    """The first number in a cell, without its deviation or range."""
    rows = read_table_rows((DOCS / f"{page}.md").read_text(encoding="utf-8"), table)
    for cells in rows[2:]:
        cell = dict(zip(rows[0], cells, strict=False)).get(column, "")
        if " / ".join(cells).startswith(row) and (number := NUMBER.match(cell)):
            return number[0]
    raise LookupError(f"docs/{page}.md has no number for {table=}, {row=}, {column=}.")


def build_readme() -> str:
    lines = []
    for line in LINES:
        try:
            lines.append(re.sub(r"\{(.*?)\}", lambda name: read_figure(*name[1].split(";")), line))
        except LookupError as error:
            print(f"Left out a line: {error}")
    return replace_section(README.read_text(encoding="utf-8"), "figures", "\n".join(lines))


if __name__ == "__main__":
    README.write_text(build_readme(), encoding="utf-8")
