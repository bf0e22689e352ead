import numpy as np
from numpy.typing import NDArray

UNITS: int
STEP: int

def trace_pieces(
    parents: NDArray[np.int32],
    drawn: NDArray[np.uint32],
    generations: int,
    haplotypes: NDArray[np.int32],
    is_x: bool,
    starts: NDArray[np.uint32],
    spans: NDArray[np.uint32],
    places: NDArray[np.uint32],
    first: NDArray[np.uint16],
    still: int,
    by_source: bool,
) -> NDArray[np.int32]: ...
