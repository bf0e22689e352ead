"""Finding a source that has no sample, and not mistaking drift for one, on samples from another simulator."""

import numpy as np
import pytest
from other_simulator import World, random_pedigree

from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources import unsampled_search
from pymethis.evidence.genotypes.sources.unsampled_search import SURE_Z, search_unsampled

PEOPLE = 48


@pytest.fixture
def world():
    return World(np.random.default_rng(3), sites=12_000, chromosomes=12, sources=3)


def descendants(world, shares, generations, size):
    parents, times = random_pedigree(world.random, PEOPLE, generations, size)
    return world.descend(parents, times, PEOPLE, world.random.choice(3, parents.shape, p=shares))


def search(world, alleles, seen="diploid", stand_ins=None):
    dosages, singles = alleles.sum(axis=1, dtype=np.int8), np.zeros(80 + PEOPLE)
    if seen == "pseudo-haploid":
        dosages, singles[80:] = 2 * np.where(world.random.random(dosages.shape) < 0.5, *alleles.swapaxes(0, 1)), 1
    if seen == "unevenly missing":
        dosages[world.random.random(dosages.shape) < np.linspace(0, 0.7, PEOPLE)[:, None]] = -1
    panels = [world.unrelated(own, 40).sum(axis=1) for own in stand_ins or world.frequencies[:2]]
    sample = SnpSample.from_dosages(np.vstack([*panels, dosages]).astype(np.int8), (40, 40, PEOPLE))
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
    monkeypatch.setattr(unsampled_search, "_drift_covariance", lambda chances, morgans: 0 * morgans)
    plain = search(world, alleles)
    assert plain.z > SURE_Z > corrected.z and corrected.variance < 0.3 * plain.variance


def test_a_source_that_is_mostly_a_relative_of_its_stand_in_is_not_missing(world):
    stand_in = world.frequencies[1].copy()
    world.frequencies[2] = world.drifted(stand_in, 0.06)
    found = search(world, descendants(world, [0.25, 0.15, 0.6], 6, 3000), stand_ins=[world.frequencies[0], stand_in])
    assert found.z > SURE_Z and found.is_only_a_relative
