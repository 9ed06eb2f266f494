"""Training a run: load, split, fit, forecast, score, write."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from tickercast.classical.base import CLASSICAL
from tickercast.config.settings import Settings
from tickercast.datamodules.splits import Fold, make_folds
from tickercast.errors import TickercastError
from tickercast.features.leak_check import check_external_features
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.fitted_fold import SUMMARY, FittedFold
from tickercast.folds.run_config import RunConfig
from tickercast.folds.universe import describe_universe
from tickercast.heap import trim_heap
from tickercast.market.panel import Panel
from tickercast.market.sources import load_panel
from tickercast.model import FitOptions, Model
from tickercast.pipeline.entrance import load_resumed_config
from tickercast.pipeline.final_fit import make_final_fold
from tickercast.pipeline.fine_tuning import load_initial_model, store_initial_model
from tickercast.pipeline.forecast_context import find_trained_until
from tickercast.pipeline.model_factory import make_model
from tickercast.pipeline.preflight import check_config
from tickercast.pipeline.results import (
    Results,
    build_forecasts_table,
    cache_measures,
    score_forecasts,
    write_outputs,
)
from tickercast.pipeline.saved_run import load_fold
from tickercast.pipeline.snapshots import load_snapshot
from tickercast.runs.outputs import FINAL_FIT, OutputKind, check_output_directory
from tickercast.runs.run_directory import MANIFEST, FoldIndex, Run, lock_unfinished_run, start_run
from tickercast.runs.tracking import Tracker
from tickercast.scoring.backtest import check_columns
from tickercast.targets.base import make_target
from tickercast.threads import run_concurrently
from tickercast.training import cluster

RANK_ZERO_TIMEOUT_SECONDS = 1800


def train(
    config: RunConfig,
    run_directory: Path,
    panel: Panel | None = None,
    *,
    is_created: bool = False,
    sweep_directory: Path | None = None,
    on_epoch: Callable[[Run], None] | None = None,
) -> Results:
    """Train a run in `run_directory`, on `panel` or else on the data that `config` names.

    If the run `is_created` already, its stored data, folds and epochs are used and not repeated.
    `sweep_directory` holds the data of a trial. `on_epoch` may raise PrunedError.
    """
    if not is_created:
        start_run(run_directory, config.to_dict(), panel)

    def end_epoch(_: object) -> None:
        tracker.log_curves()
        if on_epoch:
            on_epoch(run)

    with (
        lock_unfinished_run(run_directory) as run,
        Tracker(run, config.logger) as tracker,
        run.record_exceptions(),
    ):
        run.record(status="running", reason=None)
        with run.explain_missing_plugins():
            check_config(config)

        # 1. Load
        panel, snapshot_path = _load_panel(run, config, sweep_directory)
        store_initial_model(run, config)
        # 2. Split
        dataset, folds = _store_and_split_panel(run, config, panel, snapshot_path)
        # 3. Fit
        fitted_folds = _fit_folds(run, dataset, folds, end_epoch)
        # 4. Forecast
        forecasts = build_forecasts_table(dataset, fitted_folds, ["val", "test"])
        # 5. Score
        scores = score_forecasts(dataset, fitted_folds, forecasts, config.report is not False)
        # 6. Write
        results = write_outputs(run, dataset, fitted_folds, scores, run.folder)
        run.record_result_checksums()
        # 7. Fit once more, for predict
        final = _fit_final_fold(run, config, panel, folds[-1]) if config.final_fit else None
        latest = final or fitted_folds[-1]
        run.record(
            status="finished",
            folds=len(folds),
            history=max(_count_history_bars(dataset, fit) for fit in (fitted_folds[-1], latest)),
            trained_until=find_trained_until(latest, panel.calendar, run.parent).isoformat(),
            universe=describe_universe(panel),
        )
        tracker.log_results(results.forecasts, results.metrics)
    return results


def _load_panel(
    run: Run, config: RunConfig, sweep_directory: Path | None
) -> tuple[Panel, Path | None]:
    """The run's stored data, or else that of its source, and the path of any sweep's snapshot."""
    stored_panel = run.panel() if "data" in run.manifest else None
    # After reading, so that a damaged panel is not reported as a user's file.
    check_output_directory(run.folder, OutputKind.RUN)
    if stored_panel is not None:
        return stored_panel, None
    if sweep_directory:
        return load_snapshot(sweep_directory, config.data.source)
    return load_panel(config.data.source), None


def _store_and_split_panel(
    run: Run, config: RunConfig, panel: Panel, snapshot_path: Path | None
) -> tuple[ForecastDataset, list[Fold]]:
    """`split_dataset` and its features. Meanwhile, store `panel` and prepare it for scoring."""

    def store_panel() -> None:
        if "data" not in run.manifest:
            run.store_panel(panel, snapshot_path)

    def prepare_dataset() -> tuple[ForecastDataset, list[Fold]]:
        dataset, folds = split_dataset(config, panel)
        if make_model(config.model, dataset.targets).reads_features:
            _ = dataset.raw_features
        return dataset, folds

    if cluster.get_world_size() > 1:  # the other ranks wait for it
        store_panel()
    tasks: list[Callable[[], object]] = [prepare_dataset, store_panel]
    if config.model["name"] in CLASSICAL:  # a network's training needs the memory
        tasks.append(partial(cache_measures, panel, make_target(config.target)))
    split = run_concurrently(*tasks)[0]
    trim_heap()
    return split


def split_dataset(config: RunConfig, panel: Panel) -> tuple[ForecastDataset, list[Fold]]:
    """The split of `panel`, once the features from plugins have passed the leak check."""
    folds = make_folds(config.split, panel, ForecastDataset(config, panel).usable)
    dataset = ForecastDataset(config, folds[0].hide_held_out(panel))
    dataset.require_rows(next(fold for fold in folds if "test" in fold.periods), "test")
    check_columns(config.build_backtest_rules(), panel)
    check_external_features(dataset.features, panel)
    return dataset, folds


def _fit_folds(
    run: Run, dataset: ForecastDataset, folds: list[Fold], on_epoch: Callable[[object], None] | None
) -> list[FittedFold]:
    parent = load_initial_model(run, dataset, folds)
    fitted_folds: list[FittedFold] = []
    for fold_index, fold in enumerate(folds):
        previous = fitted_folds[-1].model if fitted_folds and fold.warm_start else None
        try:
            fitted = _fit_fold(run, fold_index, dataset, fold, parent, previous, on_epoch)
        except TickercastError as error:
            if len(folds) == 1:
                raise
            raise type(error)(f"In fold {fold_index}: {error}") from None
        fitted_folds.append(fitted)
    return fitted_folds


def _fit_final_fold(run: Run, config: RunConfig, panel: Panel, newest: Fold) -> FittedFold:
    """On all tickers. It starts afresh, since the folds' weights have seen its holdout."""
    dataset = ForecastDataset(replace(config, logger={}), panel)  # its curves are not a fold's
    parent = load_initial_model(run, dataset, [newest])
    try:
        return _fit_fold(run, FINAL_FIT, dataset, make_final_fold(dataset, newest), parent)
    except TickercastError as error:
        raise type(error)(f"In the final fit: {error}") from None


