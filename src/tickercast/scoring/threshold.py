"""The probability above which a forecast of two classes names the upper one."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tickercast.arrays import Floats, Ints

type ThresholdSetting = Literal["auto"] | Annotated[float, Field(gt=0, lt=1)] | None

DECIMALS = 6  # smaller differences are float32 rounding, which varies with the batch


def choose_threshold(probabilities: Floats, classes: Ints) -> float | None:
    """The threshold on `probabilities` of class 1 that gives the highest macro F1 on `classes`.

    It lies midway between two of them. None if they or `classes` are constant.
    """
    levels, level_indices = np.unique(probabilities.round(DECIMALS), return_inverse=True)
    if len(levels) < 2 or np.ptp(classes) == 0:
        return None
    # Entry i counts the rows that a threshold above level i assigns to class 0.
    true_0, false_0 = (
        np.bincount(level_indices[classes == label], minlength=len(levels)).cumsum()[:-1]
        for label in (0, 1)
    )
    true_1, false_1 = np.sum(classes == 1) - false_0, np.sum(classes == 0) - true_0
    error_count = false_0 + false_1
    macro_f1 = true_0 / (2 * true_0 + error_count) + true_1 / (2 * true_1 + error_count)
    best = macro_f1.argmax()
    return float(levels[best : best + 2].mean())
