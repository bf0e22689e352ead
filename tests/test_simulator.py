"""The simulator against MetHis, against theory, and against a plain twin."""

import numpy as np
import plain
import pytest
from helpers import assert_mean_is, history, methis_replicates, simulated
from hypothesis import given
from hypothesis import strategies as st

from pymethis.evidence.genotypes.snps.snp_inheritance import SnpInheritance
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample, pack_loci
from pymethis.evidence.genotypes.snps.unlinked import choose_loci, keep_loci
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.pedigree.ancestors import Placer, draw_pedigree


def inheritance(frequencies, sizes):
    reservoir = Reservoir("test", tuple("abc"[: len(frequencies)]), frequencies.shape[1], frequencies)
    return SnpInheritance(reservoir, SnpSample.empty(sizes, reservoir.loci), seed=1)


@pytest.mark.parametrize(("name", "loci"), [("isolation", 2000), ("decreasing", 1500), ("recent_pulses", 2000)])
def test_like_methis_has_the_distributions_of_methis(name, loci):
    p_values = methis_replicates("snp", name, loci, like_methis=True)
    assert p_values.min() > 0.01 / 180, p_values.nsmallest()


def test_that_comparison_tells_the_default_model_from_methis():
    assert methis_replicates("snp", "isolation", 2000, like_methis=False)["f3"] < 1e-30


HISTORIES = {
    "isolation": [(0, 0)] * 6,
    "constant": [(0.15, 0.05)] * 6,
    "pulses": [(0, 0), (0.4, 0), (0, 0), (0, 0), (0, 0.3), (0.1, 0)],
}


@pytest.mark.parametrize("later", HISTORIES.values(), ids=HISTORIES)
def test_ancestry_has_the_moments_of_verdu_and_rosenberg(later):
    """Their equations 10 to 23, for an infinite population, read off genomes at fixed differences."""
    loci, people = 20_480, 60
    genomes = inheritance(np.array([[1.0], [0.0]]).repeat(loci, axis=1), (2, 2, people))
    random = np.random.default_rng(1)
    mean, square = 0.35, (0.35 + 0.35**2) / 2
    for generation, (first, second) in enumerate(later, 1):
        own = 1 - first - second
        mean, square = first + own * mean, (first + own * square + (first + own * mean) ** 2) / 2
        past = history(100_000, (0.35, 0.65), later[:generation])
        samples = (simulated(genomes, draw_pedigree(past, people, seed=seed), random) for seed in range(150))
        shares = np.array([sample.dosages()[4:].mean(axis=1) / 2 for sample in samples])
        assert_mean_is(shares.mean(axis=1), mean)
        assert_mean_is(shares.var(axis=1, ddof=1), square - mean**2)
        assert past.ancestry()[-1, 0] == pytest.approx(mean)


@pytest.mark.parametrize("like_methis", [False, True])
@pytest.mark.parametrize("generations", [3, 10, 40])
def test_heterozygosity_is_lost_as_in_a_population_without_selfing(generations, like_methis):
    size, people = 40, 10
    breeders = size // 2 if like_methis else size
    # The chance that two alleles are not copies of one, within a person and between two people.
    within = between = 1.0
    for generation in range(1, generations + 1):
        shared = 0 if not like_methis and generation > generations - 2 else 1 / breeders
        within, between = between, shared * within / 2 + (1 - shared) * between
    genomes, random = inheritance(np.full((2, 4096), 0.5), (2, 2, people)), np.random.default_rng(1)
    past = history(size, (0.5, 0.5), [(0, 0)] * generations)
    pedigrees = (draw_pedigree(past, people, seed=seed, like_methis=like_methis) for seed in range(400))
    dosages = np.array([simulated(genomes, pedigree, random).dosages()[4:] for pedigree in pedigrees])
    assert_mean_is((dosages == 1).mean(axis=(1, 2)), within / 2)
    assert_mean_is((dosages[:, :5] / 2 * (1 - dosages[:, 5:] / 2)).mean(axis=(1, 2)), between / 4)


def test_leaving_out_relatives_does_not_favour_migrants():
    past = history(400, (0.5, 0.5), [(0.07, 0.01)] * 4)
    assert_mean_is([(draw_pedigree(past, 100, seed=seed).parents[:100] < 0).mean() for seed in range(300)], 0.08)


