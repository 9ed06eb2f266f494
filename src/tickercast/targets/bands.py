"""Which band the simple return falls in."""

from itertools import pairwise

import numpy as np
from pydantic import PositiveInt

from tickercast.arrays import Floats, Ints
from tickercast.errors import TickercastError
from tickercast.market.entry import Entry
from tickercast.market.panel import Panel
from tickercast.targets.base import TARGETS, ClassTarget, Fitted, Labels
from tickercast.targets.volatility import Volatility, forecast_har

MAX_BINS = 50
ROWS_PER_BIN = 100
MAX_DEGREE = 6


@TARGETS.register("bands")
class Bands(ClassTarget):
    name = "bands"
    baseline_names = ("train_frequency", "volatility_only")

    def __init__(
        self,
        horizon: PositiveInt = 1,
        edges: tuple[float, ...] = (-0.01, 0.0, 0.01),
        entry: Entry = "close",
    ) -> None:
        super().__init__(horizon, entry)
        if not edges or not all(low < high for low, high in pairwise((-1, *edges, np.inf))):
            raise TickercastError(
                f"target.edges={list(edges)} must be finite, rising simple returns above -1, "
                "such as [-0.01,0,0.01] for -1%, 0 and 1%."
            )
        self.edges = edges
        self.n_classes = len(edges) + 1

    def labels(self, panel: Panel) -> Labels:
        return self.make_class_labels(self.classify(self.compute_label_returns(panel)), {})

    def fit_baselines(self, panel: Panel, labels: Labels, rows: Ints) -> Fitted:
        volatility = Volatility(self.horizon)
        fitted = volatility.fit_baselines(panel, volatility.labels(panel), rows)
        expected = forecast_har(panel, rows, fitted)
        bin_count = int(np.clip(len(rows) // ROWS_PER_BIN, min(3, len(rows)), MAX_BINS))
        bins = np.array_split(np.argsort(expected, kind="stable"), bin_count)
        classes = labels.actual[rows]
        counts = np.array([self.count_classes(classes[members]) for members in bins])
        totals = counts.sum(axis=0)
        if totals.max() == len(rows):
            raise TickercastError(
                f"All {len(rows):,} training rows fall in one band of "
                f"target.edges={list(self.edges)}. Edges are simple returns: 0.05 is 5%."
            )
        centres = np.array([np.median(expected[members]) for members in bins])
        return fitted | {
            "frequencies": (totals / len(rows)).tolist(),
            "bin_centres": centres.tolist(),
            "bin_frequencies": _smooth_frequencies(centres, counts).tolist(),
        }

    def baselines(self, panel: Panel, rows: Ints, fitted: Fitted) -> dict[str, Floats]:
        expected = forecast_har(panel, rows, fitted)
        # Interpolated, since any smooth model would beat a step function without more information.
        by_class = [
            np.interp(expected, fitted["bin_centres"], frequencies)
            for frequencies in np.transpose(fitted["bin_frequencies"])
        ]
        return {
            "train_frequency": np.tile(fitted["frequencies"], (len(rows), 1)),
            "volatility_only": np.column_stack(by_class),
        }


def _smooth_frequencies(centres: Floats, counts: Ints) -> Floats:
    """Class probabilities [bins, K] whose logarithms are polynomials in the bins' `centres`.

    Any smooth model would beat the bins' raw frequencies by their sampling error alone. The degree
    has the lowest BIC. Each class keeps its total, so one that never occurred has probability 0.
    """
    totals, bin_sizes = counts.sum(axis=0), counts.sum(axis=1, keepdims=True)
    positions = 2 * (centres - centres[0]) / (np.ptp(centres) or 1) - 1
    log_frequencies, weights = np.log((counts + 0.5) / bin_sizes), np.sqrt(counts + 0.5)

    def fit_degree(degree: int) -> tuple[float, Floats]:
        basis = np.polynomial.legendre.legvander(positions, degree)
        coefficients = [
            np.linalg.lstsq(basis * weight[:, None], values * weight)[0]
            for values, weight in zip(log_frequencies.T, weights.T, strict=True)
        ]
        smoothed = np.exp(basis @ np.transpose(coefficients))
        smoothed *= totals / (smoothed * bin_sizes).sum(axis=0)
        smoothed /= smoothed.sum(axis=1, keepdims=True)
        deviance = -2 * (counts[counts > 0] * np.log(smoothed[counts > 0])).sum()
        return deviance + degree * (np.count_nonzero(totals) - 1) * np.log(totals.sum()), smoothed

    degrees = range(1, min(MAX_DEGREE, len(centres) - 1) + 1)
    return min(map(fit_degree, degrees), key=lambda fit: fit[0])[1]
