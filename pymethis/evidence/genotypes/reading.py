"""Reads a genotype file into a `Dataset`. The same pass over the file can also collect allele counts for dating."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, require_choice, suggest, warn
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.genome import Genome, Morgans, as_bounds
from pymethis.evidence.genotypes.loci import LocusCollector
from pymethis.evidence.genotypes.markers import FEWEST_LOCI
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.placement import place_sites, unlinked
from pymethis.evidence.genotypes.screening import as_inspected, lacks_heterozygotes, sketch_of
from pymethis.evidence.genotypes.sites import OTHER_PLOIDY, PSEUDOAUTOSOMAL
from pymethis.evidence.inspection.inspection import Inspection
from pymethis.evidence.inspection.judging import Rules, inspect_sketch
from pymethis.evidence.inspection.sketch import Sketch, SketchCollector
from pymethis.evidence.losses import Losses, cautions_of_copies
from pymethis.evidence.people import FEWEST_PEOPLE, MAX_PEOPLE, Populations, as_names, name_groups, place_people
from pymethis.io.chromosomes import SEX_LINKED, Karyotype, SexChromosome, SexSystem
from pymethis.io.files import Files, PathLike, require_file
from pymethis.io.formats.calls import READ_COUNTS, Block, Markers
from pymethis.io.formats.genotype_files import open_genotypes
from pymethis.io.genetic_map import GeneticMap, open_map
from pymethis.io.listings import Sexes, names_in_order, who_is_male
from pymethis.model.mutation import LONGEST_MOTIF
from pymethis.progress import count_slowly
from pymethis.streams import generator

_LOCI_TO_TELL = {"snps": 100, "microsatellites": 10}  # to detect duplicates; on fewer, people match by chance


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
    morgans: Morgans | None = None,
    linked: bool = True,
    selfing: float | None = None,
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
        genotypes: A VCF, BCF, Beagle, GENEPOP, STRUCTURE or DIYABC file, or a fileset of PLINK (.bed, .pgen or .ped)
            or EIGENSTRAT (.geno).
        populations: A text file with each sample's name and population. Without one, they are the genotype
            file's own: GENEPOP's numbered from 1, STRUCTURE's first label, or PLINK's family.
        admixed: The admixed population, or several to pool; or a mapping from a name to those.
        sources: For each source, in order, its name and the population or populations that represent it;
            or just a list of populations.
        source_drift: With SNPs, the largest Fst between a true source and its proxy population, from 0 to 0.1. By
            default it is 0.01, or a tenth of the smallest Fst between two sources if that is less.
        exclude: The names of samples to leave out.
        genetic_map: A `GeneticMap`, or its files. It adds the statistics of admixture LD and of local ancestry.
        rate: In place of a map, a uniform recombination rate in Morgans per base pair, such as 1e-8.
        morgans: Without either, the autosomes' total length, or its lower and upper bounds. By default it is
            unknown, and each simulation draws it from a wide prior.
        linked: Whether SNPs are inherited along chromosomes in simulations.
        selfing: The fraction of the admixed population's offspring that come from selfing. By default it is estimated.
        sexes: A file or a mapping with each sample's sex. With it, SNPs on the sex chromosome are kept.
        autosomes: The species' number of autosomes; chromosomes numbered higher are dropped. By default
            23 to 26 are PLINK's codes for X, Y and MT, unless the file has higher numbers, or both 23 and X.
        sex_chromosome: The file's name for the X or Z chromosome, if it is not X, Z or PLINK's code; or a list of that
            name and of other non-autosomes, such as Y; or "none" if the species has no sex chromosome.
        sex_system: "XY", or "ZW" where females have the single copy. By default, ZW if the chromosome is called Z.
        markers: "snps" or "microsatellites", if the file does not make it clear.
        motif: The microsatellites' repeat length in bases, for all loci or by locus name. By default it is inferred
            from the alleles.
        label_columns: In a STRUCTURE file, the columns between the name and the first allele, if that is unclear.
        max_loci: Keep at most this many of the loci that vary, at random, so that a file of any size can be read.
        seed: The seed of that random choice.

    Example:
        >>> sources = {"Afr": "YRI", "Eur": "GBR"}
        >>> data = pm.read_genotypes(
        ...     "acb/genotypes.bed", populations="acb/populations.tsv", admixed="ACB", sources=sources, max_loci=500
        ... )
        >>> data.sources, data.admixed, data.sample.loci
        (('Afr', 'Eur'), 'ACB', 500)
    """
    reader = GenotypeReader(**locals())  # it has a field for each argument
    reader.scan(sketch=reader.file.has_depths)
    if reader.sketch is None and reader.has_calls_of_other_ploidy:
        reader.scan()
    rules = Rules(max_kinship=1, max_missing=1, keep_outliers=True, selfing=selfing)  # only `screen` drops people
    data = reader.inspected_dataset(rules) if reader.sketch else reader.dataset()
    if not reader.sketch and (selfing or lacks_heterozygotes(data)):
        data = as_inspected(data, inspect_sketch(sketch_of(data), rules))
    if data.sample.loci >= _LOCI_TO_TELL[data.sample.markers]:
        remedy = "`screen` and `run` drop such copies; or `exclude` them."
        warn(*cautions_of_copies(data.file, data.people["name"].tolist(), data.sample.genotypes, remedy))
    return data


