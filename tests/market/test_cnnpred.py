import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tickercast.errors import TickercastError
from tickercast.market.cnnpred import REQUIRED_COLUMNS
from tickercast.market.sources import load_panel

NAN = np.nan


def format_market_csv(name, **columns):
    dates = ["2010-03-31", "2010-04-01", "2010-07-30", "2010-08-02"]
    frame = pd.DataFrame(0.5, range(4), sorted(REQUIRED_COLUMNS))
    return frame.assign(Date=dates, Name=name, Close=1.0, **columns).to_csv(index=False)


def test_columns_align_by_meaning_and_spoilt_cells_are_blanked(write, tmp_path):
    invalid = {"DGS10": [2, 0, 2, 2], "Gold": [0, -1, 0, 0], "EUR": -1, "DTB3": 0}
    write(format_market_csv("S&P", mom=0.25, NYSE=0.125, **invalid), "Processed_S&P.csv")
    write(format_market_csv("NYA", mom=0.125, **{"S&P": 0.25}, **invalid), "Processed_NYSE.csv")
    write("Some words", "README.txt")
    panel = load_panel({"name": "cnnpred3d", "path": tmp_path})
    assert panel.tickers == ["NYSE", "SP500"]
    expected = {
        "GSPC": [0.25] * 4,
        "NYSE": [0.125] * 4,
        "EMA_10": [1] * 4,
        "DTB3": [0, NAN, 0, 0],
        "Gold": [0, NAN, NAN, 0],
        "EUR": [-1] * 4,
        "CAD": [0.5, NAN, NAN, 0.5],
    }
    for name, values in expected.items():
        assert_array_equal(panel[name], values * 2, err_msg=name)


def test_other_files_are_refused(write):
    with pytest.raises(TickercastError, match="data=ohlcv"):
        load_panel({"name": "cnnpred2d", "path": write("Date,Close\n2020-01-02,1\n")})


def test_the_real_files(real_data):
    panel = load_panel({"name": "cnnpred2d", "path": real_data / "cnnpred"})
    assert panel.tickers == ["DJI", "NASDAQ", "NYSE", "RUSSELL", "SP500"]
    features = panel.frame[panel.extras]
    assert features.shape == (5 * 1984, 82)
    assert features.abs().max().max() < 30
    for index in ("GSPC", "DJI", "IXIC", "NYSE", "RUT"):
        by_market = panel[index].reshape(5, -1)
        assert_allclose(by_market, np.tile(by_market[0], (5, 1)), atol=1e-6)
    tomorrow = pd.Series(panel.lag(panel["close"], -1) / panel["close"])
    spring = panel.frame["date"].between("2010-04-01", "2010-07-31")
    assert features[spring].dropna(axis=1, how="all").corrwith(tomorrow).abs().max() < 0.4
