"""Checks a genetic map against ancestry tracts. Crossovers are even in cM, and so are the switches of ancestry."""

import numpy as np

from pymethis.evidence.tracts.tracts import Tracts
from pymethis.io.chromosomes import X

_NARROWEST, _WIDEST = 10, 25  # cM in a bin
_SWITCHES_A_BIN, _FEWEST_BINS = 30, 30
_LEAST_DIVERSITY = 0.3  # of the mean; where one ancestry is nearly fixed, there is little to switch to
_QUARTILES_APART = 1.349  # in a normal distribution


def unevenness(tracts: Tracts) -> float:
    """The standard deviation along the autosomes of the log of the rate of switches, beyond chance.

    It is taken from the quartiles, so that a few odd regions do not count. It is 0 if the switches are too few to tell.
    """
    tracts = tracts.unphased()  # errors of phase are no crossovers
    chromosomes = tracts.owners()[0]
    lengths = {number: length for number, (name, length) in enumerate(tracts.lengths.items()) if name != X}
    is_switch = np.isin(chromosomes, list(lengths)) & (tracts.starts > 0)
    width = max(_SWITCHES_A_BIN * sum(lengths.values()) / max(int(is_switch.sum()), 1), _NARROWEST)
    if width > _WIDEST or sum(length // width for length in lengths.values()) < _FEWEST_BINS:
        return 0.0
    by_bin = []
    for number, length in lengths.items():
        is_here = chromosomes == number
        starts, ends, origins = (column[is_here] for column in tracts.columns[1:])
        for low in np.arange(length // width) * width:
            shares = np.bincount(origins, ends.clip(low, low + width) - starts.clip(low, low + width))
            switches = np.count_nonzero((low < starts) & (starts <= low + width))
            by_bin.append((switches, 1 - np.square(shares / shares.sum()).sum()))
    counts, diversity = np.array(by_bin).T
    is_mixed = diversity > _LEAST_DIVERSITY * diversity.mean()
    lower, upper = np.quantile(np.log((counts[is_mixed] + 0.5) / diversity[is_mixed]), [0.25, 0.75])
    return float(np.sqrt(max(((upper - lower) / _QUARTILES_APART) ** 2 - 1 / counts.mean(), 0)))
