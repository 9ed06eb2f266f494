"""What the networks that sample have in common.

Their *outcome* is a standardised label; for a class target, the standardised return.
Further shapes: N rows, K draws, Z noise dimensions.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from tickercast.networks.base import InputShape, Network
from tickercast.networks.layers import TransposedLinear

type Draws = Annotated[int, Field(ge=4, multiple_of=2)]
NAIVE_LOG_SCALE = -0.6  # of a logistic distribution with unit variance
LOG_SCALE_LIMIT = 4.0


class GenerativeNetwork(Network):
    """Needs no head: it turns a hidden state and noise into an outcome."""

    recurrent = True
    shares_work = True
    noise: Tensor  # [1, K, Z], the same for every forecast and saved with the weights

    def __init__(self, shape: InputShape, width: int, noise_size: int, draws: int) -> None:
        super().__init__(shape, width)
        # Evenly spaced quantiles in mirrored pairs: a few such draws replace many random ones.
        lower = torch.special.ndtri((torch.arange(draws // 2) + 0.5) / draws)
        shuffled = lower[torch.rand(draws // 2, noise_size).argsort(dim=0)]
        half = shuffled * (2 * torch.randint(2, shuffled.shape) - 1)
        self.register_buffer("noise", torch.cat([half, -half]).unsqueeze(0))

    def generate_outcomes(self, states: Tensor, noise: Tensor) -> Tensor:
        """[N, K], from states [N, H] and standard normal noise [N or 1, K, Z]."""
        raise NotImplementedError

    def sample_noise(self, row_count: int, draws: int) -> Tensor:
        return torch.randn(row_count, draws, self.noise.shape[-1], device=self.noise.device)


class OutcomeLayer(TransposedLinear):
    """The location and scale of a logistic outcome. It starts as the naive forecast."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 2)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def draw_outcome(self, hidden: Tensor, noise: Tensor) -> Tensor:
        """The outcome at the quantile of the noise's first dimension."""
        location, log_scale = self._compute_parameters(hidden)
        return location + log_scale.exp() * torch.special.ndtr(noise[..., 0]).logit(eps=1e-6)

    def compute_nll(self, hidden: Tensor, outcomes: Tensor) -> Tensor:
        """The negative log likelihood."""
        location, log_scale = self._compute_parameters(hidden)
        error = (outcomes - location) / log_scale.exp()
        return log_scale + functional.softplus(error) + functional.softplus(-error)

    def _compute_parameters(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        location, log_scale = self(hidden).float().movedim(-1, 0).unbind()
        return location, log_scale.clamp(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT) + NAIVE_LOG_SCALE
