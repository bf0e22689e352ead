"""From a genotype file and a populations file to a dataset."""

from collections.abc import Collection, Mapping

from pymethis.errors import warn
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.reader import GenotypeReader
from pymethis.evidence.losses import cautions_of_copies
from pymethis.evidence.people import Populations
from pymethis.io.chromosomes import SexChromosome, SexSystem
from pymethis.io.files import Files, PathLike
from pymethis.io.formats.calls import Markers
from pymethis.io.genetic_map import GeneticMap
from pymethis.io.listings import Sexes

_LOCI_TO_TELL = {"snps": 100, "microsatellites": 10}  # with fewer, two people may match by chance


def read_genotypes(
    genotypes: PathLike,
    *,
    populations: PathLike | None = None,
    admixed: Populations | Mapping[str, Populations],
    sources: Mapping[str, Populations] | Populations,
    source_drift: float | None = None,
    exclude: Collection[str] = (),
    genetic_map: GeneticMap | Files | None = None,
    rate: float | None = None,
    linked: bool = True,
    sexes: Sexes | None = None,
    autosomes: int | None = None,
    sex_chromosome: SexChromosome | None = None,
    sex_system: SexSystem | None = None,
    markers: Markers | None = None,
    motif: int | Mapping[str, int] | None = None,
    label_columns: int | None = None,
    max_loci: int | None = None,
    seed: int = 1,
) -> Dataset:
    """Read SNPs or microsatellites. Printing the result tells what was dropped; `screen` drops more.

    Args:
        genotypes: A VCF, BCF, GENEPOP, STRUCTURE or DIYABC file, or a PLINK fileset (.bed, .pgen or .ped).
        populations: A text file with each sample's name and population. Without one, they are the genotype
            file's own: GENEPOP's numbered from 1, STRUCTURE's first label, or PLINK's family.
        admixed: The admixed population, or several to pool; or a mapping from a name to those.
        sources: For each source, in order, its name and the population or populations that stand for it;
            or just a list of populations.
        source_drift: With SNPs, the largest Fst between a true source and its populations. By default it is 0.01, or
            a tenth of that between the sources if that is less.
        exclude: Samples to leave out.
        genetic_map: A map, or its files. It adds the statistics of linkage.
        rate: In place of a map, uniform Morgans for each base, such as 1e-8.
        linked: Whether SNPs are inherited along chromosomes, if their positions show whole ones.
        sexes: A file or a mapping with each sample's sex. With it, SNPs on the sex chromosome are kept.
        autosomes: The species' number of autosomes; chromosomes numbered higher are dropped. By default
            23 to 26 are PLINK's codes for X, Y and MT, unless the file has higher numbers, or both 23 and X.
        sex_chromosome: The name of the X or Z, if it is not that or PLINK's code for it; or a list of it and others
            that are not autosomes, such as Y; or "none" if the species has no sex chromosome.
        sex_system: "XY", or "ZW" where females have the single copy. By default, ZW if the chromosome is called Z.
        markers: "snps" or "microsatellites", if the file does not make it clear.
        motif: The length of the microsatellites' repeat, for all or by locus; by default, judged from the alleles.
        label_columns: In a STRUCTURE file, the columns between the name and the first allele, if that is unclear.
        max_loci: Keep a random subset of the loci that vary, so that a file of any size can be read.
        seed: Picks that subset.
    """
    reader = GenotypeReader(**locals())  # it has a field for each argument
    reader.scan()
    data = reader.dataset()
    if data.sample.loci >= _LOCI_TO_TELL[data.sample.markers]:
        remedy = "`screen` and `run` drop such copies; or `exclude` them."
        warn(*cautions_of_copies(data.file, data.people["name"].tolist(), data.sample.genotypes, remedy))
    return data
