import numpy as np
from numpy.typing import NDArray

UNIT: float

class TreeClassifier:
    votes: NDArray[np.int32]
    target_shares: NDArray[np.int64]
    decreases: NDArray[np.int64]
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
    def grow(self, seed: int) -> None: ...

class TreeRegressor:
    def __init__(
        self,
        bins: NDArray[np.uint8],
        responses: NDArray[np.float64],
        watched: NDArray[np.int32],
        tries: int,
        sample_size: int,
        smallest_split: int,
    ) -> None: ...
    def grow(self, seed: int) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]: ...
