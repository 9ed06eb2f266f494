"""The training losses that `model.loss` and `Target.training_loss` name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn
from torch.nn import functional

from tickercast.config.settings import Settings
from tickercast.errors import TickercastError, make_unknown_error
from tickercast.model import OUTLIER_THRESHOLD
from tickercast.modules.instantiation import bind_defaults, call_factory, has_target, resolve_target
from tickercast.targets.base import Target

# One loss per label [n], of forecasts and labels [n], or of logits [n, K] and class indices [n].
type Loss = Callable[[Tensor, Tensor], Tensor]


def compute_brier_loss(logits: Tensor, classes: Tensor) -> Tensor:
    probabilities = logits.softmax(dim=1)
    actual_probability = probabilities.gather(1, classes[:, None])[:, 0]
    return probabilities.square().sum(dim=1) - 2 * actual_probability + 1


NUMERIC_LOSSES: dict[str, Loss] = {
    "huber": partial(functional.huber_loss, reduction="none", delta=OUTLIER_THRESHOLD),
    "mse": partial(functional.mse_loss, reduction="none"),
    "mae": partial(functional.l1_loss, reduction="none"),
}
CLASS_LOSSES: dict[str, Loss] = {
    "cross_entropy": partial(functional.cross_entropy, reduction="none"),
    "brier": compute_brier_loss,
}


@dataclass(frozen=True)
class CustomLoss:
    """Not an `nn.Module`, so that the buffers of `function` stay out of the saved weights."""

    function: Loss

    def __call__(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if isinstance(self.function, nn.Module):
            self.function.to(outputs.device)
        losses = self.function(outputs, labels)
        if losses.shape != labels.shape:
            raise TickercastError(
                f"model.loss returned shape {list(losses.shape)} for {len(labels)} labels. It must "
                'return one loss per label, as with reduction="none", since some are masked out.'
            )
        return losses


def build_loss(choice: str | Settings | None, target: Target) -> Loss:
    """The loss that `choice`, the value of `model.loss`, names. If it is empty, the target's."""
    if choice and not isinstance(choice, str):
        return build_custom_loss(choice)
    name = choice or target.training_loss
    losses = CLASS_LOSSES if target.n_classes else NUMERIC_LOSSES
    if name not in losses:
        raise make_unknown_error(f"model.loss for target={target.name}:", name, losses)
    return losses[name]


def build_custom_loss(section: Settings) -> Loss:
    if not has_target(section):
        raise TickercastError(f"model.loss.{min(section)} needs +model.loss._target_=CLASS.")
    factory = bind_defaults(resolve_target("model.loss", section), reduction="none")
    is_class = inspect.isclass(factory.func)
    return CustomLoss(call_factory("model.loss", factory, object) if is_class else factory)
