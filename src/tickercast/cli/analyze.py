"""`tickercast analyze`"""

from omegaconf import DictConfig

from tickercast.cli.launch import get_output_directory, launch_task
from tickercast.config import plugins
from tickercast.config.composing import resolve_config
lazy from tickercast.folds.run_config import RunConfig
lazy from tickercast.pipeline.analyze import analyze_data
lazy from tickercast.readers.notes import select_findings
lazy from tickercast.report.data_page import describe_extent
lazy from tickercast.report.terminal import print_notes


def main() -> None:
    launch_task(run_command, "analyze")


def run_command(config: DictConfig) -> None:
    plugins.load(config.plugins)
    analysis = analyze_data(RunConfig.from_dict(resolve_config(config)), get_output_directory())
    print(f"{describe_extent(analysis.panel)}.")
    print_notes(analysis.notes)
    if not select_findings(analysis.notes):
        print("The audit found nothing wrong.")
    print(f"Written to {analysis.page}")
