"""Paints haplotypes in two rounds, fitting every parameter on the way.

The first round copies from the panels alone. The second also copies from the admixed people wherever the first was sure
of their ancestry, since they descend from the true sources; and it relabels the panels' own foreign tracts.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.painting.ancestry_chain import (
    AncestryChain,
    ChainModel,
    Climb,
    WindowEvidence,
    as_confusion,
    as_deficits,
    as_probabilities,
    switch_chances,
)
from pymethis.painting.copying import BATCH, People, References, count_heterozygous, log_likelihoods
from pymethis.painting.haplotype_reading import NotPhased
from pymethis.painting.haplotypes import Haplotypes, Stretch
from pymethis.painting.mosaics import Mosaics
from pymethis.painting.painted import CopyingFit, Painting
from pymethis.painting.window_calls import ABSENT, Calls, fewer_changes_if_swapped
from pymethis.parallel import map_in_threads
from pymethis.progress import tracked
from pymethis.streams import generator

_MOST_SHARED = 112  # people of a panel whom every target may copy; of the rest, each takes their best matches
_MOST_HELPERS = 128  # admixed people who fit the parameters, and are copied from
_RATES = 30 * 3.0 ** np.arange(6)  # of changing the copied haplotype, per Morgan, among which to search
_RATE_STRETCHES, _RATE_SITES = 6, 2000
_SURE_OF_HELPER, _SURE_OF_FOREIGN = 0.7, 0.9
_PANEL_GENERATIONS, _FOREIGN_PRIOR = 10, 0.03
_ANCHOR = 0.02  # the panels' weight in the fit of the confusion, against an admixed sample in equal shares
_MOST_SWITCH_RATE = 0.2
_SWAP_AGAINST_REDRAW = 0.3  # about the chance of the one source that a fresh draw would have to give


def paint_haplotypes(data: Haplotypes, *, seed: int = 1, workers: int | None = None) -> Painting:
    """Raises `NotPhased` if the phase turns out to be little better than random."""
    random, admixed = generator(seed, "painting"), data.members[-1]
    chain = AncestryChain(data.windows, list(data.chromosome_windows.values()), workers)
    helpers = np.sort(random.permutation(admixed)[:_MOST_HELPERS])
    references, shared = _panel_references(data, random, workers)

    of_helpers, *of_panels = _evidence("Fitting the painting", data, references, [helpers, *shared], workers)
    confusion = _panels_confusion(chain, of_panels)
    anchor = confusion * _ANCHOR * 2 * len(helpers) * len(data.windows) / len(shared)
    model = ChainModel(20, 0.003, confusion, _shares(len(helpers), np.ones(len(shared))))
    model = chain.fit(of_helpers, model, anchor, rounds=9)
    if model.switch_rate > _MOST_SWITCH_RATE:
        raise NotPhased(f"The phase in {data.file} is little better than random.")
    labels, shares = zip(*(_panel_labels(chain, own, model, home) for home, own in enumerate(of_panels)), strict=True)
    panel_shares = pd.DataFrame(np.vstack(shares), data.people["name"].iloc[references.people], data.sources)
    labels += (_sure_labels(chain.decode(of_helpers, model).posteriors, _SURE_OF_HELPER, ABSENT),)
    copied = np.append(references.people, helpers)
    references = references._replace(
        people=copied,
        labels=_without_absent(data, np.concatenate(labels, axis=2), copied),
        weights=np.append(references.weights, np.ones(len(helpers))),
    )

    donors = [_purest(own, shares[home][:, home]) for home, own in enumerate(shared)]
    evidence, *of_donors = _evidence("Painting", data, references, [admixed, *donors], workers)
    heterozygous = evidence.heterozygous.transpose(1, 0, 2).reshape(len(data.windows), -1)[:, : len(admixed)]
    some = _spread_batches(evidence)
    model = chain.fit(some, model.for_anyone(some.people), anchor, rounds=3, reach=0.3)
    confusion = Mosaics(data, chain, of_donors, heterozygous, model, random).best_confusion()
    model = chain.fit(some, replace(model, confusion=confusion), None, rounds=3, reach=0.2)
    if some.people < len(admixed):
        model = chain.fit_shares(evidence, model.for_anyone(len(admixed)))
    calls, posteriors, lengths = chain.decode(evidence, model)
    calls = _without_absent(data, calls, admixed)
    is_swapped = _repairs(data, calls, heterozygous, chain.redraws(model), model.switch_rate)
    measured = Mosaics(data, chain, of_donors, heterozygous, model, random).errors(posteriors)
    return Painting(
        *(data.file, data.sources, data.admixed, data.names, data.windows, calls, posteriors, is_swapped),
        shares=_as_shares(lengths),
        sharpness=measured.sharpness,
        fit=CopyingFit(data, model, references.rates, panel_shares, measured),
        losses=data.losses,
    )


def _panel_references(
    data: Haplotypes, random: np.random.Generator, workers: int | None
) -> tuple[References, list[People]]:
    """The panels as references, with their rates fitted; and the people of each who are shared."""
    panels = list(map(random.permutation, data.members[:-1]))
    shared = [np.sort(own[:_MOST_SHARED]) for own in panels]
    homes, people = np.repeat(np.arange(len(shared), dtype=np.int8), list(map(len, shared))), np.concatenate(shared)
    references = References(
        people,
        _without_absent(data, np.tile(homes, (len(data.windows), 2, 1)), people),
        np.array([len(panel) / len(own) for panel, own in zip(panels, shared, strict=True)])[homes],
        [own[_MOST_SHARED:] for own in panels],
        np.ones(len(shared)),
    )
    rates = _fit_rates(data, references, [own[:BATCH] for own in panels], workers)
    # The true sources are further from a panel than its own people are, and unlike rates would bias the calls.
    return references._replace(rates=1.5 * np.sqrt(rates * np.exp(np.log(rates).mean()))), shared


def _as_shares(lengths: Values) -> Values:
    totals = lengths.sum(axis=-1, keepdims=True)
    return lengths / np.where(totals > 0, totals, np.nan)


def _shares(people: int, weights: Values) -> Values:
    return np.tile(weights / weights.sum(), (2, people, 1))


def _spread_batches(evidence: WindowEvidence, most: int = _MOST_HELPERS // BATCH) -> WindowEvidence:
    """All the people if they are few, or else whole batches from all through the sample."""
    if len(evidence.deficits) <= most:
        return evidence
    batches = np.linspace(0, evidence.people // BATCH - 1, most).round().astype(int)
    return WindowEvidence(evidence.deficits[batches], evidence.heterozygous[batches], most * BATCH)


def _purest(people: People, own_shares: Values) -> People:
    """A batch of a panel's people, without the admixed ones if it has enough others."""
    return people[own_shares >= min(0.95, np.median(own_shares))][:BATCH]


