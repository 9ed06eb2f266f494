import pytest
from report.page_reading import read_charts, read_page_text
from support import TINY, compose_settings, train_quickly

from tickercast.report.leaderboard_page import write_leaderboard_page
from tickercast.runs.run_directory import Run
from tickercast.scoring.leaderboard import build_leaderboard


@pytest.mark.parametrize("target", ["volatility", "rank", "bands"])
def test_the_page_agrees_with_the_table(target, tmp_path):
    trials = [("model=linear", "seed=0"), ("model=linear", "seed=1"), ("model=knn",)]
    runs = [
        Run(train_quickly(tmp_path / str(index), *TINY, f"target={target}", *overrides).folder)
        for index, overrides in enumerate(trials)
    ]
    failed = Run.create(tmp_path / "failed", compose_settings(*TINY, f"target={target}"))
    failed.record(status="failed", reason="out of <memory>")
    ranking = build_leaderboard(runs, [failed])
    write_leaderboard_page(ranking, tmp_path)
    charts, page_text = read_charts(tmp_path), read_page_text(tmp_path)
    for name in ("linear", "knn"):
        end = charts["Cumulative skill"][name]["y"][-1]
        assert end == pytest.approx(ranking.table["skill"][name], rel=1e-4)
    assert ("Equity" in charts) == (target != "volatility")
    assert ranking.text in page_text
    assert "out of <memory>" in page_text
