"""A variational autoencoder whose latent state follows an ODE (Chen et al., 2018).

The latent state is that of the last observed bar. Run backwards, the ODE reconstructs the observed
bars; run forwards, it extrapolates to the outcome. So the encoder reads forwards, and one pass over
a sequence encodes every bar of it.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from tickercast.networks.base import NETWORKS, InputShape
from tickercast.networks.generative import Draws, GenerativeNetwork, OutcomeLayer
from tickercast.networks.layers import QuickELU, TransposedLinear, build_dense_layers
from tickercast.networks.ode import FixedStep, Solver
from tickercast.networks.quick_gru import QuickGRU

BAR_TIME = 0.2  # in the ODE's units


class Dynamics(nn.Module):
    def __init__(self, latent_size: int, width: int) -> None:
        super().__init__()
        self.layers = build_dense_layers([latent_size, width, width], QuickELU, TransposedLinear)
        self.layers.append(TransposedLinear(width, latent_size))

    def forward(self, time: Tensor, latent: Tensor) -> Tensor:
        return self.layers(latent)


@NETWORKS.register("ode_vae")
class ODEVAE(GenerativeNetwork):
    def __init__(
        self,
        shape: InputShape,
        hidden_size: PositiveInt = 32,
        latent_size: PositiveInt = 8,
        dynamics_size: PositiveInt = 16,
        reconstructed: PositiveInt = 4,
        observation_noise: PositiveFloat = 1.0,
        solver: FixedStep = "euler",
        step_size: PositiveFloat = BAR_TIME,
        adjoint: bool = False,
        draws: Draws = 32,
    ) -> None:
        super().__init__(shape, 2 * latent_size, 1 + latent_size, draws)
        self.reconstructed = min(reconstructed, shape.window)
        self.observation_noise = observation_noise
        self.solve = Solver(solver, step_size, adjoint)
        self.capturable = not self.solve.reads_device_values
        self.encoder = QuickGRU(shape.n_features, hidden_size)
        self.posterior = nn.Linear(hidden_size, 2 * latent_size)
        nn.init.constant_(self.posterior.bias[latent_size:], -2.0)  # or noise dominates at first
        self.dynamics = Dynamics(latent_size, dynamics_size)
        self.decoder = build_dense_layers([latent_size, dynamics_size], QuickELU, TransposedLinear)
        self.to_bar = TransposedLinear(dynamics_size, shape.n_features)
        self.to_outcome = OutcomeLayer(dynamics_size)

    def forward(self, x: Tensor) -> Tensor:
        """The posterior's mean and log deviation, side by side."""
        return self.posterior(self.encoder(x)[0])

    def last_states(self, x: Tensor, count: int) -> Tensor:
        by_time = self.encoder(x)[0].transpose(0, 1)  # as QuickGRU stores them
        return self.posterior(by_time[-count:]).transpose(0, 1)

    def generate_outcomes(self, states: Tensor, noise: Tensor) -> Tensor:
        latent = self.sample_latent(states.unsqueeze(1), noise[..., 1:])
        return self.to_outcome.draw_outcome(self.extrapolate_latent(latent), noise)

    def sample_latent(self, states: Tensor, noise: Tensor, dim: int = -1) -> Tensor:
        mean, log_deviation = states.chunk(2, dim)
        return mean + log_deviation.exp() * noise

    def extrapolate_latent(self, latent: Tensor) -> Tensor:
        """The decoded state one step after the last observed bar."""
        times = torch.tensor([0, BAR_TIME])
        return self.decoder(self.solve(self.dynamics, latent, times)[-1])

    def reconstruct_bars(self, latent: Tensor) -> Tensor:
        """The observed bars [reconstructed, ..., F], newest first."""
        times = -BAR_TIME * torch.arange(self.reconstructed)
        path = self.solve(self.dynamics, latent, times)
        return self.to_bar(self.decoder(path.flatten(0, -2))).unflatten(0, path.shape[:-1])

    def decode_latent(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """`reconstruct_bars` and `extrapolate_latent` of `latent` [N, L].

        With one Euler step per bar, both directions start from the same slope, and a column-major
        `latent` stays so throughout.
        """
        if self.solve != Solver("euler", BAR_TIME, adjoint=False):
            return self.reconstruct_bars(latent), self.extrapolate_latent(latent)
        path, slope = [latent], self.dynamics.layers(latent)
        extrapolated = self.decoder(latent.add(slope, alpha=BAR_TIME))
        for lag in range(1, self.reconstructed):
            slope = self.dynamics.layers(path[-1]) if lag > 1 else slope
            path.append(path[-1].sub(slope, alpha=BAR_TIME))
        bars = self.to_bar(self.decoder(torch.cat([state.T for state in path], dim=1).T))
        return bars.unflatten(0, (len(path), -1)), extrapolated
