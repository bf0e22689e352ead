"""The statistics of a dataset, by name."""

import numpy as np
import pandas as pd

from pymethis.data.evidence import Data, Evidence, as_evidence
from pymethis.data.layout import Layout
from pymethis.errors import PymethisError
from pymethis.statistics.genotypes import GenotypeSummarizer
from pymethis.statistics.tracts import tract_names, tract_statistics


def summarize(data: Data, *, like_methis: bool = False) -> pd.Series:
    """The data's statistics: s1, s2, ... are the sources in order, and adm the admixed population.

    With `like_methis`, genotypes have only MetHis's statistics, and admixture proportions above 1 fold back.
    """
    statistics = bare_statistics(data := as_evidence(data), like_methis=like_methis)
    statistics.attrs["design"] = design_of(data, like_methis=like_methis)
    return statistics


def bare_statistics(data: Evidence, *, like_methis: bool) -> pd.Series:
    """Without the design, whose fingerprint takes longer than they do."""
    parts = []
    if genotypes := data.genotypes:
        summarizer = GenotypeSummarizer(genotypes.sample, Layout.of(genotypes), like_methis=like_methis)
        parts.append(pd.Series(np.nan if genotypes.is_planned else summarizer(genotypes.sample), summarizer.names))
    if tracts := data.tracts:
        names = tract_names(len(data.sources), tracts.tracts.has_x)
        parts.append(pd.Series(tract_statistics(tracts.design, tracts.tracts), names))
    return pd.concat(parts).rename(data.admixed)


def design_of(data: Data, *, like_methis: bool) -> dict[str, object]:
    """What lets a table refuse statistics of another design."""
    data = as_evidence(data)
    return {"outline": data.outline, "fingerprint": data.design_fingerprint(), "like_methis": like_methis}


def mean_ancestry(data: Data) -> list[float]:
    """Each source's share of the admixed people's autosomes, by the tracts if there are any."""
    data = as_evidence(data)
    if data.tracts:
        return data.tracts.ancestry().loc["A"].tolist()
    shares = summarize(data).filter(regex=r"^mean\.adm\.props").to_numpy()[: len(data.sources) - 1]
    if not np.isfinite(shares).all():
        raise PymethisError(f"The ancestry of {data.admixed} cannot be told from {data.file}. Give `founding`.")
    shares = np.append(shares, 1 - shares.sum()).clip(0)
    return (shares / shares.sum()).tolist()
