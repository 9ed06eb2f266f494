"""Statistics of an equity curve, which has a value at each close and starts at 1."""

from bisect import bisect_left
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from tickercast.arrays import Floats
from tickercast.portfolio.accounting import Ledger
from tickercast.portfolio.costs import CostModel
from tickercast.scoring.significance import run_mean_test

COST_LEVELS = (0, 2, 5, 10, 20, 50)  # in basis points
CAPITAL_LEVELS = (1e5, 1e6, 1e7, 1e8, 1e9, 1e10)
BREAK_EVEN_STEPS = 2**52  # costs that the bisection tells apart
MIN_ANNUALISED_YEARS = 0.25  # a shorter period has no annual return: +1% in a day would be +1,127%


def summarise_equity(equity: Floats, bars_per_year: float) -> dict[str, float]:
    lower, upper = compute_sharpe_interval(compute_bar_returns(equity), bars_per_year)
    return compute_performance(equity, bars_per_year) | {
        "sharpe_lower": lower,
        "sharpe_upper": upper,
    }


def compute_performance(equity: Floats, bars_per_year: float) -> dict[str, float]:
    returns = compute_bar_returns(equity)
    years = (len(equity) - 1) / bars_per_year
    annual = equity[-1] ** (1 / years) - 1 if years >= MIN_ANNUALISED_YEARS else np.nan
    return {
        "total_return": float(equity[-1] - 1),
        "annual_return": float(annual),
        "sharpe": float(_compute_sharpe(returns) * np.sqrt(bars_per_year)),
        "max_drawdown": float((equity / np.maximum.accumulate(equity)).min() - 1),
    }


def compute_bar_returns(equity: Floats) -> Floats:
    """Return the simple returns of `equity`, until it reaches 0."""
    solvent = equity[:-1] > 0
    return equity[1:][solvent] / equity[:-1][solvent] - 1


def compute_sharpe_interval(returns: Floats, bars_per_year: float) -> tuple[float, float]:
    """The 90% interval of the annual ratio, allowing for skew, fat tails and autocorrelation."""
    sharpe = _compute_sharpe(returns)
    if np.isnan(sharpe):
        return np.nan, np.nan
    z_scores = (returns - returns.mean()) / returns.std()
    # The delta method: the ratio's sampling error is that of the mean of these terms.
    margin = run_mean_test(z_scores - sharpe / 2 * z_scores**2).margin
    return (sharpe - margin) * bars_per_year**0.5, (sharpe + margin) * bars_per_year**0.5


def compare_with_benchmark(
    equity: Floats, benchmark_returns: Floats, bars_per_year: float
) -> dict[str, float]:
    """On the dates that have a benchmark return. Annual figures are not compounded."""
    returns = compute_bar_returns(equity)
    benchmark_returns = benchmark_returns[: len(returns)]
    is_covered = ~np.isnan(benchmark_returns)
    if is_covered.sum() < 2:
        return {"dates": 0, "information_ratio": np.nan}
    returns, benchmark_returns = returns[is_covered], benchmark_returns[is_covered]
    excess, covariance = returns - benchmark_returns, np.cov(returns, benchmark_returns)
    lower, upper = compute_sharpe_interval(excess, bars_per_year)
    return {
        "dates": len(excess),
        "annual_return": float(excess.mean() * bars_per_year),
        "tracking_error": float(excess.std(ddof=1) * bars_per_year**0.5),
        "information_ratio": _compute_sharpe(excess) * bars_per_year**0.5,
        "information_ratio_lower": lower,
        "information_ratio_upper": upper,
        "beta": float(covariance[0, 1] / (covariance[1, 1] or np.nan)),
    }


def summarise_costs(ledger: Ledger, model: CostModel, bars_per_year: float) -> dict[str, Any]:
    """Each kind of cost a year, and the net result of the same trades at other costs."""
    components = model.compute_components(ledger)

    def summarise_net(**replaced: Floats) -> dict[str, float]:
        equity = ledger.compute_equity(sum((components | replaced).values()))
        return summarise_equity(equity, bars_per_year)

    return {
        "annual_costs": {k: float(v[1:].mean() * bars_per_year) for k, v in components.items()},
        "by_cost": [
            {"cost_bps": bps, **summarise_net(trading=model.compute_trading(ledger, bps, bps))}
            for bps in COST_LEVELS
        ],
        "by_capital": [
            {"capital": capital, **summarise_net(impact=model.compute_impact(ledger, capital))}
            for capital in (CAPITAL_LEVELS if model.has_volumes else ())
        ],
    }


def compute_deflated_sharpe(returns: Floats, n_trials: int) -> float:
    """The probability that the Sharpe ratio exceeds the best of `n_trials` without skill.

    Bailey and López de Prado (2014), with 1/(n - 1) as the variance of a trial's ratio.
    """
    sharpe = _compute_sharpe(returns)
    if np.isnan(sharpe):
        return np.nan
    expected_max = 0.0
    if n_trials > 1:
        quantiles = ndtri([1 - 1 / n_trials, 1 - 1 / (n_trials * np.e)])
        expected_max = quantiles @ [1 - np.euler_gamma, np.euler_gamma]
    z_scores = (returns - returns.mean()) / returns.std()
    variance = 1 - np.mean(z_scores**3) * sharpe + (np.mean(z_scores**4) - 1) / 4 * sharpe**2
    return float(ndtr((sharpe * np.sqrt(len(returns) - 1) - expected_max) / np.sqrt(variance)))


def compute_break_even_cost(ledger: Ledger) -> float:
    """Return the cost, as a fraction of turnover, at which the gain is 0; 0 without a gain."""
    if ledger.compute_equity()[-1] <= 1:
        return 0.0

    def is_unprofitable(step_count: int) -> bool:
        return bool(ledger.compute_equity(step_count * step * ledger.turnover)[-1] <= 1)

    # Importing scipy.optimize would add 0.2 s to every command.
    step = float(1 / ledger.turnover.max()) / BREAK_EVEN_STEPS
    return step * bisect_left(range(BREAK_EVEN_STEPS), True, key=is_unprofitable)


def _compute_sharpe(returns: Floats) -> float:
    """Return the Sharpe ratio per bar, with a risk-free rate of 0."""
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0
    return float(returns.mean() / deviation) if deviation > 1e-12 else np.nan
