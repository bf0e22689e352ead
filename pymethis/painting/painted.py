"""The result of painting: each haplotype's ancestry along the chromosomes, as tracts, posteriors and shares."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some, suggest
from pymethis.evidence.inspection.inspection import Inspection
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import ancestry_columns
from pymethis.evidence.tracts.caller_errors import CallerErrors
from pymethis.evidence.tracts.tract_data import Phase, TractData, TractDesign
from pymethis.evidence.tracts.tract_reading import usual_resolution
from pymethis.io.chromosomes import SexSystem, X, autosome_key
from pymethis.painting.ancestry_chain import ChainModel, as_probabilities, clamped
from pymethis.painting.haplotypes import Haplotypes, slices_of
from pymethis.painting.mosaics import MeasuredErrors
from pymethis.painting.window_calls import ABSENT, Calls, Runs, as_tracts, runs_of, swapped
from pymethis.plots.karyogram import karyogram

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POOR = 0.15  # of ancestry miscalled
_MOST_PAINTED, _PIXELS = 100, 1500
_LEAST_OWN = 0.9  # of a reference person's genome


@dataclass(frozen=True, eq=False)
class CopyingFit:
    """What painting by copying fitted and measured.

    Attributes:
        haplotypes: The data.
        model: The parameters of the chain of ancestries.
        rates: For each source, how often the copied haplotype changes, per Morgan.
        panel_shares: The ancestry of the panels' people, each painted without their own haplotypes.
        measured: The errors on mosaics of those people.
    """

    haplotypes: Haplotypes
    model: ChainModel
    rates: Values
    panel_shares: pd.DataFrame
    measured: MeasuredErrors


@dataclass(frozen=True, eq=False, repr=False)
class Painting:
    """The ancestry along each admixed person's two haplotypes, from `paint`.

    Attributes:
        file: The name of the genotype file.
        sources: The sources' names.
        admixed: The admixed population's name.
        names: Its people's names.
        windows: The pieces of chromosome within which ancestry is constant, with the limits `start`, `end`, `start_cm`
            and `end_cm` on their `chromosome`.
        calls: (windows, 2, people) numbers of sources, in the phase of the file; -1 for an absent second X or Z.
        deficits: The (windows, sources, 2, people) posteriors, as bytes. `posteriors` gives them as probabilities.
        is_swapped: (windows, people): where the two haplotypes change places once switch errors are repaired.
        shares: (2, people, sources) expected ancestry on the autosomes and on the sex chromosome; NaN if there is none.
        sharpness: The power of the posterior odds that calibrates them.
        fit: What the copying model fitted; None for unphased data.
        why_unphased: For those, the reason.
        losses: The people and sites that were dropped, and why.
        inspection: For unphased data, the first look.
    """

    file: str
    sources: tuple[str, ...]
    admixed: str
    names: tuple[str, ...]
    windows: pd.DataFrame
    calls: Calls
    deficits: NDArray[np.uint8]
    is_swapped: NDArray[np.bool_]
    shares: Values
    sharpness: float = 1
    fit: CopyingFit | None = None
    why_unphased: str = ""
    losses: Losses = field(default_factory=Losses)
    inspection: Inspection | None = None

    @cached_property
    def chromosomes(self) -> dict[str, slice]:
        """Each chromosome's rows in `windows`."""
        return slices_of(self.windows["chromosome"])

    @cached_property
    def repaired_calls(self) -> Calls:
        """`calls` with the switch errors that they show undone."""
        return swapped(self.calls, self.is_swapped)

    @property
    def phase(self) -> Phase:
        """How far a haplotype of the tracts can be taken as one parent's: a "chromosome", or "none"."""
        return "chromosome" if self.fit and not self.fit.measured.has_switch_errors else "none"

    @property
    def errors(self) -> CallerErrors | None:
        """How the tracts err, as measured on mosaics; None for unphased data."""
        if self.fit is None:
            return None
        measured = self.fit.measured
        return measured.errors.model_copy(update={"switches": round(measured.switches, 5) * (self.phase != "none")})

    @cached_property
    def _runs(self) -> Runs:
        return runs_of(self.repaired_calls, self.chromosomes.values())

    def tracts(self) -> pd.DataFrame:
        """A row for each tract of each haplotype, with switch errors repaired.

        The columns are `chromosome`, `start`, `end`, `sample`, `haplotype` (0 or 1), `ancestry`, `start_cm` and
        `end_cm`, and `sex` if there is a sex chromosome. As in BED, `start` counts from 0 and `end` is not included.
        """
        runs, windows = self._runs, self.windows
        people, sides = np.divmod(runs.haplotypes, 2)
        columns = {
            "chromosome": pd.Index(list(self.chromosomes)).take(runs.chromosomes),
            "start": windows["start"].to_numpy()[runs.firsts],
            "end": windows["end"].to_numpy()[runs.lasts],
            "sample": pd.Index(self.names).take(people),
            "haplotype": sides,
            "ancestry": pd.Index(self.sources).take(runs.sources),
            "start_cm": windows["start_cm"].to_numpy()[runs.firsts],
            "end_cm": windows["end_cm"].to_numpy()[runs.lasts],
        }
        return pd.DataFrame(columns | ({"sex": pd.Index(self._sexes).take(people)} if self._has_x else {}))

    def proportions(self) -> pd.DataFrame:
        """Each person's expected ancestry on the autosomes; and in columns such as `X.Afr`, on any sex chromosome."""
        prefixes = ("", f"{self._sex_system[0]}.")
        frames = [
            pd.DataFrame(own, self.names, self.sources).add_prefix(prefix)
            for own, prefix in zip(self.shares, prefixes, strict=True)
        ]
        return pd.concat(frames, axis=1).dropna(axis=1, how="all").rename_axis("sample")

    def posteriors(self, sample: str) -> pd.DataFrame:
        """The named `sample`'s rows of posteriors.arrow: each source's probability along each of their haplotypes."""
        person = self._number(sample)
        batches = [self.posterior_rows(name, slice(person, person + 1)) for name in self.chromosomes]
        return pa.Table.from_batches(batches).to_pandas()

    def posterior_rows(self, chromosome: str, people: slice) -> pa.RecordBatch:
        """A row for each run of windows in which a haplotype's probabilities stay the same."""
        own, names = self.chromosomes[chromosome], list(self.chromosomes)
        deficits = clamped(self.deficits[own, ..., people], self.sharpness)
        deficits = np.where(self.is_swapped[own, None, None, people], deficits[:, :, ::-1], deficits)
        is_first = np.ones(deficits[:, 0].shape, bool)
        is_first[1:] = (deficits[1:] != deficits[:-1]).any(axis=1)
        persons, sides, firsts = np.nonzero((is_first & (self.calls[own, :, people] != ABSENT)).T)
        lasts = np.append(firsts[1:] - 1, -1) % len(deficits)
        probabilities = as_probabilities(deficits[firsts, :, sides, persons], self.sharpness)
        columns = {
            "sample": pa.DictionaryArray.from_arrays((persons + people.start).astype(np.int32), list(self.names)),
            "haplotype": sides.astype(np.int8),
            "chromosome": pa.DictionaryArray.from_arrays(np.full(len(sides), names.index(chromosome), np.int32), names),
            "start": self.windows["start"].to_numpy()[own][firsts],
            "end": self.windows["end"].to_numpy()[own][lasts],
        }
        return pa.record_batch(
            columns | {f"p.{name}": own for name, own in zip(self.sources, probabilities.T, strict=True)}
        )

    def tract_data(self) -> TractData:
        """The tracts as data to simulate like, with this painting's errors."""
        is_x, lengths = self.windows["is_sex_linked"], self.windows["end_cm"] - self.windows["start_cm"]
        kept = {
            X if is_x[own.start] else autosome_key(name): own
            for name, own in self.chromosomes.items()
            if lengths[own].any()
        }
        kept = dict(sorted(kept.items(), key=lambda item: (item[0] == X, len(item[0]), item[0])))
        males, system = self._is_single & (X in kept), self._sex_system if X in kept else "XY"
        tracts = as_tracts(self.repaired_calls, self.windows, kept, self.sources, males, system)
        resolution = usual_resolution(tracts)
        design = TractDesign(self.sources, tracts.lengths, males, resolution, self.phase, None, system, self.errors)
        return TractData(tracts, design, self.names, self.admixed, self.file, checks=design.checks())

    def plot(self, samples: Sequence[str] | None = None) -> Figure:
        """The whole genome as one bar for each of the named `samples`, or else of the first 100."""
        names = list(self.names[:_MOST_PAINTED] if samples is None else samples)
        people, painted = list(map(self._number, names)), {}
        starts, ends = self.windows["start_cm"].to_numpy(), self.windows["end_cm"].to_numpy()
        total = max((ends - starts).sum(), 1e-9)
        for name, own in self.chromosomes.items():
            low, high = starts[own.start], ends[own.stop - 1]
            rows = own.start + ends[own].searchsorted(np.linspace(low, high, 1 + round(_PIXELS * (high - low) / total)))
            counts = (self.calls[rows][:, :, people, None] == np.arange(len(self.sources))).sum(axis=1)
            painted[name] = (counts / counts.sum(axis=2, keepdims=True)).swapaxes(0, 1)
        return plots.ancestry.painted(painted, names, self.sources, total)

    def karyogram(self, sample: str) -> str:
        """An SVG figure of the named `sample`'s chromosomes, with both haplotypes of each coloured by ancestry."""
        is_own = self._runs.haplotypes // 2 == self._number(sample)
        own = Runs(*(column[is_own] for column in self._runs))
        limits = self.windows["start"].to_numpy()[own.firsts], self.windows["end"].to_numpy()[own.lasts]
        rows = 2 * own.chromosomes + own.haplotypes % 2
        return karyogram(rows, np.column_stack(limits) / 1e6, own.sources, list(self.chromosomes), self.sources, sample)

    def mean_ancestry(self) -> Values:
        return self.shares[int(np.isnan(self.shares[0]).all())].mean(axis=0)

    def person_table(self) -> pd.DataFrame:
        table = ancestry_columns(self.shares[int(np.isnan(self.shares[0]).all())], self.names, self.sources)
        table = table.assign(population=self.admixed, **{"sex": self._sexes} if self._has_x else {})
        if self.fit is None:
            return table.combine_first(self.inspection.person_table()) if self.inspection else table
        shares, people = self.fit.panel_shares, self.fit.haplotypes.people.set_index("name")
        table = pd.concat([table, ancestry_columns(shares.to_numpy(), shares.index, self.sources)])
        return table.reindex(table.index.union(people.index, False)).assign(population=people["population"])

    def cautions(self) -> list[str]:
        if self.fit is None:
            return [
                f"{self.why_unphased} So painting used allele frequencies, which errs more than copying from "
                "phased haplotypes. Only each place's pair of ancestries has meaning, and not its order."
            ]
        shares, groups = self.fit.panel_shares, self.fit.haplotypes.people.set_index("name")["group"]
        foreign = [
            f"{name} ({own:.0%} {groups[name]})"
            for name in shares.index
            if (own := shares.loc[name, groups[name]]) < _LEAST_OWN
        ]
        found = [
            f"Some of the panels' people have other ancestry: {list_some(foreign)}. Their foreign tracts were counted "
            "for the source that they resemble. If they are mislabelled, mend the populations file."
        ] * bool(foreign)
        if (miscalled := self.fit.measured.miscalled) > POOR:
            found.append(
                f"About {miscalled:.0%} of the ancestry is miscalled, so single tracts cannot be relied on. The "
                "sources are too alike, or the sites too few, for tracts this short. Pool sources, or add sites."
            )
        return found

    @property
    def checks(self) -> tuple[str, ...]:
        return self.inspection.checks if self.inspection else ()

    @property
    def outline(self) -> str:
        return f"{len(self.names):,} genomes at {self.windows['sites'].sum():,} sites"

    def record(self) -> dict[str, Any]:
        """Its entries under `data` in results.json, if the study simulates nothing."""
        return self.fit.haplotypes.record() if self.fit else self.inspection.record() if self.inspection else {}

    def fingerprint(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.calls).data).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """Its entry `painting` in results.json."""
        found: dict[str, Any] = {"model": "copying" if self.fit else "frequencies", "phase": self.phase}
        found |= {"proportions": dict(zip(self.sources, self.mean_ancestry().tolist(), strict=True))}
        if (fit := self.fit) is None or self.errors is None:
            return found
        return found | {
            "miscalled": fit.measured.miscalled,
            "switch_rate": fit.model.switch_rate,
            "repaired_switches": self.repaired_switches,
            "redraws": fit.model.generations,
            "copying_rates": fit.rates.tolist(),
            "confusion": fit.model.confusion.tolist(),
            "errors": self.errors.model_dump(),
        }

    @property
    def repaired_switches(self) -> int:
        return sum(int(np.count_nonzero(np.diff(self.is_swapped[own], axis=0))) for own in self.chromosomes.values())

    @property
    def _has_x(self) -> bool:
        return bool(self.windows["is_sex_linked"].any())

    @property
    def _sex_system(self) -> SexSystem:
        return self.fit.haplotypes.sex_system if self.fit else "XY"

    @property
    def _is_single(self) -> NDArray[np.bool_]:
        return (self.calls[self.windows["is_sex_linked"].argmax(), 1] == ABSENT) & self._has_x

    @property
    def _sexes(self) -> list[str]:
        return np.where(self._is_single ^ (self._sex_system == "ZW"), "male", "female").tolist()

    def _number(self, sample: str) -> int:
        if sample not in self.names:
            raise PymethisError(f"There is no sample {sample!r}. {suggest(str(sample), self.names)}")
        return self.names.index(sample)

    def __repr__(self) -> str:
        shares = ", ".join(
            f"{share:.1%} {name}" for name, share in zip(self.sources, self.mean_ancestry(), strict=True)
        )
        miscalled = f"; about {self.fit.measured.miscalled:.1%} miscalled" if self.fit else ""
        return "\n".join([f"{self.file}: painted {self.outline}; {shares}{miscalled}", *self.losses.lines()])
