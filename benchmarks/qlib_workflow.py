"""Qlib's LightGBM benchmark on both sides: Alpha158 alone, and the whole workflow.

    python -m benchmarks.qlib_workflow CSI300 --peer-python python3.11

CSI300 holds prices.csv, members.csv and index.csv. Tickercast starts from these files with an empty
cache. Qlib starts from its binary format, and the conversion is not timed.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

from benchmarks.pages import format_markdown_table
from benchmarks.qlib_peer.environment import (
    QLIB_VARIABLES,
    build_worker_command,
    compute_information_ratio,
    create_parser,
    install_qlib,
    load_csi300,
    read_worker_result,
    run_worker,
    write_qlib_data,
)
from benchmarks.speed.lines import (
    GB,
    Cells,
    format_comparison,
    format_median_range,
    format_table,
    update_table,
)
from tickercast.features.feature_set import FeatureSet
from tickercast.market.entry import compute_entry_log_returns
from tickercast.market.panel import Panel
from tickercast.storage.files import read_json, write_text

MANUAL = Path(__file__).parents[1] / "docs" / "performance.md"
ROW_NAMES, TARGET = ("CSI 300 files to Alpha158, LightGBM, backtest and scores", "Qlib"), 4
SAMPLING_SECONDS = 0.05
LAST_TEST_DATE = "2020-07-31"
TOLERANCE = 1e-4  # absolute and relative; Qlib computes in single precision
COSTS = {"Wall time": " s", "CPU time": " s", "Peak memory": " GB"}

type Measures = dict[str, float]


def measure_command(command: Sequence[object], directory: Path, variables: dict) -> Measures:
    """The COSTS of `command` and its child processes."""
    before, start, peak_bytes = os.times(), time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)),
        cwd=directory,
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            # Forked workers share pages with their parent, which count once.
            children = process.children(recursive=True)
            child_bytes = sum(child.memory_full_info().uss for child in children)
            peak_bytes = max(peak_bytes, process.memory_info().rss + child_bytes)
        time.sleep(SAMPLING_SECONDS)
    if process.returncode:
        raise SystemExit(f"{command} failed with the exit status {process.returncode}.")
    after = os.times()
    cpu_seconds = after.children_user + after.children_system
    cpu_seconds -= before.children_user + before.children_system
    return dict(
        zip(COSTS, (time.perf_counter() - start, cpu_seconds, peak_bytes / GB), strict=True)
    )


def compare_features(actual: pd.DataFrame, expected: pd.DataFrame) -> pd.Series:
    """For each column, the fraction of the rows of `expected` in which `actual` differs."""
    actual = actual.loc[expected.index, expected.columns]
    return pd.Series(
        {
            name: np.mean(~np.isclose(actual[name], values, TOLERANCE, TOLERANCE, equal_nan=True))
            for name, values in expected.items()
        }
    )


def compute_alpha158(panel: Panel) -> tuple[pd.DataFrame, float]:
    panel = Panel(panel.frame)  # so that no measure is cached
    start = time.process_time()
    features = FeatureSet({"alpha158": {}})
    features.cacheable = False
    values, names = features.compute_matrix(panel)
    seconds = time.process_time() - start
    return pd.DataFrame(values, _index_rows(panel), names, copy=False), seconds


def report_features(panel: Panel, python: Path, directory: Path, repeats: int) -> None:
    seconds, peer_seconds = [], []
    for _ in range(repeats):
        peer_seconds.append(run_worker(python, "features", directory)["seconds"])
        actual, elapsed = compute_alpha158(panel)
        seconds.append(elapsed)
    row = _format_cost_row("CPU time on one core", " s", seconds, peer_seconds)
    print(format_markdown_table(("Alpha158", "Tickercast", "Qlib", "Ratio"), [row]))
    expected = pd.read_parquet(directory / "features.parquet").set_index(["instrument", "datetime"])
    fractions = compare_features(actual, expected)
    print(
        f"\nOf {expected.size:,} values, {fractions.mean():.4%} differ by more than {TOLERANCE}. "
        f"The largest fraction is {fractions.max():.4%}, in {fractions.idxmax()}.\n"
    )


def run_tickercast(panel: Panel, data: Path, core_count: int, seed: int) -> Measures:
    with TemporaryDirectory() as name:
        run_directory = Path(name, "run")
        command = (
            *(sys.executable, "-m", "tickercast", "train", "experiment=qlib_lightgbm"),
            *(f"data.path={data / 'prices.csv'}", f"data.membership={data / 'members.csv'}"),
            *("split.val_start=2015-01-01", "split.test_start=2017-01-01", "report=false"),
            *(f"backtest.benchmark={data / 'index.csv'}", f"seed={seed}"),
            f"hydra.run.dir={run_directory}",
        )
        variables = {"OMP_NUM_THREADS": str(core_count), "TICKERCAST_CACHE": f"{name}/cache"}
        costs = measure_command(command, Path(name), variables)
        forecasts = pd.read_parquet(run_directory / "forecasts.parquet")
        backtest = read_json(run_directory / "metrics.json")["backtest"]
        trees = read_json(run_directory / "folds" / "0" / "fold.json")["training"]["trees"]
    return costs | {
        **compute_correlations(forecasts, panel),
        "Net information ratio": backtest["excess"]["information_ratio"],
        "Trees": trees,
    }


def compute_correlations(forecasts: pd.DataFrame, panel: Panel) -> Measures:
    """With Qlib's label and on its test dates."""
    labels = np.expm1(compute_entry_log_returns(panel, "next_close", 1))
    test = forecasts[(forecasts["split"] == "test") & (forecasts["date"] <= LAST_TEST_DATE)]
    test = test.join(pd.Series(labels, _index_rows(panel), name="label"), on=["ticker", "date"])
    by_date = test.groupby("date")[["forecast", "label"]]
    return {
        name: by_date.corr(method).xs("forecast", level=1)["label"].mean()
        for name, method in {"IC": "pearson", "Rank IC": "spearman"}.items()
    }


