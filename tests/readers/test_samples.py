"""Files in the layouts of real exports, which lie beside the checkout."""

import json
from pathlib import Path

import numpy as np
import pytest

from tickercast.market.audit import audit_panel
from tickercast.market.sources import load_panel

FILES = Path(__file__).parents[3] / "shared" / "files"
EXPECTED = json.loads((FILES / "expected.json").read_text()) if FILES.is_dir() else {}


@pytest.mark.parametrize("name", EXPECTED)
def test_sample_reads_as_expected(name):
    expected, panel = EXPECTED[name], load_panel({"path": FILES / name})
    bars = panel.frame
    ticker_bars = bars[bars["ticker"] == expected["ticker"]] if "ticker" in expected else bars
    actual = {"tickers": len(panel.tickers), "total_rows": len(bars), "rows": len(ticker_bars)}
    actual["last_date"] = str(ticker_bars["date"].iloc[-1].date())
    for key in actual.keys() & expected.keys():
        assert actual[key] == expected[key]
    for column, value in expected.get("last", {}).items():
        assert ticker_bars[column].iloc[-1] == pytest.approx(value, rel=1e-5)
    moves = np.log(bars["close"]).groupby(bars["ticker"]).diff().abs()
    assert moves.max() < expected.get("largest_move_below", np.inf)
    if "suspect" in expected:
        assert expected["suspect"] in {note.date for note in (*panel.notes, *audit_panel(panel))}