class Collector(Protocol):
    """Takes what it needs from each block of a file. The blocks have `copies`, and any reads."""

    def add(self, block: Block) -> None: ...


@dataclass(eq=False, repr=False)
class GenotypeReader:
    """An open genotype file and its people. `scan` reads it once, and `dataset` then gives the genotypes.

    `read_genotypes` describes most of the fields. `fewest` is the smallest number of people that a group may have, and
    `most` the largest number in all.
    """

    genotypes: PathLike
    admixed: Populations | Mapping[str, Populations]
    sources: Mapping[str, Populations] | Populations
    populations: PathLike | None = None
    source_drift: float | None = None
    exclude: Collection[str] = ()
    genetic_map: GeneticMap | Files | None = None
    rate: float | None = None
    linked: bool = True
    sexes: Sexes | None = None
    autosomes: int | None = None
    sex_chromosome: SexChromosome | None = None
    sex_system: SexSystem | None = None
    markers: Markers | None = None
    motif: int | Mapping[str, int] | None = None
    label_columns: int | None = None
    max_loci: int | None = None
    seed: int = 1
    fewest: int = FEWEST_PEOPLE
    morgans: Morgans | None = None
    selfing: float | None = None
    use_reads: bool = True
    most: int = MAX_PEOPLE

    def __post_init__(self) -> None:
        self.groups = name_groups(self.admixed, self.sources)
        self._check_settings()
        self.genome = Genome(open_map(self.genetic_map, self.rate), self.rate, as_bounds(self.morgans))
        self.karyotype = Karyotype(self.autosomes, self.sex_chromosome, self.sex_system)
        listing = None if self.populations is None else require_file(self.populations, "populations file")
        self.path, self.file = open_genotypes(self.genotypes, self.label_columns)
        if self.file.is_unnamed and listing:
            wanted = [population for members in self.groups.values() for population in members]
            self.file.samples = names_in_order(listing, self.file.samples, wanted)
        if self.genome == Genome() and self.linked:
            self.genome = Genome(self.file.own_map())
        self.losses, excluded = Losses(), as_names(self.exclude)
        self.people = place_people(
            self.file, self.path, listing, self.groups, excluded, self.losses, self.fewest, self.most
        )
        self.sizes = tuple(int((self.people["group"] == group).sum()) for group in self.groups)
        self.kind_of_markers = self.markers or self.file.markers
        if self.kind_of_markers != "snps" and (self.genome != Genome() or self.sexes is not None):
            raise PymethisError(
                f"{self.path} holds microsatellites, which are simulated as unlinked. Remove the map, rate or sexes."
            )
        if self.sexes is not None:
            self.people["male"] = who_is_male(self.sexes, self.people["name"].tolist())
        self.karyotype.learn(self.file.declared_chromosomes)
        self.sketch: Sketch | None = None

    def _check_settings(self) -> None:
        if self.markers is not None:
            require_choice(self.markers, Markers, "markers")
        if self.max_loci is not None and self.max_loci < FEWEST_LOCI:
            raise PymethisError(f"max_loci must be at least {FEWEST_LOCI}, not {self.max_loci}.")
        if (self.genetic_map is not None) + (self.rate is not None) + (not self.linked) > 1:
            raise PymethisError("Give only one of a map, a `rate`, and unlinked SNPs (linked = false, or like_methis).")
        if not 0 <= (self.source_drift or 0) <= 0.1:
            raise PymethisError(f"source_drift is an Fst from 0 to 0.1, not {self.source_drift}.")

    @property
    def can_be_sketched(self) -> bool:
        """Whether the file lists SNPs site by site. Other files are inspected after they are read whole."""
        return self.kind_of_markers == "snps" and self.file.is_in_site_order

    @property
    def has_calls_of_other_ploidy(self) -> bool:
        return self.can_be_sketched and any(reason.startswith(OTHER_PLOIDY) for _, reason in self._loci.losses.counts)

    def scan[Other: Collector](
        self,
        make_other: Callable[[], Other] | None = None,
        *,
        loci: bool = True,
        sketch: bool = True,
        recall: Callable[[Block], None] | None = None,
    ) -> Other | None:
        """Read the file: its `loci` for `dataset`, and its `sketch`. Also feed and return what `make_other` makes.

        `recall` may change each block's calls before its loci are taken.
        """
        sketch &= self.can_be_sketched
        is_counted = bool(sketch or make_other or recall)
        pairs = READ_COUNTS if is_counted and self.file.has_depths and self.use_reads else ()

        def read() -> Other | None:
            arguments = self.path, self.people, self.kind_of_markers, self.karyotype, self.losses
            self._loci = LocusCollector(*arguments, max_loci=self.max_loci, seed=self.seed)
            sketcher = SketchCollector(self.path.name, self.people, self.karyotype, self.genome, self.seed)
            other, advance = make_other() if make_other else None, count_slowly(f"Reading {self.path.name}", "sites")
            steps = [other and other.add, sketch and sketcher.add, recall, loci and self._loci.add]
            for block in self.file.blocks(self.people["column"].tolist(), counting=is_counted, pairs=pairs):
                for step in filter(callable, steps):
                    step(block)
                advance(len(block.sites))
            self.sketch = sketcher.sketch() if sketch else self.sketch
            return other

        return self.karyotype.read_through(read, self.path)

    def inspect(self, rules: Rules) -> Inspection:
        """Take the first look, after `scan`."""
        if self.sketch is None and self.can_be_sketched:
            raise PymethisError(f"{self.path} has no autosomal SNP that varies among these people. Check the file.")
        found = inspect_sketch(self.sketch or sketch_of(self.dataset()), rules)
        return replace(found, losses=Losses.joined([self.losses, found.losses]))

    def inspected_dataset(self, rules: Rules) -> Dataset:
        """The genotypes that `scan` found, without the people whom the first look drops, and as it says to use them.

        Where a person has no trustworthy diploid calls, the file is read again, and one allele is drawn at each site.
        """
        if self.sketch is None:
            return as_inspected(data := self.dataset(), inspect_sketch(sketch_of(data), rules))
        found = self.inspect(rules)
        if (is_redrawn := found.observations.lack_diploid_calls(self.sketch.copies, found.people["depth"])).any():
            random = generator(self.seed, "one allele")
            self.scan(sketch=False, recall=partial(found.observations.call_one_allele, is_redrawn, random))
        return as_inspected(self.dataset(), found, is_redrawn)

    def dataset(self) -> Dataset:
        """The genotypes that `scan` found."""
        (sample, sites), losses, path = self._loci.finish(self.sizes), self._loci.losses, self.path
        if sample is None or sample.loci < FEWEST_LOCI:
            dropped = "; ".join(f"{count:,} {why}" for (_, why), count in losses.of_kind("site").counts.items())
            raise PymethisError(f"{path} has {len(sites)} usable loci, too few (dropped: {dropped or 'none'}).")
        if (sample.genotypes == sample.genotypes[0]).all():
            raise PymethisError(f"{path}: everyone in the study has the same genotypes. Check the file.")
        sites, people = _with_sex_chromosome_named(sites, self.karyotype), self.people.drop(columns="column")
        data = Dataset(sample, self.groups, people, sites, path.name, losses, source_drift=self.source_drift)
        data = replace(data, selfing=self.selfing)
        if self.motif is not None:
            data = _with_motifs(data, path, self.motif)
        if self.sexes is not None:
            _check_sex_chromosome(data, self.karyotype, path)
        data = data.without_seldom_called()
        if self.kind_of_markers != "snps":
            return data
        if not self.linked:
            return unlinked(data, "SNPs were simulated as unlinked.")
        genome = self.genome
        return place_sites(data, replace(genome, map=genome.map and genome.map.in_engine_names(self.karyotype)))


