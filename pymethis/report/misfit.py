"""Whether a scenario reproduces the data's diversity once it reproduces their ancestry.

The ancestry proportions vary so widely under the priors that they hide any other misfit from a test of all the
statistics at once.
"""

import math
import warnings

import pandas as pd

from pymethis.errors import PymethisError, PymethisWarning
from pymethis.inference.posterior import estimate
from pymethis.tables.reading import read_table
from pymethis.tables.table import ReferenceTable


def misfit_given_ancestry(table: ReferenceTable, scenario: str) -> pd.Series:
    """How many standard deviations each other statistic lies from simulations with the observed proportions.

    It is empty if the table is too small, or the data too uniform, to tell.
    """
    observed = pd.Series(table.origin.observed, dtype=float)
    proportions = [name for name in table.default_statistics if ".props" in name]
    others = [name for name in table.default_statistics if name not in proportions]
    # With those statistics standing as parameters, their posterior is their distribution given the proportions.
    unbounded = dict.fromkeys(others, (-math.inf, math.inf))
    try:
        with warnings.catch_warnings(action="ignore", category=PymethisWarning):
            conditional = read_table(table.rows(scenario), parameters=unbounded, statistics=proportions)
            expected = estimate(conditional, observed, method="loclinear", engine="builtin").samples
    except PymethisError:
        return pd.Series(dtype=float)
    return ((observed - expected.mean()) / expected.std()).dropna()
