"""`tickercast train`"""

import sys
from importlib import import_module
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from tickercast.cli.launch import get_output_directory, get_overrides, launch_task, report_errors
from tickercast.cli.resuming import add_saved_arguments, check_same_settings, get_runtime_overrides
from tickercast.config import plugins
from tickercast.config.composing import get_override_key, resolve_config
from tickercast.config.custom_classes import add_custom_classes
from tickercast.config.settings import Settings
from tickercast.errors import TickercastError
from tickercast.training import cluster
lazy from tickercast.cli.printing import print_results
lazy from tickercast.cli.published import run_published
lazy from tickercast.pipeline.entrance import create_config
lazy from tickercast.pipeline.train import resume_run, run_worker_rank, train
lazy from tickercast.runs.run_directory import MANIFEST, Run, start_run
lazy from tickercast.sweeps.trial import run_trial


def main() -> None:
    # Hydra's scan for plugins does not see into an editable install.
    Plugins.instance().register(import_module("hydra_plugins.tickercast_sweeper").TickercastSweeper)
    with report_errors():
        sys.argv[1:] = add_saved_arguments(sys.argv[1:])
    launch_task(run_command, "train")


def run_command(config: DictConfig) -> None:
    hydra_config, settings = HydraConfig.get(), resolve_config(config)
    arguments = list(hydra_config.overrides.task)
    # What this process takes from the user when it trains a run that is stored already.
    changes = add_custom_classes(get_runtime_overrides(config, arguments), settings)
    if hydra_config.mode == RunMode.MULTIRUN:
        prune = bool(OmegaConf.select(config, "search.prune"))
        sweep_directory = Path(hydra_config.sweep.dir)
        run_trial(get_output_directory(), sweep_directory, prune, changes, config.plugins)
        return
    if "protocol" in config:
        run_published(settings, arguments, get_output_directory())
        return
    if "search" in config:
        raise TickercastError("The config chooses a search, which is a sweep. Add -m.")
    run_directory = _get_run_directory(config)
    plugins.load(config.plugins)
    # A requeued job repeats its first command, which may name the new run by both keys.
    is_new = run_directory == get_output_directory().resolve() and not (
        (run_directory / MANIFEST).exists()
    )
    if cluster.get_rank() > 0:
        run_worker_rank(run_directory, changes)
    elif config.resume and not is_new:
        _resume_run(Run(run_directory), settings, arguments, changes)
    else:
        run_config, panel = create_config(settings, get_overrides(config))
        # Before the slow imports of training, so that an early kill can be resumed.
        start_run(run_directory, run_config.to_dict(), panel)
        print_results(train(run_config, run_directory, is_created=True))


def _get_run_directory(config: DictConfig) -> Path:
    if config.resume:
        return Path(config.resume).expanduser().resolve()
    is_named = "hydra.run.dir" in map(get_override_key, HydraConfig.get().overrides.hydra)
    if cluster.get_world_size() > 1 and not is_named:
        raise TickercastError("Processes that train together need a shared hydra.run.dir=DIR.")
    return get_output_directory()


def _resume_run(run: Run, settings: Settings, arguments: list[str], changes: Settings) -> None:
    check_same_settings(run.flat_config, settings, arguments)
    if run.status == "finished":
        print(f"{run.folder} is finished already.\nVerdict: {run.metrics()['verdict']['text']}")
    else:
        print_results(resume_run(run.folder, changes))