def _with_sex_chromosome_named(sites: pd.DataFrame, karyotype: Karyotype) -> pd.DataFrame:
    """Rename the sex chromosome to X or Z, and any autosome that has one of those names to chrX or chrZ."""

    def rename(name: str) -> str:
        if karyotype.role(name) == SEX_LINKED:
            return karyotype.sex_system[0]
        return f"chr{name}" if name in ("X", "Z") else name

    kinds, names = pd.factorize(sites["chromosome"])
    return sites.assign(chromosome=names.map(rename).take(kinds))


def _check_sex_chromosome(data: Dataset, karyotype: Karyotype, path: Path) -> None:
    if data.losses.counts["site", PSEUDOAUTOSOMAL] > data.is_sex_linked.sum():
        sex, other_system = ("males", "ZW") if karyotype.sex_system == "XY" else ("females", "XY")
        raise PymethisError(
            f"In {path}, {sex} are heterozygous on most of {karyotype.sex_chromosome}, which was taken for "
            f"{karyotype.sex_system[0]}. Check `sexes`: 1 is male and 2 female. If it is an autosome, set `autosomes` "
            f'or `sex_chromosome`; if the other sex has the single copy, set sex_system = "{other_system}".'
        )
    if not data.is_sex_linked.any() and not karyotype.has_none:
        message = f"{path.name} has no usable SNP on X or Z, so `sexes` adds nothing. If it has, set `sex_chromosome`."
        warn(message)


def _with_motifs(data: Dataset, path: Path, motif: int | Mapping[str, int]) -> Dataset:
    """Replace the microsatellites' inferred repeat lengths with those that the user gave."""
    if not isinstance(data.sample, MicrosatelliteSample):
        raise PymethisError(
            f'{path} was read as SNPs, which have no `motif`. Remove it, or set markers = "microsatellites".'
        )
    names = data.sites["name"].tolist()
    given = motif if isinstance(motif, Mapping) else dict.fromkeys(names, motif)
    known = dict.fromkeys([*names, *data.dropped()["name"]])
    for name, length in given.items():
        if name not in known:
            raise PymethisError(f"`motif` names {name!r}, which {path} lacks. {suggest(name, names)}")
        if length not in range(1, LONGEST_MOTIF + 1):
            raise PymethisError(f"A motif is a whole number of bases from 1 to {LONGEST_MOTIF}, not {length!r}.")
    motifs = np.array(
        [given.get(name, judged) for name, judged in zip(names, data.sample.motifs, strict=True)], np.int64
    )
    return replace(data, sample=replace(data.sample, motifs=motifs))
