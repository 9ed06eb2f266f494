"""The ODE-VAE and the GAN: their distributions, and their two kinds of training."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import TINY, train_quickly
from torch.nn import functional

from tickercast.datamodules.modules import Batch
from tickercast.modules.generative import GANModule
from tickercast.modules.options import TrainingOptions
from tickercast.modules.sampler import Sampler, compute_crps, estimate_class_probabilities
from tickercast.networks.base import InputShape
from tickercast.networks.gan import GAN, Discriminator
from tickercast.networks.generative import NAIVE_LOG_SCALE, OutcomeLayer
from tickercast.targets.price_change import Return

CLUSTERED = (*TINY, "data.n_tickers=8", "data.n_bars=1000", "data.clustering=0.7", "backtest=none")


@pytest.mark.parametrize("model", ["ode_vae", "gan"])
def test_spread_follows_volatility(model, tmp_path):
    table = train_quickly(tmp_path, *CLUSTERED, f"model={model}", "trainer.max_epochs=8").forecasts
    table = table.query("split == 'test'")
    # In trailing volatilities, where a model that had learnt nothing would have one width.
    width = (table["upper"] - table["lower"]) / table["scale"]
    thirds = pd.qcut(width, 3, labels=False)
    widths = width.groupby(thirds).mean()
    moves = (table["actual"].abs() / table["scale"]).groupby(thirds).mean()
    covered = table["actual"].between(table["lower"], table["upper"]).groupby(thirds).mean()
    assert widths[2] > 1.5 * widths[0]
    assert moves[2] > 1.5 * moves[0]
    assert covered.between(0.83, 0.96).all()


@pytest.mark.parametrize("model", ["ode_vae", "gan"])
def test_class_probabilities_are_calibrated_and_sharp(model, tmp_path):
    overrides = (f"model={model}", "target=bands", "data.signal=0.3", "trainer.max_epochs=6")
    table = train_quickly(tmp_path, *CLUSTERED, *overrides).forecasts.query("split == 'test'")
    for band in (0, 3):
        likely = table[f"p_{band}"] > table[f"p_{band}"].median()
        predicted = table[f"p_{band}"].groupby(likely).mean()
        observed = (table["actual"] == band).groupby(likely).mean()
        np.testing.assert_allclose(predicted, observed, atol=0.07)
        assert observed[True] > observed[False] + 0.2


def test_crps_by_hand():
    # The mean miss is (2 + 1 + 1) / 3, and the mean gap between two draws (1 + 3 + 2) / 3.
    score = compute_crps(torch.tensor([[3.0, 0.0, 1.0]]), torch.tensor([2.0]))
    assert score.item() == pytest.approx(4 / 3 - 2 / 2)


@given(cuts=st.lists(st.floats(-9, 9), min_size=1, max_size=4))
def test_class_probabilities_of_normal_draws_are_the_normal_ones(cuts):
    cuts = np.sort(cuts)
    draws = torch.from_numpy(stats.norm.ppf((np.arange(32) + 0.5) / 32))
    probabilities = estimate_class_probabilities(draws[None], torch.from_numpy(cuts)[None])[
        0
    ].numpy()
    np.testing.assert_allclose(probabilities, np.diff(stats.norm.cdf([-99, *cuts, 99])), atol=0.03)
    assert (probabilities[[0, -1]] > 1e-5).all()


def test_outcome_layer_is_a_logistic_distribution():
    layer, hidden, values = OutcomeLayer(1), torch.zeros(3, 1), torch.tensor([-2.0, 0.0, 1.0])
    layer.bias.data = torch.tensor([0.5, 0.2])
    logistic = stats.logistic(0.5, np.exp(0.2 + NAIVE_LOG_SCALE))
    with torch.no_grad():
        nll, drawn = (
            layer.compute_nll(hidden, values),
            layer.draw_outcome(hidden, values[:, None]),
        )
    np.testing.assert_allclose(nll, -logistic.logpdf(values), rtol=1e-5)
    np.testing.assert_allclose(drawn, logistic.ppf(stats.norm.cdf(values)), rtol=1e-5)


def test_discriminator_is_the_strided_network_on_61_bars():
    torch.manual_seed(0)
    discriminator = Discriminator(3, (4, 5, 6, 7))
    x, candidates = torch.randn(2, 80, 3), torch.randn(2, 4)
    maps = torch.cat([functional.pad(x[:, 10:70], (0, 1)), candidates[:, None]], dim=1).mT
    for earlier, newest in zip(discriminator.earlier, discriminator.newest, strict=True):
        kernel = torch.cat([earlier.weight, newest.weight], dim=1).unflatten(1, (5, -1)).mT
        maps = functional.leaky_relu(functional.conv1d(maps, kernel, earlier.bias, stride=2))
    shared = discriminator(
        [context[:, 69] for context in discriminator.compute_contexts(x)], candidates
    )
    torch.testing.assert_close(shared, discriminator.verdict(maps.squeeze(-1)).squeeze(-1))


def test_each_loss_has_gradients_for_exactly_its_own_weights():
    gan = GAN(InputShape(3, 5, 1))
    module = GANModule(Sampler(gan, Return()), TrainingOptions())
    present = torch.ones(2, 4, dtype=bool)
    batch = Batch(torch.randn(2, 8, 3), None, present, torch.randn(2, 4, 1), torch.randn(2, 4, 3))
    for index, optimization in enumerate(module.configure_optimizers()):
        module.zero_grad()
        module.compute_losses(batch)[index].backward()
        reached = {weights for weights in module.parameters() if weights.grad is not None}
        assert reached == set(optimization["optimizer"].param_groups[0]["params"])


def test_gan_obeys_clipping_and_max_steps(tmp_path, monkeypatch):
    norms, clip = [], GANModule.on_before_optimizer_step

    def record_call(module, optimizer):
        clip(module, optimizer)
        gradients = [weights.grad for weights in optimizer.param_groups[0]["params"]]
        norms.append(torch.nn.utils.get_total_norm(gradients).item())

    monkeypatch.setattr(GANModule, "on_before_optimizer_step", record_call)
    limits = ("trainer.limit_train_batches=2", "trainer.max_steps=4", "trainer.max_epochs=9")
    train_quickly(tmp_path, *TINY, "model=gan", "trainer.gradient_clip_val=0.001", *limits)
    np.testing.assert_allclose(norms, [0.001] * 8, rtol=0.01)


def test_gan_is_shown_the_true_next_bar(tmp_path, monkeypatch):
    batches, losses = [], GANModule.compute_losses

    def record_call(module, batch):
        batches.append(batch)
        return losses(module, batch)

    monkeypatch.setattr(GANModule, "compute_losses", record_call)
    train_quickly(tmp_path, *TINY, "model=gan", "trainer.fast_dev_run=true")
    x, _, present, _, next_bars, _ = batches[0]
    followed = present[:, 1:]
    assert followed.any()
    torch.testing.assert_close(next_bars[:, :-1][followed], x[:, -followed.shape[1] :][followed])
