"""The LightningModules of the networks that sample."""

from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional

from tickercast.config.settings import Settings
from tickercast.datamodules.modules import Batch
from tickercast.modules.options import TrainingOptions
from tickercast.modules.sampler import Sampler, compute_crps
from tickercast.modules.supervised import SupervisedModule
from tickercast.networks.gan import GAN
from tickercast.networks.ode_vae import ODEVAE

TRAINING_DRAWS = 2  # the minimum for a CRPS
GAN_BETAS = (0.5, 0.999)  # less momentum than the default, since the objective is not stationary
GAN_OPTIMIZER_COUNT = 2  # Lightning counts a step of each towards `max_steps`


class LabelledPositions:
    """The N positions of a batch that losses are computed at, out of those of `mask` [B, S]."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self._indices = None if self.includes_unlabelled else mask.flatten().nonzero()[:, 0]

    @property
    def includes_unlabelled(self) -> bool:
        """Selecting by a mask waits for a GPU, so there such positions get a weight of zero."""
        return not self.mask.is_cpu

    def select_values(self, values: Tensor) -> Tensor:
        """[B, T, *] -> [N, *], where the last S of T bars are the positions."""
        values = values[:, -self.mask.shape[1] :].flatten(0, 1)
        return values if self._indices is None else values.index_select(0, self._indices)

    def select_lags(self, x: Tensor, count: int) -> Tensor:
        """Each position's last `count` bars, newest first: [B, T, F] -> [F, count, N]."""
        bar_indices = torch.arange(x.shape[:2].numel(), device=x.device).view(x.shape[:2])
        indices = self.select_values(bar_indices) - torch.arange(count, device=x.device)[:, None]
        by_feature = x.flatten(0, 1).T.contiguous()
        return by_feature.index_select(1, indices.flatten()).unflatten(1, indices.shape)

    def compute_mean(self, losses: Tensor) -> Tensor:
        """Of `losses` [N], over the labelled positions."""
        if not self.includes_unlabelled:
            return losses.mean()
        return (losses * self.mask.flatten()).sum() / self.mask.sum().clamp(min=1)


class GenerativeModule(SupervisedModule):
    def select_labelled(self, batch: Batch) -> tuple[LabelledPositions, Tensor, Tensor]:
        """The positions that have an outcome, their states [N, H], and the outcomes [N]."""
        outcomes = batch.labels[..., 0]
        positions = LabelledPositions(outcomes.isfinite())
        states = positions.select_values(self.predictor(batch.x, batch.present)).float()
        return positions, states, positions.select_values(outcomes.nan_to_num())


class VAEModule(GenerativeModule):
    """Minimises the observed bars' negative ELBO, per value, plus the outcome's NLL."""

    def compute_loss(self, batch: Batch) -> Tensor:
        network = self.predictor.network
        assert isinstance(network, ODEVAE)
        positions, states, outcomes = self.select_labelled(batch)
        # Features come first from here on, since a last axis of about 8 is not vectorised.
        posterior = states.T.contiguous()
        noise = network.sample_noise(len(states), 1)[:, 0, 1:].T.contiguous()
        latent = network.sample_latent(posterior, noise, dim=0)
        decoded, extrapolated = network.decode_latent(latent.T)
        bars = positions.select_lags(batch.x, network.reconstructed)
        squares = functional.mse_loss(decoded.permute(2, 0, 1).float(), bars, reduction="none")
        reconstruction = squares.flatten(0, 1).sum(dim=0) / (2 * network.observation_noise**2)
        mean, log_deviation = posterior.chunk(2)
        divergence = ((mean**2 + (2 * log_deviation).exp() - 1) / 2 - log_deviation).sum(dim=0)
        # Makes the reconstruction loss a mean squared error, so that the outcome always counts.
        weight = network.observation_noise**2 / (len(bars) * network.reconstructed)
        nll = network.to_outcome.compute_nll(extrapolated, outcomes)
        self.step_means.update(
            reconstruction_loss=positions.compute_mean(reconstruction.detach()),
            kl_divergence=positions.compute_mean(divergence.detach()),
            outcome_nll=positions.compute_mean(nll.detach()),
        )
        losses = weight * (reconstruction + divergence) + nll
        return self.add_penalty(positions.compute_mean(losses))


