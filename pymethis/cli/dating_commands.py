"""The commands of the hidden Markov model."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import pymethis as pm
from pymethis.cli.app import Names, app, named_groups

_GROUP = "Dates and local ancestry"


@app.command(group=_GROUP)
def date(
    source: Path,
    /,
    *,
    out: Path,
    populations: Path | None = None,
    admixed: Names | None = None,
    sources: Names | None = None,
    genetic_map: Annotated[list[Path] | None, Parameter(name="--map", consume_multiple=True)] = None,
    map_unit: Literal["cM", "M"] | None = None,
    rate: float | None = None,
    field: Literal["GT", "AD"] | None = None,
    ploidy: str | None = None,
    error: float | None = None,
    exact_panels: bool = False,
    min_difference: float | None = None,
    max_r2: float | None = None,
    max_kinship: float | None = None,
    max_missing: float | None = None,
    source_drift: float | None = None,
    exclude: Names | None = None,
    autosomes: int | None = None,
    sex_chromosome: Names | None = None,
    founder: str | None = None,
    pulses: Names | None = None,
    max_pulses: int | None = None,
    proportions: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    size: float | None = None,
    contrast: float | None = None,
    bootstrap: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Choose and date pulses of admixture, call local ancestry, and write a report.

    Args:
        source: A study file (.toml), whose keys the options replace; or a VCF, BCF or PLINK file of the admixed
            samples and the sources, phased or not.
        out: The folder for report.html, results.json, dropped.tsv, tracts.bed and ancestry.arrow.
        populations: A text file with each sample's name and population (default: PLINK's families).
        admixed: The admixed population, or several to pool.
        sources: Each source, as POP or as NAME=POP,POP.
        genetic_map: A genetic map (PLINK, HapMap, SHAPEIT, RFMix and others), or one for each chromosome.
        map_unit: The map's unit, if it is refused as implausible.
        rate: Instead of a map, uniform Morgans for each base, such as 1e-8.
        field: Use the admixed samples' genotypes or their reads (default: the reads of those that have them).
        ploidy: A number, or an Ancestry_HMM sample file (default: that of the genotypes).
        error: The chance that an allele is seen as the other (default: 0.01).
        exact_panels: Take the sources' frequencies as known.
        min_difference: The least difference in frequency between two sources (default: 0.1).
        max_r2: The highest r2 between nearby sites in a source (default: 0.05); 1 turns pruning off.
        max_kinship: The highest kinship between two people in the fit (default: 0.0884); 1 keeps relatives.
        max_missing: The highest share of missing calls of a person in the fit (default: 0.5); 1 keeps everyone.
        source_drift: The largest Fst between a true source and its panel (default: estimated).
        exclude: Samples to leave out.
        autosomes: The species' number of autosomes, if it is 23 to 26 or its sex chromosomes are numbered.
        sex_chromosome: The X or Z, if it has another name, and then any other that is no autosome; or none.
        founder: Fit only the model in which this source came first.
        pulses: Fit only the model with later pulses from these sources.
        max_pulses: When choosing, the most pulses after the founder (default: one more than the fewest).
        proportions: The sources' shares of today's ancestry, in order (default: estimated).
        size: The number of diploids in the admixed population (default: 10,000).
        contrast: The true sources' differences as a share of the panels' (default: estimated).
        bootstrap: Replicates for the intervals (default: 200).
        seed: Seeds the bootstrap and the simulations (default: 1).
        workers: Cores to use (default: all).
        overwrite: Replace another job's results in the folder.
        quiet: Show no progress.
    """
    options = {name: value for name, value in locals().items() if value is not False and name != "quiet"}
    pm.set_quiet(quiet)
    options["sources"] = sources and named_groups(sources)
    if admixed and any("=" in text for text in admixed):
        options["admixed"] = named_groups(admixed)
    options["ploidy"] = int(ploidy) if ploidy and ploidy.isdecimal() else ploidy
    print(f"\n{pm.date(**options)}\n\nReport: {out / 'report.html'}")


@app.command(group=_GROUP, help_flags=[], version_flags=[])
def ancestry_hmm(*flags: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Fit pulses and call local ancestry with the flags and files of Ancestry_HMM."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin longer than a small fit takes
    from pymethis.compat.ancestry_hmm import run_program, usage

    if not flags or "--help" in flags:
        print(usage())
    else:
        run_program(flags)
