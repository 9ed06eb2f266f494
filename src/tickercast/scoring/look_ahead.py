"""Flags for outside forecasts that know the future, by their values or by which rows exist.

A run needs none of them: its rows and inputs follow the rules of time by construction.
"""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints, Mask
from tickercast.market import measures
from tickercast.market.entry import find_suspended_bars
from tickercast.market.panel import Panel
from tickercast.scoring.direction import compute_signal, find_panel_rows, has_direction
from tickercast.scoring.flags import MAX_RANK_IC, Flag
from tickercast.scoring.significance import run_mean_test
from tickercast.targets.base import Target
from tickercast.targets.volatility import HAR_BARS

MAX_CORRELATION = 0.2  # with the next bar; forecasts without leakage stay below half of it
MAX_OMISSION_EFFECT = 0.3  # in standard deviations of the return
MAX_P_VALUE = 1e-4
CONTROL_BARS = 3
ROUNDING_ERROR = 1e-9
MAX_MOVE = 3.0  # in trailing volatilities
MIN_OMITTED_FRACTION = 0.9  # of the rows without a label
MAX_UNLABELLED_FRACTION = 0.01  # of all rows; fewer hardly change a verdict


def find_look_ahead_flags(
    table: pd.DataFrame, headline: pd.DataFrame, target: Target, panel: Panel
) -> list[Flag]:
    """`table` has all test rows of a forecasts table, and `headline` the liquid ones."""
    flags = [_detect_shift(headline, target, panel)]
    is_forecast = np.zeros(len(panel), bool)
    is_forecast[find_panel_rows(table, panel)] = True
    # The rows that a forecaster had no reason known at the time to leave out.
    is_eligible = panel["member"] & (panel.position >= measures.MONTH) & ~find_suspended_bars(panel)
    is_eligible &= panel.frame["date"].between(table["date"].min(), table["date"].max()).to_numpy()
    if (is_eligible & ~is_forecast).any() and has_direction(target):
        flags.append(
            _detect_selection_by_return(is_eligible, is_forecast, target, panel)
            or _detect_selection_by_label(is_eligible, is_forecast, target, panel)
        )
    return [flag for flag in flags if flag]


def _detect_shift(table: pd.DataFrame, target: Target, panel: Panel) -> Flag | None:
    """A forecast responds to the last bar that it has seen, so that must not be the next one.

    What the previous forecast and the bars up to its date explain is removed first. That exposes
    the response of a slow signal, and clears one that only extrapolates bid-ask bounce.
    """
    rows, signals = find_panel_rows(table, panel), np.full(len(panel), np.nan)
    if has_direction(target):
        values, news = compute_signal(table, target), _compute_moves(panel, 1, target)
    elif target.name == "volatility":
        values, news = table["forecast"].to_numpy(), measures.compute_log_mean_range(panel, 1)
    else:
        return None
    date_ids = panel.date_ids[rows]
    signals[rows] = pd.Series(values).groupby(date_ids * target.cross_sectional).rank(pct=True)
    controls = [panel.lag(signals), *(panel.lag(news, lag) for lag in range(CONTROL_BARS))]
    if not has_direction(target):  # a range is predictable from its trailing means
        controls += [measures.compute_log_mean_range(panel, bars) for bars in HAR_BARS]
    pair = np.column_stack([signals[rows], panel.lag(news, -1)[rows]])
    is_finite = np.isfinite(pair).all(axis=1)
    residuals = _remove_controls(pair[is_finite], [c[rows[is_finite]] for c in controls])
    correlation, p = _measure_correlation(residuals[:, 0], residuals[:, 1], date_ids[is_finite], 1)
    max_correlation = MAX_RANK_IC if target.cross_sectional else MAX_CORRELATION
    if not (abs(correlation) > max_correlation and p < MAX_P_VALUE):
        return None
    text = (
        f"The forecasts seem to contain their outcome: they have a correlation of "
        f"{correlation:+.2f} with the bar after their date, beyond what earlier bars explain. A "
        "date must be the last bar that the forecast used. If the dates are shifted a bar early, "
        "raise file.shift by 1; otherwise look for a leak."
    )
    return {"kind": "look_ahead", "text": text}


