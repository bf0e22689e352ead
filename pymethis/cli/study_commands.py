"""The commands that start from genotypes."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import pymethis as pm
from pymethis.cli.app import Names, app


@app.command(group="From genotypes")
def example(directory: Path, /, *, name: str = "acb") -> None:
    """Write an example study and its data.

    Args:
        directory: Where to write study.toml and the data.
        name: The example. acb: African Caribbeans in Barbados, from the 1000 Genomes Project.
            mating and tracts: simulated tracts, for assortative mating and for the nine scenarios.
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
    estimation_engine: Literal["auto", "r", "builtin"] | None = None,
    simulations: int | None = None,
    whole_prior: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Infer the history, under the study's best scenario or the flexible model; date pulses; and write a report.

    Args:
        study: The study file.
        out: The folder for report.html, results.json and the tables. Simulations in it are reused.
        engine: r is the original abc and abcrf; builtin is much faster; auto is builtin, unless like_methis.
        estimation_engine: The same, for estimation and cross-validation alone.
        simulations: Simulations of each scenario (default: until stable). The winner gets ten times as many.
        whole_prior: Simulate from the whole of each prior, and not only near the data.
        workers: Cores to use (default: all).
        scheduler: The address of a Dask scheduler, whose workers do the simulations.
        overwrite: Replace another job's results in the folder.
        quiet: Show no progress.
    """
    pm.set_quiet(quiet)
    results = pm.run(
        study,
        out=out,
        engine=engine,
        estimation_engine=estimation_engine,
        simulations=simulations,
        whole_prior=whole_prior,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    print(f"\n{results}\n\nReport: {out / 'report.html'}")


@app.command(group="From genotypes")
def simulate(
    study: Path,
    /,
    *,
    out: Path,
    simulations: int | None = None,
    scenarios: Names | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Simulate a study's reference table.

    Args:
        study: The study file.
        out: The Arrow file to write. Rows of the same study, even from an interrupted run, are kept.
        simulations: Simulations of each scenario (default 10,000).
        scenarios: Simulate only these.
        workers: Cores to use (default: all).
        scheduler: The address of a Dask scheduler, whose workers do the simulations.
        shard: I/N makes the Ith of N parts of the table, for `merge`.
        overwrite: Replace a table that another study made.
        quiet: Show no progress.
    """
    pm.set_quiet(quiet)
    table = pm.simulate_study(
        study,
        out=out,
        simulations=simulations,
        scenarios=scenarios,
        workers=workers,
        scheduler=scheduler,
        shard=shard,
        overwrite=overwrite,
    )
    print(f"{out}: {len(table):,} simulations of {', '.join(table.scenarios)}")


@app.command(group="From genotypes")
def merge(*shards: Path, out: Path, overwrite: bool = False) -> None:
    """Join the shards of a reference table, once all are there.

    Args:
        shards: The files that `simulate --shard` wrote.
        out: The Arrow file to write. As DIR/reference.arrow, `run --out DIR` will use it.
        overwrite: Replace a table that another study made.
    """
    table = pm.merge_tables(shards, out=out, overwrite=overwrite)
    print(f"{out}: {len(table):,} simulations of {', '.join(table.scenarios)}")


@app.command(group="From genotypes")
def preview(
    study: Path, /, *, out: Path, scenarios: Names | None = None, draws: int = 30, overwrite: bool = False
) -> None:
    """Plot histories drawn from a study's priors, without reading its data or simulating.

    Args:
        study: The study file.
        out: The figure to write: a .pdf, .png or .svg file.
        scenarios: Plot only these.
        draws: Histories of each scenario.
        overwrite: Replace another figure, or any other file, of that name.
    """
    from pymethis.io.files import replacing
    from pymethis.plots.canvas import figure_bytes

    if (kind := out.suffix.lower()[1:]) not in ("pdf", "png", "svg"):
        raise pm.PymethisError(f"Cannot write a figure called {out}. End its name in .pdf, .png or .svg.")
    opened = pm.read_study(study)
    chosen = list(map(opened.scenario, scenarios)) if scenarios else opened.scenarios_for()
    with replacing(out, overwrite=overwrite) as scratch:
        scratch.write_bytes(figure_bytes(pm.plot_scenarios(chosen, draws=draws, seed=opened.settings.seed), kind))
    print(f"Wrote {out}")


@app.command(group="From genotypes")
def sample(study: Path, /, *, out: Path, scenario: str | None = None, row: int = 0, overwrite: bool = False) -> None:
    """Save one simulated sample as VCF, with its true ancestries and parameters.

    Args:
        study: The study file.
        out: The folder for genotypes.vcf.gz, populations.tsv and parameters.tsv.
        scenario: Which scenario, if the study has several.
        row: Which row of the study's reference table it is, from 0.
        overwrite: Replace another sample, or any other files, of those names.
    """
    pm.sample_study(study, scenario=scenario, row=row).write(out, overwrite=overwrite)
    print(f"Wrote {out / 'genotypes.vcf.gz'}")


@app.command(group="From genotypes")
def stats(
    genotypes: Path,
    /,
    *,
    populations: Path | None = None,
    admixed: str,
    sources: Names,
    genetic_map: Annotated[list[Path] | None, Parameter(name="--map", consume_multiple=True)] = None,
    sexes: Path | None = None,
    autosomes: int | None = None,
    sex_chromosome: Names | None = None,
    sex_system: Literal["XY", "ZW"] | None = None,
    markers: Literal["snps", "microsatellites"] | None = None,
    motif: int | None = None,
    label_columns: int | None = None,
    like_methis: bool = False,
) -> None:
    """Print the statistics of every marker and person given: a tab-separated header and one row.

    Args:
        genotypes: A VCF, BCF, PLINK (.bed, .pgen, .ped), GENEPOP, STRUCTURE or DIYABC file.
        populations: A text file with each sample's name and population (default: the genotype file's own).
        admixed: The admixed population.
        sources: The source populations: s1, s2 and any more.
        genetic_map: A genetic map, which adds the statistics of linkage.
        sexes: A file with each sample's sex, which adds those of X or Z.
        autosomes: The species' number of autosomes, if it is 23 to 26 or its sex chromosomes are numbered.
        sex_chromosome: The X or Z, if it has another name, and then any other that is no autosome; or none.
        sex_system: ZW if females have the single copy (default: ZW if the chromosome is called Z).
        markers: What they are, if the file does not make it clear.
        motif: The bases in the microsatellites' repeat (default: judged from each one's alleles).
        label_columns: In a STRUCTURE file, the columns between the name and the first allele, if that is unclear.
        like_methis: Give only MetHis's statistics, with admixture proportions folded at 1.
    """
    data = pm.read_genotypes(
        genotypes,
        populations=populations,
        admixed=admixed,
        sources=sources,
        genetic_map=genetic_map,
        sexes=sexes,
        autosomes=autosomes,
        sex_chromosome=sex_chromosome,
        sex_system=sex_system,
        markers=markers,
        motif=motif,
        label_columns=label_columns,
    )
    statistics = pm.summarize(data, like_methis=like_methis)
    print(data, file=sys.stderr)
    print(statistics.to_frame().T.to_csv(sep="\t", index=False, na_rep="NA", lineterminator="\n"), end="")
