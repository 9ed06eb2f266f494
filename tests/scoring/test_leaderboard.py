import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scoring.saved_runs import BEST, PANEL, RETURN, generate_noise, save_run

from tickercast.errors import TickercastError
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.report.tables import write_leaderboard_tables
from tickercast.report.terminal import print_leaderboard
from tickercast.runs.run_directory import Run
from tickercast.scoring.leaderboard import build_leaderboard
from tickercast.scoring.scores import compute_metrics
from tickercast.targets.base import make_target


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    runs = [
        save_run(directory, "gru", BEST + generate_noise(seed, 0.001), seed) for seed in range(3)
    ]
    runs += [
        save_run(directory, "knn", generate_noise(9, 0.005)),
        save_run(directory, "linear", np.zeros(len(PANEL))),
    ]
    failed = Run.create(directory / "failed", {"model": {"name": "lstm"}})
    failed.record(status="failed", reason="=1+1 [red]loss[/] is not finite")
    return runs, build_leaderboard(runs, [failed])


def test_seeds_are_one_entry_with_mean_and_standard_deviation(sweep):
    runs, ranking = sweep
    target = make_target(RETURN)
    losses = [
        compute_metrics(run.forecasts(), target, PANEL, {})["test"]["model"]["loss"] for run in runs
    ]
    gru = ranking.table.loc["gru"]
    assert (gru["seeds"], gru["trials"]) == (3, 1)
    assert gru["loss"] == pytest.approx(np.mean(losses[:3]))
    assert gru["loss_sd"] == pytest.approx(np.std(losses[:3], ddof=1))
    assert ranking.losses.mean().to_dict() == pytest.approx(ranking.table["loss"].to_dict())


def test_verdicts_confidence_set_and_flags(sweep):
    table = sweep[1].table
    results = table["result"].dropna().to_dict()
    assert results == {"gru": "beats", "linear": "no_evidence", "knn": "worse"}
    assert table.loc["gru", "p_holm"] == pytest.approx(3 * table.loc["gru", "p"])
    assert list(table.index[table["in_mcs"]]) == ["gru"]
    assert table.loc["linear", "mcs_p"] == table.loc["no_change", "mcs_p"]
    assert table.loc["linear", "flags"] == "collapsed"


def test_backtest_counts_failed_trials_but_not_seeds(sweep):
    ranking = sweep[1]
    assert ranking.backtest["n_trials"] == 4 * len(ranking.backtest["candidates"]) > 4
    assert ranking.curves["gru"].iloc[-1] - 1 == pytest.approx(
        ranking.table.loc["gru", "net_return"]
    )


def test_a_narrow_win_does_not_survive_many_models(tmp_path):
    def build_table(size, others):
        return build_leaderboard(
            [save_run(tmp_path, "gru", BEST + generate_noise(0, size)), *others], []
        ).table

    others = [
        save_run(tmp_path, name, generate_noise(1)) for name in ("knn", "mlp", "lstm", "linear")
    ]
    alone, crowded = build_table(0.0021, []).loc["gru"], build_table(0.0021, others).loc["gru"]
    assert 0.01 < alone["p"] == crowded["p"] < 0.05
    assert (alone["result"], crowded["result"]) == ("beats", "no_evidence")


def test_trials_are_chosen_on_validation_rows_alone(tmp_path):
    def leak_labels(split):
        return lambda table: table.assign(forecast=table["actual"] * (table["split"] == split))

    runs = [
        save_run(tmp_path, "gru", edit=leak_labels("test"), lr=0.1),
        save_run(tmp_path, "gru", edit=leak_labels("val"), lr=0.2),
    ]
    ranking = build_leaderboard(runs, [])
    assert ranking.table.loc["gru", "settings"] == "model.lr=0.2"
    assert ranking.table.loc["gru", "result"] == "no_evidence"
    assert list(ranking.trials["settings"]) == ["model.lr=0.2", "model.lr=0.1"]


def test_validation_rows_after_the_first_test_date_choose_nothing(tmp_path):
    def add_late_validation(leaks_labels):
        def edit(table):
            late = table["date"] > PANEL.calendar[-80]
            forecast = table["actual"].where(late & leaks_labels, table["forecast"])
            return table.assign(split=table["split"].mask(late, "val"), forecast=forecast)

        return edit

    runs = [
        save_run(tmp_path, "gru", generate_noise(0), edit=add_late_validation(True), lr=0.1),
        save_run(tmp_path, "gru", BEST, edit=add_late_validation(False), lr=0.2),
    ]
    assert build_leaderboard(runs, []).table.loc["gru", "settings"] == "model.lr=0.2"


def test_only_shared_rows_are_compared(tmp_path):
    runs = [
        save_run(tmp_path, "gru", BEST),
        save_run(tmp_path, "mlp", BEST, edit=lambda table: table[table["ticker"].cat.codes < 5]),
    ]
    ranking = build_leaderboard(runs, [])
    assert ranking.rows == 5 * 199
    assert ranking.table.loc["gru", "loss"] == ranking.table.loc["mlp", "loss"]
    assert ranking.table.loc["gru", "net_return"] == ranking.table.loc["mlp", "net_return"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"target": {"name": "return", "horizon": 2}}, "different targets"),
        ({"target": {"name": "rank"}}, "different targets"),
        ({"panel": generate_synthetic_panel(20, 400, seed=1)}, "different data"),
        ({"edit": lambda table: table.assign(split="val")}, "share no test rows"),
    ],
)
def test_refuses_what_cannot_be_compared(tmp_path, other, message):
    with pytest.raises(TickercastError, match=message):
        build_leaderboard([save_run(tmp_path, "gru"), save_run(tmp_path, "mlp", **other)], [])


def test_further_input_columns_are_not_other_data(tmp_path):
    runs = [save_run(tmp_path, "gru"), save_run(tmp_path, "mlp", panel=PANEL.assign(ratio=1.0))]
    assert build_leaderboard(runs, []).table["kind"].value_counts()["model"] == 2


@pytest.mark.parametrize("name", ["volatility", "bands", "rank"])
@pytest.mark.parametrize("dates", [1, 100])
def test_every_kind_of_target_prints_and_writes(tmp_path, capsys, name, dates):
    def edit(table):
        return table[table["date"] > PANEL.calendar[-dates - 2]]

    ranking = build_leaderboard([save_run(tmp_path, "gru", target={"name": name}, edit=edit)], [])
    print_leaderboard(ranking)
    write_leaderboard_tables(ranking, tmp_path)
    assert capsys.readouterr().out.splitlines()[-1].startswith("Verdict: ")
    assert ranking.curves.empty == (name == "volatility")
    assert set(pd.read_csv(tmp_path / "leaderboard.csv")["name"]) == set(ranking.table.index)


def test_overrides_replace_the_runs_settings(sweep):
    gru = build_leaderboard(sweep[0][:1], [], {"backtest": {"cost_bps": 0}}).table.loc["gru"]
    assert gru["net_return"] == gru["gross_return"]


def test_text_stays_text(sweep, tmp_path, capsys):
    ranking = replace(sweep[1], table=sweep[1].table.rename({"knn": r"[a]_\input{x}%"}))
    write_leaderboard_tables(ranking, tmp_path)
    print_leaderboard(ranking)
    with (tmp_path / "leaderboard.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows[-1]["reason"] == "'=1+1 [red]loss[/] is not finite"
    assert float(rows[-2]["skill"]) < 0
    assert r"{[a]\_\textbackslash input\{x\}\%}" in (tmp_path / "leaderboard.tex").read_text()
    assert "[red]loss[/]" in capsys.readouterr().out
