import numpy as np
from numpy.typing import NDArray

class RecordError(ValueError): ...

def parse_records(
    text: bytes,
    samples: int,
    columns: NDArray[np.int32],
    counting: bool,
    pairs: list[tuple[bytes, bytes]],
    phased: bool,
) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.uint8], NDArray[np.int64], NDArray[np.int16]]: ...
def equivalent_reads(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.int16]: ...
