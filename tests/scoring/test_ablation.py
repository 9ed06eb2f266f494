import shutil
import subprocess

import pandas as pd
import pytest
from report.page_reading import read_page_text
from scoring.saved_runs import BEST, generate_noise, save_run

from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.pipeline.compare import compare_trials
from tickercast.report.ablation_files import write_ablation_files
from tickercast.report.ablation_terminal import print_ablation
from tickercast.runs.run_directory import Run, find_runs
from tickercast.runs.sweep_file import Arm, format_trial_name, read_arms, write_sweep_file
from tickercast.scoring.ablation import build_ablation
from tickercast.scoring.trials import group_trials
from tickercast.storage.files import write_json

ODD_NAME = r"+a_b=[1,2] c={d:$50%}&\input{x}#~^"


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")

    def save_arm(name, forecast, noise_seeds, **options):
        runs = [
            save_run(directory, "gru", forecast + generate_noise(noise, 0.0005), seed, **options)
            for seed, noise in enumerate(noise_seeds)
        ]
        return Arm(name, runs, [])

    failed = Run.create(directory / "failed", {"model": {"name": "gru"}})
    failed.record(status="failed", reason="the loss is nan")
    return build_ablation(
        [
            save_arm("first", BEST, [0, 1]),
            save_arm("longer", BEST, [0], target={"name": "return", "horizon": 2}),
            save_arm("no signal", 0, [2, 3]),
            save_arm(ODD_NAME, BEST, [4, 5], edit=lambda table: table[table["ticker"] != "S00"]),
            save_arm("repeated", BEST, [0, 1]),
            save_arm("other prices", BEST, [0], panel=generate_synthetic_panel(20, 400, seed=1)),
            Arm("failed", [], [failed]),
        ]
    )


def test_arms_share_a_table_only_if_their_labels_agree(ablation):
    assert [list(table.table.index) for table in ablation.tables] == [
        ["first", "no signal", ODD_NAME, "repeated", "failed"],
        ["longer"],
        ["other prices"],
    ]
    assert ablation.tables[0].row_count == 19 * 199


def test_only_the_real_difference_is_significant(ablation):
    table = ablation.tables[0].table
    assert list(table.index[table["p_holm"] < 0.05]) == ["no signal"]
    arm = table.loc["no signal"]
    assert 0 < arm["lower"] < arm["difference"] < arm["upper"]
    assert arm["difference"] == pytest.approx(arm["loss"] - table.loc["first", "loss"])
    assert arm["p_holm"] == pytest.approx(3 * arm["p"])


def test_failed_and_repeated_arms_are_reported(ablation):
    table = ablation.tables[0].table
    assert table.loc["failed", "seeds"] == 0
    assert table["same_as"].dropna().to_dict() == {"repeated": "first"}
    assert "the loss is nan" in ablation.warnings[0]
    assert ablation.warnings[1].startswith("repeated gave the same forecasts as first")


def test_names_stay_whole_and_stay_text(ablation, tmp_path, capsys):
    print_ablation(ablation)
    assert ODD_NAME in capsys.readouterr().out
    write_ablation_files(ablation, tmp_path)
    table = pd.read_csv(tmp_path / "ablation.csv", index_col="arm")
    assert table.loc[f"'{ODD_NAME}", "seeds"] == 2
    assert table.loc["longer", ["table", "horizon"]].tolist() == [2, 2]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_any_name_compiles_without_a_package(ablation, tmp_path):
    write_ablation_files(ablation, tmp_path)
    document = r"\documentclass{article}\begin{document}\input{ablation}\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout


def test_a_sweep_over_targets_gets_a_page_and_a_search_no_ablation(tmp_path):
    (sweep := tmp_path / "sweep").mkdir()
    for name in ("return", "direction"):
        save_run(sweep, "gru", target={"name": name})
    choices = [{"target": "return"}, {"target": "direction"}]
    # As an earlier version wrote it: the trials' indices are only in their directory names.
    write_json(sweep / "sweep.json", {"arguments": ["target=return,direction"], "choices": choices})
    for _ in range(2):  # it replaces its own output
        assert compare_trials(sweep, tmp_path / "out").leaderboard is None
    assert "2 arms in 2 tables" in read_page_text(tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/ablation.csv")
    assert table["arm"].tolist() == ("target=" + table["target"]).tolist()
    write_sweep_file(sweep, [], choices, is_search=True)
    assert read_arms(sweep, find_runs(sweep)) == []


def test_names_are_as_typed():
    choice = {"+a": "0.001", "b": "1", "c": "0.5", "data.path": "'x.csv'"}
    arguments = ["+a=choice(1e-3,2)", "b=1.0,1", "c=0.50,1", "data.path='x.csv','y.csv'"]
    assert format_trial_name(choice, arguments) == "+a=1e-3 b=1 c=0.50 data.path=x.csv"


def test_removing_a_feature_without_settings_makes_another_trial(tmp_path):
    runs = [
        Run.create(tmp_path / str(index), {"model": {"name": "gru"}, "features": {"columns": each}})
        for index, each in enumerate([{"closes": {}, "bar_shape": {}}, {"closes": {}}])
    ]
    assert len(group_trials(runs)["gru"]) == 2
