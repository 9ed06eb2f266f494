"""Choosing Lightning's strategy and cluster environment from the `trainer` section."""

import logging
import os
import signal
import sys
import warnings
from functools import partial

import torch
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy, Strategy
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from tickercast.config.settings import Settings
from tickercast.errors import TickercastError
from tickercast.modules.instantiation import (
    bind_defaults,
    call_factory,
    has_target,
    resolve_target,
)
from tickercast.training import cluster

STRATEGIES = ("auto", "cuda_graph", "ddp", "ddp_spawn", "ddp_find_unused_parameters_true")


def build_strategy(settings: Settings) -> Strategy | str:
    """One process per device. Only training runs in them, so ranks cannot differ in their trial."""
    choice, node_count = settings.get("strategy", "auto"), settings.get("num_nodes", 1)
    if not has_target(choice) and choice not in STRATEGIES:
        raise TickercastError(
            f"trainer.strategy must be one of {', '.join(STRATEGIES)}, or have a _target_."
        )
    process_count = node_count * count_devices(
        settings.get("devices", 1), settings.get("accelerator", "auto")
    )
    is_local = cluster.get_world_size() == 1 and node_count == 1
    if not is_local and process_count != cluster.get_world_size():
        raise TickercastError(
            f"trainer.num_nodes times trainer.devices is {process_count}, but "
            f"{cluster.get_world_size()} processes were started. Start one per device with srun or "
            "torchrun."
        )
    # Lightning's default, "popen", would run the whole command again in each process.
    start_method = "spawn" if is_local else "popen"
    if has_target(choice):
        factory = resolve_target("trainer.strategy", choice)
        if factory.func is DDPStrategy:
            factory = partial(_DDPStrategy, **factory.keywords)
        factory = bind_defaults(factory, start_method=start_method)
        return call_factory("trainer.strategy", factory, Strategy)
    if process_count == 1 and is_local:
        return "auto"
    return _DDPStrategy(
        start_method=start_method,  # type: ignore[arg-type]
        find_unused_parameters=choice == "ddp_find_unused_parameters_true",
    )


def count_devices(devices: int | str | list[int], accelerator: str) -> int:
    """Per node, for any of Lightning's formats: 2, "2", [0, 1], "0,1", -1 or "auto"."""
    if isinstance(devices, list):
        return len(devices)
    text = str(devices).strip()
    if "," in text:
        return len(list(filter(None, text.split(","))))
    if text in ("auto", "-1"):
        return 1 if accelerator == "cpu" else max(1, torch.cuda.device_count())
    if not text.isdecimal():
        raise TickercastError(
            f"trainer.devices={devices} is not valid. Give a count, a list such as [0,1], or auto."
        )
    return int(text)


def detect_environment() -> ClusterEnvironment:
    """Lightning's own detection would treat any Slurm job as distributed, and requeue it."""
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    if cluster.get_world_size() == 1:
        return LightningEnvironment()
    if "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise TickercastError("Give srun --ntasks-per-node=N: Lightning cannot use --ntasks.")
    return SLURMEnvironment(auto_requeue=False)


class _DDPStrategy(DDPStrategy):
    def setup_environment(self) -> None:
        configure_lightning_logging()  # a spawned process starts with fresh filters
        if self._start_method == "spawn":
            cluster.exit_with_parent()
        self._sigterm_handler = signal.getsignal(signal.SIGTERM)
        super().setup_environment()

    def on_train_start(self) -> None:
        # Lightning's handler starts a broadcast, which hangs unless all ranks are in it at once.
        signal.signal(signal.SIGTERM, self._sigterm_handler)
        super().on_train_start()


def configure_lightning_logging() -> None:
    """Print a profiler's report, but not the advice about loggers, workers and the like."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    profiler_log = logging.getLogger("lightning.pytorch.profilers")
    profiler_log.setLevel(logging.INFO)
    profiler_log.handlers, profiler_log.propagate = [logging.StreamHandler(sys.stdout)], False
    warnings.simplefilter("ignore", PossibleUserWarning)
    warnings.filterwarnings(
        "ignore", "Checkpoint directory .* exists|.*LeafSpec|The dirpath has changed"
    )
