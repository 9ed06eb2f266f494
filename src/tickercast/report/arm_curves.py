"""The learning curves of several arms or models in one figure."""

from collections.abc import Iterator, Sequence

import pandas as pd

from tickercast.report.figures import (
    BLACK,
    COLOURS,
    Figure,
    build_axis,
    build_figure,
    get_colour,
    plot_line,
    plot_lines,
)
from tickercast.runs.curves import read_network_curves
from tickercast.runs.run_directory import Run
from tickercast.runs.sweep_file import Arm

MAX_ARMS, MAX_SEEDS = len(COLOURS), 5
CURVES_NOTE = (
    "The validation loss after each epoch, with a line for each seed, in the first fold. "
    f"At most the first {MAX_ARMS} arms and {MAX_SEEDS} seeds are drawn."
)
TARGET_LOSS, BASELINE_LOSS, MONITORED_LOSS = "val_target_loss", "val_baseline_loss", "val_loss"


def plot_arm_curves(arms: Sequence[Arm], loss_name: str) -> Figure | None:
    """None if no arm trained a network. Seeds stop at different epochs, so none are averaged."""
    networks = {
        arm.name: [curves for run in arm.runs[:MAX_SEEDS] for curves in _read_first_fold(run)]
        for arm in arms[:MAX_ARMS]
    }
    if not (all_curves := [curves for group in networks.values() for curves in group]):
        return None
    # Runs of earlier versions logged only what early stopping monitors.
    has_target_loss = all(TARGET_LOSS in curves for curves in all_curves)
    column = TARGET_LOSS if has_target_loss else MONITORED_LOSS
    traces, longest = [], max(all_curves, key=len)
    for index, (name, group) in enumerate(networks.items()):
        losses, colour = [curves[column] for curves in group], get_colour(index)
        traces += plot_lines(name, losses, colour, 1.4, mode="lines+markers", marker={"size": 4})
    if has_target_loss:
        traces.append(plot_line("best baseline", longest[BASELINE_LOSS], BLACK, 1.2, "dash"))
    return build_figure(
        traces,
        build_axis("epoch", dtick=len(longest) // 10 + 1),
        build_axis(f"validation {loss_name if has_target_loss else 'objective'}"),
        showlegend=True,
        height=380,
    )


def _read_first_fold(run: Run) -> Iterator[pd.DataFrame]:
    """The curves of the run's network by epoch, or those of each member of an ensemble."""
    curves = read_network_curves(run)
    if len(curves):
        first_fold = curves[curves["fold"] == curves["fold"].min()].set_index("epoch")
        for _, rows in first_fold.groupby("member" if "member" in curves else "fold"):
            yield rows
