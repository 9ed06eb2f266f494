"""The studies' training: Adam at a constant rate, no clipping, and the last epoch's weights.

Shapes are those of `networks/base.py`.
"""

import inspect
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from tickercast.arrays import Floats, Ints
from tickercast.config.settings import Settings, build_from_settings
from tickercast.errors import TickercastError
from tickercast.folds.run_config import RunConfig
from tickercast.networks.base import NETWORKS, InputShape, Network
from tickercast.training.network_size import check_network_size
from tickercast.training.strategies import configure_lightning_logging

type Batch = Sequence[Tensor]

TRAINER_KEYS = (
    *("max_epochs", "max_steps", "max_time", "limit_train_batches", "fast_dev_run"),
    *("accelerator", "enable_progress_bar"),
)
NETWORK_KEYS = ("model.hidden_size", "model.lr", "model.batch_size", "model.l1", "model.l2")
FORECAST_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Hyperparameters:
    lr: PositiveFloat
    batch_size: PositiveInt
    l1: NonNegativeFloat
    l2: NonNegativeFloat

    @classmethod
    def from_config(cls, config: RunConfig) -> Hyperparameters:
        settings = {key.name: config.model[key.name] for key in fields(cls)}
        return build_from_settings(cls, "model", settings)

    def build_optimizer(self, parameters: Iterable[Tensor]) -> torch.optim.Adam:
        return torch.optim.Adam(parameters, self.lr, weight_decay=2 * self.l2, fused=True)


def build_network(config: RunConfig, shape: InputShape, **overrides: Any) -> Any:
    """Seed torch, and build the main path's network with the config's layers and `overrides`."""
    network_type = NETWORKS[config.model["name"]]
    names = inspect.signature(network_type).parameters
    layers = {key: value for key, value in config.model.items() if key in names} | overrides
    build = partial(build_from_settings, network_type, "model", layers, shape)
    check_network_size(build, layers, target_count=1)
    torch.manual_seed(config.seed)
    return build()


class PublishedModule(LightningModule):
    """`network`, then `head` on its last `state_count` states or on the state of one market."""

    def __init__(
        self,
        config: RunConfig,
        network: Network,
        head: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor] = functional.mse_loss,
        *,
        state_count: int = 1,
        market_index: int = 0,
    ) -> None:
        super().__init__()
        self.options, self.trainer_settings = Hyperparameters.from_config(config), config.trainer
        self.network, self.head, self.loss = network, head, loss
        self.state_count, self.market_index = state_count, market_index
        self.epoch_losses: list[Tensor] = []  # one for each batch of the latest epoch

    def forward(self, x: Tensor) -> Tensor:
        """[B] for a head with one output, else [B, outputs]."""
        if not self.network.recurrent:
            x = x[..., -self.network.reach :, :]
        if self.network.across_markets:
            present = x.new_ones(x.shape[:2], dtype=torch.bool)
            states = self.network(x, present)[:, self.market_index]
        else:
            states = self.network.last_states(x, self.state_count).flatten(1)
        return self.head(states).squeeze(-1)

    def compute_loss(self, batch: Batch) -> Tensor:
        return self.loss(self(batch[0]), batch[1])

    def on_train_epoch_start(self) -> None:
        self.epoch_losses = []

    def training_step(self, batch: Batch) -> Tensor | None:
        loss = self.compute_loss(batch)
        self.epoch_losses.append(loss.detach())
        if self.options.l1:
            return loss + self.options.l1 * sum(p.abs().sum() for p in self.parameters())
        return loss

    def configure_optimizers(self) -> Any:
        return self.options.build_optimizer(self.parameters())

    def fit_rows(
        self, inputs: Floats, labels: Floats | Ints, callbacks: Sequence[Callback] = ()
    ) -> dict[str, float]:
        """Train on shuffled batches of `model.batch_size` samples."""
        batches = _ShuffledBatches((to_tensor(inputs), to_tensor(labels)), self.options.batch_size)
        return self.fit_batches(batches, callbacks)

    def fit_batches(
        self, batches: Iterable[Batch], callbacks: Sequence[Callback] = ()
    ) -> dict[str, float]:
        """Return the count of epochs, and the mean loss of the last one's batches."""
        with warnings.catch_warnings():
            configure_lightning_logging()
            trainer = _build_trainer(self.trainer_settings, callbacks)
            trainer.fit(self, batches)
        if not self.epoch_losses:
            raise TickercastError("The trainer settings allow no training step. Raise the limits.")
        loss = torch.stack(self.epoch_losses).mean().item()
        return {"epochs": trainer.current_epoch, "last training loss": loss}

    @torch.no_grad()
    def forecast_rows(self, inputs: Floats | Tensor) -> Floats:
        was_training = self.training
        self.eval()
        outputs = [self(x.to(self.device)) for x in to_tensor(inputs).split(FORECAST_BATCH_SIZE)]
        self.train(was_training)
        values = torch.cat(outputs).cpu().double().numpy()
        if not np.isfinite(values).all():
            raise TickercastError("Training diverged: forecasts are not finite. Lower model.lr.")
        return values


def to_tensor(values: Floats | Ints | Tensor) -> Tensor:
    """Contiguous, and float32 unless `values` are integers."""
    if isinstance(values, Tensor):
        return values
    dtype = np.int64 if values.dtype.kind == "i" else np.float32
    return torch.from_numpy(np.require(values, dtype, ["C", "W"]))


class _ShuffledBatches:
    """One indexed gather for each batch, where a DataLoader would collate sample by sample."""

    def __init__(self, tensors: Batch, batch_size: int) -> None:
        self.tensors, self.batch_size = tensors, batch_size

    def __len__(self) -> int:
        return math.ceil(len(self.tensors[0]) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for indices in torch.randperm(len(self.tensors[0])).split(self.batch_size):
            yield [tensor.index_select(0, indices) for tensor in self.tensors]


def _build_trainer(settings: Settings, callbacks: Sequence[Callback]) -> Trainer:
    arguments = {key: settings[key] for key in TRAINER_KEYS if key in settings}
    if arguments.get("enable_progress_bar") is None:
        arguments["enable_progress_bar"] = sys.stdout.isatty()
    try:
        return Trainer(
            **arguments,
            devices=1,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            callbacks=list(callbacks),
            plugins=[LightningEnvironment()],  # or a Slurm job would count as distributed
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise TickercastError(f"Lightning refused the trainer settings: {error}") from None
