"""Every service is mocked: by a loopback server, or by a replaced function."""

import io
import json
import logging
import socket
import subprocess
import sys
import threading
import traceback
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from market.diagnostics import get_faults

from tickercast.errors import TickercastError
from tickercast.market import downloads
from tickercast.market.sources import load_panel

KEY = "MADEUPKEY123"
PRICES = "timestamp,open,high,low,close,volume\r\n2020-01-03,2,2,2,2,5\r\n2020-01-02,1,1,1,1,5\r\n"
THROTTLED = {"Information": "Please consider spreading out your free API requests more sparingly."}
UNKNOWN = {"Error Message": "Invalid API call. Please retry or visit the documentation."}


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv(downloads.KEY_VARIABLE, KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "RETRY_DELAYS", (0, 0))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        set_service_port(monkeypatch, closed.getsockname()[1])
        yield


def set_service_port(monkeypatch, port):
    for name in ("ALPHA_VANTAGE_URL", "CNNPRED_URL"):
        monkeypatch.setattr(downloads, name, f"http://127.0.0.1:{port}/")


@pytest.fixture
def server(monkeypatch, isolated_environment):
    """Sends each of `replies` once: a status, JSON or a body, less `withheld` bytes."""
    state = SimpleNamespace(replies=[], requests=[], withheld=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            reply = state.replies.pop(0)
            body = reply if isinstance(reply, str | bytes) else json.dumps(reply)
            body = body.encode() if isinstance(body, str) else body
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Content-Length", len(body) + state.withheld)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        set_service_port(monkeypatch, http.server_port)
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield state
        http.shutdown()


def load_alpha_vantage(*tickers, **keys):
    return load_panel({"name": "alphavantage", "tickers": list(tickers), **keys})


def test_throttling_is_waited_out_and_the_reply_cached(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server.replies += [THROTTLED, 429, PRICES]
    for _ in range(2):
        panel = load_alpha_vantage("../na")
        assert (panel.tickers, panel["close"].tolist()) == (["../NA"], [1, 2])
    assert len(server.requests) == 3
    assert f"apikey={KEY}" in server.requests[0]
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent.name for path in written} == {"daily_adjusted", "prepared"}
    assert not any(KEY.encode() in path.read_bytes() for path in written)
    assert KEY not in caplog.text


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([{"Information": f"We detected your key as {KEY}; the limit is 25 a day."}], "25 a day"),
        ([{"Information": "This is a premium endpoint."}], "weekly_adjusted"),
        ([THROTTLED] * 3, "limiting requests"),
        ([{}], "no prices for IBM"),
        ([PRICES.split("\n")[0]], "no prices for IBM"),
        (["<html>Sign in to the network</html>"], "sent no prices"),
        ([500], "status 500"),
    ],
)
def test_refusals_are_explained_and_never_cached(server, replies, message):
    server.replies += [*replies, PRICES]
    with pytest.raises(TickercastError, match=message) as caught:
        load_alpha_vantage("IBM")
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert len(load_alpha_vantage("IBM")) == 2


def test_a_reply_cut_short_is_refused(server):
    server.replies, server.withheld = [PRICES], 10
    with pytest.raises(TickercastError, match="cut off"):
        load_alpha_vantage("IBM")


def test_unknown_tickers_and_old_downloads_are_noted(server):
    server.replies += [PRICES, UNKNOWN, PRICES, 500]
    panel = load_alpha_vantage("A", "B", "C")
    assert panel.tickers == ["A", "C"]
    assert [(n.kind, n.ticker) for n in get_faults(panel)] == [("tickers without a download", "B")]
    panel = load_alpha_vantage("A", "C", refresh_hours=0)
    assert [note.kind for note in get_faults(panel)] == ["old downloads"] * 2
    assert len(server.requests) == 4


@pytest.mark.parametrize("name", ["alphavantage", "cnnpred2d"])
def test_offline_says_how_to_pass_a_path(name):
    with pytest.raises(TickercastError, match=r"cannot be reached.*data\.path="):
        load_panel({"name": name, "tickers": "DJI"})