def _without_absent(data: Haplotypes, calls: Calls, people: People) -> Calls:
    """Mark, in place, the second haplotype of each single sex chromosome."""
    calls[:, 1][np.ix_(data.windows["is_sex_linked"], data.people["single"].to_numpy()[people])] = ABSENT
    return calls


def _fit_rates(data: Haplotypes, references: References, targets: Sequence[People], workers: int | None) -> Values:
    """For each panel, the rate with which the others best predict its `targets`, on pieces from all over the genome."""

    def scores(number: int) -> Values:
        whole = data.stretch(number)
        stretch = Stretch(whole.sites[:_RATE_SITES], whole.alleles[:, :_RATE_SITES], whole.missing[:, :_RATE_SITES])
        labels = references.labels[data.stretch_windows[number]][: stretch.sites["window"].iloc[-1] + 1]
        found = np.zeros((len(targets), len(_RATES)))
        for source, own in enumerate(targets):
            rows = references.labels[0, 0] == source
            alone = References(
                references.people[rows],
                labels[..., rows].clip(max=0),
                references.weights[rows],
                references.others[source : source + 1],
                _RATES,
            )
            for column, rate in enumerate(_RATES):
                found[source, column] = next(
                    log_likelihoods(stretch, alone._replace(rates=np.array([rate])), own)
                ).sum()
        return found

    numbers = np.unique(np.linspace(0, len(data.spool) - 1, _RATE_STRETCHES).round().astype(int))
    totals, rates = np.sum(list(map_in_threads(scores, numbers, workers)), axis=0), []
    for own in totals:
        best = int(np.clip(own.argmax(), 1, len(_RATES) - 2))
        low, middle, high = own[best - 1 : best + 2]
        rates.append(_RATES[best] * 3 ** np.clip((high - low) / max(2 * (2 * middle - low - high), 1e-9), -1, 1))
    return np.array(rates)


