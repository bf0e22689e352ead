"""Type aliases for the commonest kinds of array."""

import numpy as np
from numpy.typing import NDArray

type Values = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Words = NDArray[np.uint64]  # 64-bit integers, usually holding packed bits
