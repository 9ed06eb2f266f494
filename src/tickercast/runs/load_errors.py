"""The cause of an exception that was raised while loading a run."""

from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from tickercast.errors import TickercastError, format_exception_line, format_list

# By name, since importing the libraries that define them is slow.
PARSE_ERROR_NAMES = {
    *("JSONDecodeError", "UnicodeDecodeError", "YAMLError", "EOFError", "BadZipFile"),
    *("ArrowInvalid", "SafetensorError", "LightGBMError", "ParserError", "EmptyDataError"),
}


def is_parse_error(error: BaseException) -> bool:
    """Whether `error` reports that a file's content is not in the file's format."""
    # pyarrow reports a corrupt page or footer as an OSError without an errno.
    is_arrow_error = type(error) is OSError and error.errno is None
    return is_arrow_error or any(cls.__name__ in PARSE_ERROR_NAMES for cls in type(error).__mro__)


def make_damage_error(run_directory: Path, cause: str) -> TickercastError:
    return TickercastError(
        f"The run in {run_directory} is damaged ({cause}). Restore it from a copy, or train again."
    )


def make_load_error(
    run_directory: Path, error: BaseException, trained_versions: Mapping[str, str]
) -> TickercastError:
    """Name the exception and, unless the system raised it, the libraries that have changed."""
    message = f"Cannot load the run in {run_directory}: {format_exception_line(error)}"
    changed = [
        f"{name} {trained} (now {installed})"
        for name, trained in trained_versions.items()
        if name != "python" and (installed := _get_installed_version(name)) != trained
    ]
    if changed and not isinstance(error, OSError):
        message = f"{message.rstrip('.')}. It was trained with {format_list(changed)}."
    return TickercastError(message)


def _get_installed_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"
