"""What must hold for every named set, and for the matrix that a set becomes."""

import pickle
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tickercast.errors import TickercastError
from tickercast.features import feature_set
from tickercast.features.base import FEATURES, Feature
from tickercast.features.feature_set import FeatureSet
from tickercast.features.leak_check import check_features
from tickercast.features.trend import Returns
from tickercast.market.panel import PRICES
from tickercast.market.sources import load_panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.storage import disk_matrix

SETS = sorted(path.stem for path in (files("tickercast.conf") / "features").glob("*.yaml"))


@pytest.fixture(scope="module")
def all_columns(named_set):
    return named_set("all")["columns"] | named_set("closes")["columns"]


@pytest.mark.parametrize("name", SETS)
def test_named_sets_do_not_leak_and_are_known_after_their_history(named_set, name):
    panel = generate_synthetic_panel(n_tickers=3, n_bars=850).assign(score=np.sin(np.arange(2550)))
    features = FeatureSet(named_set(name)["columns"])
    check_features(features, panel)
    values, _ = features.compute_matrix(panel)
    assert values.dtype == np.float32
    assert features.history < 850
    assert np.isfinite(values[panel.position >= features.history - 1]).all()


def test_every_feature_is_in_a_tested_set(all_columns, named_set):
    others = (named_set(name)["columns"] for name in ("broad_market", "alpha158", "portfolio"))
    assert sorted(set(all_columns).union(*others)) == FEATURES.names()


@pytest.mark.parametrize(
    ("name", "width"), [("closes", 2), ("return_bands", 26), ("arima_to_transformer", 16)]
)
def test_study_sets_have_their_widths(stocks, named_set, compute, name, width):
    assert compute(stocks, **named_set(name)["columns"]).shape[1] == width


def test_the_indicator_branch_comes_last(stocks, named_set, compute):
    names = list(compute(stocks, **named_set("two_branch")["columns"]))
    assert names[7:] == ["sma_gap_60", "macd_line"]


def test_periods_can_be_overridden(stocks, named_set, compute):
    overrides = ("features.columns.rsi.period=7", "~features.columns.adx")
    actual = compute(stocks, **named_set("return_bands", *overrides)["columns"])
    assert "rsi_7" in actual
    assert "adx_14" not in actual


@given(st.lists(st.floats(-12, 9), min_size=4, max_size=4))
def test_the_scale_of_prices_does_not_matter(stocks, all_columns, compute, exponents):
    factors = 10 ** np.array(exponents)[stocks.ticker_ids]
    scaled = stocks.assign(**{name: stocks[name] * factors for name in PRICES})
    assert_allclose(compute(scaled, **all_columns), compute(stocks, **all_columns), 1e-5, 1e-5)


def test_a_split_makes_no_jump(stocks, all_columns, compute):
    shares = np.where(stocks.position < 200, 7, 1)
    split = stocks.assign(quoted_close=stocks["close"] * shares, volume=stocks["volume"] / shares)
    assert_allclose(compute(split, **all_columns), compute(stocks, **all_columns), 1e-5, 1e-5)


def test_nothing_is_computed_across_a_gap(stocks, all_columns, compute):
    after = stocks.position >= 130
    gapped = stocks.take((stocks.position < 100) | after)
    actual = compute(gapped, **all_columns)[gapped.dates >= stocks.dates[130]]
    assert_allclose(actual, compute(stocks.take(after), **all_columns), 1e-5, 1e-5)


@pytest.mark.parametrize("bars", [1, 2, 15])
def test_short_histories_give_the_same_values(stocks, all_columns, compute, bars):
    first = stocks.position < bars
    actual = compute(stocks.take(first), **all_columns)
    assert_allclose(actual, compute(stocks, **all_columns)[first], 1e-5, 1e-5)


def test_history_is_long_enough_and_not_much_longer(stocks, all_columns, compute):
    for name, settings in all_columns.items():
        expected = compute(stocks, **{name: settings})

        def compute_max_error(bars, name=name, settings=settings, expected=expected):
            """The largest change in a last bar, in standard deviations of its column."""
            recent = stocks.take(stocks.count_remaining_bars() < bars)
            actual = compute(recent, **{name: settings}).to_numpy()[recent.last_rows]
            errors = (actual - expected.to_numpy()[stocks.last_rows]) / expected.std().to_numpy()
            return np.nan_to_num(np.abs(errors), nan=np.inf).max()

        history = FeatureSet({name: settings}).history
        assert compute_max_error(history) < 0.005, name
        assert history == 1 or compute_max_error(history // 2) > 0.005, name


def test_an_extra_column_is_renamed_if_a_feature_has_its_name(stocks, compute, caplog):
    actual = compute(stocks.assign(return_1=7.0), returns={})
    assert list(actual) == ["return_1", "return_1_extra"]
    assert_array_equal(actual["return_1"], compute(stocks, returns={})["return_1"])
    assert (actual["return_1_extra"] == 7).all()
    assert "return_1_extra" in caplog.text


def test_infinite_values_are_unknown(one_ticker, compute):
    actual = compute(one_ticker([1, 1, 1], ratio=[np.inf, 1e300, 2]))
    assert_array_equal(actual["ratio"], [np.nan, np.nan, 2])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no features"),
        ({"rsii": {}}, "Did you mean 'rsi'"),
        ({"rsi": {"period": 1}}, "features.columns.rsi.period=1"),
        ({"returns": {"periods": []}}, "features.columns.returns.periods"),
        ({"returns": {"periods": [2, 2]}}, "second column named 'return_2'"),
        ({"macd": {"fast": 30}}, "below macd.slow"),
        ({"ranks": {"of": {"rsi": {"periods": 3}}}}, "features.columns.ranks.of.rsi"),
        ({"zscores": {"extras": ["roe"]}}, "Unknown extra column 'roe'"),
        ({"log_differences": {"of": ["clsoe"]}}, "Did you mean 'close'"),
    ],
)
def test_mistakes_are_explained(stocks, columns, message):
    with pytest.raises(TickercastError, match=message):
        FeatureSet(columns).compute_matrix(stocks)


