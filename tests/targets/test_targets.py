import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import huber
from scipy.stats import spearmanr, zscore

from tickercast.errors import TickercastError
from tickercast.market.panel import Panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.targets.base import make_target

nan = np.nan


def make_panel(close, ticker="A", **columns):
    dates = pd.bdate_range("2020-01-06", periods=len(close))
    return pd.DataFrame({"ticker": ticker, "date": dates, "close": close} | columns)


def compute_labels(frame, name, **keys):
    return make_target({"name": name} | keys).labels(Panel.from_bars(frame))


def test_return_and_open():
    frame = make_panel([100, 110, 99, 99], open=[1, 105, 121, 90])
    np.testing.assert_allclose(compute_labels(frame, "return").actual, np.log([1.1, 0.9, 1, nan]))
    np.testing.assert_allclose(
        compute_labels(frame, "return", horizon=2).actual, np.log([0.99, 0.9, nan, nan])
    )
    np.testing.assert_allclose(
        compute_labels(frame, "open").actual, np.log([1.05, 1.1, 90 / 99, nan])
    )


def test_open_needs_opens():
    with pytest.raises(TickercastError, match="open column"):
        compute_labels(make_panel([1, 2]), "open")


def test_direction_leaves_out_and_counts_unchanged_closes():
    result = compute_labels(make_panel([5, 6, 6, 4]), "direction")
    np.testing.assert_array_equal(result.actual, [1, nan, 0, nan])
    assert result.left_out == {"unchanged closes": 1}


@pytest.mark.parametrize("price", [100, 3.0, 0.7, 12345.0])
@pytest.mark.parametrize(
    ("factor", "band"), [(0.9899, 0), (0.99, 1), (0.9999, 1), (1, 2), (1.0099, 2), (1.01, 3)]
)
def test_an_edge_belongs_to_the_band_above(price, factor, band):
    assert compute_labels(make_panel([price, round(price * factor, 8)]), "bands").actual[0] == band


def test_edges_must_rise():
    with pytest.raises(TickercastError, match="rising"):
        make_target({"name": "bands", "edges": [0.01, 0]})


def test_volatility_leaves_out_flat_bars():
    frame = make_panel([10] * 4, high=[11, 12, 10, 15], low=[10] * 4)
    daily = compute_labels(frame, "volatility")
    np.testing.assert_allclose(daily.actual, np.log(0.001 + np.log([1.2, nan, 1.5, nan])))
    assert daily.left_out == {"flat bars": 1}
    over_three = compute_labels(frame, "volatility", horizon=3).actual[0]
    assert over_three == pytest.approx(np.log(0.001 + (np.log(1.2) + np.log(1.5)) / 2))


def test_volatility_of_closes_alone():
    actual = compute_labels(make_panel([100, 110, 99]), "volatility").actual
    np.testing.assert_allclose(actual, np.log(0.001 + np.abs(np.log([1.1, 0.9, nan]))))


def test_har_matches_statsmodels():
    panel = generate_synthetic_panel(1, 600, clustering=0.5)
    target = make_target({"name": "volatility"})
    rows = np.arange(70, 500)
    fitted = target.fit_baselines(panel, target.labels(panel), rows)
    ranges = pd.Series(np.log(panel["high"] / panel["low"]))
    terms = pd.DataFrame({n: np.log(0.001 + ranges.rolling(n).mean()) for n in (1, 5, 22, 66)})
    design = sm.add_constant(terms)
    reference = sm.OLS(terms[1].shift(-1)[rows], design.loc[rows]).fit().predict(design[500:])
    forecasts = target.baselines(panel, np.arange(500, 600), fitted)
    np.testing.assert_allclose(forecasts["har"], reference)
    np.testing.assert_allclose(forecasts["last_value"], terms[1][500:])


def test_rank_is_among_tickers_whose_return_ends_on_the_same_date():
    moves = {"A": [10, 12, 12], "B": [10, 9, 9], "C": [10, 11, 11], "D": [10, 10, 50]}
    frame = pd.concat(
        [make_panel(close, ticker) for ticker, close in moves.items()], ignore_index=True
    )
    result = compute_labels(frame.drop(index=10), "rank")  # D misses the second date
    np.testing.assert_allclose(result.actual[[0, 3, 6, 9]], [1 / 3, -1 / 3, 0, nan], atol=1e-12)


