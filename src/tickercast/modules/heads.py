"""From hidden states to a target's predictive distribution, and its loss.

A head starts with zero weights, which give the naive forecast.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tickercast.arrays import Floats
from tickercast.datamodules.examples import Examples
from tickercast.model import OUTLIER_THRESHOLD
from tickercast.modules.losses import CLASS_LOSSES, NUMERIC_LOSSES, Loss, build_loss
from tickercast.networks.base import FactoredStates
from tickercast.networks.layers import TransposedLinear
from tickercast.targets.base import ClassTarget, Target

SCALE_LOSS_WEIGHT = 0.2  # of the error scale's loss, relative to the mean's
LOG_SCALE_LIMIT = 4.0
# Weight decays under date effects. Even a linear head can overfit a few thousand dates, and the
# market's direction is almost entirely noise.
SIZE_DECAY, BAND_DECAY, DIRECTION_DECAY = 1.0, 5.0, 15.0


class Head(TransposedLinear):
    """Its losses and metric give one value per label [n], for outputs [n, D]."""

    criterion: Loss
    metric_name = "accuracy"

    def __init__(self, width: int, decays: list[float]) -> None:
        """`decays` has the weight decay of each output."""
        super().__init__(width, len(decays))
        self.decays = decays
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, states: Tensor | FactoredStates) -> Tensor:
        if isinstance(states, Tensor):
            return super().forward(states)
        return states.project(self.weight, self.bias)

    def initialize_bias(self, labels: Floats) -> None:
        """Start from the unconditional distribution of the training `labels`."""

    def extend_labels(self, examples: Examples, column: int) -> Floats:
        """`examples.labels`, followed by any that only this head needs beside those of `column`."""
        return examples.labels

    def select_labels(self, labels: Tensor, column: int) -> Tensor:
        """This head's part of `labels` [B, S, *], whose `column` holds its target's."""
        return labels[..., column]

    def compute_validation_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The loss that early stopping monitors."""
        raise NotImplementedError

    def compute_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The training loss."""
        return self.compute_validation_loss(outputs, labels)

    def compute_probe_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The training loss of a head on detached hidden states."""
        return self.compute_loss(outputs, labels)

    def compute_metric(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The terms whose mean is logged as `metric_name`."""
        return (outputs.argmax(dim=1) == labels).float()

    def decode_outputs(self, outputs: Tensor, return_scale: Tensor | None) -> Tensor:
        """See `Predictor.decode_states`."""
        raise NotImplementedError


class NumericHead(Head):
    """A mean, and the log of the expected absolute error."""

    metric_name = "mae"

    def __init__(
        self, width: int, is_price_change: bool = False, extra_decays: Sequence[float] = ()
    ) -> None:
        mean_decay = DIRECTION_DECAY if is_price_change else SIZE_DECAY
        super().__init__(width, [mean_decay, SIZE_DECAY, *extra_decays])
        self.criterion = NUMERIC_LOSSES[Target.training_loss]

    def compute_validation_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.criterion(outputs[:, 0], labels)

    def compute_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        mean, log_scale = _split_moments(outputs)
        absolute_error = (labels - mean.detach()).abs_().clamp_(max=OUTLIER_THRESHOLD)
        laplace_loss = log_scale.addcmul(absolute_error, torch.exp(-log_scale))
        return self.criterion(mean, labels).add(laplace_loss, alpha=SCALE_LOSS_WEIGHT)

    def compute_metric(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (labels - outputs[:, 0]).abs()

    def decode_outputs(self, outputs: Tensor, return_scale: Tensor | None) -> Tensor:
        mean, log_scale = _split_moments(outputs)
        return torch.stack([mean, log_scale.exp()], dim=1)


def _split_moments(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the clamped log scale. `unbind` and `hardtanh` have one-operation gradients."""
    mean, log_scale, *_ = outputs.T.unbind()
    return mean, functional.hardtanh(log_scale, -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)


class ClassHead(Head):
    """Logits. `band_distance` weights the expected distance between forecast and actual class."""

    def __init__(self, width: int, n_classes: int, band_distance: float) -> None:
        super().__init__(width, [BAND_DECAY if n_classes > 2 else DIRECTION_DECAY] * n_classes)
        self.band_distance = band_distance
        self.criterion = CLASS_LOSSES[ClassTarget.training_loss]

    def initialize_bias(self, labels: Floats) -> None:
        counts = np.bincount(labels.astype(int), minlength=self.out_features) + 0.5
        self.bias.data.copy_(torch.from_numpy(np.log(counts / counts.mean())))

    def compute_validation_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.criterion(outputs, labels.long())

    def compute_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        loss = self.compute_validation_loss(outputs, labels)
        if not self.band_distance:
            return loss
        distances = (torch.arange(self.out_features, device=labels.device) - labels[:, None]).abs()
        return loss + self.band_distance * (outputs.softmax(-1) * distances).sum(-1)

    def decode_outputs(self, outputs: Tensor, return_scale: Tensor | None) -> Tensor:
        return outputs.double().softmax(-1)


def make_head(target: Target, width: int, band_distance: float = 0.0) -> Head:
    """A head with the training loss that `target` names."""
    head = (
        ClassHead(width, target.n_classes, band_distance)
        if target.n_classes
        else NumericHead(width, target.is_log_price_change)
    )
    head.criterion = build_loss(None, target)
    return head
