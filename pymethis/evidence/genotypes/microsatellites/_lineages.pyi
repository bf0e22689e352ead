import numpy as np
from numpy.typing import NDArray

def trace_alleles(
    parents: NDArray[np.int32],
    people: int,
    generations: int,
    migrant_places: NDArray[np.int32],
    sample_places: NDArray[np.int32],
    alleles: NDArray[np.int16],
    cumulative: NDArray[np.float64] | None,
    loci: NDArray[np.int64],
    rates: NDArray[np.float64],
    geometric: float,
    rules: NDArray[np.int64],
    seed: int,
) -> NDArray[np.int16]: ...
