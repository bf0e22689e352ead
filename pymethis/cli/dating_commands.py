"""The first look at genotypes, and the commands for local ancestry and dates."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import pymethis as pm
from pymethis.cli.app import Names, app, named_groups
from pymethis.errors import PymethisError

_GROUP = "Dates and local ancestry"


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DataFlags:
    """Options that say how to read the genotypes.

    Attributes:
        populations: A text file with each sample's name and population (default: the genotype file's own).
        admixed: The admixed population, or several to pool.
        sources: Each source, as POP or as NAME=POP,POP.
        genetic_map: A genetic map (PLINK, HapMap, SHAPEIT, RFMix and others), or one for each chromosome.
        map_unit: The map's unit, if it is refused as implausible.
        rate: Instead of a map, uniform Morgans for each base, such as 1e-8.
        morgans: Instead of either, the autosomes' total length, or its lower and upper bounds.
        field: Use the samples' genotypes or their reads (default: the reads of those that have them).
        selfing: The admixed population's rate of selfing (default: estimated).
        max_kinship: The highest kinship between two people (default: 0.0884); 1 keeps relatives.
        max_missing: The highest fraction of a person's diploid calls that may be missing (default: 0.5).
        keep_outliers: Keep mislabelled or admixed people in the sources, and people with ancestry that no source has.
        assume_admixed: Go on even if no test shows admixture.
        exclude: Samples to leave out.
        autosomes: The species' number of autosomes, if it is 23 to 26 or its sex chromosomes are numbered.
        sex_chromosome: The X or Z, if it has another name, and then any other that is no autosome; or none.
        seed: Seeds the choice of sites, the bootstrap and the simulations (default: 1).
    """

    populations: Path | None = None
    admixed: Names | None = None
    sources: Names | None = None
    genetic_map: Annotated[list[Path] | None, Parameter(name="--map", consume_multiple=True)] = None
    map_unit: Literal["cM", "M"] | None = None
    rate: float | None = None
    morgans: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None
    field: Literal["GT", "AD"] | None = None
    selfing: float | None = None
    max_kinship: float | None = None
    max_missing: float | None = None
    keep_outliers: bool = False
    assume_admixed: bool = False
    exclude: Names | None = None
    autosomes: int | None = None
    sex_chromosome: Names | None = None
    seed: int | None = None

    def options(self) -> dict[str, Any]:
        options = {name: value for name, value in vars(self).items() if value is not False}
        options["sources"] = self.sources and named_groups(self.sources)
        if self.admixed and any("=" in text for text in self.admixed):
            options["admixed"] = named_groups(self.admixed)
        return options


_NO_FLAGS = DataFlags()


@app.command(group=_GROUP)
def inspect(
    source: Path,
    /,
    *,
    out: Path | None = None,
    data: DataFlags = _NO_FLAGS,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Take a first look: each person's ancestry, ploidy, inbreeding and relatives, and whether they are admixed.

    Args:
        source: A study file (.toml), whose keys the options replace; or a genotype file.
        out: A folder for report.html, results.json, people.tsv and dropped.tsv.
        overwrite: Replace another job's results in the folder.
        quiet: Show no progress.
    """
    pm.set_quiet(quiet)
    print(pm.inspect(source, out=out, overwrite=overwrite, **data.options()))
    print(f"\nReport: {out / 'report.html'}" if out else "\nFor the table of people and the plots, give --out.")


