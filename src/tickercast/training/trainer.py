"""Building and running Lightning's Trainer."""

import multiprocessing
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy, Strategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from tickercast.datamodules.modules import WindowDataModule
from tickercast.errors import TickercastError
from tickercast.model import FitOptions
from tickercast.modules.supervised import SupervisedModule
from tickercast.training.callbacks import AtomicCheckpoints
from tickercast.training.cuda_graph import CUDAGraphStrategy
from tickercast.training.strategies import (
    build_strategy,
    configure_lightning_logging,
    detect_environment,
)
from tickercast.training.trainer_components import (
    LOG_DIRECTORY,
    build_callbacks,
    build_loggers,
    build_profiler,
)

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")


def run_trainer(
    module: SupervisedModule,
    data: WindowDataModule,
    callbacks: list[Callback],
    options: FitOptions,
) -> torch.device:
    """Train, from the last checkpoint in `options.folder` if any. Returns the root device."""
    last_checkpoint = options.folder / "checkpoints" / "last.ckpt"
    checkpoint = last_checkpoint if last_checkpoint.exists() else None
    if checkpoint:
        _check_checkpoint(checkpoint)
    with warnings.catch_warnings(), _kill_spawned_ranks():
        configure_lightning_logging()
        trainer = _build_trainer(options, callbacks, module.predictor.network.capturable)
        data.prefers_fixed_shapes = isinstance(trainer.strategy, CUDAGraphStrategy)
        try:
            trainer.fit(module, data, ckpt_path=checkpoint, weights_only=True)
        except ProcessRaisedException as error:
            _, separator, message = str(error).rpartition(f"{TickercastError.__name__}: ")
            if not separator:
                raise
            raise TickercastError(message.strip()) from None
        except ProcessExitedException as error:
            raise TickercastError(f"A training process died: {error}") from None
        except MisconfigurationException as error:
            raise TickercastError(f"Lightning refused the trainer settings: {error}") from None
        except torch.OutOfMemoryError:
            raise TickercastError(
                "The GPU ran out of memory. Reduce model.batch_size or the network's size."
            ) from None
        trainer.strategy.barrier()  # rank 0 has written the best weights
    return trainer.strategy.root_device


@contextmanager
def _kill_spawned_ranks() -> Iterator[None]:
    """Lightning leaves them training when this process is interrupted, and exit waits for them."""
    earlier_children = set(multiprocessing.active_children())
    try:
        yield
    except BaseException:
        ranks = set(multiprocessing.active_children()) - earlier_children
        for rank in ranks:
            rank.kill()  # checkpoints are atomic, and a rank in a collective ignores SIGTERM
        for rank in ranks:
            rank.join()
        raise


def _check_checkpoint(checkpoint: Path) -> None:
    try:
        torch.load(checkpoint, "cpu", weights_only=True)
    except Exception as error:
        raise TickercastError(
            f"{checkpoint} is damaged ({type(error).__name__}). Delete it to train this fold anew."
        ) from None


def _build_trainer(options: FitOptions, callbacks: list[Callback], capturable: bool) -> Trainer:
    settings, directory = options.trainer, options.folder
    user_callbacks = build_callbacks(options.callbacks, settings, directory)
    loggers = build_loggers(options.logger, settings, directory)
    # Callbacks such as LearningRateMonitor raise without a logger.
    if not loggers and settings.get("logger", bool(user_callbacks)) is True:
        loggers = [CSVLogger(directory, LOG_DIRECTORY)]
    callbacks = [*callbacks, *user_callbacks]
    has_progress_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    shows_progress = settings.get("enable_progress_bar")
    if shows_progress is None:
        shows_progress = has_progress_bar or sys.stdout.isatty()
    if shows_progress and not has_progress_bar:
        callbacks.append(TQDMProgressBar(refresh_rate=10))
    callbacks.append(_build_resume_checkpoint(directory, callbacks))
    defaults = {"enable_model_summary": False, "num_sanity_val_steps": 0}
    components = {
        "enable_progress_bar": shows_progress,
        "logger": loggers or False,
        "profiler": build_profiler(settings) or _NullProfiler(),
    }
    arguments: dict[str, Any] = {
        **defaults,
        "default_root_dir": directory / LOG_DIRECTORY,
        **settings,
        **components,
    }

    def build_with_strategy(strategy: Strategy | str) -> Trainer:
        plugins: list[Any] = [AtomicCheckpoints(), detect_environment()]
        overrides: dict[str, Any] = {"strategy": strategy, "callbacks": list(callbacks)}
        return Trainer(**arguments | overrides, plugins=plugins)

    try:
        trainer = build_with_strategy(build_strategy(settings))
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise TickercastError(f"Lightning refused the trainer settings: {error}") from None
    device = trainer.strategy.root_device
    _check_precision(trainer.precision, device)
    is_one_gpu = device.type == "cuda" and isinstance(trainer.strategy, SingleDeviceStrategy)
    if capturable and is_one_gpu and settings.get("strategy") == "cuda_graph":
        return build_with_strategy(CUDAGraphStrategy(device))
    return trainer


class _NullProfiler(PassThroughProfiler):
    """Lightning's own creates a generator for each of the 50 hook calls of a step."""

    def profile(self, action_name: str) -> Any:
        return nullcontext(action_name)


class _ResumeCheckpoint(ModelCheckpoint):
    """Has a `state_key` of its own, so that it can run beside a user's ModelCheckpoint."""


def _build_resume_checkpoint(directory: Path, callbacks: list[Callback]) -> Callback:
    # Stored checkpoints have ModelCheckpoint's key, and Lightning warns if that is missing.
    has_checkpoint = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    return (_ResumeCheckpoint if has_checkpoint else ModelCheckpoint)(
        directory / "checkpoints",
        filename="last",
        enable_version_counter=False,
        save_on_train_epoch_end=True,
    )


def _check_precision(precision: str, device: torch.device) -> None:
    if precision not in PRECISIONS:
        raise TickercastError(
            f"trainer.precision={precision} is not supported: inputs, weights and forecasts are "
            f"float32. Use one of {', '.join(PRECISIONS)}."
        )
    if "mixed" in precision and device.type == "cpu":
        raise TickercastError(
            f"trainer.precision={precision} needs a GPU: on many CPUs it is slower, and "
            "LSTMs fail. Use 32-true."
        )
