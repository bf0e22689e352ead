"""Collects, from the blocks of a genotype file, the allele counts of the sites that can date admixture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.errors import PymethisError, list_some
from pymethis.evidence.genotypes.genome import CHROMOSOME_MORGANS, SHORTEST_BASES, length_prior, middle, nominal_lengths
from pymethis.evidence.genotypes.reading import GenotypeReader
from pymethis.evidence.genotypes.sites import ON_SCAFFOLD, UNPLACED, are_unplaced, judge_plain_snps
from pymethis.evidence.inspection.inbreeding import WHOLE
from pymethis.evidence.inspection.inspection import Inspection
from pymethis.evidence.inspection.observation import CALLS, READS
from pymethis.evidence.losses import Losses
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.reads.frequency_prior import FrequencyPrior
from pymethis.evidence.reads.panels import read_ploidy_path, read_samples
from pymethis.evidence.reads.site_selection import (
    MAX_R2,
    MIN_DIFFERENCE,
    ROUNDING,
    are_linked_in_a_source,
    differences,
    usable_divergences,
)
from pymethis.io.chromosomes import is_scaffold
from pymethis.io.files import PathLike, require_file
from pymethis.io.formats.calls import Block, Counts, Pairs
from pymethis.kernels.jit import vector_kernel

_FEWEST_PANEL_ALLELES = 10
_FEWEST_UNPOOLED = 5  # samples in a source
_LOWEST_ERROR = 5e-4
_LOOSE_R2, _MOST_PEOPLE_FOR_LOOSE = 0.5, 200
_PARTS = 32
_CELLS_AT_ONCE = 1 << 22


class _Sites(NamedTuple):
    """Sites of one chromosome, with (2, sites, people) `copies` of their two alleles in everyone.

    `reads` are alike, and are MISSING where a person has no count of them. They have no people if there are none.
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
    error: float | None = None
    exact_panels: bool = False
    min_difference: float = MIN_DIFFERENCE
    max_r2: float = MAX_R2


