"""A Lightning strategy that replays the training step as one CUDA graph.

The networks are small, so an eager step is mostly the host launching kernels. The graph holds what
Lightning's `optimizer_step` does: forward, backward, clipping and the update. The loop around it,
with its callbacks, schedulers and checkpoints, runs as usual.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.optim import Optimizer

log = logging.getLogger(__name__)

# A replay would skip these hooks, or call them with no gradients to see.
GRADIENT_HOOKS = (
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
)
type TensorTuple = Any  # a NamedTuple of tensors and None


class CUDAGraphStrategy(SingleDeviceStrategy):
    """Each epoch's first step is eager, and its second is captured.

    Capturing per epoch lets cuDNN reseed its dropout, and makes a resumed run repeat an
    uninterrupted one. Steps with other shapes or hyperparameters than the graph's are eager.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.replay_count = 0
        self._is_enabled = False
        self._batch: TensorTuple = None
        self._static_batch: TensorTuple = None  # the graph's inputs
        # Earlier epochs' are kept: destroying one may free the cuBLAS workspace that all use.
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._is_captured = False  # in this epoch
        self._signature: list[Any] | None = None  # of this epoch's first step
        self._replayed_loss: Tensor | None = None

    def setup(self, trainer: Trainer) -> None:
        super().setup(trainer)
        self._stream = torch.cuda.Stream(self.root_device)
        self._is_enabled = _supports_capture(trainer)

    def on_train_batch_start(self, batch: TensorTuple, batch_idx: int) -> None:
        self._batch, self._batch_index = batch, batch_idx
        if batch_idx == 0:
            self._is_captured, self._signature = False, None

    def optimizer_step(
        self, optimizer: Optimizer, closure: Callable[[], Any], *args: Any, **kwargs: Any
    ) -> Any:
        run_step = partial(super().optimizer_step, optimizer, closure, *args, **kwargs)
        if not self._is_enabled:
            return run_step()
        signature = _get_signature(self._batch, optimizer)
        if self._batch_index == 0:
            self._signature = signature
        elif signature == self._signature:
            if not self._is_captured:
                self._capture_step(optimizer, run_step)
            if self._is_captured:
                return self._replay_step(optimizer, closure)
        with self._use_capture_stream():  # libraries allocate their workspaces per stream
            return run_step()

    def training_step(self, batch: TensorTuple, *args: Any, **kwargs: Any) -> Any:
        if self._replayed_loss is not None:
            return self._replayed_loss
        if not torch.cuda.is_current_stream_capturing():
            return super().training_step(batch, *args, **kwargs)
        loss: Any = super().training_step(self._static_batch, *args, **kwargs)
        self._static_loss = loss.detach()
        return loss

    def backward(self, closure_loss: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self._replayed_loss is not None:
            return closure_loss
        return super().backward(closure_loss, *args, **kwargs)

    def teardown(self) -> None:
        # The garbage collector could otherwise destroy the graph during another's capture.
        self._graphs, self._batch, self._static_batch = [], None, None
        super().teardown()

    def _capture_step(self, optimizer: Optimizer, run_step: Callable[[], Any]) -> None:
        """Record `run_step` without running it. If that fails, all later steps are eager."""
        self._static_batch = type(self._batch)(
            *(x if x is None else x.clone() for x in self._batch)
        )
        self._static_rates = [
            torch.zeros((), device=self.root_device) for _ in optimizer.param_groups
        ]
        self._rates: list[float | None] = [None] * len(self._static_rates)
        graph = torch.cuda.CUDAGraph()
        try:
            with (
                self._use_capture_stream(),
                _use_static_rates(optimizer, self._static_rates),
                forbid_host_synchronisation(),  # it raises before CUDA would void the capture
            ):
                # torch.cuda.graph would also empty the allocator's cache, in every epoch.
                pool = self._graphs[-1].pool() if self._graphs else None
                graph.capture_begin(pool, capture_error_mode="thread_local")
                try:
                    run_step()
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            log.warning("Training runs eagerly, since CUDA graph capture failed: %s", reason)
            self._is_enabled = False
        else:
            self._graphs.append(graph)
            self._is_captured = True

    def _replay_step(self, optimizer: Optimizer, closure: Callable[[], Any]) -> Any:
        for static, latest in zip(self._static_batch, self._batch, strict=True):
            if static is not None:
                static.copy_(latest)
        for index, group in enumerate(optimizer.param_groups):
            if group["lr"] != self._rates[index]:
                self._static_rates[index].fill_(group["lr"])
                self._rates[index] = group["lr"]
        self._graphs[-1].replay()
        self.replay_count += 1
        # Lightning takes the step's output from the closure, which now only copies the loss.
        self._replayed_loss = self._static_loss
        try:
            return closure()
        finally:
            self._replayed_loss = None

    @contextmanager
    def _use_capture_stream(self) -> Iterator[None]:
        outer_stream = torch.cuda.current_stream(self.root_device)
        self._stream.wait_stream(outer_stream)
        with torch.cuda.stream(self._stream):
            yield
        outer_stream.wait_stream(self._stream)


@contextmanager
def forbid_host_synchronisation() -> Iterator[None]:
    """Make an operation that waits for the GPU raise RuntimeError."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch announces a prototype feature
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)


def _supports_capture(trainer: Trainer) -> bool:
    callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    return (
        trainer.lightning_module.automatic_optimization
        and trainer.precision == "32-true"
        and trainer.accumulate_grad_batches == 1
        and all(optimizer.defaults.get("fused") for optimizer in trainer.optimizers)
        and not any(is_overridden(hook, c, Callback) for c in callbacks for hook in GRADIENT_HOOKS)
    )


def _get_signature(batch: TensorTuple, optimizer: Optimizer) -> list[Any]:
    """What a graph has built in: the shapes, and every hyperparameter but the learning rate."""
    shapes = [tensor if tensor is None else tensor.shape for tensor in batch]
    return [shapes, *({**group, "params": None, "lr": None} for group in optimizer.param_groups)]


@contextmanager
def _use_static_rates(optimizer: Optimizer, rates: list[Tensor]) -> Iterator[None]:
    """Only during capture, so that schedulers and checkpoints still see plain floats."""
    originals = [dict(group) for group in optimizer.param_groups]
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group.update(lr=rate, capturable=True)
    try:
        yield
    finally:
        for group, original in zip(optimizer.param_groups, originals, strict=True):
            group.update(original)
