"""Two checks of a verdict: whether the scenario fits more than the data's ancestry, and who was sampled."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, collecting_warnings
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.designs import males_of
from pymethis.inference.posterior import estimate
from pymethis.parallel import map_in_threads
from pymethis.streams import generator
from pymethis.tables.declarations import StatisticSet
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import read_table


def misfit_given_ancestry(table: ReferenceTable, scenario: str) -> pd.Series:
    """How many standard deviations each other statistic lies from simulations with the observed proportions.

    The ancestry proportions vary so widely under the priors that they hide any other misfit from a test of all the
    statistics at once. The result is empty if the table is too small, or the data too uniform, to tell.
    """
    observed = pd.Series(table.origin.observed, dtype=float)
    proportions = [name for name in table.default_statistics if name in table.statistics_in(StatisticSet.PROPORTIONS)]
    if not proportions:
        return pd.Series(dtype=float)
    extended = table.statistics_in(StatisticSet.EXTENDED)
    others = [name for name in table.statistics_in(StatisticSet.PAPER) if name not in (*proportions, *extended)]
    rows = table.rows(scenario)
    # A regression cannot be trusted at proportions that no simulation reached, least of all for the spread.
    reached = [name for name in proportions if rows[name].min() <= observed[name] <= rows[name].max()]
    # With those statistics standing as parameters, their posterior is their distribution given the proportions.
    unbounded = dict.fromkeys(others, (-math.inf, math.inf))
    try:
        with collecting_warnings(is_quiet=True):
            conditional = read_table(rows, parameters=unbounded, statistics=reached)
            expected = estimate(
                conditional, observed, method="loclinear", heteroscedastic=reached == proportions, engine="builtin"
            ).samples
    except PymethisError:
        return pd.Series(dtype=float)
    deviations = (observed - expected.mean()) / expected.std()
    return deviations[deviations.abs() < math.inf]


def resampled_statistics(table: ReferenceTable, data: Cohort, replicates: int, workers: int | None) -> pd.DataFrame:
    """The data's own row, and then the replicates. Each keeps the number of males.

    A person drawn twice would look like a pair of twins, so statistics of pairs and of allele frequencies stay as
    they were observed.
    """
    observed, random = data.statistics_for(table), generator(table.origin.seed, "people")
    varies = observed.index.isin(table.statistics_in(StatisticSet.RESAMPLED))
    males = males_of(part.simulation_design() for part in data.parts)
    drawn = np.empty((replicates, len(males)), np.intp)
    for people in drawn:
        for is_male in np.unique(males):
            people[males == is_male] = random.choice(own := np.flatnonzero(males == is_male), len(own))

    def row(people: NDArray[np.intp]) -> pd.Series:
        found = data.of_people(people).summarize(like_methis=table.like_methis, functions=table.functions)
        again = pd.Series(found.values(), observed.index)
        return again.where(varies & np.isfinite(again), observed)

    rows = map_in_threads(row, drawn, workers)
    frame = pd.DataFrame([observed, *rows]).reset_index(drop=True)
    frame.attrs = observed.attrs
    return frame
