"""Optimizers and learning rate schedulers, from the config sections of those names."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from torch import optim
from torch.optim import Optimizer, lr_scheduler
from torch.optim.optimizer import ParamsT

from tickercast.config.settings import Settings, check_setting, omit_keys
from tickercast.errors import TickercastError, make_unknown_error
from tickercast.modules.instantiation import (
    bind_arguments,
    bind_defaults,
    call_factory,
    has_target,
    resolve_target,
)

OPTIMIZERS = {"adamw": optim.AdamW, "adam": optim.Adam, "sgd": optim.SGD}
SCHEDULERS = {
    "auto": None,  # the module's own, if it has one
    "none": None,
    "cosine": lr_scheduler.CosineAnnealingLR,
    "one_cycle": lr_scheduler.OneCycleLR,
    "plateau": lr_scheduler.ReduceLROnPlateau,
}
# Arguments that a key under `model` sets.
MODEL_KEYS = {"lr": "model.lr", "max_lr": "model.lr", "weight_decay": "model.weight_decay"}


def build_optimizer(
    section: Settings, parameters: ParamsT, lr: float, weight_decay: float, **defaults: Any
) -> Optimizer:
    """`defaults` are passed if the class accepts them and `section` does not set them."""
    factory = _resolve_factory("optimizer", section, OPTIMIZERS, "adamw")
    assert factory is not None
    if factory.func not in (optim.Adam, optim.AdamW):
        defaults.pop("fused", None)  # other classes have no fused kernel for every device
    factory = bind_defaults(factory, weight_decay=weight_decay, **defaults)
    if weight_decay and "weight_decay" not in factory.keywords:
        raise TickercastError(
            f"{factory.func.__name__} has no weight_decay argument. Set model.weight_decay=0."
        )
    return call_factory("optimizer", partial(factory, lr=lr), Optimizer, parameters)


def is_auto_scheduler(section: Settings) -> bool:
    return not has_target(section) and section.get("name", "auto") == "auto"


def build_scheduler(
    section: Settings, optimizer: Optimizer, count_steps: Callable[[], int]
) -> dict[str, Any] | None:
    """Lightning's `lr_scheduler` dictionary, or None for a constant learning rate.

    `count_steps` returns the number of optimizer steps in the whole training.
    """
    arguments, interval = section, "step"
    if has_target(section):
        arguments = omit_keys(section, "interval")
        interval = check_setting(
            Literal["epoch", "step"], "scheduler.interval", section.get("interval", "epoch")
        )
    factory = _resolve_factory("scheduler", arguments, SCHEDULERS, "auto")
    if factory is None:
        return None
    factory = bind_defaults(factory, max_lr=[group["lr"] for group in optimizer.param_groups])
    if not has_target(section) and factory.func is not lr_scheduler.ReduceLROnPlateau:
        # Cycling the momentum would override the optimizer's, and prevent CUDA graph replays.
        step_count = count_steps()
        factory = bind_defaults(
            factory, T_max=step_count, total_steps=step_count, cycle_momentum=False
        )
    scheduler = call_factory("scheduler", factory, lr_scheduler.LRScheduler, optimizer)
    is_plateau = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
    return {"scheduler": scheduler, "interval": "epoch" if is_plateau else interval}


def _resolve_factory(
    key: str, section: Settings, classes: Settings, default_name: str
) -> partial[Any] | None:
    name, arguments = section.get("name", default_name), omit_keys(section, "name")
    for argument in arguments.keys() & MODEL_KEYS:
        raise TickercastError(f"{key}.{argument} is not used. Set {MODEL_KEYS[argument]}.")
    if has_target(section):
        return resolve_target(key, arguments)
    if not isinstance(name, str) or name not in classes:
        raise make_unknown_error(key, name, classes)
    if classes[name] is not None:
        return bind_arguments(key, classes[name], arguments)
    if arguments:
        raise TickercastError(f"{key}.{min(arguments)} is not used by {key}={name}.")
    return None
