"""The commands of the hidden Markov model."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import pymethis as pm
from pymethis.cli.app import Names, app
from pymethis.errors import PymethisError, collecting_warnings, warn

_GROUP = "Dates and local ancestry"


@app.command(group=_GROUP)
def date(
    genotypes: Path,
    /,
    *,
    out: Path,
    populations: Path | None = None,
    admixed: Names,
    sources: Names,
    genetic_map: Annotated[list[Path] | None, Parameter(name="--map", consume_multiple=True)] = None,
    map_unit: Literal["cM", "M"] | None = None,
    rate: float | None = None,
    field: Literal["GT", "AD"] | None = None,
    ploidy: str | None = None,
    error: float | None = None,
    exact_panels: bool = False,
    min_difference: float | None = None,
    max_r2: float | None = None,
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
    seed: int = 1,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Choose and date pulses of admixture, call local ancestry, and write a report.

    Args:
        genotypes: A VCF, BCF or PLINK file of the admixed samples and the sources, phased or not.
        out: The folder for report.html, results.json, tracts.bed and ancestry.arrow.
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
        seed: Seeds the bootstrap and the simulations.
        workers: Cores to use (default: all).
        overwrite: Replace another job's results in the folder.
        quiet: Show no progress.
    """
    settings = {name: value for name, value in locals().items() if value is not None and value is not False}
    from pymethis.io.files import checksums_of, recording_inputs
    from pymethis.io.outputs import job_outputs
    from pymethis.progress import say
    from pymethis.report.dating_wording import DATING_FILES, save_dating
    from pymethis.report.results import Repetition

    def given(*names: str) -> dict[str, Any]:
        return {name: settings[name] for name in names if name in settings}

    pm.set_quiet(quiet)
    named = {text.partition("=")[0]: text.split("=", 1)[-1].split(",") if "=" in text else [text] for text in sources}
    if proportions and len(proportions) != len(named):
        raise PymethisError(f"--proportions needs {len(named)} shares, one for each source.")
    shared = given("size", "contrast", "bootstrap", "seed", "workers")
    shared["proportions"] = dict(zip(named, proportions, strict=True)) if proportions else None
    recorded = {name: value for name, value in settings.items() if name not in ("out", "workers", "overwrite", "quiet")}
    with collecting_warnings() as warned:
        with recording_inputs() as inputs:
            data = pm.read_allele_counts(
                genotypes,
                sources=named,
                genetic_map=pm.read_genetic_map(genetic_map, unit=map_unit) if genetic_map else None,
                ploidy=int(ploidy) if ploidy and ploidy.isdecimal() else ploidy,
                **given("populations", "admixed", "rate", "field", "error", "exact_panels", "min_difference"),
                **given("max_r2", "exclude", "autosomes", "sex_chromosome"),
            )
        say(repr(data))
        repetition = Repetition(["date", *_as_flags(recorded)], checksums_of(inputs))
        job = {"command": "date", "data": list(repetition.checksums.values()), "options": repetition.command}
        with job_outputs(out, DATING_FILES, job, overwrite=overwrite, inputs=inputs) as outputs:
            result = (
                pm.date_pulses(data, founder=founder, pulses=pulses, **shared)
                if founder or pulses
                else pm.choose_pulses(data, max_pulses=max_pulses, **shared)
            )
            cautions = save_dating(result, outputs, recorded, repetition, warned)
        print(f"\n{result}\n\nReport: {out / 'report.html'}", flush=True)
        warn(*cautions)


def _as_flags(settings: dict[str, Any]) -> list[object]:
    """The arguments of `date`, from their values."""
    words = [settings["genotypes"]]
    for name, value in settings.items():
        if name != "genotypes":
            words.append("--map" if name == "genetic_map" else f"--{name.replace('_', '-')}")
            words += value if isinstance(value, list) else [] if value is True else [value]
    return words


@app.command(group=_GROUP, help_flags=[], version_flags=[])
def ancestry_hmm(*flags: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Fit pulses and call local ancestry with the flags and files of Ancestry_HMM."""
    if not flags or "--help" in flags:
        from pymethis.compat.ancestry_hmm.flags import usage

        print(usage())
    else:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin longer than a small fit takes

        from pymethis.compat.ancestry_hmm.program import run_program

        run_program(flags)
