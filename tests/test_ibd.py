"""IBD segments: against msprime and a plain twin, from hap-ibd's files, and in a study."""

import itertools
import json
import math
from dataclasses import replace
from pathlib import Path

import msprime
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence.cohort import as_cohort
from pymethis.evidence.ibd.ibd_design import _cut, _shared
from pymethis.simulation.jobs import Simulator, prepare_job

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")]
EXACT = {"max_overshoot": 0, "max_break_rate": 0}
CENTIMORGANS = 100


def write_map(chromosomes):
    rows = [f"{name} . {cm} {1 + cm * 10**6}\n" for name in chromosomes for cm in (0, 50, CENTIMORGANS)]
    Path("x.map").write_text("".join(rows))
    return "x.map"


def write_ibd(rows, path="x.ibd"):
    """Each row is (sample, haplotype, sample, haplotype, chromosome, start, end), in cM."""
    lines = [(*row[:5], 1 + round(row[5] * 1e6), 1 + round(row[6] * 1e6), f"{row[6] - row[5]:.3f}") for row in rows]
    Path(path).write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return path


def msprime_rows(size, generations, flow, source_size, people, seed):
    """What a perfect detector of 2 cM or more reports of one chromosome, by msprime's Wright-Fisher model."""
    demography = msprime.Demography()
    for name, count in {"A": source_size, "B": source_size, "MIX": size}.items():
        demography.add_population(name=name, initial_size=count)
    demography.set_migration_rate("MIX", "B", flow)
    demography.add_migration_rate_change(generations + 0.5, rate=0)
    demography.add_admixture(generations + 0.5, derived="MIX", ancestral=["A", "B"], proportions=[0.7, 0.3])
    trees = msprime.sim_ancestry(
        {"MIX": people},
        demography=demography,
        model="dtwf",
        sequence_length=CENTIMORGANS * 1e6,
        recombination_rate=1e-8,
        end_time=120,
        random_seed=seed,
    )
    for (one, other), found in trees.ibd_segments(max_time=119, store_segments=True).items():
        lefts, rights = (
            np.sort(found.left) / 1e6,
            np.sort(found.right) / 1e6,
        )  # it also cuts where only the path changes
        is_new = lefts[1:] > rights[:-1]
        for start, end in zip(lefts[np.append(True, is_new)], rights[np.append(is_new, True)], strict=True):
            if end - start >= 2 and one // 2 != other // 2:
                yield f"p{one // 2}", 1 + one % 2, f"p{other // 2}", 1 + other % 2, 1, start, end


def read(path, people, **options):
    names, options = [f"p{n}" for n in range(people)], {"chromosomes": [1], "min_length": 4} | options
    return pm.read_ibd(path, genetic_map=write_map([1, 2]), people=names, sources=["A", "B"], **options)


def scenario(size, generations=10, flow=0.0):
    contributions = {"B": pm.Constant(share=flow)}
    return pm.Scenario(name="x", size=size, generations=generations, founding={"A": 0.7}, contributions=contributions)


def z_scores(size, generations, flow, source_size, *, simulated_size=None, replicates=100, people=20):
    """How many standard errors the mean of each statistic lies from msprime's."""
    theirs = []
    for seed in range(1, replicates + 1):
        path = write_ibd(msprime_rows(size, generations, flow, source_size, people, seed))
        data = read(path, people, source_size=source_size, **EXACT)
        theirs.append(pm.summarize(data))
    data = replace(data, design=replace(data.design, reported=2.0))
    job = prepare_job(as_cohort(data), 1)
    history, simulator = scenario(simulated_size or size, generations, flow).histories({})[0], Simulator(job, 1)
    states = job.random_states(rows=np.arange(10 * replicates))
    theirs = pd.DataFrame(theirs)
    ours = [simulator.summarize(simulator.sample(history, state, related=True)[1]) for state in states]
    ours = pd.DataFrame(ours, columns=theirs.columns)
    return (ours.mean() - theirs.mean()) / np.sqrt(ours.var() / len(ours) + theirs.var() / len(theirs))


