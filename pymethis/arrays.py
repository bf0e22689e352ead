"""Names for the usual kinds of array."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Singles = NDArray[np.float32]
Words = NDArray[np.uint64]  # of bits
