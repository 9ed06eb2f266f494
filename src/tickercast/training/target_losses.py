"""Logging the loss that a run is scored by, for training and validation rows alike."""

from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from tickercast.datamodules.examples import Examples
from tickercast.datamodules.sequences import gather_inputs
from tickercast.modules.predictor import Prediction, Predictor


class LogTargetLosses(Callback):
    """Logs `SPLIT_target_loss` and `SPLIT_baseline_loss` after each validation.

    Both splits are forecast with the validated weights and without dropout, so this must come
    before the callback that averages weights. Validation rows need no second forward pass.
    """

    def __init__(self, predictor: Predictor, examples: Examples, batch_size: int) -> None:
        """`batch_size` counts targets."""
        inputs, returns = examples.inputs, predictor.returns
        self.tables = examples.loss_tables
        self.return_scale = torch.tensor(returns.scale(inputs.panel)) if returns else None
        train_rows = self.tables["train"].rows
        sequences = predictor.plan_windows(inputs, train_rows)
        batch_count = min(sequences.size, -(-len(train_rows) // batch_size))
        self.train_batches = [
            sequences.take(indices)
            for indices in np.array_split(np.arange(sequences.size), batch_count)
        ]
        self._predictions: list[Prediction] = []

    def on_validation_batch_end(
        self, trainer: Trainer, module: Any, states: Any, batch: Any, *indices: Any
    ) -> None:
        is_labelled = batch.labels[..., 0].isfinite()
        self._decode_states(module.predictor, states, batch.rows, is_labelled)

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._log_losses(module, "val")
        data, predictor = trainer.datamodule, module.predictor  # type: ignore[attr-defined]
        for sequences in self.train_batches:
            gathered = gather_inputs(
                data.values, data.segment_starts, sequences, predictor.network.reach - 1
            )
            x, rows, present = (tensor.to(module.device) for tensor in gathered)
            self._decode_states(predictor, predictor(x, present), rows, present)
        self._log_losses(module, "train")

    def _decode_states(
        self, predictor: Predictor, states: Tensor, rows: Tensor, mask: Tensor
    ) -> None:
        """Store the forecasts from `states` [B, S, H] for the `rows` [B, S] within `mask`."""
        rows = rows[mask].cpu()
        return_scale = None if self.return_scale is None else self.return_scale[rows]
        values = predictor.decode_states(states[mask].float(), return_scale)
        self._predictions.append(Prediction(rows, values))

    def _log_losses(self, module: LightningModule, split: str) -> None:
        rows, values = (torch.cat(x).numpy() for x in zip(*self._predictions, strict=True))
        self._predictions, table = [], self.tables[split]
        # A sequence may pass rows that are not in the table.
        rows, indices, _ = np.intersect1d(rows, table.rows, assume_unique=True, return_indices=True)
        losses = table.compute_model_losses(rows, values[indices])
        module.log(f"{split}_target_loss", table.average_by_date(losses))
        baseline_losses = table.frame["baseline_loss"][losses.index]
        module.log(f"{split}_baseline_loss", table.average_by_date(baseline_losses))
