"""Reads a file of phased genotypes into `Haplotypes`, or says why it cannot be painted by copying."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some
from pymethis.evidence.genotypes.genome import MAP_REACH, OFF_THE_MAP
from pymethis.evidence.genotypes.reading import GenotypeReader
from pymethis.evidence.genotypes.sites import judge_biallelic
from pymethis.io.chromosomes import SEX_LINKED, X
from pymethis.io.formats.calls import MISSING, NOT_DIPLOID, UNPHASED, Block, Calls
from pymethis.painting.haplotypes import Haplotypes, Spool, Stretch, meeting_midway, pack
from pymethis.progress import count_slowly
from pymethis.streams import generator

MOST_PAINTED = 20_000  # people, with the panels
WINDOW_CM = 0.1
# The copying model starts afresh in each stretch, so a stretch must be far longer than a copied piece.
_STRETCH_SITES, _STRETCH_CM, _MOST_STRETCH_SITES = 8192, 5, 1 << 17
_RAREST = 0.002  # rarer alleles are most of a sequenced genome's sites, and say little
_CALLS_TO_TALLY = 1 << 18  # in a block
_MOST_UNPHASED = 0.2  # of a person's heterozygous sites
_FEWEST_HETEROZYGOUS = 0.2  # of those expected, in someone with two copies of a chromosome
_ENOUGH_TO_JUDGE = 1000
_FEWEST_IN_PANEL = 3


class NotPhased(PymethisError):
    """The genotypes cannot be painted by copying, mostly for want of phase. The message says why."""


def read_haplotypes(reader: GenotypeReader) -> Haplotypes:
    """Read the biallelic sites that are on the reader's map. Raises `NotPhased` as soon as that is plain."""
    if not reader.genome.is_mapped:
        raise PymethisError("Painting needs genetic distances. Give a genetic map, or a uniform rate such as 1e-8.")
    if not reader.file.can_hold_phase:
        raise NotPhased(f"The format of {reader.path.name} holds no phase.")
    if min(reader.sizes[:-1]) < _FEWEST_IN_PANEL:
        raise NotPhased(f"A panel in {reader.path.name} has under {_FEWEST_IN_PANEL} people, too few to copy from.")
    return reader.karyotype.read_through(lambda: _Scan(reader).haplotypes(), reader.path)