@given(
    people=st.integers(2, 30),
    spare=st.integers(0, 50),
    later=st.lists(st.tuples(*[st.sampled_from([0, 0.05, 0.3])] * 3), min_size=1, max_size=8),
    like_methis=st.booleans(),
    seed=st.integers(0, 2**64 - 1),
)
def test_a_pedigree_is_sound(people, spare, later, like_methis, seed):
    size = 4 * people + spare
    pedigree = draw_pedigree(history(size, (0.2, 0.3, 0.5), later), people, seed=seed, like_methis=like_methis)
    parents, ends = pedigree.parents, pedigree.generation_ends
    generations = np.split(np.arange(len(parents)), ends[:-1])
    assert pedigree.sampled == people and len(generations) == len(later) + 1
    for children, elders in zip(generations, [*generations[1:], []], strict=True):
        links = parents[children]
        assert set(links[links >= 0]) == set(elders)
        assert len(elders) <= (size // 2 if like_methis else size)
    assert parents.min() >= -3
    assert not ((parents[:, 0] == parents[:, 1]) & (parents[:, 0] >= 0)).any()
    close = parents[: ends[1]][parents[: ends[1]] >= 0]
    assert like_methis or len(set(close)) == len(close)


@pytest.mark.parametrize("seed", range(4))
def test_genomes_are_those_of_making_every_gamete(seed):
    """On one small, inbred pedigree: each person's dosage and each pair's sharing, averaged over loci."""
    frequencies, random = np.array([[0.9], [0.2], [0.5]]).repeat(60_000, axis=1), np.random.default_rng(seed)
    pedigree = draw_pedigree(history(12, (0.5, 0.3, 0.2), [(0.2, 0.05, 0)] * 5), 8, seed=seed, like_methis=True)
    ours = simulated(inheritance(frequencies, (1, 1, 1, 8)), pedigree, random).dosages()[3:].T
    theirs = plain.inherit(pedigree.parents, 8, frequencies, random).T
    assert_mean_is(ours - theirs, 0)
    assert_mean_is(ours[:, :, None] * ours[:, None] - theirs[:, :, None] * theirs[:, None], 0)
    assert_mean_is(ours, 2 * sum(plain.ancestry(pedigree.parents, s)[:8] * frequencies[s, 0] for s in range(3)))


def test_loci_are_inherited_independently():
    genomes = inheritance(np.array([[1.0], [0.0]]).repeat(2048, axis=1), (2, 2, 200))
    random = np.random.default_rng(1)
    pedigree = draw_pedigree(history(800, (0.5, 0.5), [(0, 0)] * 3), 200, seed=1)
    first, second = (simulated(genomes, pedigree, random).dosages()[4:] for _ in range(2))
    noise = (first - second).astype(float)
    for lag in (1, 8, 64, 512, 1024):
        assert_mean_is((noise[:, lag:] * noise[:, :-lag]).mean(axis=0), 0)


def test_source_samples_have_the_given_frequencies():
    frequencies = np.array([[0, 1 / 216, 0.1, 1 / 3, 0.5, 215 / 216, 1], [1, 0.7, 0, 0.25, 0.999, 0.001, 0]])
    genomes = inheritance(frequencies.repeat(1000, axis=1), (90, 90, 2))
    sample = simulated(genomes, draw_pedigree(history(10, (0.5, 0.5), [(0, 0)]), 2, seed=1), np.random.default_rng(1))
    found = sample.frequencies()[:2].reshape(2, 7, 1000).transpose(2, 0, 1)
    assert_mean_is(found, frequencies)
    assert_mean_is((found - frequencies) ** 2, frequencies * (1 - frequencies) / 180)


def test_more_migrants_than_the_reservoir_holds_never_reuse_the_source_sample():
    genomes = inheritance(np.full((2, 8192), 0.5), (20, 20, 1500))
    pedigree = draw_pedigree(history(100_000, (0.5, 0.5), [(0.1, 0.1)] * 12), 1500, seed=1)
    assert (pedigree.parents == -1).sum() > 2 * genomes._haplotypes.shape[2]
    dosages = simulated(genomes, pedigree, np.random.default_rng(1)).dosages() - 1.0
    assert np.abs(dosages[:40] @ dosages[40:].T / 4096).max() < 6 / np.sqrt(8192)


@given(seed=st.integers(0, 2**32), pool=st.integers(2, 5000), share=st.sampled_from([0, 0.01, 0.5, 0.99, 1]))
def test_closing_up_a_subset_of_loci_is_indexing(seed, pool, share):
    random = np.random.default_rng(seed)
    dosages, wanted = random.integers(3, size=(3, pool), dtype=np.int8), max(round(share * pool), 1)
    is_chosen, out = choose_loci(random.random(pool), wanted), SnpSample.empty((3,), wanted)
    out.planes[:] = 7
    keep_loci(SnpSample.from_dosages(dosages, (3,)).planes, pack_loci(is_chosen[None]).ravel(), out.planes)
    np.testing.assert_array_equal(out.planes, SnpSample.from_dosages(dosages[:, is_chosen], (3,)).planes)


def test_every_locus_is_as_likely_to_be_chosen():
    assert_mean_is([choose_loci(chances, 3) for chances in np.random.default_rng(1).random((5000, 10))], 0.3)


def test_migrants_are_members_of_a_finite_source():
    """Twelve haplotypes make six people, so two children's first parents are the same one time in six."""
    past, place, alike = history(40, (1, 0), [(1, 0)]), Placer((12, 5), (2, 2, 2)), []
    for seed in range(3000):
        parents, migrants, samples = place(draw_pedigree(past, 2, seed=seed), seed)
        assert len(set(migrants.ravel())) == migrants.size and (parents[:2, 0] != parents[:2, 1]).all()
        assert len(set(samples.ravel())) == 8 and not set(samples.ravel()) & set(migrants.ravel())
        alike.append(parents[0, 0] == parents[1, 0])
    assert_mean_is(alike, 1 / 6)


def test_a_pedigrees_ancestry_is_the_mean_of_the_parents():
    pedigree = draw_pedigree(history(50, (0.2, 0.3, 0.5), [(0.1, 0.05, 0)] * 6), 9, seed=3)
    np.testing.assert_allclose(pedigree.ancestry(3).T, [plain.ancestry(pedigree.parents, s)[:9] for s in range(3)])
