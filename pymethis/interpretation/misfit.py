"""Whether a scenario reproduces the data's diversity once it reproduces their ancestry.

The ancestry proportions vary so widely under the priors that they hide any other misfit from a test of all the
statistics at once.
"""

import math

import pandas as pd

from pymethis.errors import PymethisError, collecting_warnings
from pymethis.inference.posterior import estimate
from pymethis.statistics.names import is_beyond_methis
from pymethis.tables.reading import read_table
from pymethis.tables.table import ReferenceTable


def misfit_given_ancestry(table: ReferenceTable, scenario: str) -> pd.Series:
    """How many standard deviations each other statistic lies from simulations with the observed proportions.

    It is empty if the table is too small, or the data too uniform, to tell.
    """
    observed = pd.Series(table.origin.observed, dtype=float)
    proportions = [name for name in table.default_statistics if ".props" in name]
    if not proportions:
        return pd.Series(dtype=float)
    others = [name for name in table.default_statistics if name not in proportions and not is_beyond_methis(name)]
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
