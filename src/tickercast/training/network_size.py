"""Refusing a network that cannot fit in memory, before its weights are allocated."""

import math
import os
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)

from tickercast.config.settings import Settings
from tickercast.errors import TickercastError

# Both are lower bounds in float32, so that no network that could train is refused.
BYTES_PER_WEIGHT = 16  # value, gradient and AdamW's two moments
BYTES_PER_ACTIVATION = 8  # value and gradient
MAX_TENSOR_COUNT = 10_000  # building a million layers takes minutes, even without their weights


def check_network_size(
    build_network: Callable[[], nn.Module], settings: Settings, target_count: int
) -> None:
    """Build on the meta device, and raise TickercastError at the first tensor over the limits.

    `settings` are the network's keys, for the message. `target_count` is the targets per batch.
    """
    tensor_sizes: dict[tuple[nn.Module, str], int] = {}
    byte_count = 0

    def count_tensor(module: nn.Module, name: str, tensor: Tensor | None) -> None:
        nonlocal byte_count
        if tensor is None or nn.parameter.is_lazy(tensor):
            return
        size = BYTES_PER_WEIGHT * tensor.numel()
        if name.startswith("bias"):  # one element per output unit
            size += BYTES_PER_ACTIVATION * tensor.numel() * target_count
        byte_count += size - tensor_sizes.get((module, name), 0)
        tensor_sizes[module, name] = size
        if len(tensor_sizes) > MAX_TENSOR_COUNT:
            raise _make_error(f"it has over {MAX_TENSOR_COUNT:,} weight tensors", settings)
        if byte_count > _get_host_memory() and byte_count > (limit := _get_largest_memory()):
            reason = f"training needs over {byte_count / 1e9:,.0f} GB of memory"
            raise _make_error(f"{reason}, and there are {limit / 1e9:,.0f} GB", settings)

    try:
        with (
            register_module_parameter_registration_hook(count_tensor),
            register_module_buffer_registration_hook(count_tensor),
            torch.device("meta"),
        ):
            build_network()
    except TickercastError:
        raise
    except Exception as error:
        # Otherwise the constructor reads tensor values, or has a fault that the real build shows.
        if "overflow" in str(error).lower():
            raise _make_error("a tensor's size overflows 64 bits", settings) from None


def _make_error(reason: str, settings: Settings) -> TickercastError:
    integers = {key: value for key, value in settings.items() if type(value) in (int, list)}
    keys = " ".join(f"model.{key}={value}" for key, value in integers.items())
    return TickercastError(f"The network is too large: {reason}. Reduce one of: {keys}")


def _get_host_memory() -> float:
    if not hasattr(os, "sysconf"):  # Windows
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _get_largest_memory() -> float:
    """In bytes, of the host or any GPU. Asking a GPU initialises CUDA."""
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return max([_get_host_memory(), *(gpu.total_memory for gpu in gpus)])
