"""The difference between two arms' losses, with the uncertainty of both dates and seeds."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit
lazy from scipy.optimize import brentq

from tickercast.scoring.significance import SIGNIFICANCE_LEVEL, are_losses_equal, run_mean_test

MIN_P = 1e-12


def compare_arms(losses: pd.DataFrame, reference: pd.DataFrame, horizon: int) -> dict[str, float]:
    """The mean of `losses` less that of `reference`, its 95% interval and a two-sided p-value.

    Both have a row for each of the same dates, and a column for each of their seeds. A test over
    dates alone takes a lucky initialisation for an effect, so the variance over seeds is added to
    that of the Diebold-Mariano test. The critical value is Cochran and Cox's: the mean of the
    terms' own, weighted by their variances. Satterthwaite's rejects too often with three seeds.
    """
    daily, daily_reference = losses.mean(axis=1), reference.mean(axis=1)
    if are_losses_equal(daily, daily_reference):
        return {"difference": 0.0, "lower": 0.0, "upper": 0.0, "p": 1.0}
    over_dates = run_mean_test((daily - daily_reference).to_numpy(), horizon)
    is_paired = set(losses) == set(reference)
    samples = [losses.mean() - reference.mean()] if is_paired else [losses.mean(), reference.mean()]
    terms = [(over_dates.error**2, over_dates.degrees)]
    terms += [(means.var() / len(means), len(means) - 1) for means in samples if len(means) > 1]
    variances, degrees = np.array(terms).T
    mean, error = over_dates.mean, float(np.sqrt(variances.sum()))
    if not error:
        return {"difference": mean, "lower": mean, "upper": mean, "p": float(mean == 0)}

    def compute_margin(p: float) -> float:
        return -float(np.average(stdtrit(degrees, p / 2), weights=variances)) * error

    p, margin = MIN_P, compute_margin(SIGNIFICANCE_LEVEL)
    if np.isnan(error):  # one date
        p = np.nan
    elif compute_margin(MIN_P) > abs(mean):
        p = np.exp(
            brentq(lambda log_p: compute_margin(np.exp(log_p)) - abs(mean), np.log(MIN_P), 0)
        )
    return {"difference": mean, "lower": mean - margin, "upper": mean + margin, "p": p}
