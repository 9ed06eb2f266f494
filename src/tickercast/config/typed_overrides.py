"""The overrides that distinguish a run, as typed. W&B runs are named and tagged by them."""

from collections.abc import Sequence
from pathlib import PurePath

from tickercast.config.settings import DEVICE_KEYS, is_under

# These do not change what a run learns, except `model` and `seed`, which the config has.
OMITTED_KEYS = (
    *("logger", "parallel", "plugins", "report", "resume", "search"),
    *(f"trainer.{key}" for key in DEVICE_KEYS),
)
CONFIG_KEYS = ("model", "seed")


def shorten_overrides(overrides: Sequence[str], path_keys: Sequence[str]) -> list[str]:
    """Without OMITTED_KEYS, and with only the last component of the value of `path_keys`."""
    shortened = []
    for text in overrides:
        key, separator, value = text.lstrip("+").partition("=")
        if key in path_keys:
            value = PurePath(value.strip("'\"")).name
        if key not in CONFIG_KEYS and not is_under(key, OMITTED_KEYS):
            shortened.append(f"{key}{separator}{value}")
    return shortened
