"""Turn every corporate action that a file states into one adjustment factor.

Each kind of column becomes *steps*: what must be added to a bar's quoted log return to get the
adjusted one. The factor is the exponential of their cumulative sum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Mask
from tickercast.readers.frames import (
    compute_differences,
    compute_log,
    get_codes,
    mark_starts,
    median_by_group,
    sum_by_group,
)
from tickercast.readers.notes import DELISTING_RETURNS, Note, create_row_notes
from tickercast.readers.options import PriceOptions

RAW, SPLIT_ADJUSTED, TOTAL_RETURN, NOT_STATED = (
    "raw",
    "split-adjusted",
    "total return",
    "not stated",
)
BASES = {"raw": RAW, "split_adjusted": SPLIT_ADJUSTED, "total_return": TOTAL_RETURN}
RETURN_ROLES = ("total_return", "previous_close", "change")
RATIO_ROLES = ("factor", "divisor", "split")
STATEMENT_ROLES = ("adjusted", *RETURN_ROLES, *RATIO_ROLES, "dividend", "delisting_return")
MIN_STEP = 2e-4  # anything smaller is rounding
MAX_STEP = 15.0  # anything larger is a corrupt cell
MAX_DIVIDEND_STEP = 0.09  # anything larger is taken for a split when naming the basis
PRIOR_LOG_ODDS = 3.0  # that small stated actions are not in the quotes yet
MIN_GROSS_RETURN = 1e-4  # of a delisting: a close must stay positive


@dataclass(frozen=True)
class Adjustment:
    """The arrays have one entry for each bar."""

    factor: Floats
    as_traded: Mask  # whether the file proves that the close is not adjusted
    basis: np.ndarray  # of the adjusted prices, as an index into BASIS_NAMES


BASIS_NAMES = (NOT_STATED, RAW, SPLIT_ADJUSTED, TOTAL_RETURN)


def compute_adjustment(
    bars: pd.DataFrame, options: PriceOptions, notes: list[Note]
) -> Adjustment | None:
    """None if no column states an action. `bars` is sorted, with positive closes."""
    if not bars.columns.isin(STATEMENT_ROLES).any():
        return None
    return _Adjuster(bars, options, notes).compute_adjustment()


def fill_delisting_closes(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """A row with a delisting return and no price closes at the last close times that return."""
    gross = _get_delisting_gross_returns(bars)
    close, tickers = bars["close"].where(bars["close"] > 0), get_codes(bars, "ticker")
    unpriced = close.isna().to_numpy() & ~np.isnan(gross)
    filled = bars.assign(
        close=bars["close"].mask(unpriced, close.groupby(tickers).ffill() * gross),
        delisting_return=bars["delisting_return"].mask(unpriced),
    )
    stated = ~np.isnan(gross) & (filled["close"] > 0).to_numpy()
    notes += create_row_notes(DELISTING_RETURNS, bars, stated, lambda row: f"{gross[row] - 1:+.2%}")
    return filled


def _get_delisting_gross_returns(bars: pd.DataFrame) -> Floats:
    returns = bars["delisting_return"].to_numpy()
    # Values below -1 are codes for a missing return.
    return np.where(returns >= -1, np.maximum(1 + returns, MIN_GROSS_RETURN), np.nan)


class _Adjuster:
    def __init__(self, bars: pd.DataFrame, options: PriceOptions, notes: list[Note]) -> None:
        self._bars, self._options, self._notes = bars, options, notes
        self._tickers = get_codes(bars, "ticker").astype(np.intp)
        self._starts = mark_starts(self._tickers)
        self._close = bars["close"].to_numpy()
        self._returns = compute_differences(np.log(self._close), self._starts)
        self._steps: Floats = np.zeros(len(bars))  # all that have been accepted so far

    def compute_adjustment(self) -> Adjustment:
        """Columns are read from the most complete to the least; each adds what is missing."""
        bars, basis = self._bars, self._options.price_basis
        none = np.zeros(len(bars), bool)
        has_adjusted, factor = self._read_adjusted_close()
        adjusted_steps = self._steps.copy()
        has_total_return = none
        for role in RETURN_ROLES if basis != "total_return" else ():
            if role in bars:
                steps, trusted = self._derive_return_steps(role)
                self._steps = np.where((self._steps == 0) & ~has_adjusted, steps, self._steps)
                has_total_return = has_total_return | (trusted & (role == "total_return"))
        has_ratios, shows_split, hides_split = none, none, none
        for role in RATIO_ROLES:
            if role in bars:
                steps = self._derive_ratio_steps(role)
                in_quotes = self._select_events(steps, 0.0, PRIOR_LOG_ODDS, role)
                large = np.abs(steps) > MAX_DIVIDEND_STEP
                has_ratios = has_ratios | self._has_any(bars[role].notna().to_numpy())
                shows_split = shows_split | self._has_any(large & in_quotes)
                hides_split = hides_split | self._has_any(large & ~in_quotes)
                missing = self._remove_covered(steps * ~(has_adjusted & (role != "split")))
                self._add_events(missing, PRIOR_LOG_ODDS, role, has_adjusted)
        # Exports of adjusted prices write 0 for "no split", and those of raw prices 1.
        lists_events_only = (
            self._has_any(bars["split"].to_numpy() == 0) if "split" in bars else none
        )
        has_dividends = none
        if "dividend" in bars:
            has_dividends = self._add_dividends(has_adjusted, lists_events_only & ~has_adjusted)
        result_basis = self._name_basis(has_adjusted, has_total_return | has_dividends, has_ratios)
        if "delisting_return" in bars:
            self._steps += np.nan_to_num(np.log(_get_delisting_gross_returns(bars)))
        added = self._steps - adjusted_steps
        added[np.abs(added) > MAX_STEP] = 0.0
        if added.any():
            factor = factor * np.exp(pd.Series(added).groupby(self._tickers).cumsum().to_numpy())
        is_complete = (has_adjusted | has_total_return) & ~lists_events_only
        as_traded = has_ratios & ~hides_split & (shows_split | is_complete)
        if {"security_id", "total_return"} <= set(bars):  # a research database, such as CRSP
            as_traded |= (bars["security_id"] != "").to_numpy() & ~hides_split
        return Adjustment(factor, as_traded, result_basis)

    def _has_any(self, mask: Mask) -> Mask:
        """For each row, whether `mask` holds on any row of its ticker."""
        ticker_mask = np.zeros(self._tickers[-1] + 1, bool)
        ticker_mask[self._tickers[mask]] = True
        return ticker_mask[self._tickers]

    def _read_adjusted_close(self) -> tuple[Mask, Floats]:
        """Which rows' tickers have an adjusted close, and its ratio to the close."""
        if "adjusted" not in self._bars:
            return np.zeros(len(self._close), bool), np.ones(len(self._close))
        adjusted = self._bars["adjusted"].to_numpy()
        valid = (adjusted > 0) & (adjusted < np.inf)
        factor, has_adjusted = np.where(valid, adjusted / self._close, np.nan), self._has_any(valid)
        if not valid.all():
            # Without an adjusted close a bar's return is the quoted one. Before a ticker's first,
            # that takes a later factor, but the factor cancels in every ratio.
            by_ticker = pd.Series(factor).groupby(self._tickers)
            factor = by_ticker.ffill().fillna(by_ticker.transform("first")).fillna(1.0).to_numpy()
            kind = "bars without an adjusted close"
            self._notes += create_row_notes(kind, self._bars, has_adjusted & ~valid)
        self._steps = np.nan_to_num(compute_differences(np.log(factor), self._starts))
        return has_adjusted, factor

    def _derive_return_steps(self, role: str) -> tuple[Floats, Mask]:
        """The steps by which a stated return differs from the quoted one, and where to trust it.

        A column that disagrees with the closes on ordinary days is something else, such as a
        label, an excess return or a settlement price.
        """
        values, close = self._bars[role].to_numpy(), self._close
        if role == "previous_close":
            candidates = [np.log(close) - compute_log(values)]
        else:  # as a fraction or in percent, simple or logarithmic, or in money
            candidates = [
                compute_log(1 + values),
                compute_log(1 + values / 100),
                values,
                values / 100,
            ]
            candidates += [np.log(close) - compute_log(close - values)] if role == "change" else []
        candidates = [np.where(np.isinf(c), np.nan, c) - self._returns for c in candidates]
        steps = self._select_cheapest(candidates, [np.fmin(np.abs(c), 0.01) for c in candidates])
        moving = np.isfinite(steps) & ((self._returns != 0) | (steps != 0))
        error, movement = (
            median_by_group(self._tickers, np.where(moving, np.abs(sample), np.nan))
            for sample in (steps, self._returns)
        )
        count = sum_by_group(self._tickers, moving)
        exact = np.abs(steps) < MIN_STEP + np.minimum(0.005 / close, 0.002)
        consistent = sum_by_group(self._tickers, moving & exact) > count / 2
        # A few bars can agree by chance, so their ticker follows the whole read.
        consistent &= (count >= 10) | ((moving & exact).sum() > moving.sum() / 2)
        tolerance = np.maximum(8 * error, MIN_STEP)
        if role == "total_return":  # monthly bars can all have a dividend
            pays = sum_by_group(self._tickers, moving & (exact | (steps > 0))) > 0.8 * count
            tolerance = np.where(consistent | ~pays, tolerance, MIN_STEP)
            consistent |= pays
        trusted = consistent & (error <= 0.25 * movement)
        # After a missing row the stated return covers only the last day.
        comparable = ~self._follows_missing_row(role) | (np.abs(steps) > MAX_DIVIDEND_STEP)
        return np.where(trusted & comparable & (np.abs(steps) > tolerance), steps, 0.0), trusted

    def _follows_missing_row(self, role: str) -> Mask:
        """A skipped weekday may be a holiday, which only other tickers' bars can show."""
        dates = self._bars["date"].to_numpy()
        if self._starts.sum() >= 5 or role == "total_return":
            positions = pd.factorize(dates, sort=True)[0]
        else:
            positions = np.busday_count("1678-01-01", dates.astype("datetime64[D]"))
        gaps = compute_differences(positions.astype(float), self._starts)
        return gaps > 1.5 * np.maximum(median_by_group(self._tickers, gaps), 1)

    def _derive_ratio_steps(self, role: str) -> Floats:
        """Vendors state a ratio per event or cumulatively, and either way up: prices decide."""
        levels = compute_log(self._bars[role].to_numpy()) * (-1 if role == "divisor" else 1)
        if not np.nan_to_num(levels).any():
            return np.zeros(len(levels))
        filled = pd.Series(levels).groupby(self._tickers).ffill().to_numpy()
        cumulative = np.nan_to_num(compute_differences(filled, self._starts))
        events = np.where(self._starts, 0.0, np.nan_to_num(levels))
        candidates = [cumulative, -cumulative, events, -events]
        candidates = candidates if role != "split" else candidates[2:] + candidates[:2]
        costs: list[Floats] = []
        for rank, steps in enumerate(candidates):
            gains, large = self._compute_gains(steps, 0.0)
            # A large event that prices do not show may be adjusted already, so it costs little.
            cost = np.where(large, np.minimum(-gains, 1.0), -gains)
            costs.append(cost + self._starts * (rank > 0) * 2 * PRIOR_LOG_ODDS)
        return self._select_cheapest(candidates, costs)

    def _select_cheapest(self, candidates: list[Floats], costs: list[Floats]) -> Floats:
        """For each ticker, the first of `candidates` with the lowest total cost."""
        totals = np.round([np.bincount(self._tickers, cost) for cost in costs], 9)
        return np.choose(totals.argmin(axis=0)[self._tickers], candidates)

    def _compute_gains(self, steps: Floats, accepted: Floats | float) -> tuple[Floats, Mask]:
        """The log odds that the overnight return still contains each step, and which are large."""
        gains, large = np.zeros(len(steps)), np.zeros(len(steps), bool)
        rows = np.flatnonzero(steps)
        if len(rows):
            overnight, scale = self._overnight_returns
            observed, scale = (overnight + accepted)[rows], scale[rows]
            (
                before,
                after,
            ) = (  # negative log likelihoods under Student's t with 4 degrees of freedom
                2.5 * np.log1p((residual / scale) ** 2 / 4)
                for residual in (observed, observed + steps[rows])
            )
            gains[rows] = before - after
            large[rows] = np.abs(steps[rows]) > np.clip(6 * scale, 0.05, 0.2)
        return gains, large

    @cached_property
    def _overnight_returns(self) -> tuple[Floats, Floats]:
        """The return to the open, or to the close where there is none, and its typical size."""
        gaps = self._returns + compute_log(self._bars["open"].to_numpy() / self._close)
        overnight = np.where(np.abs(gaps) > 1e-9, gaps, self._returns)
        scale = 1.5 * median_by_group(self._tickers, np.abs(overnight))
        return np.nan_to_num(overnight), np.clip(np.nan_to_num(scale), 0.002, 0.1)

    def _select_events(
        self, steps: Floats, accepted: Floats | float, prior: Floats | float, role: str
    ) -> Mask:
        """The events that prices still contain. Small ones are judged together, by ticker."""
        if basis := self._options.price_basis:
            is_included = basis == "total_return" or (basis == "split_adjusted" and role == "split")
            if is_included or basis == "raw" or role == "dividend":
                return (steps != 0) & (not is_included)
        gains, large = self._compute_gains(steps, accepted)
        together = sum_by_group(self._tickers, gains) + prior > 0
        return (steps != 0) & np.where(large, gains > 0, together)

    def _remove_covered(self, steps: Floats) -> Floats:
        """Without the events that an accepted step covers, on their own bar or an adjacent one."""
        direction, size = np.sign(steps), np.abs(steps)
        covered = np.abs(self._steps) > 0.25 * size
        for shift in (-1, 1):
            covered |= np.abs(direction * np.roll(self._steps, shift) - size) < 0.25 * size
        return np.where(covered, 0.0, steps)

    def _add_events(
        self, steps: Floats, prior: Floats | float, role: str, has_adjusted: Mask
    ) -> None:
        selected = self._select_events(steps, self._steps, prior, role)
        self._steps = self._steps + steps * selected
        self._notes += create_row_notes(
            "actions missing from the adjusted close",
            self._bars,
            selected & has_adjusted,
            lambda row: f"{role} {self._bars[role].array[row]:g}, now applied",
        )

    def _add_dividends(self, has_adjusted: Mask, looks_adjusted: Mask) -> Mask:
        """Returns the rows of the tickers whose file has a dividend column."""
        amounts = self._bars["dividend"].to_numpy()
        paid = (amounts > 0) & (amounts < np.inf) & ~self._starts
        # A value on most bars is an annual rate, not a payment.
        is_rate = sum_by_group(self._tickers, paid) > np.maximum(
            sum_by_group(self._tickers, ~self._starts) / 2, 2
        )
        steps = np.log1p(np.where(paid & ~is_rate, amounts, 0.0) / self._close)
        if has_adjusted.any():  # whose rounding hides the smallest dividends
            rounding = 0.001 + 0.02 / np.fmin(self._bars["adjusted"].abs() + 1e-9, self._close)
            steps = np.where(has_adjusted & (steps < rounding), 0.0, steps)
        # Prices as traded lie on a grid of ticks, which an adjustment for dividends destroys.
        cents = self._close * 100
        on_grid = np.abs(cents - cents.round()) < 1e-7 * cents + 1e-6
        is_traded = sum_by_group(self._tickers, np.where(on_grid, 1.0, -1.0)) > 0
        is_quoted = self._has_any(np.abs(self._steps) > MIN_STEP) | (is_traded & ~looks_adjusted)
        prior = np.where(is_quoted, PRIOR_LOG_ODDS, -PRIOR_LOG_ODDS)
        self._add_events(self._remove_covered(steps), prior, "dividend", has_adjusted)
        return self._has_any(~np.isnan(amounts)) & ~is_rate

    def _name_basis(self, has_adjusted: Mask, has_dividends: Mask, has_ratios: Mask) -> np.ndarray:
        """An adjusted close or a factor includes dividends unless all its steps are splits."""
        noise = 0.01 / self._close * (has_adjusted & (self._close < 50))
        sizes = np.abs(self._steps)
        has_small = self._has_any(
            (self._steps > 5 * MIN_STEP + noise) & (sizes < MAX_DIVIDEND_STEP)
        )
        has_large = self._has_any(sizes >= MAX_DIVIDEND_STEP)
        is_total = has_dividends | has_small | (has_adjusted & ~has_large)
        names = [TOTAL_RETURN, SPLIT_ADJUSTED]
        return np.select([is_total, has_large | has_ratios], [BASIS_NAMES.index(n) for n in names])
