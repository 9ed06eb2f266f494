"""Checking the config sections that choose Lightning's and torch's components."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import torch

from tickercast.config.settings import Settings
from tickercast.errors import TickercastError
from tickercast.modules.instantiation import has_target
from tickercast.training.logger_config import parse_logger_section
lazy from tickercast.modules.losses import build_custom_loss
lazy from tickercast.modules.optimization import build_optimizer, build_scheduler
lazy from tickercast.networks.base import NETWORKS
lazy from tickercast.training.trainer_components import (
    build_callbacks,
    build_loggers,
    build_profiler,
)

DEFAULT_SECTIONS = {
    "optimizer": {"name": "adamw"},
    "scheduler": {"name": "auto"},
    "logger": {"name": "csv"},
}
TRAINER_COMPONENTS = ("callbacks", "logger", "profiler")
TRIAL_LR, TRIAL_STEP_COUNT = 1e-3, 1000  # arbitrary valid values, for a trial construction


def check_components(config: Settings) -> None:
    """Raise TickercastError for a component that cannot be built, or that would have no effect.

    Each chosen component is built once, `_target_` included. The defaults import no torch.
    """
    optimizer, scheduler, callbacks, logger, trainer = (
        config.get(key) or {}
        for key in ("optimizer", "scheduler", "callbacks", "logger", "trainer")
    )
    models = list(_find_trained_models(config["model"]))
    _, loggers = parse_logger_section(logger)
    selected_keys = [
        key
        for key in ("optimizer", "scheduler", "callbacks", "init_from")
        if config.get(key) and config[key] != DEFAULT_SECTIONS.get(key)
    ]
    selected_keys += [f"trainer.{key}" for key in TRAINER_COMPONENTS if trainer.get(key)]
    has_custom_loss = any(has_target(model.get("loss")) for model in models)
    if not (selected_keys or loggers or has_custom_loss):
        return
    networks = [model for model in models if model.get("name", "") in NETWORKS]
    if selected_keys and not networks:
        raise TickercastError(
            f"{selected_keys[0]} has no effect, since model={config['model']['name']} trains no "
            "network. Omit it, or choose a network such as model=gru."
        )
    for network in networks:
        weights = [torch.zeros(1, 1, requires_grad=True)]
        weight_decay = float(bool(network.get("weight_decay")))
        trial_optimizer = build_optimizer(optimizer, weights, TRIAL_LR, weight_decay)
        build_scheduler(scheduler, trial_optimizer, lambda: TRIAL_STEP_COUNT)
        if has_target(network.get("loss")):
            build_custom_loss(network["loss"])
    with TemporaryDirectory() as directory:
        build_callbacks(callbacks, trainer, Path(directory))
        build_loggers(logger, trainer, Path(directory))
    build_profiler(trainer)


def _find_trained_models(model: Settings) -> Iterator[Settings]:
    """The section `model`, or those of the members that it trains."""
    if model.get("name") != "ensemble":
        yield model
    elif not model.get("runs"):
        for member in (model.get("members") or {}).values():
            if isinstance(member, Mapping):
                yield from _find_trained_models(member)
