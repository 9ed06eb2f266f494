"""Fitting a network for one fold."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from lightning import Callback
from pydantic import NonNegativeFloat
from safetensors.torch import load_file

from tickercast.config.settings import check_setting, omit_keys
from tickercast.datamodules.cross_sections import CrossSectionDataModule
from tickercast.datamodules.examples import Examples
from tickercast.datamodules.modules import WindowDataModule, make_data_module
from tickercast.errors import TickercastError
from tickercast.model import FitOptions
from tickercast.modules.correlation import CorrelationModule
from tickercast.modules.date_effects import MIN_TICKERS, DateEffectsModule, is_broad
from tickercast.modules.devices import describe_device
from tickercast.modules.generative import GAN_OPTIMIZER_COUNT, GANModule, VAEModule
from tickercast.modules.options import TrainingOptions
from tickercast.modules.predictor import Predictor
from tickercast.modules.sampler import Sampler
from tickercast.modules.supervised import SupervisedModule
from tickercast.networks.gan import GAN
from tickercast.storage.files import read_json
from tickercast.training.callbacks import (
    CURVES,
    KEPT_WEIGHTS,
    TRAINING_SECONDS,
    KeepBest,
    MovingAverage,
    SeedEachEpoch,
    TimeTraining,
)
from tickercast.training.target_losses import LogTargetLosses
from tickercast.training.trainer import run_trainer

log = logging.getLogger(__name__)


def fit_predictor(
    predictor: Predictor,
    examples: Examples,
    training: TrainingOptions,
    options: FitOptions,
    extra_callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Train `predictor`, and leave it with the weights that `training.weights` names."""
    module, data, options = build_modules(predictor, examples, training, options)
    directory, keeps_last = options.folder, training.weights == "last"
    callbacks = [
        SeedEachEpoch(options.seed),
        TimeTraining(directory / TRAINING_SECONDS),
        KeepBest(directory, module.stopping_rules, options.on_epoch, keeps_last),
    ]
    if options.logs_target_losses:
        try:
            callbacks.append(LogTargetLosses(predictor, examples, training.batch_size))
        except KeyError as error:  # a plugin's target may read any column of the forecasts table
            log.warning("The curves omit the target's loss, which needs the column %s.", error)
    if training.averaging:
        time_constant = training.averaging_period * data.step_counts["train"]
        callbacks.append(MovingAverage(max(1.0, time_constant)))
    device = run_trainer(module, data, [*callbacks, *extra_callbacks], options)
    data.release_rows()
    predictor.to(device)
    summary: dict[str, Any] = {
        "parameters": sum(weights.numel() for weights in predictor.parameters()),
        "training_seconds": round(read_json(directory / TRAINING_SECONDS), 3),
        "device": describe_device(device),
    }
    if not (directory / CURVES).exists():  # stopped within the first epoch, or never validated
        return summary | {"weights": "the last, since no epoch was validated"}
    predictor.load_state_dict(load_file(directory / KEPT_WEIGHTS))
    curves = pd.read_csv(directory / CURVES)
    if keeps_last:
        summary["weights"] = "the last epoch's"
    best_epoch = curves["epoch"][curves["val_loss"].idxmin()]
    return {"epochs": int(curves["epoch"].max()), "best_epoch": int(best_epoch)} | summary


def build_modules(
    predictor: Predictor, examples: Examples, training: TrainingOptions, options: FitOptions
) -> tuple[SupervisedModule, WindowDataModule, FitOptions]:
    """The LightningModule and the DataModule, and `options` adapted to the module."""
    data = make_data_module(
        predictor.prepare_labels(examples),
        predictor.network,
        predictor.markets,
        training.batch_size,
        training.span,
        options.seed,
        CrossSectionDataModule if training.correlation else WindowDataModule,
    )
    arguments: tuple[Any, Any, Any, Any] = predictor, training, options.optimizer, options.scheduler
    module: SupervisedModule
    if isinstance(predictor.network, GAN):
        options, clip_value = _adapt_to_manual_optimization(options)
        module = GANModule(*arguments, gradient_clip_val=clip_value)
    elif isinstance(predictor, Sampler):
        module = VAEModule(*arguments)
    elif training.correlation:
        if not is_broad(examples):
            raise TickercastError(
                f"model.correlation compares the tickers of a date, and needs {MIN_TICKERS} or "
                "more on most training dates. Give more tickers, or set it to 0."
            )
        module = CorrelationModule(*arguments, date_count=len(examples.inputs.panel.calendar))
        data.includes_dates = True
    elif training.date_effects and is_broad(examples):
        date_count, row_count = len(examples.inputs.panel.calendar), len(examples.train_rows)
        module = DateEffectsModule(*arguments, date_count=date_count, train_row_count=row_count)
        data.includes_dates = True
    else:
        module = SupervisedModule(*arguments)
    return module, data, options


def _adapt_to_manual_optimization(options: FitOptions) -> tuple[FitOptions, float | None]:
    """`options` for the GAN's Trainer, and the `gradient_clip_val` that its module must apply."""
    if options.trainer.get("accumulate_grad_batches", 1) != 1:
        raise TickercastError(
            "model=gan cannot use trainer.accumulate_grad_batches. Raise model.batch_size instead."
        )
    clip_key, trainer = "gradient_clip_val", options.trainer
    clip_value = check_setting(
        NonNegativeFloat | None, f"trainer.{clip_key}", trainer.get(clip_key)
    )
    trainer = omit_keys(trainer, clip_key)
    if (step_count := check_setting(int, "trainer.max_steps", trainer.get("max_steps", -1))) > 0:
        trainer["max_steps"] = GAN_OPTIMIZER_COUNT * step_count
    return replace(options, trainer=trainer), clip_value