class _Scan:
    """One pass over a file. The tallies are by person, on the autosomes and then on the sex chromosome."""

    def __init__(self, reader: GenotypeReader) -> None:
        self._reader, self._losses, self._random = reader, reader.losses.copy(), generator(reader.seed, "alleles")
        self._groups = list(starmap(slice, pairwise(np.cumsum([0, *reader.sizes]))))
        self._phased, self._unphased, self._expected = np.zeros((3, 2, len(reader.people)))
        self._last_positions: dict[str, int] = {}
        self._spool, self._windows, self._used = Spool(), list[pd.DataFrame](), 0

    def haplotypes(self) -> Haplotypes:
        reader, waiting, chromosome = self._reader, list[Stretch](), ""
        for name, piece in self._pieces():
            if waiting and (name != chromosome or _is_long_enough(waiting)):
                self._store(chromosome, waiting)
                waiting = []
            chromosome = name
            waiting.append(piece)
        if waiting:
            self._store(chromosome, waiting)
        if self._losses.counts["site", OFF_THE_MAP] > 20 * sum(own["sites"].sum() for own in self._windows):
            raise PymethisError(f"The sites of {reader.path} are not on the map. Check its chromosomes and its build.")
        if not self._windows:
            raise PymethisError(f"{reader.path} has no usable site with two alleles. Check the file.")
        if reader.genome.map:
            reader.genome.map.require_names_for(self._last_positions, reader.path)
        self._require_phase()
        if not self._used:
            raise PymethisError(f"No site of {reader.path} varies and is called in every panel. Check the file.")
        people, system = reader.people.drop(columns="column"), reader.karyotype.sex_system
        has_few = self._phased[1] + self._unphased[1] < _FEWEST_HETEROZYGOUS * self._expected[1]
        people["single"] = people.pop("male") ^ (system == "ZW") if "male" in people else has_few
        if (is_wrong := people["single"] & ~has_few & (self._expected[1] > _ENOUGH_TO_JUDGE / 10)).any():
            raise PymethisError(
                f"In {reader.path}, {list_some(people['name'][is_wrong])} should have one {system[0]} chromosome, but "
                "are heterozygous on it. Check `sexes` (1 is male and 2 female) and `sex_system`, or leave `sexes` out."
            )
        windows = meeting_midway(pd.concat(self._windows, ignore_index=True))
        return Haplotypes(reader.path.name, reader.groups, people, windows, self._spool, system, self._losses)

    def _pieces(self) -> Iterator[tuple[str, Stretch]]:
        """Yield the usable sites, in pieces that are each on one chromosome."""
        reader, advance = self._reader, count_slowly(f"Reading {self._reader.path.name}", "sites")
        for block in reader.file.phased_blocks(reader.people["column"].tolist()):
            edges = np.flatnonzero(np.diff(pd.factorize(block.sites["chromosome"])[0], prepend=-1, append=-1))
            for start, end in pairwise(edges):
                name = block.sites["chromosome"].iloc[start]
                sites, calls = self._usable(name, Block(block.sites[start:end], block.calls[:, start:end]))
                if len(sites):
                    self._require_order(name, sites["position"].to_numpy())
                    yield name, self._packed(sites, calls, is_sex_linked=reader.karyotype.role(name) == SEX_LINKED)
            if self._unphased[0].sum() > max(self._phased[0].sum(), _ENOUGH_TO_JUDGE):
                self._require_phase()
            advance(len(block.sites))

    def _usable(self, name: str, block: Block) -> tuple[pd.DataFrame, Calls]:
        (sites, calls, *_), karyotype, genome = block, self._reader.karyotype, self._reader.genome
        verdicts, positions = judge_biallelic(sites, karyotype), sites["position"].to_numpy()
        if genome.map is None:
            places = genome.centimorgans(name, positions)
        elif karyotype.role(name) == SEX_LINKED:  # the map may have another name for it
            places = genome.map.in_engine_names(karyotype).centimorgans(X, positions, reach=MAP_REACH)
        else:
            places = genome.map.centimorgans(name, positions, reach=MAP_REACH)
        verdicts.blame(np.isnan(places), OFF_THE_MAP)
        if calls.max() > 1:
            verdicts.blame(calls.max(axis=(0, 2)) > 1, "a genotype has an allele that the site does not list")
        for reason, is_dropped in verdicts.dropped.items():
            self._losses.add_sites(sites[is_dropped], reason)
        sites = sites[["position", "name", "alleles"]].assign(cM=places)
        return (sites[verdicts.is_usable], calls[:, verdicts.is_usable]) if verdicts.dropped else (sites, calls)

    def _require_order(self, name: str, positions: NDArray[np.int64]) -> None:
        is_back = name in self._last_positions and name != next(reversed(self._last_positions))
        falls = np.diff(positions, prepend=self._last_positions.get(name, 0)) < 0
        if is_back or falls.any():
            raise PymethisError(
                f"{self._reader.path} is out of order at {name}:{positions[falls.argmax()]}. Sort it with "
                "`bcftools sort`."
            )
        self._last_positions[name] = positions[-1]

    def _packed(self, sites: pd.DataFrame, calls: Calls, *, is_sex_linked: bool) -> Stretch:
        is_used, has_codes = np.ones(len(sites), bool), calls.min() < 0
        if has_codes and is_sex_linked:  # one copy is written as 1, or as 1/.
            calls = np.array(
                [np.where(np.isin(own, (NOT_DIPLOID, MISSING)), other, own) for own, other in (calls, calls[::-1])]
            )
        elif has_codes:
            calls[0][calls[1] == NOT_DIPLOID] = MISSING
        self._tally(calls[:, :: 1 + calls[0].size // _CALLS_TO_TALLY], int(is_sex_linked))
        alleles, is_missing = calls > 0, calls < 0 if has_codes else np.zeros(calls.shape, bool)
        for number, group in enumerate(self._groups if has_codes else ()):
            own, lacks = alleles[:, :, group], is_missing[:, :, group]
            called = 2 * own.shape[2] - np.count_nonzero(lacks, axis=(0, 2))
            frequencies, cells = np.count_nonzero(own, axis=(0, 2)) / called.clip(1), np.nonzero(lacks)
            own[cells] = self._random.random(len(cells[1])) < frequencies[cells[1]]
            is_used &= (called >= own.shape[2]) | (number == len(self._groups) - 1)
        bits, haplotypes = pack(alleles), 2 * calls.shape[2]
        carriers = np.bitwise_count(bits).sum(axis=(0, 2), dtype=np.int64)
        is_used &= np.minimum(carriers, haplotypes - carriers) >= max(2, _RAREST * haplotypes)
        return Stretch(sites.assign(is_used=is_used), bits, pack(is_missing) if has_codes else np.zeros_like(bits))

    def _tally(self, calls: Calls, compartment: int) -> None:
        is_unphased, is_called = calls[1] == UNPHASED, np.minimum(*calls) >= 0
        self._phased[compartment] += np.count_nonzero(is_called & (calls[0] != calls[1]), axis=0)
        self._unphased[compartment] += np.count_nonzero(is_unphased, axis=0)
        for group in self._groups:
            copies = (calls[:, :, group] > 0).sum(axis=(0, 2)) + is_unphased[:, group].sum(axis=1)
            frequencies = copies / (2 * (is_called | is_unphased)[:, group].sum(axis=1)).clip(1)
            self._expected[compartment, group] += (2 * frequencies * (1 - frequencies)) @ is_called[:, group]

    def _require_phase(self) -> None:
        reader = self._reader
        compartment = int(all(reader.karyotype.role(name) == SEX_LINKED for name in self._last_positions))
        phased, unphased = self._phased[compartment], self._unphased[compartment]
        is_unphased = unphased > _MOST_UNPHASED * np.maximum(phased + unphased, self._expected[compartment])
        if is_unphased.mean() > 0.5:
            raise NotPhased(f"The genotypes of {reader.path.name} are not phased.")
        if is_unphased.any():
            names = list_some(reader.people["name"][is_unphased])
            raise NotPhased(f"The genotypes of {names} are not phased; phase them, or `exclude` them.")
        # A panel of inbred lines can be copied from, if its calls are written as diploid.
        is_unfit = phased <= self._expected[compartment] * _FEWEST_HETEROZYGOUS / 10
        for panel in self._groups[:-1]:
            is_unfit[panel] &= (self._expected[compartment, panel] == 0).mean() > 0.5
        if is_unfit.any() and not compartment:
            names = list_some(reader.people["name"][is_unfit])
            raise NotPhased(f"The genotypes of {names} are not diploid, or have next to no heterozygous sites.")

    def _store(self, chromosome: str, pieces: list[Stretch]) -> None:
        frames, *bits = zip(*pieces, strict=True)
        sites = pd.concat(frames, ignore_index=True)
        places, positions = sites["cM"].to_numpy(), sites["position"].to_numpy()
        is_first = np.diff(places // WINDOW_CM, prepend=-np.inf) > 0
        firsts = np.flatnonzero(is_first)
        counts = np.diff(firsts, append=len(sites))
        windows = {"stretch": len(self._spool), "chromosome": chromosome, "sites": counts}
        windows["is_sex_linked"] = self._reader.karyotype.role(chromosome) == SEX_LINKED
        windows |= {"cM": np.add.reduceat(places, firsts) / counts, "first": positions[firsts]}
        windows |= {"start": positions[firsts] - 1, "end": positions[firsts + counts - 1]}
        windows |= {"start_cm": places[firsts], "end_cm": places[firsts + counts - 1]}
        self._windows.append(pd.DataFrame(windows))
        self._used += sites["is_used"].sum()
        sites["window"] = is_first.cumsum() - 1
        self._spool.append(Stretch(sites, *(np.concatenate(parts, axis=1) for parts in bits)))


def _is_long_enough(pieces: list[Stretch]) -> bool:
    sites, span = (
        sum(len(piece.sites) for piece in pieces),
        pieces[-1].sites["cM"].iloc[-1] - pieces[0].sites["cM"].iloc[0],
    )
    return sites >= _MOST_STRETCH_SITES or (sites >= _STRETCH_SITES and span >= _STRETCH_CM)
