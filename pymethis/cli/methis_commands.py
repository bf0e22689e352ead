"""The commands that take MetHis's own flags and files."""

import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import pymethis as pm
from pymethis.cli.app import app
from pymethis.errors import PymethisError

_GROUP = "In place of MetHis"


@app.command(group=_GROUP)
def methis_params(
    *,
    simulations: Annotated[int, Parameter(name=["--nb_simulation", "-S"])] = 1,
    generations: Annotated[int, Parameter(name=["--nb_generation", "-N"])],
    prefix: Annotated[Path, Parameter(alias="-P")],
    size: Annotated[str, Parameter(name="--Ne")],
    first: Annotated[str, Parameter(name="--contrib_s1")],
    second: Annotated[str, Parameter(name="--contrib_s2")],
    force_rewrite: Annotated[bool, Parameter(alias="--overwrite")] = False,
    seed: int | None = None,
) -> None:
    """Draw histories into PREFIX/simu_i/, as MetHis's generate_params.py does.

    Args:
        simulations: How many histories to draw.
        generations: Generations after the founding.
        prefix: The folder to make.
        size: N0/SCHEME/RANGE, with Con, Inc, Dec or All. A range is LOW-HIGH or default.
        first: C0/Con/RANGE; C0/Inc/FIRST/LAST, or Dec or All; or C0/Pulse/K/RANGE/... C0 may be default.
        second: The same, for the second source.
        force_rewrite: Replace the simulations in PREFIX, with their results.
        seed: The same seed gives the same histories (default: a random one).
    """
    pm.methis_params(
        prefix,
        simulations=simulations,
        generations=generations,
        size=size,
        contributions=(first, second),
        seed=seed,
        overwrite=force_rewrite,
    )


@app.command(group=_GROUP, help_flags=["--help"])  # -h is MetHis's --max-Ne
def methis(
    *,
    input_path: Annotated[Path, Parameter(alias="-f")],
    prefix: Annotated[Path, Parameter(alias="-g")] = Path(),
    nb_simul: Annotated[str, Parameter(alias="-c")] = "1",
    nb_snp: Annotated[int, Parameter(alias="-a")] = 50_000,
    sampling: Annotated[str, Parameter(alias="-e")] = "100/100/100",
    max_size: Annotated[int | None, Parameter(name=["--max-Ne", "-h"])] = None,
    nb_thread: Annotated[int, Parameter(alias="-d")] = 1,
    save_data: bool = False,
    seed: int | None = None,
    like_methis: bool = False,
    microsatellites: Annotated[bool, Parameter(alias="--microsat")] = False,
    mutation_rate: float | None = None,
    indel_rate: float | None = None,
    geometric: float | None = None,
    motif: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Simulate the histories in PREFIX/simu_i/ and write their statistics, as MetHis does.

    Args:
        input_path: The reservoir, an Arlequin file.
        prefix: The folder of the simulations.
        nb_simul: N runs simulations 1 to N, and A-B runs A to B.
        nb_snp: The loci in each simulation.
        sampling: The people sampled, as S1/ADMIXED/S2.
        max_size: Refuse a history with more people in a generation.
        nb_thread: Cores to use.
        save_data: Also write each sample as VCF.
        seed: The same seed gives the same statistics (default: a random one, which the logs record).
        like_methis: As in MetHis, half the population breeds, relatives stay, and proportions fold at 1.
        microsatellites: The reservoir holds microsatellites, as for MetHis_microsat.
        mutation_rate: Their mean rate of steps (default: 5.37e-4).
        indel_rate: Their mean rate of single-base indels (default: 1.7e-6).
        geometric: The chance that a step goes on for one more repeat (default: 0.26).
        motif: The bases in a repeat (default: judged from the alleles).
        overwrite: Replace statistics that MetHis, or a run with other flags, left there.
        quiet: Show no progress.
    """
    span = re.fullmatch(r"(?:([1-9]\d*)-)?(\d+)", nb_simul)
    if not span or not (numbers := range(int(span[1] or 1), int(span[2]) + 1)):
        raise PymethisError(f"Cannot read --nb-simul {nb_simul}. Write N or FIRST-LAST, counting from 1.")
    if not (people := re.fullmatch(r"(\d+)/(\d+)/(\d+)", sampling)):
        raise PymethisError(f"Cannot read --sampling {sampling}. Write S1/ADMIXED/S2, such as 90/50/89.")
    rules = {"rate": mutation_rate, "indel_rate": indel_rate, "geometric": geometric, "motif": motif}
    given = {name: value for name, value in rules.items() if value is not None}
    pm.set_quiet(quiet)
    pm.methis_simulate(
        input_path,
        prefix=prefix,
        simulations=numbers,
        loci=nb_snp,
        sampling=(int(people[1]), int(people[2]), int(people[3])),
        max_size=max_size,
        save_data=save_data,
        markers="microsatellites" if microsatellites else None,
        mutation=pm.Mutation(**given) if given else None,
        like_methis=like_methis,
        seed=seed,
        workers=nb_thread,
        overwrite=overwrite,
    )


@app.command(group=_GROUP)
def methis_table(*folders: str, out: Path, overwrite: bool = False) -> None:
    """Gather folders of MetHis results into a reference table.

    Args:
        folders: MetHis's prefixes, one a scenario, each as FOLDER or NAME=FOLDER; or a folder of them.
        out: The Arrow file to write.
        overwrite: Replace it if it exists.
    """
    if not folders:
        raise PymethisError("Name the folders that hold simu_1, simu_2 and so on.")
    if out.exists() and not overwrite:
        raise PymethisError(f"{out} exists. Choose another output, or pass --overwrite to replace it.")
    pairs = [(Path(text).name, text) if Path(text).exists() else text.partition("=")[::2] for text in folders]
    is_named = len(dict(pairs)) == len(pairs) and any(folder not in ("", *folders) for _, folder in pairs)
    table = pm.read_methis({name: folder or name for name, folder in pairs} if is_named else folders)
    table.write(out)
    print(table)
