"""Whether a scenario reproduces the data's diversity once it reproduces their ancestry.

The ancestry proportions vary so widely under the priors that they hide any other misfit from a test of all the
statistics at once.
"""

import math
import warnings

import pandas as pd

from pymethis.errors import PymethisError, PymethisWarning
from pymethis.inference.posterior import estimate
from pymethis.statistics.names import PAPER_STATISTICS
from pymethis.tables.reading import read_table
from pymethis.tables.table import ReferenceTable

_PROPORTIONS = [name for name in PAPER_STATISTICS if name.endswith(".props")]
_OTHERS = [name for name in PAPER_STATISTICS if name not in _PROPORTIONS]


def misfit_given_ancestry(table: ReferenceTable, scenario: str) -> pd.Series:
    """How many standard deviations each other statistic lies from simulations with the observed proportions.

    It is empty if the table is too small, or the data too uniform, to tell.
    """
    observed = pd.Series(table.origin.observed, dtype=float)
    # With those statistics standing as parameters, their posterior is their distribution given the proportions.
    unbounded = dict.fromkeys(_OTHERS, (-math.inf, math.inf))
    try:
        with warnings.catch_warnings(action="ignore", category=PymethisWarning):
            conditional = read_table(table.rows(scenario), parameters=unbounded, statistics=_PROPORTIONS)
            expected = estimate(conditional, observed, method="loclinear", engine="builtin").samples
    except PymethisError:
        return pd.Series(dtype=float)
    return ((observed - expected.mean()) / expected.std()).dropna()