def _fit_fold(
    run: Run,
    fold_index: FoldIndex,
    dataset: ForecastDataset,
    fold: Fold,
    parent: FittedFold | None,
    previous: Model | None = None,
    on_epoch: Callable[[object], None] | None = None,
) -> FittedFold:
    """Fit `fold`, unless `run` has stored it already. Only rank 0 writes."""
    config, is_rank_zero = dataset.config, cluster.get_rank() == 0
    fold_directory = run.get_fold_directory(fold_index)
    if (fold_directory / SUMMARY).exists():
        fitted = load_fold(run, fold_index)
    else:
        if is_rank_zero:
            run.record_fold_checksums(fold_index, is_fitted=False)
        options = FitOptions(
            fold_directory,
            config.seed,
            config.trainer,
            previous=previous,
            on_epoch=on_epoch,
            optimizer=config.optimizer,
            scheduler=config.scheduler,
            callbacks=config.callbacks,
            logger=config.logger,
            initial_model=parent.model if parent else None,
            logs_target_losses=True,
        )
        model = make_model(config.model, dataset.targets)
        preprocessor = parent.preprocessor if parent else None
        fitted = FittedFold.fit(dataset, fold, model, options, preprocessor)
        if is_rank_zero:
            fitted.save(fold_directory)
    if is_rank_zero:  # for a stored fold too: a kill may come between saving and recording
        run.record_fold_checksums(fold_index)
    return fitted


def _count_history_bars(dataset: ForecastDataset, fitted: FittedFold) -> int:
    """The number of bars that a forecast and its baselines depend on."""
    model_bars = dataset.features.history + fitted.model.history - 1
    return max(model_bars, *(target.history for target in dataset.targets), dataset.window + 1)


def resume_run(
    run_directory: Path,
    changes: Settings | None = None,
    *,
    on_epoch: Callable[[Run], None] | None = None,
) -> Results:
    """Continue an interrupted run. For `changes`, see `load_resumed_config`."""
    config = load_resumed_config(Run(run_directory), changes or {})
    return train(config, run_directory, is_created=True, on_epoch=on_epoch)


def run_worker_rank(run_directory: Path, changes: Settings) -> None:
    """Under srun or torchrun: wait until rank 0 has stored its inputs, then join DDP training."""
    deadline = time.monotonic() + RANK_ZERO_TIMEOUT_SECONDS
    while not ((run_directory / MANIFEST).exists() and _has_inputs(run := Run(run_directory))):
        if time.monotonic() > deadline:
            raise TickercastError(
                f"Rank 0 wrote no data to {run_directory} within {RANK_ZERO_TIMEOUT_SECONDS} s. "
                "Set hydra.run.dir to a directory that all nodes can read."
            )
        time.sleep(0.2)
    config, panel = load_resumed_config(run, changes), run.panel()
    dataset, folds = split_dataset(config, panel)
    _fit_folds(run, dataset, folds, None)
    if config.final_fit:
        _fit_final_fold(run, config, panel, folds[-1])


def _has_inputs(run: Run) -> bool:
    return "data" in run.manifest and bool(run.parent or not run.config.get("init_from"))
