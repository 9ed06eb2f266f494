"""The leaderboard of a directory of runs, and the ablation of a grid sweep."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tickercast.config.settings import Settings
from tickercast.pipeline.results import build_forecasts_table
from tickercast.pipeline.saved_run import create_dataset, load_folds
from tickercast.report.comparison import Comparison, write_comparison
from tickercast.runs.outputs import SWEEP_FILE, OutputKind, get_output_kind
from tickercast.runs.run_directory import Run, find_runs, refuse_to_overwrite
from tickercast.runs.sweep_file import read_arms
from tickercast.scoring.ablation import build_ablation
from tickercast.scoring.leaderboard import Leaderboard, build_leaderboard
from tickercast.scoring.trials import IncomparableRunsError


def compare_runs(
    runs_directory: Path, output_directory: Path, changes: Settings | None = None
) -> Leaderboard:
    """Rank the runs below `runs_directory`, and write tables and page into `output_directory`."""
    _check_output_directory(runs_directory, output_directory)
    leaderboard = rank_runs(find_runs(runs_directory), changes)
    write_comparison(Comparison(leaderboard, None), output_directory)
    return leaderboard


def compare_trials(
    runs_directory: Path, output_directory: Path, changes: Settings | None = None
) -> Comparison:
    """`compare_runs`, and for a grid sweep its ablation, whose arms need not be comparable."""
    runs = find_runs(runs_directory)
    if not (arms := read_arms(runs_directory, runs)):
        return Comparison(compare_runs(runs_directory, output_directory, changes), None)
    _check_output_directory(runs_directory, output_directory)
    leaderboard = None
    with suppress(IncomparableRunsError):
        leaderboard = rank_runs(runs, changes)
    comparison = Comparison(leaderboard, build_ablation(arms, changes))
    write_comparison(comparison, output_directory)
    return comparison


def rank_runs(runs: list[Run], changes: Settings | None = None) -> Leaderboard:
    finished = [run for run in runs if run.status == "finished"]
    unfinished = [run for run in runs if run not in finished]
    with TemporaryDirectory() as directory:
        complete = [
            _RecomputedRun(run.folder, Path(directory, f"{index}.parquet"))
            if _lacks_unlabelled_rows(run)
            else run
            for index, run in enumerate(finished)
        ]
        return build_leaderboard(complete, unfinished, changes)


def _check_output_directory(runs_directory: Path, output_directory: Path) -> None:
    """One comparison may replace another, whichever of the two tables each has."""
    kind = OutputKind.LEADERBOARD
    if (output_directory / SWEEP_FILE).exists() and output_directory.samefile(runs_directory):
        kind = OutputKind.SWEEP
    elif get_output_kind(output_directory) is OutputKind.ABLATION:
        kind = OutputKind.ABLATION
    refuse_to_overwrite(output_directory, kind)


def _lacks_unlabelled_rows(run: Run) -> bool:
    """Format 1 left out rows by their future, so trading on the rest would have look-ahead bias."""
    if not run.is_format_1:
        return False
    metrics = run.metrics()
    return bool(metrics.get("direction")) and any(metrics["left_out"].values())


class _RecomputedRun(Run):
    """A run whose forecasts come from its stored model, and are kept at `table_path`."""

    def __init__(self, run_directory: Path, table_path: Path) -> None:
        super().__init__(run_directory)
        self._table_path = table_path
        folds = load_folds(self)
        dataset = create_dataset(self, folds[-1], self.panel())
        build_forecasts_table(dataset, folds, ["val", "test"]).to_parquet(table_path)

    def forecasts(self) -> pd.DataFrame:
        return pd.read_parquet(self._table_path)
