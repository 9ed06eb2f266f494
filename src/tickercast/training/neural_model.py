"""Any network, behind the interface that all models share."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from tickercast.arrays import Ints
from tickercast.config.settings import Settings, build_from_settings, omit_keys
from tickercast.datamodules.examples import Examples, Inputs
from tickercast.errors import TickercastError
from tickercast.model import FitOptions, Forecast, Model
from tickercast.modules.assembly import build_predictor
from tickercast.modules.instantiation import has_target
from tickercast.modules.losses import build_loss
from tickercast.modules.options import TrainingOptions
from tickercast.networks.base import InputShape, Network
from tickercast.networks.generative import GenerativeNetwork
from tickercast.storage.files import read_json, write_atomically, write_json
from tickercast.targets.base import Target
from tickercast.training.imports import import_torchmetrics
from tickercast.training.memory import measure_memory
from tickercast.training.network_size import check_network_size
lazy from tickercast.datamodules.modules import limit_batch_size
lazy from tickercast.training.fitting import fit_predictor  # predicting needs no Lightning

GENERATIVE_EXCLUDED_KEYS = ("band_distance", "mixture", "date_effects", "loss")


class NeuralModel(Model):
    cpu_only = False  # set by trainer.accelerator=cpu, and then kept for later forecasts

    def __init__(
        self, network_type: type[Network], targets: list[Target], settings: Settings
    ) -> None:
        training_keys = [key.name for key in fields(TrainingOptions) if key.name in settings]
        self.training = training = build_from_settings(
            TrainingOptions, "model", {key: settings[key] for key in training_keys}
        )
        self.layers = omit_keys(settings, *training_keys)
        self.network_type = network_type
        self.targets = targets
        if issubclass(network_type, GenerativeNetwork) and (
            targets[1:] or any(getattr(training, key) for key in GENERATIVE_EXCLUDED_KEYS)
        ):
            raise TickercastError(
                "A generative model draws a single outcome, so it takes no target.auxiliary, "
                "model.band_distance, model.mixture, model.date_effects or model.loss. Omit them, "
                "or use another network, such as gru."
            )
        if training.mixture and (training.band_distance or training.loss):
            raise TickercastError(
                "model.mixture has a loss of its own. Omit model.band_distance and model.loss."
            )
        if training.correlation and (
            training.date_effects
            or targets[0].n_classes
            or targets[0].quantiles
            or issubclass(network_type, GenerativeNetwork)
        ):
            raise TickercastError(
                "model.correlation needs a numeric target without quantiles, a network that is "
                "not generative, and model.date_effects=false."
            )
        if not has_target(training.loss):  # loading a stored run must import nothing
            build_loss(training.loss, targets[0])

    def initialize_predictor(self, examples: Examples, options: FitOptions) -> None:
        """Build the network with the weights that training starts from."""
        import_torchmetrics()
        inputs = examples.inputs
        tickers = inputs.panel.tickers
        shape = InputShape(len(inputs.names), inputs.window, len(tickers))
        target_count = limit_batch_size(self.training.batch_size, len(examples.train_rows))
        check_network_size(partial(self._build_network, shape), self.layers, target_count)
        torch.manual_seed(options.seed)
        self._build_predictor(shape, tickers)
        _check_reach(self.predictor.network, shape.window)
        if isinstance(options.previous, NeuralModel) and options.previous.shape == self.shape:
            self.predictor.load_state_dict(options.previous.predictor.state_dict())
        elif options.initial_model is not None:
            self._load_initial_weights(options.initial_model)
        else:
            self.predictor.initialize_bias(examples)

    def fit(
        self, examples: Examples, options: FitOptions, callbacks: Sequence[Any] = ()
    ) -> dict[str, Any]:
        """`callbacks` are Lightning's, and run after the built-in ones."""
        self.initialize_predictor(examples, options)
        summary = fit_predictor(self.predictor, examples, self.training, options, callbacks)
        self.cpu_only = options.trainer.get("accelerator") == "cpu"
        network = self.predictor.network
        self.history = self.lookback = network.reach
        if network.recurrent:
            self.history, self.lookback = measure_memory(
                self.predictor, examples.inputs, examples.val_rows
            )
        return summary

    def forecast(self, inputs: Inputs, rows: Ints) -> Forecast:
        return self.predictor.forecast(inputs, rows, self.lookback)

    def forecast_horizons(self, inputs: Inputs, rows: Ints) -> list[Forecast]:
        return self.predictor.forecast_horizons(inputs, rows, self.lookback)

    def save(self, folder: Path) -> None:
        with write_atomically(folder / "weights.safetensors") as path:
            weights = self.predictor.state_dict()
            save_file({name: w.to("cpu", copy=True) for name, w in weights.items()}, path)
        layout = {"shape": asdict(self.shape), "markets": self.predictor.markets}
        usage = {"history": self.history, "lookback": self.lookback, "cpu_only": self.cpu_only}
        write_json(folder / "network.json", layout | usage)

    def load(self, folder: Path) -> None:
        metadata = read_json(folder / "network.json")
        self._build_predictor(InputShape(**metadata["shape"]), metadata["markets"])
        self.predictor.load_state_dict(load_file(folder / "weights.safetensors"))
        self.history, self.lookback = metadata["history"], metadata["lookback"]
        self.cpu_only = metadata.get("cpu_only", False)
        self.predictor.chooses_device = not self.cpu_only

    def find_reach(self, shape: InputShape) -> int:
        """The reach of the network that would be built for `shape`."""
        check_network_size(partial(self._build_network, shape), self.layers, target_count=1)
        return self._build_network(shape).reach

    def _build_network(self, shape: InputShape) -> Network:
        return build_from_settings(self.network_type, "model", self.layers, shape)

    def _build_predictor(self, shape: InputShape, tickers: list[str]) -> None:
        self.shape = shape
        self.predictor = build_predictor(
            self.network_type, self.layers, shape, tickers, self.targets, self.training
        )
        self.cross_sectional = self.predictor.network.across_markets

    def _load_initial_weights(self, parent: Model) -> None:
        """Raise TickercastError unless `parent` has this network's class and weight shapes."""
        parent_type = parent.network_type if isinstance(parent, NeuralModel) else type(parent)
        if not isinstance(parent, NeuralModel) or parent_type is not self.network_type:
            raise TickercastError(
                f"init_from= names a run of {parent_type.__name__}, whose weights do not fit "
                f"{self.network_type.__name__}. Choose the same model=."
            )
        if _get_weight_shapes(parent) != _get_weight_shapes(self):
            parent_settings, settings = _describe_weights(parent), _describe_weights(self)
            differences = [
                f"{key} is {value} here and {parent_settings.get(key)} there"
                for key, value in settings.items()
                if value != parent_settings.get(key)
            ]
            raise TickercastError(
                "The weights of the init_from= run have other shapes: "
                f"{'; '.join(differences) or 'the code of the network has changed'}."
            )
        self.predictor.load_state_dict(parent.predictor.state_dict())


def _get_weight_shapes(model: NeuralModel) -> dict[str, torch.Size]:
    return {name: weights.shape for name, weights in model.predictor.state_dict().items()}


def _describe_weights(model: NeuralModel) -> dict[str, Any]:
    """The settings that can decide the shapes of the weights."""
    return {f"model.{key}": value for key, value in model.layers.items()} | {
        "model.mixture": model.training.mixture,
        "data.window": model.shape.window,
        "the feature count": model.shape.n_features,
        "the market count": len(model.predictor.markets),
        "target": [target.name for target in model.targets],
        "target.quantiles": list(model.targets[0].quantiles),
        "the class count": model.targets[0].n_classes,
    }


def _check_reach(network: Network, window: int) -> None:
    """Only `window` bars of history are guaranteed for the rows that every model forecasts."""
    if network.reach > window:
        raise TickercastError(
            f"{type(network).__name__} has reach={network.reach}, which exceeds "
            f"data.window={window}. Set data.window={network.reach} or more, or reduce the reach."
        )
