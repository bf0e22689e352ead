"""The kernels of painting, against plain versions that are written from the definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymethis.painting import copying
from pymethis.painting.ancestry_chain import AncestryChain, ChainModel, WindowEvidence, as_probabilities
from pymethis.painting.haplotypes import Stretch, pack
from pymethis.painting.longest_matches import STRIDE, find_neighbours

SEEDS = st.integers(0, 10_000)


def plain_copying(alleles, missing, steps, windows, labels, weights, rate, target, side):
    """One source's base-2 log-likelihood of each window. `labels` is (windows, 2, people): who belongs to it."""
    found, forward, before = np.zeros(len(labels)), np.zeros(labels[0].shape), None
    for sites, place in steps:
        prior = labels[windows[sites[0]]] * weights * (np.arange(len(weights)) != target)
        odds = np.inf if before is None else rate * (place - before) / 100 + 1e-3
        forward = forward * labels[windows[sites[0]]] / (1 + odds)
        forward = forward + (1 - forward.sum()) * prior / prior.sum()
        chances = np.where(alleles[:, sites] == alleles[side, sites, target][:, None], 0.997, 0.003)
        forward = forward * np.where(missing[side, sites, target][:, None], 0.5, chances).prod(axis=1)
        found[windows[sites[0]]] += np.log2(forward.sum())
        forward, before = forward / forward.sum(), place
    return found


@given(SEEDS)
def test_copying_is_the_forward_algorithm_without_the_targets_own_haplotypes(seed):
    random = np.random.default_rng(seed)
    people, sizes = int(random.integers(9, 22)), random.integers(1, 7, 12)
    places = np.repeat(0.04 * np.arange(len(sizes)) + 0.01, sizes)
    windows = np.repeat(np.arange(len(sizes)) // 2, sizes)
    alleles, missing = random.random((2, 2, len(places), people)) < np.array([0.3, 0.1])[:, None, None, None]
    labels = random.integers(-1, 2, (6, 2, people), np.int8)
    labels[:, :, :4] = [0, 0, 1, 1]
    weights, rates = random.uniform(1, 3, people), random.uniform(50, 2000, 2)
    stretch = Stretch(pd.DataFrame({"cM": places, "window": windows, "is_used": True}), pack(alleles), pack(missing))
    references = copying.References(np.arange(people), labels, weights, [np.arange(0)] * 2, rates)
    found = np.concatenate(list(copying.log_likelihoods(stretch, references, np.arange(people))), axis=3)
    steps = [(np.flatnonzero(places == place), place) for place in np.unique(places)]
    for source, side, target in ((0, 0, 0), (1, 1, 2), (0, 1, people - 1), (1, 0, people - 1)):
        plain = plain_copying(alleles, missing, steps, windows, labels == source, weights, rates[source], target, side)
        np.testing.assert_allclose(found[:, source, side, target], plain, atol=0.02)
    assert not found[..., people:].any()


@given(SEEDS)
def test_a_neighbour_matches_as_far_as_any_haplotype_of_the_panel(seed):
    symbols = np.random.default_rng(seed).integers(2, size=(13, 50), dtype=np.uint8)
    panel, targets = np.arange(10, 50, dtype=np.int32), np.arange(10, dtype=np.int32)
    found = np.empty((4, 2, 10), np.uint16)
    find_neighbours(symbols, panel, targets, found)
    for stride, target in np.ndindex(4, 10):
        ahead = symbols[stride * STRIDE :]
        lengths = (ahead == ahead[:, [target]]).cumprod(axis=0).sum(axis=0)
        assert set(found[stride, :, target]) <= set(panel)
        assert lengths[found[stride, :, target]].max() == lengths[panel].max()


def plain_chain(evidence, model, places, person):
    """The log-likelihood and the (windows, sources, sources) posteriors, by whole matrices of transitions."""
    shares, sources = model.shares[0, person], len(model.confusion)
    likelihoods = np.exp2(evidence.deficits[0, ..., person] / -12)
    emissions = [np.outer(*(model.confusion @ own).T).ravel() for own in likelihoods]
    swap = np.eye(sources**2)[np.arange(sources**2).reshape(sources, -1).T.ravel()]
    counts, steps = evidence.heterozygous[0, :, person].astype(float), []
    for window, morgans in enumerate(np.diff(places, prepend=-np.inf) / 100):
        redraw = -np.expm1(-model.generations * morgans)
        one, expected = (
            (1 - redraw) * np.eye(sources) + redraw * shares,
            model.switch_rate * (counts[window] + counts[window - 1]) / 2,
        )
        switch = expected / (1 + 2 * expected)
        steps.append(np.kron(one, one) @ ((1 - switch) * np.eye(sources**2) + switch * swap) * emissions[window])
    forward, backward = [steps[0][0]], [np.ones(sources**2)]
    for step, later in zip(steps[1:], steps[:0:-1], strict=True):
        forward, backward = [*forward, forward[-1] @ step], [later @ backward[0], *backward]
    return np.log(forward[-1].sum()), (np.array(forward) * backward / forward[-1].sum()).reshape(-1, sources, sources)


@given(SEEDS, st.integers(2, 4))
def test_the_chain_gives_the_posteriors_and_the_slopes_of_its_likelihood(seed, sources):
    random = np.random.default_rng(seed)
    places = random.uniform(0.1, 3, 15).cumsum()
    windows = pd.DataFrame({"cM": places, "start_cm": places - 0.1, "end_cm": places, "is_sex_linked": False})
    deficits, counts = (
        random.integers(60, size=(1, 15, sources, 2, 16), dtype=np.uint8),
        random.integers(9, size=(1, 15, 16), dtype=np.uint8),
    )
    evidence, chain = WindowEvidence(deficits, counts, 3), AncestryChain(windows, [slice(0, 15)], 1)
    model = ChainModel(
        12, 0.02, random.dirichlet(np.ones(sources), sources), random.dirichlet(np.ones(sources), (2, 3))
    )
    calls, posteriors, lengths = chain.decode(evidence, model)
    for person in range(3):
        pairs = plain_chain(evidence, model, places, person)[1]
        margins = np.stack([pairs.sum(axis=2), pairs.sum(axis=1)], axis=2)
        np.testing.assert_allclose(as_probabilities(posteriors)[..., person], margins, atol=0.02)
        np.testing.assert_allclose(lengths[0, person], 0.1 * margins.sum(axis=(0, 2)), atol=1e-3)
        unordered = pairs + pairs.swapaxes(1, 2) * (1 - np.eye(sources))
        assert unordered[np.arange(15), *calls[..., person].T] == pytest.approx(unordered.max(axis=(1, 2)), abs=1e-4)
    for slope, name in zip(chain.expectations(evidence, model).surplus, ("generations", "switch_rate"), strict=True):
        models = (replace(model, **{name: getattr(model, name) * np.exp(step)}) for step in (1e-4, -1e-4))
        above, below = (sum(plain_chain(evidence, own, places, person)[0] for person in range(3)) for own in models)
        assert slope == pytest.approx((above - below) / 2e-4, abs=1e-3)
