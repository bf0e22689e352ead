import numpy as np
from numpy.typing import NDArray

def plan_meioses(
    parents: NDArray[np.int32],
    people: int,
    reserved_rows: NDArray[np.int32],
    reservoir_rows: int,
    founder_places: NDArray[np.int32] | None = None,
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32]]: ...
