"""Callbacks under which a resumed run repeats an uninterrupted one."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from lightning.pytorch.plugins.io import TorchCheckpointIO
from safetensors.torch import save_file

from tickercast.modules.stopping import StoppingRule, count_stale_epochs
from tickercast.storage.files import write_atomically, write_json

type Epoch = dict[str, float]
CURVES = "curves.csv"
KEPT_WEIGHTS = "checkpoints/best.safetensors"  # with model.weights=last, the last epoch's
TRAINING_SECONDS = "checkpoints/seconds.json"
AVERAGED_FRACTION = 1 / 4  # of the steps so far; else the initial weights would persist
UPDATES_PER_TIME_CONSTANT = 16  # adjacent steps differ little, and an update costs a layer's time


class KeepBest(Callback):
    """Early stopping, the best weights and the learning curves, all derived from one list.

    Lightning's own two callbacks would train on after resuming a run that had just stopped early,
    and forget the best checkpoint of a directory that was moved.
    """

    def __init__(
        self,
        directory: Path,
        rules: list[StoppingRule],
        on_epoch: Callable[[Epoch], None] | None,
        keeps_last: bool = False,
    ) -> None:
        self.keeps_last = keeps_last
        self.directory, self.rules, self.on_epoch = directory, rules, on_epoch
        self.epochs: list[Epoch] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_epoch": None}  # the callable stays in the process that has it

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self.epochs}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epochs = state_dict["epochs"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop = self._should_stop()

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        # Averaged weights are in place only now, and the loss is known only afterwards.
        weights = module.get_submodule("predictor").state_dict()
        self._validated_weights = {
            name: tensor.to("cpu", copy=True) for name, tensor in weights.items()
        }

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        losses = {name: float(loss) for name, loss in sorted(trainer.callback_metrics.items())}
        self.epochs.append(
            trainer.strategy.broadcast({"epoch": trainer.current_epoch + 1} | losses)
        )
        trainer.should_stop |= self._should_stop()
        if not trainer.is_global_zero:
            return
        if self.keeps_last or count_stale_epochs(self._list_losses()) == 0:
            with write_atomically(self.directory / KEPT_WEIGHTS) as temporary_path:
                save_file(self._validated_weights, temporary_path)
        with write_atomically(self.directory / CURVES) as temporary_path:
            pd.DataFrame(self.epochs).to_csv(temporary_path, index=False)
        if self.on_epoch:
            self.on_epoch(self.epochs[-1])

    def _should_stop(self) -> bool:
        return any(rule.should_stop(self._list_losses()) for rule in self.rules)

    def _list_losses(self) -> list[float]:
        return [epoch["val_loss"] for epoch in self.epochs]


class TimeTraining(Callback):
    """Writes the seconds of training and validation, those before a resume included, to `path`.

    Lightning's Timer would replace the one that applies `trainer.max_time`.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._earlier_seconds = path, 0.0
        self._start: float | None = None

    def state_dict(self) -> dict[str, Any]:
        elapsed = 0.0 if self._start is None else time.perf_counter() - self._start
        return {"seconds": self._earlier_seconds + elapsed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._earlier_seconds = state_dict["seconds"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._start = time.perf_counter()

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero:  # a file, since DDP's processes return no callback state
            write_json(self.path, self.state_dict()["seconds"])


class SeedEachEpoch(Callback):
    """Dropout and sampling depend on seed, epoch and rank alone, not on what ran before."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        entropy = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))


class MovingAverage(WeightAveraging):
    """Validates a moving average of the weights, whose time constant grows to `steps`."""

    state_key = "WeightAveraging"  # its name in checkpoints

    def __init__(self, steps: float) -> None:
        super().__init__()
        self.steps, self.lerp_weight = steps, 1.0

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self._device = trainer.strategy.root_device  # the module is not there yet
        super().setup(trainer, module, stage)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        assert self._average_model is not None
        self._averages, self._latest = (
            [x.detach() for x in (*model.parameters(), *model.buffers()) if x.is_floating_point()]
            for model in (self._average_model.module, module)
        )

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *step: Any) -> None:
        """AveragedModel waits for the GPU in each update, so it makes only the first: a copy."""
        if not self._latest_update_step:
            super().on_train_batch_end(trainer, module, *step)
        elif trainer.global_step > self._latest_update_step and self.should_update(
            trainer.global_step - 1
        ):
            torch._foreach_lerp_(self._averages, self._latest, self.lerp_weight)
            self._latest_update_step = trainer.global_step

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        if step_idx is None:
            return False
        time_constant = min(self.steps, 1 + AVERAGED_FRACTION * step_idx)
        stride = max(1, int(time_constant / UPDATES_PER_TIME_CONSTANT))
        self.lerp_weight = stride / time_constant
        return step_idx % stride == 0


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own saving passes through the system's temporary directory, and is not atomic."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
            torch.save(checkpoint, file)
