"""A directory of price files as one table."""

import time
from pathlib import Path

import pandas as pd


def read_with_pandas(directory: str) -> dict[str, float]:
    """The quickest plain loop: dates are parsed once at the end, and nothing is checked."""
    start = time.perf_counter()
    files = [file for file in sorted(Path(directory).rglob("*.txt")) if file.stat().st_size]
    frame = pd.concat({str(file): pd.read_csv(file) for file in files})
    frame["Date"] = pd.to_datetime(frame["Date"], format="%Y-%m-%d")
    return {"seconds": time.perf_counter() - start, "rows": len(frame)}


def read_with_tickercast(directory: str) -> dict[str, float]:
    from tickercast import read_prices

    start = time.perf_counter()
    rows = len(read_prices(directory))
    return {"seconds": time.perf_counter() - start, "rows": rows}