def test_a_key_and_tickers_are_needed(monkeypatch):
    with pytest.raises(TickercastError, match=r"data\.tickers="):
        load_alpha_vantage()
    monkeypatch.delenv(downloads.KEY_VARIABLE)
    with pytest.raises(TickercastError, match=downloads.KEY_VARIABLE):
        load_alpha_vantage("IBM")


def test_the_cnnpred_archive_is_checked_and_fetched_once(server):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("Processed_DJI.csv", "x")
    server.replies += ["<html>", content.getvalue()]
    with pytest.raises(TickercastError, match="not send a zip"):
        downloads.download_cnnpred()
    assert [downloads.download_cnnpred().read_bytes() for _ in range(2)] == [content.getvalue()] * 2


def test_yahoo(monkeypatch):
    yfinance = pytest.importorskip("yfinance")
    errors = yfinance.exceptions
    dates = pd.DatetimeIndex(["2020-01-06", "2020-01-07"], tz="Asia/Tokyo", name="Date")
    bars = pd.DataFrame({"Close": [10, 10], "Adj Close": [9, 10]}, dates)
    replies = [
        errors.YFRateLimitError(),
        bars,
        errors.YFTzMissingError("GONE"),
        OSError("no route"),
    ]

    def history(**_):
        if isinstance(reply := replies.pop(0), Exception):
            raise reply
        return reply

    monkeypatch.setattr(yfinance, "Ticker", lambda name: SimpleNamespace(history=history))
    panel = load_panel({"name": "yahoo", "tickers": ["7203.t", "gone"]})
    assert panel.frame[["ticker", "date", "close"]].iloc[0].tolist() == [
        "7203.T",
        pd.Timestamp("2020-01-06"),
        9,
    ]
    assert [note.ticker for note in get_faults(panel)] == ["GONE"]
    with pytest.raises(TickercastError, match=r"no route.*data\.path="):
        load_panel({"name": "yahoo", "tickers": "AAPL"})


def test_kaggle(monkeypatch, write):
    directories = [str(Path(write(PRICES, "set/Stocks/a.us.txt")).parents[1])]
    mock_module = SimpleNamespace(dataset_download=lambda handle: directories.pop())
    monkeypatch.setitem(sys.modules, "kagglehub", mock_module)
    assert load_panel({"name": "kaggle"}).tickers == ["A"]
    with pytest.raises(TickercastError, match=r"data\.path="):
        load_panel({"name": "kaggle"})


def test_a_daily_quota_is_spent_on_missing_tickers_and_then_on_the_oldest(server):
    limit = {"Information": "Our standard API rate limit is 25 requests per day."}
    server.replies += [UNKNOWN, PRICES, limit]
    with pytest.raises(TickercastError, match=r"1 of 4 tickers are stored.*continues"):
        load_alpha_vantage("X", "A", "B", "C", refresh_hours=0)
    server.replies += [PRICES, PRICES, limit, UNKNOWN, PRICES, limit]
    for _ in range(2):
        assert load_alpha_vantage("X", "A", "B", "C", refresh_hours=0).tickers == ["A", "B", "C"]
    symbols = [request.partition("symbol=")[2][0] for request in server.requests]
    assert "".join(symbols) == "XAB" + "BCX" + "XAB"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("", "Only 8 days of 1m data are allowed"), "no prices for A: Only 8 days"),
        (("(Yahoo status_code = 503)",), "did not answer for A.*503"),
    ],
)
def test_yahoos_reason_is_reported(monkeypatch, arguments, message):
    yfinance = pytest.importorskip("yfinance")

    def history(**_):
        raise yfinance.exceptions.YFPricesMissingError("A", *arguments)

    monkeypatch.setattr(yfinance, "Ticker", lambda name: SimpleNamespace(history=history))
    with pytest.raises(TickercastError, match=message):
        load_panel({"name": "yahoo", "tickers": "A"})


def test_kagglehub_prints_nothing_without_a_terminal(write):
    directory = str(Path(write(PRICES, "set/a.us.txt")).parent)
    program = f"""
import logging, kagglehub
from tickercast.market.sources import load_panel

def download(handle):
    logging.getLogger("kagglehub.clients").warning("A newer version is available.")
    print("Downloading")
    return {directory!r}

kagglehub.dataset_download = download
print(load_panel({{"name": "kaggle"}}).tickers)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("['A']\n", "")
