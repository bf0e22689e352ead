"""Dates from curves of decay: against plain definitions, and on another simulator's genomes with imperfect panels."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_mean_is
from hypothesis import given, settings
from hypothesis import strategies as st
from other_simulator import Seen, World, random_pedigree

import pymethis as pm
from pymethis.hmm.chain import Chain
from pymethis.hmm.decay.curves import Curves, Mesh, decay_rates
from pymethis.hmm.pulse_model import PulseModel, states
from pymethis.hmm.years import Chronology
from pymethis.parallel import map_in_threads

pytestmark = pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")


def counts_of(world, alleles, *, drift=1e-6, copies=1):
    """With panels that lie `drift` from the sources, and each site `copies` times over, as if in perfect linkage."""
    ones = world.random.binomial(60, world.drifted(world.frequencies.clip(0.001, 0.999), drift))
    kept = np.flatnonzero(np.ptp(ones, axis=0) > 10).repeat(copies)
    dosages, (numbers, bases) = alleles.sum(axis=1).T[kept], np.divmod(world.positions[kept], world.bases)
    data = pm.AlleleCounts.of_chromosome(
        {name: np.column_stack([own[kept], 60 - own[kept]]) for name, own in zip("ABCDEF", ones, strict=False)},
        np.dstack([dosages, 2 - dosages]),
        centimorgans=100 * world.morgans * (numbers + bases / world.bases),
        genotypes=True,
    )
    edges = numbers.searchsorted(np.arange(world.chromosomes + 1))
    data.distances[edges[:-1]] = np.inf
    return replace(data, chromosomes={str(n + 1): range(*edges[n : n + 2]) for n in range(world.chromosomes)})


def migrated(world, people, arrivals):
    """`arrivals` has each source's share of the migrants, by generations ago. The oldest founds the population."""
    parents, times = random_pedigree(world.random, people, max(arrivals))
    origins = np.zeros(parents.shape, int)
    for time, shares in arrivals.items():
        rows = np.flatnonzero(times == time)
        drawn = np.cumsum(shares).searchsorted(world.random.random((len(rows), 2 if time == max(arrivals) else 1)))
        origins[rows] = drawn.clip(0, len(shares) - 1)
        parents[rows[drawn[:, 0] < len(shares)]] = -1
    return world.descend(parents, times, people, origins)


@pytest.fixture(scope="module")
def one_pulse():
    world = World(np.random.default_rng(1))
    return counts_of(world, world.pulse(20, 25))


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(1, 3))
def test_curves_equal_sums_over_all_pairs_of_places(seed, runs):
    random = np.random.default_rng(seed)
    edges = np.append(0, random.integers(40, 60, runs).cumsum())
    left, right, gains = random.random((3, 1, 2, edges[-1]), np.float32)
    mesh = Mesh(0.01, 1.0, edges, np.empty(0, int), np.empty(0))
    curves = Curves.of(mesh, (left, right), (gains, gains), 0.02, np.zeros(2))
    run, places = np.arange(runs).repeat(np.diff(edges)), np.arange(edges[-1])
    is_linked, apart = run[:, None] == run, places - places[:, None]
    products, weights = (one[0, :, :, None] * other[0, :, None] for one, other in ((left, right), (gains, gains)))
    if curves.is_levelled:
        products -= weights * (products[:, ~is_linked].sum(1) / weights[:, ~is_linked].sum(1))[:, None, None]
    first = 2
    for distance, value in zip(curves.distances, curves.values[0], strict=True):
        last = round(200 * distance) - first
        pairs, first = is_linked & (apart >= first) & (apart <= last), last + 1
        assert value == pytest.approx(products[:, pairs].sum() / weights[:, pairs].sum(), abs=1e-4)


@pytest.mark.parametrize("selfing", [0, 0.5, 0.95])
def test_linkage_decays_as_the_recursion_for_partial_selfing_says(selfing):
    """The covariances of two loci on one gamete, and on a person's two, from one generation to the next."""
    for distance in (0.001, 0.1, 1):
        crossed = (1 - np.exp(-2 * distance)) / 2
        step = [[1 - crossed, crossed], [selfing / 2, selfing / 2]]
        fraction = (1 - selfing) / (1 - selfing / 2)
        assert decay_rates(distance * fraction, fraction) == pytest.approx(-np.log(np.linalg.eigvals(step).max()))


@given(st.integers(0, 2**32), st.integers(2, 6))
def test_each_contrast_decays_at_its_own_pulses_time(seed, count):
    random = np.random.default_rng(seed)
    times = random.permutation(np.append(np.inf, random.uniform(1, 300, count - 1)))
    model = PulseModel(tuple(range(count)), times, random.dirichlet(np.full(count, 3)), 1e12)
    rows = model.contrasts()
    np.testing.assert_allclose(rows * model.shares @ rows.T, np.eye(count - 1), atol=1e-9)
    np.testing.assert_allclose(model.rates() @ rows.T, -rows.T * np.sort(times)[-2::-1], atol=1e-4)