def _evidence(
    task: str, data: Haplotypes, references: References, groups: Sequence[People], workers: int | None
) -> list[WindowEvidence]:
    """Run the copying model for each group of targets, on every stretch."""
    targets = np.concatenate([np.append(own, np.full(-len(own) % BATCH, -1)) for own in groups])
    shape = (len(targets) // BATCH, len(data.windows))
    deficits = np.empty((*shape, len(references.rates), 2, BATCH), np.uint8)
    heterozygous = np.empty((*shape, BATCH), np.uint8)

    def work(number: int) -> None:
        stretch, windows = data.stretch(number), data.stretch_windows[number]
        for batch, found in enumerate(
            log_likelihoods(stretch, references._replace(labels=references.labels[windows]), targets)
        ):
            deficits[batch, windows] = as_deficits(found)
        counts = np.where(targets < 0, 0, count_heterozygous(stretch)[:, targets])
        heterozygous[:, windows] = counts.reshape(len(counts), -1, BATCH).transpose(1, 0, 2)

    tracked(task, map_in_threads(work, range(len(data.spool)), workers), len(data.spool))
    edges = np.cumsum([-(-len(own) // BATCH) for own in groups])[:-1]
    return list(
        map(WindowEvidence, np.split(deficits, edges), np.split(heterozygous, edges), map(len, groups), strict=True)
    )


def _panels_confusion(chain: AncestryChain, panels: Sequence[WindowEvidence]) -> Values:
    """How often each panel's own people are copied from each panel."""
    identity = np.eye(len(panels))
    confusion, panels = as_confusion(identity, 0.03), [_spread_batches(own, 1) for own in panels]
    odds = Climb(np.ones_like(identity))
    for _ in range(5):
        copied = 1e-6 * identity
        for home, own in enumerate(panels):
            model = ChainModel(1, 0, confusion, _shares(own.people, identity[home] + 1e-3))
            copied[home] += chain.expectations(own, model).copied.sum(axis=0)[home]
        confusion = odds.towards(copied, confusion)
    return confusion


def _panel_labels(chain: AncestryChain, evidence: WindowEvidence, model: ChainModel, home: int) -> tuple[Calls, Values]:
    """The sources along the haplotypes of one panel, and its people's shares."""
    prior = _shares(evidence.people, np.eye(len(model.confusion))[home] + _FOREIGN_PRIOR)
    model = chain.fit_shares(evidence, replace(model, generations=_PANEL_GENERATIONS, shares=prior))
    labels = _sure_labels(chain.decode(evidence, model).posteriors, _SURE_OF_FOREIGN, home)
    return labels, np.column_stack([(labels == source).mean(axis=(0, 1)) for source in range(len(prior.T))])


def _sure_labels(posteriors: NDArray[np.uint8], least: float, otherwise: int) -> Calls:
    labels, are_sure = np.full(posteriors[:, 0].shape, otherwise, np.int8), as_probabilities(posteriors) >= least
    for source in range(posteriors.shape[1]):
        np.copyto(labels, source, where=are_sure[:, source])
    return labels


def _repairs(
    data: Haplotypes, calls: Calls, heterozygous: NDArray[np.uint8], redraws: Singles, rate: float
) -> NDArray[np.bool_]:
    """Where (windows, people) to swap the haplotypes, so as to undo the switch errors that the calls show."""
    is_swapped = np.zeros(heterozygous.shape, bool)
    for own in data.chromosome_windows.values():
        is_likely = switch_chances(heterozygous[own], rate) > _SWAP_AGAINST_REDRAW * redraws[own, None]
        is_error = fewer_changes_if_swapped(calls[own][:-1], calls[own][1:]) & is_likely[1:]
        is_swapped[own][1:] = np.logical_xor.accumulate(is_error)
    return is_swapped
