"""`target.entry` in the parts that derive their own labels, dates or trials from the target."""

import pytest
from support import TINY, assert_same_forecasts, train_quickly

from tickercast.errors import TickercastError
from tickercast.runs.run_directory import Run
from tickercast.scoring.trials import group_trials
from tickercast.targets.price_change import Return

DATA = (*TINY, "backtest=none")


@pytest.mark.parametrize("model", ["model.mixture=3", "model=gan"])
def test_a_return_behind_classes_starts_at_their_entry(model, tmp_path, monkeypatch):
    entries = set()
    change = Return.change
    monkeypatch.setattr(Return, "change", lambda t, p: entries.add(t.entry) or change(t, p))
    overrides = ("target=bands", "target.entry=tradable", "trainer.fast_dev_run=true")
    train_quickly(tmp_path, *DATA, model, *overrides)
    assert entries == {"tradable"}


def test_a_saved_run_with_a_later_entry_may_join_an_ensemble(tmp_path):
    member = train_quickly(tmp_path / "member", *DATA, "model=linear", "target=rank")
    ensemble = ("model=ensemble", f"model.runs={member.folder}", "target=rank")
    assert_same_forecasts(
        train_quickly(tmp_path / "both", *DATA, *ensemble).forecasts, member.forecasts
    )


def test_a_model_of_the_series_refuses_a_later_entry(tmp_path):
    with pytest.raises(TickercastError, match=r"Set target\.entry=close"):
        train_quickly(tmp_path, *DATA, "model=arima", "target.entry=tradable")


def test_a_run_stored_without_an_entry_is_the_trial_that_starts_at_the_close(tmp_path):
    runs = [
        Run.create(tmp_path / str(seed), {"seed": seed, "model": {"name": "gru"}, "target": target})
        for seed, target in enumerate([{"name": "rank"}, {"name": "rank", "entry": "close"}])
    ]
    assert len(group_trials(runs)["gru"]) == 1