@pytest.mark.parametrize("people", [1, 20])
def test_a_one_sided_score_is_the_posterior_given_only_the_sites_on_that_side(one_pulse, people):
    data = replace(one_pulse.of_samples(np.arange(people)), posteriors=one_pulse.posterior_panels())
    model, site = PulseModel((1, 0), np.array([np.inf, 25]), np.array([0.7, 0.3]), 1e4), 50
    scores = Chain(data).one_sided(model, model.contrasts(), np.array([site]), np.array([site]))
    for side, hidden in enumerate((slice(site + 1, None), slice(site))):
        counts = data.counts.copy()
        counts[hidden] = 0
        samples, _, posteriors = next(Chain(replace(data, counts=counts)).posteriors(model))
        expected = model.contrasts() @ states(2, 2).T @ posteriors[site] / np.sqrt(2)
        np.testing.assert_allclose(scores[side, :, samples, 0].T, expected, atol=1e-4)


def test_stand_ins_and_linkage_in_the_sources_fool_the_likelihood_and_not_the_default():
    found = []
    for seed in range(8):
        world = World(np.random.default_rng(seed), sites=4000, chromosomes=10)
        data = counts_of(world, world.pulse(16, 30), drift=0.05, copies=3)
        choice = pm.choose_pulses(data, contrast=1, bootstrap=0)
        plain = pm.date_pulses(data, contrast=1, method="likelihood", bootstrap=0)
        assert len(choice.dating.verdicts) == 2 and not choice.dating.check.fails
        found.append([own.fit.model.times[1] for own in (choice.dating, plain)])
    ours, theirs = np.transpose(found)
    assert_mean_is(ours, 30, errors=3)
    assert ours.std() < 5 and theirs.min() > 45


def test_people_of_uneven_ancestry_are_dated_by_both_curves():
    found = []
    for seed in range(8):
        world = World(np.random.default_rng(seed), sites=4000, chromosomes=10)
        data = counts_of(world, np.vstack([world.pulse(8, 20, share) for share in (0.1, 0.5)]))
        found.append([pm.date_pulses(data, bootstrap=0).to_frame()["time"][1], pm.date_by_decay(data).fit.times[0]])
    assert_mean_is(found, 20, errors=3)
    assert np.std(found, axis=0).max() < 3


def test_the_jackknife_of_the_decay_is_near_that_of_leaving_out_each_chromosome(one_pulse):
    whole, times = pm.date_by_decay(one_pulse).to_frame().iloc[0], []
    for sites in one_pulse.chromosomes.values():
        counts = one_pulse.counts.copy()
        counts[sites.start : sites.stop] = 0
        times.append(pm.date_by_decay(replace(one_pulse, counts=counts)).fit.times[0])
    assert whole["standard_error"] == pytest.approx(np.std(times) * np.sqrt(11), rel=0.2)


def test_steady_flow_is_told_from_a_pulse_and_two_pulses_are_found_by_either_curve():
    world = World(np.random.default_rng(1), sites=12_000, chromosomes=20, fst=0.4)
    flow = migrated(world, 30, {ago: [0.012, 0] for ago in range(1, 40)} | {40: [0.012, 0.988]})
    two = counts_of(world, migrated(world, 30, {60: [0.2, 0.8], 7: [0.15, 0]}))
    assert pm.date_pulses(counts_of(world, flow), bootstrap=0).flows == {"A": "steady flow"}
    assert pm.date_pulses(counts_of(world, world.pulse(30, 20)), bootstrap=0).flows == {"A": "pulses"}
    for frame in (pm.choose_pulses(two).dating.to_frame()[1:], pm.date_by_decay(two, pulses=2).to_frame()):
        np.testing.assert_allclose(frame["time"], [60, 6], rtol=0.4)  # a migrant's own meiosis mixes nothing


def test_five_sources_come_in_their_order():
    world = World(np.random.default_rng(1), sites=5000, chromosomes=10, sources=5, fst=0.4)
    arrivals = {60: [0, 0.5, 0, 0, 0.5], 25: [0.3, 0, 0, 0, 0], 11: [0, 0, 0, 0.25, 0], 5: [0, 0, 0.2, 0, 0]}
    found = pm.date_pulses(counts_of(world, migrated(world, 16, arrivals)), bootstrap=0).to_frame()
    assert found["source"][2:].tolist() == ["A", "D", "C"]
    np.testing.assert_allclose(found["time"][1:], [60, 24, 10, 4], rtol=0.35)


