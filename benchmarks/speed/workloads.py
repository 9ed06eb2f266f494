"""Forecasting, ARIMA, reading and sweeps against their comparators."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.speed.bench import Bench, NotMeasuredError
from benchmarks.speed.inputs import (
    FEW_TICKERS,
    get_data_overrides,
    prepare_arrays,
    prepare_full_kaggle,
)
from benchmarks.speed.lines import Cells, Line, format_comparison
from benchmarks.speed.time_to_loss import WIDTH

TRIALS = 16
SHORT_TRIAL = ("trainer.max_epochs=2", "report=false")


def list_lines(bench: Bench) -> Iterator[Line]:
    forecasters = {"darts": "historical_forecasts", "neuralforecast": "cross_validation"}
    for peer, method in forecasters.items():
        names = "Forecasting every test row with a GRU", f"{peer} `{method}`"
        yield Line("forecast", "peers", names, partial(_measure_forecasting, bench, peer))
    names = f"ARIMA search and forecasts, {FEW_TICKERS} tickers", "statsforecast"
    yield Line("arima", "peers", names, partial(_measure_arima, bench))
    for mode, when, target in (("first", "first time", 2), ("cached", "cached", 15)):
        names = f"Kaggle directory to a checked panel, {when}", "pandas `read_csv` loop"
        yield Line("read", "peers", names, partial(_measure_reading, bench, mode, target))
    for parallel, suffix in ((1, ""), (2, ", with `parallel=2`")):
        names = f"{TRIALS} short trials in one multirun{suffix}", f"{TRIALS} calls of `train.py`"
        yield Line("sweep", "peers", names, partial(_measure_sweep, bench, parallel))


def _compare_jobs(peer_job: dict[str, Any], job: dict[str, Any], target: float) -> Cells:
    """For a comparator that is run once."""
    if peer_job["result"]["rows"] < job["result"][0]["rows"]:
        raise NotMeasuredError("The comparator left rows out.")
    seconds = [run["seconds"] for run in job["result"]]
    return format_comparison(
        [peer_job["result"]["seconds"]], seconds, target, [peer_job["peak"], job["peak"]]
    )


def _measure_forecasting(bench: Bench, peer: str) -> Cells:
    peer_job = bench.run_cached_task(
        f"with_{peer}.time_forecasts", arrays_path=prepare_arrays(bench), width=WIDTH
    )
    job = bench.run_cached_task(
        "ours.time_forecasts", arrays_path=prepare_arrays(bench), repeats=bench.seeds
    )
    return _compare_jobs(peer_job, job, 10)


def _measure_arima(bench: Bench) -> Cells:
    path, overrides = prepare_arrays(bench, "return", FEW_TICKERS), get_data_overrides(bench.us500)
    jobs = (
        bench.run_cached_task(
            "with_statsforecast.time_arima", arrays_path=path, repeats=bench.seeds
        ),
        bench.run_cached_task(
            "ours.time_arima", overrides=overrides, tickers=FEW_TICKERS, repeats=bench.seeds
        ),
    )
    peer_seconds, seconds = ([run["seconds"] for run in job["result"]] for job in jobs)
    errors = [f"RMSE {job['result'][0]['rmse']:.5f}" for job in jobs]
    return format_comparison(peer_seconds, seconds, 15, [job["peak"] for job in jobs], errors)


def _measure_reading(bench: Bench, mode: str, target: float) -> Cells:
    directory = prepare_full_kaggle(bench)

    def time_readers() -> dict[str, Any]:
        cache = bench.reset_scratch_path("cache")
        readers = {
            "pandas": "read_with_pandas",
            "first": "read_with_tickercast",
            "cached": "read_with_tickercast",
        }
        return {
            name: bench.run_task(f"reading.{reader}", {"directory": directory}, cache)
            for name, reader in readers.items()
        }

    runs = [
        bench.measure_once(["read", directory, repeat], time_readers)
        for repeat in range(bench.seeds)
    ]
    peer_seconds, tickercast_seconds = (
        [run[name]["result"]["seconds"] for run in runs] for name in ("pandas", mode)
    )
    return format_comparison(
        peer_seconds,
        tickercast_seconds,
        target,
        [runs[0][name]["peak"] for name in ("pandas", mode)],
    )


def _measure_sweep(bench: Bench, parallel: int) -> Cells:
    if bench.cpu_time:
        raise NotMeasuredError("--cpu-time would not count the processes of a sweep's trials.")

    def time_training(key: str, *overrides: str) -> dict[str, float]:
        process_count = parallel if "-m" in overrides else 1
        output_override = f"{key}={bench.reset_scratch_path('run')}"
        return replace(bench, threads=max(1, bench.threads // process_count)).time_command(
            [sys.executable, "train.py", *overrides, *SHORT_TRIAL, output_override]
        )

    def train_once(label: object, key: str, *overrides: str) -> dict[str, float]:
        return bench.measure_once(
            ["trials", label, overrides], partial(time_training, key, *overrides)
        )

    separate_runs = [train_once(0, "hydra.run.dir", f"seed={seed}") for seed in range(TRIALS)]
    sweep = "-m", f"seed=range({TRIALS})", f"parallel={parallel}"
    sweep_runs = [train_once(repeat, "hydra.sweep.dir", *sweep) for repeat in range(bench.seeds)]
    total = sum(run["seconds"] for run in separate_runs)
    # A sweep's peak memory would leave out its trials, which are children of the fork server.
    return format_comparison([total], [run["seconds"] for run in sweep_runs], 5, [])
