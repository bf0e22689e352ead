"""Collects, from the blocks of a genotype file, the allele counts of the sites that can date admixture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.errors import PymethisError, list_some
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.reading import GenotypeReader
from pymethis.evidence.genotypes.screening import RELATED
from pymethis.evidence.genotypes.sites import ON_SCAFFOLD, judge_plain_snps
from pymethis.evidence.genotypes.statistics.frequency_sums import HudsonFst
from pymethis.evidence.losses import Losses
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.reads.panels import read_ploidy_path, read_samples
from pymethis.evidence.reads.site_selection import (
    MAX_R2,
    MIN_DIFFERENCE,
    ROUNDING,
    are_linked_in_a_source,
    differences,
    source_divergences,
)
from pymethis.io.chromosomes import is_scaffold
from pymethis.io.files import PathLike, require_file
from pymethis.io.formats.calls import READ_COUNTS, Block, Counts, KeyPairs
from pymethis.kernels.jit import vector_kernel

_FEWEST_PANEL_ALLELES = 10


class _Sites(NamedTuple):
    """Sites of one chromosome, with (2, sites, people) `copies` of their two alleles in everyone.

    `reads` are the same of the admixed samples, and are MISSING where a sample has no count of them. They have no
    samples if they are not wanted.
    """

    positions: NDArray[np.int64]
    merit: Values
    copies: NDArray[np.uint16]
    reads: NDArray[np.int16]

    def take(self, rows: NDArray[Any]) -> _Sites:
        return _Sites(self.positions[rows], self.merit[rows], self.copies.take(rows, 1), self.reads.take(rows, 1))

    @classmethod
    def join(cls, parts: Sequence[_Sites]) -> _Sites:
        by_field = zip(zip(*parts, strict=True), (0, 0, 1, 1), strict=True)
        return cls(*(np.concatenate(arrays, axis) for arrays, axis in by_field))


@dataclass(frozen=True)
class CountOptions:
    """Which samples and sites to date from. `read_allele_counts` describes each option."""

    field: Literal["GT", "AD"] | None = None
    ploidy: int | PathLike | None = None
    error: float = 0.01
    exact_panels: bool = False
    min_difference: float = MIN_DIFFERENCE
    max_r2: float = MAX_R2


class CountCollector:
    """Selects and prunes sites a chromosome at a time. It keeps each person's counts, so that people can go later.

    Unless dating `is_required`, a fault that affects only dating does not stop the reading; `counts` raises it later.
    """

    def __init__(self, reader: GenotypeReader, options: CountOptions, *, is_required: bool) -> None:
        self._reader, self._options, self._is_required = reader, options, is_required
        self.pairs: KeyPairs = READ_COUNTS if reader.file.has_depths and options.field != "GT" else ()
        self._sizes = np.array(reader.sizes[:-1])
        self._source_of = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self._fst, self._losses = HudsonFst(len(self._sizes)), Losses()
        self._done: dict[str, tuple[_Sites, Values]] = {}  # with their cM
        self._chromosome, self._pending = "", list[_Sites]()
        self._fault: PymethisError | None = None

    def add(self, block: Block) -> None:
        if self._fault is None:
            try:
                self._add(block)
            except PymethisError as fault:
                if self._is_required:
                    raise
                self._fault = fault

    def _add(self, block: Block) -> None:
        sites, _, copies, reads = block
        assert copies is not None
        panels, verdicts = (
            self._panels(copies, np.ones(len(self._source_of), bool)),
            judge_plain_snps(sites, self._reader.karyotype),
        )
        alleles, merit, positions = panels[:, :, 0] + panels[:, :, 1], differences(panels), sites["position"].to_numpy()
        fewest = np.minimum(self._sizes, _FEWEST_PANEL_ALLELES)
        verdicts.blame((alleles < fewest).any(axis=1), "too few alleles are called in a source")
        usable = verdicts.is_usable
        self._fst.add(panels[usable, :, 0] / alleles[usable], alleles[usable])
        verdicts.blame(merit < self._options.min_difference - ROUNDING, "too alike in the sources (`min_difference`)")
        numbers, names = sites["chromosome"].factorize()
        names = names.tolist()
        for reason, is_dropped in verdicts.dropped.items():
            lost = ((names[numbers[row]], positions[row]) for row in np.flatnonzero(is_dropped))
            self._losses.add_dating_sites(int(is_dropped.sum()), lost, reason)
        reads = np.empty((2, len(sites), 0), np.int16) if reads is None else reads[:, :, len(self._source_of) :]
        whole, kept = _Sites(positions, merit, copies, reads), np.flatnonzero(verdicts.is_usable)
        for rows in np.split(kept, 1 + np.flatnonzero(np.diff(numbers[kept]))) if len(kept) else ():
            if (chromosome := names[numbers[rows[0]]]) != self._chromosome:
                self._finish_chromosome()
            if chromosome in self._done:
                raise PymethisError(
                    f"{self._reader.path}: chromosome {chromosome} comes again. Sort it, as by `bcftools sort`."
                )
            self._chromosome = chromosome
            self._pending.append(whole.take(rows))

    def _panels(self, copies: NDArray[np.uint16], is_used: NDArray[np.bool_]) -> Values:
        return _sum_by_source(copies[0], copies[1], np.cumsum(self._sizes), is_used.astype(np.uint16))

    def _finish_chromosome(self) -> None:
        if not self._pending:
            return
        sites, name, reader = _Sites.join(self._pending), self._chromosome, self._reader
        self._pending = []
        places = (
            reader.map.centimorgans(name, sites.positions)
            if reader.map
            else 100 * (reader.rate or 0) * sites.positions.astype(float)
        )
        rows = np.argsort(sites.positions, kind="stable")

        def drop(is_dropped: NDArray[np.bool_], reason: str) -> NDArray[np.intp]:
            lost = sites.positions[rows[is_dropped]]
            self._losses.add_dating_sites(len(lost), ((name, position) for position in lost), reason)
            return rows[~is_dropped]

        rows = drop(pd.Index(sites.positions[rows]).duplicated(keep=False), "at the position of another")
        rows = drop(np.isnan(places[rows]), "outside the genetic map")
        dosages = _dosages(sites.copies[0], sites.copies[1], rows, len(self._source_of))
        is_linked = are_linked_in_a_source(dosages, self._sizes, places[rows], sites.merit[rows], self._options.max_r2)
        rows = drop(is_linked, "linked to a better site within a source (`max_r2`)")
        self._done[name] = sites.take(rows), places[rows]

    def _chromosomes(self) -> dict[str, tuple[_Sites, Values]]:
        """The chromosomes that have usable sites, without scaffolds unless those are most of the genome."""
        self._finish_chromosome()
        done, path = self._done, self._reader.path
        on_scaffolds = {name: len(places) for name, (_, places) in done.items() if is_scaffold(name)}
        if 2 * sum(on_scaffolds.values()) < sum(len(places) for _, places in done.values()):
            lost = [(name, position) for name in on_scaffolds for position in done.pop(name)[0].positions]
            self._losses.add_dating_sites(len(lost), lost, ON_SCAFFOLD)
        if self._reader.map:
            self._reader.map.require_names_for(done, path)
        if sum(len(places) for _, places in done.values()) < 2:
            reasons = "; ".join(f"{count:,} {why}" for (_, why), count in self._losses.counts.items())
            raise PymethisError(f"{path} has too few usable sites (dropped: {reasons or 'none'}).")
        return {name: pair for name, pair in done.items() if len(pair[1])}

    def counts(self, screened: Dataset | None) -> AlleleCounts:
        """The counts of the people whom screening kept. Without a `screened` dataset, those of everyone."""
        if self._fault is not None:
            raise self._fault
        reader, options, kept, first = self._reader, self._options, self._chromosomes(), len(self._source_of)
        sites, edges = (
            _Sites.join([own for own, _ in kept.values()]),
            np.cumsum([0, *(len(cm) for _, cm in kept.values())]),
        )
        self._done = {}
        chromosomes = {name: range(*edges[number : number + 2]) for number, name in enumerate(kept)}
        names, called = tuple(reader.people["name"][first:]), sites.copies[0] + sites.copies[1]
        genotypes, reads = (np.stack(list(array), axis=2) for array in (sites.copies[:, :, first:], sites.reads))
        counts, are_genotypes = reads_or_genotypes(
            genotypes, reads, called[:, first:], names, options.field, reader.path
        )
        most_called = called.max(axis=0)
        ploidies, files = find_ploidies(options.ploidy, names, most_called[first:], are_genotypes, reader.path)
        is_diploid = np.append(np.isin(most_called[:first], (0, 2)), ploidies == 2)
        people, losses = self._screened_people(screened, is_diploid, np.append(np.ones(first, bool), are_genotypes))
        is_dated = people["dated"].to_numpy()
        everyone = AlleleCounts(
            reader.path.name,
            tuple(reader.groups)[:-1],
            names,
            chromosomes,
            sites.positions,
            np.concatenate([np.diff(places, prepend=-np.inf) for _, places in kept.values()]) / 100,
            self._panels(sites.copies, is_dated[:first]),
            counts,
            ploidies,
            np.full((1, 2), float(options.error)),
            are_genotypes,
            options.exact_panels,
            source_divergences(self._fst),
            {names.index(name): read_ploidy_path(own, chromosomes, sites.positions) for name, own in files.items()},
            Losses.joined([losses, self._losses]),
            source_drift=reader.source_drift,
            admixed=tuple(reader.groups)[-1],
            people=people,
        )
        if is_dated[first:].all():
            return everyone
        return replace(everyone.of_samples(np.flatnonzero(is_dated[first:])), everyone=everyone)

    def _screened_people(
        self, screened: Dataset | None, is_diploid: NDArray[np.bool_], has_calls: NDArray[np.bool_]
    ) -> tuple[pd.DataFrame, Losses]:
        """Return the table of people, with a column that says who is `dated`, and the log of those who are not.

        Screening judges diploid calls. So it drops no pool or haploid, and no sample with reads for lack of calls.
        """
        people, losses = self._reader.people[["name", "population", "group"]], self._reader.losses.copy()
        reasons = pd.Series("", people.index)
        if screened is not None:
            logged = screened.losses.of_kind("person").listing().drop_duplicates("name", keep="last")
            reasons = (
                people["name"]
                .map(logged.set_index("name")["reason"])
                .where(~people["name"].isin(screened.people["name"]), "")
            )
            reasons = reasons.where(is_diploid & (has_calls | (reasons == RELATED)), "")
        for reason in reasons[reasons != ""].unique():
            losses.add_people(people[reasons == reason], reason)
        return people.assign(dated=reasons == ""), losses


@vector_kernel
def _sum_by_source(first: Counts, second: Counts, ends: NDArray[np.int64], is_used: Counts) -> Values:
    """(sites, sources, 2) sums over the people in use, from each allele's (sites, people) copies."""
    panels = np.empty((len(first), len(ends), 2))
    for site in range(len(first)):
        start = 0
        for source, end in enumerate(ends):
            one = other = np.uint32(0)
            for person in range(np.uint32(start), np.uint32(end)):
                one = np.uint32(one + first[site, person] * is_used[person])
                other = np.uint32(other + second[site, person] * is_used[person])
            panels[site, source, 0], panels[site, source, 1], start = one, other, end
    return panels


