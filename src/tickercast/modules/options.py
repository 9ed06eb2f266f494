"""The keys under `model` that concern training and not the network's layers."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

DEFAULT_LR, DEFAULT_PATIENCE = 3e-3, 4


@dataclass(frozen=True)
class TrainingOptions:
    lr: PositiveFloat | Literal["auto"] = DEFAULT_LR
    weight_decay: NonNegativeFloat = 0.0
    loss: str | dict[str, Any] | None = None  # a name or a `_target_`; if empty, the target's
    batch_size: PositiveInt = 4096
    span: PositiveInt = 128
    patience: PositiveInt | Literal["auto"] = DEFAULT_PATIENCE
    weights: Literal["best", "last"] = "best"  # of which validated epoch
    averaging: bool = True
    averaging_period: PositiveFloat = 0.5
    date_effects: bool = False
    correlation: NonNegativeFloat = 0.0
    mixture: NonNegativeInt = 0
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0
    band_distance: NonNegativeFloat = 0.0
