"""Paints haplotypes in two rounds, fitting every parameter on the way.

The first round copies from the panels alone. The second also copies from the admixed people wherever the first was sure
of their ancestry, since they descend from the true sources; and it relabels the panels' own foreign tracts.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pymethis.arrays import Values
from pymethis.painting.ancestry_chain import (
    AncestryChain,
    ChainModel,
    WindowEvidence,
    as_deficits,
    everyone_with,
)
from pymethis.painting.copying import BATCH, People, References, count_heterozygous, log_likelihoods
from pymethis.painting.haplotype_reading import NotPhased
from pymethis.painting.haplotypes import Haplotypes
from pymethis.painting.mosaics import Mosaics
from pymethis.painting.painted import CopyingFit, Painting
from pymethis.painting.reference_panels import (
    mosaic_donors,
    panel_labels,
    panel_references,
    panels_confusion,
    sure_labels,
)
from pymethis.painting.window_calls import ABSENT, phase_repairs
from pymethis.parallel import map_in_threads
from pymethis.progress import tracked
from pymethis.streams import generator

_MOST_HELPERS = 128  # admixed people who fit the parameters, and are copied from
_SURE_OF_HELPER = 0.7
_ANCHOR = 0.02  # the panels' weight in the fit of the confusion, against an admixed sample in equal shares
_MOST_SWITCH_RATE = 0.2


def paint_haplotypes(data: Haplotypes, *, seed: int = 1, workers: int | None = None) -> Painting:
    """Raises `NotPhased` if the phase turns out to be little better than random."""
    random, admixed = generator(seed, "painting"), data.members[-1]
    chain = AncestryChain(data.windows, list(data.chromosome_windows.values()), workers)
    helpers = np.sort(random.permutation(admixed)[:_MOST_HELPERS])
    references, shared = panel_references(data, random, workers)

    of_helpers, *of_panels = _evidence("Fitting the painting", data, references, [helpers, *shared], workers)
    confusion = panels_confusion(chain, of_panels)
    anchor = confusion * _ANCHOR * 2 * len(helpers) * len(data.windows) / len(shared)
    model = ChainModel(20, 0.003, confusion, everyone_with(len(helpers), np.ones(len(shared))))
    model = chain.fit(of_helpers, model, anchor, rounds=9)
    if model.switch_rate > _MOST_SWITCH_RATE:
        raise NotPhased(f"The phase in {data.file} is little better than random.")
    labels, shares = zip(*(panel_labels(chain, own, model, home) for home, own in enumerate(of_panels)), strict=True)
    panel_shares = pd.DataFrame(np.vstack(shares), data.people["name"].iloc[references.people], data.sources)
    labels += (sure_labels(chain.decode(of_helpers, model).posteriors, _SURE_OF_HELPER, ABSENT),)
    copied = np.append(references.people, helpers)
    references = references._replace(
        people=copied,
        labels=data.mark_absent(np.concatenate(labels, axis=2), copied),
        weights=np.append(references.weights, np.ones(len(helpers))),
    )

    donors = [mosaic_donors(data, own, shares[home][:, home]) for home, own in enumerate(shared)]
    evidence, *of_donors = _evidence("Painting", data, references, [admixed, *donors], workers)
    heterozygous = evidence.heterozygous.transpose(1, 0, 2).reshape(len(data.windows), -1)[:, : len(admixed)]
    some = evidence.spread(_MOST_HELPERS // BATCH)
    model = chain.fit(some, model.for_anyone(some.people), anchor, rounds=3, reach=0.3)
    confusion = Mosaics(data, chain, of_donors, heterozygous, model, random).best_confusion()
    model = chain.fit(some, replace(model, confusion=confusion), None, rounds=3, reach=0.2)
    if some.people < len(admixed):
        model = chain.fit_shares(evidence, model.for_anyone(len(admixed)))
    calls, posteriors, lengths = chain.decode(evidence, model)
    calls = data.mark_absent(calls, admixed)
    measured = Mosaics(data, chain, of_donors, heterozygous, model, random).errors(posteriors)
    is_swapped = phase_repairs(calls, data.chromosome_windows.values() if measured.has_switch_errors else ())
    return Painting(
        *(data.file, data.sources, data.admixed, data.names, data.windows, calls, posteriors, is_swapped),
        shares=_as_shares(lengths),
        sharpness=measured.sharpness,
        fit=CopyingFit(data, model, references.rates, panel_shares, measured),
        losses=data.losses,
    )


def _as_shares(lengths: Values) -> Values:
    totals = lengths.sum(axis=-1, keepdims=True)
    return lengths / np.where(totals > 0, totals, np.nan)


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
        here = references._replace(labels=references.labels[windows])
        for batch, found in enumerate(log_likelihoods(stretch, here, targets)):
            deficits[batch, windows] = as_deficits(found)
        counts = np.where(targets < 0, 0, count_heterozygous(stretch)[:, targets])
        heterozygous[:, windows] = counts.reshape(len(counts), -1, BATCH).transpose(1, 0, 2)

    tracked(task, map_in_threads(work, range(len(data.spool)), workers), len(data.spool))
    edges = np.cumsum([-(-len(own) // BATCH) for own in groups])[:-1]
    return list(
        map(WindowEvidence, np.split(deficits, edges), np.split(heterozygous, edges), map(len, groups), strict=True)
    )