@vector_kernel
def _dosages(first: Counts, second: Counts, rows: NDArray[np.intp], people: int) -> Singles:
    """(rows, people) dosages of the first allele, scaled to 0 to 2; NaN where nothing is called."""
    dosages = np.empty((len(rows), people), np.float32)
    for number, row in enumerate(rows):
        for person in range(np.uint32(people)):
            copies = np.float32(first[row, person])
            dosages[number, person] = (copies + copies) / (copies + np.float32(second[row, person]))
    return dosages


def reads_or_genotypes(
    genotypes: NDArray[np.uint16],
    reads: NDArray[np.int16],
    called: NDArray[np.uint16],
    names: Sequence[str],
    field: str | None,
    path: Path,
) -> tuple[NDArray[np.uint16], NDArray[np.bool_]]:
    """Each sample's counts, and whether they are genotypes. A merged file has no reads of those typed on a chip."""
    counts, are_genotypes = genotypes, np.ones(len(names), bool)
    if reads.size:
        is_counted, counts = reads[:, :, 0] >= 0, reads.clip(0).view(np.uint16)
        are_genotypes = ~counts.any(axis=0).any(axis=1) | (
            is_counted.sum(axis=0) < ((called > 0) & ~is_counted).sum(axis=0)
        )
        counts[:, are_genotypes] = genotypes[:, are_genotypes]
    if field == "AD" and are_genotypes.any():
        raise PymethisError(
            f"{path} has no reads of both alleles (AD) for {list_some(compress(names, are_genotypes))}. Leave `field` "
            "out, so that their genotypes are used, or `exclude` them."
        )
    if (is_blank := are_genotypes & ~called.any(axis=0)).any():
        raise PymethisError(f"{path} has no genotype of {list_some(compress(names, is_blank))}. `exclude` them.")
    return counts, are_genotypes


def find_ploidies(
    given: int | PathLike | None,
    names: Sequence[str],
    called: NDArray[np.uint16],
    are_genotypes: NDArray[np.bool_],
    path: Path,
) -> tuple[NDArray[np.int64], dict[str, Path]]:
    if given is None:
        if unknown := [name for name, alleles in zip(names, called, strict=True) if not alleles]:
            raise PymethisError(
                f"{path} has no genotype of {list_some(unknown)}. Give their `ploidy`, or `exclude` them."
            )
        return called.astype(np.int64), {}
    listed, files = (
        (dict.fromkeys(names, given), {})
        if isinstance(given, int)
        else read_samples(require_file(given, "sample file"))
    )
    if unknown := [name for name in names if name not in listed]:
        raise PymethisError(f"{given} does not give the ploidy of {list_some(unknown)}. Add them.")
    ploidies = np.array([listed[name] for name in names])
    if (are_genotypes & (called > np.maximum(ploidies, 2))).any():
        raise PymethisError(f"{path} has genotypes with more alleles than the ploidy given. Leave `ploidy` out.")
    return ploidies, {name: file for name, file in files.items() if name in names}
