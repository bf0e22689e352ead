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
    """The generalised stepwise model with indels. The default rates and `geometric` are MetHis's means.

    Attributes:
        rate: The mean chance, in each meiosis and locus, of gaining or losing repeats.
        indel_rate: The same, of gaining or losing one base.
        rate_variation: Loci's rates vary about those means as a gamma law with this coefficient of variation.
        geometric: A step is of k repeats with the chance (1 - geometric) * geometric^(k - 1).
        motif: The bases in a repeat, for all loci; by default each locus has the data's.
        range: How many numbers of repeats a locus can have, centred on the sources' alleles.
        shortest: The shortest allele of any locus, in bases.
        longest: The longest. Limits always widen to hold the sources' alleles.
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
