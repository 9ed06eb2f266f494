"""The `tickercast` command. It imports little, so that --help and typos are answered quickly."""

import gc
import importlib
import os
import sys
from pathlib import Path
lazy from importlib.metadata import version

from tickercast.cli.exiting import skip_teardown
from tickercast.cli.help import COMMANDS, USAGE, format_help
from tickercast.errors import TickercastError, make_unknown_error

OBJECTS_PER_COLLECTION = 100_000
HUGE_PAGE_SETTINGS = Path("/sys/kernel/mm/transparent_hugepage")


def run_program(*command: str) -> None:
    """The entry point of a process. A script passes the `command` that it stands for."""
    sys.argv[1:1] = command
    if HUGE_PAGE_SETTINGS.is_dir():  # torch warns on a kernel without huge pages
        # Each step maps its large tensors anew, and small pages would fault 512 times as often.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    with skip_teardown():
        main()


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        print(USAGE)
    elif command == "--version":
        print(f"tickercast {version('tickercast')}")
    elif command in COMMANDS:
        _run_command(command)
    else:
        print(f"Error: {make_unknown_error('command', command, COMMANDS)}", file=sys.stderr)
        sys.exit(TickercastError.exit_code)


def _run_command(command: str) -> None:
    """One command, with the process's arguments."""
    if {"-h", "--help"} & set(sys.argv[1:]):
        print(format_help(command))
    else:
        # Searching torch's objects for cycles while it loads costs 0.3 s.
        gc.set_threshold(OBJECTS_PER_COLLECTION)
        importlib.import_module(f"tickercast.cli.{command}").main()
