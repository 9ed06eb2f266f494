"""Building the classes that config sections name by `_target_`.

Hydra's `instantiate` would resolve `${oc.env:...}` in these plain values a second time.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tickercast.config.custom_classes import TARGET_KEY
from tickercast.config.settings import Settings, omit_keys
from tickercast.errors import TickercastError, format_exception_line, make_unknown_error


def has_target(section: object) -> bool:
    return isinstance(section, Mapping) and TARGET_KEY in section


def resolve_target(key: str, section: Settings) -> partial[Any]:
    """The callable that `section`, at config `key`, names, with its other keys bound."""
    path = section[TARGET_KEY]
    try:
        factory = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise TickercastError(
            f"{key}._target_={path} cannot be imported ({format_exception_line(error)}). "
            "A class of your own needs plugins=FILE.py."
        ) from None
    if not callable(factory):
        raise TickercastError(f"{key}._target_={path} is not a class or function.")
    arguments = omit_keys(section, TARGET_KEY, "_partial_", "_convert_")
    return bind_arguments(key, factory, _instantiate_nested(key, arguments))


def bind_arguments(key: str, factory: Callable[..., Any], arguments: Settings) -> partial[Any]:
    """Raise TickercastError for a key of `arguments` that `factory` does not accept."""
    parameters = _get_parameters(factory)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            if name not in parameters:
                raise make_unknown_error(f"key under {key}:", name, parameters)
    return partial(factory, **arguments)


def bind_defaults(factory: partial[Any], **defaults: Any) -> partial[Any]:
    """Bind those of `defaults` that `factory` declares and that are not yet bound."""
    parameters = _get_parameters(factory.func)
    accepted = {name: value for name, value in defaults.items() if name in parameters}
    return partial(factory.func, **accepted | factory.keywords)


def call_factory(key: str, factory: partial[Any], expected_type: type, *arguments: Any) -> Any:
    """Call `factory`, and raise TickercastError if it fails or returns another type."""
    name = getattr(factory.func, "__name__", factory.func)
    try:
        instance = factory(*arguments)
    except Exception as error:
        raise TickercastError(
            f"{key}: {name} refused its arguments ({format_exception_line(error)})."
        ) from None
    if not isinstance(instance, expected_type):
        raise TickercastError(f"{key}: {name} is not a subclass of {expected_type.__name__}.")
    return instance


def _instantiate_nested(key: str, value: Any) -> Any:
    if has_target(value):
        factory = resolve_target(key, value)
        return factory if value.get("_partial_") else call_factory(key, factory, object)
    if isinstance(value, Mapping):
        return {name: _instantiate_nested(f"{key}.{name}", item) for name, item in value.items()}
    if isinstance(value, list):
        return [_instantiate_nested(key, item) for item in value]
    return value


def _get_parameters(factory: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(factory).parameters
    except ValueError:  # a built-in function without a signature accepts any keyword here
        return {"kwargs": inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)}
