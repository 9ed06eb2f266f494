"""Generated bars, from which the tests write files in many layouts."""

import numpy as np
import pandas as pd

PRICES = ["open", "high", "low", "close"]


def generate_bars(row_count=40, seed=0, level=100.0, start="2022-01-03", freq="B"):
    """A random walk in whole cents, with a daily volatility of about 1%."""
    random = np.random.default_rng(seed)
    close = level * np.exp(random.normal(0, 0.01, row_count).cumsum())
    open_ = np.append(level, close[:-1]) * np.exp(random.normal(0, 0.003, row_count))
    high = np.maximum(open_, close) * random.uniform(1, 1.005, row_count)
    low = np.minimum(open_, close) * random.uniform(0.995, 1, row_count)
    bars = pd.DataFrame(np.stack([open_, high, low, close], axis=1).round(2), columns=PRICES)
    bars.insert(0, "date", pd.date_range(start, periods=row_count, freq=freq))
    return bars.assign(volume=random.integers(8_000, 16_000, row_count) * 100.0)


def scale_prices(bars, factor):
    return bars.assign(**{name: bars[name] * factor for name in PRICES})


def format_csv(bars, **options):
    return bars.to_csv(index=False, **options)
