import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

from tickercast.classical import arma
from tickercast.classical.orders import select_order

PROCESSES = [
    ([1, -0.5], [1]),
    ([1], [1, 0.4, -0.3]),
    ([1, -0.7], [1, -0.3]),
    ([1, -0.5, 0.3], [1, 0.4, 0.2]),
]


def simulate_arma(ar, ma, length=3000):
    return lfilter(ma, ar, np.random.default_rng(1).standard_normal(length))


@pytest.mark.parametrize(("ar", "ma"), PROCESSES)
@pytest.mark.filterwarnings("ignore:Passing several requirements:DeprecationWarning:statsmodels")
def test_estimates_and_forecasts_agree_with_statsmodels(ar, ma):
    series, p, q = simulate_arma(ar, ma), len(ar) - 1, len(ma) - 1
    reference = ARIMA(series, order=(p, 0, q), trend="n").fit()
    actual = arma.fit_least_squares(series, p, q)
    np.testing.assert_allclose(actual[0], reference.polynomial_ar, atol=5e-3)
    np.testing.assert_allclose(actual[1], reference.polynomial_ma, atol=5e-3)

    origins = np.array([500, len(series) - 1])
    paths = arma.forecast_steps(
        reference.polynomial_ar, reference.polynomial_ma, series, origins, 7
    )
    np.testing.assert_allclose(paths[:, 0], reference.predict(501, 507, dynamic=True), atol=1e-7)
    np.testing.assert_allclose(paths[:, 1], reference.forecast(7), atol=1e-7)


def test_two_stage_adds_the_predictions_of_two_regressions():
    series = simulate_arma([1, -0.7], [1, 0.5])

    def predict_from_lags(values, count):
        past = np.column_stack([np.append(np.zeros(k), values[:-k]) for k in range(1, count + 1)])
        return past @ np.linalg.lstsq(past, values)[0]

    first = predict_from_lags(series, 2)
    both = first + predict_from_lags(series - first, 3)
    actual = arma.forecast_steps(
        *arma.fit_two_stage(series, 2, 3), series, np.arange(len(series) - 1), 1
    )
    np.testing.assert_allclose(actual[0], both[1:], atol=1e-10)


@given(st.lists(st.floats(-8, 8), min_size=20, max_size=60), st.integers(0, 30), st.integers(0, 30))
def test_any_series_gives_a_stable_process(values, p, q):
    for polynomial in arma.fit_least_squares(np.array(values), p, q):
        assert np.abs(np.roots(polynomial)).max(initial=0) < 1


@given(st.floats(-0.99, 0.99), st.floats(-0.99, 0.99))
def test_bars_beyond_the_memory_do_not_matter(phi, theta):
    ar, ma, series = np.array([1, -phi]), np.array([1, theta]), simulate_arma([1], [1])
    tail = series[-arma.compute_memory(ar, ma) :]
    full_forecast, tail_forecast = (
        arma.forecast_steps(ar, ma, s, np.array([len(s) - 1]), 1) for s in (series, tail)
    )
    assert abs(full_forecast - tail_forecast).item() < 1e-3


def test_a_unit_root_has_unbounded_memory():
    assert arma.compute_memory(arma.ONE, np.array([1, -1.0])) == arma.UNBOUNDED_MEMORY


@pytest.mark.parametrize("search", ["stepwise", "in_turn", "grid"])
def test_searches_minimise_a_quadratic_within_their_ranges(search):
    def compute_score(order):
        return (order[0] - 7) ** 2 + (order[1] - 9) ** 2

    assert select_order(compute_score, [range(1, 25), range(4)], search) == (7, 3)
