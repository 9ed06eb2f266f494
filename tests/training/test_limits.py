"""Limits on a network's reach and size."""

import pytest
import torch
from support import TINY, train_quickly
from torch import nn

from tickercast.config.composing import compose_config
from tickercast.config.settings import apply_overrides
from tickercast.errors import TickercastError
from tickercast.networks.base import NETWORKS, Network
from tickercast.pipeline.contract import CHECKS, Contract
from tickercast.targets.base import TARGETS
from tickercast.training.network_size import check_network_size


class CausalTCN(Network):
    """Six residual levels of kernel 3, with a receptive field of 127 bars."""

    shares_work = True

    def __init__(self, shape):
        super().__init__(shape, width=16)
        self.embed = nn.Conv1d(shape.n_features, 16, 1)
        self.levels = nn.ModuleList(nn.Conv1d(16, 16, 3, dilation=2**level) for level in range(6))
        self.reach = 1 + sum(2 * level.dilation[0] for level in self.levels)

    def forward(self, x):
        x = self.embed(x.mT)
        for level in self.levels:
            x = x[..., 2 * level.dilation[0] :] + 0.1 * level(x).relu()
        return x.mT


@pytest.fixture
def make_contract(monkeypatch, tmp_path):
    monkeypatch.setitem(NETWORKS._entries, "tcn", CausalTCN)

    def make(*overrides):
        settings = compose_config("check", ["trainer.accelerator=cpu", *overrides]).settings
        return Contract(apply_overrides(settings, {"model": {"name": "tcn"}}), tmp_path)

    return make


def test_a_reach_beyond_the_window_is_refused(make_contract):
    with pytest.raises(TickercastError, match=r"reach=127, which exceeds data\.window=60"):
        make_contract("data.window=60").gives_a_forecast_for_each_row()


def test_check_passes_a_network_with_a_long_reach(make_contract):
    contract = make_contract()
    for check in CHECKS:
        check(contract)
    for target in TARGETS.names():
        contract.serves_the_target(target)


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"model={name} model.hidden_size=1000000000" for name in NETWORKS.names()),
        "model=gru model.hidden_size=1000000",
        "model=gru model.hidden_size=2000000000000000000",
        "model=lstm model.num_layers=1000000",
        "model=gan model.generator_sizes=[1000000,1000000]",
    ],
)
def test_an_oversized_network_is_refused_by_its_keys(overrides, tmp_path):
    with pytest.raises(TickercastError, match="too large") as refusal:
        train_quickly(tmp_path, *TINY, *overrides.split())
    assert overrides.split()[1].replace(",", ", ") in str(refusal.value)


def test_the_size_check_counts_activations():
    check_network_size(lambda: nn.Linear(1, 10**6), {}, target_count=1)
    with pytest.raises(TickercastError, match="too large"):
        check_network_size(lambda: nn.Linear(1, 10**6), {}, target_count=10**7)


def test_the_size_check_accepts_a_constructor_that_reads_values():
    check_network_size(lambda: nn.Linear(int(torch.ones(3).sum()), 1), {}, target_count=1)
