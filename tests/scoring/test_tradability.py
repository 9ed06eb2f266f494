"""The first tradable price, the verdict's second test, and the flags that rule out a win."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scoring.forecast_tables import make_table
from support import train_quickly, write_prices

from benchmarks.fair_markets import simulate_market
from benchmarks.verdict_calibration import judge_fair_market
from tickercast.errors import TickercastError
from tickercast.market.entry import find_fresh_opens, select_entry_prices
from tickercast.market.measures import compute_log_return
from tickercast.market.panel import PRICES, Panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.report.terminal import print_leaderboard
from tickercast.runs.run_directory import Run
from tickercast.scoring.leaderboard import build_leaderboard
from tickercast.scoring.scores import ScoringConfig, judge_forecasts
from tickercast.scoring.tradability import compute_entry_returns, compute_trading_returns
from tickercast.targets.bands import Bands
from tickercast.targets.base import make_target
from tickercast.targets.price_change import Return
from tickercast.targets.rank import Rank

NAN = np.nan


def make_panel(**bars_by_ticker):
    """From a list of (open, close) per ticker."""
    frames = [
        pd.DataFrame(bars, columns=["open", "close"]).assign(
            ticker=ticker, date=pd.bdate_range("2020-01-06", periods=len(bars))
        )
        for ticker, bars in bars_by_ticker.items()
    ]
    return Panel.from_bars(pd.concat(frames))


def judge_table(table, target, panel):
    judgement = judge_forecasts(table, target, panel, ScoringConfig())
    return judgement.verdict, [flag["kind"] for flag in judgement.flags]


def test_entry_is_at_the_close_where_the_open_is_missing_or_habitually_stale():
    panel = make_panel(
        A=[(10, 11), (11, 12), (12, 13), (13, 14), (14, 15), (14.5, 16)],
        B=[(10, 11), (12, 13), (NAN, 14), (14, 15), (16, 17), (18, 19)],
    )
    entries = select_entry_prices(panel, panel["open"], panel["close"])
    assert entries.tolist() == [10, 11, 12, 13, 15, 16, 10, 12, 14, 14, 16, 18]


@pytest.mark.parametrize("bar_length", ["1min", "1D"])
def test_opens_are_judged_by_each_tickers_recent_bars(bar_length):
    panel = generate_synthetic_panel(2, 400)
    stale = (panel.ticker_ids == 0) & (panel.position < 200)
    rounded_close = panel.lag(panel["close"]) * (1 + 1e-5)
    dates = np.tile(pd.date_range("2020-01-01", periods=400, freq=bar_length, unit="ns"), 2)
    panel = panel.assign(open=np.where(stale, rounded_close, panel["open"]), date=dates)
    first, second = find_fresh_opens(panel).reshape(2, 400)
    assert not first[4:240].any()
    assert first[250:].all() and second.all()


@given(st.integers(0, 99), st.integers(1, 98))
def test_an_open_is_judged_without_its_own_or_later_bars(seed, cut):
    panel, rng = generate_synthetic_panel(1, 100, seed=seed), np.random.default_rng(seed)
    repeated = np.nan_to_num(panel.lag(panel["close"]), nan=100)
    opens = np.where(rng.random(100) < 0.35, repeated, panel["open"])
    expected = find_fresh_opens(panel.assign(open=opens))[: cut + 1]
    for future in (repeated, panel["open"]):
        altered = panel.assign(open=np.where(np.arange(100) >= cut, future, opens))
        assert (find_fresh_opens(altered)[: cut + 1] == expected).all()


def test_entry_returns_by_hand():
    panel = make_panel(A=[(9, 9), (10, 10.5), (11, 11.5), (NAN, 12), (13, 14)])
    rows = np.arange(5)
    expected = {
        1: [11 / 10, 12 / 11, 13 / 12, 14 / 13, 1],
        3: [13 / 10, 14 / 11, 14 / 12, 14 / 13, 1],
    }
    for horizon, ratios in expected.items():
        assert 1 + compute_entry_returns(panel, rows, horizon) == pytest.approx(ratios)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        # Departures from the means so far, 2 and 4: (1, -1) and (1, 3). Their mean size is 1.5.
        (Return(), [(0.1 + 0.1) / 2 / 1.5, (0.2 + 0.0) / 2 / 1.5]),
        # From the dates' own means, 2 and 6: (1, -1) and (-1, 1).
        (Rank(), [(0.1 + 0.1) / 2, (-0.2 + 0.0) / 2]),
    ],
)
def test_trading_returns_by_hand(target, expected):
    panel = make_panel(
        A=[(95, 95), (100, 105), (110, 120), (132, 130)],
        B=[(95, 95), (100, 95), (90, 92), (90, 91)],
    )
    table = panel.frame[panel.position < 2].assign(forecast=[3.0, 5.0, 1.0, 7.0])
    assert compute_trading_returns(table, target, panel).tolist() == pytest.approx(expected)


def test_a_rising_market_does_not_make_bounce_tradable():
    panel = simulate_market("bounce", 0)
    drift = np.exp(0.003 * panel.position)
    panel = panel.assign(**{price: panel[price] * drift for price in PRICES})
    table = make_table(panel, Return(), 0.003 - 0.08 * (compute_log_return(panel) - 0.003))
    assert judge_table(table, Return(), panel)[0]["result"] == "untradable"


@pytest.mark.parametrize(
    ("market", "targets"),
    [
        *((name, ["return", "open", "direction", "rank"]) for name in ("bounce", "yen", "cents")),
        ("bounce", ["bands"]),
        ("stale_opens", ["return", "direction", "rank"]),
        ("two_exchanges", ["open", "rank"]),
        ("lottery", ["direction", "rank"]),
    ],
)
def test_a_lower_loss_in_a_fair_market_is_no_win(market, targets):
    for record in judge_fair_market(market, 0, targets):
        assert record["lower_loss"] and not record["beats"], record


def test_every_output_says_untradable(tmp_path, capsys):
    path = write_prices(simulate_market("bounce", 0, 20, 900).frame, tmp_path / "bounce.csv")
    results = train_quickly(tmp_path / "run", "model=linear", f"data.path={path}", "report=true")
    assert results.verdict == "untradable"
    assert "not shown to earn a profit" in results.metrics["verdict"]["text"]
    assert "is not shown to be tradable" in (results.folder / "report.html").read_text()
    ranking = build_leaderboard([Run(results.folder)], [])
    row = ranking.table.loc["linear"]
    assert row["result"] == "untradable"
    assert row["trading_p"] == pytest.approx(results.metrics["verdict"]["trading"]["p"])
    print_leaderboard(ranking)
    assert "no profit shown from the first tradable price: linear" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("signal", "slope", "result", "flags"),
    [
        (0.03, 0.17, "beats", []),
        (0.3, 0.5, "no_evidence", ["implausible"]),
        (0.03, 0.0015, "no_evidence", ["collapsed"]),
    ],
)
def test_a_flagged_forecast_never_wins(signal, slope, result, flags):
    panel = generate_synthetic_panel(20, 600, signal=signal)
    table = make_table(panel, Return(), slope * compute_log_return(panel))
    table[["baseline_train_mean", "baseline_train_median"]] = 0.0
    verdict, actual_flags = judge_table(table, Return(), panel)
    assert max(verdict["largest_p"], verdict["trading"]["p"]) < 0.01
    assert (verdict["result"], actual_flags) == (result, flags)


@pytest.mark.parametrize(("tree_count", "collapsed"), [(1, True), (30, False)])
def test_a_ranking_of_one_tree_has_collapsed(tree_count, collapsed, tmp_path):
    data = ("data=synthetic", "data.n_tickers=40", "data.n_bars=500", "data.signal=0.015")
    results = train_quickly(
        tmp_path, *data, "model=lightgbm", "target=rank", f"model.trees={tree_count}"
    )
    assert ("collapsed" in [flag["kind"] for flag in results.metrics["flags"]]) == collapsed
    assert (results.verdict == "beats") != collapsed


@pytest.mark.parametrize("component", ["size", "sign"])
def test_bands_say_which_part_of_the_move_is_forecast(component):
    panel, target = generate_synthetic_panel(10, 400), Bands()
    table = make_table(panel, target)
    table[target.columns("train_frequency")] = table[target.columns("volatility_only")] = 0.25
    groups = np.array([1, 0, 0, 1] if component == "size" else [0, 0, 1, 1])
    table[target.columns()] = np.where(
        groups == groups[table["actual"].to_numpy(int), None], 0.26, 0.24
    )
    verdict, _ = judge_table(table, target, panel)
    other = "sign" if component == "size" else "size"
    assert verdict[f"{component}_skill"] == pytest.approx(np.log(1.04) / np.log(4))
    assert verdict[f"{other}_skill"] == pytest.approx(0, abs=1e-12)
    assert "in the size of the move" in verdict["text"]


@pytest.mark.parametrize("seed", range(4))
def test_a_band_without_training_rows_gives_no_skill(seed, tmp_path):
    data = ("data=synthetic", "data.n_tickers=1", "data.n_bars=900", f"data.seed={seed}")
    results = train_quickly(
        tmp_path, *data, "model=linear", "target=bands", "target.edges=[-0.9,0.03,5]"
    )
    table = results.forecasts
    for name in Bands.baseline_names:
        assert (table[[f"baseline_{name}_p_0", f"baseline_{name}_p_3"]] == 0).all(axis=None)
    assert results.verdict != "beats"


def test_no_forecaster_gains_by_a_lower_floor():
    target = Bands(edges=(0.0, 5.0))
    table = pd.DataFrame({"actual": [0, 2]})
    table[target.columns()] = [0.5, 0.5, 0.0]
    table[target.columns("train_frequency")] = [0.5 - 5e-8, 0.5 - 5e-8, 1e-7]
    expected = -np.log(np.array([0.5, 1e-4]) / 1.0001)
    assert target.row_losses(table) == pytest.approx(expected)
    assert target.row_losses(table, "train_frequency") == pytest.approx(expected)


@pytest.mark.parametrize("edges", [[NAN], [0, NAN], [0, np.inf], [-np.inf, 0]])
def test_edges_that_are_not_finite_are_refused(edges):
    with pytest.raises(TickercastError, match=r"target\.edges"):
        make_target({"name": "bands", "edges": edges})


def test_edges_that_separate_nothing_are_refused():
    with pytest.raises(TickercastError, match=r"one band of target.edges=\[5.0\].*0.05 is 5%"):
        make_table(generate_synthetic_panel(2, 300), Bands(edges=(5.0,)))
