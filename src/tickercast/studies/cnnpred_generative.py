"""The CNNpred study's ODE-VAE and GAN, which generate price levels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
lazy from sklearn.decomposition import PCA

from tickercast.errors import TickercastError
from tickercast.folds.run_config import RunConfig
from tickercast.market.panel import Panel
from tickercast.networks.base import InputShape
from tickercast.networks.gan import GAN
from tickercast.networks.ode_vae import ODEVAE
from tickercast.studies.base import (
    Method,
    Outcome,
    build_close_outcome,
    gather_windows,
    repeat_per_ticker,
)
from tickercast.studies.cnnpred_data import (
    CLIPPING_FLAW,
    build_direction_outcome,
    clip_outliers,
    restore_features,
    split_target_rows,
)
from tickercast.studies.fitting import Batch, PublishedModule, build_network

OBSERVATION_NOISE = 0.02  # in units of the highest training close
GAN_COMPONENT_COUNT = 5


class VAEModule(PublishedModule):
    """Reads a window backwards, so that the latent state is that of its first day."""

    network: ODEVAE

    def forward(self, x: Tensor) -> Tensor:
        """[B]: the last day of the windows [B, T, 1], decoded from the latent mean."""
        mean = self.network(x.flip(1))[:, -1].chunk(2, dim=-1)[0]
        return self.network.reconstruct_bars(mean)[-1, :, 0]

    def compute_loss(self, batch: Batch) -> Tensor:
        posterior = self.network(batch[0].flip(1))[:, -1]
        mean, log_deviation = posterior.chunk(2, dim=-1)
        latent = self.network.sample_latent(posterior, torch.randn_like(mean))
        errors = self.network.reconstruct_bars(latent).transpose(0, 1) - batch[0]
        divergence = (mean**2 + (2 * log_deviation).exp() - 1) / 2 - log_deviation
        return (errors.square().sum((1, 2)) / (2 * OBSERVATION_NOISE**2) + divergence.sum(1)).mean()


@repeat_per_ticker
def run_ode_vae(config: RunConfig, panel: Panel) -> Outcome:
    window = config.data.window
    train_rows, test_rows = split_target_rows(panel, window)
    unit = panel["close"][: test_rows[0]].max()
    values = panel["close"][:, None] / unit
    network = build_network(config, InputShape(1, window, n_markets=1), reconstructed=window)
    module = VAEModule(config, network, nn.Identity())
    details = module.fit_rows(gather_windows(values, train_rows, window), values[train_rows])
    forecast = unit * module.forecast_rows(gather_windows(values, test_rows, window))
    return build_close_outcome(panel, test_rows, forecast, details)


class GANModule(PublishedModule):
    """A generator without noise, and with a final ReLU. Its outcome column is not used."""

    network: GAN

    def __init__(self, config: RunConfig, network: GAN) -> None:
        super().__init__(config, network, nn.ReLU())
        self.automatic_optimization = False

    def forward(self, x: Tensor) -> Tensor:
        """The next bar [B, F]."""
        states, noise = self.network.last_states(x, 1)[:, 0], torch.zeros_like(self.network.noise)
        return self.head(self.network.generate_candidates(states, noise[:, :1])[:, 0, :-1])

    def training_step(self, batch: Batch) -> None:
        windows, real = batch
        generated = self(windows)
        generator_optimizer, discriminator_optimizer = self.optimizers()  # type: ignore[misc]
        real_odds, generated_odds = self._discriminate(windows, real, generated.detach())
        loss = (functional.softplus(-real_odds) + functional.softplus(generated_odds)).mean()
        self._take_step(discriminator_optimizer, loss)
        with self.toggled_optimizer(generator_optimizer):
            loss = functional.softplus(-self._discriminate(windows, generated)[0]).mean()
            self._take_step(generator_optimizer, loss)
        self.epoch_losses.append(loss.detach())

    def configure_optimizers(self) -> Any:
        generator = (p for k, p in self.named_parameters() if "discriminator" not in k)
        groups = generator, self.network.discriminator.parameters()
        return [self.options.build_optimizer(parameters) for parameters in groups]

    def _discriminate(self, windows: Tensor, *candidates: Tensor) -> list[Tensor]:
        """For each of `candidates` [B, F], the log odds [B] that it is the real next bar."""
        discriminator = self.network.discriminator
        contexts = [context[:, -1] for context in discriminator.compute_contexts(windows)]
        return [discriminator(contexts, functional.pad(bar, (0, 1))) for bar in candidates]

    def _take_step(self, optimizer: Any, loss: Tensor) -> None:
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()


@repeat_per_ticker
def run_gan(config: RunConfig, panel: Panel) -> Outcome:
    window = config.data.window
    train_rows, test_rows = split_target_rows(panel, window)
    close, others = np.hsplit(clip_outliers(restore_features(panel)), [1])
    if others.shape[1] < GAN_COMPONENT_COUNT:
        raise TickercastError(
            f"The published GAN takes {GAN_COMPONENT_COUNT} principal components, and the data has "
            f"{others.shape[1]} columns beside its prices. Give the CNNpred files."
        )
    pca = PCA(GAN_COMPONENT_COUNT, svd_solver="full").fit(others[: test_rows[0]])
    values = np.hstack([close, pca.transform(others)])
    network = build_network(config, InputShape(values.shape[1], window, n_markets=1))
    module = GANModule(config, network)
    details = module.fit_rows(gather_windows(values, train_rows - 1, window), values[train_rows])
    generated = module.forecast_rows(gather_windows(values, test_rows - 1, window))
    forecast = generated[:, 0] > values[test_rows - 1, 0]
    return build_direction_outcome(panel, test_rows, forecast, details)


_KEYS = ("model.hidden_size", "model.lr", "model.batch_size", "model.l2", "data.window")
METHODS = {
    "ode_vae": Method(
        run_ode_vae,
        (
            "The encoder reads the day that it is tested on.",
            "The network generates the price level, and test prices lie above those of training.",
        ),
        (*_KEYS, "model.latent_size", "model.dynamics_size", "model.step_size"),
    ),
    "gan": Method(
        run_gan,
        (
            CLIPPING_FLAW,
            "Inputs are not scaled, and a final ReLU forbids negative principal components.",
        ),
        (*_KEYS, "model.states", "model.generator_sizes", "model.discriminator_sizes"),
    ),
}
