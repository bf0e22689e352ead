"""One simulated dataset, with the truth behind it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Words
from pymethis.data.dataset import Dataset, nameless_sites
from pymethis.data.evidence import Data, as_evidence
from pymethis.data.formats.vcf_writing import write_vcf
from pymethis.data.losses import Losses
from pymethis.data.snps import SnpSample
from pymethis.errors import PymethisError
from pymethis.files import PathLike, write_tsv
from pymethis.model.history import History
from pymethis.model.scenario import Scenario
from pymethis.outputs import job_outputs
from pymethis.simulate.reference import prepare_job, prepare_scenarios
from pymethis.simulate.rows import Job, Simulator
from pymethis.sources.reservoir import Reservoir


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SimulatedDataset(Dataset):
    """A dataset whose `people` also have their true ancestry, in a column `ancestry.SOURCE` for each source.

    Attributes:
        parameters: The values drawn from the priors.
        history: The sizes and contributions that they imply.
    """

    parameters: dict[str, float]
    history: History
    _job: Job
    _words: Words
    _design: tuple[str, str] = ("", "")

    def design_fingerprint(self) -> str:
        """That of the data that it was made to resemble, so that their table accepts it."""
        own, modelled = self._design
        return modelled if self.fingerprint() == own else super().design_fingerprint()

    def locus_ancestry(self) -> NDArray[np.int8]:
        """(sources, people, loci): how many of a genotype's two alleles came from each source; -1 if it is missing."""
        if self.fingerprint() != self._design[0]:
            raise PymethisError("The ancestry of each locus is known only for a simulated dataset that is still whole.")
        still = replace(
            self.history, mutation={**self.history.mutation, "rate": np.zeros(()), "indel_rate": np.zeros(())}
        )
        copies = []
        assert self._job.reservoir is not None
        for source in range(len(self.sources)):
            job = replace(self._job, reservoir=self._job.reservoir.painted(source))
            sample = Simulator(job, None).sample(still, self._words)[1]
            assert sample is not None
            copies.append(sample.dosages() if isinstance(sample, SnpSample) else sample.lengths.sum(axis=2).clip(-1))
        return np.array(copies, np.int8)

    def write(self, directory: PathLike, *, overwrite: bool = False) -> None:
        """Save genotypes.vcf.gz and populations.tsv, with each genotype's and person's ancestry, and parameters.tsv."""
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
    """The sample behind one row of the table that `simulate` makes from the same arguments."""
    if row < 0:
        raise PymethisError(f"Rows are numbered from 0, so there is no row {row}.")
    evidence = as_evidence(like)
    if evidence.genotypes is None:
        raise PymethisError("This makes genotypes, and the data are tracts alone. Use `simulate_tracts`.")
    like = evidence.genotypes
    (scenario,) = prepare_scenarios(scenario, evidence, 1, like_methis)
    job, _ = prepare_job(evidence, reservoir, seed, like_methis)
    parameters = scenario.draw([row], seed=seed)
    history, words = scenario.histories(parameters)[0], job.words(scenario.name, rows=np.array([row]))[0]
    pedigree, sample, _ = Simulator(job, None).sample(history, words)
    assert sample is not None
    if not isinstance(sample, SnpSample):
        sample.lengths.sort()

    groups, sources = np.repeat(list(like.groups), sample.sizes), len(like.sources)
    people = pd.DataFrame({"population": groups, "group": groups})
    people.insert(0, "name", people["group"] + "_" + people.groupby("group").cumcount().astype(str))
    if "male" in like.people:
        people["male"] = like.people["male"]
    shares = np.vstack([np.eye(sources).repeat(sample.sizes[:-1], axis=0), pedigree.ancestry(sources)])
    people[[f"ancestry.{source}" for source in like.sources]] = shares
    data = SimulatedDataset(
        sample,
        {group: (group,) for group in like.groups},
        people,
        like.sites if reservoir is None or job.is_linked else nameless_sites(sample.loci),
        f"{scenario.name}, simulation {row}",
        Losses(),
        is_mapped=like.is_mapped,
        source_drift=like.source_drift,
        parameters={name: float(values[0]) for name, values in parameters.items()},
        history=history,
        _job=job,
        _words=words,
    )
    return replace(data, _design=(data.fingerprint(), like.design_fingerprint()))
