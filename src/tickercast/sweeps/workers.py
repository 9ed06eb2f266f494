"""Trials in processes of their own, so that killing one does not affect the others."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterable
from multiprocessing import forkserver
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from tickercast.config.settings import Settings
from tickercast.errors import TickercastError
from tickercast.runs.run_directory import Run
from tickercast.training import cluster
lazy from tickercast.sweeps.trial import run_trial

SHUTDOWN_TIMEOUT_SECONDS = 20  # for an interrupted trial to record its status
# The slow import of each model. Any other model is taken to be a network.
NETWORK_LIBRARY = "tickercast.sweeps.preloaded_networks"
MODEL_LIBRARIES = {
    "arima": "arch.unitroot",
    "garch": "arch",
    "knn": "sklearn.neighbors",
    "lightgbm": "lightgbm",
    "linear": "sklearn.linear_model",
    "random_forest": "sklearn.ensemble",
    "sarimax": "statsmodels.tsa.statespace.sarimax",
}


class Workers:
    def __init__(self, size: int, model_names: Iterable[str]) -> None:
        self.size = size
        self._running: dict[BaseProcess, Path] = {}
        if size > 1:
            os.environ.setdefault("OMP_NUM_THREADS", str(max(1, count_usable_cores() // size)))
        self._context = get_preloaded_context(model_names)

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *error: object) -> None:
        for process in self._running:
            process.terminate()
        for process in self._running:
            process.join(SHUTDOWN_TIMEOUT_SECONDS)
            process.kill()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, run_directory: Path, *arguments: Any) -> None:
        """Call `run_trial(run_directory, *arguments)` in a new process."""
        process = self._context.Process(target=_run_worker, args=(run_directory, *arguments))
        process.start()
        self._running[process] = run_directory

    def wait_for_trial(self) -> Path:
        """Wait for any trial to end."""
        ended = wait([process.sentinel for process in self._running])
        process = next(process for process in self._running if process.sentinel in ended)
        process.join()
        run, code = Run(self._running.pop(process)), process.exitcode or 0
        if code and run.status == "running":
            cause = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit code {code}"
            run.record_failure(TickercastError(f"The trial's process died: {cause}."))
        return run.folder


def get_preloaded_context(model_names: Iterable[str]) -> Any:
    """A `multiprocessing` context whose processes start with these models' libraries imported."""
    if sys.platform == "win32":
        return multiprocessing.get_context("spawn")
    libraries = sorted({MODEL_LIBRARIES.get(name, NETWORK_LIBRARY) for name in model_names})
    forkserver.set_forkserver_preload(["tickercast.sweeps.preloaded", *libraries])
    forkserver.ensure_running()  # it loads while the caller goes on
    return multiprocessing.get_context("forkserver")


def count_parallel_trials(trainer: Settings, gpu_count: int) -> int:
    """How many trials with these `trainer` settings can run at once without sharing a device."""
    devices, uses_cpu = trainer["devices"], trainer["accelerator"] == "cpu" or not gpu_count
    if isinstance(devices, int) and devices > 0:
        if uses_cpu and trainer["accelerator"] not in ("cpu", "auto"):  # such as mps: one device
            return 1
        return max(1, (count_usable_cores() if uses_cpu else gpu_count) // devices)
    # A list, auto or -1 gives every trial the same GPUs, and on a CPU one process.
    return count_usable_cores() if uses_cpu else 1


def count_usable_cores() -> int:
    return os.process_cpu_count() or 1


def _run_worker(*arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the sweep, which ends its trials
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    cluster.exit_with_parent()  # an orphan would keep its run locked against a resumed sweep
    run_trial(*arguments)
