"""Figures for print. The tutorial's test draws those of a sweep."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tickercast as tc
from tickercast.pipeline import plot
from tickercast.report import figures
from tickercast.report.print_rendering import draw_figure, save_figure
from tickercast.runs.leaky import write_leaky_marker
from tickercast.runs.run_directory import Run

FORMAT_1 = Path(__file__).parents[1] / "runs/format_1"


def draw_axes(titled):
    return draw_figure(titled.figure, titled.title, 6.5).axes[0]


def test_the_forecast_figure_has_every_test_row_of_its_ticker():
    rows = Run(FORMAT_1 / "lstm").forecasts().query("split == 'test' and actual.notna()")
    ticker = rows["ticker"].iloc[-1]
    axes = draw_axes(plot.build_figures(FORMAT_1 / "lstm", ticker.lower())["forecast"])
    rows = rows[rows["ticker"] == ticker]
    actual, forecast = axes.lines[1:3]  # after the lower edge of the interval
    np.testing.assert_array_equal(actual.get_xdata(), rows["target_date"])
    np.testing.assert_array_equal(actual.get_ydata(), rows["actual"])
    np.testing.assert_array_equal(forecast.get_ydata(), rows["forecast"])


def test_a_generative_classifier_gets_its_figures():
    built = plot.build_figures(FORMAT_1 / "ode_vae")
    assert {"learning_curves", "sample_paths", "reconstruction", "latent_trajectories"} < {*built}
    axes = {name: draw_axes(titled) for name, titled in built.items()}
    confusion = np.array(Run(FORMAT_1 / "ode_vae").metrics()["test"]["model"]["confusion"])
    cells = {text.get_position(): int(text.get_text()) for text in axes["confusion_matrix"].texts}
    assert cells == {(column, row): count for (row, column), count in np.ndenumerate(confusion)}
    top_area = axes["forecast"].collections[-1].get_paths()[0].vertices
    assert top_area[:, 1].max() == pytest.approx(1)


def test_intraday_bars_are_evenly_spaced_and_labels_stay_text(tmp_path):
    times = pd.to_datetime(["2024-01-08 15:55", "2024-01-08 16:00", "2024-01-09 09:35"])
    line = figures.plot_line(r"_$\x$", pd.Series([1.0, 2, 3], times), figures.BLUE)
    figure = figures.plot_over_time([line], {})
    assert draw_figure(figure, "", 4).axes[0].lines[0].get_xdata().tolist() == [0, 1, 2]
    figure["layout"]["showlegend"] = True
    save_figure(figure, "$A $B", [tmp_path / "a.svg"], 4)
    assert r"_$\x$" in (tmp_path / "a.svg").read_text()


def test_only_its_own_files_are_replaced(tmp_path, monkeypatch):
    built = {"forecast": plot.build_figures(FORMAT_1 / "garch")["forecast"]}
    monkeypatch.setattr(plot, "build_figures", lambda *_: built)  # one figure is quicker
    paths = tc.plot(FORMAT_1 / "garch", "formats=[svg,pdf,png]", folder=tmp_path)
    contents = [path.read_bytes() for path in paths]
    assert [content[:4] for content in contents] == [b"<?xm", b"%PDF", b"\x89PNG"]
    assert tc.plot(FORMAT_1 / "garch", "formats=[svg,pdf,png]", f"out={tmp_path}") == paths
    assert [path.read_bytes() for path in paths] == contents
    paths[0].unlink()
    paths[1].write_text("mine")
    with pytest.raises(tc.TickercastError, match="Refusing to overwrite"):
        tc.plot(FORMAT_1 / "garch", folder=tmp_path)
    assert not paths[0].exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [("formats=gif", "formats="), ("width=0", "width=0"), ("ticker=X", "Unknown test ticker")],
)
def test_mistakes_are_named(override, message, tmp_path):
    with pytest.raises(tc.TickercastError, match=message):
        tc.plot(FORMAT_1 / "garch", override, folder=tmp_path)


def test_leaky_output_gets_no_figure(tmp_path):
    write_leaky_marker(tmp_path, [])
    with pytest.raises(tc.TickercastError, match="leaky"):
        plot.build_figures(tmp_path)


def test_the_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(plot, "find_spec", lambda name: None)
    with pytest.raises(tc.TickercastError, match=r"tickercast\[plots\]"):
        tc.plot(FORMAT_1 / "garch", folder=tmp_path)
