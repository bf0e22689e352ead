"""Simulates one sample of genotypes or of tracts, rather than a table of statistics."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Words
from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Data, as_cohort
from pymethis.evidence.genotypes.dataset import Dataset, nameless_sites
from pymethis.evidence.genotypes.genotype_design import GenotypeDesign
from pymethis.evidence.genotypes.snps.linked import diploids_for
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.vcf_writing import write_vcf
from pymethis.evidence.inspection.inbreeding import selfing_rate
from pymethis.evidence.losses import Losses
from pymethis.evidence.tracts.tract_data import TractDesign
from pymethis.evidence.tracts.tracts import Tracts
from pymethis.io.files import PathLike, write_tsv
from pymethis.io.genetic_map import Chromosomes, chromosome_lengths, sex_system_of
from pymethis.io.outputs import job_outputs
from pymethis.model.history import History
from pymethis.model.scenario import Scenario
from pymethis.simulation.jobs import Job, Simulator, check_population, prepare_job, prepare_scenarios


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SimulatedDataset(Dataset):
    """Genotypes from `simulate_dataset`, with the true values behind them.

    `people` also has a column `ancestry.SOURCE` for each source: the ancestry proportion that the pedigree implies.

    Attributes:
        parameters: The values drawn from the priors, by name.
        history: The sizes and contributions that they imply.
    """

    parameters: dict[str, float]
    history: History
    _simulated_by: GenotypeDesign
    _job: Job
    _random_state: Words
    _design: tuple[str, str] = ("", "")

    def design_fingerprint(self) -> str:
        """While this dataset is unaltered, the fingerprint of the data that it imitates, so their table accepts it."""
        own, modelled = self._design
        return modelled if self.fingerprint() == own else super().design_fingerprint()

    def locus_ancestry(self) -> NDArray[np.int8]:
        """(sources, people, loci): how many of a genotype's two alleles came from each source; -1 if it is missing."""
        if self.fingerprint() != self._design[0]:
            raise PymethisError("The ancestry of each locus is known only for a simulated dataset that is unaltered.")
        # Repeat the simulation without mutation, with one source's alleles all 1 and the others' all 0.
        still = replace(
            self.history, mutation={**self.history.mutation, "rate": np.zeros(()), "indel_rate": np.zeros(())}
        )
        copies, design = [], self._simulated_by
        reservoir = design.source_alleles(self._job.seed)
        if design.unsampled:  # like no sampled source, so that its alleles are all 0 too
            zeros = np.zeros(len(self.sources))
            design = replace(
                design, unsampled=replace(design.unsampled, apparent=zeros, slopes=zeros, slope_errors=zeros)
            )
        for source in range(len(self.sources)):
            painted = replace(design, reservoir=reservoir.painted(source))
            job = replace(
                self._job, designs=tuple(painted if own is self._simulated_by else own for own in self._job.designs)
            )
            sample = Simulator(job, None).sample(still, self._random_state)[1][self.key]
            copies.append(sample.dosages() if isinstance(sample, SnpSample) else sample.lengths.sum(axis=2).clip(-1))
        return np.array(copies, np.int8)

    def write(self, directory: PathLike, *, overwrite: bool = False) -> None:
        """Save genotypes.vcf.gz and populations.tsv, with each genotype's and person's ancestry, and parameters.tsv.

        Args:
            directory: The folder for the three files.
            overwrite: Replace files that another job left there.
        """
        names = ("genotypes.vcf.gz", "populations.tsv", "parameters.tsv")
        job = {"command": "sample", "genotypes": self.fingerprint(), "parameters": self.parameters}
        with job_outputs(directory, names, job, overwrite=overwrite) as outputs:
            genotypes, populations, parameters = map(outputs.path, names)
            ancestry = dict(zip(self.sources, self.locus_ancestry(), strict=True))
            write_vcf(genotypes, self.sample, self.people["name"], self.sites, ancestry=ancestry)
            write_tsv(populations, self.people.drop(columns="group").rename(columns={"name": "sample"}))
            write_tsv(parameters, pd.DataFrame([self.parameters]))


