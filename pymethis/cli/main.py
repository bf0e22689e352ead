"""The `pymethis` command."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import pymethis as pm
from pymethis.errors import PymethisError, PymethisWarning

app = App(
    name="pymethis",
    help="Find how an admixed population came to be, from its genotypes and those of its sources.",
    version=pm.__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)

Names = Annotated[list[str], Parameter(consume_multiple=True)]


@app.command
def example(directory: Path, /, *, name: str = "acb") -> None:
    """Write an example study and its data.

    Args:
        directory: Where to write study.toml and the data.
        name: The example. acb: African Caribbeans in Barbados, from the 1000 Genomes Project.
    """
    study = pm.write_example(directory, name=name)
    print(f"Wrote {study}. Run it with:\n  pymethis run {study} --out {directory / 'results'}")


@app.command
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
    results = pm.run(
        study, out=out, engine=engine, simulations=simulations, workers=workers, overwrite=overwrite
    )
    print(f"\n{results}\n\nReport: {out / 'report.html'}")


@app.command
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


@app.command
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
    data = pm.read_genotypes(
        genotypes, populations=populations, admixed=admixed, sources=sources, autosomes=autosomes
    )
    statistics = pm.summarize(data, like_methis=like_methis)
    print(data, file=sys.stderr)
    print(statistics.to_frame().T.to_csv(sep="\t", index=False, na_rep="NA", lineterminator="\n"), end="")


def main() -> None:
    standard = warnings.formatwarning

    def plain(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> str:
        ours = issubclass(category, PymethisWarning)
        return f"Warning: {message}\n" if ours else standard(message, category, *place, **more)

    warnings.formatwarning = plain
    try:
        app(sys.argv[1:])
    except (PymethisError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer workers, SNPs or simulations.")
