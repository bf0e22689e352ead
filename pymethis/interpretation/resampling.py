"""The data's statistics with the admixed people drawn again, to show how much a verdict owes to who was sampled."""

import numpy as np
import pandas as pd

from pymethis.data.evidence import Evidence
from pymethis.statistics.names import is_of_people
from pymethis.statistics.observed import summarize
from pymethis.streams import generator


def resampled_statistics(data: Evidence, replicates: int, *, like_methis: bool, seed: int) -> pd.DataFrame:
    """The data's own row, and then the replicates. Each keeps the number of males.

    A person drawn twice would look like a pair of twins, so statistics of pairs and of allele frequencies stay as
    they were observed.
    """
    observed, random, rows = summarize(data, like_methis=like_methis), generator(seed, "people"), []
    varies = observed.index.map(is_of_people).to_numpy(bool)
    for _ in range(replicates):
        people = np.arange(data.people)
        for is_male in np.unique(data.males):
            people[data.males == is_male] = random.choice(own := np.flatnonzero(data.males == is_male), len(own))
        again = summarize(data.of_people(people), like_methis=like_methis)
        rows.append(again.where(varies & np.isfinite(again), observed))
    frame = pd.DataFrame([observed, *rows]).reset_index(drop=True)
    frame.attrs = observed.attrs
    return frame
