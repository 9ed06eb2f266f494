"""`tickercast plot`"""

from omegaconf import DictConfig

from tickercast.cli.launch import get_output_directory, launch_task
from tickercast.config import plugins
from tickercast.config.composing import resolve_config
lazy from tickercast.pipeline.plot import PlotConfig, write_figures


def main() -> None:
    launch_task(run_command, "plot")


def run_command(config: DictConfig) -> None:
    options = PlotConfig.from_dict(resolve_config(config), get_output_directory())
    plugins.load(config.plugins)
    paths = write_figures(config.run, options)
    for stem in dict.fromkeys(path.stem for path in paths):
        print(f"{stem}: {', '.join(path.suffix[1:] for path in paths if path.stem == stem)}")
    print(f"Written to {options.output_directory}")
