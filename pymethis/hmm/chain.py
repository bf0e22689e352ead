"""The hidden Markov model on given data: its likelihood, posteriors and Viterbi paths, and the tracts of a path.

Emissions are computed once, and transitions anew for each pulse model. A "pulse state" counts a sample's chromosomes
from each pulse, and a "source state" counts those from each source.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.errors import PymethisError
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm import passes
from pymethis.hmm.emissions import fill_emissions
from pymethis.hmm.pulse_model import PulseModel, find_states, source_states, state_count, states
from pymethis.kernels.simd import aligned_words
from pymethis.kernels.viterbi import viterbi
from pymethis.parallel import stop_if_cancelled

type Numbers = NDArray[np.int64]

MAX_STATES = 500
MAX_EMISSIONS = 4_000_000_000  # sites times samples times source states

_FEWEST_FOR_LANES = 4
_MOST_UNPADDED_STATES = 4
_MOST_UNROLLED_STATES = 10
_SHORTEST_DISTANCE = 1e-12  # so that no switch is impossible
# Each distinct distance gets its own transition table only within both of these limits; else distances are binned.
_MOST_EXACT_DISTANCES, _TABLE_ENTRIES = 4096, 1_000_000
_BINS, _FEWEST_BINS = 1024, 128
_STATE_BITS, _SCORE_UNIT = 10, 2.0**36


@dataclass(frozen=True, eq=False)
class _Group:
    """Samples of one ploidy, which use the same transition tables.

    An inbred sample is a group by itself. Its `changes` say which set of `inbred_transitions` applies at each site.
    """

    samples: Numbers
    ploidy: int
    emissions: passes.Emissions
    changes: passes.Index | None = None

    @property
    def lanes(self) -> passes.Lanes:
        return passes.WIDE[: self.emissions.shape[3]]


class Chain:
    """The hidden Markov model on `data`, ready to evaluate any `PulseModel`. It is safe to use from many threads."""

    def __init__(self, data: AlleleCounts) -> None:
        self.data, self._panels, self._constant = data, data.posterior_panels(), 0.0
        check_states(data, len(data.sources))
        if emission_count(data) > MAX_EMISSIONS:
            raise PymethisError(
                f"{len(data.positions):,} sites in {len(data.samples):,} samples would take over "
                f"{MAX_EMISSIONS * 4e-9:.0f} GB, the limit. Thin the sites, or take fewer samples at a time."
            )
        outbred = np.setdiff1d(np.arange(len(data.samples)), list(data.paths))
        self._groups = [self._inbred_group(sample, is_haploid) for sample, is_haploid in data.paths.items()]
        for ploidy in sorted(set(data.ploidies[outbred].tolist())):
            samples = outbred[data.ploidies[outbred] == ploidy]
            emissions, log_factors = self._emissions(samples, ploidy)
            self._groups.append(_Group(samples, ploidy, emissions))
            self._constant += log_factors.sum()
        self._grids: dict[int, tuple[Values, passes.Index]] = {}

    def log_likelihood(self, model: PulseModel) -> float:
        return float(self.by_block(model, np.array([len(self.data.positions)]))[0] + self._constant)

    def by_block(self, model: PulseModel, ends: Numbers) -> Values:
        """The log-likelihood of each block of sites given the earlier ones, up to constants. Blocks stop at `ends`."""
        stop_if_cancelled()
        totals = np.zeros(len(ends))
        for group, tables, index, classes in self._prepared(model):
            scratch = _reals(group.emissions.shape[1] + 1, tables.shape[2] + 1, len(group.lanes))
            totals += passes.forward(group.emissions, tables, index, classes, ends, scratch, group.lanes)
        return np.diff(totals, prepend=0)

    def posteriors(self, model: PulseModel) -> Iterator[tuple[Numbers, str, Values]]:
        """Yield a batch of sample indices, a chromosome, and their (sites, pulse states, samples) posteriors.

        The array is overwritten at the next step. All the chromosomes of one batch come before the next batch.
        """
        longest = max(map(len, self.data.chromosomes.values()))
        for group, tables, index, classes in self._prepared(model):
            reverse, width = _transposed(tables), len(group.lanes)
            scratch, out = _reals(2, tables.shape[2], width), _reals(longest, len(classes), width)
            for block in range(group.emissions.shape[1]):
                samples = group.samples[block * width : (block + 1) * width]
                for chromosome, sites in self.data.chromosomes.items():
                    part, found = slice(sites.start, sites.stop), out[: len(sites)]
                    passes.posteriors(
                        group.emissions[part], block, tables, reverse, index[part], classes, scratch, found, group.lanes
                    )
                    yield samples, chromosome, found[:, :, : len(samples)]

    def one_sided(self, model: PulseModel, values: Values, before: Numbers, after: Numbers) -> Singles:
        """The expected (rows, pulses) `values` of each sample's chromosomes, summed over the root of their number.

        Returns (2, rows, samples, places): given the sites up to each of `before`, and from each of `after` on.
        """
        out = np.empty((2, len(values), len(self.data.samples), len(before)), np.float32)
        for group, tables, index, classes in self._prepared(model):
            sums = values @ states(group.ploidy, len(model.sources)).T / np.sqrt(group.ploidy)
            weights, width = np.vstack([np.ones(len(classes)), sums]), len(group.lanes)
            stationary = tables[index[0], 0, : len(classes)]
            scratch, found = _reals(2, tables.shape[2], width), _reals(len(before), len(weights), width)
            forward = (tables, index, before, weights)
            backward = (
                _transposed(tables),
                np.roll(index[::-1], 1),
                len(index) - 1 - after[::-1],
                weights * stationary,
            )
            for side, turn, (steps, places, stops, rows) in ((0, 1, forward), (1, -1, backward)):
                for block in range(group.emissions.shape[1]):
                    samples = group.samples[block * width : (block + 1) * width]
                    emissions = group.emissions[:, block][::turn]
                    passes.one_sided(emissions, steps, places, classes, stops, rows, scratch, found, group.lanes)
                    means = found[::turn, 1:, : len(samples)] / found[::turn, :1, : len(samples)]
                    out[side][:, samples] = means.transpose(1, 2, 0)
        return out

    def paths(self, model: PulseModel) -> Iterator[tuple[int, NDArray[np.int16]]]:
        """Yield each sample's index and its Viterbi path, as the index of a pulse state at every site."""
        for group, tables, index, classes in self._prepared(model):
            count, width = len(classes), len(group.lanes)
            steps = np.ascontiguousarray(_as_scores(tables[:, :, :count].swapaxes(1, 2)) + np.arange(count))
            for block in range(group.emissions.shape[1]):
                path = np.empty((width, len(index)), np.int16)
                for sites in self.data.chromosomes.values():
                    part, scores = slice(sites.start, sites.stop), np.zeros((len(sites) + 1, count, width), np.int64)
                    _as_scores(group.emissions[part, block]).take(classes, axis=1, out=scores[1:], mode="clip")
                    viterbi(scores, steps, index[part], _STATE_BITS, path[:, part], group.lanes)
                yield from zip(group.samples[block * width : (block + 1) * width].tolist(), path, strict=False)

    def _emissions(self, samples: Numbers, ploidy: int) -> tuple[passes.Emissions, Values]:
        """The samples' emissions, laid out as `passes` needs them, and the log of the factor removed at each site."""
        data, width = self.data, len(passes.WIDE) if len(samples) >= _FEWEST_FOR_LANES else 1
        kinds = states(ploidy, len(data.sources))
        shape = (len(data.positions), -(-len(samples) // width), len(kinds), width)
        out = aligned_words(-(-int(np.prod(shape)) // 2)).view(np.float32)[: np.prod(shape)].reshape(shape)
        log_factors = fill_emissions(
            self._panels, data.counts, samples, data.errors, data.are_genotypes, data.exact_panels, kinds, out
        )
        out[:, -1, :, (len(samples) - 1) % width + 1 :] = 1  # lanes with no sample add nothing to the likelihood
        return out, log_factors

    def _inbred_group(self, sample: int, is_haploid: NDArray[np.bool_]) -> _Group:
        samples = np.array([sample])
        (emissions, log_factors), (single, single_factors) = (self._emissions(samples, ploidy) for ploidy in (2, 1))
        homozygous = find_states(2 * states(1, len(self.data.sources)), 2)
        emissions[np.ix_(is_haploid, [0], homozygous)] = single[is_haploid]
        self._constant += np.where(is_haploid, single_factors, log_factors).sum()
        return _Group(samples, 2, emissions, (2 * np.roll(is_haploid, 1) + is_haploid).astype(np.int32))

    def _prepared(self, model: PulseModel) -> Iterator[tuple[_Group, Values, passes.Index, passes.Classes]]:
        """Yield each group, its transition tables, each site's table index, and each pulse state's source state."""
        check_states(self.data, len(model.sources))
        inbred = None
        for group in self._groups:
            classes = source_states(group.ploidy, model.sources, len(self.data.sources))
            if len(classes) not in self._grids:
                self._grids[len(classes)] = _distance_grid(self.data, len(classes))
            distances, index = self._grids[len(classes)]
            if group.changes is None:
                tables = _by_distance(model.transitions(group.ploidy, distances), len(group.lanes))
            else:
                tables = inbred = _by_distance(model.inbred_transitions(distances), 1) if inbred is None else inbred
                index = index + len(distances) * group.changes
            is_small = len(classes) <= _MOST_UNROLLED_STATES and len(group.lanes) > 1
            yield group, tables, index, tuple(classes.tolist()) if is_small else classes


def emission_count(data: AlleleCounts) -> int:
    return len(data.positions) * sum(state_count(ploidy, len(data.sources)) for ploidy in data.ploidies.tolist())


def check_states(data: AlleleCounts, pulses: int) -> None:
    if (count := state_count(ploidy := int(data.ploidies.max()), pulses)) > MAX_STATES:
        raise PymethisError(
            f"A ploidy of {ploidy} with {pulses} pulses, the founder's included, has {count:,} states, and the "
            f"limit is {MAX_STATES}. Give pools a lower ploidy, or fit fewer pulses."
        )


def _as_scores(chances: NDArray[np.floating]) -> Numbers:
    """Convert probabilities to the integer log scores of `viterbi`. Zero gets a very low but finite score."""
    logs = np.log(np.maximum(chances, np.finfo(chances.dtype).tiny))
    logs *= _SCORE_UNIT
    scores = logs.astype(np.int64)
    scores <<= _STATE_BITS
    return scores


def _reals(*shape: int) -> Values:
    """A float64 array of zeros, aligned for vector instructions."""
    return aligned_words(*shape).view(np.float64)


def _by_distance(transitions: Values, width: int) -> Values:
    """Reorder transitions as (distances, from, to). With one lane and many states, pad the rows to whole vectors."""
    count, vector = len(transitions), len(passes.WIDE)
    columns = (count // vector + 1) * vector if width == 1 and count > _MOST_UNPADDED_STATES else count
    tables = _reals(transitions.shape[2], count, columns)
    tables[:, :, :count] = transitions.transpose(2, 0, 1)
    return tables


def _transposed(tables: Values) -> Values:
    reverse, count = _reals(*tables.shape), tables.shape[1]
    reverse[:, :, :count] = tables[:, :, :count].swapaxes(1, 2)
    return reverse


def _distance_grid(data: AlleleCounts, count: int) -> tuple[Values, passes.Index]:
    """The distances that get a transition table of `count` states, the last infinite, and each site's index in them.

    If there are too many distances, they are binned and each is replaced by its bin's mean. That moves a site far less
    than the error of a genetic map does. Inbred samples' tables cost most, and so they get the fewest.
    """
    distances, is_linked = data.distances * data.recombination, np.isfinite(data.distances)
    finite, affordable = np.maximum(distances[is_linked], _SHORTEST_DISTANCE), _TABLE_ENTRIES // count**2
    if data.inspection:  # only Ancestry_HMM's own files need its exact likelihood
        affordable = 0 if data.recombination < 1 else min(affordable, _BINS)
    affordable = max(affordable, _FEWEST_BINS)
    grid, places = np.unique(finite, return_inverse=True)
    if len(grid) > min(affordable, _MOST_EXACT_DISTANCES):
        logs = np.log(finite + np.median(finite) / 10 + finite.mean() / 100)
        bins = (logs - logs.min()) * (min(max(affordable // 2, _FEWEST_BINS), _BINS) / max(np.ptp(logs), 1e-9))
        places = np.unique(bins.astype(np.int32), return_inverse=True)[1]
        grid = np.bincount(places, finite) / np.bincount(places)
    index = np.full(len(distances), len(grid), np.int32)
    index[is_linked] = places
    return np.append(grid, np.inf), index


def path_tracts(
    data: AlleleCounts, sample: int, path: NDArray[np.integer], states: Numbers
) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Cut a sample's path, whose values index the rows of `states`, wherever its state or its chromosome changes.

    Returns each tract's chromosome index, its first site, its last site, and its number of chromosomes from each pulse
    or source (the columns of `states`). In an inbred segment a sample has one chromosome.
    """
    starts = np.array([sites.start for sites in data.chromosomes.values()])
    codes = path + len(states) * data.paths[sample] if sample in data.paths else path
    firsts = np.union1d(starts, 1 + np.flatnonzero(codes[1:] != codes[:-1]))
    copies = np.vstack([states, states // 2])[codes[firsts]]
    return starts.searchsorted(firsts, "right") - 1, firsts, np.append(firsts[1:], len(path)) - 1, copies
