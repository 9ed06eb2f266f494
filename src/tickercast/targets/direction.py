"""Whether the price falls (0) or rises (1)."""

import numpy as np

from tickercast.arrays import Floats, Ints
from tickercast.market.panel import Panel
from tickercast.targets.base import TARGETS, ClassTarget, Fitted, Labels


@TARGETS.register("direction")
class Direction(ClassTarget):
    name = "direction"
    baseline_names = ("train_frequency",)
    n_classes = 2
    edges = (0.0,)

    def labels(self, panel: Panel) -> Labels:
        change = self.compute_label_returns(panel)
        unchanged = np.abs(change) < 1e-12
        classes = self.classify(np.where(unchanged, np.nan, change))
        return self.make_class_labels(classes, {"unchanged closes": int(unchanged.sum())})

    def fit_baselines(self, panel: Panel, labels: Labels, rows: Ints) -> Fitted:
        return {"frequencies": (self.count_classes(labels.actual[rows]) / len(rows)).tolist()}

    def baselines(self, panel: Panel, rows: Ints, fitted: Fitted) -> dict[str, Floats]:
        return {"train_frequency": np.tile(fitted["frequencies"], (len(rows), 1))}
