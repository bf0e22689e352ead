"""Local ancestry under a fitted model: posteriors, dosages and tracts, by source."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pymethis import plots
from pymethis.arrays import Singles
from pymethis.errors import PymethisError, suggest
from pymethis.hmm.chain import Chain, path_tracts
from pymethis.hmm.pulse_model import PulseModel, source_states, states
from pymethis.io.callers.segments import as_bed
from pymethis.io.files import PathLike, replacing, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_NAMED_COPIES = 4
_MOST_PAINTED, _PIXELS = 100, 1500


class LocalAncestry:
    """The ancestry along each sample's chromosomes, from `Dating.local_ancestry`.

    In an inbred segment, a sample's one chromosome counts twice in the dosages and posteriors.

    Attributes:
        dosages: The expected number of chromosomes from each source, (samples, sites, sources).
    """

    def __init__(self, chain: Chain, model: PulseModel) -> None:
        self._chain, self._model, self._data = chain, model, chain.data

    @cached_property
    def dosages(self) -> Singles:
        """(samples, sites, sources): the expected number of chromosomes from each source."""
        data = self._data
        out = np.empty((len(data.samples), len(data.positions), len(data.sources)), np.float32)
        for sample, _, sites, found in self.by_source():
            out[sample, sites] = (self.states(sample).T.astype(np.float32) @ found).T
        return out

    def posteriors(self, sample: str) -> pd.DataFrame:
        """For the named `sample`, each site's `chromosome`, `position` and probability of each state, as "Afr/Eur"."""
        data = self._data
        if sample not in data.samples:
            raise PymethisError(f"There is no sample {sample!r}. {suggest(str(sample), data.samples)}")
        number, parts = data.samples.index(sample), []
        for owner, chromosome, sites, found in self.by_source():
            if owner == number:
                places = {"chromosome": chromosome, "position": data.positions[sites]}
                parts.append(pd.DataFrame(places | dict(zip(self._labels(number), found, strict=True))))
            if len(parts) == len(data.chromosomes):
                break
        return pd.concat(parts, ignore_index=True)

    def tracts(self) -> pd.DataFrame:
        """The tracts of each sample's likeliest (Viterbi) path.

        The columns are `chromosome`, `start`, `end`, `sample`, `ancestry`, `start_cm` and `end_cm`. As in BED, `start`
        counts from 0 and `end` is not included. Tracts meet midway between two sites.
        """
        data, parts = self._data, {}
        for sample, path in self._chain.paths(self._model):
            by_source = source_states(int(data.ploidies[sample]), self._model.sources, len(data.sources))[path]
            tracts = path_tracts(data, sample, by_source, self.states(sample))
            parts[sample] = (np.full(len(tracts[0]), sample), *tracts)
        in_order = (parts[sample] for sample in range(len(parts)))
        samples, chromosomes, firsts, lasts, copies = map(np.concatenate, zip(*in_order, strict=True))
        lowest, highest = np.array([(sites.start, sites[-1]) for sites in data.chromosomes.values()])[chromosomes].T
        before, after = np.maximum(firsts - 1, lowest), np.minimum(lasts + 1, highest)
        kinds, which = np.unique(copies, axis=0, return_inverse=True)
        return pd.DataFrame(
            {
                "chromosome": pd.Index(list(data.chromosomes)).take(chromosomes),
                "start": ((data.positions[before] + data.positions[firsts]) // 2 - (firsts == lowest)).clip(0),
                "end": (data.positions[lasts] + data.positions[after]) // 2,
                "sample": pd.Index(data.samples).take(samples),
                "ancestry": pd.Index(list(map(self._label, kinds.tolist()))).take(which),
                "start_cm": 50 * (data.morgans[before] + data.morgans[firsts]),
                "end_cm": 50 * (data.morgans[lasts] + data.morgans[after]),
            }
        )

    def proportions(self) -> pd.DataFrame:
        """Each sample's ancestry proportions: its dosages averaged along the genetic map, and scaled to sum to 1."""
        data = self._data
        spacing = np.where(np.isfinite(data.distances), data.distances, 0)
        weights = (spacing + np.roll(spacing, -1) + 1e-12).astype(np.float32)
        totals = weights @ self.dosages
        return pd.DataFrame(totals / totals.sum(axis=1, keepdims=True), data.samples, data.sources, float)

    def write_tracts(self, path: PathLike) -> None:
        """Write `tracts()` to `path` as a BED file, with the sample in the name column and a header line after #."""
        write_text(path, as_bed(self.tracts()))

    def write_posteriors(self, path: PathLike) -> None:
        """Write an Arrow file at `path`, with the dosages and the states' probabilities of each sample and site."""
        data = self._data
        labels = dict.fromkeys(
            label for sample in np.unique(data.ploidies, return_index=True)[1] for label in self._labels(sample)
        )
        names = [*(f"dosage.{source}" for source in data.sources), *(f"p.{label}" for label in labels)]
        text, samples = pa.dictionary(pa.int32(), pa.string()), pa.array(data.samples)
        chromosomes, numbers = pa.array(list(data.chromosomes)), {name: n for n, name in enumerate(data.chromosomes)}
        own_labels = [self._labels(sample) for sample in range(len(data.samples))]
        dosages = np.empty((len(data.samples), len(data.positions), len(data.sources)), np.float32)
        schema = pa.schema(
            [("sample", text), ("chromosome", text), ("position", pa.int64()), *((n, pa.float32()) for n in names)]
        )
        with replacing(path) as scratch, pa.ipc.new_file(str(scratch), schema) as writer:
            for sample, chromosome, sites, found in self.by_source():
                rows, own = found.shape[1], dict(zip(own_labels[sample], found, strict=True))
                dosages[sample, sites] = (by_source := self.states(sample).T.astype(np.float32) @ found).T
                columns = [
                    pa.DictionaryArray.from_arrays(np.full(rows, sample, np.int32), samples, safe=False),
                    pa.DictionaryArray.from_arrays(
                        np.full(rows, numbers[chromosome], np.int32), chromosomes, safe=False
                    ),
                    data.positions[sites],
                    *by_source,
                    *(own[label] if label in own else pa.nulls(rows, pa.float32()) for label in labels),
                ]
                writer.write_batch(pa.record_batch(columns, schema=schema))
        self.dosages = dosages  # which saves a second pass

    def plot(self, samples: list[str] | None = None) -> Figure:
        """Paint the chromosomes by ancestry along the genetic map, for the named `samples` or else the first 100."""
        data = self._data
        names = list(data.samples[:_MOST_PAINTED] if samples is None else samples)
        if unknown := [name for name in names if name not in data.samples]:
            raise PymethisError(f"There is no sample {unknown[0]!r}. {suggest(str(unknown[0]), data.samples)}")
        rows, painted = list(map(data.samples.index, names)), {}
        for chromosome, sites in data.chromosomes.items():
            places = data.morgans[sites.start : sites.stop]
            pixels = np.linspace(0, places[-1], 1 + round(_PIXELS * places[-1] / max(data.map_length, 1e-9)))
            nearest = sites.start + np.rint(np.interp(pixels, places, np.arange(len(places)))).astype(int)
            painted[chromosome] = self.dosages[np.ix_(rows, nearest)] / data.ploidies[rows, None, None]
        return plots.ancestry.painted(painted, names, data.sources, 100 * data.map_length)

    def by_source(self) -> Iterator[tuple[int, str, slice, Singles]]:
        """Yield a sample's index, a chromosome, its sites, and the posteriors as (source states, sites)."""
        data = self._data
        for samples, chromosome, found in self._chain.posteriors(self._model):
            classes = source_states(int(data.ploidies[samples[0]]), self._model.sources, len(data.sources))
            summed, sites = (
                np.zeros((len(samples), classes.max() + 1, len(found)), np.float32),
                data.chromosomes[chromosome],
            )
            for state, target in enumerate(classes):
                summed[:, target] += found[:, state].T
            for sample, own in zip(samples.tolist(), summed, strict=True):
                yield sample, chromosome, slice(sites.start, sites.stop), own

    def states(self, sample: int) -> NDArray[np.int64]:
        """For the sample with this index, the (source states, sources) numbers of chromosomes."""
        return states(int(self._data.ploidies[sample]), len(self._data.sources))

    def _labels(self, sample: int) -> list[str]:
        return [self._label(copies) for copies in self.states(sample).tolist()]

    def _label(self, copies: tuple[int, ...]) -> str:
        """Name a state by its sources, as "Afr/Eur", or as "Afr:7/Eur:3" for a large pool."""
        pairs = [(source, count) for source, count in zip(self._data.sources, copies, strict=True) if count]
        if sum(copies) > _MOST_NAMED_COPIES:
            return "/".join(f"{source}:{count}" for source, count in pairs)
        return "/".join(source for source, count in pairs for _ in range(count))

    def __repr__(self) -> str:
        return f"Mean ancestry\n{self.proportions().to_string(float_format='%.3f', max_rows=20)}"
