"""What a network declares about itself.

Shapes: B sequences, T bars, F features, S forecast positions, M markets, H hidden units.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from tickercast.config.registry import Registry


@dataclass(frozen=True)
class InputShape:
    """A network's first argument. The others are its YAML keys."""

    n_features: int
    window: int
    n_markets: int  # tickers in the training data


class FactoredStates(ABC):
    """Hidden states [B, S, H] that a dense layer can be applied to without materialising them."""

    @abstractmethod
    def project(self, weight: Tensor, bias: Tensor) -> Tensor:
        """[B, S, D], for `weight` [D, H] and `bias` [D]."""

    @abstractmethod
    def detach(self) -> FactoredStates: ...


class Network(nn.Module):
    """Maps inputs [B, T, F] to hidden states [B, S, H], the last of which is for the last bar."""

    width: int  # H

    # A finite network sees `reach` bars, at most the window. A recurrent one carries its state
    # from the ticker's first bar, and is warmed up on `reach` bars in training.
    reach: int
    recurrent = False

    # If set, a recurrent network is warmed up on as few bars as this before a long span.
    least_lead: int | None = None

    # If set, T may exceed `reach`, and there is a state for every bar from the `reach`th on that
    # depends on no later bar. Otherwise T is `reach` and S is 1.
    shares_work = False

    # If set, forward takes the windows of all markets on one date [B, M, T, F], zero where a
    # market is absent, and a mask of those present [B, M]. It gives [B, M, H].
    across_markets = False

    # If set, a sequence's states depend on the rest of its batch, so each is forecast by itself.
    mixes_sequences = False

    # If set, a training step may be replayed as a CUDA graph, which skips the network's Python
    # code: it must keep no state, and draw no random number, outside torch.
    capturable = False

    generates_bars = False  # if set, training batches hold each row's next bar

    def __init__(self, shape: InputShape, width: int) -> None:
        super().__init__()
        self.reach = shape.window
        self.width = width

    def last_states(self, x: Tensor, count: int) -> Tensor:
        """Those of the last `count` bars. Override it to skip warm-up bars in costly layers."""
        states = self(x)
        return states if states.shape[1] == count else states[:, -count:]  # a slice costs a copy

    def compute_factored_states(self, x: Tensor, count: int) -> FactoredStates | None:
        """What training uses in place of `last_states`, where that is faster."""
        return None


NETWORKS: Registry[type[Network]] = Registry("network", "tickercast.networks")
