"""What every trial of a network would import by itself. Only the fork server imports this."""

from importlib import import_module

from tickercast.classical.base import CLASSICAL
from tickercast.networks.base import NETWORKS
from tickercast.training.imports import import_torchmetrics

MODULES = [
    "tickercast.training.fitting",
    "tickercast.training.neural_model",
    "torch.utils.serialization",
]

import_torchmetrics()
for name in MODULES:
    import_module(name)
for registry in (CLASSICAL, NETWORKS):
    registry.names()  # imports the module of every entry
