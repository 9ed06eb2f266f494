"""All trials of a sweep train on the data that the sweep stored when it started."""

from pathlib import Path

import pytest
from support import write_prices

from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.runs.run_directory import Run, find_runs

BARS = generate_synthetic_panel(3, 300).frame
PRICES, SWEEP = "prices, daily.csv", Path("sweep,1")
ARGUMENTS = ("train", "-m", "model=linear", "data.window=20", f"hydra.sweep.dir={SWEEP}")


def interrupt_and_append_bars(cli, *overrides):
    write_prices(BARS[BARS["date"] < "2024-12-01"], PRICES)
    cli(*ARGUMENTS, f"data.path={PRICES}", *overrides, expect=130)
    write_prices(BARS, PRICES)


def get_last_dates():
    assert {trial.status for trial in find_runs(SWEEP)} == {"finished"}
    return [trial.manifest["data"]["last_date"][:10] for trial in find_runs(SWEEP)]


@pytest.mark.parametrize(
    "overrides",
    [
        ("model.lags=1,2,3",),
        ("data.tickers=S0,S1,S2",),
        ("search=random", "search.trials=3", "model.alpha=interval(1,9)"),
    ],
)
def test_pending_trials_ignore_appended_bars(overrides, cli, trial_limit):
    interrupt_and_append_bars(cli, *overrides)
    trial_limit["count"] = 2
    cli("train", f"resume={SWEEP}")
    assert get_last_dates() == ["2024-11-29"] * 3


def test_a_format_1_sweep_resumes_on_the_data_of_its_trials(cli, trial_limit):
    interrupt_and_append_bars(cli, "model.lags=1,2,3")
    for path in SWEEP.glob(".data-*"):
        path.unlink()
    for trial in find_runs(SWEEP):
        trial.manifest = {k: v for k, v in trial.manifest.items() if "checksum" not in k}
        trial.record(format_version=1)
    Path(PRICES).unlink()
    trial_limit["count"] = 2
    assert not cli("train", f"resume={SWEEP}").err
    assert get_last_dates() == ["2024-11-29"] * 3


def test_a_trial_without_data_fails_alone(cli, trial_limit):
    trial_limit["count"] = 2
    write_prices(BARS, "a.csv")
    cli(*ARGUMENTS, "data.path=absent.csv,a.csv")
    assert [trial.status for trial in find_runs(SWEEP)] == ["failed", "finished"]
    assert "absent.csv" in Run(SWEEP / "0").reason
