"""Noisy copies of training sequences."""

from typing import NamedTuple

import numpy as np

from tickercast.arrays import Floats, Ints
from tickercast.datamodules.examples import Examples
from tickercast.market.measures import compute_trailing_volatility
from tickercast.market.panel import PRICES


class NoisyCopies(NamedTuple):
    values: Floats  # [n, F] inputs computed from the noisy bars
    originals: Ints  # [n] the row that each copies
    segment_ids: Ints  # [n], from 0


def make_noisy_copies(
    examples: Examples, fraction: float, noise: float, rng: np.random.Generator
) -> NoisyCopies:
    """Copy `fraction` of the training segments, each bar moved by `noise` trailing volatilities."""
    panel = examples.inputs.panel
    segment_ids = panel.segment_ids
    last_rows = np.full(len(panel.starts), -1)
    last_rows[segment_ids[examples.train_rows]] = examples.train_rows
    candidates = np.flatnonzero(last_rows >= 0)
    selected = rng.choice(candidates, int(np.ceil(fraction * len(candidates))), replace=False)
    originals = np.flatnonzero(
        np.isin(segment_ids, selected) & (np.arange(len(panel)) <= last_rows[segment_ids])
    )
    deviation = noise * np.nan_to_num(compute_trailing_volatility(panel)[originals])
    factor = np.ones(len(panel))
    factor[originals] = np.exp(deviation * rng.standard_normal(len(originals)))
    # Each copy replaces its original in a full panel. Among the copies alone, ranks and market
    # means would be those of a smaller universe than the network is tested on.
    noisy_panel = panel.assign(**{price: panel[price] * factor for price in PRICES})
    copy_segment_ids = np.unique(segment_ids[originals], return_inverse=True)[1]
    return NoisyCopies(examples.featurise(noisy_panel)[originals], originals, copy_segment_ids)
