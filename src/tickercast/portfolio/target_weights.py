"""From signals to target weights: standardise, smooth, neutralise, allocate, limit."""

from functools import cached_property

import numpy as np

from tickercast.arrays import Floats, Ints
from tickercast.market.exposures import compute_market_beta, encode_sectors, remove_exposures
from tickercast.portfolio import strategies
from tickercast.portfolio.config import BacktestConfig, Rules
from tickercast.portfolio.limits import cap_weights, estimate_volatility, normalise_weights
from tickercast.portfolio.period import TradingPeriod
from tickercast.portfolio.smoothing import smooth_signals

MAX_SCORE = 3.0


class Allocator:
    """Each method returns an array over `period.bars`, whose values are known at their close."""

    def __init__(self, period: TradingPeriod, config: BacktestConfig, rules: Rules) -> None:
        self._period, self._config, self._rules = period, config, rules
        self._date_ids, panel = period.bars.date_ids, period.panel
        self._is_cost_aware = rules.strategy == "cost_aware"
        neutral = config.is_beta_neutral(rules.strategy)
        self._beta = compute_market_beta(panel)[period.rows] if neutral else None
        self._sectors = None
        if config.sectors:
            self._sectors = encode_sectors(panel, "backtest.sectors", config.sectors)[period.rows]

    def compute_scores(self, half_life: float) -> Floats:
        """The smoothed and neutralised signals; NaN where a row is not tradable."""
        scores = smooth_signals(self._period.bars, self._signals, half_life)
        if self._is_cost_aware or self._beta is not None or self._sectors is not None:
            return self._neutralise(scores, slice(None))
        return scores

    def compute_weights(self, half_life: float, horizon: int) -> Floats:
        """For `cost_aware`, NaN where a row is not tradable: that position is closed at once."""
        config, period = self._config, self._period
        weights = self._allocate(self.compute_scores(half_life))
        if horizon > 1 and not self._is_cost_aware:
            # Each date's weights get 1/horizon of the capital for `horizon` bars.
            weights = period.bars.rolling(weights, horizon, 1).sum().to_numpy() / horizon
        weights = weights * config.leverage
        if config.volatility_target:
            volatility = np.maximum(estimate_volatility(period, weights), config.volatility_target)
            weights *= (config.volatility_target / volatility)[self._date_ids]
        if config.max_weight:
            is_neutral = self._is_cost_aware and not config.long_only
            neutralise = self._neutralise_weights if is_neutral else None
            weights = cap_weights(weights, self._date_ids, config.max_weight, neutralise)
        return np.where(period.is_tradable, weights, np.nan) if self._is_cost_aware else weights

    @cached_property
    def _signals(self) -> Floats:
        if not self._is_cost_aware:
            return self._period.signals
        return np.clip(self._period.z_scores, -MAX_SCORE, MAX_SCORE)

    def _allocate(self, scores: Floats) -> Floats:
        config, date_ids = self._config, self._date_ids
        match self._rules.strategy:
            case "cost_aware" if config.long_only:
                excess = strategies.compute_excess_signals(scores, date_ids, config.fraction)
                return normalise_weights(excess, date_ids)
            case "cost_aware":
                return normalise_weights(np.nan_to_num(scores), date_ids)
            case "top_k":
                return strategies.allocate_top_k(scores, date_ids, config.top_k)
            case "long_short" if self._rules.ticker_count == 1:
                long = strategies.allocate_long_flat(scores, date_ids)
                return long - strategies.allocate_long_flat(-scores, date_ids)
            case "long_short":
                return strategies.allocate_long_short(scores, date_ids, config.fraction)
        return strategies.allocate_long_flat(scores, date_ids)

    def _neutralise(self, values: Floats, rows: Ints | slice) -> Floats:
        beta = None if self._beta is None else self._beta[rows]
        sectors = None if self._sectors is None else self._sectors[rows]
        return remove_exposures(values, self._date_ids[rows], beta, sectors)

    def _neutralise_weights(self, weights: Floats, rows: Ints) -> Floats:
        tradable_weights = np.where(self._period.is_tradable[rows], weights, np.nan)
        return np.nan_to_num(self._neutralise(tradable_weights, rows))
