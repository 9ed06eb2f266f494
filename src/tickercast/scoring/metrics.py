"""Descriptive scores of the forecasters on some rows. None of them decides the verdict.

They use NumPy alone: importing torchmetrics or scikit-learn takes longer than a small run.
"""

from typing import Any

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.scoring.direction import get_band_signs, get_band_sizes
from tickercast.targets.base import ClassTarget, NumericTarget, Target

type Scores = dict[str, Any]


def compute_descriptive_scores(table: pd.DataFrame, target: Target) -> dict[str | None, Scores]:
    """The model's scores under the key None, and each baseline's under its name."""
    if isinstance(target, ClassTarget):
        names = (None, *target.baseline_names)
        return {name: _compute_class_scores(table, target, name) for name in names}
    assert isinstance(target, NumericTarget)
    return _compute_numeric_scores(table, target)


def _compute_numeric_scores(table: pd.DataFrame, target: NumericTarget) -> dict[str | None, Scores]:
    actual, naive_name = table["actual"].to_numpy(np.float64), target.baseline_names[0]
    forecasts = {name: target.forecasts(table, name) for name in (None, *target.baseline_names)}
    naive_mse = _compute_mse(forecasts[naive_name] - actual)
    scores = {name: _summarise_errors(x - actual, naive_mse) for name, x in forecasts.items()}
    if target.is_log_price_change:
        close = table["close"].to_numpy(np.float64)
        naive_prices = close * np.exp(forecasts[naive_name])
        scorer = PriceScorer(table["ticker"], close * np.exp(actual), naive_prices)
        for name, log_changes in forecasts.items():
            scores[name] |= scorer.score_prices(close * np.exp(log_changes))
    if "lower" in table:
        lower, upper = table["lower"].to_numpy(np.float64), table["upper"].to_numpy(np.float64)
        scores[None]["coverage"] = float(np.mean((lower <= actual) & (actual <= upper)))
        scores[None]["width"] = float(np.mean(upper - lower))
    return scores


class PriceScorer:
    """What the scores of all forecasts of the same `actual` prices have in common."""

    def __init__(self, tickers: pd.Series, actual: Floats, naive: Floats) -> None:
        self._actual, self._naive_mse = actual, _compute_mse(naive - actual)
        self._ticker_ids, names = pd.factorize(tickers.array)
        highest, lowest = np.full(len(names), -np.inf), np.full(len(names), np.inf)
        np.maximum.at(highest, self._ticker_ids, actual)
        np.minimum.at(lowest, self._ticker_ids, actual)
        self._ranges, self._row_counts = highest - lowest, np.bincount(self._ticker_ids)

    def score_prices(self, forecast: Floats) -> Scores:
        errors = forecast - self._actual
        summary = _summarise_errors(errors, self._naive_mse)
        scores = {f"price_{name}": value for name, value in summary.items()}
        return scores | {"adjusted_mse": self._compute_adjusted_mse(errors)}

    def _compute_adjusted_mse(self, errors: Floats) -> float:
        """100 MSE / (highest - lowest actual price), averaged over tickers. Its unit is money."""
        if not (varies := self._ranges > 0).any():
            return np.nan
        mse = np.bincount(self._ticker_ids, errors**2) / self._row_counts
        return float(np.mean(100 * mse[varies] / self._ranges[varies]))


def _compute_mse(errors: Floats) -> np.floating[Any]:
    return np.mean(errors**2)


def _summarise_errors(errors: Floats, naive_mse: np.floating[Any]) -> Scores:
    """R² is out of sample: against the naive forecast, not the mean of the very rows scored."""
    mse = _compute_mse(errors)
    with np.errstate(divide="ignore", invalid="ignore"):  # the naive forecast may be exact
        r2 = 1 - mse / naive_mse
    return {"rmse": float(np.sqrt(mse)), "mae": float(np.mean(np.abs(errors))), "r2": float(r2)}


def _compute_class_scores(table: pd.DataFrame, target: ClassTarget, baseline: str | None) -> Scores:
    actual = table["actual"].to_numpy(np.int64)
    predicted = table[f"baseline_{baseline}" if baseline else "forecast"].to_numpy(np.int64)
    probabilities = target.probabilities(table, baseline)
    scores = compute_label_scores(actual, predicted, target.n_classes) | {
        "log_loss": float(target.row_losses(table, baseline).mean()),
        "roc_auc": compute_roc_auc(probabilities, actual),
    }
    if target.n_classes > 2:
        for name, groups in (("sign", get_band_signs(target)), ("size", get_band_sizes(target))):
            scores[f"{name}_accuracy"] = _compute_group_accuracy(probabilities, actual, groups)
    return scores


def compute_label_scores(actual: Ints, predicted: Ints, class_count: int) -> Scores:
    """The scores that need only the `predicted` classes, and not their probabilities."""
    cells = np.asarray(actual, np.int64) * class_count + predicted
    confusion = np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)
    occurrences = confusion.sum(axis=0) + confusion.sum(axis=1)
    f1 = 2 * np.diag(confusion) / np.maximum(occurrences, 1)
    return {
        "accuracy": float(np.trace(confusion) / len(actual)),
        "macro_f1": float(f1[occurrences > 0].mean()),
        "max_f1": float(f1.max()),
        "f1": f1.tolist(),
        "mcc": _compute_matthews_correlation(confusion),
        "band_distance": float(np.abs(predicted - actual).mean()),
        "confusion": confusion.tolist(),  # [actual][forecast]
    }


def _compute_matthews_correlation(confusion: Ints) -> float:
    """Gorodkin's (2004) form for any number of classes; 0 for a constant forecast or outcome."""
    actual, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
    row_count = confusion.sum()
    covariance = row_count * np.trace(confusion) - actual @ predicted
    variances = float(row_count**2 - actual @ actual) * float(row_count**2 - predicted @ predicted)
    return float(covariance / np.sqrt(variances)) if variances else 0.0


def compute_roc_auc(probabilities: Floats, actual: Ints) -> float:
    """The mean, over the classes that occur, of each one's area against the rest. Ties count half.

    Two plain sorts are several times faster than the argsort of scikit-learn or torchmetrics.
    """
    areas = []
    for label, column in enumerate(probabilities.T):
        positive, negative = np.sort(column[actual == label]), np.sort(column[actual != label])
        if len(positive) and len(negative):
            ranks = negative.searchsorted(positive, "left") + negative.searchsorted(
                positive, "right"
            )
            areas.append(ranks.mean() / (2 * len(negative)))
    return float(np.mean(areas)) if areas else np.nan


def _compute_group_accuracy(probabilities: Floats, actual: Ints, groups: Ints) -> float:
    """How often the likeliest group of classes holds the actual class."""
    names = np.unique(groups)
    likeliest = names[(probabilities @ (groups[:, None] == names)).argmax(axis=1)]
    return float(np.mean(likeliest == groups[actual]))