class CountCollector:
    """Selects and prunes sites a chromosome at a time. It keeps each person's counts, so that people can go later.

    Unless dating `is_required`, a fault that affects only dating does not stop the reading; `counts` raises it later.
    """

    def __init__(self, reader: GenotypeReader, options: CountOptions, *, is_required: bool) -> None:
        self._reader, self._options, self._is_required = reader, options, is_required
        self._sizes = np.array(reader.sizes[:-1])
        self._source_of = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self._losses = Losses()
        self._done: dict[str, tuple[_Sites, Values]] = {}  # with their cM
        self._is_unlinked: dict[str, NDArray[np.bool_]] = {}  # which of those pass the strict pruning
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
        reads = np.empty((2, len(sites), 0), np.int16) if reads is None else reads
        panels = self._sum(self._rough_copies(copies, reads), np.ones(len(self._source_of), bool))
        panels /= _PARTS if reads.size else 1
        verdicts = judge_plain_snps(sites, self._reader.karyotype)
        verdicts.blame(are_unplaced(sites), UNPLACED)
        alleles, merit, positions = panels[:, :, 0] + panels[:, :, 1], differences(panels), sites["position"].to_numpy()
        # In a sparse source, such as a few ancient genomes, the sites that have its usual cover must do.
        fewest = np.minimum(np.minimum(self._sizes, _FEWEST_PANEL_ALLELES), np.maximum(alleles.mean(axis=0) // 2, 1))
        verdicts.blame((alleles < fewest - 0.2).any(axis=1), "too few alleles are called in a source")
        verdicts.blame(merit < self._options.min_difference - ROUNDING, "too alike in the sources (`min_difference`)")
        numbers, names = sites["chromosome"].factorize()
        names = names.tolist()
        for reason, is_dropped in verdicts.dropped.items():
            lost = ((names[numbers[row]], positions[row]) for row in np.flatnonzero(is_dropped))
            self._losses.add_dating_sites(int(is_dropped.sum()), lost, reason)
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

    def _rough_copies(self, copies: Counts, reads: Pairs) -> Counts:
        """The copies by which sites are chosen, before it is known how each person was observed.

        With reads, they are in _PARTS of an allele. They come from reads if a person has no calls, or may be a pool.
        """
        if not reads.size:
            return copies
        copies, reads = copies[:, :, : len(self._source_of)], reads[:, :, : len(self._source_of)].clip(0)
        depths, may_be_pool = reads.sum(axis=0, dtype=np.float32), self._sizes[self._source_of] < _FEWEST_UNPOOLED
        is_replaced = (depths > 0) & (may_be_pool | ~copies.any(axis=(0, 1)))
        scaled = reads * (_PARTS * np.minimum(depths, 2) / np.maximum(depths, 1))
        return np.where(is_replaced, scaled.round().astype(np.uint16), copies * np.uint16(_PARTS))

    def _sum(self, copies: Counts, is_used: NDArray[np.bool_]) -> Values:
        return _sum_by_source(copies[0], copies[1], np.cumsum(self._sizes), is_used.astype(np.uint16))

    def _panels(self, counts: Counts, found: Inspection) -> Values:
        """(sites, sources, 2) independent alleles, among the sources' people who are used."""
        first = len(self._source_of)
        seen, is_used = found.observations.of_people(slice(first)), found.is_used.to_numpy()[:first]
        if (seen.kinds != READS).all() and not seen.autozygosity.any():
            return self._sum(counts, is_used)
        members = (self._source_of == np.arange(len(self._sizes))[:, None]) & is_used
        parts = np.array_split(counts[:, :, :first], 1 + counts[0].size // _CELLS_AT_ONCE, axis=1)
        return np.concatenate([seen.fractions(part).sums(members) for part in parts])

    def _finish_chromosome(self) -> None:
        if not self._pending:
            return
        sites, name, reader = _Sites.join(self._pending), self._chromosome, self._reader
        self._pending = []
        places = reader.genome.centimorgans(name, sites.positions)
        if not reader.genome.is_mapped:  # enough for pruning; the lengths are settled once all chromosomes are known
            places = (
                100 * middle(CHROMOSOME_MORGANS) * sites.positions / max(int(np.ptp(sites.positions)), SHORTEST_BASES)
            )
        rows = np.argsort(sites.positions, kind="stable")

        def drop(is_dropped: NDArray[np.bool_], reason: str) -> NDArray[np.intp]:
            lost = sites.positions[rows[is_dropped]]
            self._losses.add_dating_sites(len(lost), ((name, position) for position in lost), reason)
            return rows[~is_dropped]

        rows = drop(pd.Index(sites.positions[rows]).duplicated(keep=False), "at the position of another")
        rows = drop(np.isnan(places[rows]), "outside the genetic map")
        first, second = self._rough_copies(sites.copies, sites.reads)
        dosages = _dosages(first, second, rows, len(self._source_of))
        prune = partial(are_linked_in_a_source, dosages, self._sizes, places[rows], sites.merit[rows])
        is_left_out = is_linked = prune(self._options.max_r2)
        drop(is_linked, "linked to a better site within a source (`max_r2`)")
        if self._options.max_r2 < _LOOSE_R2 and reader.sizes[-1] <= _MOST_PEOPLE_FOR_LOOSE:
            is_left_out = is_linked & prune(_LOOSE_R2)
        rows = rows[~is_left_out]
        self._done[name], self._is_unlinked[name] = (sites.take(rows), places[rows]), ~is_linked[~is_left_out]

    def _chromosomes(self) -> dict[str, tuple[_Sites, Values]]:
        """The chromosomes that have usable sites, without scaffolds unless those are most of the genome."""
        self._finish_chromosome()
        done, path = self._done, self._reader.path
        on_scaffolds = {name: len(places) for name, (_, places) in done.items() if is_scaffold(name)}
        if 2 * sum(on_scaffolds.values()) < sum(len(places) for _, places in done.values()):
            lost = [(name, at) for name in on_scaffolds for at in done.pop(name)[0].positions[self._is_unlinked[name]]]
            self._losses.add_dating_sites(len(lost), lost, ON_SCAFFOLD)
        if self._reader.genome.map:
            self._reader.genome.map.require_names_for(done, path)
        if sum(len(places) for _, places in done.values()) < 2:
            reasons = "; ".join(f"{count:,} {why}" for (_, why), count in self._losses.counts.items())
            hint = " Without positions on chromosomes, only `run` can date." * (UNPLACED in reasons)
            raise PymethisError(f"{path} has too few usable sites (dropped: {reasons or 'none'}).{hint}")
        return {name: pair for name, pair in done.items() if len(pair[1])}

    def _distances(self, kept: Mapping[str, tuple[_Sites, Values]]) -> tuple[Values, tuple[float, float]]:
        """Each site's Morgans from the one before, and the bounds of the factor by which the truth may differ."""
        genome, steps = self._reader.genome, [np.diff(places, prepend=-np.inf) / 100 for _, places in kept.values()]
        if genome.is_mapped:
            return np.concatenate(steps), (1, 1)
        spans = pd.Series([np.ptp(sites.positions) for sites, _ in kept.values()])
        if not genome.morgans and spans.repeat(list(map(len, steps))).median() < SHORTEST_BASES:
            raise PymethisError(
                f"Dates rest on genetic distances, and the contigs of {self._reader.path} are too short to guess those "
                "from. Give a genetic map or a uniform rate; or use `run`, which needs neither."
            )
        low, high = length_prior(genome.morgans, len(spans))
        total = middle((low, high))
        lengths = total * nominal_lengths(spans) / nominal_lengths(spans).sum()
        scaled = [own * length / max(own[1:].sum(), 1e-9) for own, length in zip(steps, lengths, strict=True)]
        return np.concatenate(scaled), (low / total, high / total)

    def counts(self, found: Inspection) -> AlleleCounts:
        """The counts of the people whom the first look kept, each in the form that it says."""
        if self._fault is not None:
            raise self._fault
        reader, options, kept, first = self._reader, self._options, self._chromosomes(), len(self._source_of)
        sites, edges = (
            _Sites.join([own for own, _ in kept.values()]),
            np.cumsum([0, *(len(cm) for _, cm in kept.values())]),
        )
        (distances, factors), self._done = self._distances(kept), {}
        chromosomes = {name: range(*edges[number : number + 2]) for number, name in enumerate(kept)}
        names, seen = tuple(reader.people["name"][first:]), found.observations.of_people(slice(first, None))
        counts, are_genotypes = (
            found.observations.counts(sites.copies, sites.reads if sites.reads.size else None),
            seen.kinds != READS,
        )
        if options.field == "AD" and are_genotypes.any():
            raise PymethisError(
                f"{reader.path} has no reads of both alleles (AD) for {list_some(compress(names, are_genotypes))}. "
                "Leave `field` out, so that their genotypes are used, or `exclude` them."
            )
        if options.ploidy is None:
            ploidies = np.where(seen.autozygosity > WHOLE, 1, seen.ploidies)
            paths = {
                sample: np.concatenate(
                    [found.in_runs(first + sample, name, own.positions) for name, (own, _) in kept.items()]
                )
                for sample in np.flatnonzero(ploidies == 2).tolist()
                if first + sample in found.runs
            }
        else:
            ploidies, files = _given_ploidies(options.ploidy, names, seen.ploidies * (seen.kinds == CALLS), reader.path)
            paths = {
                names.index(name): read_ploidy_path(own, chromosomes, sites.positions) for name, own in files.items()
            }
            found = found.with_ploidies(ploidies)
        panels, prior = (
            self._panels(counts, found),
            FrequencyPrior.learn(found.panels, usable_divergences(found.divergences)),
        )
        loose = AlleleCounts(
            reader.path.name,
            found.sources,
            names,
            chromosomes,
            sites.positions,
            distances,
            panels,
            np.stack(list(counts[:, :, first:]), axis=2),
            ploidies,
            np.full((1, 2), _LOWEST_ERROR if options.error is None else float(options.error)),
            are_genotypes,
            options.exact_panels,
            prior.divergences,
            paths,
            Losses.joined([found.losses, self._losses]),
            source_drift=reader.source_drift,
            admixed=found.admixed,
            inspection=found,
            posteriors=prior.posteriors(panels),
            guesses_errors=options.error is None,
            guesses_ploidies=options.ploidy is None and not are_genotypes.all(),
            length_factors=factors,
        )
        is_unlinked = np.concatenate([self._is_unlinked[name] for name in kept])
        everyone = loose if is_unlinked.all() else replace(loose.of_sites(np.flatnonzero(is_unlinked)), denser=loose)
        is_dated = found.is_used.to_numpy()[first:]
        return everyone if is_dated.all() else replace(everyone.of_samples(np.flatnonzero(is_dated)), everyone=everyone)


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


def _given_ploidies(
    given: int | PathLike, names: Sequence[str], called: NDArray[np.int64], path: Path
) -> tuple[NDArray[np.int64], dict[str, Path]]:
    """Each sample's ploidy, and the files of inbred ones. `called` is the number of alleles in their calls."""
    listed, files = (
        (dict.fromkeys(names, given), {})
        if isinstance(given, int)
        else read_samples(require_file(given, "sample file"))
    )
    if unknown := [name for name in names if name not in listed]:
        raise PymethisError(f"{given} does not give the ploidy of {list_some(unknown)}. Add them.")
    ploidies = np.array([listed[name] for name in names])
    if (called > np.maximum(ploidies, 2)).any():
        raise PymethisError(f"{path} has genotypes with more alleles than the ploidy given. Leave `ploidy` out.")
    return ploidies, {name: file for name, file in files.items() if name in names}