def run_qlib(python: Path, directory: Path, core_count: int, seed: int) -> Measures:
    command = build_worker_command(python, "workflow", core_count, seed)
    variables = QLIB_VARIABLES | {"OMP_NUM_THREADS": str(core_count)}
    costs = measure_command(command, directory, variables)
    result = read_worker_result(directory)
    return costs | {
        "IC": result["ic"],
        "Rank IC": result["rank_ic"],
        "Net information ratio": compute_information_ratio(result["excess_returns"]),
        "Trees": result["trees"],
    }


def format_workflow_table(runs: list[Measures], peer_runs: list[Measures]) -> str:
    rows = []
    for name in runs[0]:
        values, peer_values = ([run[name] for run in side] for side in (runs, peer_runs))
        if name in COSTS:
            rows.append(_format_cost_row(name, COSTS[name], values, peer_values))
        else:
            rows.append([name, *(format_median_range(v, "") for v in (values, peer_values)), ""])
    return format_markdown_table(("Workflow", "Tickercast", "Qlib", "Ratio"), rows)


def format_manual_row(runs: list[Measures], peer_runs: list[Measures], core_count: int) -> Cells:
    """The row of the `peers` table in docs/performance.md. The ratios are paired by seed."""
    sides = peer_runs, runs
    peer_seconds, seconds = ([run["Wall time"] for run in side] for side in sides)
    peaks = [GB * median(run["Peak memory"] for run in side) for side in sides]
    scores = [f"IC {median(run['IC'] for run in side):.4f}" for side in sides]
    cells = format_comparison(peer_seconds, seconds, TARGET, peaks, scores)
    return [*ROW_NAMES, *cells, f"{len(runs)} seeds, {core_count} threads, wall time"]


def _format_cost_row(name: str, unit: str, costs: list[float], peer: list[float]) -> list[str]:
    cells = (format_median_range(values, unit) for values in (costs, peer))
    return [name, *cells, f"{median(peer) / median(costs):.1f}x"]


def _index_rows(panel: Panel) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(panel.frame[["ticker", "date"]].astype({"ticker": str}))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--cores", type=int, default=os.process_cpu_count())
    parser.add_argument("--only", choices=("features", "workflow"))
    parser.add_argument("--manual", action="store_true", help="write the row into the manual")
    arguments = parser.parse_args()
    data, python = arguments.csi300, install_qlib(arguments.environment, arguments.peer_python)
    panel = load_csi300(data)
    with TemporaryDirectory() as name:
        write_qlib_data(panel, data / "index.csv", directory := Path(name))
        if arguments.only != "workflow":
            report_features(panel, python, directory, arguments.repeats)
        if arguments.only != "features":
            runs, peer_runs = [], []
            for seed in range(arguments.repeats):
                runs.append(run_tickercast(panel, data, arguments.cores, seed))
                peer_runs.append(run_qlib(python, directory, arguments.cores, seed))
            row = format_manual_row(runs, peer_runs, arguments.cores)
            print(format_workflow_table(runs, peer_runs), format_table("peers", [row]), sep="\n\n")
            if arguments.manual:
                write_text(MANUAL, update_table(MANUAL.read_text(), "peers", [row]))


if __name__ == "__main__":
    main()