class GANModule(GenerativeModule):
    """One backward pass gives the gradients of both optimizers, as DDP requires."""

    def __init__(
        self,
        predictor: Sampler | Settings,
        options: TrainingOptions | Settings,
        optimizer: Settings | None = None,
        scheduler: Settings | None = None,
        *,
        gradient_clip_val: float | None = None,
    ) -> None:
        super().__init__(predictor, options, optimizer, scheduler)
        self.hparams.update(gradient_clip_val=gradient_clip_val)
        self.automatic_optimization = False
        self.gradient_clip_val = gradient_clip_val

    @property
    def gan(self) -> GAN:
        assert isinstance(self.predictor.network, GAN)
        return self.predictor.network

    def compute_losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The generator's and the discriminator's. Each has gradients only for its own weights."""
        gan, discriminator = self.gan, self.gan.discriminator
        positions, states, outcomes = self.select_labelled(batch)
        assert batch.next_bars is not None
        real = torch.cat([positions.select_values(batch.next_bars), outcomes[:, None]], dim=1)
        fakes = gan.generate_candidates(states, gan.sample_noise(len(states), TRAINING_DRAWS))
        contexts = list(map(positions.select_values, discriminator.compute_contexts(batch.x)))
        candidates = torch.stack([real, fakes[:, 0].detach()])
        real_logits, fake_logits = discriminator(contexts, candidates)
        discriminator_loss = functional.softplus(-real_logits) + functional.softplus(fake_logits)
        frozen = {name: weights.detach() for name, weights in discriminator.named_parameters()}
        arguments = ([context.detach() for context in contexts], fakes[:, 0])
        adversarial_loss = functional.softplus(-functional_call(discriminator, frozen, arguments))
        generator_loss = adversarial_loss + gan.crps_weight * compute_crps(fakes[..., -1], outcomes)
        self.step_means.update(adversarial_loss=positions.compute_mean(adversarial_loss.detach()))
        return positions.compute_mean(generator_loss), positions.compute_mean(discriminator_loss)

    def compute_loss(self, batch: Batch) -> Tensor:
        generator_loss, discriminator_loss = self.compute_losses(batch)
        self.step_means.update(generator_loss=generator_loss, discriminator_loss=discriminator_loss)
        return self.add_penalty(generator_loss + discriminator_loss)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.compute_loss(batch)
        self.zero_grad()
        self.manual_backward(loss)
        for optimizer in self.optimizers():  # type: ignore[union-attr]
            optimizer.step()
        for config in self.trainer.lr_scheduler_configs:
            if config.interval == "step" or self.trainer.is_last_batch:
                self.lr_scheduler_step(config.scheduler, None)
        return loss.detach()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Mixed precision's gradients are unscaled only from here on.
        algorithm = self.trainer.gradient_clip_algorithm
        is_generator = optimizer is self.trainer.optimizers[0]
        name = "gradient_norm" if is_generator else "discriminator_gradient_norm"
        self.configure_gradient_clipping(optimizer, self.gradient_clip_val, algorithm, name)

    def configure_optimizers(self) -> Any:
        discriminator = list(self.gan.discriminator.parameters())
        generator = [p for p in self.parameters() if not any(p is q for q in discriminator)]
        return [self.build_optimization(x, betas=GAN_BETAS) for x in (generator, discriminator)]

    def count_steps(self) -> int:
        max_steps = self.trainer.max_steps
        limit = -(-max_steps // GAN_OPTIMIZER_COUNT) if max_steps > 0 else super().count_steps()
        return min(limit, super().count_steps())
