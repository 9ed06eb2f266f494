"""Layers that several networks share."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tickercast.errors import TickercastError
from tickercast.networks.base import InputShape

MAX_MARKETS = 100  # each has weights of its own, and only one example a date to fit them


def stack_lags(x: Tensor, count: int, spacing: int = 1) -> Tensor:
    """Each bar with the earlier ones `spacing` apart, oldest first: [B, T, C] -> [B, S, count * C].

    A dense layer on top is a dilated convolution. Bars that lack a lag are dropped.
    """
    return _StackLags.apply(x, count, spacing, 1, -1)


def stack_channel_lags(x: Tensor, count: int, spacing: int = 1, time_dim: int = 1) -> Tensor:
    """`stack_lags` with the channels first: [C, T, B] -> [count * C, S, B]."""
    return _StackLags.apply(x, count, spacing, time_dim, 0)


def sum_channel_lags(x: Tensor, count: int, spacing: int) -> Tensor:
    """The sum of lag i of the ith block of channels: [count * C, T, B] -> [C, S, B]."""
    return _SumLags.apply(x.unflatten(0, (count, -1)), spacing)


class _SumLags(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, blocks: Tensor, spacing: int) -> Tensor:
        context.layout = blocks.shape, spacing
        return _view_lags(blocks, spacing).sum(dim=0)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        shape, spacing = context.layout
        grad_blocks = grad.new_zeros(shape)
        _view_lags(grad_blocks, spacing).copy_(grad.contiguous())
        return grad_blocks, None


def _view_lags(blocks: Tensor, spacing: int) -> Tensor:
    """Lag i of each block i: [count, C, T, B] -> [count, C, S, B]."""
    length = blocks.shape[2] - (len(blocks) - 1) * spacing
    return blocks.unfold(2, length, spacing).diagonal(dim1=0, dim2=2).permute(3, 0, 2, 1)


class _StackLags(torch.autograd.Function):
    """Autograd would fill a whole tensor with zeros for each lag's gradient."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, count: int, spacing: int, time_dim: int, channel_dim: int
    ) -> Tensor:
        context.layout = x.shape, count, spacing, time_dim, channel_dim
        return torch.cat(_list_lags(x, count, spacing, time_dim), channel_dim)

    @staticmethod
    def backward(context: Any, grad_lags: Tensor) -> tuple[Tensor | None, ...]:
        shape, count, spacing, time_dim, channel_dim = context.layout
        grad_x = grad_lags.new_zeros(shape)
        views = _list_lags(grad_x, count, spacing, time_dim)
        for view, grad in zip(views, grad_lags.chunk(count, channel_dim), strict=True):
            view += grad
        return grad_x, None, None, None, None


def _list_lags(x: Tensor, count: int, spacing: int, time_dim: int) -> list[Tensor]:
    length = x.shape[time_dim] - (count - 1) * spacing
    return [x.narrow(time_dim, lag * spacing, length) for lag in range(count)]


def pad_start(x: Tensor, bars: int) -> Tensor:
    return functional.pad(x, (0, 0, bars, 0))


def stack_padded_lags(x: Tensor, count: int, spacing: int = 1) -> Tensor:
    """The lags of every bar, zero before the first: [B, T, C] -> [B, T, count * C]."""
    return stack_lags(pad_start(x, (count - 1) * spacing), count, spacing)


class TransposedLinear(nn.Linear):
    """Its outputs are column-major: a CPU is several times faster for few rows than few columns."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return torch.addmm(self.bias[:, None], self.weight, x.T).T
        outputs = TransposedLinear.forward(self, x.reshape(-1, self.in_features))
        return outputs.view(*x.shape[:-1], self.out_features)


class QuickELU(nn.Module):
    """On a CPU, in half of the time of `nn.ELU`, whose `expm1` is much slower than `exp2`."""

    def forward(self, x: Tensor) -> Tensor:
        return _ELUFunction.apply(x) if x.is_cpu else functional.elu(x)


class _ELUFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        result = x.clamp(max=0).mul_(1 / math.log(2)).exp2_().sub_(1).clamp_(min=x)
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward(grad, 1, 1, 1, True, *context.saved_tensors)


def build_dense_layers(
    widths: Sequence[int],
    activation: Callable[[], nn.Module],
    layer_type: type[nn.Linear] = nn.Linear,
) -> nn.Sequential:
    """Dense layers from each width to the next, each with its activation."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([layer_type(inputs, outputs), activation()])
    return layers


class MarketConvolution(nn.Module):
    """A market's own convolution plus, with gains of its own, one over all markets as channels.

    That replaces one network per market, with weights that grow only linearly with markets.
    """

    def __init__(self, n_markets: int, per_market: nn.Conv2d) -> None:
        super().__init__()
        if n_markets > MAX_MARKETS:
            raise TickercastError(
                f"This model has weights for every ticker and takes at most {MAX_MARKETS}, but "
                f"the data has {n_markets:,}. Choose some with data.tickers, or use "
                "model=cnnpred2d, or model=neural_ode with model.all_markets=false."
            )
        self.own = per_market
        self.joint = nn.Conv2d(
            n_markets * per_market.in_channels,
            per_market.out_channels,
            per_market.kernel_size,  # type: ignore[arg-type]
            padding=per_market.padding,  # type: ignore[arg-type]
            bias=False,
        )
        nn.init.zeros_(self.joint.weight)  # so a market that training never saw has no effect
        # Small at first: all markets together are easier to memorise than to learn from.
        self.gains = nn.Parameter(
            torch.full((n_markets, per_market.out_channels, 1, 1), 1 / n_markets)
        )

    def forward(self, x: Tensor) -> Tensor:
        """[B, M, C, T, W] -> [B * M, H, T', W']"""
        joint = self.gains * self.joint(x.flatten(1, 2)).unsqueeze(1)
        return self.own(x.flatten(0, 1)) + joint.flatten(0, 1)


def require_window(shape: InputShape, bars: int) -> None:
    if shape.window < bars:
        raise TickercastError(
            f"data.window={shape.window} is too short for this model's convolutions. "
            f"Use data.window={bars} or more, or a model that takes any window, such as gru."
        )