def test_a_column_of_the_wrong_length_is_refused(stocks, register):
    class Short(Feature):
        history = 2

        def columns(self, panel):
            yield "step", np.diff(panel["close"])

    register("short", Short)
    with pytest.raises(TickercastError, match="one value for each"):
        FeatureSet({"short": {}}).compute_matrix(stocks)


def test_a_damaged_cache_entry_is_computed_again(stocks, monkeypatch, tmp_path):
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path))
    monkeypatch.setattr(feature_set, "MIN_CACHED_ROWS", 0)
    expected = FeatureSet({"returns": {}}).compute_matrix(stocks)[0]
    entry = max(tmp_path.glob("prepared/*"), key=lambda path: path.stat().st_size)
    content = entry.read_bytes()
    entry.write_bytes(content[:1000] + b"data" + content[1004:])
    assert_array_equal(FeatureSet({"returns": {}}).compute_matrix(stocks)[0], expected)


def test_only_built_in_features_are_cached(stocks, register, monkeypatch, tmp_path):
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path))
    monkeypatch.setattr(feature_set, "MIN_CACHED_ROWS", 0)
    calls, columns = [], Returns.columns
    monkeypatch.setattr(Returns, "columns", lambda *args: calls.append(1) or columns(*args))

    def is_recomputed(panel, **features):
        calls.clear()
        FeatureSet(features).compute_matrix(panel)
        return bool(calls)

    values, names = FeatureSet({"returns": {}}).compute_matrix(stocks)
    assert not is_recomputed(stocks, returns={})
    again, names_again = FeatureSet({"returns": {}}).compute_matrix(stocks)
    assert_array_equal(again, values)
    assert names_again == names
    assert is_recomputed(stocks, returns={"periods": [2]})
    assert is_recomputed(stocks.assign(member=stocks.position > 5), returns={})
    register("mine", type("Mine", (Returns,), {"__module__": "my_features"}))
    for _ in range(2):
        assert is_recomputed(stocks, mine={})
        assert is_recomputed(stocks, ranks={"of": {"mine": {}}})


def test_real_prices_do_not_leak(real_data, all_columns):
    panel = load_panel({"name": "ohlcv", "path": str(real_data / "yahoo")})
    features = FeatureSet(all_columns)
    check_features(features, panel)
    assert np.isfinite(features.compute_matrix(panel)[0][panel.position >= features.history]).all()


@pytest.mark.parametrize("limit_gb", ["1", "0"])
def test_a_matrix_on_disk_equals_the_one_in_memory(stocks, monkeypatch, tmp_path, limit_gb):
    formulas = {"mean": "Mean(returns, 5)", "rank": "rank(returns)", "body": "close / open"}
    features = FeatureSet({"returns": {}}, formulas)
    expected, expected_names = features.compute_matrix(stocks)
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path))
    monkeypatch.setenv("TICKERCAST_CACHE_GB", limit_gb)
    monkeypatch.setattr(feature_set, "MIN_CACHED_ROWS", 0)
    monkeypatch.setattr(feature_set, "MIN_DISK_VALUES", 0)
    monkeypatch.setattr(disk_matrix, "BLOCK_BYTES", 1000)
    rows = np.random.default_rng(0).integers(len(stocks), size=200)
    for attempt in ("written", "reopened", "damaged"):
        if attempt == "damaged":
            for entry in tmp_path.glob("prepared/*"):
                entry.write_bytes(b"data" + entry.read_bytes()[4:])
        matrix, names = features.open_matrix(stocks)
        assert isinstance(matrix, disk_matrix.DiskMatrix)
        assert names == expected_names
        for index in (slice(None), rows, rows[:0], stocks.position > 5):
            assert_array_equal(matrix[index], expected[index])
    assert_array_equal(pickle.loads(pickle.dumps(matrix)), expected)


def test_the_matrix_stays_in_memory_if_the_cache_cannot_be_written(stocks, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr(feature_set, "MIN_CACHED_ROWS", 0)
    monkeypatch.setattr(feature_set, "MIN_DISK_VALUES", 0)
    assert isinstance(FeatureSet({"returns": {}}).open_matrix(stocks)[0], np.ndarray)
