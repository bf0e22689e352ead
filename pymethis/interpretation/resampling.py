"""The data's statistics with the admixed people drawn again, to show how much a verdict owes to who was sampled."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.data.evidence import Evidence
from pymethis.parallel import map_in_threads
from pymethis.statistics.names import is_of_people
from pymethis.statistics.observed import bare_statistics, summarize
from pymethis.streams import generator


def resampled_statistics(
    data: Evidence, replicates: int, *, like_methis: bool, seed: int, workers: int | None = None
) -> pd.DataFrame:
    """The data's own row, and then the replicates. Each keeps the number of males.

    A person drawn twice would look like a pair of twins, so statistics of pairs and of allele frequencies stay as
    they were observed.
    """
    observed, random = summarize(data, like_methis=like_methis), generator(seed, "people")
    varies, males = observed.index.map(is_of_people).to_numpy(bool), data.males
    drawn = np.empty((replicates, data.people), np.intp)
    for people in drawn:
        for is_male in np.unique(males):
            people[males == is_male] = random.choice(own := np.flatnonzero(males == is_male), len(own))

    def row(people: NDArray[np.intp]) -> pd.Series:
        again = bare_statistics(data.of_people(people), like_methis=like_methis)
        return again.where(varies & np.isfinite(again), observed)

    rows = map_in_threads(row, drawn, workers)
    frame = pd.DataFrame([observed, *rows]).reset_index(drop=True)
    frame.attrs = observed.attrs
    return frame
