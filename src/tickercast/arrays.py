"""Names for the kinds of NumPy array that pass between packages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Dates = NDArray[np.datetime64]
