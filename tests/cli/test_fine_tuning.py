import shutil

import pytest
from support import assert_same_forecasts, train_quickly, write_prices

import tickercast as tc
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.pipeline.train import resume_run
from tickercast.runs.run_directory import Run

QUICK = ("trainer.max_epochs=1", "trainer.accelerator=cpu", "report=false")
DATA = ("data=synthetic", "data.n_tickers=3", "data.n_bars=200")
SETTINGS = ("model=mlp", "model.lags=2", "model.hidden_size=8", "features=closes", "data.window=10")
EARLY_SPLIT = ("split.val_start=2024-07-01", "split.test_start=2024-08-01")


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return train_quickly(tmp_path_factory.mktemp("parent"), *DATA, *SETTINGS, *EARLY_SPLIT, *QUICK)


def test_a_child_starts_from_the_weights_and_transforms_of_its_parent(parent, tmp_path):
    frozen = (f"init_from={parent.folder}", *DATA, *QUICK, "model.lr=1e-12", "seed=1")
    child = train_quickly(tmp_path, *frozen)
    assert Run(tmp_path).config["model"] == Run(parent.folder).config["model"] | {"lr": 1e-12}
    assert_same_forecasts(child.forecasts[["ticker", "date", "forecast"]], parent.forecasts)


def test_a_child_on_other_tickers_stands_alone(parent, cli, tmp_path):
    shutil.copytree(parent.folder, "parent")
    bars = generate_synthetic_panel(2, 200, seed=5).frame
    write_prices(bars.assign(ticker="X" + bars["ticker"].astype(str)), "other.csv")
    cli("train", "init_from=parent", "data.path=other.csv", *QUICK, "hydra.run.dir=child")
    shutil.rmtree("parent")
    expected = Run("child").forecasts()
    assert set(expected["ticker"]) == {"XS0", "XS1"}
    assert_same_forecasts(tc.predict("child", "data.end=2024-12-20"), expected)
    assert_same_forecasts(tc.train("retrain=child", "report=false").forecasts, expected)
    shutil.rmtree("child/folds")
    Run("child").record(status="interrupted")
    assert_same_forecasts(resume_run(tmp_path / "child").forecasts, expected)


def test_the_test_period_follows_all_that_the_ancestors_saw(parent, tmp_path):
    def fine_tune(source, name, val_start, test_start):
        split = (f"split.val_start={val_start}", f"split.test_start={test_start}")
        return train_quickly(tmp_path / name, f"init_from={source}", *DATA, *QUICK, *split).folder

    with pytest.raises(tc.TickercastError, match=r"split\.test_start=2024-08-01 or later"):
        fine_tune(parent.folder, "early", "2024-06-03", "2024-07-31")
    child = fine_tune(parent.folder, "child", "2024-06-03", "2024-08-01")
    grandchild = fine_tune(child, "grandchild", "2024-09-02", "2024-10-01")
    assert Run(grandchild).parent["trained_before"].startswith("2024-07-01")  # the first run's
    with pytest.raises(tc.TickercastError, match="before 2024-10-01"):
        fine_tune(grandchild, "last", "2024-06-03", "2024-09-16")

    ensemble = ("model=ensemble", f"model.runs={child}", "data.window=10")
    split = ("split.val_start=2024-06-03", "split.test_start=2024-08-01")
    with pytest.raises(tc.TickercastError, match="fine-tuned from has seen"):
        train_quickly(tmp_path / "ensemble", *DATA, *ensemble, *split)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.hidden_size=9", "do not fit this model"),
        ("target=bands", "do not fit this model"),
        ("model=gru", "these differ: model.name"),
        ("features.transforms.scale=robust", "these differ: features.transforms.scale"),
        ("experiment=company_gru", "Drop experiment="),
        ("model.hiden_size=9", "Did you mean 'hidden_size'"),
    ],
)
def test_incompatible_overrides_are_refused(override, message, parent, tmp_path):
    with pytest.raises(tc.TickercastError, match=message):
        train_quickly(tmp_path, f"init_from={parent.folder}", *DATA, override)


def test_a_model_without_a_network_is_refused(tmp_path):
    train_quickly(tmp_path / "parent", *DATA, *QUICK, "data.window=20", "model=linear")
    with pytest.raises(tc.TickercastError, match="trains no network"):
        train_quickly(tmp_path / "child", f"init_from={tmp_path / 'parent'}", *DATA)


def test_each_trial_of_a_sweep_is_fine_tuned(parent, cli, trial_limit):
    trial_limit["count"] = 2
    sweep = ("-m", f"init_from={parent.folder}", "model.lr=1e-12,1e-2", "hydra.sweep.dir=sweep")
    cli("train", *sweep, *DATA, *QUICK)
    frozen, trained = (Run(f"sweep/{index}").forecasts() for index in (0, 1))
    assert_same_forecasts(frozen[["ticker", "date", "forecast"]], parent.forecasts)
    assert not trained["forecast"].equals(frozen["forecast"])
