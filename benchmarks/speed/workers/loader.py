"""Tickercast's networks and losses, fed by the usual per-sample sliding-window DataLoader."""

from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from benchmarks.speed.workers.arrays import PreparedArrays, build_windows
from benchmarks.speed.workers.ours import build_examples, compose_settings
from benchmarks.speed.workers.stopwatch import (
    WEIGHT_DECAY,
    AveragingStopwatch,
    Evaluation,
    get_trainer_settings,
    plan_evaluation_times,
    run_in_batches,
    warm_up_torch,
)
from tickercast.datamodules.modules import Batch
from tickercast.model import OUTLIER_THRESHOLD, FitOptions
from tickercast.modules.predictor import Predictor
from tickercast.modules.sampler import Sampler
from tickercast.networks.base import Network
from tickercast.pipeline.model_factory import make_model
from tickercast.training.fitting import build_modules


class WindowDataset(Dataset):
    def __init__(
        self, data: PreparedArrays, network: Network, limit: float, dates: Tensor | None
    ) -> None:
        self.values = torch.from_numpy(data.values)
        self.labels = torch.from_numpy(data.labels.clip(-limit, limit))
        self.rows, self.length = data.train_rows, network.reach
        self.generates_bars, self.dates = network.generates_bars, dates

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        row = int(self.rows[index])
        sample = self.values[row + 1 - self.length : row + 1], self.labels[row]
        if self.generates_bars:
            return *sample, self.values[row + 1]
        return sample if self.dates is None else (*sample, self.dates[row])


class LoaderDataModule(LightningDataModule):
    def __init__(self, loader: DataLoader) -> None:
        super().__init__()
        self.loader = loader

    def train_dataloader(self) -> DataLoader:
        return self.loader

    def on_after_batch_transfer(self, batch: list[Tensor], dataloader_idx: int) -> Batch:
        x, labels, *extras = batch
        present, last = _make_presence_mask(x), extras[0][:, None] if extras else None
        extras = (last, None) if self.loader.dataset.generates_bars else (None, last)
        return Batch(x, present, present, labels[:, None, None], *extras)


def trace_validation_loss(
    arrays_path: str,
    overrides: list[str],
    budget: float,
    evaluation_count: int,
    seeds: list[int],
    row_stride: int,
    device: str,
    batch_size: int,
    lr: float,
    workers: int = 0,
    lr_halving_steps: int = 0,
    date_effects: bool = False,
) -> list[list[Evaluation]]:
    data = PreparedArrays.load(arrays_path)
    examples, rows = build_examples(data), data.scored_rows[::row_stride]
    config = compose_settings(*overrides)
    config["model"] |= {"lr": lr, "weight_decay": WEIGHT_DECAY, "date_effects": date_effects}
    warm_up_torch(device)

    def score_module(module: Any) -> float:
        x = build_windows(data.values, rows, module.predictor.network.reach)
        return data.compute_loss(
            run_in_batches(lambda x: _forecast_mean(module.predictor, x), x, module.device), rows
        )

    def run_seed(seed: int) -> list[Evaluation]:
        stopwatch = AveragingStopwatch(
            score_module, plan_evaluation_times(budget, evaluation_count)
        )
        stopwatch.lr_halving_steps = lr_halving_steps
        model = make_model(config["model"], examples.targets)
        options = FitOptions(Path(), seed, get_trainer_settings(device))
        model.initialize_predictor(examples, options)
        predictor = model.predictor
        module, data_module, options = build_modules(predictor, examples, model.training, options)
        limit = OUTLIER_THRESHOLD if isinstance(predictor, Sampler) else float("inf")
        loader = DataLoader(
            WindowDataset(
                data,
                predictor.network,
                limit,
                data_module.dates if data_module.includes_dates else None,
            ),
            batch_size,
            shuffle=True,
            num_workers=workers,
            pin_memory=device == "cuda",
        )
        callbacks = [stopwatch.build_callback(Callback)]
        trainer = Trainer(
            **options.trainer, max_epochs=-1, limit_val_batches=0, callbacks=callbacks
        )
        trainer.fit(module, datamodule=LoaderDataModule(loader))
        return stopwatch.evaluations

    return [run_seed(seed) for seed in seeds]


def _make_presence_mask(x: Tensor) -> Tensor:
    return x.new_ones(len(x), 1, dtype=torch.bool)


def _forecast_mean(predictor: Predictor, x: Tensor) -> Tensor:
    states = predictor(x, _make_presence_mask(x))[:, 0]
    if isinstance(predictor, Sampler):
        return predictor.draw_outcomes(states).mean(dim=1)
    return predictor.head(states)[:, 0]
