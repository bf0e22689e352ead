"""What painting learns of the panels, by painting their people without their own haplotypes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.painting.ancestry_chain import (
    AncestryChain,
    ChainModel,
    Climb,
    WindowEvidence,
    as_confusion,
    as_probabilities,
    everyone_with,
)
from pymethis.painting.copying import BATCH, People, References, log_likelihoods
from pymethis.painting.haplotypes import Haplotypes, Stretch
from pymethis.painting.window_calls import Calls
from pymethis.parallel import map_in_threads

_MOST_SHARED = 112  # people of a panel whom every target may copy; of the rest, each takes their best matches
_RATES = 30 * 3.0 ** np.arange(6)  # of changing the copied haplotype, per Morgan, among which to search
_RATE_STRETCHES, _RATE_SITES = 6, 2000
_PANEL_GENERATIONS, _FOREIGN_PRIOR = 10, 0.03
_SURE_OF_FOREIGN = 0.9


def panel_references(
    data: Haplotypes, random: np.random.Generator, workers: int | None
) -> tuple[References, list[People]]:
    """The panels as references, with their rates fitted; and the people of each who are shared."""
    panels = list(map(random.permutation, data.members[:-1]))
    shared = [np.sort(own[:_MOST_SHARED]) for own in panels]
    homes, people = np.repeat(np.arange(len(shared), dtype=np.int8), list(map(len, shared))), np.concatenate(shared)
    references = References(
        people,
        data.mark_absent(np.tile(homes, (len(data.windows), 2, 1)), people),
        np.array([len(panel) / len(own) for panel, own in zip(panels, shared, strict=True)])[homes],
        [own[_MOST_SHARED:] for own in panels],
        np.ones(len(shared)),
    )
    rates = _fit_rates(data, references, [own[:BATCH] for own in panels], workers)
    # The true sources are further from a panel than its own people are, and unlike rates would bias the calls.
    return references._replace(rates=1.5 * np.sqrt(rates * np.exp(np.log(rates).mean()))), shared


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
                references.rates,
            )
            for column, rate in enumerate(_RATES[:, None]):
                found[source, column] = next(log_likelihoods(stretch, alone._replace(rates=rate), own)).sum()
        return found

    numbers = np.unique(np.linspace(0, len(data.spool) - 1, _RATE_STRETCHES).round().astype(int))
    totals, rates = np.sum(list(map_in_threads(scores, numbers, workers)), axis=0), []
    for own in totals:  # the peak of a parabola through the best three
        best = int(np.clip(own.argmax(), 1, len(_RATES) - 2))
        low, middle, high = own[best - 1 : best + 2]
        rates.append(_RATES[best] * 3 ** np.clip((high - low) / max(2 * (2 * middle - low - high), 1e-9), -1, 1))
    return np.array(rates)


def panels_confusion(chain: AncestryChain, panels: Sequence[WindowEvidence]) -> Values:
    """How often each panel's own people are copied from each panel."""
    identity = np.eye(len(panels))
    confusion, panels = as_confusion(identity, 0.03), [own.spread(1) for own in panels]
    odds = Climb(np.ones_like(identity))
    for _ in range(5):
        copied = 1e-6 * identity
        for home, own in enumerate(panels):
            model = ChainModel(1, 0, confusion, everyone_with(own.people, identity[home] + 1e-3))
            copied[home] += chain.expectations(own, model).copied.sum(axis=0)[home]
        confusion = odds.towards(copied, confusion)
    return confusion


def panel_labels(chain: AncestryChain, evidence: WindowEvidence, model: ChainModel, home: int) -> tuple[Calls, Values]:
    """The sources along the haplotypes of one panel, and its people's shares."""
    prior = everyone_with(evidence.people, np.eye(len(model.confusion))[home] + _FOREIGN_PRIOR)
    model = chain.fit_shares(evidence, replace(model, generations=_PANEL_GENERATIONS, shares=prior))
    labels = sure_labels(chain.decode(evidence, model).posteriors, _SURE_OF_FOREIGN, home)
    return labels, np.column_stack([(labels == source).mean(axis=(0, 1)) for source in range(len(prior.T))])


def sure_labels(posteriors: NDArray[np.uint8], least: float, otherwise: int) -> Calls:
    labels, are_sure = np.full(posteriors[:, 0].shape, otherwise, np.int8), as_probabilities(posteriors) >= least
    for source in range(posteriors.shape[1]):
        np.copyto(labels, source, where=are_sure[:, source])
    return labels


def mosaic_donors(data: Haplotypes, people: People, own_shares: Values) -> People:
    """A batch of a panel's people, without the admixed ones if it has enough others."""
    people = people[own_shares >= min(0.95, np.median(own_shares))]
    is_half_absent = data.people["single"].to_numpy()[people] & data.windows["is_sex_linked"].all()
    return people[~is_half_absent | is_half_absent.all()][:BATCH]
