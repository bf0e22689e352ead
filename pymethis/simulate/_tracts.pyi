import numpy as np
from numpy.typing import NDArray

def trace_chromosome(parents: NDArray[np.int32], people: int, morgans: float, seed: int) -> NDArray[np.void]: ...