def _detect_selection_by_return(
    is_eligible: Mask, is_forecast: Mask, target: Target, panel: Panel
) -> Flag | None:
    rows = np.flatnonzero(is_eligible)
    is_omitted = ~is_forecast[rows]
    for horizon in sorted({1, target.horizon}):
        moves = _compute_moves(panel, horizon, target)
        delays = {0, target.label_bars - target.horizon}
        # Omitting yesterday's losers is legitimate, and bid-ask bounce makes it predictive.
        past = _measure_correlation(is_omitted, moves[rows], panel.date_ids[rows], horizon)[0]
        for delay in delays:
            outcomes = panel.lag(moves, -horizon - delay)[rows]
            correlation, p = _measure_correlation(
                is_omitted, outcomes, panel.date_ids[rows], horizon
            )
            effect = correlation / (is_omitted.std() or np.nan)
            if (
                abs(effect) > MAX_OMISSION_EFFECT
                and abs(correlation) > abs(past)
                and p < MAX_P_VALUE
            ):
                text = (
                    f"Rows seem to be left out by their future: the {is_omitted.sum():,} without a "
                    f"forecast go on to return {abs(effect):.1f} standard deviations "
                    f"{'more' if effect > 0 else 'less'} than the others. Give a forecast for "
                    "every row, whatever happened afterwards."
                )
                return {"kind": "selected_rows", "text": text}
    return None


def _detect_selection_by_label(
    is_eligible: Mask, is_forecast: Mask, target: Target, panel: Panel
) -> Flag | None:
    """Dropping rows without a label drops those before a delisting, halt or unchanged close."""
    is_forecast_date = np.bincount(panel.date_ids, is_forecast) > 0
    is_eligible = is_eligible & is_forecast_date[panel.date_ids]
    is_eligible &= panel.date_ids < len(panel.calendar) - target.label_bars
    is_unlabelled = np.isnan(target.labels(panel).actual)[is_eligible]
    is_omitted = ~is_forecast[is_eligible]
    if is_unlabelled.all() or not is_unlabelled.any():
        return None
    count, usual = int((is_omitted & is_unlabelled).sum()), is_omitted[~is_unlabelled].mean()
    # One ticker's last rows are a single event.
    is_chance = usual ** (count / target.label_bars) > MAX_P_VALUE
    if count < MIN_OMITTED_FRACTION * is_unlabelled.sum() or usual > 0.5 or is_chance:
        return None
    text = (
        f"Rows seem to be left out by their future: the forecasts omit {count:,} of the "
        f"{is_unlabelled.sum():,} rows that get no label, as before a delisting, a halt or an "
        f"unchanged close, and {usual:.0%} of the others. Trading results have survivorship bias."
    )
    is_material = count > MAX_UNLABELLED_FRACTION * len(is_omitted)
    return {"kind": "selected_rows" if is_material else "survivors", "text": text}


def _compute_moves(panel: Panel, bar_count: int, target: Target) -> Floats:
    """The return of the last `bar_count` bars in the volatilities known before them, clipped."""
    volatility = panel.lag(measures.compute_trailing_volatility(panel), bar_count)
    returns = np.log(panel["close"] / panel.lag(panel["close"], bar_count))
    moves = np.clip(returns / volatility / np.sqrt(bar_count), -MAX_MOVE, MAX_MOVE)
    return moves - measures.average_by_date(panel, moves) if target.cross_sectional else moves


def _remove_controls(values: Floats, controls: list[Floats]) -> Floats:
    """The residuals of `values` [n, k] on a constant and `controls`, in which NaN is the mean."""
    frame = pd.DataFrame(dict(enumerate(controls)))
    regressors = (frame - frame.mean()).fillna(0).assign(constant=1.0).to_numpy()
    residuals = values - regressors @ np.linalg.lstsq(regressors, values)[0]
    return np.where(np.abs(residuals) > ROUNDING_ERROR, residuals, 0)


def _measure_correlation(
    first: Floats | Mask, second: Floats, date_ids: Ints, horizon: int
) -> tuple[float, float]:
    """The correlation of the finite pairs, and its two-sided p-value with a date as one sample."""
    mask = np.isfinite(first + second)
    if not mask.any():
        return 0.0, 1.0
    x, y = (values[mask] - values[mask].mean() for values in (first, second))
    if not (norm := np.sqrt((x @ x) * (y @ y))):
        return 0.0, 1.0
    p = run_mean_test(pd.Series(x * y).groupby(date_ids[mask]).sum().to_numpy(), horizon).p
    return float(x @ y / norm), 2 * min(p, 1 - p)
