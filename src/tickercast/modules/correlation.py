"""Training on the correlation of forecasts and labels across the tickers of each date."""

import torch
from torch import Tensor

from tickercast.config.settings import Settings
from tickercast.datamodules.modules import Batch
from tickercast.modules.options import TrainingOptions
from tickercast.modules.predictor import Predictor
from tickercast.modules.supervised import SupervisedModule

MIN_VARIANCE = 1e-4  # in squared label scales; a head starts with equal outputs


def compute_correlation_terms(
    forecasts: Tensor, labels: Tensor, date_ids: Tensor, date_count: int
) -> Tensor:
    """Terms [n] whose mean over a date's finite `labels` is their correlation with `forecasts`."""
    mask = labels.isfinite()[:, None]

    def sum_by_date(values: Tensor) -> Tensor:
        sums = values.new_zeros(date_count, values.shape[1]).index_add(0, date_ids, values)
        return sums.index_select(0, date_ids)

    pairs = torch.stack([forecasts, labels.nan_to_num()], dim=1) * mask
    counts = sum_by_date(mask.to(pairs.dtype)).clamp(min=1)
    deviations = (pairs - sum_by_date(pairs) / counts) * mask
    scores = deviations * (sum_by_date(deviations.square()) / counts + MIN_VARIANCE).rsqrt()
    return scores[:, 0] * scores[:, 1]


class CorrelationModule(SupervisedModule):
    """The head's own loss stays in training, since a correlation sets no scale or spread."""

    def __init__(
        self,
        predictor: Predictor | Settings,
        options: TrainingOptions | Settings,
        optimizer: Settings | None = None,
        scheduler: Settings | None = None,
        *,
        date_count: int,
    ) -> None:
        super().__init__(predictor, options, optimizer, scheduler)
        self.hparams.update(date_count=date_count)
        self.date_count = date_count

    def sum_losses(self, states: Tensor, batch: Batch) -> Tensor:
        head_count = len(self.predictor.forecast_heads)
        total = sum(self._compute_terms(states, batch, index).sum() for index in range(head_count))
        return super().sum_losses(states, batch) - self.options.correlation * total

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """`val_loss` is 1 less the correlation, for the first horizon."""
        states, labels = self.predictor(batch.x, batch.present), batch.labels.flatten(0, 1)
        _, errors = self.predictor.evaluate_states(states.flatten(0, 1), labels.nan_to_num())
        terms = 1 - self._compute_terms(states, batch, 0), errors
        self._add_to_means(terms, labels[:, 0].isfinite())
        return states

    def _compute_terms(self, states: Tensor, batch: Batch, head_index: int) -> Tensor:
        assert batch.dates is not None
        return compute_correlation_terms(
            self.predictor.heads[head_index](states)[..., 0].float().flatten(),
            batch.labels[..., head_index].flatten(),
            batch.dates.flatten().long(),
            self.date_count,
        )
