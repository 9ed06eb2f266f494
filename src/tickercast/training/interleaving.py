"""Training several networks in one process, so that their kernels overlap on a GPU.

Each network has its own Trainer, thread, CUDA stream and random state. Only one thread runs at a
time: it queues a few steps and yields to the next. So each result is that of training alone.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from threading import Semaphore, Thread
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.accelerators import CUDAAccelerator
from torch import nn

from tickercast.config.settings import Settings
from tickercast.datamodules.examples import Examples
from tickercast.errors import TickercastError
from tickercast.model import FitOptions
from tickercast.modules.instantiation import has_target
from tickercast.training.neural_model import NeuralModel
from tickercast.training.strategies import configure_lightning_logging, count_devices

STEPS_PER_TIME_SLICE = 8


def fit_interleaved(
    jobs: Sequence[tuple[NeuralModel, FitOptions]], examples: Examples
) -> list[dict[str, Any]]:
    """The summary of each model's `fit`. The first exception cancels the other jobs."""
    _check_one_device(jobs[0][1].trainer)
    tasks = [_FitTask(model, examples, options) for model, options in jobs]
    # Each Trainer restores the filters that it found, and they do not end in reverse order.
    with warnings.catch_warnings():
        configure_lightning_logging()
        try:
            while unfinished := [task for task in tasks if task.summary is None]:
                for task in unfinished:
                    task.run_time_slice()
        finally:
            for task in tasks:
                task.cancel()
    return [task.summary or {} for task in tasks]


def _check_one_device(trainer: Settings) -> None:
    device_count = count_devices(trainer.get("devices", 1), trainer.get("accelerator", "auto"))
    if device_count * trainer.get("num_nodes", 1) > 1 or has_target(trainer.get("strategy")):
        raise TickercastError(
            "model.parallel trains members on one device. Set trainer.devices=1 and a built-in "
            "trainer.strategy, or model.parallel=1."
        )


class _Cancelled(BaseException):
    """Unwinds a task's thread."""


class _SharedCUDAAccelerator(CUDAAccelerator):
    """Lightning's frees all cuBLAS workspaces, which other Trainers' graphs may still write to."""

    def setup(self, trainer: Trainer) -> None:
        pass

    def teardown(self) -> None:
        pass


class _FitTask(Callback):
    """A coroutine around `model.fit`, which it suspends as a callback of that Trainer."""

    def __init__(self, model: NeuralModel, examples: Examples, options: FitOptions) -> None:
        self.summary: dict[str, Any] | None = None
        self._error: BaseException | None = None
        self._is_cancelled = False
        self._resumed, self._suspended = Semaphore(0), Semaphore(0)
        self._cuda_generator: torch.Generator | None = None
        options = replace(options, trainer={**options.trainer, "enable_progress_bar": False})
        self._thread = Thread(target=self._fit_model, args=(model, examples, options), daemon=True)

    def run_time_slice(self) -> None:
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._resumed.release()
        self._suspended.acquire()
        if self._error:
            raise self._error

    def cancel(self) -> None:
        self._is_cancelled = True
        self._resumed.release()
        if self._thread.is_alive():
            self._thread.join()

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        device = trainer.strategy.root_device
        # Random state that cannot be swapped: that of MPS, and of cuDNN's dropout between layers.
        has_rnn_dropout = any(isinstance(x, nn.RNNBase) and x.dropout for x in module.modules())
        self._can_suspend = device.type == "cpu" or (device.type == "cuda" and not has_rnn_dropout)
        if device.type != "cuda":
            return
        trainer.strategy.accelerator = _SharedCUDAAccelerator()
        # From another pool than the streams that graphs are captured on.
        stream = torch.cuda.Stream(device, priority=-1)
        stream.wait_stream(torch.cuda.current_stream(device))
        torch.cuda.set_stream(stream)  # for this thread only
        self._cuda_generator = torch.cuda.default_generators[device.index]
        self._inactive_cuda_state = self._cuda_generator.clone_state()
        self._swap_cuda_state()

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *step: Any) -> None:
        if self._can_suspend and step[-1] % STEPS_PER_TIME_SLICE == STEPS_PER_TIME_SLICE - 1:
            cpu_state = torch.get_rng_state()
            self._swap_cuda_state()
            self._suspended.release()
            self._resumed.acquire()
            self._swap_cuda_state()
            torch.set_rng_state(cpu_state)
        if self._is_cancelled:
            raise _Cancelled

    def _fit_model(self, model: NeuralModel, examples: Examples, options: FitOptions) -> None:
        try:
            self.summary = model.fit(examples, options, [self])
            if self._cuda_generator:
                torch.cuda.current_stream().synchronize()
        except BaseException as error:
            self._error = error
        finally:
            self._swap_cuda_state()
            self._suspended.release()

    def _swap_cuda_state(self) -> None:
        """By reference, since a graph keeps drawing from the state that it was captured with."""
        if generator := self._cuda_generator:
            active_state = generator.graphsafe_get_state()
            generator.graphsafe_set_state(self._inactive_cuda_state)
            self._inactive_cuda_state = active_state
