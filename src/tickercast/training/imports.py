"""Importing torchmetrics, which Lightning needs, without the optional libraries that it finds."""

import sys
from importlib import import_module

# They take a third of Lightning's import time, and only text metrics and plots use them.
DEFERRED_MODULES = {"transformers", "torchmetrics.utilities.plot"}


def import_torchmetrics() -> None:
    """torchmetrics' imports of DEFERRED_MODULES become lazy imports (PEP 810)."""
    if "torchmetrics" in sys.modules:
        return
    mode, import_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(_is_deferred)
    sys.set_lazy_imports("all")
    try:
        import_module("torchmetrics")
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(import_filter)


def _is_deferred(importer: str | None, name: str, fromlist: tuple[str, ...] | None) -> bool:
    return name in DEFERRED_MODULES and (importer or "").startswith("torchmetrics")
