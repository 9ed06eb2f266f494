"""Training in which a network gains nothing by memorising dates.

The tickers of a date share most of their news, so a million rows hold only a few thousand draws
of it. A network soon identifies dates by their inputs, and memorises their outcomes. Here each
training date has a free shift of the outputs, which absorbs that news faster than a network can.
The network is trained through `teachers`, heads that have the shifts. The head that forecasts has
none, and is a probe on the detached hidden states.
"""

import math
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from tickercast.config.settings import Settings
from tickercast.datamodules.examples import Examples
from tickercast.datamodules.modules import Batch
from tickercast.modules.optimization import is_auto_scheduler
from tickercast.modules.options import DEFAULT_LR, TrainingOptions
from tickercast.modules.predictor import Predictor
from tickercast.modules.stopping import StoppingRule
from tickercast.modules.supervised import SupervisedModule, sum_masked_loss

MIN_TICKERS = 30  # on the median training row's date; with fewer, a shift absorbs a ticker's news
SHIFT_LR = 0.02
# With `lr: auto`, training starts at DEFAULT_LR per so many rows, and decays to DEFAULT_LR as
# 1 / (1 + LR_DECAY * epochs). Fewer rows, or no shifts, would be overfitted within an epoch.
ROWS_PER_DEFAULT_LR, MAX_LR, LR_DECAY = 200_000, 2e-2, 3.0
MIN_IMPROVEMENT = 2e-3  # the validation loss often levels off without rising again
# With `patience: auto`, training also stops once epochs of this many rows in all have gained less
# than seeds differ by. After fewer rows, the loss can stall and then fall again.
STALLED_ROW_COUNT, MIN_STALLED_IMPROVEMENT = 2_000_000, 1e-4


def is_broad(examples: Examples) -> bool:
    dates = examples.inputs.panel.date_ids[examples.train_rows]
    counts = np.bincount(dates)
    return bool(counts[counts >= MIN_TICKERS].sum() >= len(dates) / 2)


class DateEffectsModule(SupervisedModule):
    def __init__(
        self,
        predictor: Predictor | Settings,
        options: TrainingOptions | Settings,
        optimizer: Settings | None = None,
        scheduler: Settings | None = None,
        *,
        date_count: int,
        train_row_count: int,
    ) -> None:
        super().__init__(predictor, options, optimizer, scheduler)
        self.hparams.update(date_count=date_count, train_row_count=train_row_count)
        self.initial_lr = min(MAX_LR, DEFAULT_LR * train_row_count / ROWS_PER_DEFAULT_LR)
        self.stopping_rules = [StoppingRule(self.stopping_rules[0].patience, MIN_IMPROVEMENT)]
        has_smooth_loss = self.options.averaging and is_auto_scheduler(self.scheduler_config)
        if self.options.patience == "auto" and has_smooth_loss:
            epoch_count = math.ceil(STALLED_ROW_COUNT / train_row_count)
            self.stopping_rules.append(StoppingRule(epoch_count, MIN_STALLED_IMPROVEMENT))
        heads = self.predictor.heads
        self.teachers = deepcopy(heads)
        self.widths = [head.out_features for head in heads]
        self.shifts = nn.Parameter(torch.zeros(date_count, sum(self.widths)))
        self.decays: Tensor
        self.register_buffer("decays", torch.tensor(heads[0].decays)[:, None], False)
        heads[self.predictor.horizon_count :].requires_grad_(
            False
        )  # auxiliary targets are never forecast

    def sum_losses(self, states: Tensor, batch: Batch) -> Tensor:
        assert batch.dates is not None
        shifts = self.shifts.index_select(0, batch.dates.flatten()).unflatten(0, batch.dates.shape)
        total: Any = 0.0
        for column, head in enumerate(self.predictor.forecast_heads):
            labels = head.select_labels(batch.labels, column)
            total = total + sum_masked_loss(head.compute_probe_loss, head(states.detach()), labels)
        for column, shift in enumerate(shifts.split(self.widths, dim=-1)):
            head = self.teachers[column]
            labels = head.select_labels(batch.labels, column)
            total = total + sum_masked_loss(head.compute_loss, head(states) + shift, labels)
        return total

    def configure_optimizers(self) -> Any:
        probes = nn.ModuleList(self.predictor.forecast_heads)
        groups: list[dict[str, Any]] = [
            {"params": probes.parameters(), "weight_decay": 0.0},
            {"params": [*self.predictor.network.parameters(), *self.teachers.parameters()]},
            {"params": [self.shifts], "lr": SHIFT_LR, "weight_decay": 0.0},
        ]
        optimization = self.build_optimization(groups)
        if self.options.lr == "auto" and is_auto_scheduler(self.scheduler_config):
            # A function, since LambdaLR would store the attributes of a method in checkpoints.
            def compute_lr_factor(step: int) -> float:
                steps_per_epoch = self.trainer.num_training_batches
                if step and (accumulated := self.trainer.accumulate_grad_batches) > 1:
                    steps_per_epoch = math.ceil(steps_per_epoch / accumulated)
                epochs = step and step / steps_per_epoch
                return max(1.0, self.initial_lr / DEFAULT_LR / (1 + LR_DECAY * epochs))

            factors = [compute_lr_factor, compute_lr_factor, lambda step: 1.0]
            scheduler = LambdaLR(optimization["optimizer"], factors)
            optimization["lr_scheduler"] = {"scheduler": scheduler, "interval": "step"}
        return optimization

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # An optimizer has one weight decay for a whole matrix.
        factors = torch.exp(-optimizer.param_groups[0]["lr"] * self.decays)
        for head in self.predictor.forecast_heads:
            head.weight.detach().mul_(factors)
