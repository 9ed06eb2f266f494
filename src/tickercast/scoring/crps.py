"""The continuous ranked probability score (Gneiting and Raftery, 2007); lower is better."""

import numpy as np

from tickercast.arrays import Floats, Ints


def compute_numeric_crps(errors: Floats, spreads: Floats, error_quantiles: Floats) -> Floats:
    """The CRPS [n] of `errors`, which are outcomes less forecasts, in their units.

    A row's forecast error has equal probability at each of `spreads[i] * error_quantiles`.
    The score is E|X - y| - E|X - X'| / 2, from cumulative sums and not an [n, quantiles] array.
    """
    atoms, scaled = np.sort(error_quantiles), errors / spreads
    count, sums = len(atoms), np.append(0, np.cumsum(atoms))
    below = np.searchsorted(atoms, scaled)
    distance = (scaled * (2 * below - count) + sums[-1] - 2 * sums[below]) / count
    return spreads * (distance - np.abs(atoms[:, None] - atoms).mean() / 2)


def compute_class_crps(probabilities: Floats, classes: Ints) -> Floats:
    """The ranked probability score [n] of `probabilities` [n, K]: the CRPS over class indices."""
    steps = np.arange(probabilities.shape[1]) >= classes[:, None]
    return ((probabilities.cumsum(axis=1) - steps) ** 2).sum(axis=1)
