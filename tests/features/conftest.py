from functools import cache

import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from tickercast.features.base import FEATURES
from tickercast.features.feature_set import FeatureSet
from tickercast.market.panel import Panel
from tickercast.market.synthetic import generate_synthetic_panel


@pytest.fixture(scope="session")
def named_set():
    """The `features` section for a set's name and overrides."""

    @cache
    def compose_section(name, *overrides):
        with initialize_config_module("tickercast.conf", version_base=None):
            config = compose(overrides=[f"+features={name}", *overrides])
        return OmegaConf.to_container(config)["features"]

    return compose_section


@pytest.fixture(scope="session")
def compute():
    """The columns of some features, as a frame."""

    def compute_frame(build_panel, **columns):
        values, names = FeatureSet(columns).compute_matrix(build_panel)
        return pd.DataFrame(values, columns=names)

    return compute_frame


@pytest.fixture(scope="session")
def one_ticker():
    def build_panel(close, **columns):
        dates = pd.bdate_range("2020-01-06", periods=len(close))
        bars = {"ticker": "A", "date": dates, "close": np.array(close, float)}
        return Panel.from_bars(pd.DataFrame(bars | columns))

    return build_panel


@pytest.fixture(scope="session")
def stocks():
    """Four tickers priced in steps of 25 cents, so that ties are common."""
    build_panel = generate_synthetic_panel(n_tickers=4, n_bars=420, market=0.3, clustering=0.3)
    prices = {
        name: np.round(4 * build_panel[name]) / 4 for name in ("open", "high", "low", "close")
    }
    return build_panel.assign(**prices, quoted_close=prices["close"])


@pytest.fixture
def register(monkeypatch):
    """Registers a user's feature for one test."""
    return lambda name, feature: monkeypatch.setitem(FEATURES._entries, name, feature)
