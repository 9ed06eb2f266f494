"""Fat tails and volatility clustering (Cont, 2001), measured on paths of K log returns [..., K]."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats

MAX_LAG = 10
TAIL_THRESHOLDS = np.arange(0, 21) / 4  # in standard deviations


def compute_statistics(returns: Floats) -> pd.DataFrame:
    """For `returns` [O, P, K], a row for each path index P: its means over the O origins."""
    statistics = {
        "volatility": returns.std(axis=-1),
        "kurtosis": (_standardise_paths(returns) ** 4).mean(axis=-1) - 3,
        "clustering": compute_size_autocorrelations(returns).mean(axis=-1),
    }
    return pd.DataFrame({name: values.mean(axis=0) for name, values in statistics.items()})


def compute_size_autocorrelations(returns: Floats) -> Floats:
    """The autocorrelations [..., MAX_LAG] of each path's absolute returns, from lag 1."""
    sizes = _standardise_paths(np.abs(returns))
    products = [(sizes[..., lag:] * sizes[..., :-lag]).sum(-1) for lag in range(1, MAX_LAG + 1)]
    return np.stack(products, axis=-1) / returns.shape[-1]


def compute_tail_fractions(returns: Floats) -> pd.Series:
    """By threshold, the fraction of returns at least that far from their own path's mean."""
    sizes = np.sort(np.abs(_standardise_paths(returns)), axis=None)
    return pd.Series(1 - np.searchsorted(sizes, TAIL_THRESHOLDS) / sizes.size, TAIL_THRESHOLDS)


def _standardise_paths(values: Floats) -> Floats:
    """Mean 0 and variance 1 along the last axis; 0 for a constant path."""
    deviation = values.std(axis=-1, keepdims=True)
    return (values - values.mean(axis=-1, keepdims=True)) / np.where(deviation > 0, deviation, 1)
