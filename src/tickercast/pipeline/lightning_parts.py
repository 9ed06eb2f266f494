"""A config's LightningModule and DataModule, for a Trainer that the user runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from lightning import LightningDataModule, LightningModule

from tickercast.arrays import Floats, Ints
from tickercast.config.settings import Settings
from tickercast.datamodules.examples import Examples
from tickercast.datamodules.loss_tables import LossTable
from tickercast.datamodules.sequences import ForecastBatch
from tickercast.errors import TickercastError
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.run_config import RunConfig
from tickercast.market.panel import Panel
from tickercast.model import FitOptions
from tickercast.modules.predictor import Predictor
from tickercast.pipeline.model_factory import make_model
from tickercast.pipeline.train import split_dataset
from tickercast.training.components import DEFAULT_SECTIONS
from tickercast.training.fitting import build_modules
from tickercast.training.neural_model import NeuralModel


def build_lightning_modules(
    config: Settings, panel: Panel
) -> tuple[LightningModule, LightningDataModule]:
    """Untrained, with the first fold's training and validation rows and the first test period."""
    dataset, folds = split_dataset(RunConfig.from_dict(config), panel)
    model = make_model(config["model"], dataset.targets)
    if not isinstance(model, NeuralModel):
        raise TickercastError(f"model={config['model']['name']} is not a network. Try model=gru.")
    if config["target"].get("balance"):
        raise TickercastError("Only train() corrects for target.balance. Set it to false.")
    for key in ("callbacks", "logger", "init_from"):
        if config[key] and config[key] != DEFAULT_SECTIONS.get(key):
            raise TickercastError(f"Only train() uses {key}. Omit it, and set up your own Trainer.")
    examples, _ = dataset.build_examples(folds[0], config["seed"])
    sections = {key: config[key] for key in ("trainer", "optimizer", "scheduler")}
    options = FitOptions(Path(), config["seed"], **sections)
    model.initialize_predictor(examples, options)
    module, data, _ = build_modules(model.predictor, examples, model.training, options)
    test_fold = next(fold for fold in folds if "test" in fold.periods)
    test_rows = dataset.find_forecast_rows(test_fold, "test")
    data.test_split = _TestSplit(dataset, examples, model.predictor, test_rows)
    data.panel = dataset.panel
    return module, data


@dataclass(frozen=True)
class _TestSplit:
    dataset: ForecastDataset
    examples: Examples
    predictor: Predictor
    rows: Ints

    def generate_batches(self) -> Iterator[ForecastBatch]:
        return self.predictor.generate_batches(self.examples.inputs, self.rows)

    def load_labels(self) -> Floats:
        labels = np.full_like(self.examples.labels, np.nan)
        labels[self.rows, 0] = self.dataset.labels.standardised()[self.rows]
        return self.predictor.prepare_labels(replace(self.examples, labels=labels)).labels

    def score_forecasts(self, rows: Ints, values: Floats) -> float:
        dataset = self.dataset
        is_labelled = np.isfinite(dataset.labels.actual[rows])
        rows, indices = np.unique(rows[is_labelled], return_index=True)
        table = LossTable.build(dataset.target, dataset.panel, dataset.labels, rows)
        return float(table.compute_model_losses(rows, values[is_labelled][indices]).mean())
