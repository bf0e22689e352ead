"""The chromosomes down which ancestry is passed."""

from collections.abc import Mapping
from typing import Literal

from pymethis.data.chromosomes import AUTOSOME, SEX_LINKED, Karyotype, SexSystem, X, autosome_key, bare_chromosome
from pymethis.data.genetic_map import GeneticMap
from pymethis.errors import PymethisError

type Chromosomes = Mapping[str, float] | GeneticMap | Literal["human"]

# In cM, from the sex-averaged GRCh38 map that comes with SHAPEIT4 and GLIMPSE. X is its female length, without the
# pseudoautosomal regions.
_HUMAN_AUTOSOMES = (
    *(286.28, 268.84, 223.36, 214.69, 204.09, 192.04, 187.22, 168.00, 166.36, 181.14, 158.22),
    *(174.67, 125.71, 120.20, 141.86, 134.04, 128.49, 117.71, 107.73, 108.27, 62.20, 72.65),
)
HUMAN = {str(number): length for number, length in enumerate(_HUMAN_AUTOSOMES, 1)} | {X: 180.84}


def chromosome_lengths(chromosomes: Chromosomes) -> dict[str, float]:
    """In cM, with the sex chromosome last, as X."""
    given, karyotype = _as_given(chromosomes)
    lengths = {
        X if role == SEX_LINKED else autosome_key(name) if bare_chromosome(name) == X else name: cm
        for (name, cm), role in zip(given.items(), karyotype.roles(given), strict=True)
        if role in (AUTOSOME, SEX_LINKED)
    }
    if not lengths.keys() - {X} or not all(0 < cm < float("inf") for cm in lengths.values()):
        raise PymethisError("A genome needs an autosome, and each chromosome a positive length in cM.")
    return dict(sorted(lengths.items(), key=lambda item: item[0] == X))


def sex_system_of(chromosomes: Chromosomes) -> SexSystem:
    return _as_given(chromosomes)[1].sex_system


def _as_given(chromosomes: Chromosomes) -> tuple[dict[str, float], Karyotype]:
    """Numbers are autosomes, but for a map's 23 if that is its last: Y and MT, PLINK's next codes, have no map."""
    if isinstance(chromosomes, str):
        if chromosomes != "human":
            raise PymethisError(f'chromosomes must be "human", a genetic map or lengths in cM, not {chromosomes!r}.')
        chromosomes = HUMAN
    is_map = isinstance(chromosomes, GeneticMap)
    if isinstance(chromosomes, GeneticMap):
        given = {name: float(cm[-1] - cm[0]) for name, (_, cm) in chromosomes.chromosomes.items() if cm[-1] > cm[0]}
    else:
        given = {str(name): float(cm) for name, cm in chromosomes.items()}
    highest = max((int(name) for name in map(bare_chromosome, given) if name.isdecimal()), default=0)
    karyotype = Karyotype(None if is_map and highest == 23 else highest or None)
    karyotype.learn(given)
    return given, karyotype