@pytest.mark.usefixtures("in_tmp_path")
def test_a_date_that_the_decay_contradicts_is_no_finding(one_pulse, tmp_path):
    for time, verdict in ((25, "fits"), (70, "does not fit")):
        pm.write_dating(pm.date_pulses(one_pulse, pulses=[("A", time)], bootstrap=0), verdict)
        results = json.loads((tmp_path / verdict / "results.json").read_text())
        assert results["verdict"] == verdict
        assert results["dating"]["check"][0]["expected"] == pytest.approx(time, rel=0.05)
    assert "two methods disagree" in (tmp_path / verdict / "report.html").read_text()


def test_samples_of_different_ages_are_dated_from_the_youngest():
    found = []
    for seed in range(6):
        world = World(np.random.default_rng(seed), sites=4000, chromosomes=10)
        data = counts_of(world, np.vstack([world.pulse(8, 10), world.pulse(8, 40)]))
        ages = dict(zip(data.samples, [1900] * 8 + [1000] * 8, strict=True))
        found.append(pm.date_pulses(data, generation_time=30, ages=ages, bootstrap=0).to_frame()["years"][1])
    assert_mean_is(found, 2200, errors=3)
    assert np.std(found) < 120


def test_the_generation_times_error_widens_only_the_years(one_pulse):
    sure, unsure = (pm.date_pulses(one_pulse, generation_time=own).to_frame().iloc[1] for own in (28, (28, 7)))
    assert sure["years_upper"] == pytest.approx(28 * sure["time_upper"]) and sure["time"] == unsure["time"]
    spreads = [np.log(own["years_upper"] / own["years_lower"]) / 3.92 for own in (sure, unsure)]
    assert spreads[1] == pytest.approx(np.hypot(spreads[0], 0.25), rel=0.2)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("a1 4500\nb2 0\n", None),
        ("Ages\r\nSample ID;Age BP\r\nB2;0\r\n\r\nA1;4500,0\r\n", None),
        ("a1\t4,500\nb2\t0\n", "line 1: 4,500 may be thousands"),
        ("a1 4500\n", "no age for b2"),
        ("a1 -2550\nb2 0\n", "gives a1 an age of -2550"),
        ("a1 4500\nb2 0\na1 100\n", "line 3: a1 has another age"),
    ],
)
def test_a_file_of_ages_is_read_as_typed_or_refused(text, fault, tmp_path):
    (file := tmp_path / "ages.txt").write_bytes(text.encode())
    if fault is None:
        assert Chronology.of(["a1", "b2"], 29, file).ages.tolist() == [4500, 0]
        return
    with pytest.raises(pm.PymethisError, match=fault):
        Chronology.of(["a1", "b2"], 29, file)


@pytest.mark.usefixtures("in_tmp_path")
def test_the_command_dates_one_ancient_genome_in_years_by_decay(command, tmp_path):
    world = World(np.random.default_rng(1), sites=12_000, chromosomes=20)
    file, _ = world.write(".", world.panels() | {"M": Seen(world.pulse(1, 20))})
    flags = "--populations pops.tsv --admixed M --sources A B --rate 1e-8 --method decay --generation-time 28 2"
    assert not command("date", file, *flags.split(), "--ages", "M0=4000", "--out", "out")[0]
    results = json.loads((tmp_path / "out/results.json").read_text())
    pulse = results["pulses"][1]
    assert results["dating"]["method"] == "decay" and pulse["years_lower"] < 4560 < pulse["years_upper"] < 5500


def test_a_fit_stops_once_its_result_is_not_wanted(one_pulse):
    chain, model = Chain(one_pulse), PulseModel((1, 0), np.array([np.inf, 25]), np.array([0.7, 0.3]), 1e4)
    began, ended = threading.Event(), threading.Event()

    def work(is_endless):
        if not is_endless:
            return began.wait()
        try:
            for _ in range(100_000):
                began.set()
                chain.log_likelihood(model)
        finally:
            ended.set()

    results = map_in_threads(work, [False, True], 2)
    next(results)
    results.close()
    assert ended.wait(5)


def test_counts_that_a_script_changed_do_not_take_their_curves_from_the_files_denser_sites(tmp_path):
    groups = {"admixed": "ACB", "sources": ["YRI", "GBR"], "populations": tmp_path / "acb/populations.tsv"}
    counts = pm.read_allele_counts(pm.write_example(tmp_path / "acb").with_name("genotypes.bed"), rate=1.2e-8, **groups)
    assert len(counts.densest.positions) > len(counts.positions)
    for change in ({"counts": counts.counts[:, ::-1]}, {"distances": 2 * counts.distances}):
        changed = replace(counts, **change)
        assert changed.densest is changed
