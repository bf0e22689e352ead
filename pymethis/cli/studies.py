"""The commands that start from genotypes."""

import sys
from pathlib import Path
from typing import Literal

import pymethis as pm
from pymethis.cli.app import Names, app


@app.command(group="From genotypes")
def example(directory: Path, /, *, name: str = "acb") -> None:
    """Write an example study and its data.

    Args:
        directory: Where to write study.toml and the data.
        name: The example. acb: African Caribbeans in Barbados, from the 1000 Genomes Project.
    """
    study = pm.write_example(directory, name=name)
    print(f"Wrote {study}. Run it with:\n  pymethis run {study} --out {directory / 'results'}")


@app.command(group="From genotypes")
def run(
    study: Path,
    /,
    *,
    out: Path,
    engine: Literal["auto", "r", "builtin"] | None = None,
    simulations: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Simulate, choose a scenario, estimate its parameters and write a report.

    Args:
        study: The study file.
        out: The folder for report.html, results.json and the tables. Simulations in it are reused.
        engine: r is the original abc and abcrf; builtin is much faster; auto, the default, uses what R has.
        simulations: Simulations of each scenario (default 10,000). The winner gets ten times as many.
        workers: Cores to use (default: all).
        overwrite: Replace tables that another study left in the folder.
        quiet: Show no progress.
    """
    pm.set_quiet(quiet)
    results = pm.run(study, out=out, engine=engine, simulations=simulations, workers=workers, overwrite=overwrite)
    print(f"\n{results}\n\nReport: {out / 'report.html'}")


@app.command(group="From genotypes")
def simulate(
    study: Path,
    /,
    *,
    out: Path,
    simulations: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Simulate a study's reference table.

    Args:
        study: The study file.
        out: The Arrow file to write. Rows of the same study in it are kept.
        simulations: Simulations of each scenario (default 10,000).
        workers: Cores to use (default: all).
        overwrite: Replace a table that another study made.
        quiet: Show no progress.
    """
    pm.set_quiet(quiet)
    table = pm.simulate_study(study, out=out, simulations=simulations, workers=workers, overwrite=overwrite)
    print(f"{out}: {len(table):,} simulations of {', '.join(table.scenarios)}")


@app.command(group="From genotypes")
def stats(
    genotypes: Path,
    /,
    *,
    populations: Path,
    admixed: str,
    sources: Names,
    autosomes: int | None = None,
    like_methis: bool = False,
) -> None:
    """Print the 60 MetHis statistics of a data set: a tab-separated header and one row.

    Args:
        genotypes: A VCF, BCF or PLINK .bed file.
        populations: A text file with each sample's name and population.
        admixed: The admixed population.
        sources: The two source populations, s1 and s2.
        autosomes: The species' number of autosomes, if it is 23 to 26 or its sex chromosomes are numbered.
        like_methis: Fold admixture proportions at 1, as MetHis does.
    """
    data = pm.read_genotypes(genotypes, populations=populations, admixed=admixed, sources=sources, autosomes=autosomes)
    statistics = pm.summarize(data, like_methis=like_methis)
    print(data, file=sys.stderr)
    print(statistics.to_frame().T.to_csv(sep="\t", index=False, na_rep="NA", lineterminator="\n"), end="")
