"""A multi-layer perceptron on the flattened last bars."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from tickercast.config.settings import Share
from tickercast.networks.base import NETWORKS, InputShape, Network

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky_relu": nn.LeakyReLU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softmax": partial(nn.Softmax, dim=-1),
}


@NETWORKS.register("mlp")
class MLP(Network):
    # Overlapping windows share no arithmetic here, so it trains on windows drawn one by one.
    capturable = True

    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 64,
        num_layers: PositiveInt = 2,
        lags: PositiveInt = 5,
        activation: Literal["relu", "leaky_relu", "silu", "tanh", "sigmoid", "softmax"] = "relu",
        dropout: Share = 0.0,
    ) -> None:
        super().__init__(shape, hidden_size)
        self.reach = min(lags, shape.window)
        self.layers = nn.Sequential()
        for width in [self.reach * shape.n_features] + [hidden_size] * (num_layers - 1):
            self.layers.extend(
                [nn.Linear(width, hidden_size), ACTIVATIONS[activation](), nn.Dropout(dropout)]
            )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.flatten(1)).unsqueeze(1)  # [B, T, F] -> [B, 1, H]
