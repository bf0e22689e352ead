"""Finding a source that has no sample, and not mistaking drift for one, on samples from another simulator."""

import numpy as np
import pytest
from other_simulator import World, random_pedigree

from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources import residual_scores, unsampled_search
from pymethis.evidence.genotypes.sources.unsampled_search import SURE_Z, search_unsampled

PEOPLE = 48


@pytest.fixture
def world():
    return World(np.random.default_rng(3), sites=12_000, chromosomes=12, sources=3)


def descendants(world, shares, generations, size):
    parents, times = random_pedigree(world.random, PEOPLE, generations, size)
    return world.descend(parents, times, PEOPLE, world.random.choice(3, parents.shape, p=shares))


def search(world, alleles, seen="diploid", panels=None):
    panels = panels or [world.unrelated(own, 40) for own in world.frequencies[:2]]
    sizes = (*map(len, panels), PEOPLE)
    dosages, singles = alleles.sum(axis=1, dtype=np.int8), np.zeros(sum(sizes))
    if seen == "pseudo-haploid":
        dosages, singles[-PEOPLE:] = 2 * np.where(world.random.random(dosages.shape) < 0.5, *alleles.swapaxes(0, 1)), 1
    if seen == "unevenly missing":
        dosages[world.random.random(dosages.shape) < np.linspace(0, 0.7, PEOPLE)[:, None]] = -1
    sample = SnpSample.from_dosages(np.vstack([*(own.sum(axis=1) for own in panels), dosages]).astype(np.int8), sizes)
    numbers, bases = np.divmod(world.positions, world.bases)
    places = {str(number): bases[numbers == number] / 1e6 for number in range(world.chromosomes)}
    return search_unsampled(sample, Layout(places, True, np.zeros(len(singles), bool)), singles, "C", is_declared=False)


@pytest.mark.parametrize("seen", ["diploid", "pseudo-haploid", "unevenly missing"])
def test_a_source_of_a_tenth_is_found_and_strong_drift_is_not(world, seen):
    found = search(world, descendants(world, [0.3, 0.6, 0.1], 10, 3000), seen)
    assert found.z > SURE_Z and not found.is_only_a_relative
    assert found.share_range[0] < 0.1 < found.share_range[1]
    np.testing.assert_allclose(found.ancestry[[0, 2]], [0.3, 0.1], atol=0.05)
    assert search(world, descendants(world, [0.3, 0.7, 0], 10, 150), seen).z < SURE_Z


def test_drift_gives_the_covariance_that_the_coalescent_predicts(world, monkeypatch):
    alleles = descendants(world, [0.3, 0.7, 0], 15, 150)
    corrected = search(world, alleles)
    assert corrected.recent_drift == pytest.approx(corrected.residual, rel=0.3)
    monkeypatch.setattr(unsampled_search, "_drift_covariance", lambda chances, sharing, morgans: 0 * morgans)
    plain = search(world, alleles)
    assert plain.z > SURE_Z > corrected.z and corrected.variance < 0.3 * plain.variance


def test_a_source_that_is_mostly_a_relative_of_its_stand_in_is_not_missing(world):
    world.frequencies[2] = world.drifted(world.frequencies[1], 0.06)
    found = search(world, descendants(world, [0.25, 0.15, 0.6], 6, 3000))
    assert found.z > SURE_Z and found.is_only_a_relative


def test_long_linkage_within_the_sources_is_no_source(world, monkeypatch):
    """As in livestock, each source's haplotypes are made of long pieces of a few founders'."""
    founders = np.array([world.unrelated(own, 10).reshape(20, -1) for own in world.frequencies[:2]])

    def people(count, share):
        pieces = (world.random.random((2 * count, world.sites)) < 1 / 60).cumsum(axis=1)  # of 6 cM
        sources, chosen = (
            np.take_along_axis(world.random.choice(len(chances), (2 * count, 400), p=chances), pieces, axis=1)
            for chances in ([share, 1 - share], [0.05] * 20)
        )
        return founders[sources, chosen, np.arange(world.sites)].reshape(count, 2, -1)

    admixed, panels = people(PEOPLE, 0.3), [people(15, 1), people(15, 0)]
    assert search(world, admixed, panels=panels).z < SURE_Z
    monkeypatch.setattr(residual_scores, "_by_group", lambda deviations, size, groups: np.zeros((1, groups)))
    assert search(world, admixed, panels=panels).z > SURE_Z
