"""Metrics that are accumulated over an epoch."""

import torch
from torch import Tensor
from torchmetrics import Metric


class MaskedMean(Metric):
    """torchmetrics' MeanMetric either waits for the GPU to look for NaN, or ignores its weights."""

    total: Tensor
    count: Tensor

    def __init__(self) -> None:
        super().__init__(sync_on_compute=False)  # every rank evaluates every row
        self.add_state("total", torch.tensor(0.0))
        self.add_state("count", torch.tensor(0))

    def update(self, values: Tensor, mask: Tensor) -> None:
        # Not in place: after `Trainer.test` the states are inference tensors.
        self.total = self.total + (values * mask).sum()
        self.count = self.count + mask.sum()

    def compute(self) -> Tensor:
        return self.total / self.count


class StepMeans:
    """Means of scalars over training steps. Updates are in place, so a CUDA graph repeats them."""

    def __init__(self) -> None:
        self._accumulators: dict[str, tuple[Tensor, Tensor]] = {}  # total and count

    def update(self, **values: Tensor) -> None:
        for name, value in values.items():
            if name not in self._accumulators:
                zero = torch.zeros((), device=value.device)
                self._accumulators[name] = zero, zero.clone()
            total, count = self._accumulators[name]
            total.add_(value.detach())
            count.add_(1)

    def pop_means(self) -> dict[str, Tensor]:
        """Since the last call."""
        means = {}
        for name, (total, count) in self._accumulators.items():
            if count:
                means[name] = total / count
            total.zero_()
            count.zero_()
        return means
