"""The mean label, or the class frequencies, of the nearest training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveInt
lazy from sklearn.neighbors import NearestNeighbors

from tickercast.arrays import Floats
from tickercast.classical.base import CLASSICAL
from tickercast.classical.tabular import Table, TabularModel
from tickercast.targets.base import ClassTarget

# Noise that breaks ties between equal rows, whose order would depend on the thread count.
JITTER = 1e-5


@CLASSICAL.register("knn")
@dataclass
class NearestNeighbours(TabularModel):
    neighbours: PositiveInt

    def learn(self, train: Table, val: Table, seed: int) -> dict[str, Any]:
        noise = np.random.default_rng(seed).normal(0, JITTER, train.values.shape)
        points = train.values + noise * train.values.std(axis=0)
        self.arrays = {"points": points, "labels": train.labels}
        return {"neighbours": min(self.neighbours, len(points))}

    def prepare(self) -> None:
        points = self.arrays["points"]
        # Trees prune almost nothing in a dozen dimensions.
        search = NearestNeighbors(n_neighbors=min(self.neighbours, len(points)), algorithm="brute")
        self._search = search.fit(points)

    def predict(self, values: Floats) -> Floats:
        nearest = self._search.kneighbors(values.astype(np.float64), return_distance=False)
        labels = self.arrays["labels"][nearest]
        if not isinstance(self.target, ClassTarget):
            return labels.mean(axis=1, dtype=np.float64)
        votes = np.column_stack([(labels == k).sum(axis=1) for k in range(self.target.n_classes)])
        # One extra vote, split by the training frequencies, keeps every probability above 0.
        return (votes + self.target.frequencies(self.arrays["labels"])) / (labels.shape[1] + 1)
