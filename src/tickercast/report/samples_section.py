"""The page section on what a generative model generates."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tickercast.arrays import Floats
from tickercast.report import figures
from tickercast.report.figures import BLACK, BLUE, GREY, ORANGE, Figure, build_axis, plot_line
from tickercast.report.formats import format_count, format_number, format_time
from tickercast.report.page import Chart, Section, Table
from tickercast.sampling import stylised_facts
lazy from tickercast.sampling.latent_states import LatentStates
lazy from tickercast.sampling.report_samples import PathSample, SampleReport

EXAMPLE_PATH_COUNT, MAX_INPUTS, TRAJECTORY_COUNT = 3, 16, 25
MIN_STEPS = 2 * stylised_facts.MAX_LAG  # for statistics of a path
RANGE = (0.05, 0.95)
# Statistic: label and format.
STATISTICS = {
    "volatility": ("Volatility: standard deviation of a return", ".2%"),
    "kurtosis": ("Fat tails: excess kurtosis", "z.2f"),
    "clustering": ("Volatility clustering: autocorrelation of absolute returns", "z.3f"),
}
SOURCE_COLOURS = {"actual": BLACK, "model": BLUE, "bootstrap": ORANGE}


def build_samples_section(report: SampleReport | None) -> Section | None:
    if report is None:
        return None
    blocks: list[Chart | Table] = list(build_sample_charts(report).values())
    if returns := _compute_returns(report.samples):
        blocks.insert(1, _build_statistics_table(returns))
    return Section("Samples", " ".join(report.notes), blocks)


def build_sample_charts(report: SampleReport) -> dict[str, Chart]:
    """By the name of their files in print."""
    charts = {}
    if samples := report.samples:
        charts["sample_paths"] = Chart(
            "Sample paths",
            f"{len(samples[0].model)} paths from one date of the test period, each drawn with no "
            "later price. The bootstrap draws the ticker's returns of the year before, "
            "independently.",
            {
                f"{sample.ticker} from {format_time(sample.actual.index[0])}": _plot_fan(sample)
                for sample in samples
            },
        )
    if returns := _compute_returns(samples):
        charts["sample_tails"] = Chart(
            "Tails",
            "Each path in its own standard deviations. Fat tails lie above the normal curve.",
            {"": _plot_tails(returns)},
            half_width=True,
        )
        charts["sample_clustering"] = Chart(
            "Volatility clustering",
            "Means over the paths. The bootstrap has no clustering, so its line shows the small "
            "negative bias of short paths. A model draws returns in trailing volatilities, which "
            "gives some clustering whatever it has learnt.",
            {"": _plot_autocorrelations(returns)},
            half_width=True,
        )
    if states := report.latent_states:
        charts["reconstruction"] = Chart(
            "Reconstructions",
            "A standardised input, and the decoder's value for it from the posterior mean. A flat "
            "line means that the latent state does not hold that input.",
            {
                f"{name} of {states.ticker}": _plot_reconstruction(states, name)
                for name in states.observed.columns[:MAX_INPUTS]
            },
            half_width=True,
        )
        charts["latent_trajectories"] = Chart(
            "Latent trajectories",
            "Each dot is the posterior mean of one bar. From some, the ODE is solved backwards "
            "over the reconstructed bars, and forwards to the next bar.",
            {states.ticker: _plot_trajectories(states.trajectories)},
            half_width=True,
        )
    return charts


def _compute_returns(samples: list[PathSample]) -> dict[str, Floats]:
    """Log returns [origins, paths, steps] by source. Empty if the paths are too short."""
    if not samples or len(samples[0].actual) <= MIN_STEPS:
        return {}
    return {
        source: np.diff(np.log([np.atleast_2d(getattr(sample, source)) for sample in samples]))
        for source in SOURCE_COLOURS
    }


def _plot_fan(sample: PathSample) -> Figure:
    def compute_quantiles(paths: Floats, levels: tuple[float, ...]) -> list[pd.Series]:
        return [pd.Series(row, sample.actual.index) for row in np.quantile(paths, levels, axis=0)]

    examples = [pd.Series(path, sample.actual.index) for path in sample.model[:EXAMPLE_PATH_COUNT]]
    lower, upper = compute_quantiles(sample.model, RANGE)
    lower_quartile, upper_quartile = compute_quantiles(sample.model, (0.25, 0.75))
    traces = [
        *figures.plot_band("90% of paths", lower, upper),
        *figures.plot_band("50% of paths", lower_quartile, upper_quartile, figures.LIGHT_BLUE),
        *figures.plot_lines("single paths", examples, BLUE, 0.8),
        *figures.plot_lines(
            "90% of bootstrap", compute_quantiles(sample.bootstrap, RANGE), ORANGE, 1.5, "dash"
        ),
        plot_line("actual", sample.actual, BLACK, 2),
    ]
    return figures.plot_over_time(traces, build_axis("adjusted close"))


def _plot_tails(returns: dict[str, Floats]) -> Figure:
    fractions = {name: stylised_facts.compute_tail_fractions(x) for name, x in returns.items()}
    traces = [plot_line(name, x[x > 0], SOURCE_COLOURS[name]) for name, x in fractions.items()]
    thresholds = stylised_facts.TAIL_THRESHOLDS
    normal = pd.Series(2 * ndtr(-thresholds), thresholds)
    traces.append(plot_line("normal", normal[normal > 1e-4], GREY, 1.2, "dash"))
    y = build_axis("fraction of returns beyond", "~%", type="log", dtick=1)
    return figures.build_figure(traces, build_axis("standard deviations"), y)


def _plot_autocorrelations(returns: dict[str, Floats]) -> Figure:
    traces = []
    for name, values in returns.items():
        means = stylised_facts.compute_size_autocorrelations(values).mean(axis=(0, 1))
        by_lag = pd.Series(means, range(1, len(means) + 1))
        traces.append(plot_line(name, by_lag, SOURCE_COLOURS[name], mode="lines+markers"))
    x, y = build_axis("lag in bars", dtick=1), build_axis("autocorrelation of absolute returns")
    return figures.build_figure(traces, x, y)


def _build_statistics_table(returns: dict[str, Floats]) -> Table:
    statistics = {name: stylised_facts.compute_statistics(x) for name, x in returns.items()}
    rows = []
    for key, (label, spec) in STATISTICS.items():
        actual = statistics["actual"][key].item()
        rows.append([label, format_number(actual, spec)])
        for source in ("model", "bootstrap"):
            lower, median, upper = statistics[source][key].quantile([RANGE[0], 0.5, RANGE[1]])
            rows[-1] += [
                "{} ({} to {})".format(*(format_number(x, spec) for x in (median, lower, upper))),
                "too low" if upper < actual else "too high" if lower > actual else "consistent",
            ]
    origin_count, _, step_count = returns["actual"].shape
    note = (
        f"Means over {format_count(origin_count, 'separate period')} of {step_count} bars; the "
        f"autocorrelation is the mean of lags 1 to {stylised_facts.MAX_LAG}. For samples: the "
        "median and the 90% range over repeated draws. Consistent means that the range holds the "
        "actual value, which a wide range does easily."
    )
    header = ["", "actual", "model", "", "bootstrap", ""]
    return Table("Do the samples resemble real returns?", note, header, rows)


def _plot_reconstruction(states: LatentStates, name: str) -> Figure:
    traces = [plot_line("observed", states.observed[name], BLACK, 1.2)]
    for lag, inputs in states.reconstructions.items():
        label = f"from {format_count(lag, 'bar')} later" if lag else "from the same bar"
        traces.append(plot_line(label, inputs[name], ORANGE if lag else BLUE, 1.5))
    return figures.plot_over_time(traces, build_axis("standardised input"))


def _plot_trajectories(trajectories: Floats) -> Figure:
    def list_curves(points: Floats) -> list[pd.Series]:
        return [pd.Series(curve[:, 1], curve[:, 0]) for curve in points]

    selected = trajectories[:: -(-len(trajectories) // TRAJECTORY_COUNT)]
    traces = [
        figures.plot_markers("posterior mean", list_curves(trajectories[None, :, -2])[0], BLACK),
        *figures.plot_lines("backwards", list_curves(selected[:, :-1]), ORANGE, 1.2),
        *figures.plot_lines("forwards", list_curves(selected[:, -2:]), BLUE, 1.8),
    ]
    axes = (build_axis(f"{order} principal component") for order in ("first", "second"))
    return figures.build_figure(traces, *axes)
