"""The statistics of a dataset, by name."""

import pandas as pd

from pymethis.data.dataset import Dataset
from pymethis.statistics.names import STATISTICS
from pymethis.statistics.snps import snp_statistics


def summarize(data: Dataset, *, like_methis: bool = False) -> pd.Series:
    """MetHis's 60 statistics of the data: s1 and s2 are the sources in order, adm the admixed population.

    With `like_methis`, admixture proportions above 1 fold back, as in MetHis.
    """
    statistics = pd.Series(snp_statistics(data.sample, like_methis=like_methis), STATISTICS, name=data.admixed)
    statistics.attrs["design"] = {  # lets a table refuse statistics of another design
        "people": data.sample.sizes,
        "loci": data.sample.loci,
        "sources_fingerprint": data.fingerprint(sources_only=True),
        "like_methis": like_methis,
    }
    return statistics
