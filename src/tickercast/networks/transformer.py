"""A causal Transformer encoder (Vaswani et al., 2017) with rotary positions (Su et al., 2021).

Further shapes: A attention heads, each D wide.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from tickercast.config.settings import Share
from tickercast.networks.base import NETWORKS, InputShape, Network
from tickercast.networks.layers import build_dense_layers

QUERIES_PER_CALL = 64  # keeps the cost of a band linear in the sequence's length
ROTARY_BASE = 1000.0  # the slowest pair of units takes up to so many bars to rotate a radian


def compute_rotations(bar_count: int, pair_count: int, device: torch.device) -> Tensor:
    """Each bar's rotation of each pair of units [T, D / 2], as a complex number."""
    # In single precision, late bars' angles would be too coarse for their differences.
    float64_device = "cpu" if device.type == "mps" else device
    pairs, bars = (
        torch.arange(count, dtype=torch.float64, device=float64_device)
        for count in (pair_count, bar_count)
    )
    angles = bars[:, None] * torch.pow(ROTARY_BASE, -pairs / pair_count)
    return torch.complex(angles.cos().float(), angles.sin().float()).to(device)


def apply_rotations(x: Tensor, rotations: Tensor) -> Tensor:
    """Rotate each pair of units by its bar's angle, so that products depend on distance alone."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * rotations).flatten(-2).type_as(x)


def compute_banded_attention(query: Tensor, key: Tensor, value: Tensor, lookback: int) -> Tensor:
    """Query i attends to keys i to i + `lookback`, which is its own bar; [B, A, *, D]."""
    band = query.new_ones(QUERIES_PER_CALL, QUERIES_PER_CALL + lookback, dtype=torch.bool)
    band = band.triu().tril(lookback)
    parts = []
    for index, queries in enumerate(query.split(QUERIES_PER_CALL, dim=2)):
        count = queries.shape[2]
        keys, values = (
            y.narrow(2, index * QUERIES_PER_CALL, count + lookback) for y in (key, value)
        )
        mask = band[:count, : count + lookback]
        parts.append(functional.scaled_dot_product_attention(queries, keys, values, mask))
    return torch.cat(parts, dim=2)


class Block(nn.Module):
    """Attends to `lookback` earlier bars and drops as many; with None it attends to all."""

    def __init__(
        self,
        width: int,
        heads: int,
        head_width: int,
        inner_width: int,
        dropout: float,
        lookback: int | None,
    ) -> None:
        super().__init__()
        self.heads, self.lookback = heads, lookback
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * heads * head_width))
        self.merge = nn.Linear(heads * head_width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            build_dense_layers([width, inner_width], nn.ReLU),
            nn.Linear(inner_width, width),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, rotations: Tensor) -> Tensor:
        dropped, rotations = self.lookback or 0, rotations[: x.shape[1]]
        projected = self.project(x).unflatten(-1, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))  # [B, A, T, D]
        query = apply_rotations(query[:, :, dropped:], rotations[dropped:])
        key = apply_rotations(key, rotations)
        if self.lookback is None:
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        else:
            attended = compute_banded_attention(query, key, value, self.lookback)
        x = x[:, dropped:] + self.dropout(self.merge(attended.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.feed_forward(x))


@NETWORKS.register("transformer")
class Transformer(Network):
    capturable = True

    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 32,
        num_layers: PositiveInt = 2,
        heads: PositiveInt = 2,
        feed_forward_size: PositiveInt = 64,
        banded: bool = True,
        dropout: Share = 0.0,
    ) -> None:
        super().__init__(shape, hidden_size)
        self.shares_work = banded
        self.pairs = -(-hidden_size // (2 * heads))  # per head; rounded up, so any width works
        # The layers' bands add up to the window, so a span lets no state see further.
        lookbacks = [
            (shape.window - 1 + layer) // num_layers for layer in reversed(range(num_layers))
        ]
        self.embed = nn.Linear(shape.n_features, hidden_size)
        sizes = hidden_size, heads, 2 * self.pairs, feed_forward_size
        self.blocks = nn.ModuleList(
            Block(*sizes, dropout, lookback if banded else None) for lookback in lookbacks
        )
        self.output = build_dense_layers([hidden_size, hidden_size], nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        rotations = compute_rotations(x.shape[1], self.pairs, x.device)
        x = self.embed(x)
        for block in self.blocks:
            x = block(x, rotations)
        return self.output(x if self.shares_work else x[:, -1:])
