import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import logistic
from support import TINY, assert_same_forecasts, train_quickly

from tickercast.errors import TickercastError
from tickercast.modules.mixture import MixtureHead
from tickercast.pipeline.predict import predict
from tickercast.targets.bands import Bands


def test_density_and_band_probabilities_match_scipy():
    weights, means, widths = np.array([0.25, 0.75]), np.array([-0.3, 0.15]), np.array([0.5, 2.0])
    outputs = torch.tensor(np.concatenate([np.log(weights), means / 0.3, np.log(widths)]))
    labels = torch.tensor([[band, 0.7, 0.02] for band in range(4)], dtype=torch.float64)
    head, outputs = MixtureHead(1, Bands(), 2), outputs.expand(4, -1)
    cdf = logistic.cdf(np.log([[0.99], [1], [1.01]]) / 0.02, means, widths) @ weights
    probabilities = np.diff(cdf, prepend=0, append=1)
    np.testing.assert_allclose(
        head.compute_validation_loss(outputs, labels), -np.log(probabilities)
    )
    density = logistic.pdf(0.7, means, widths) @ weights
    np.testing.assert_allclose(head.compute_loss(outputs, labels), -np.log(density))


@given(st.lists(st.floats(-30, 30), min_size=9, max_size=9), st.floats(1e-4, 1))
def test_every_band_is_possible_and_one_is_certain(outputs, volatility):
    labels = torch.tensor([[band, 0, volatility] for band in range(4)])
    probabilities = (
        -MixtureHead(1, Bands(), 3).compute_validation_loss(torch.tensor([outputs] * 4), labels)
    ).exp()
    assert probabilities.min() > 0
    assert probabilities.sum().item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("target", ["target=bands", "target=direction target.horizon=3"])
def test_a_saved_run_repeats_its_forecasts(target, tmp_path):
    results = train_quickly(tmp_path, *TINY, *target.split(), "model.mixture=3")
    end = results.forecasts["date"].max()
    assert_same_forecasts(predict(tmp_path, {"end": f"{end:%F}"}).forecasts, results.forecasts)


def test_it_finds_a_planted_signal(tmp_path):
    overrides = ("data=synthetic", "data.signal=0.1", "target=bands", "model.mixture=3")
    assert train_quickly(tmp_path, *overrides, "trainer.max_epochs=4").verdict == "beats"


@pytest.mark.parametrize("other", ["model.band_distance=1", "model=gan"])
def test_what_it_cannot_join_is_refused(other, tmp_path):
    with pytest.raises(TickercastError, match=r"model\.mixture"):
        train_quickly(tmp_path, *TINY, "target=bands", "model.mixture=3", other)
