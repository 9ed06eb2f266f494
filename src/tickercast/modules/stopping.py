"""The rule of early stopping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class StoppingRule:
    patience: int
    min_improvement: float = 0.0  # the relative decrease of the loss that resets `patience`

    def should_stop(self, losses: Sequence[float]) -> bool:
        """`losses` has the validation loss of each epoch so far."""
        return count_stale_epochs(losses, self.min_improvement) >= self.patience


def count_stale_epochs(losses: Sequence[float], min_improvement: float = 0.0) -> int:
    """The epochs since the loss last fell by more than the fraction `min_improvement`."""
    threshold, count = math.inf, 0
    for loss in losses:
        count += 1
        if loss < threshold:
            threshold, count = loss - min_improvement * abs(loss), 0
    return count
