import shutil

import numpy as np
import pytest
from support import TINY, assert_same_forecasts, train_quickly

from tickercast.ensemble.weighted_mean import fit_weights
from tickercast.errors import TickercastError
from tickercast.pipeline.evaluate import evaluate
from tickercast.pipeline.predict import predict
from tickercast.storage.files import read_json

DATA = (*TINY, "data.signal=0.1", "backtest=none")


def read_training_summary(results, fold=0):
    return read_json(results.folder / "folds" / str(fold) / "fold.json")["training"]


def train_ensemble(run_directory, members, *overrides):
    paths = ",".join(f"'{member.folder}'" for member in members)
    return train_quickly(
        run_directory, *DATA, "model=ensemble", f"model.runs=[{paths}]", *overrides
    )


def test_weights_recover_a_known_mix():
    first, second, useless = np.random.default_rng(0).standard_normal((3, 1000))
    weights = fit_weights([first, second, useless], 0.7 * first + 0.3 * second)
    np.testing.assert_allclose(weights, [0.7, 0.3, 0], atol=1e-4)

    certain = np.tile([1.0, 0.0], (4, 1))
    weights = fit_weights([certain, 1 - certain], np.array([0, 0, 0, 1]))
    np.testing.assert_allclose(weights, [0.75, 0.25], atol=1e-3)


def test_seeds_give_the_mean_of_separate_runs(tmp_path):
    single_runs = [
        train_quickly(
            tmp_path / str(seed), *DATA, "model=random_forest", "model.trees=3", f"seed={seed}"
        )
        for seed in range(2)
    ]
    member = ("model@model.members.a=random_forest", "model.members.a.trees=3")
    settings = ("model.members.b=null", "model.seeds=2", "model.weighting=equal")
    ensemble = train_quickly(tmp_path / "both", *DATA, "model=ensemble", *member, *settings)
    first, second = (results.forecasts["forecast"] for results in single_runs)
    assert not np.allclose(first, second)
    np.testing.assert_allclose(ensemble.forecasts["forecast"], (first + second) / 2)


@pytest.mark.parametrize(("target", "column"), [("volatility", "forecast"), ("bands", "p_0")])
def test_saved_runs_keep_their_features_and_are_copied_in(tmp_path, target, column):
    kinds = [("model=mlp", "features=closes"), ("model=linear", "features.transforms.pca=3")]
    target = f"target={target}"
    members = [train_quickly(tmp_path / "runs" / kind[0], *DATA, target, *kind) for kind in kinds]
    ensemble = train_ensemble(tmp_path / "both", members, target)
    weights = read_training_summary(ensemble)["weights"].values()
    expected = sum(w * m.forecasts[column] for w, m in zip(weights, members, strict=True))
    np.testing.assert_allclose(ensemble.forecasts[column], expected, rtol=1e-3)

    shutil.rmtree(tmp_path / "runs")
    moved = ensemble.folder.rename(tmp_path / "moved")
    assert_same_forecasts(evaluate(moved, tmp_path / "again").forecasts, ensemble.forecasts)
    assert_same_forecasts(predict(moved, {"end": "2024-12-20"}).forecasts, ensemble.forecasts)


def test_each_fold_takes_the_same_fold_of_a_saved_walk_forward(tmp_path):
    split = ("split=walk_forward", "split.every=30")
    member = train_quickly(tmp_path / "member", *DATA, "model=linear", *split)
    ensemble = train_ensemble(tmp_path / "both", [member], *split)
    assert member.forecasts["fold"].nunique() == 4
    assert_same_forecasts(ensemble.forecasts, member.forecasts)


def test_a_run_on_the_same_held_out_companies_may_join(tmp_path):
    member = train_quickly(tmp_path / "member", *DATA, "model=arima", "split=companies")
    ensemble = train_ensemble(tmp_path / "both", [member], "split=companies")
    assert_same_forecasts(ensemble.forecasts, member.forecasts)


DATES = "split.val_start=2024-08-01 split.test_start=2024-10-01"


@pytest.mark.parametrize(
    ("member_overrides", "ensemble_overrides", "message"),
    [
        ("target=open", "", "same target"),
        ("target.horizon=2", "", "same target"),
        ("target=bands target.edges=[0.01]", "target=bands target.edges=[0.02]", "same target"),
        (f"{DATES} split.test_start=2024-10-02", DATES, "selected up to 2024-10-01"),
        (f"{DATES} split.val_start=2024-08-02", DATES, "begin on 2024-08-01"),
        ("", "split=companies", "held out for testing"),
        ("data.window=30", "", "data.window=30"),
        ("target=bands", "target=bands target.balance=true", "target.balance=false"),
    ],
)
def test_runs_that_do_not_belong_are_refused(
    tmp_path, member_overrides, ensemble_overrides, message
):
    member = train_quickly(tmp_path / "member", *DATA, "model=linear", *member_overrides.split())
    with pytest.raises(TickercastError, match=message):
        train_ensemble(tmp_path / "both", [member], *ensemble_overrides.split())


def test_an_ensemble_needs_members(tmp_path):
    with pytest.raises(TickercastError, match="no members"):
        train_quickly(
            tmp_path, *DATA, "model=ensemble", "model.members.a=null", "model.members.b=null"
        )
