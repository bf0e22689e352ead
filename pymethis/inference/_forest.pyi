import numpy as np
from numpy.typing import NDArray

class Grower:
    votes: NDArray[np.int32]
    target_shares: NDArray[np.int64]
    def __init__(
        self,
        bins: NDArray[np.uint8],
        labels: NDArray[np.uint16],
        classes: int,
        tries: int,
        sample_size: int,
        smallest_split: int,
        out_of_bag: bool,
    ) -> None: ...
    def grow(self, seeds: NDArray[np.uint64]) -> None: ...
