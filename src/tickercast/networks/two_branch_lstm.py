"""LSTMs on the sequence of bars, beside a dense branch on the last bar's indicators."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from tickercast.config.settings import Share
from tickercast.networks.base import NETWORKS, InputShape, Network
from tickercast.networks.layers import build_dense_layers, pad_start
from tickercast.networks.recurrent import initialize_gate_biases


class ScaleBranch(nn.Module):
    """An LSTM that steps `scale` bars at a time, reading their mean."""

    def __init__(self, n_features: int, hidden_size: int, num_layers: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.lstm = nn.LSTM(n_features, hidden_size, num_layers, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        scale, bars = self.scale, x.shape[1]
        if scale == 1:
            return self.lstm(x)[0]
        means = pad_start(x, scale - 1).unfold(1, scale, 1).mean(-1)
        means = functional.pad(means, (0, 0, 0, -bars % scale))
        # Every bar ends a step, so there are `scale` interleaved sequences.
        phases = means.unflatten(1, (-1, scale)).transpose(1, 2).flatten(0, 1)
        states = self.lstm(phases)[0]  # [B * scale, T / scale, H]
        return states.unflatten(0, (-1, scale)).transpose(1, 2).flatten(1, 2)[:, :bars]


@NETWORKS.register("two_branch_lstm")
class TwoBranchLSTM(Network):
    recurrent = True
    shares_work = True
    capturable = True

    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 60,
        num_layers: PositiveInt = 1,
        scales: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1,),
        indicators: NonNegativeInt = 2,
        indicator_size: PositiveInt = 20,
        dense_size: PositiveInt = 64,
        dropout: Share = 0.0,
    ) -> None:
        super().__init__(shape, dense_size)
        self.least_lead = shape.window // 2 * max(scales)
        indicators = min(indicators, shape.n_features - 1)  # the LSTMs need a column too
        self.split = shape.n_features - indicators
        self.branches = nn.ModuleList(
            ScaleBranch(self.split, hidden_size, num_layers, scale) for scale in scales
        )
        for branch, scale in zip(self.branches, scales, strict=True):
            initialize_gate_biases(branch.lstm, shape.window / scale)  # type: ignore[arg-type]
        self.indicators = (
            build_dense_layers([indicators, indicator_size], nn.ReLU) if indicators else None
        )
        self.dropout = nn.Dropout(dropout)
        joined = len(scales) * hidden_size + (indicator_size if indicators else 0)
        self.join = build_dense_layers([joined, dense_size], nn.Sigmoid)

    def forward(self, x: Tensor) -> Tensor:
        return self.last_states(x, x.shape[1])

    def last_states(self, x: Tensor, count: int) -> Tensor:
        parts = [branch(x[..., : self.split])[:, -count:] for branch in self.branches]
        if self.indicators is not None:
            parts.append(self.indicators(x[:, -count:, self.split :]))
        # Centred and with unit slope, or the head would spend its first epochs on a constant.
        return 4 * self.join(self.dropout(torch.cat(parts, dim=-1))) - 2
