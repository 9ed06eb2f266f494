"""CNNpred on one market's bars (Hoseinzade and Haratizadeh, 2019).

Maps are [C, T, B]. With only a few channels, a last axis of channels would not be vectorised.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from tickercast.config.settings import Share
from tickercast.networks.base import NETWORKS, FactoredStates, InputShape, Network
from tickercast.networks.layers import require_window, stack_channel_lags, sum_channel_lags

KERNEL = 3
POOLED_BARS = 10  # seen by one unit after both convolutions and poolings
POOLED_STRIDE = 4
EVEN, ODD = slice(0, None, 2), slice(1, None, 2)


class CNNpred(Network):
    """Mix the features, then twice convolve over time and pool, then flatten.

    Dilation takes the place of the poolings' strides, which gives the strided network's result
    for the window that ends at each bar. What a stride leaves over is the oldest bars.
    """

    capturable = True

    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 8,
        shortcut: bool = True,
        dropout: Share = 0.0,
    ) -> None:
        filters = hidden_size
        require_window(shape, POOLED_BARS)
        self.positions = (shape.window - POOLED_BARS) // POOLED_STRIDE + 1
        super().__init__(shape, self.positions * filters + shortcut * shape.n_features)
        self.shortcut = shortcut
        self.reach = POOLED_BARS + (self.positions - 1) * POOLED_STRIDE
        self.mix_features = nn.Sequential(nn.Linear(shape.n_features, filters), nn.ReLU())
        self.second = nn.Linear(KERNEL * filters, filters)
        self.first = self.build_first_convolution(shape, filters)
        self.dropout = nn.Dropout(dropout)

    def build_first_convolution(self, shape: InputShape, filters: int) -> nn.Module:
        raise NotImplementedError

    def mix_channels(self, x: Tensor) -> Tensor:
        """[B, T, F] -> [filters, T, B]"""
        layer: Any = self.mix_features[0]
        return apply_to_channels(layer.weight, layer.bias, _order_by_time(x)).relu()

    def pool_densely(self, x: Tensor) -> Tensor:
        """Both poolings and the convolution between them, for every bar."""
        x = _PoolPairs.apply(x, slice(-1), slice(1, None))
        x = convolve_bars(self.second, x, spacing=2)
        return self.dropout(_PoolPairs.apply(x, slice(-2), slice(2, None)))

    def pool_features(self, x: Tensor, bars: Tensor) -> Tensor:
        """[filters, T - 2, B] -> [B, S, H], given the inputs [B, T, F] too."""
        if bars.shape[1] == self.reach:  # for a single window, strides skip the unused positions
            x = convolve_bars(self.second, _PoolPairs.apply(x, EVEN, ODD))
            x = self.dropout(_PoolPairs.apply(x, EVEN, ODD))
            x = x.transpose(0, 1).flatten(0, 1).unsqueeze(2)
        else:
            x = self.pool_densely(x).mT.contiguous()
            x = stack_channel_lags(x, self.positions, POOLED_STRIDE, time_dim=2)
        if self.shortcut:
            # Pooling blurs which of the last four bars a move was in, and the last matters most.
            x = torch.cat([x, bars[:, -x.shape[2] :].permute(2, 0, 1).contiguous()])
        return x.permute(1, 2, 0)


def _order_by_time(x: Tensor) -> Tensor:
    """[B, T, F] -> [F, T, B], whose last two axes can be flattened without a copy."""
    return x.transpose(0, 1).contiguous().permute(2, 0, 1)


def apply_to_channels(weight: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    """A dense layer on the first axis: [C, T, B] -> [C', T, B]."""
    return torch.addmm(bias[:, None], weight, x.flatten(1)).unflatten(1, x.shape[1:])


def convolve_bars(layer: Any, x: Tensor, spacing: int = 1) -> Tensor:
    """The dense `layer` on each KERNEL bars of `x` [C, T, B] that lie `spacing` apart."""
    return apply_to_channels(layer.weight, layer.bias, stack_channel_lags(x, KERNEL, spacing))


class _PoolPairs(torch.autograd.Function):
    """The ReLU of the maximum of two slices in time. Autograd takes several times as long."""

    @staticmethod
    def forward(context: Any, x: Tensor, first: slice, second: slice) -> Tensor:
        pooled = x[:, first].relu()
        excess = (x[:, second] - pooled).relu_()
        context.layout = x.shape, first, second
        context.save_for_backward(pooled.add_(excess), excess)
        return pooled

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        shape, first, second = context.layout
        grad_either, grad_second = (
            torch.ops.aten.threshold_backward(grad, y, 0) for y in context.saved_tensors
        )
        grad_x = grad.new_zeros(shape)
        torch.sub(grad_either, grad_second, out=grad_x[:, first])
        grad_x[:, second].add_(grad_second)
        return grad_x, None, None


@dataclass(frozen=True)
class _LaggedMaps(FactoredStates):
    """The states of CNNpred2D repeat each map `positions` times, so a head is a convolution."""

    maps: Tensor  # [filters, T', B]
    last_bars: Tensor | None  # [F, S, B], with the shortcut
    positions: int

    def project(self, weight: Tensor, bias: Tensor) -> Tensor:
        lag_width = self.positions * len(self.maps)
        lag_weight, bar_weight = weight.split([lag_width, weight.shape[1] - lag_width], dim=1)
        by_position = lag_weight.unflatten(1, (self.positions, -1)).transpose(0, 1)
        terms = by_position.flatten(0, 1) @ self.maps.flatten(1)
        outputs = sum_channel_lags(
            terms.unflatten(1, self.maps.shape[1:]), self.positions, POOLED_STRIDE
        )
        if self.last_bars is None:
            return outputs.permute(2, 1, 0) + bias
        return (outputs + apply_to_channels(bar_weight, bias, self.last_bars)).permute(2, 1, 0)

    def detach(self) -> FactoredStates:
        return replace(self, maps=self.maps.detach())


@NETWORKS.register("cnnpred2d")
class CNNpred2D(CNNpred):
    shares_work = True

    def build_first_convolution(self, shape: InputShape, filters: int) -> nn.Module:
        return nn.Linear(KERNEL * filters, filters)

    def forward(self, x: Tensor) -> Tensor:
        return self.pool_features(convolve_bars(self.first, self.mix_channels(x)), x)

    def compute_factored_states(self, x: Tensor, count: int) -> FactoredStates | None:
        if count == 1 or x.shape[1] != self.reach + count - 1:
            return None
        bars = _order_by_time(x)
        maps = self.pool_densely(
            convolve_bars(self.first, self.mix_channels(bars.permute(2, 1, 0)))
        )
        return _LaggedMaps(maps, bars[:, -count:] if self.shortcut else None, self.positions)
