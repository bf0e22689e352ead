import numpy as np
from numpy.typing import NDArray

def trace_ancestors(
    contributions: NDArray[np.float64],
    breeders: NDArray[np.int64],
    people: int,
    unshared: int,
    sifted: int,
    selfing: float,
    seed: int,
) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
