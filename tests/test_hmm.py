"""The hidden Markov model, against enumeration and against Ancestry_HMM."""

import gzip
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import plain_hmm
import pytest
from helpers import ORACLE, hmm_inputs
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import betaln

import pymethis as pm
from pymethis.compat.ancestry_hmm import design_of, parse_flags, run_program
from pymethis.hmm import chain as chain_module
from pymethis.hmm.chain import Chain
from pymethis.hmm.pulse_model import PulseModel, state_count, states

SETS = ORACLE / "ancestry-hmm"


def random_case(seed, sources, ploidy, samples, sites, **options):
    random = np.random.default_rng(seed)
    shares, times = (
        random.dirichlet([3] * len(sources)),
        random.permutation([np.inf, *random.uniform(2, 300, len(sources) - 1)]),
    )
    seen = random.integers((ploidy if options.get("genotypes") else 6) + 1, size=(sites, samples))
    first = random.binomial(seen, 0.5)
    data = pm.AlleleCounts.of_chromosome(
        {str(source): random.integers(1, 30, (sites, 2)) for source in set(sources)},
        np.dstack([first, seen - first]),
        centimorgans=random.exponential(0.5, sites).cumsum(),
        ploidy=ploidy,
        **options,
    )
    return data, PulseModel(sources, times, shares, random.uniform(100, 10_000))


def all_posteriors(chain, model):
    parts = {}
    for samples, _, found in chain.posteriors(model):
        for place, sample in enumerate(samples):
            parts.setdefault(sample, []).append(found[:, :, place].copy())
    return {sample: np.vstack(some) for sample, some in parts.items()}


def test_rates_are_those_of_the_worked_example():
    found = PulseModel((0, 1, 2), np.array([np.inf, 200, 20]), np.array([0.5, 0.3, 0.2]), 500).rates()
    expected = [[0, 66.735508, 3.960265], [111.225847, 0, 3.960265], [9.900663, 5.940398, 0]]
    np.testing.assert_allclose(found - np.diag(found.diagonal()), expected, atol=1e-6)


@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(
        [
            ((0, 1), 1, 5),
            ((1, 0), 2, 4),
            ((0, 1, 1), 2, 3),
            ((2, 0, 1), 2, 3),
            ((0, 1), 3, 3),
            ((0, 1, 0, 1), 1, 4),
            ((0, 1), 5, 2),
        ]
    ),
    samples=st.sampled_from([1, 4]),
    genotypes=st.booleans(),
    exact=st.booleans(),
    site_errors=st.booleans(),
    has_break=st.booleans(),
    is_inbred=st.booleans(),
)
def test_small_cases_equal_enumeration(seed, shape, samples, genotypes, exact, site_errors, has_break, is_inbred):
    (sources, ploidy, sites), random = shape, np.random.default_rng(seed)
    data, model = random_case(seed, sources, ploidy, samples, sites, genotypes=genotypes)
    data.counts[:, 1:] = data.counts[:, :1]  # one enumeration serves all lanes
    data.distances[-1] += np.inf if has_break else 0
    paths = dict.fromkeys(range(samples), random.random(sites) < 0.5) if is_inbred and ploidy == 2 else {}
    errors = random.uniform(0, 0.2, (sites, 2)) if site_errors else data.errors
    data = replace(data, exact_panels=exact, errors=errors, paths=paths)
    chain, known, by_counts = Chain(data), states(ploidy, len(sources)).tolist(), Counter()
    for path, chance in plain_hmm.enumerate_paths(data, 0, model).items():
        counts = (np.bincount(pulses, minlength=len(sources)) * ploidy // len(pulses) for pulses in path)
        by_counts[tuple(known.index(state.tolist()) for state in counts)] += chance
    total, expected = sum(by_counts.values()), np.zeros((sites, len(known)))
    for path, chance in by_counts.items():
        expected[range(sites), path] += chance / total
    assert chain.log_likelihood(model) / samples == pytest.approx(np.log(total), abs=1e-5)
    for found in all_posteriors(chain, model).values():
        np.testing.assert_allclose(found, expected, atol=1e-6)
    for _, path in chain.paths(model):
        assert by_counts[tuple(path)] == pytest.approx(max(by_counts.values()), rel=1e-5)


@pytest.mark.parametrize("ploidy", [1, 2, 6])
def test_samples_give_the_same_alone_as_across_lanes(ploidy):
    data, model = random_case(1, (0, 1, 1), ploidy, 19, 300)
    together, of_one = Chain(data), {"ploidies": data.ploidies[:1], "are_genotypes": data.are_genotypes[:1]}
    alone = [Chain(replace(data, samples=("x",), counts=data.counts[:, [s]].copy(), **of_one)) for s in range(19)]
    assert together.log_likelihood(model) == pytest.approx(
        sum(chain.log_likelihood(model) for chain in alone), abs=1e-4
    )
    for sample, found in all_posteriors(together, model).items():
        np.testing.assert_allclose(found, all_posteriors(alone[sample], model)[0], atol=1e-6)
    blocks = together.by_block(model, np.array([7, 100, 300]))
    assert blocks.sum() == pytest.approx(together.by_block(model, np.array([300]))[0])


def test_binning_many_distances_hardly_moves_the_likelihood(monkeypatch):
    data, model = random_case(1, (0, 1), 2, 8, 20_000)
    binned = Chain(data).log_likelihood(model)
    monkeypatch.setattr(chain_module, "_MOST_EXACT_DISTANCES", 10**6)
    assert 0 < abs(binned - Chain(data).log_likelihood(model)) < 0.2


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("ploidy", "error"), [(2, 0), (2, 0.01), (40, 0), (40, 0.01)])
def test_no_panel_or_depth_gives_nan(ploidy, error, exact):
    random = np.random.default_rng(1)
    panels = {name: random.choice([0, 0, 1, 10**9], (400, 2)) for name in "AB"}
    counts, places = random.choice([0, 1, 65_535], (400, 5, 2)), random.choice([0, 0, 1e-9, 500], 400).cumsum()
    data = pm.AlleleCounts.of_chromosome(panels, counts, centimorgans=places, ploidy=ploidy, error=error)
    chain, model = (
        Chain(replace(data, exact_panels=exact)),
        PulseModel((0, 1), np.array([np.inf, 1]), np.array([1 - 1e-5, 1e-5]), 1e4),
    )
    assert np.isfinite(chain.log_likelihood(model))
    for found in all_posteriors(chain, model).values():
        np.testing.assert_allclose(found.sum(axis=1), 1)


