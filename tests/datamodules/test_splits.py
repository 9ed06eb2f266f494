from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import compose_settings

from tickercast.datamodules.splits import make_folds
from tickercast.errors import TickercastError
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.run_config import RunConfig
from tickercast.market.synthetic import generate_synthetic_panel

BASE = compose_settings("data.window=5")


def split(panel, horizon=1, **settings):
    dataset = ForecastDataset(
        RunConfig.from_dict(BASE | {"target": {"name": "return", "horizon": horizon}}), panel
    )
    return dataset, make_folds({"name": "chronological"} | settings, panel, dataset.usable)


def span(dataset, fold, part):
    dates = pd.DatetimeIndex(dataset.panel.dates[dataset.find_labelled_rows(fold, part)])
    return f"{dates.min():%F} {dates.max():%F}"


def test_dates_and_the_label_gap():
    dataset, (fold,) = split(
        generate_synthetic_panel(2, 66), 3, val_start="2024-11-01", test_start="2024-12-02"
    )
    assert span(dataset, fold, "train") == "2024-10-08 2024-10-28"
    assert span(dataset, fold, "val") == "2024-11-01 2024-11-26"
    assert span(dataset, fold, "test") == "2024-12-02 2024-12-26"


@given(
    st.sampled_from(["chronological", "companies", "walk_forward"]),
    st.integers(1, 8),
    st.integers(0, 50),
)
def test_no_label_reaches_the_next_part(name, horizon, seed):
    whole = generate_synthetic_panel(6, 400, seed=seed)
    panel = whole.take(np.random.default_rng(seed).random(len(whole)) < 0.8)
    dataset, folds = split(panel, horizon, name=name, **({"every": 30} if "walk" in name else {}))
    first_test = min(
        panel.dates[dataset.find_labelled_rows(f, "test")].min()
        for f in folds[-3:]
        if "test" in f.periods
    )
    scored = []
    for fold in folds:
        train, holdout = (
            dataset.find_labelled_rows(fold, "train"),
            dataset.find_labelled_rows(fold, "holdout"),
        )
        assert dataset.label_dates[train].max() < panel.dates[holdout].min()
        for part in fold.scored_splits:
            rows = dataset.find_labelled_rows(fold, part)
            scored += rows.tolist()
            if part == "val":
                assert (dataset.label_dates[rows] < first_test).all()
            if part == "test" or name == "walk_forward":
                assert (dataset.label_dates[holdout].max() < panel.dates[rows]).all()
    assert len(scored) == len(set(scored))


def test_companies_are_divided_60_20_20_and_hidden_until_their_turn():
    panel = generate_synthetic_panel(50, 100)
    dataset, (fold,) = split(panel, name="companies")
    assert Counter(fold.companies.values()) == {"train": 30, "val": 10, "test": 10}
    for part in ("train", "val", "test"):
        assert {
            fold.companies[t] for t in panel["ticker"][dataset.find_labelled_rows(fold, part)]
        } == {part}
    members = fold.hide_held_out(panel).frame.groupby("date")["member"].sum()
    assert members.drop_duplicates().tolist() == [30, 40, 50]


def test_walk_forward_rolls_a_window_over_yearly_blocks():
    dates = {"val_start": "2022-01-01", "test_start": "2023-01-01"}
    dataset, folds = split(
        generate_synthetic_panel(1, 1500), name="walk_forward", train_length="2y", **dates
    )
    assert [span(dataset, fold, *fold.scored_splits) for fold in folds] == [
        "2022-01-03 2022-12-29",
        "2023-01-02 2023-12-29",
        "2024-01-01 2024-12-30",
    ]
    assert span(dataset, folds[-1], "train").startswith("2022-01-03")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"val_start": "2024-12-01", "test_start": "2024-11-01"}, "must follow"),
        ({"test_start": "2031-01-01"}, "must follow"),
        ({"val_start": "01/02/2024"}, "not a date"),
        ({"val_fraction": 0.5, "test_fraction": 0.5}, "add up"),
        ({"name": "companies"}, "at least 3 tickers"),
        ({"name": "walk_forward", "every": "often"}, "not a length"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(TickercastError, match=message):
        split(generate_synthetic_panel(2, 200), **settings)
