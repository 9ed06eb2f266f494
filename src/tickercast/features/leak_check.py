"""Check that features use no future data, by altering it and recomputing them."""

import numpy as np

from tickercast.arrays import Floats, Ints
from tickercast.errors import TickercastError
from tickercast.features.base import Feature
from tickercast.features.feature_set import FeatureSet, compute_columns
from tickercast.market.panel import PRICES, Panel
from tickercast.readers.notes import format_date

SAMPLE_TICKERS = 8
SAMPLE_BARS = 3000  # of each ticker, beyond a feature's history
CUTOFFS = 7
TOLERANCE = 1e-5  # of a value, or of its column's median size


def check_features(feature_set: FeatureSet, panel: Panel) -> None:
    """Raise if a value changes when later bars are removed, or when prices are adjusted anew."""
    for name, feature in feature_set.features.items():
        _check_feature(name, feature, panel)


def check_external_features(feature_set: FeatureSet, panel: Panel) -> None:
    """Apply `check_features` to plugin features only."""
    for name, feature in feature_set.features.items():
        if feature.is_external:
            _check_feature(name, feature, panel)


def _check_feature(name: str, feature: Feature, panel: Panel) -> None:
    sample = _sample_panel(panel, SAMPLE_BARS + feature.history)
    expected = compute_columns({name: feature}, sample)

    def check_unchanged(altered: Panel, rows: Ints, alteration: str, remedy: str) -> None:
        recomputed = compute_columns({name: feature}, altered)
        for column, values in expected.items():
            actual = recomputed.get(column, np.full(len(rows), np.nan))
            changed = _find_mismatches(values[rows], actual)
            if len(changed):
                first = changed[0]
                raise TickercastError(
                    f"The feature {name!r} looks into the future: its column {column!r} for "
                    f"{altered['ticker'][first]} on {format_date(altered.dates[first])} "
                    f"changes from {values[rows[first]]:.6g} to {actual[first]:.6g} when "
                    f"{alteration}. {remedy}"
                )

    for cutoff in _select_cutoffs(sample):
        rows = np.flatnonzero(sample.dates <= cutoff)
        check_unchanged(
            sample.take(rows),
            rows,
            f"the bars after {format_date(cutoff)} are removed",
            "Compute it from earlier bars only, as panel.lag and panel.rolling do.",
        )
    # Powers of two change no rounding, and a different one for each ticker upsets their order.
    factors = 2.0 ** (1 + sample.ticker_ids)
    check_unchanged(
        sample.assign(**{price: sample[price] * factors for price in PRICES}),
        np.arange(len(sample)),
        "a later split rescales the adjusted prices",
        'Use ratios of prices, or panel["quoted_close"] for the price as it was traded.',
    )


def _sample_panel(panel: Panel, bars: int) -> Panel:
    """Return the last `bars` bars of a few tickers that have been members."""
    members = np.flatnonzero(np.bincount(panel.ticker_ids, panel["member"]))
    ticker_ids = np.random.default_rng(0).permutation(members)[:SAMPLE_TICKERS]
    recent = panel.last_rows[panel.ticker_ids] - np.arange(len(panel)) < bars
    return panel.take(np.isin(panel.ticker_ids, ticker_ids) & recent)


def _select_cutoffs(sample: Panel) -> list[np.datetime64]:
    """Return cutoff dates from a tenth of the calendar to its last date but one."""
    dates = sample.calendar[:-1]
    indices = np.linspace(len(dates) // 10, len(dates) - 1, min(CUTOFFS, len(dates)), dtype=int)
    return list(dates[indices])


def _find_mismatches(expected: Floats, actual: Floats) -> Ints:
    magnitudes = np.abs(expected[np.isfinite(expected)])
    scale = np.median(magnitudes) if len(magnitudes) else 0
    is_close = np.isclose(actual, expected, TOLERANCE, TOLERANCE * scale, equal_nan=True)
    return np.flatnonzero(~is_close)
