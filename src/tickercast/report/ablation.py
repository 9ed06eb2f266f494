"""An ablation's tables and figure, the same in the terminal, the page and LaTeX."""

import pandas as pd

from tickercast.report.arm_curves import CURVES_NOTE, plot_arm_curves
from tickercast.report.columns import P_VALUE, SKILL, STATISTIC_COLUMNS, format_cells
from tickercast.report.figures import Figure, build_axis, plot_intervals
from tickercast.report.formats import format_count, format_number
from tickercast.report.page import Block, Chart, Section, Table
from tickercast.scoring.ablation import Ablation, AblationTable

LOSS_COLUMNS = {
    "seeds": ("seeds", "d"),
    "loss": ("loss", ""),
    "loss_sd": ("sd", ""),
    "difference": ("difference", "+z.5f"),
    "interval": ("95% interval", ""),
    "p_holm": ("Holm p", P_VALUE),
}
DETAIL_COLUMNS = {"val_loss": ("validation", ""), "skill": ("skill", SKILL), **STATISTIC_COLUMNS}
LOSS_NOTE = (
    "The test loss is a mean over seeds, and sd their standard deviation. A negative difference "
    "from the first arm is an improvement. Its interval allows for dates and seeds; the p-value "
    "is two-sided, and corrected for the number of arms."
)
SINGLE_SEED_NOTE = " An arm with one seed may differ by luck alone: sweep seed=0,1,2."
SEPARATE_TABLES = "The arms differ in target, data or test rows, so each kind has its own table."
DETAIL_NOTE = "Choose among arms by the validation loss. Skill is over the best baseline, {}."


def describe_table(table: AblationTable) -> str:
    target = table.target
    return (
        f"{target.name}, horizon {target.horizon}, {target.loss_name}, "
        f"{format_count(table.row_count, 'test row')}"
    )


def format_tables(table: AblationTable) -> tuple[Table, Table]:
    """The losses with their differences, and the other columns."""
    rows, is_rank = table.table, table.target.cross_sectional
    intervals = [
        None
        if pd.isna(lower)
        else f"{format_number(lower, '+z.5f')} to {format_number(upper, '+z.5f')}"
        for lower, upper in zip(rows["lower"], rows["upper"], strict=True)
    ]
    rows = rows.assign(interval=intervals)
    loss_note = LOSS_NOTE + SINGLE_SEED_NOTE * bool((rows["seeds"] == 1).any())
    detail_note = DETAIL_NOTE.format(rows["baseline"].iloc[0])
    return (
        Table(describe_table(table), loss_note, *format_cells(rows, LOSS_COLUMNS, is_rank)),
        Table("Other scores and cost", detail_note, *format_cells(rows, DETAIL_COLUMNS, is_rank)),
    )


def plot_ablation(table: AblationTable) -> Figure:
    """Each arm's difference from the first, which is at zero, with its interval."""
    rows = table.table.loc[[arm.name for arm in table.arms]]
    points = rows[["lower", "upper"]].assign(skill=rows["difference"].fillna(0))
    title = f"difference in {table.target.loss_name} from the first arm, with 95% interval"
    return plot_intervals({"difference": points}, build_axis(title, hoverformat="+.5f"))


def build_ablation_section(ablation: Ablation) -> Section:
    blocks: list[Block] = []
    for table in ablation.tables:
        blocks += format_tables(table)
        view = f"{table.target.name}, horizon {table.target.horizon}"
        if len(table.arms) > 1:
            note = "Left of zero is better than the first arm. Intervals are not corrected."
            blocks.append(Chart("Ablation", note, {view: plot_ablation(table)}))
        if curves := plot_arm_curves(table.arms, table.target.loss_name):
            blocks.append(Chart("Learning curves", CURVES_NOTE, {view: curves}))
    intro = "Each combination of the swept settings is an arm, scored on the rows that all share."
    return Section("Ablation", intro, blocks)
