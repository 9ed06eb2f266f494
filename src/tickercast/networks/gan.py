"""A conditional GAN (Mirza and Osindero, 2014) that generates the next bar and the outcome.

A *candidate* is the next bar's features with the outcome as a last column, real or generated.
"""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from tickercast.networks.base import NETWORKS, InputShape
from tickercast.networks.generative import Draws, GenerativeNetwork, OutcomeLayer
from tickercast.networks.layers import build_dense_layers, pad_start, stack_lags, stack_padded_lags

KERNEL = 5
type Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class Discriminator(nn.Module):
    """Convolutions of kernel 5 and stride 2; four of them see 60 observed bars and a candidate.

    In each layer only the newest unit sees the candidate. What the observed bars add to it, its
    *context*, is computed once for a whole span by dilation, and serves every candidate.
    """

    def __init__(self, n_features: int, sizes: tuple[int, ...]) -> None:
        super().__init__()
        widths = list(pairwise([n_features + 1, *sizes]))
        self.earlier = nn.ModuleList(nn.Linear((KERNEL - 1) * a, b) for a, b in widths)
        self.newest = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in widths)
        self.verdict = nn.Linear(sizes[-1], 1)

    def compute_contexts(self, x: Tensor) -> list[Tensor]:
        """For each layer, the context [B, T, size] of the candidate that follows each bar."""
        x = functional.pad(x, (0, 1, 0, 1))  # no outcome for observed bars; one candidate
        contexts: list[Tensor] = []
        for depth, earlier in enumerate(self.earlier):
            if contexts:
                x = functional.leaky_relu(contexts[-1] + self.newest[depth - 1](x))
            delayed = pad_start(x, 2**depth)[:, : x.shape[1]]
            contexts.append(earlier(stack_padded_lags(delayed, KERNEL - 1, 2**depth)))
        return [context[:, 1:] for context in contexts]

    def forward(self, contexts: list[Tensor], candidates: Tensor) -> Tensor:
        """The log odds [...] that candidates [..., F + 1] are real."""
        for context, newest in zip(contexts, self.newest, strict=True):
            candidates = functional.leaky_relu(context + newest(candidates))
        return self.verdict(candidates).squeeze(-1)


@NETWORKS.register("gan")
class GAN(GenerativeNetwork):
    generates_bars = True

    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 32,
        states: PositiveInt = 1,
        noise_size: PositiveInt = 8,
        generator_sizes: Sizes = (32, 32),
        discriminator_sizes: Sizes = (16, 16, 16, 32),
        crps_weight: NonNegativeFloat = 10.0,
        draws: Draws = 32,
    ) -> None:
        super().__init__(shape, generator_sizes[0], noise_size, draws)
        self.states, self.crps_weight = min(states, shape.window), crps_weight
        self.lstm = nn.LSTM(shape.n_features, hidden_size, batch_first=True)
        self.from_states = nn.Linear(self.states * hidden_size, self.width)
        self.from_noise = nn.Linear(noise_size, self.width, bias=False)
        nn.init.normal_(self.from_noise.weight, std=0.05)
        self.layers = nn.Sequential(
            nn.LeakyReLU(), build_dense_layers(generator_sizes, nn.LeakyReLU)
        )
        self.to_bar = nn.Linear(generator_sizes[-1], shape.n_features)
        self.to_outcome = OutcomeLayer(generator_sizes[-1])
        self.discriminator = Discriminator(shape.n_features, discriminator_sizes)

    def forward(self, x: Tensor) -> Tensor:
        return self.last_states(x, x.shape[1])

    def last_states(self, x: Tensor, count: int) -> Tensor:
        recent_states = pad_start(self.lstm(x)[0], self.states - 1)[:, 1 - self.states - count :]
        return self.from_states(stack_lags(recent_states, self.states))

    def generate_outcomes(self, states: Tensor, noise: Tensor) -> Tensor:
        return self.to_outcome.draw_outcome(self._compute_hidden(states, noise), noise)

    def generate_candidates(self, states: Tensor, noise: Tensor) -> Tensor:
        """[N, K, F + 1]"""
        hidden = self._compute_hidden(states, noise)
        outcomes = self.to_outcome.draw_outcome(hidden, noise)
        return torch.cat([self.to_bar(hidden), outcomes.unsqueeze(-1)], dim=-1)

    def _compute_hidden(self, states: Tensor, noise: Tensor) -> Tensor:
        return self.layers(states.unsqueeze(1) + self.from_noise(noise))
