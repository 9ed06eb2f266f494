"""Hands a multirun to Tickercast's own sweep. Hydra's Optuna sweeper pins Optuna 2.

Hydra takes plugins only from this namespace, and imports them all whenever it starts.
"""

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

lazy from tickercast.cli.published import sweep_published
lazy from tickercast.cli.sweep import Sweep


class TickercastSweeper(Sweeper):
    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context, task_function, config
        )

    def sweep(self, arguments: list[str]) -> None:
        assert self.config is not None and self.hydra_context and self.launcher
        if any(text.startswith("protocol=") and "as_published" in text for text in arguments):
            sweep_published(self.config, self.hydra_context, arguments)
        else:
            Sweep(self.config, self.hydra_context, arguments).run(self.launcher)
