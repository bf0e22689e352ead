"""Priors on how microsatellites mutate."""

from typing import Annotated, ClassVar

from pydantic import PlainValidator

from pymethis.errors import PymethisError
from pymethis.model.patterns import Calendar, Priors
from pymethis.model.priors import AS_WRITTEN, Fixed, Prior, prior_between

LONGEST_ALLELE = 30_000
LONGEST_MOTIF = 100

type _Rate = Annotated[Prior, PlainValidator(prior_between(0, 0.1)), AS_WRITTEN]
type _Variation = Annotated[Prior, PlainValidator(prior_between(0, 3)), AS_WRITTEN]
type _Geometric = Annotated[Prior, PlainValidator(prior_between(0, 0.99)), AS_WRITTEN]
type _Motif = Annotated[Prior, PlainValidator(prior_between(1, LONGEST_MOTIF, whole=True)), AS_WRITTEN]
type _Length = Annotated[Prior, PlainValidator(prior_between(1, LONGEST_ALLELE, whole=True)), AS_WRITTEN]


class Mutation(Priors):
    """Priors on the mutation of microsatellites: the generalised stepwise model, with single-base indels.

    Each field takes a number or a prior. The defaults of the two rates and of `geometric` are MetHis's means.

    Attributes:
        rate: The mean probability, for each meiosis and locus, of gaining or losing repeats.
        indel_rate: The mean probability, likewise, of gaining or losing one base.
        rate_variation: The coefficient of variation of the gamma distribution of the loci's rates about those means.
        geometric: A mutation gains or loses k repeats with probability (1 - geometric) * geometric^(k - 1).
        motif: The bases in a repeat, for all loci; by default each locus has its motif length in the data.
        range: How many different repeat counts a locus can have, centred on the sources' alleles.
        shortest, longest: The limits of any allele's length, in bases. These and `range` always widen to include
            the sources' alleles.

    Example:
        >>> mutation = pm.Mutation(rate=pm.LogUniform(1e-4, 1e-3))
        >>> list(pm.Scenario(name="a", generations=8, size=100, sources=["A", "B"], mutation=mutation).parameters())
        ['A.founding', 'mutation.rate']
    """

    rate: _Rate = Fixed(5.37e-4)
    indel_rate: _Rate = Fixed(1.7e-6)
    rate_variation: _Variation = Fixed(0.7071)
    geometric: _Geometric = Fixed(0.26)
    motif: _Motif | None = None
    range: _Length = Fixed(40)
    shortest: _Length = Fixed(1)
    longest: _Length = Fixed(LONGEST_ALLELE)
    meanings: ClassVar = {
        "rate": "rate of steps",
        "indel_rate": "rate of single-base indels",
        "rate_variation": "rates' coefficient of variation among loci",
        "geometric": "geometric parameter of step sizes",
        "motif": "motif length",
        "range": "range in repeats",
        "shortest": "lower limit of length",
        "longest": "upper limit of length",
    }
    whole: ClassVar = ("motif", "range", "shortest", "longest")

    def check(self, calendar: Calendar) -> None:
        if self.shortest.high > self.longest.low:
            raise PymethisError(f"shortest = {self.shortest} must not exceed longest = {self.longest}")
