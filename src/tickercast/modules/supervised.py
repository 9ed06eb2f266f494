"""The LightningModule that trains a network directly on labels."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.optim.optimizer import ParamsT

from tickercast.config.settings import Settings, build_from_settings
from tickercast.datamodules.modules import Batch
from tickercast.datamodules.sequences import ForecastBatch
from tickercast.errors import TickercastError
from tickercast.modules.assembly import restore_predictor
from tickercast.modules.gradients import (
    clear_gradients,
    clip_norm,
    compute_norm,
    list_gradients,
    skip_graph_capture_check,
)
from tickercast.modules.instantiation import has_target
from tickercast.modules.losses import build_loss
from tickercast.modules.metrics import MaskedMean, StepMeans
from tickercast.modules.optimization import build_optimizer, build_scheduler
from tickercast.modules.options import DEFAULT_LR, DEFAULT_PATIENCE, TrainingOptions
from tickercast.modules.predictor import Prediction, Predictor
from tickercast.modules.stopping import StoppingRule

log = logging.getLogger(__name__)

UNCLIPPED_NORM_STRIDE = 16  # in steps, where clipping does not compute the gradient norm anyway


class SupervisedModule(LightningModule):
    """Logs once per epoch, since logging a step takes longer than the step."""

    def __init__(
        self,
        predictor: Predictor | Settings,
        options: TrainingOptions | Settings,
        optimizer: Settings | None = None,
        scheduler: Settings | None = None,
    ) -> None:
        """`optimizer` and `scheduler` are the config's sections.

        `load_from_checkpoint` passes `predictor` and `options` as plain values.
        """
        super().__init__()
        if not isinstance(options, TrainingOptions):
            options = build_from_settings(TrainingOptions, "model", options)
        if not isinstance(predictor, Predictor):
            predictor = restore_predictor(predictor, options)
            options = replace(options, loss=_drop_target(options.loss))
            optimizer, scheduler = _drop_target(optimizer), _drop_target(scheduler)
        self.predictor, self.options = predictor, options
        self.optimizer_config, self.scheduler_config = dict(optimizer or {}), dict(scheduler or {})
        self.save_hyperparameters(
            {
                "predictor": predictor.description,
                "options": asdict(options),
                "optimizer": self.optimizer_config,
                "scheduler": self.scheduler_config,
            }
        )
        if options.loss:
            criterion = build_loss(options.loss, predictor.target)
            for head in predictor.forecast_heads:
                head.criterion = criterion
        self.lr = DEFAULT_LR if options.lr == "auto" else options.lr
        patience = DEFAULT_PATIENCE if options.patience == "auto" else options.patience
        self.stopping_rules = [StoppingRule(patience)]  # any of them ends training
        self.means: Any = nn.ModuleDict({"loss": MaskedMean(), predictor.metric_name: MaskedMean()})
        self.step_means = StepMeans()
        self._unclipped_step_counts: Counter[str] = Counter()  # in this epoch
        self._train_losses: dict[int, Tensor] = {}  # by batch index
        self._test_predictions: list[Prediction] = []

    def __setattr__(self, name: str, value: Any) -> None:
        """Lightning sets `_current_fx_name` 40 times a step, and `nn.Module`'s checks are slow."""
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def forward(
        self, x: Tensor, present: Tensor | None = None, return_scale: Tensor | None = None
    ) -> Tensor:
        """The forecast [B, D] from the last bar of `x` [B, T, F]: see `Predictor.decode_states`.

        Across markets, `x` is [B, M, T, F], `present` [B, M] masks markets, and the result is
        [B, M, D]. `return_scale` [B] or [B, M] is needed only where bands come from a distribution.
        """
        predictor, network = self.predictor, self.predictor.network
        if not network.recurrent:
            x = x[..., -network.reach :, :]
        if present is None or not network.across_markets:
            present = x.new_ones(x.shape[:-2], dtype=torch.bool).view(len(x), -1)
        if return_scale is None:
            if predictor.returns and any(getattr(predictor.target, "edges", ())):
                raise TickercastError(
                    "These class probabilities depend on each row's trailing volatility. "
                    "Pass it as return_scale, or use Trainer.predict."
                )
            return_scale = torch.ones(present.shape)
        states = predictor(x, present).flatten(0, 1)
        forecasts = predictor.decode_states(states, return_scale.flatten().cpu())
        return forecasts.float().to(x.device).unflatten(0, x.shape[:-2])

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.compute_loss(batch)

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Returns the hidden states, for callbacks."""
        states = self.predictor(batch.x, batch.present)
        self._update_means(states.flatten(0, 1), batch.labels.flatten(0, 1))
        return states

    def test_step(self, batch: ForecastBatch, batch_idx: int) -> None:
        assert batch.labels is not None
        self._test_predictions.append(self.predict_step(batch))
        self._update_means(self.predictor.encode_batch(batch), batch.labels.to(self.device))

    def predict_step(self, batch: ForecastBatch, batch_idx: int = 0) -> Prediction:
        return self.predictor.predict_batch(batch)

    def compute_loss(self, batch: Batch) -> Tensor:
        factored = self.predictor.network.compute_factored_states(batch.x, batch.present.shape[1])
        total = self.sum_losses(factored or self.predictor(batch.x, batch.present), batch)
        _, label_mask = mask_labels(batch.labels[..., 0])
        return self.add_penalty(total / label_mask.count_nonzero().clamp(min=1))

    def sum_losses(self, states: Any, batch: Batch) -> Tensor:
        """Over the batch's labels of every target. `states` may be `FactoredStates`."""
        first, *others = (
            sum_masked_loss(
                head.compute_loss, head(states), head.select_labels(batch.labels, index)
            )
            for index, head in enumerate(self.predictor.heads)
        )
        return sum(others, first)

    def add_penalty(self, loss: Tensor) -> Tensor:
        l1, l2 = self.options.l1, self.options.l2
        if not (l1 or l2):
            return loss
        weights = torch.cat([p.flatten() for p in self.predictor.parameters() if p.ndim > 1])
        return loss + l1 * weights.abs().sum() + l2 * weights.square().sum()

    def configure_optimizers(self) -> Any:
        return self.build_optimization(self.parameters())

    def build_optimization(self, parameters: ParamsT, **defaults: Any) -> dict[str, Any]:
        """The configured optimizer of `parameters` and its scheduler, in Lightning's format."""
        # Lightning cannot clip a fused optimizer's gradients in mixed precision.
        fused = self._trainer is None or "mixed" not in self.trainer.precision
        optimizer = build_optimizer(
            self.optimizer_config,
            parameters,
            self.lr,
            self.options.weight_decay,
            fused=fused or None,
            **defaults,
        )
        if self.device.type == "cpu":
            skip_graph_capture_check(optimizer)
        scheduler = build_scheduler(self.scheduler_config, optimizer, self.count_steps)
        if scheduler and self.automatic_optimization:
            scheduler["monitor"] = "val_loss"  # required for a plateau scheduler
            scheduler["strict"] = False
        return {"optimizer": optimizer} | ({"lr_scheduler": scheduler} if scheduler else {})

    def count_steps(self) -> int:
        """The steps that each optimizer takes in the whole training."""
        step_count = self.trainer.estimated_stepping_batches
        if not 0 < step_count < math.inf:
            raise TickercastError(
                f"scheduler={self.scheduler_config['name']} needs the length of training. "
                "Set trainer.max_epochs or trainer.max_steps above 0."
            )
        return int(step_count)

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):  # see on_validation_epoch_end
            scheduler.step()

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Optimizer) -> None:
        clear_gradients(optimizer)

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
        name: str = "gradient_norm",
    ) -> None:
        """Clip as Lightning does, and record the norm before clipping as `name`."""
        gradients = list_gradients(optimizer)
        max_norm = gradient_clip_val or 0.0
        if max_norm > 0 and gradient_clip_algorithm in (None, "norm"):
            self._record_norm(name, clip_norm(gradients, max_norm))
            return
        if self._unclipped_step_counts[name] % UNCLIPPED_NORM_STRIDE == 0:
            self._record_norm(name, compute_norm(gradients))
        self._unclipped_step_counts[name] += 1
        self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def on_train_start(self) -> None:
        self.step_means = StepMeans()  # an earlier fit may have used another device

    def on_train_epoch_start(self) -> None:
        self._unclipped_step_counts.clear()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self._step_lr = self.trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        loss = self._train_losses[batch_idx] = outputs["loss"]
        if loss.is_cpu:  # reading a GPU's loss would stall its queue, so that waits for validation
            self._require_finite(loss, f"The loss at step {batch_idx + 1}")

    def on_train_epoch_end(self) -> None:
        self._pop_train_loss()  # of steps that no validation followed
        self.step_means.pop_means()

    def on_validation_epoch_end(self) -> None:
        if (train_loss := self._pop_train_loss()) is not None:
            self.log_dict({"train_loss": train_loss, "learning_rate": self._step_lr})
            self.log_dict(self.step_means.pop_means())
        val_loss = self._log_means("val")
        self._require_finite(val_loss, "The validation loss")
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            # Lightning would step it after the checkpoint, so a resumed run would miss that step.
            for config in self.trainer.lr_scheduler_configs:
                if isinstance(config.scheduler, ReduceLROnPlateau):
                    config.scheduler.step(val_loss.item())

    def on_test_epoch_end(self) -> None:
        self._log_means("test")
        rows, values = (torch.cat(x).numpy() for x in zip(*self._test_predictions, strict=True))
        self._test_predictions = []
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        if data is not None:
            name = self.predictor.target.loss_name.lower().replace(" ", "_")
            self.log(f"test_{name}", data.test_split.score_forecasts(rows, values))

    def _record_norm(self, name: str, norm: Tensor) -> None:
        if self.trainer.precision == "16-mixed":  # loss scaling overflows on purpose, at times
            norm = norm.nan_to_num(0, 0)
        self.step_means.update(**{name: norm})

    def _update_means(self, states: Tensor, labels: Tensor) -> None:
        finite_labels, label_mask = mask_labels(labels)
        for column in range(self.predictor.horizon_count):
            terms = self.predictor.evaluate_states(states, finite_labels, column)
            self._add_to_means(terms, label_mask[:, column])

    def _add_to_means(self, terms: tuple[Tensor, Tensor], label_mask: Tensor) -> None:
        """`terms` are the loss and the metric [n]."""
        for mean, values in zip(self.means.values(), terms, strict=True):
            mean.update(values, label_mask)

    def _log_means(self, split: str) -> Tensor:
        """Log and reset the means, and return that of the loss."""
        values = {name: mean.compute() for name, mean in self.means.items()}
        for name, value in values.items():
            self.log(f"{split}_{name}", value, prog_bar=name == "loss")
            self.means[name].reset()
        return values["loss"]

    def _pop_train_loss(self) -> Tensor | None:
        """The mean loss of the steps since the last call. Raises at the first non-finite one."""
        steps, losses = list(self._train_losses), list(self._train_losses.values())
        self._train_losses = {}
        if not steps:
            return None
        stacked = torch.stack(losses)
        index = int(stacked.isfinite().int().argmin())
        self._require_finite(stacked[index], f"The loss at step {steps[index] + 1}")
        return stacked.mean() * self.trainer.accumulate_grad_batches  # Lightning divides by it

    def _require_finite(self, loss: Tensor, description: str) -> None:
        if not math.isfinite(loss.item()):
            raise TickercastError(
                f"{description} of epoch {self.current_epoch + 1} is {loss.item()}, so training "
                f"stopped. Try a model.lr below {self.lr:g}."
            )


def sum_masked_loss(
    loss: Callable[[Tensor, Tensor], Tensor], outputs: Tensor, labels: Tensor
) -> Tensor:
    """The loss summed over positions that have a label; outputs [B, S, D], labels [B, S, *]."""
    labels, label_mask = mask_labels(labels.flatten(0, 1))
    losses = loss(outputs.flatten(0, 1).float(), labels)
    return losses.dot((label_mask if labels.ndim == 1 else label_mask[:, 0]).to(losses.dtype))


def mask_labels(labels: Tensor) -> tuple[Tensor, Tensor]:
    """`labels` made finite, and the mask of those that were. `isfinite` takes four operations."""
    finite_labels = labels.nan_to_num()
    return finite_labels, finite_labels == labels


def _drop_target(section: Any) -> Any:
    """A checkpoint may be someone else's, so a `_target_` in it is never built."""
    if not has_target(section):
        return section
    log.warning("The default replaces the checkpoint's _target_ %r.", section["_target_"])
    return None
