"""A convolution, an LSTM, and its last states flattened (Lu et al., 2020)."""

from pydantic import PositiveInt
from torch import Tensor, nn

from tickercast.config.settings import Share
from tickercast.networks.base import NETWORKS, InputShape, Network
from tickercast.networks.layers import stack_padded_lags


@NETWORKS.register("cnn_lstm")
class CNNLSTM(Network):
    recurrent = True
    shares_work = True
    capturable = True

    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 16,
        filters: PositiveInt = 32,
        kernel_size: PositiveInt = 1,
        states: PositiveInt = 4,
        dropout: Share = 0.0,
    ) -> None:
        self.states = min(states, shape.window)
        super().__init__(shape, self.states * hidden_size)
        self.least_lead = max(shape.window // 2, self.states + kernel_size)
        self.kernel_size = kernel_size
        self.convolution = nn.Linear(kernel_size * shape.n_features, filters)
        self.lstm = nn.LSTM(filters, hidden_size, batch_first=True)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        filtered = self.convolution(stack_padded_lags(x, self.kernel_size)).tanh().relu()
        states, _ = self.lstm(filtered)  # [B, T, hidden_size]
        return stack_padded_lags(self.dropout(states), self.states)