def simulate_dataset(
    scenario: Scenario,
    *,
    like: Data,
    seed: int,
    row: int = 0,
    reservoir: Reservoir | None = None,
    like_methis: bool = False,
) -> SimulatedDataset:
    """Simulate the genotypes behind one row of the table that `simulate` makes from the same arguments.

    Args:
        scenario: The priors, or a fixed history.
        like: The data whose design is copied, as in `simulate`. They must include genotypes.
        seed: With `row`, determines the history, the pedigree and the genotypes.
        row: The row's number, counted from 0, which is the default.
        reservoir, like_methis: As in `simulate`.

    Returns:
        A dataset that can be analysed like a real one, with its true parameters, history and ancestry.

    Example:
        >>> simulated = pm.simulate_dataset(flow, like=data, seed=1, like_methis=True)
        >>> len(simulated.people), list(simulated.parameters)
        (60, ['Afr.founding', 'Eur.share'])
    """
    if row < 0:
        raise PymethisError(f"Rows are numbered from 0, so there is no row {row}.")
    cohort = as_cohort(like)
    job = prepare_job(cohort, seed, reservoir=reservoir, like_methis=like_methis)
    like, design = cohort.parts[0], job.designs[0]
    if not (isinstance(like, Dataset) and isinstance(design, GenotypeDesign)):
        raise PymethisError("This makes genotypes, and the data have none. For tracts, use `simulate_tracts`.")
    (scenario,) = prepare_scenarios(scenario, cohort, 1, like_methis)
    parameters = scenario.draw([row], seed=seed)
    history, state = scenario.histories(parameters)[0], job.random_states(scenario.name, rows=np.array([row]))[0]
    descent, samples = Simulator(job, None).sample(history, state)
    pedigree, sample = descent.pedigree, samples[like.key]
    if not isinstance(sample, SnpSample):
        sample.lengths.sort()

    groups, sources = np.repeat(list(like.groups), sample.sizes), len(cohort.all_sources)
    people = pd.DataFrame({"population": groups, "group": groups})
    people.insert(0, "name", people["group"] + "_" + people.groupby("group").cumcount().astype(str))
    people = people.join(like.people.filter(["male", "ploidy", "single_alleles"]))
    shares = pedigree.ancestry(sources)
    if len(shares) > len(like.names):  # a polyploid is made of several diploids
        counts = diploids_for(like.ploidies[-len(like.names) :])
        shares = np.add.reduceat(shares, counts.cumsum() - counts) / counts[:, None]
    shares = np.vstack([np.eye(len(like.sources), sources).repeat(sample.sizes[:-1], axis=0), shares])
    people[[f"ancestry.{source}" for source in cohort.all_sources]] = shares
    data = SimulatedDataset(
        sample,
        {group: (group,) for group in like.groups},
        people,
        like.sites if reservoir is None or design.chromosomes else nameless_sites(sample.loci),
        f"{scenario.name}, simulation {row}",
        Losses(),
        is_mapped=like.is_mapped,
        source_drift=like.source_drift,
        morgans=like.morgans,
        selfing=selfing_rate(like.outcrossing.fraction) if like.outcrossing else None,
        parameters={name: float(values[0]) for name, values in parameters.items()},
        history=history,
        _simulated_by=design,
        _job=job,
        _random_state=state,
    )
    return replace(data, _design=(data.fingerprint(), like.design_fingerprint()))


def simulate_tracts(
    scenario: Scenario, *, people: int, chromosomes: Chromosomes = "human", males: int = 0, seed: int, row: int = 0
) -> Tracts:
    """Simulate the ancestry tracts of one sample, under the parameters `scenario.draw([row], seed=seed)`.

    Args:
        scenario: The priors, or a fixed history.
        people: The number of people sampled.
        chromosomes: "human" (the default), a genetic map, or each chromosome's length in cM by name. One called X
            or Z is sex-linked.
        males: How many of the people are male; by default none. They come last in the sample.
        seed: With `row`, determines the history, the pedigree and the crossovers.
        row: The number of the draw, counted from 0, which is the default.

    Example:
        >>> simulated = pm.simulate_tracts(pulse, people=5, chromosomes={"1": 200, "X": 150}, males=2, seed=1)
        >>> simulated.sources, simulated.males.tolist()
        (('Afr', 'Eur'), [False, False, False, True, True])
    """
    if not 0 <= males <= people or row < 0:
        raise PymethisError(f"males must be from 0 to the {people} people, and row at least 0.")
    if scenario.founding == "observed":
        raise PymethisError(
            f"Scenario {scenario.name} takes its founding from data, and there are none. Give `founding`."
        )
    lengths, system = chromosome_lengths(chromosomes), sex_system_of(chromosomes)
    has_one_copy = (np.arange(people) >= people - males) ^ (system == "ZW")
    design = TractDesign(scenario.sources, lengths, has_one_copy, 0, "genome", None, system)
    check_population(scenario, people, like_methis=False, centimorgans=sum(lengths.values()))
    job = Job((design,), seed)
    history = scenario.histories(scenario.draw([row], seed=seed))[0]
    return Simulator(job, 1).sample(history, job.random_states(scenario.name, rows=np.array([row]))[0])[1][design.key]
