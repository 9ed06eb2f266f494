from dataclasses import dataclass

import numpy as np
import pytest
from support import compose_settings

from tickercast.datamodules.examples import Examples
from tickercast.datamodules.splits import make_folds
from tickercast.features.preprocessing import Preprocessor
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.run_config import RunConfig
from tickercast.model import FitOptions, Model
from tickercast.pipeline.model_factory import make_model


@dataclass
class Fitted:
    model: Model
    summary: dict
    examples: Examples
    dataset: ForecastDataset
    preprocessor: Preprocessor

    def forecast(self, rows, panel=None):
        """In the target's own units, on the training panel or another."""
        dataset = self.dataset if panel is None else ForecastDataset(self.dataset.config, panel)
        inputs = dataset.get_inputs(self.preprocessor)
        values = self.model.forecast(inputs, rows).values
        return values if values.ndim == 2 else inputs.centre[rows] + inputs.scale[rows] * values


@pytest.fixture
def fit(tmp_path):
    """Fit a model to a panel, with no run around it."""

    def fit(panel, *overrides, seed=0):
        settings = compose_settings("data.window=20", *overrides)
        dataset = ForecastDataset(RunConfig.from_dict(settings), panel)
        fold = make_folds(settings["split"], panel, dataset.usable)[0]
        train, val = (
            dataset.find_labelled_rows(fold, "train"),
            dataset.find_labelled_rows(fold, "holdout"),
        )
        transforms = settings["features"]["transforms"]
        preprocessor = Preprocessor.fit(*dataset.raw_features, train, transforms, seed)
        labels = np.full((len(panel), 1), np.nan, np.float32)
        labelled_rows = np.append(train, val)
        labels[labelled_rows, 0] = dataset.labels.standardised()[labelled_rows]
        examples = Examples(
            dataset.get_inputs(preprocessor), dataset.targets, labels, train, val, None
        )
        model = make_model(settings["model"], dataset.targets)
        summary = model.fit(examples, FitOptions(tmp_path, seed))
        return Fitted(model, summary, examples, dataset, preprocessor)

    return fit
