"""`tickercast sample`"""

import sys
from pathlib import Path

from omegaconf import DictConfig

from tickercast.cli.launch import get_output_directory, get_overrides, launch_task
from tickercast.config import plugins
from tickercast.config.composing import resolve_config
lazy from tickercast.config.settings import apply_overrides
lazy from tickercast.pipeline.sample import SampleConfig, sample_paths
lazy from tickercast.report.export import create_writer, is_paths_file


def main() -> None:
    launch_task(run_command, "sample")


def run_command(config: DictConfig) -> None:
    options = SampleConfig.from_dict(resolve_config(config))
    out = Path(config.out).expanduser() if config.out else get_output_directory() / "paths.csv"
    write_table = create_writer(out, is_paths_file)
    plugins.load(config.plugins)
    data = apply_overrides({}, get_overrides(config)).get("data")
    paths = sample_paths(config.run, options, data, config.refresh)
    write_table(paths.table)
    for text in paths.warnings:
        print(text, file=sys.stderr)
    path_count = len(paths.table) // options.steps
    print(f"Wrote {path_count:,} paths of {options.steps:,} steps to {out}")
