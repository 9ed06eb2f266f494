"""A ticker's coming return, as a z-score among the tickers of that date."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from tickercast.arrays import Floats
from tickercast.market.entry import Entry
from tickercast.market.exposures import (
    compute_market_beta,
    encode_sectors,
    remove_exposures,
    standardise_by_date,
)
from tickercast.market.panel import Panel
from tickercast.targets.base import TARGETS
from tickercast.targets.rank import Rank

MAX_RAW_SCORE = 6.0


@TARGETS.register("zscore")
class ZScore(Rank):
    """Of the simple return. A rank learns the median, whereas a portfolio earns the mean."""

    name = "zscore"
    label_scale = 1.0

    def __init__(
        self,
        horizon: PositiveInt = 1,
        entry: Entry = "tradable",
        clip: PositiveFloat = 3.0,
        beta_neutral: bool = False,
        sectors: str | None = None,
    ) -> None:
        super().__init__(horizon, entry)
        self.clip, self.beta_neutral, self.sectors = clip, beta_neutral, sectors

    def compare_returns(self, panel: Panel, log_returns: Floats) -> Floats:
        returns = np.where(panel["member"], np.expm1(log_returns), np.nan)
        scores = standardise_by_date(returns, panel.date_ids)
        # One bad tick would otherwise shrink all other scores of its date.
        scores = np.clip(scores, -MAX_RAW_SCORE, MAX_RAW_SCORE)
        residuals = remove_exposures(
            scores,
            panel.date_ids,
            compute_market_beta(panel) if self.beta_neutral else None,
            encode_sectors(panel, "target.sectors", self.sectors) if self.sectors else None,
        )
        return np.clip(standardise_by_date(residuals, panel.date_ids), -self.clip, self.clip)
