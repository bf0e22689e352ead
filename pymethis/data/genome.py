"""The chromosomes down which ancestry is passed."""

from collections.abc import Mapping
from typing import Literal

from pymethis.data.chromosomes import bare_chromosome
from pymethis.data.genetic_map import GeneticMap
from pymethis.errors import PymethisError

X = "X"
type Chromosomes = Mapping[str, float] | GeneticMap | Literal["human"]

# In cM, from the sex-averaged GRCh38 map that comes with SHAPEIT4 and GLIMPSE. X is its female length, without the
# pseudoautosomal regions.
_HUMAN_AUTOSOMES = (
    *(286.28, 268.84, 223.36, 214.69, 204.09, 192.04, 187.22, 168.00, 166.36, 181.14, 158.22),
    *(174.67, 125.71, 120.20, 141.86, 134.04, 128.49, 117.71, 107.73, 108.27, 62.20, 72.65),
)
HUMAN = {str(number): length for number, length in enumerate(_HUMAN_AUTOSOMES, 1)} | {X: 180.84}


def chromosome_lengths(chromosomes: Chromosomes) -> dict[str, float]:
    """In cM, with X last."""
    if isinstance(chromosomes, str):
        if chromosomes != "human":
            raise PymethisError(f'chromosomes must be "human", a genetic map or lengths in cM, not {chromosomes!r}.')
        chromosomes = HUMAN
    if isinstance(chromosomes, GeneticMap):
        chromosomes = {name: places[-1] - places[0] for name, (_, places) in chromosomes.chromosomes.items()}
    lengths = {X if bare_chromosome(str(name)) == X else str(name): float(cm) for name, cm in chromosomes.items()}
    if not lengths.keys() - {X} or not all(0 < cm < float("inf") for cm in lengths.values()):
        raise PymethisError("A genome needs an autosome, and each chromosome a positive length in cM.")
    return dict(sorted(lengths.items(), key=lambda item: item[0] == X))
