import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tickercast.scoring.crps import compute_class_crps, compute_numeric_crps
from tickercast.scoring.paired_test import compare_arms
from tickercast.scoring.significance import run_mean_test


def repeat_over_dates(seed_means, seeds=None):
    return pd.DataFrame(np.tile(seed_means, (100, 1)), columns=seeds)


def test_without_noise_over_dates_it_is_the_paired_t_test():
    arm, reference = [1.0, 1.3, 1.5, 1.1], [0.9, 1.0, 1.4, 1.05]
    actual = compare_arms(repeat_over_dates(arm), repeat_over_dates(reference), 1)
    expected = stats.ttest_rel(arm, reference)
    assert actual["p"] == pytest.approx(expected.pvalue)
    assert (actual["lower"], actual["upper"]) == pytest.approx(expected.confidence_interval())


def test_arms_with_other_seeds_are_not_paired():
    arm, reference = [1.0, 1.3, 1.5], [0.9, 1.0, 1.4]
    actual = compare_arms(repeat_over_dates(arm, [0, 1, 3]), repeat_over_dates(reference), 1)
    t = stats.ttest_ind(arm, reference, equal_var=False).statistic
    assert actual["p"] == pytest.approx(2 * stats.t.sf(t, df=2))


def test_one_seed_gets_the_two_sided_diebold_mariano_test():
    arm, reference = np.random.default_rng(0).exponential(size=(2, 300, 1))
    actual = compare_arms(pd.DataFrame(arm), pd.DataFrame(reference), 5)
    one_sided = run_mean_test((arm - reference)[:, 0], 5).p
    assert actual["p"] == pytest.approx(2 * min(one_sided, 1 - one_sided))


def test_lucky_seeds_are_not_an_effect_but_a_real_difference_is():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        arm, reference = (
            pd.DataFrame(1 + 0.02 * rng.standard_normal(3) + 0.1 * rng.standard_normal((400, 3)))
            for _ in range(2)
        )
        over_dates = run_mean_test((arm - reference).mean(axis=1).to_numpy()).p
        p_values.append(
            [
                compare_arms(arm, reference, 1)["p"],
                2 * min(over_dates, 1 - over_dates),
                compare_arms(arm + 0.15, reference, 1)["p"],
            ]
        )
    false_alarms, false_alarms_over_dates, power = (np.array(p_values) < 0.05).mean(axis=0)
    assert false_alarms < 0.08 < 0.4 < false_alarms_over_dates
    assert power > 0.9


def test_crps_of_normal_percentiles_has_the_closed_form():
    errors, spread = np.array([-3.0, 0.0, 0.4, 2.0]), 2.0
    percentiles = stats.norm.ppf(np.arange(1, 100) / 100)
    z = errors / spread
    expected = spread * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert compute_numeric_crps(errors, np.full(4, spread), percentiles) == pytest.approx(
        expected, rel=0.02
    )


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=9), st.floats(-20, 20))
def test_crps_is_half_the_squared_energy_distance(atoms, error):
    actual = compute_numeric_crps(np.array([error]), np.ones(1), np.array(atoms))
    assert actual == pytest.approx([stats.energy_distance(atoms, [error]) ** 2 / 2], abs=1e-9)


def test_class_crps_is_the_ranked_probability_score():
    probabilities = np.array([[0.2, 0.5, 0.3]] * 2)
    expected = [0.8**2 + 0.3**2, 0.2**2 + 0.7**2]
    assert compute_class_crps(probabilities, np.array([0, 2])) == pytest.approx(expected)
