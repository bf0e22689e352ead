"""Simulates the histories in a MetHis folder, and writes what MetHis would."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pymethis.compat.methis.folders import (
    GLOBAL_LOG,
    STATISTICS_FILE,
    UNFOLDED,
    read_par,
    seed_or_random,
    simulation_file,
)
from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.dataset import blank_sample, nameless_sites
from pymethis.evidence.genotypes.genotype_design import GenotypeDesign
from pymethis.evidence.genotypes.markers import Genotypes
from pymethis.evidence.genotypes.sources.reservoir_reading import read_arlequin
from pymethis.evidence.genotypes.statistics.genotype_columns import methis_statistics
from pymethis.evidence.genotypes.vcf_writing import write_vcf
from pymethis.io.files import OVERWRITE_REMEDY, PathLike, require_file
from pymethis.io.formats.calls import Markers
from pymethis.model.history import History
from pymethis.model.mutation import Mutation
from pymethis.parallel import map_in_threads, worker_count
from pymethis.pedigree.ancestors import MAX_ANCESTORS, UNSHARED_GENERATIONS, size_needed
from pymethis.progress import say, track
from pymethis.simulation.jobs import Job, RowNumbers, Simulator, split
from pymethis.version import __version__

_GROUPS = ("s1", "s2", "adm")
_LISTS = tuple(f"indivs_{group}.txt" for group in _GROUPS)
_SIMULATIONS_PER_TASK = 8


def methis_simulate(
    reservoir: PathLike,
    *,
    prefix: PathLike = ".",
    simulations: Sequence[int] = (1,),
    loci: int = 50_000,
    sampling: tuple[int, int, int] = (100, 100, 100),
    max_size: int | None = None,
    save_data: bool = False,
    markers: Markers | None = None,
    mutation: Mutation | None = None,
    like_methis: bool = False,
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> None:
    """Simulate each history PREFIX/simu_i/simu_i.par as MetHis does, and write final_sumstats.txt beside it.

    Args:
        reservoir: An Arlequin file, whose first two samples are the sources.
        prefix: The folder of the simulations.
        simulations: The numbers of the simulations to run, such as range(1, 1001).
        loci: The number of loci in each simulation, drawn anew from the reservoir's.
        sampling: The numbers of people sampled from s1, the admixed population and s2, in that order.
        max_size: Refuse a history that has more people than this in any generation.
        save_data: Also write each sample as VCF.
        markers: "snps" or "microsatellites", to refuse a reservoir that holds the other kind.
        mutation: For microsatellites, a `Mutation` with fixed values.
        like_methis: As in MetHis, only half the population breeds, relatives stay in the sample, and
            admixture proportions fold at 1.
        seed: Seeds the simulations; by default a random seed, which the logs record.
        workers: Threads; by default, one a core.
        overwrite: Replace statistics that MetHis, or a call with other settings, left there.

    Example:
        >>> from pathlib import Path
        >>> import numpy as np
        >>> random = np.random.default_rng(1)
        >>> with open("sources.arp", "w") as file:
        ...     for source, frequency in (("s1", 0.2), ("s2", 0.8)):
        ...         print("SampleData= {", file=file)
        ...         for number, alleles in enumerate(random.binomial(1, frequency, (40, 100))):
        ...             print(f"{source}_{number}", 1, "".join(map(str, alleles)), file=file)
        ...         print("}", file=file)
        >>> flows = ("0.5/Con/0-0.1", "default/Pulse/0")
        >>> pm.methis_params("constant", generations=5, size="100/Con/100-100", contributions=flows, seed=1)
        >>> pm.methis_simulate("sources.arp", prefix="constant", loci=50, sampling=(5, 5, 5), seed=1)
        >>> Path("constant/simu_1/final_sumstats.txt").exists()
        True
    """
    is_seeded = seed is not None
    prefix, seed, path = Path(prefix).expanduser(), seed_or_random(seed), require_file(reservoir, "reservoir")
    sizes = (sampling[0], sampling[2], sampling[1])
    worker_count(workers)
    histories = [_read_history(prefix, number, sizes[-1], max_size) for number in simulations]
    sources = read_arlequin(path, {"s1": 1, "s2": 2}, None)
    if (wanted := markers or ("microsatellites" if mutation else sources.markers)) != sources.markers:
        raise PymethisError(f"{path} holds {sources.markers}, not {wanted}. Check the file and the flags.")
    rules = {} if sources.markers == "snps" else _fixed_values(mutation or Mutation())
    like = blank_sample(sources, sizes, loci)
    design = GenotypeDesign(like, sources.sources, like_methis, reservoir=sources.for_sample(like, seed))
    runner = _Runner(design, seed, rules, prefix, save_data, workers)
    done = [n for n in simulations if simulation_file(prefix, n, "").with_name(STATISTICS_FILE).exists()]
    for number in () if overwrite else done:
        if not runner.wrote(path := simulation_file(prefix, number, ".log"), any_seed=not is_seeded):
            raise PymethisError(f"{path.parent} has statistics that were made otherwise. {OVERWRITE_REMEDY}")
    if done:
        say(f"Replacing the statistics of {len(done):,} simulations in {prefix}.")

    def work(task: RowNumbers) -> list[bool]:
        return [runner.simulate(simulations[i], histories[i]) for i in task]

    with_relatives = 0
    with track(f"Simulating with seed {seed}", len(histories)) as advance:
        for flags in map_in_threads(work, split(np.arange(len(histories)), _SIMULATIONS_PER_TASK), workers):
            with_relatives += sum(flags)
            advance(len(flags))
    if with_relatives:
        say(f"In {with_relatives:,} simulations the population was too small to leave out relatives.")
    with (prefix / GLOBAL_LOG).open("a") as log:
        log.write(f"{runner.settings}Simulations {min(simulations)} to {max(simulations)} are done.\n\n")


class _Runner:
    """Simulates one history at a time with fixed settings, and writes its statistics, log and any genotypes."""

    def __init__(
        self,
        design: GenotypeDesign,
        seed: int,
        mutation: dict[str, np.ndarray],
        prefix: Path,
        save_data: bool,
        workers: int | None,
    ) -> None:
        self._design, self._mutation, self._prefix, self._save_data = design, mutation, prefix, save_data
        self._job = job = Job((design,), seed, design.like_methis)
        self._simulator, like = Simulator(job, workers), design.sample
        # For microsatellites MetHis omits the statistics of angles, and uses another separator and number format.
        is_snps = like.markers == "snps"
        columns = [known.name for known in methis_statistics(_GROUPS) if is_snps or not known.name.endswith("angles")]
        names = [known.name for known in methis_statistics(_GROUPS, like.markers)]
        self._separator, self._style = ("\t", ".6e") if is_snps else (" ", ".15g")
        self._header, self._columns = (
            self._separator.join(columns),
            list(map(names.index, columns)),
        )
        first, second, admixed = like.sizes
        lines = [
            f"pymethis {__version__}",
            repr(design.reservoir),
            f"{like.loci} loci, sampling {first}/{admixed}/{second}, seed {job.seed}",
            *(f"mutation.{name}: {value:g}" for name, value in mutation.items()),
            "As in MetHis (--like-methis)." if job.like_methis else UNFOLDED,
        ]
        self.settings = "\n".join([*lines, ""])

    def wrote(self, log: Path, *, any_seed: bool) -> bool:
        """Whether a simulation's `log` records this runner's settings, ignoring the seed if `any_seed`."""
        pattern = re.escape(self.settings).replace(re.escape(f"seed {self._job.seed}"), r"seed \d+")
        text = log.read_text(errors="replace") if log.is_file() else ""
        return bool(re.match(pattern, text)) if any_seed else text.startswith(self.settings)

    def simulate(self, number: int, history: History) -> bool:
        """Simulate one history and write its files. Returns whether it had too few people to leave out relatives."""
        needed = size_needed(len(self._design.males), like_methis=False)
        is_small = not self._job.like_methis and int(history.sizes[-1 - UNSHARED_GENERATIONS :].min()) < needed
        # The random stream depends on the history, so that folders run with the same seed are independent.
        digest = hashlib.sha256(history.sizes.tobytes() + history.contributions.tobytes()).hexdigest()
        state = self._job.random_states(digest, rows=np.array([number]))[0]
        samples = self._simulator.sample(replace(history, mutation=self._mutation), state, related=is_small)[1]
        values = self._simulator.summarize(samples)[self._columns].tolist()
        row = self._separator.join(format(value, self._style) for value in values).replace("nan", "NA")
        log = simulation_file(self._prefix, number, ".log")
        # The statistics are deleted first and written last, so that their file marks a finished simulation.
        if (statistics := log.with_name(STATISTICS_FILE)).exists():
            for stale in (statistics, *log.parent.glob(f"{log.stem}_g[0-9]*.vcf*"), *map(log.with_name, _LISTS)):
                stale.unlink(missing_ok=True)
        log.write_text(self.settings + is_small * "Warning: too few people to leave out relatives.\n")
        if self._save_data:
            _save_sample(
                simulation_file(self._prefix, number, f"_g{len(history.sizes) - 1}.vcf"), samples[self._design.key]
            )
        statistics.write_text(f"{self._header}\n{row}\n")
        return is_small


def _read_history(prefix: Path, number: int, people: int, max_size: int | None) -> History:
    path = simulation_file(prefix, number, ".par")
    sizes = (history := read_par(path)).sizes
    if sizes[-1] < people:
        raise PymethisError(
            f"{path} ends with {sizes[-1]:,} people, fewer than the {people:,} to sample. Sample fewer."
        )
    if max_size and sizes.max() > max_size:
        raise PymethisError(
            f"{path} has {sizes.max():,} people, more than --max-Ne {max_size}. Raise it, or leave it out."
        )
    if sizes.sum() > MAX_ANCESTORS:
        raise PymethisError(f"{path} has over {MAX_ANCESTORS:,} people in all its generations, the limit. Lower Ne.")
    return history


def _fixed_values(mutation: Mutation) -> dict[str, np.ndarray]:
    if free := [name for name, prior in mutation.priors().items() if prior.low < prior.high]:
        raise PymethisError(f"MetHis's files have no place for a drawn {free[0]}. Fix it, or use `simulate`.")
    return {name: np.array(float(prior.low)) for name, prior in mutation.priors().items()}


def _save_sample(path: Path, sample: Genotypes) -> None:
    names = [[f"{group}_{number}" for number in range(size)] for group, size in zip(_GROUPS, sample.sizes, strict=True)]
    admixed_first = np.roll(np.arange(sum(sample.sizes)), sample.sizes[-1])
    if sample.markers == "snps":
        for name, members in zip(_LISTS, names, strict=True):
            path.with_name(name).write_text("\n".join([*members, ""]))
    else:
        path = path.with_suffix(".vcf.gz")
    write_vcf(
        path, sample, [name for members in names for name in members], nameless_sites(sample.loci), order=admixed_first
    )
