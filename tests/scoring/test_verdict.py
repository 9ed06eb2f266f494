import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scoring.forecast_tables import make_table

from benchmarks import verdict_calibration
from tickercast.market.measures import compute_log_return
from tickercast.market.sources import load_panel
from tickercast.scoring.liquidity import select_headline_rows
from tickercast.scoring.scores import ScoringConfig
from tickercast.scoring.significance import (
    apply_holm_correction,
    compute_confidence_set,
    run_mean_test,
)
from tickercast.scoring.skill import compute_daily_losses
from tickercast.scoring.verdict import Evidence, decide_verdict
from tickercast.targets.price_change import Return


def judge_losses(frame, target):
    return decide_verdict(Evidence(frame), target)


def generate_losses(n_dates=200, **advantage):
    """Daily losses in which the model is ahead of each baseline by the given amount."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.1, n_dates)
    baselines = dict.fromkeys(Return.baseline_names, 0.5) | advantage
    columns = {name: 1 + margin + noise - noise.mean() for name, margin in baselines.items()}
    return pd.DataFrame({"model": np.ones(n_dates), **columns})


@pytest.mark.parametrize(("horizon", "degrees"), [(1, 13), (10, 10)])
def test_persistent_series_matches_a_regression_on_cosines(horizon, degrees):
    values = np.random.default_rng(0).standard_normal(200).cumsum()
    cosines = np.cos(np.pi * np.outer(np.arange(1, degrees + 1), np.arange(200) + 0.5) / 200)
    variance = np.mean((np.sqrt(2 / 200) * cosines @ values) ** 2)
    t = values.mean() / np.sqrt(variance / 200)
    test = run_mean_test(values, horizon)
    assert (test.degrees, test.t) == (degrees, pytest.approx(t))
    assert test.p == pytest.approx(stats.t.sf(t, degrees))


def test_series_without_slow_waves_gets_the_plain_t_test():
    values = 0.1 + np.diff(np.random.default_rng(0).standard_normal(201))
    expected = stats.ttest_1samp(values, 0, alternative="greater")
    summary = run_mean_test(values).summarise_mean("mean")
    assert (summary["t"], summary["p"]) == pytest.approx((expected.statistic, expected.pvalue))
    assert summary["lower"] == pytest.approx(expected.confidence_interval(0.95).low)
    ncp = summary["detectable"] / summary["error"]
    assert stats.nct.sf(stats.t.ppf(0.95, 199), 199, ncp) == pytest.approx(0.8, abs=0.002)


@given(st.integers(0, 99), st.integers(2, 300), st.integers(1, 30), st.floats(1e-6, 1e6))
def test_units_do_not_matter_and_the_interval_agrees_with_p(seed, n, horizon, unit):
    values = np.random.default_rng(seed).normal(0.2, 1, n)
    test = run_mean_test(values, horizon)
    assert run_mean_test(-unit * values, horizon).p == pytest.approx(1 - test.p)
    assert (test.p < 0.05) == (test.summarise_mean("mean")["lower"] > 0)


@pytest.mark.parametrize(
    ("margin", "result"), [(0.1, "beats"), (0.0, "no_evidence"), (-0.1, "worse")]
)
def test_the_hardest_baseline_decides(margin, result):
    verdict = judge_losses(generate_losses(train_mean=margin), Return())
    assert (verdict["result"], verdict["baseline"]) == (result, "train_mean")
    assert verdict["skill"] == pytest.approx(margin / (1 + margin))


def test_a_win_is_sized_against_the_best_baseline_not_the_noisiest():
    frame = generate_losses(no_change=0.1)
    frame["train_mean"] = 1.5 + 20 * (frame["train_mean"] - 1.5)
    verdict = judge_losses(frame, Return())
    assert (verdict["result"], verdict["baseline"]) == ("beats", "no_change")
    assert verdict["largest_p"] == verdict["baselines"]["train_mean"]["p"] > verdict["p"]


@pytest.mark.parametrize(("horizon", "min_date_count"), [(1, 60), (20, 60), (50, 150)])
def test_too_few_dates_give_no_verdict(horizon, min_date_count):
    assert judge_losses(generate_losses(min_date_count), Return(horizon))["result"] == "beats"
    assert (
        judge_losses(generate_losses(min_date_count - 1), Return(horizon))["result"]
        == "no_evidence"
    )


def test_rounding_error_is_no_skill():
    twin = generate_losses().assign(model=lambda frame: frame["no_change"] * (1 - 1e-8))
    verdict = judge_losses(twin, Return())
    assert (verdict["result"], verdict["skill"], verdict["p"]) == ("no_evidence", 0, 0.5)


def test_copies_of_a_ticker_add_no_evidence():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": range(100), "actual": rng.standard_normal(100), "scale": 1.0})
    table["forecast"] = rng.normal(0, 0.1, 100)
    table[[f"baseline_{name}" for name in Return.baseline_names]] = 0.0
    one, many = (pd.concat([table] * copies, ignore_index=True) for copies in (1, 500))
    assert judge_losses(compute_daily_losses(many, Return()), Return())["t"] == pytest.approx(
        judge_losses(compute_daily_losses(one, Return()), Return())["t"]
    )


def test_holm_by_hand():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_confidence_set_keeps_equals_and_drops_the_worse():
    frame = generate_losses(no_change=0.0, train_mean=0.001).assign(twin=1.0)
    frame["train_mean"] = frame["train_mean"].to_numpy()[::-1]
    p = compute_confidence_set(frame, 1)
    assert set(p.index[p >= 0.1]) == {"model", "twin", "no_change", "train_mean"}


def test_headline_rows():
    assert select_headline_rows(np.array([1, 5, np.nan, 9]), 5).tolist() == [
        False,
        True,
        True,
        True,
    ]
    assert select_headline_rows(np.array([1.0, 2.0]), 5).all()


def test_forecasts_without_skill_seldom_win():
    win_rates = verdict_calibration.measure_false_positives(50, horizons=(1, 20), lengths=(70,))
    assert 0 < win_rates["no change alone"].mean(axis=None) <= 0.065
    assert (win_rates["all baselines"] <= win_rates["no change alone"]).all(axis=None)


def test_a_planted_signal_is_found():
    assert all(verdict_calibration.detect_planted_signal(seed) for seed in range(3))


def test_bid_ask_bounce_wins_only_on_thinly_traded_rows(real_data):
    panel = load_panel({"name": "ohlcv", "path": str(real_data / "kaggle")})
    table = make_table(panel, Return(), -0.057 * compute_log_return(panel), train=0.6)
    test = table[table["split"] == "test"]
    assert judge_losses(compute_daily_losses(test, Return()), Return())["result"] == "beats"
    liquid = ScoringConfig().filter_headline(test)
    assert judge_losses(compute_daily_losses(liquid, Return()), Return())["result"] != "beats"