def test_too_many_states_are_refused():
    with pytest.raises(pm.PymethisError, match="861 states"):
        pm.date_pulses(random_case(1, (0, 1), 40, 1, 5)[0], pulses=["1", "1"])


@pytest.fixture
def uniform_start(monkeypatch):
    """Ancestry_HMM starts each chromosome with all states alike."""
    stationary = PulseModel.transitions

    def transitions(model, ploidy, distances):
        tables = stationary(model, ploidy, distances)
        tables[:, :, -1] = 1 / len(tables)
        return tables

    monkeypatch.setattr(PulseModel, "transitions", transitions)


def expected_of(name):
    return json.loads((SETS / name / "expected.json").read_text())


def original_constant(name, flags):
    """What Ancestry_HMM adds: the panels' beta functions wherever there are reads, and a start of weight 1."""
    parsed = parse_flags([*hmm_inputs(name), *flags.split()])
    options = {"error": None if parsed["-E"] else 0.01, "min_distance": parsed["-d"]}
    data = pm.read_panel(parsed["-i"], samples=parsed["-s"], sources=len(parsed["-a"]), **options)
    panels = betaln(*np.moveaxis(data.panels + 1, 2, 0)).sum(axis=1) @ data.counts.any(axis=2).sum(axis=1)
    starts = sum(np.log(state_count(ploidy, len(design_of(parsed)[0].sources))) for ploidy in data.ploidies)
    return starts + (0 if parsed["--fix"] else panels), len(data.positions)


@pytest.fixture
def run(tmp_path, capsys):
    def call(name, flags):
        run_program([*hmm_inputs(name), *flags.split(), "--precision", "14", "--out", str(tmp_path), "--overwrite"])
        printed = capsys.readouterr()
        rows = [line.split() for line in printed.out.splitlines()[2:]]
        return np.array(rows, float), float(printed.err.split("lnl:")[1])

    return call


READ_SETS = ["one-pulse-reads", "two-pulses-one-source", "three-sources", "tetraploid-site-errors"]


@pytest.mark.parametrize("name", READ_SETS)
def test_likelihoods_and_fits_equal_the_originals(run, uniform_start, name):
    expected = expected_of(name)
    for case in expected["runs"].values():
        constant, sites = original_constant(name, case["flags"])
        assert sites == case["sites_kept"]
        assert run(name, case["flags"])[1] + constant == pytest.approx(case["lnl"], abs=1e-3)
    fit = expected["fit"]
    pulses, found = run(name, fit["flags"])
    assert found + original_constant(name, fit["flags"])[0] > fit["lnl"] - 1e-3
    theirs = sorted((pulse["time"], pulse["source"], pulse["proportion"]) for pulse in fit["pulses"])
    np.testing.assert_allclose(sorted(pulses[:, [1, 0, 2]].tolist()), theirs, rtol=0.02)


@pytest.mark.parametrize("name", READ_SETS[:3])
def test_viterbi_files_equal_the_originals(run, uniform_start, tmp_path, name):
    run(name, expected_of(name)["runs"]["at-truth"]["flags"] + " -v")
    theirs = {path.name: path.read_text() for path in (SETS / name / "at-truth").glob("*.viterbi")}
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == theirs != {}


def log_loss(text, truth):
    lines = [line.split("\t") for line in text.splitlines()]
    labels = {len(line): line for line in lines if line[0] == "chrom"}
    chances = []
    for line in lines[len(labels) :]:
        tracts = truth[line[0]]
        state = tracts["state"][tracts["last_site"].searchsorted(int(line[1]))]
        chances.append(float(line[labels[len(line)].index(state)]))
    return -np.log(np.maximum(chances, 1e-12)).mean(), [(line[:2], len(line)) for line in lines]


@pytest.mark.parametrize("name", ["one-pulse-reads", "genotypes-two-chromosomes", "inbred-paths"])
def test_posteriors_have_the_originals_layout_and_a_lower_log_loss(run, tmp_path, name):
    run(name, expected_of(name)["runs"]["at-truth"]["flags"])
    losses = []
    for sample, rows in pd.read_csv(SETS / name / "truth.tsv.gz", sep="\t", dtype={"chrom": str}).groupby("sample"):
        truth = {chromosome: {key: part[key].to_numpy() for key in part} for chromosome, part in rows.groupby("chrom")}
        ours = log_loss((tmp_path / f"{sample}.posterior").read_text(), truth)
        theirs = log_loss(
            gzip.decompress((SETS / name / f"at-truth/{sample}.posterior.gz").read_bytes()).decode(), truth
        )
        assert ours[1] == theirs[1]
        losses.append((ours[0], theirs[0]))
    assert np.less(*np.mean(losses, axis=0))


def test_inbred_lines_recover_their_time_where_the_original_gives_1985(run):
    assert run("inbred-paths", expected_of("inbred-paths")["fit"]["flags"])[0][1, 1] == pytest.approx(80, rel=0.2)
