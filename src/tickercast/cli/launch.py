"""Running a command under Hydra, and reporting user errors without a traceback."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from tickercast.config.composing import (
    CONFIG_MODULE,
    HYDRA_VERSION,
    check_composed,
    check_run_mode,
    parse_override_value,
    prepare_arguments,
    select_overrides,
    translate_hydra_error,
)
from tickercast.errors import TickercastError, translate_resource_errors
from tickercast.runs.outputs import check_output_file

MULTIRUN_FLAGS = frozenset(("-m", "--multirun"))


def launch_task(task: Callable[[DictConfig], Any], config_name: str) -> None:
    """Run `task` under Hydra, with the process's arguments."""
    for interruption in (signal.SIGINT, signal.SIGTERM):  # Lightning would exit with 1 and 0
        signal.signal(interruption, lambda signal_number, _: sys.exit(128 + signal_number))
    os.environ["HYDRA_FULL_ERROR"] = "1"  # it then raises its errors for short_errors

    @wraps(task)
    def run_task(config: DictConfig) -> None:
        try:
            with report_errors():  # before Hydra adds a line of its own
                hydra_config = HydraConfig.get()
                check_composed(config, hydra_config)
                check_run_mode(hydra_config.overrides.hydra, hydra_config.mode == RunMode.MULTIRUN)
                task(config)
        finally:
            if get_output_directory() not in existing_directories:
                with suppress(OSError):  # Hydra creates the directory even if nothing is written
                    get_output_directory().rmdir()

    with report_errors():
        sys.argv[1:] = prepare_arguments(sys.argv[1:], is_sweep(sys.argv[1:]))
        # argparse takes overrides only as one contiguous list.
        sys.argv[1:] = sorted(sys.argv[1:], key=lambda text: text not in MULTIRUN_FLAGS)
        run_directory = get_path_argument(sys.argv[1:], "hydra.run.dir")
        existing_directories = [run_directory] if run_directory and run_directory.is_dir() else []
        if is_sweep(sys.argv[1:]) and config_name != "train":
            _check_basic_sweep(sys.argv[1:])
        hydra.main(f"pkg://{CONFIG_MODULE}", config_name, version_base=HYDRA_VERSION)(run_task)()


def get_path_argument(arguments: list[str], key: str) -> Path | None:
    """The absolute path that the last `key=PATH` among `arguments` gives."""
    value = parse_override_value(arguments, key)
    if value in (None, ""):
        return None
    return Path(os.path.abspath(Path(str(value)).expanduser()))  # noqa: PTH100 - as Hydra does


def _check_basic_sweep(arguments: list[str]) -> None:
    """Checks for Hydra's own sweeper, which runs `-m` for every command but train."""
    check_run_mode(arguments, is_multirun=True)
    if sweep_directory := get_path_argument(arguments, "hydra.sweep.dir"):
        check_output_file(sweep_directory / "multirun.yaml")
    if (out := get_path_argument(arguments, "out")) and "${" not in str(out):
        raise TickercastError(
            "With -m, every job would write the same out= file. Omit out=, or put "
            "${hydra:job.num} in it."
        )


def is_sweep(arguments: list[str]) -> bool:
    return (
        not MULTIRUN_FLAGS.isdisjoint(arguments)
        or parse_override_value(arguments, "hydra.mode") == "MULTIRUN"
        or bool(parse_override_value(arguments, "search"))
    )


@contextmanager
def report_errors() -> Iterator[None]:
    """End the process on a user error, with the message and no traceback."""
    try:
        with translate_resource_errors():
            yield
    except (TickercastError, HydraException, OmegaConfBaseException, OSError) as error:
        user_error = error if isinstance(error, TickercastError) else translate_hydra_error(error)
        print(f"Error: {user_error}", file=sys.stderr)
        sys.exit(user_error.exit_code)


def get_overrides(config: DictConfig) -> dict[str, Any]:
    """What the user set on the command line, by dotted key."""
    return select_overrides(config, HydraConfig.get().overrides.task)


def get_output_directory() -> Path:
    return Path(HydraConfig.get().runtime.output_dir)
