import numpy as np
from numpy.typing import NDArray

_Numbers = NDArray[np.int32]
BANKS: int

def pair_off(
    parents: _Numbers, generation_ends: _Numbers, rows: _Numbers, sampled_rows: _Numbers, seed: int
) -> tuple[_Numbers, _Numbers, _Numbers]: ...
