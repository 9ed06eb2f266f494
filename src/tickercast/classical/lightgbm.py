"""Gradient-boosted trees (Ke et al., 2017), stopped early on the validation rows."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
lazy import lightgbm

from tickercast.arrays import Floats
from tickercast.classical.base import CLASSICAL
from tickercast.classical.tabular import Table, TabularModel, normalise_importances

type PositiveFraction = Annotated[float, Field(gt=0, le=1)]
BIN_SAMPLE_ROWS = 50_000  # that set the bin edges; sorting LightGBM's 200,000 takes seconds


@CLASSICAL.register("lightgbm")
@dataclass
class LightGBM(TabularModel):
    lr: PositiveFraction
    trees: PositiveInt
    patience: PositiveInt
    leaves: Annotated[int, Field(ge=2, le=131_072)]
    min_leaf: PositiveInt
    l2: NonNegativeFloat
    row_share: PositiveFraction
    column_share: PositiveFraction
    # The defaults are those of stored runs that lack these keys.
    depth: PositiveInt | None = None
    l1: NonNegativeFloat = 0.0
    bins: Annotated[int, Field(ge=2, le=65_535)] = 63

    def learn(self, train: Table, val: Table, seed: int) -> dict[str, Any]:
        parameters = {
            "objective": "multiclass" if self.target.n_classes else "regression",
            "num_class": self.target.n_classes or 1,
            "learning_rate": self.lr,
            "num_leaves": self.leaves,
            # A short file would otherwise allow no split at all.
            "min_data_in_leaf": min(self.min_leaf, len(train.labels) // 20 + 1),
            "max_depth": min(self.depth or -1, self.leaves),
            "lambda_l1": self.l1,
            "lambda_l2": self.l2,
            "bagging_fraction": self.row_share,
            "bagging_freq": int(len(train.labels) * self.row_share >= 1),
            "feature_fraction": self.column_share,
            "max_bin": self.bins,
            "bin_construct_sample_cnt": BIN_SAMPLE_ROWS,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        training = lightgbm.Dataset(train.values, train.labels, params=parameters).construct()
        validation = training.create_valid(val.values, val.labels, params=parameters).construct()
        names = train.names
        del train, val  # LightGBM has binned them, and its histograms need the memory
        booster = lightgbm.train(
            parameters,
            training,
            self.trees,
            valid_sets=[validation],
            callbacks=[lightgbm.early_stopping(self.patience, verbose=False)],
        )
        self.arrays = {"text": np.frombuffer(booster.model_to_string().encode(), np.uint8)}
        return {
            "trees": booster.best_iteration,
            "importance": normalise_importances(names, booster.feature_importance("gain")),
        }

    def prepare(self) -> None:
        self._booster = lightgbm.Booster(model_str=self.arrays["text"].tobytes().decode())

    def predict(self, values: Floats) -> Floats:
        return np.asarray(self._booster.predict(values))
