"""Choosing a device for forecasts, and working within cuDNN's limits. Needs no Lightning."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

CUDNN_MAX_SEQUENCE_LENGTH = 65_535
# In multiplications. Below this, a CPU is done before CUDA has been initialised.
MIN_GPU_WORK = 5e10


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    return device.type.upper()


def choose_forecast_device(pass_count: int, weight_count: int) -> torch.device:
    """For forecasts that apply each of `weight_count` weights `pass_count` times."""
    if pass_count * weight_count >= MIN_GPU_WORK and torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("cpu")


@contextmanager
def disable_tf32() -> Iterator[None]:
    """TF32 would make a GPU's forecasts differ from a CPU's in the third digit.

    `cudnn.flags(allow_tf32=False)` raises once the user has set any `fp32_precision`.
    """
    backends: Any = torch.backends
    with ExitStack() as stack:
        for operation in (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul):
            stack.enter_context(override_attribute(operation, "fp32_precision", "ieee"))
        yield


@contextmanager
def guard_cudnn_rnns(network: nn.Module, x: Tensor) -> Iterator[None]:
    """Avoid what cuDNN's recurrent layers get wrong for CUDA inputs `x` [..., T, F]."""
    with ExitStack() as stack:
        if any(isinstance(layer, nn.RNNBase) for layer in network.modules()):
            if x.shape[-2] > CUDNN_MAX_SEQUENCE_LENGTH:
                stack.enter_context(override_attribute(torch.backends.cudnn, "enabled", False))
            # Autocast runs them in float16 whatever its dtype, and bfloat16 has no loss scaling.
            if torch.get_autocast_dtype("cuda") == torch.bfloat16:
                stack.enter_context(torch.autocast("cuda", enabled=False))
        yield


@contextmanager
def override_attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    previous_value = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous_value)