@app.command(group=_GROUP)
def date(
    source: Path,
    /,
    *,
    out: Path,
    data: DataFlags = _NO_FLAGS,
    ploidy: str | None = None,
    error: float | None = None,
    exact_panels: bool = False,
    min_difference: float | None = None,
    max_r2: float | None = None,
    source_drift: float | None = None,
    founder: str | None = None,
    pulses: Names | None = None,
    max_pulses: int | None = None,
    proportions: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    size: float | None = None,
    contrast: float | None = None,
    method: Literal["ancestry", "decay", "likelihood"] | None = None,
    generation_time: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    ages: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    bootstrap: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Choose and date pulses of admixture, call local ancestry, and write a report.

    Args:
        source: A study file (.toml), whose keys the options replace; or a VCF, BCF, Beagle, PLINK or EIGENSTRAT
            file of the admixed samples and the sources, phased or not.
        out: The folder for report.html, results.json, dropped.tsv, tracts.bed and ancestry.arrow.
        ploidy: A number, or an Ancestry_HMM sample file (default: what the genotypes and reads show).
        error: The probability that an allele is seen as the other (default: estimated).
        exact_panels: Take the sources' frequencies as known.
        min_difference: The least difference in frequency between two sources (default: 0.1).
        max_r2: The highest r2 between nearby sites in a source (default: 0.05); 1 turns pruning off.
        source_drift: The largest Fst between a true source and its panel (default: estimated).
        founder: Fit only the model in which this source came first.
        pulses: Fit only the model with later pulses from these sources.
        max_pulses: When choosing, the most pulses after the founder (default: one more than the fewest).
        proportions: The sources' shares of today's ancestry, in order (default: estimated).
        size: The number of diploids in the admixed population (default: 10,000).
        contrast: The true sources' differences as a share of the panels' (default: estimated).
        method: Take the times from the decay of local ancestry (the default), from the decay of linkage between
            alleles as DATES does, or from the likelihood as Ancestry_HMM does.
        generation_time: For dates in years too: the years in a generation, and then any standard error.
        ages: The samples' years before the present: one number, a file of names and ages, or NAME=YEARS for each.
        bootstrap: Replicates for the intervals (default: 200).
        workers: Cores to use (default: all).
        overwrite: Replace another job's results in the folder.
        quiet: Show no progress.
    """
    options = {name: value for name, value in locals().items() if value is not False and name not in ("quiet", "data")}
    pm.set_quiet(quiet)
    options["ploidy"] = int(ploidy) if ploidy and ploidy.isdecimal() else ploidy
    options["ages"] = ages and _ages(ages)
    print(f"\n{pm.date(**options, **data.options())}\n\nReport: {out / 'report.html'}")


@app.command(group=_GROUP)
def paint(
    source: Path,
    /,
    *,
    out: Path,
    data: DataFlags = _NO_FLAGS,
    sexes: Path | None = None,
    sex_system: Literal["XY", "ZW"] | None = None,
    rephase: bool = False,
    karyograms: Names | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Infer the ancestry along each haplotype, and write tracts, FLARE's VCF, RFMix's .msp.tsv and a report.

    Args:
        source: A study file (.toml), whose keys the options replace; or a VCF, BCF or .pgen file of the admixed
            samples and the sources. Unphased data, in any format that `date` takes, are painted less exactly.
        out: The folder for the results.
        sexes: A text file with each sample's sex (default: judged from the sex chromosome).
        sex_system: ZW if females have the single copy (default: by the chromosome's name).
        rephase: Repair switch errors in the VCF and the .msp.tsv too, which then no longer match the input's phase.
        karyograms: The people to draw, or all (default: the first three).
        workers: Cores to use (default: all).
        overwrite: Replace another job's results in the folder.
        quiet: Show no progress.
    """
    options = {name: value for name, value in locals().items() if value is not False and name not in ("quiet", "data")}
    pm.set_quiet(quiet)
    print(f"{pm.paint(**options, **data.options())}\n\nReport: {out / 'report.html'}")


def _ages(words: list[str]) -> float | str | dict[str, float]:
    try:
        if len(words) == 1 and "=" not in words[0]:
            return float(words[0])
        return {name: float(age) for name, age in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        if len(words) == 1:
            return words[0]
        raise PymethisError("--ages takes one number, one file, or NAME=YEARS for each sample.") from None


@app.command(group=_GROUP, help_flags=[], version_flags=[])
def ancestry_hmm(*flags: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Fit pulses and call local ancestry with the flags and files of Ancestry_HMM."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin longer than a small fit takes
    from pymethis.compat.ancestry_hmm import run_program, usage

    if not flags or "--help" in flags:
        print(usage())
    else:
        run_program(flags)
