"""The config of a format 1 run, with the meaning that it had when it was written."""

import re
from typing import Any

import yaml


def parse_format_1_config(text: str) -> Any:
    # Settings could be infinite.
    config = yaml.safe_load(re.sub(r"(?m)(?<=[ -])\.inf$", "1.0e+30", text))
    # The backtest's threshold was stored as a copy of the scores', which it should follow.
    match config:
        case {"scoring": {"min_liquidity": threshold}, "backtest": dict(backtest)}:
            if backtest.get("min_liquidity") == threshold:
                backtest["min_liquidity"] = None
    return config
