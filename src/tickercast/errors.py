"""The errors that users see, without a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
lazy from importlib.metadata import requires

# pyarrow, safetensors and torch have exception types of their own, so the text is matched.
WRITE_FAILURE = re.compile(
    "No space left on device|not enough space on the disk|Dis[ck] quota exceeded|File too large"
    "|PytorchStreamWriter failed writing|inline_container.*unexpected pos|iostream error"
    r"|\d+ requested and \d+ written",
    re.IGNORECASE,
)
ALLOCATION_FAILURE = re.compile(
    "MemoryError|out of memory|(can't|cannot|unable to) allocate|not enough memory|bad_alloc"
    "|Storage size calculation overflowed|array is too big|Maximum allowed (dimension|size)"
    "|argument 'size'.*Overflow when unpacking",
    re.IGNORECASE,
)


class TickercastError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""

    exit_code = 2


class DownloadError(TickercastError):
    """A service gave no data. The same command may work later."""

    exit_code = 3


class MissingExtraError(TickercastError):
    """An optional dependency is not installed."""


class UnregisteredError(TickercastError):
    """No model, feature or target has this name, unless a plugin registers it."""


class PrunedError(TickercastError):
    """A search pruned this trial."""


class ResourceError(TickercastError):
    """Disk space or memory is exhausted."""


def format_exception_line(error: BaseException) -> str:
    """The type of `error` and the first line of its message."""
    return f"{type(error).__name__}: {error}".splitlines()[0].removesuffix(": ")


def find_resource_error(error: BaseException) -> ResourceError | None:
    """A short message if `error`, or an exception that caused it, is a lack of disk or memory."""
    if isinstance(error, TickercastError) or not isinstance(error, Exception):
        return error if isinstance(error, ResourceError) else None
    cause = error.__cause__ or error.__context__
    if cause and (resource_error := find_resource_error(cause)):
        return resource_error
    # The message of a failed DDP process is a whole traceback, which ends with the cause.
    for line in reversed(f"{type(error).__name__}: {error}".splitlines()):
        detail = line.removesuffix(": ")[:240]
        if WRITE_FAILURE.search(line):
            return ResourceError(
                f"Cannot write: the disk is full or a quota is exceeded ({detail}). Free some "
                "space and repeat the command; an unfinished run continues with resume=DIR."
            )
        if ALLOCATION_FAILURE.search(line):
            return ResourceError(
                f"Out of memory ({detail}). Reduce the size of the model (such as "
                "model.hidden_size), model.batch_size, data.window or the data."
            )
    return None


@contextmanager
def translate_resource_errors() -> Iterator[None]:
    """Raise ResourceError in place of a library's exception for a lack of disk or memory."""
    try:
        yield
    except TickercastError:
        raise
    except Exception as error:
        if resource_error := find_resource_error(error):
            raise resource_error from error
        raise


def make_unknown_error(kind: str, name: object, choices: Iterable[str]) -> TickercastError:
    """The error for a name that is not among the choices."""
    sorted_choices = sorted(choices)
    nearest = get_close_matches(str(name), sorted_choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return TickercastError(
        f"Unknown {kind} {name!r}.{hint} Choices: {format_list(sorted_choices, 30)}."
    )


def make_unregistered_error(kind: str, name: object, choices: Iterable[str]) -> UnregisteredError:
    return UnregisteredError(
        f"{make_unknown_error(kind, name, choices)} One of your own needs plugins=FILE.py."
    )


def make_missing_extra_error(what: str, extra: str) -> MissingExtraError:
    """The error for something that needs one of the package's optional dependencies."""
    requirements = [line for line in requires("tickercast") or [] if line.endswith(f'== "{extra}"')]
    packages = " ".join(f"'{line.partition(';')[0]}'" for line in requirements)
    return MissingExtraError(
        f"{what} needs the extra tickercast[{extra}]. In a checkout, run pip install '.[{extra}]'; "
        f"anywhere else, pip install {packages}"
    )


def format_list(names: Iterable[object], most: int = 8) -> str:
    """Names joined for a message, truncated after `most`."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
