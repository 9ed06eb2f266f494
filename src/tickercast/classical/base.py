"""The registry of non-neural models, and their common functions.

Each is built as `Model(target, **yaml_keys)`. Looking up a network's name imports every module of
this package, so they import their libraries lazily.
"""

import numpy as np
lazy from joblib import cpu_count

from tickercast.arrays import Floats, Ints
from tickercast.config.registry import Registry
from tickercast.datamodules.examples import Examples
from tickercast.errors import TickercastError
from tickercast.model import OUTLIER_THRESHOLD, Model
from tickercast.threads import get_thread_limit

CLASSICAL: Registry[type[Model]] = Registry("classical model", "tickercast.classical")


def clip_labels(examples: Examples, rows: Ints) -> Floats:
    """Return class indices, or standardised labels clipped at the outlier threshold."""
    labels = examples.labels[rows, 0]
    return (
        labels
        if examples.targets[0].n_classes
        else np.clip(labels, -OUTLIER_THRESHOLD, OUTLIER_THRESHOLD)
    )


def compute_mean_loss(forecasts: Floats, labels: Floats) -> float:
    """Squared error of values [n], or log loss of probabilities [n, K]."""
    if forecasts.ndim == 1:
        return float(np.mean((forecasts - labels) ** 2, dtype=np.float64))
    return float(-np.log(forecasts[np.arange(len(labels)), labels.astype(int)]).mean())


def subsample_rows(rows: Ints, max_row_count: int | None, seed: int) -> Ints:
    if max_row_count is None or len(rows) <= max_row_count:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, max_row_count, replace=False))


def check_no_undersampling(examples: Examples, model_name: str) -> None:
    """Raise TickercastError if the training rows of `examples` were undersampled by class."""
    row_count = len(examples.train_rows) + len(examples.val_rows)
    if examples.targets[0].n_classes and np.isfinite(examples.labels[:, 0]).sum() > row_count:
        raise TickercastError(
            f"{model_name} does not support target.balance=true. Set target.balance=false."
        )


def get_cpu_limit() -> int:
    """`get_thread_limit`, within a container's CPU quota."""
    return min(cpu_count(), get_thread_limit())
