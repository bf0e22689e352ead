"""The kinds of evidence that a study file can name, in the order in which they are read."""

from pymethis.evidence.ibd.ibd_reading import IBD
from pymethis.evidence.reads.count_reading import GENOTYPES
from pymethis.evidence.tracts.tract_reading import TRACTS

KINDS = (GENOTYPES, TRACTS, IBD)
