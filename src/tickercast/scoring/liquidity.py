"""Which rows the headline scores use."""

import numpy as np

from tickercast.arrays import Floats, Mask

MIN_LIQUIDITY = 1e6  # money traded a day


def select_headline_rows(liquidity: Floats, min_liquidity: float) -> Mask:
    """Rows that are liquid or of unknown liquidity (NaN); every row if there is none such.

    Thinly traded prices bounce between bid and ask, which is predictable and cannot be traded.
    """
    liquid = ~(np.asarray(liquidity) < min_liquidity)
    return liquid if liquid.any() else ~liquid
