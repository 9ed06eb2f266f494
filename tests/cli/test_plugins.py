import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import TINY

from tickercast.runs.run_directory import Run, find_runs

QUICK = (*TINY, "trainer.max_epochs=1", "trainer.accelerator=cpu", "report=false")
PLUGIN = "plugins=my ideas/my_idea.py"
IDEA = (PLUGIN, "model=gated", "features=with_peak", "target=open_to_close")
LEAST_SQUARES = """
import numpy as np
from tickercast import TickercastError
from tickercast.classical.base import CLASSICAL
from tickercast.classical.tabular import TabularModel

@CLASSICAL.register("ols")
class LeastSquares(TabularModel):
    def learn(self, train, val, seed):
        if self.target.n_classes > 2:
            raise TickercastError(f"ols cannot forecast target={self.target.name}.")
        self.arrays["weights"] = np.linalg.lstsq(train.values, train.labels, rcond=1e-3)[0]
        return {}

    def predict(self, values):
        return values @ self.arrays["weights"]
"""


@pytest.fixture(autouse=True)
def source(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path / "my ideas", ignore=ignored)
    return tmp_path / "my ideas" / "my_idea.py"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_run_imports_its_plugins_only_when_told_to(cli, forget_plugins, source):
    assert "no_change" in cli("train", *QUICK, *IDEA, "hydra.run.dir=run").out
    shutil.copytree("run", "unfinished")
    Run("unfinished").record(status="interrupted")
    Path("runs").mkdir()
    shutil.copytree("run", "runs/0")
    for command in (
        ["predict", "run=run"],
        ["evaluate", "run=run"],
        ["evaluate", "run=runs"],
        ["train", "resume=unfinished"],
        ["train", "retrain=run", "report=false"],
    ):
        forget_plugins()
        assert "plugins=PATH/TO/my_idea.py" in cli(*command, expect=2).err
        assert "my_idea" not in sys.modules
        assert not cli(*command, PLUGIN).err

    edit(source, 'close"] / peak)', 'close"] / peak) * 2')
    assert "my_idea.py was edited since training" in cli("predict", "run=run", PLUGIN).err
    edit(source, "2 * hidden_size", "4 * hidden_size + 0")
    assert "Undo the edit" in cli("predict", "run=run", PLUGIN, expect=2).err


def test_an_ensemble_of_saved_runs_needs_their_plugins_typed(cli, forget_plugins):
    cli("train", *QUICK, PLUGIN, "model=gated", "hydra.run.dir=run")
    forget_plugins()
    ensemble = ("train", *QUICK, "model=ensemble", "model.runs=[run]")
    assert "plugins=PATH/TO/my_idea.py" in cli(*ensemble, expect=2).err
    cli(*ensemble, PLUGIN, "hydra.run.dir=both")
    forget_plugins()
    assert "plugins=PATH/TO/my_idea.py" in cli("predict", "run=both", expect=2).err


def test_a_sweep_ranks_own_and_built_in_models_and_resumes_only_if_told(cli, forget_plugins):
    cli("train", "-m", *QUICK, PLUGIN, "model=gated,linear", "hydra.sweep.dir=sweep")
    assert [run.status for run in find_runs(Path("sweep"))] == ["finished"] * 2
    forget_plugins()
    assert "type this argument again: plugins=" in cli("train", "resume=sweep", expect=2).err
    assert "gated" in cli("train", "resume=sweep", PLUGIN).out

    forget_plugins()
    cli("predict", "run=sweep/1")  # it names nothing of the plugin's
    cli("train", *QUICK, "model=linear", "seed=1", "hydra.run.dir=sweep/later")
    cli("evaluate", "run=sweep", "hydra.run.dir=board")
    linear = pd.read_csv("board/leaderboard.csv", index_col=0).loc["linear"]
    assert (linear["trials"], linear["seeds"]) == (1, 2)


def test_a_strangers_search_cannot_slip_a_plugin_into_its_trials(cli):
    Path("sweep").mkdir()
    saved = {
        "arguments": ["search=random", "model.lr=interval(0.1,0.2)"],
        "choices": [{"model.lr": 0.1, "plugins": "'my ideas/my_idea.py'"}],
    }
    Path("sweep/sweep.json").write_text(json.dumps(saved))
    assert "not of this search" in cli("train", "resume=sweep", expect=2).err
    saved = {"arguments": ["search=random", "+search.space={plugins:theirs.py}"], "choices": []}
    Path("sweep/sweep.json").write_text(json.dumps(saved))
    assert "search.space cannot hold plugins" in cli("train", "resume=sweep", expect=2).err
    assert not find_runs(Path("sweep"))


def test_spawned_and_launched_processes_find_the_plugin(cli):
    cli("train", *QUICK, *IDEA, "trainer.devices=2")
    cli("train", "-m", *QUICK, *IDEA, "hydra/launcher=submitit_local")
    assert [run.status for run in find_runs(Path("outputs"))] == ["finished"] * 2


def test_the_example_keeps_the_contract_and_a_peeking_network_does_not(cli, source):
    report = cli("check", PLUGIN, "model=gated", "features=with_peak").out
    assert "ok       serves target=open_to_close" in report
    assert "skipped" not in report
    edit(source, "x.flatten(1)", "(x - x.mean(0)).flatten(1)")
    report = cli("check", PLUGIN, "model=gated", expect=1).out
    assert "FAILED   forecasts a row the same in any batch" in report
    assert "FAILED   sees no later bar" in report


def test_check_tells_a_refusal_from_a_crash_in_a_classical_model(cli, source):
    (source.parent / "ols.py").write_text(LEAST_SQUARES)
    (source.parent / "model" / "ols.yaml").write_text("{name: ols, lags: 1, max_rows: null}")
    report = cli("check", "plugins=my ideas/ols.py", "model=ols", expect=1).out
    assert "ok       learns what was planted" in report
    assert "skipped  serves target=bands" in report
    assert "FAILED   serves target=direction" in report


def test_a_feature_that_knows_the_future_is_refused(cli, source):
    edit(source, 'np.log(panel["close"] / peak)', 'np.log(panel.lag(panel["close"], -1) / peak)')
    assert "looks into the future" in cli("train", *QUICK, *IDEA, expect=2).err


def test_names_that_are_taken_are_refused(cli, source):
    shutil.copy(source, "random.py")
    assert "Rename the file" in cli("train", "plugins=random.py", expect=2).err
    edit(source, 'register("gated")', 'register("gru")')
    assert "has a network named 'gru'" in cli("train", PLUGIN, expect=2).err
