"""Calibration that follows the outcomes as they become known.

A bound at some level is the model's own, plus a shift in units of the row's spread. The shift
starts from the validation errors (split conformal prediction). On each date it then moves by the
fraction of newly known outcomes that fell beyond it, less the promised one: the quantile tracking
of Angelopoulos, Candès and Tibshirani (2023). All tickers share a shift, since one ticker has too
few breaches to learn from.

In a crash nearly all tickers breach, for as many dates as a label is long, and plain tracking would
widen the bounds for years. So a shift stays within a limit around its own long-run mean.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Floats, Mask
from tickercast.targets.quantiles import get_tail_signs

type CalibrationMode = Literal["adaptive", "fixed"]

# The updates in which a bias of the 5% quantile of one bar shrinks by a factor of e. Rarer breaches
# and longer labels bring less news, and take longer.
MEMORY = 60
LIMIT = 0.15  # on a shift's distance from its mean, in distances from the median to the bound
MEAN_MEMORY = 500  # updates
MAX_HOLDOUT_UPDATES = 1000  # more dates are grouped, so that intraday bars cost no more than daily
MAX_ERROR = 25.0  # in error widths; limits the effect of a bad tick on the expected shortfall
PRIOR_BREACH_COUNT = 5  # of one error width each: the mean excess in a logistic tail
LOGISTIC_QUARTILE_RANGE = 2 * np.log(3)  # in widths


class Outcomes(NamedTuple):
    known_dates: Dates  # [n]: at whose close each label became known
    errors: Floats  # [n, K]: the label less each unshifted bound, in spreads


@dataclass(frozen=True)
class Calibration:
    """Row i of an array [T + 1, K] is in force from the close of `update_dates[i - 1]`."""

    levels: Floats  # [K], ascending
    width: float  # of the errors, as that of a logistic distribution
    horizon: int
    dates_per_update: int
    mean_shifts: Floats  # [K], after the last update
    update_dates: Dates  # [T]
    shifts: Floats
    excess_sums: Floats  # of the distances by which outcomes passed their bounds
    breach_counts: Floats

    @classmethod
    def start(
        cls, levels: Floats, is_own: Mask, holdout: Outcomes, horizon: int, mode: CalibrationMode
    ) -> Calibration:
        """The state before any update; with `mode` fixed, the only one.

        `is_own` marks the levels whose quantile the model itself forecasts.
        """
        errors = holdout.errors
        quartiles = np.quantile(errors[:, len(levels) // 2], [0.25, 0.75])
        width = float(np.ptp(quartiles) / LOGISTIC_QUARTILE_RANGE)
        shifts = compute_conformal_shifts(errors, levels)
        if mode == "adaptive":
            # The model has seen more years than these, so only a bias beyond the limit is removed.
            limits = is_own * _compute_limits(levels, width)
            shifts -= np.clip(shifts, -limits, limits)
        excesses = _compute_excesses(errors - shifts, levels, width)
        date_count = len(np.unique(holdout.known_dates))
        return cls(
            levels,
            width,
            horizon,
            -(-date_count // MAX_HOLDOUT_UPDATES) if mode == "adaptive" else 0,
            shifts,
            holdout.known_dates[:0],
            shifts[None],
            excesses.sum(axis=0, keepdims=True) + PRIOR_BREACH_COUNT * width,
            (excesses > 0).sum(axis=0, keepdims=True) + float(PRIOR_BREACH_COUNT),
        )

    @property
    def is_adaptive(self) -> bool:
        return self.dates_per_update > 0

    def extend(self, outcomes: Outcomes) -> Calibration:
        """With the updates for `outcomes`, which became known after the last update."""
        if not self.is_adaptive:
            return self
        order = np.argsort(outcomes.known_dates, kind="stable")
        # Column-major, since NumPy is slow where the innermost axis is as short as `levels`.
        known_dates, errors = outcomes.known_dates[order], outcomes.errors.T.take(order, axis=1).T
        dates = pd.unique(known_dates)[self.dates_per_update - 1 :: self.dates_per_update]
        stops = np.searchsorted(known_dates, dates, side="right")
        tail_masses = np.minimum(self.levels, 1 - self.levels)
        memories = MEMORY * self.horizon**0.5 * (0.05 / tail_masses) ** 0.25
        densities = self.levels * (1 - self.levels)  # of a logistic distribution, per width
        rates = self.width / (memories * densities)
        means, limits = self.mean_shifts, _compute_limits(self.levels, self.width)
        states = [(self.shifts[-1], self.excess_sums[-1], self.breach_counts[-1])]
        for start, stop in pairwise([0, *stops]):
            shifts, sums, counts = states[-1]
            distances = errors[start:stop] - shifts
            excesses = _compute_excesses(distances, self.levels, self.width)
            shifts = shifts + rates * (self.levels - (distances < 0).mean(axis=0))
            shifts = np.clip(shifts, means - limits, means + limits)
            means = means + (shifts - means) / MEAN_MEMORY
            states.append(
                (shifts, sums + excesses.sum(axis=0), counts + (excesses > 0).sum(axis=0))
            )
        new_shifts, new_sums, new_counts = np.stack(states, axis=1)[:, 1:]
        return replace(
            self,
            mean_shifts=means,
            update_dates=np.append(self.update_dates, dates),
            shifts=np.vstack([self.shifts, new_shifts]),
            excess_sums=np.vstack([self.excess_sums, new_sums]),
            breach_counts=np.vstack([self.breach_counts, new_counts]),
        )

    def apply(self, bounds: Floats, spread: Floats, dates: Dates) -> tuple[Floats, Floats]:
        """Ascending quantiles [n, K] and their expected shortfalls, for forecasts on `dates`."""
        states = np.searchsorted(self.update_dates, dates, side="right")
        quantiles = bounds.T + spread * self.shifts.T.take(states, axis=1)  # [K, n]
        crossed = np.flatnonzero((quantiles[1:] < quantiles[:-1]).any(axis=0))
        quantiles[:, crossed] = np.sort(quantiles[:, crossed], axis=0)
        mean_excesses = get_tail_signs(self.levels) * self.excess_sums / self.breach_counts
        return quantiles.T, (quantiles + spread * mean_excesses.T.take(states, axis=1)).T


def compute_conformal_shifts(errors: Floats, levels: Floats) -> Floats:
    """Each column's quantile at its level, widened as a finite sample requires."""
    is_upper = get_tail_signs(levels) > 0
    inner_masses = np.minimum(1.0, np.where(is_upper, levels, 1 - levels) * (1 + 1 / len(errors)))
    widened = np.where(is_upper, inner_masses, 1 - inner_masses)
    return np.array([np.quantile(x, level) for x, level in zip(errors.T, widened, strict=True)])


def _compute_limits(levels: Floats, width: float) -> Floats:
    return LIMIT * width * np.maximum(np.abs(np.log(levels / (1 - levels))), 1)


def _compute_excesses(distances: Floats, levels: Floats, width: float) -> Floats:
    """How far each outcome passed its bound, or 0."""
    return np.clip(distances * get_tail_signs(levels), 0, MAX_ERROR * width)
