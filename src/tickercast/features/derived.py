"""Features of features: ranks across tickers, and z-scores along a ticker's own past."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tickercast.errors import make_unknown_error
from tickercast.features.bars import TIE_TOLERANCE
from tickercast.features.base import FEATURES, Columns, Feature, Period, build_features
from tickercast.market.measures import rank_by_date
from tickercast.market.panel import Panel


@dataclass
class Derived(Feature):
    """`of` names features as a set does. `extras` names extra columns, or is true for all."""

    section: ClassVar[str]
    of: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    extras: bool | tuple[str, ...] = False

    def __post_init__(self) -> None:
        self.sources = list(build_features(f"features.columns.{self.section}.of", self.of).values())
        self.cross_sectional |= any(source.cross_sectional for source in self.sources)

    @property
    def history(self) -> int:
        return max((source.history for source in self.sources), default=1)

    @property
    def is_external(self) -> bool:
        return super().is_external or any(source.is_external for source in self.sources)

    def compute_inputs(self, panel: Panel) -> Columns:
        for source in self.sources:
            yield from source.columns(panel)
        for name in panel.extras if self.extras is True else self.extras or ():
            if name not in panel.extras:
                raise make_unknown_error("extra column", name, panel.extras)
            yield name, panel[name].astype(np.float64)


@FEATURES.register("ranks")
@dataclass
class Ranks(Derived):
    """A member's rank among that date's members, from -0.5 to 0.5. Other rows are unknown."""

    section = "ranks"
    cross_sectional = True

    def columns(self, panel: Panel) -> Columns:
        for name, values in self.compute_inputs(panel):
            # In single precision, values that differ by rounding alone share a rank.
            yield f"{name}_rank", rank_by_date(panel, np.asarray(values, np.float32))


@FEATURES.register("zscores")
@dataclass
class ZScores(Derived):
    """Standard deviations from the mean of the ticker's last `period` bars, its own included."""

    section = "zscores"
    period: Period = 66

    @property
    def history(self) -> int:
        return super().history + self.period - 1

    def columns(self, panel: Panel) -> Columns:
        for name, values in self.compute_inputs(panel):
            window = panel.rolling(values, self.period, least=2)
            mean, deviation = window.mean().to_numpy(), window.std().to_numpy()
            constant = deviation <= TIE_TOLERANCE * (1 + np.abs(mean))
            yield f"{name}_z", (values - mean) / np.where(constant, np.inf, deviation)