def test_losses_match_scipy():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_t(3, (40, 2)), columns=["actual", "forecast"])
    table = table.assign(scale=rng.uniform(0.5, 2, 40), date=np.repeat([1, 2], 20))
    errors = (table["actual"] - table["forecast"]) / table["scale"]
    np.testing.assert_allclose(
        make_target({"name": "return"}).row_losses(table), huber(1.345, errors)
    )
    first_date = make_target({"name": "rank"}).row_losses(table)[:20].mean()
    assert -first_date == pytest.approx(spearmanr(table["actual"][:20], table["forecast"][:20])[0])


BARS = {"close": [100, 110, 99, 120, 90], "open": [98, 105, 121, nan, 96]}


@pytest.mark.parametrize(
    ("name", "entry", "horizon", "ratios"),
    [
        ("return", "tradable", 1, [121 / 105, 120 / 121, 96 / 120, nan, nan]),
        ("return", "tradable", 2, [120 / 105, 96 / 121, nan, nan, nan]),
        ("return", "next_close", 1, [99 / 110, 120 / 99, 90 / 120, nan, nan]),
        ("open", "tradable", 1, [121 / 105, nan, 96 / 120, nan, nan]),
        ("open", "next_close", 1, [121 / 110, nan, 96 / 120, nan, nan]),
    ],
)
def test_a_label_runs_for_the_horizon_from_its_entry(name, entry, horizon, ratios):
    actual = compute_labels(make_panel(**BARS), name, entry=entry, horizon=horizon).actual
    np.testing.assert_allclose(actual, np.log(ratios))


def test_classes_and_ranks_start_from_the_entry():
    frame = make_panel(**BARS)
    for name, expected in {"direction": [1, 0, 0], "bands": [3, 1, 0]}.items():
        assert compute_labels(frame, name, entry="tradable").actual[:3].tolist() == expected
    frame = pd.concat([frame, make_panel([50] * 5, "B")])
    assert compute_labels(frame, "rank", entry="tradable").actual[1] == -0.25
    assert compute_labels(frame, "rank", entry="next_close").actual[1] == 0.25


def test_a_suspended_bar_neither_starts_nor_ends_a_tradable_label():
    frame = make_panel([10, 11, 12, 12, 13, 14, 15], volume=[5, 5, 5, 0, 5, 5, 5])
    actual = compute_labels(frame, "return", entry="next_close").actual
    assert np.isfinite(actual).tolist() == [True, False, False, True, True, False, False]
    currency = compute_labels(frame.assign(volume=0), "return", entry="next_close").actual
    assert np.isfinite(currency).sum() == 5


def test_zscore_matches_scipy():
    panel = generate_synthetic_panel(30, 20)
    opens = panel["open"].reshape(30, 20)
    expected = zscore(opens[:, 2:] / opens[:, 1:-1]).clip(-2, 2)
    actual = make_target({"name": "zscore", "clip": 2}).labels(panel).actual
    np.testing.assert_allclose(actual.reshape(30, 20)[:, :-2], expected)


def test_zscore_net_of_market_and_sector_matches_statsmodels():
    panel = generate_synthetic_panel(30, 100, market=0.5)
    panel = panel.assign(sector=np.where(panel.ticker_ids < 25, panel.ticker_ids % 3, nan))
    settings = {"name": "zscore", "entry": "close", "beta_neutral": True, "sectors": "sector"}
    actual = make_target(settings).labels(panel).actual.reshape(30, 100)[:, 80]
    closes = panel["close"].reshape(30, 100)
    returns = np.diff(np.log(closes))[:, :80]
    slopes = [sm.OLS(row, returns.mean(axis=0)).fit().params[0] for row in returns]
    dummies = pd.get_dummies(panel["sector"][::100], dummy_na=True, dtype=float)
    fit = sm.OLS(closes[:, 81] / closes[:, 80], np.column_stack([slopes, dummies])).fit()
    np.testing.assert_allclose(actual, zscore(fit.resid).clip(-3, 3))


@pytest.mark.parametrize(("column", "message"), [("gics", "further columns"), ("pe", "integer")])
def test_sectors_must_be_a_column_of_codes(column, message):
    with pytest.raises(TickercastError, match=f"target.sectors={column} .*{message}"):
        compute_labels(make_panel([1, 2, 3], pe=1.5), "zscore", sectors=column)
