"""The keys `holdings`, `capital`, `orders` and `backtest` of `predict`, checked before any work."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import PositiveFloat

from tickercast.config.settings import Settings, check_setting
from tickercast.errors import TickercastError
from tickercast.runs.outputs import check_output_file
from tickercast.storage.files import write_atomically
lazy from tickercast.portfolio.holdings import read_holdings
lazy from tickercast.portfolio.orders import ORDER_COLUMNS
lazy from tickercast.report.export import READERS, WRITERS

MAX_CAPITAL = 1e14


@dataclass(frozen=True)
class OrderRequest:
    holdings: pd.Series  # shares by ticker
    capital: float
    backtest: Settings  # the keys that replace the run's own
    path: Path

    def write_orders(self, orders: pd.DataFrame) -> None:
        check_output_file(self.path, _is_orders_file)  # it may have appeared meanwhile
        with write_atomically(self.path.resolve()) as temporary_path:
            WRITERS[self.path.suffix.lower()](orders, temporary_path)


def create_order_request(
    overrides: Settings, default_path: Path | None = None, out: Path | None = None
) -> OrderRequest | None:
    """None if `overrides` ask for no orders. `out` is where the forecasts will be written."""
    keys = [key for key in ("orders", "holdings", "backtest") if overrides.get(key) is not None]
    if overrides.get("capital") is None:
        if keys:
            raise TickercastError(
                f"{keys[0]}= needs capital=N: your cash plus the value of your holdings."
            )
        return None
    capital = check_setting(PositiveFloat, "capital", overrides["capital"])
    if capital > MAX_CAPITAL:
        raise TickercastError(f"capital={capital:g} is not valid. The maximum is {MAX_CAPITAL:g}.")
    path = Path(overrides["orders"]).expanduser() if "orders" in keys else default_path
    if path is None:
        raise TickercastError("capital= needs orders=FILE, to which the orders are written.")
    holdings_path = Path(overrides["holdings"]).expanduser() if "holdings" in keys else None
    for key, other in {"holdings": holdings_path, "out": out}.items():
        if other and other.resolve() == path.resolve():
            raise TickercastError(f"orders={path} is the same file as {key}=. Choose another.")
    holdings = read_holdings(holdings_path) if holdings_path else pd.Series(dtype=float)
    if path.suffix.lower() not in WRITERS:
        raise TickercastError(f"orders={path} must end in {', '.join(WRITERS)}.")
    check_output_file(path, _is_orders_file)
    return OrderRequest(holdings, capital, overrides.get("backtest", {}), path)


def _is_orders_file(path: Path) -> bool:
    """False for a file to which the user added columns or other days."""
    table = READERS[path.suffix.lower()](path)
    if not len(table.columns):  # JSON without orders
        return path.read_text(encoding="utf-8").split() in (["[]"], ["[", "]"])
    return tuple(table) == ORDER_COLUMNS and table["date"].nunique() <= 1