@pytest.mark.parametrize(
    "history", [(300, 10, 0.0, 5000), (200, 20, 0.1, 2000), (5000, 4, 0.0, 3000)], ids=["pulse", "flow", "sources"]
)
@pytest.mark.slow
def test_the_statistics_are_those_of_msprimes_segments(history):
    assert z_scores(*history).abs().max() < 3.5


@pytest.mark.slow
def test_that_comparison_sees_a_wrong_size():
    assert z_scores(300, 10, 0.0, 5000, simulated_size=400).abs().max() > 5


@given(st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(1, 12))
def test_shared_runs_are_those_of_a_base_by_base_comparison(seed, gametes, shortest):
    random, spans, pieces, painted = np.random.default_rng(seed), np.array([30, 17], np.uint32), [], {}
    for (chromosome, span), haplotype in itertools.product(enumerate(spans), range(6)):
        ends = np.unique([*random.integers(1, span, 4), span])
        holders = random.integers(gametes, size=len(ends))
        pieces += zip(ends, holders, strict=True)
        painted[chromosome, haplotype] = np.repeat(holders, np.diff(ends, prepend=0))
    expected = set()
    for chromosome, (one, other) in itertools.product(range(2), itertools.combinations(range(6), 2)):
        is_shared = (painted[chromosome, one] == painted[chromosome, other]) & (one // 2 != other // 2)
        edges = np.flatnonzero(np.diff(is_shared, prepend=False, append=False)).reshape(-1, 2)
        expected |= {(one, other, chromosome, start, end) for start, end in edges if end - start >= shortest}
    found = _shared(np.array(pieces, np.int32), 6, gametes, spans, np.full(2, shortest, np.int32))
    assert sorted(map(tuple, found.tolist())) == sorted(expected)


def test_cuts_are_a_poisson_process():
    starts, rate, shortest = np.zeros(20_000), 0.15, 2.0
    _, lefts, rights = _cut(starts, starts + 30, rate, shortest, np.random.default_rng(1))
    assert len(lefts) / len(starts) == pytest.approx(
        (1 + rate * (30 - shortest)) * math.exp(-rate * shortest), rel=0.01
    )
    assert (rights - lefts).min() >= shortest
    assert _cut(starts, starts + 30, 0.0, shortest, np.random.default_rng(1))[2].tolist() == [30] * len(starts)


def test_a_switch_error_is_mended_and_short_segments_and_x_are_left_out():
    rows = [("p0", 1, "p1", 1, 1, 10, 13), ("p1", 2, "p0", 1, 1, 13.4, 16), ("p0", 1, "p2", 1, 1, 30, 33.5)]
    rows += [("p1", 1, "p2", 2, "chr1", 50, 57), ("p1", 1, "p2", 2, "X", 50, 57), ("p1", 1, "other", 2, 1, 0, 40)]
    data = read(write_ibd(rows), 4)
    seen = data.observed_sample()
    assert (seen.first.tolist(), seen.second.tolist()) == ([0, 1], [1, 2])
    np.testing.assert_allclose(seen.lengths, [6, 7])
    assert pm.summarize(data)["ibd.pairs"] == 2 / 6 and "dropped 1 segment" in repr(data)


def test_a_pair_of_close_relatives_changes_nothing_but_the_number_of_pairs():
    rows = [row for row in msprime_rows(300, 10, 0, 5000, 30, 1) if row[:3:2] != ("p0", "p1")]
    before, after = (pm.summarize(read(write_ibd(some), 30)) for some in (rows, [*rows, ("p0", 1, "p1", 1, 1, 0, 95)]))
    np.testing.assert_allclose(after, before, atol=0.01)


def test_the_shortest_length_follows_what_the_detector_found():
    random = np.random.default_rng(1)
    lengths = 2 + random.exponential(6, 6000)

    def min_length(kept):
        rows = [(f"p{n % 20}", 1, f"p{20 + n % 19}", 1, 1, 1, 1 + min(cm, 90)) for n, cm in enumerate(lengths[kept])]
        return read(write_ibd(rows), 39, min_length=None).design.min_length

    assert min_length(lengths > 0) == 4 and min_length(lengths > 6) == 7
    assert 9 <= min_length(random.random(len(lengths)) < (lengths / 9) ** 4) <= 10  # as with sparse markers
    with pytest.raises(pm.PymethisError, match="min_length must be from 6"):
        min_length(lengths > 6), read("x.ibd", 39, min_length=3)


def test_someone_whom_hap_ibd_never_saw_is_dropped():
    data = read(write_ibd(msprime_rows(100, 10, 0, 5000, 20, 1)), 22, exclude=["p3"])
    assert len(data.names) == 19 and "2 people: not in the file of IBD segments (p20, p21)" in repr(data)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("p0 1 p1 1 1 1 9000001 18.0\n", {}, "differ from the map's by 50%"),
        ("p0 1 p1 1 1 1 9000001 25.3 9.0\n", {}, "hap-ibd's .ibd.gz, without a header"),
        ("p0 1 p1 1 1 1 9000001 9.0\np0 1 p1 1 1 900 1 9.0\n", {}, "line 2: the segment has no length"),
        ("p0 1 p1 1 1 1 9000001 9.0\n", {"chromosomes": None}, "too few segments.*`chromosomes`"),
        ("p0 1 p1 1 1 1 9000001 9.0\n", {"chromosomes": [1, 7]}, "does not cover chromosome 7"),
        ("a 1 b 1 1 1 9000001 9.0\n", {}, "spells their names alike"),
        ("p0 1 p1 1 1 1 9000001 9.0\n", {"source_size": (9000, 500)}, "source_size"),
    ],
)
def test_what_cannot_be_right_is_refused(text, options, message):
    Path("x.ibd").write_text(text)
    with pytest.raises(pm.PymethisError, match=message):
        read("x.ibd", 4, **options)


