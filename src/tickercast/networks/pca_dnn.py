"""A narrowing dense network on one bar's principal components (Zhong and Enke, 2019).

Clipping and PCA are fitted transforms, which the model's YAML file switches on.
"""

from pydantic import PositiveInt
from torch import Tensor, nn

from tickercast.config.settings import Share
from tickercast.networks.base import NETWORKS, InputShape, Network
from tickercast.networks.layers import build_dense_layers


@NETWORKS.register("pca_dnn")
class PCADNN(Network):
    capturable = True

    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 40,
        later_sizes: tuple[PositiveInt, ...] = (10, 5),
        dropout: Share = 0.0,
    ) -> None:
        widths = [shape.n_features, hidden_size, *later_sizes]
        super().__init__(shape, widths[-1])
        self.reach = 1
        self.layers = build_dense_layers(
            widths[:-1], lambda: nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
        )
        self.layers.extend(build_dense_layers(widths[-2:], nn.ReLU))
        for layer in self.layers:
            if isinstance(layer, nn.Linear):  # or all units of a narrow layer can start dead
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)  # [B, 1, F] -> [B, 1, H]
