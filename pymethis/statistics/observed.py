"""The statistics of a dataset, by name."""

import pandas as pd

from pymethis.data.dataset import Dataset
from pymethis.statistics.summarizer import Summarizer


def summarize(data: Dataset, *, like_methis: bool = False) -> pd.Series:
    """The data's statistics: s1, s2, ... are the sources in order, and adm the admixed population.

    With `like_methis`, admixture proportions above 1 fold back, as in MetHis.
    """
    summarizer = Summarizer(data.sample, like_methis=like_methis)
    statistics = pd.Series(summarizer(data.sample), summarizer.names, name=data.admixed)
    if data.is_planned:
        statistics[:] = float("nan")
    statistics.attrs["design"] = {  # lets a table refuse statistics of another design
        "people": data.sample.sizes,
        "loci": data.sample.loci,
        "fingerprint": data.design_fingerprint(),
        "like_methis": like_methis,
    }
    return statistics
