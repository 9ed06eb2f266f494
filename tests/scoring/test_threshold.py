"""The decision threshold and ROC AUC."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from support import TINY, assert_same_forecasts, train_quickly, write_prices

import tickercast as tc
from tickercast.market.panel import PRICES
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.scoring.metrics import compute_roc_auc
from tickercast.scoring.threshold import choose_threshold

CLASSIFIER = ("model=linear", "target=direction")


def test_the_threshold_lies_between_the_classes():
    assert choose_threshold(np.array([0.6, 0.7, 0.9, 0.8]), np.array([0, 0, 1, 1])) == 0.75
    assert choose_threshold(np.array([0.6, 0.6 + 1e-8]), np.array([0, 1])) is None
    assert choose_threshold(np.array([0.6, 0.7]), np.array([1, 1])) is None


@given(st.integers(0, 1000))
def test_no_other_threshold_has_a_higher_macro_f1(seed):
    rng = np.random.default_rng(seed)
    probabilities, classes = rng.integers(1, 6, 40) / 10, rng.integers(2, size=40)

    def compute_f1(threshold):
        return sk.f1_score(classes, probabilities > threshold, average="macro")

    expected = max(map(compute_f1, np.unique(probabilities)[:-1]))
    assert compute_f1(choose_threshold(probabilities, classes)) == pytest.approx(expected)


@pytest.mark.parametrize("class_count", [2, 4])
def test_roc_auc_matches_scikit_learn_with_ties(class_count):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(class_count), 12)[rng.integers(12, size=300)]
    actual = rng.multinomial(1, probabilities).argmax(axis=1)
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    expected = sk.roc_auc_score(actual, scores, multi_class="ovr")
    assert compute_roc_auc(probabilities, actual) == pytest.approx(expected)
    assert np.isnan(compute_roc_auc(probabilities, np.zeros_like(actual)))


def test_the_threshold_is_chosen_on_validation_rows_and_stored(tmp_path):
    bars = generate_synthetic_panel(3, 400, signal=0.05).frame
    factors = np.where(bars["date"] >= "2024-09-02", 1 + np.arange(len(bars)) % 3 / 10, 1)
    altered = bars.assign(**{name: bars[name] * factors for name in PRICES})
    settings = (*CLASSIFIER, "decision_threshold=auto", "split.test_start=2024-09-02")
    runs = [
        train_quickly(
            tmp_path / name, *settings, f"data.path={write_prices(frame, tmp_path / 'p.csv')}"
        )
        for name, frame in (("original", bars), ("altered", altered))
    ]
    val = runs[0].forecasts.query("split == 'val'")
    threshold = choose_threshold(val["p_1"].to_numpy(), val["actual"].to_numpy(int))
    for table in (run.forecasts for run in runs):
        assert (table["forecast"] == (table["p_1"] > threshold)).all()
        assert (table["forecast"] != (table["p_1"] > 0.5)).any()
    test = runs[0].forecasts.query("split == 'test'").dropna(subset="actual")
    expected = sk.roc_auc_score(test["actual"], test["p_1"])
    assert runs[0].metrics["test"]["model"]["roc_auc"] == pytest.approx(expected)
    between = test[(test["p_1"] > threshold) != (test["p_1"] > 0.5)]
    assert_same_forecasts(tc.predict(runs[0], f"data.end={between['date'].iloc[0]:%F}"), test)


@pytest.mark.parametrize(("setting", "threshold"), [("null", 0.5), ("0.49", 0.49)])
def test_a_fixed_threshold(tmp_path, setting, threshold):
    table = train_quickly(tmp_path, *TINY, *CLASSIFIER, f"decision_threshold={setting}").forecasts
    assert (table["forecast"] == (table["p_1"] > threshold)).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["decision_threshold=0.6", "target=bands"], "needs two classes"),
        (["decision_threshold=1.5", "target=direction"], "decision_threshold=1.5 is not valid"),
    ],
)
def test_an_unusable_threshold_is_refused(tmp_path, overrides, message):
    with pytest.raises(tc.TickercastError, match=message):
        train_quickly(tmp_path, *TINY, "model=linear", *overrides)