def test_a_study_of_segments_alone_finds_the_size():
    rows = [(*row[:4], n, *row[5:]) for n in (1, 2) for row in msprime_rows(600, 10, 0, 10_000, 40, n)]
    write_ibd(rows), write_map([1, 2])
    Path("study.toml").write_text(
        'simulations = 150\n[data]\nibd = "x.ibd"\nmap = "x.map"\nadmixed = "MIX"\nsources = ["A", "B"]\n'
        "[scenarios.x]\ngenerations = 10\nsize = { log_uniform = [200, 20000] }\nfounding = { A = 0.7 }\n"
        '[inference]\nmethod = "loclinear"\nvalidations = 20\n'
    )
    size = pm.run("study.toml", out="out", engine="builtin").posterior.to_frame().loc["size.people"]
    assert 300 < size["lower"] < 600 < size["upper"] < 1200
    results = json.loads(Path("out/results.json").read_text())
    assert results["data"]["ibd"]["min_length"] == 4 and len(results["people"]) == 40
    assert "shared identical by descent" in Path("out/report.html").read_text()


def test_segments_leave_the_other_columns_as_they_were(data, scenarios):
    rows = [(data.names[n], 1, data.names[n + 1], 1, 1, 5 * n, 5 * n + 6) for n in range(8)]
    segments = pm.read_ibd(write_ibd(rows), genetic_map=write_map([1]), people=data.names[::-1], chromosomes=[1])

    def mine(sample):
        return {"longest": sample.ibd.lengths.max(initial=0)}

    alone = pm.simulate(scenarios, like=data, simulations=5, seed=1).frame
    both = pm.simulate(scenarios, like=(segments, data), simulations=5, seed=1, statistics=[mine])
    pd.testing.assert_frame_equal(both.frame[alone.columns], alone)
    assert both.provenance.observed["longest"] == pytest.approx(6) and both.frame["ibd.total"].nunique() > 10
