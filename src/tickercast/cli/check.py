"""`tickercast check`"""

import sys
import traceback
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from omegaconf import DictConfig

from tickercast.cli.launch import launch_task
from tickercast.config import plugins
from tickercast.config.composing import resolve_config
from tickercast.errors import TickercastError, translate_resource_errors
lazy from tickercast.pipeline.contract import (
    CHECKS,
    BrokenPromiseError,
    Contract,
    NotApplicableError,
)
lazy from tickercast.targets.base import TARGETS


def main() -> None:
    launch_task(run_command, "check")


def run_command(config: DictConfig) -> None:
    settings = resolve_config(config)
    plugins.load(config.plugins)
    failure_count = 0
    with TemporaryDirectory() as directory:
        contract = Contract(settings, Path(directory))
        print(f"Checking {contract.results.model_name} on planted {contract.planted}.")
        checks = {check.__name__.replace("_", " "): partial(check, contract) for check in CHECKS}
        for name in TARGETS.names():
            checks[f"serves target={name}"] = partial(contract.serves_the_target, name)
        for check_name, check in checks.items():
            try:
                with translate_resource_errors():
                    check()
                print(f"ok       {check_name}", flush=True)
            except NotApplicableError as reason:
                print(f"skipped  {check_name}: {reason}")
            except (BrokenPromiseError, TickercastError) as error:
                print(f"FAILED   {check_name}: {error}")
                failure_count += 1
            except Exception as error:  # in the user's code, so where it happened matters
                traceback.print_exc()
                print(f"FAILED   {check_name}: {error!r}")
                failure_count += 1
    if failure_count:
        sys.exit(f"{failure_count} of {len(checks)} checks failed.")
