"""The charts that diagnose a network's training."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from tickercast.report.figures import (
    BLACK,
    BLUE,
    ORANGE,
    Figure,
    Trace,
    build_axis,
    build_figure,
    get_colour,
    plot_line,
    plot_markers,
)
from tickercast.report.page import Chart

MAX_VIEWS = 24  # in a chart's menu; those of the newest folds
SPLITS = {"train": ("training", BLUE), "val": ("validation", ORANGE)}
OBJECTIVE_COLUMNS = ("train_loss", "val_loss")
OPTIMISATION_COLUMNS = ("learning_rate", "gradient_norm", "discriminator_gradient_norm")
GENERATIVE_COLUMNS = (
    *("generator_loss", "adversarial_loss", "discriminator_loss"),
    *("reconstruction_loss", "kl_divergence", "outcome_nll"),
)
# Any other column's title is its first word.
AXIS_TITLES = {
    "train_loss": "training",
    "val_loss": "validation",
    "learning_rate": "learning rate",
    "kl_divergence": "KL",
}
PANEL_HEIGHT, PANEL_GAP = 130, 0.08  # in pixels; as a fraction of the figure


def build_training_charts(
    curves: pd.DataFrame, summaries: list[dict[str, Any]], loss_name: str
) -> list[Chart]:
    """`curves` is from `read_network_curves`, and `summaries` has each fold's."""
    views = _split_views(curves, summaries)

    def build_chart(title: str, note: str, plot: Callable[..., Figure], *arguments: Any) -> Chart:
        figures = {name: plot(*view, *arguments) for name, view in views.items()}
        figures = {name: figure for name, figure in figures.items() if figure["data"]}
        return Chart(title, note, figures, half_width=True)

    objective_note = (
        "What training minimised, and what early stopping monitored. They have different terms, "
        "so compare their shapes and not their levels."
    )
    charts = [
        build_chart(
            "Learning curves",
            "The loss of the verdict, on validation rows and on a sample of training rows. A "
            "dashed line is the best baseline on the same rows.",
            _plot_target_losses,
            loss_name,
        ),
        build_chart(
            "Training objective" if "val_target_loss" in curves else "Learning curves",
            objective_note,
            _plot_panels,
            OBJECTIVE_COLUMNS,
        ),
        build_chart(
            "Optimisation",
            "The learning rate of each epoch's last step, and the mean gradient norm before "
            "clipping.",
            _plot_panels,
            OPTIMISATION_COLUMNS,
        ),
        build_chart(
            "Terms of the loss",
            "Means over each epoch's training steps.",
            _plot_panels,
            GENERATIVE_COLUMNS,
        ),
    ]
    return [chart for chart in charts if chart.views]


def _split_views(
    curves: pd.DataFrame, summaries: list[dict[str, Any]]
) -> dict[str, tuple[pd.DataFrame, int | None]]:
    """By name: one network's curves by epoch, and the epoch whose weights were kept."""
    views = {}
    keys = ["fold", "member"] if "member" in curves else ["fold"]
    groups = sorted(curves.groupby(keys), key=lambda group: -group[0][0])
    for (fold, *member), rows in groups[:MAX_VIEWS]:
        summary, names = summaries[fold], [f"fold {fold}"] * (len(summaries) > 1)
        if member:
            label, summary = list(summary["members"].items())[member[0]]
            names.append(label)
        kept_epoch = summary.get("epochs" if "weights" in summary else "best_epoch")
        views[", ".join(names)] = rows.set_index("epoch").dropna(axis=1, how="all"), kept_epoch
    return views


def _plot_target_losses(curves: pd.DataFrame, kept_epoch: int | None, loss_name: str) -> Figure:
    if "val_target_loss" not in curves:
        return build_figure([])
    traces = []
    for split, (name, colour) in SPLITS.items():
        traces += [
            plot_line(name, curves[f"{split}_target_loss"], colour, mode="lines+markers"),
            plot_line(f"baseline, {name}", curves[f"{split}_baseline_loss"], colour, 1.2, "dash"),
        ]
    traces.append(_mark_epoch(curves["val_target_loss"], kept_epoch))
    return build_figure(traces, _build_epoch_axis(curves), build_axis(loss_name))


def _plot_panels(curves: pd.DataFrame, kept_epoch: int | None, columns: Sequence[str]) -> Figure:
    """A panel for each of `columns` that `curves` has, since their scales differ."""
    columns = [column for column in columns if column in curves]
    traces, axes = [], {}
    for index, column in enumerate(columns):
        suffix = str(index + 1) if index else ""
        panel = [plot_line(column, curves[column], get_colour(index), mode="lines+markers")]
        if column == "val_loss":
            panel.append(_mark_epoch(curves[column], kept_epoch))
        traces += [trace | {"yaxis": f"y{suffix}"} for trace in panel]
        top = 1 - index * (1 + PANEL_GAP) / len(columns)
        bottom = max(0, top + PANEL_GAP - (1 + PANEL_GAP) / len(columns))
        axis = build_axis(AXIS_TITLES.get(column, column.split("_")[0]), domain=[bottom, top])
        if column == "learning_rate":  # Plotly would draw a constant one between -1 and 1
            axis["range"] = [0, 1.1 * curves[column].max()]
        axes[f"yaxis{suffix}"] = axis
    height = 60 + PANEL_HEIGHT * max(2, len(columns))
    first_axis = axes.pop("yaxis", None)
    return build_figure(traces, _build_epoch_axis(curves), first_axis, height=height, **axes)


def _mark_epoch(losses: pd.Series, epoch: int | None) -> Trace:
    kept = losses[losses.index == epoch]
    return plot_markers("weights kept", kept, BLACK, size=14, symbol="circle-open")


def _build_epoch_axis(curves: pd.DataFrame) -> dict[str, Any]:
    return build_axis("epoch", dtick=len(curves) // 10 + 1, anchor="free")
