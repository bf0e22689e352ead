import numpy as np
from numpy.typing import NDArray

def follow_remote(
    given: NDArray[np.int32],
    links: NDArray[np.int32],
    marker: int,
    spans: NDArray[np.uint32],
    haplotypes: int,
    remaining: NDArray[np.float64],
    depths: NDArray[np.int32],
    firsts: NDArray[np.int32],
    counts: NDArray[np.int32],
    mean_length: float,
    seed: int,
) -> NDArray[np.int32]: ...
