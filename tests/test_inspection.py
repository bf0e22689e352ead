"""The first look, and what `date` and `run` do with it, on samples that msprime made."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import RELEASE, ROOT, assert_mean_is
from hypothesis import given
from hypothesis import strategies as st
from other_simulator import Seen, World

import pymethis as pm
from pymethis.evidence.inspection.hybrids import _log_likelihoods
from pymethis.evidence.inspection.inspection import FOREIGN, MISPLACED, RELATED
from pymethis.pedigree.ancestors import draw_pedigree

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")]
F1 = (0, 1)
CLASSES = {"parent A": (0, 0), "F1": F1, "F2": (F1, F1), "backcross to A": (F1, 0), "backcross to B": (F1, 1)}


@pytest.fixture
def world():
    return World(np.random.default_rng(1), sites=4000)


def look(world, groups, **options):
    file, named = world.write(".", groups)
    return pm.inspect(file, **named, rate=1e-8, **options)


def dated(world, groups, bootstrap=40, **options):
    file, named = world.write(".", groups)
    counts = pm.read_allele_counts(file, **named, **{"rate": 1e-8} | options)
    dating = pm.date_pulses(counts, founder="B", bootstrap=bootstrap)
    return dating.to_frame().iloc[1], dating


def dropped(found, reason):
    return set(found.people.index[found.people["status"] == reason])


def write_study(scenario="generations = [5, 60]\nsize = 1000", data=""):
    keys = 'genotypes = "data.vcf"\npopulations = "pops.tsv"\nadmixed = "M"\nsources = ["A", "B"]'
    Path("study.toml").write_text(f"[data]\n{keys}\n{data}\n[scenarios.pulse]\n{scenario}\n")
    return pm.read_study("study.toml")


def test_ancestry_is_unbiased_with_small_panels_and_its_errors_are_its_spread(world):
    people = look(world, world.panels(5) | {"M": Seen(world.unrelated([0.8, 0.2] @ world.frequencies, 60))}).people[10:]
    assert people["ancestry.A"].mean() == pytest.approx(0.8, abs=0.03)
    assert people["ancestry.A"].std() == pytest.approx(people["error.A"].mean(), rel=0.4)


def test_f3_is_that_of_its_definition(world):
    groups = world.panels() | {"M": Seen(world.pulse(20, 30))}
    found = look(world, groups, max_kinship=1)
    a, b, m = (groups[name].alleles.mean(axis=(0, 1)) for name in "ABM")
    diversity = m * (1 - m) * 40 / 39
    f3 = ((m - a) * (m - b) - diversity / 40).sum() / (2 * diversity.sum())
    assert found.tests.set_index("test")["value"]["f3"] == pytest.approx(f3, abs=0.001)


def test_linkage_shows_admixture_that_drift_hides_from_f3(world):
    tests = look(world, world.panels() | {"M": Seen(world.pulse(20, 30, share=0.05, size=400))}).tests
    assert tests.set_index("test")["shows_admixture"].to_dict() == {"f3": False, "linkage": True, "mismatches": False}


def test_without_linkage_mismatches_show_it(world):
    world.write(".", world.panels() | {"M": Seen(world.pulse(20, 40, share=0.5, size=60))}, contigs=2000)
    assert write_study().read_inspection().inspection.tests["shows_admixture"].tolist() == [False, True]


@pytest.mark.parametrize("name", ["run", "date"])
def test_a_drifted_sister_gets_no_history_and_no_date(world, name, command):
    world.write(".", world.panels() | {"M": Seen(world.unrelated(world.drifted(world.frequencies[0], 0.1), 20))})
    write_study(data="rate = 1e-8")
    assert not command(name, "study.toml", "--out", "out")[0]
    results = json.loads(Path("out/results.json").read_text())
    assert (results["verdict"], results["dating"], results["posterior"]) == ("not admixed", None, {})
    assert results["warnings"][0] in Path("out/report.html").read_text().replace("&#39;", "'")
    assert pm.date("study.toml", out="other", assume_admixed=True, pulses=["B"], bootstrap=0).dating


def test_mislabelled_and_admixed_source_people_are_named_and_the_date_is_right(world):
    groups = world.panels() | {"M": Seen(world.pulse(30, 30))}
    groups["A"] = [groups["A"], Seen(world.unrelated(world.frequencies[1], 4))]
    groups["B"] = [groups["B"], Seen(world.cross(F1, (F1, 1), (0, 0)))]
    pulse, dating = dated(world, groups)
    assert dropped(dating.chain.data.inspection, MISPLACED) == {"A25", "A26", "A27", "A28", "B25", "B26", "B27"}
    assert pulse["time"] == pytest.approx(30, rel=0.15)
    assert look(world, groups, keep_outliers=True, max_kinship=1).is_used.all()


def test_a_panel_that_is_all_admixed_is_unmixed(world):
    pulse, dating = dated(
        world, world.panels() | {"B": Seen(world.pulse(25, 20, 0.25)), "M": Seen(world.pulse(30, 30))}
    )
    assert dating.chain.data.unmixed == (("B", "A", pytest.approx(0.25, abs=0.06)),)
    assert (pulse["time"], pulse["share"]) == pytest.approx((30, 0.3), rel=0.17)


@pytest.mark.parametrize("is_ancient", [False, True])
def test_people_with_ancestry_from_elsewhere_are_dropped(is_ancient):
    world = World(np.random.default_rng(2), sources=3, sites=12_000)
    mixed = Seen(np.vstack([world.pulse(30, 20), world.cross((2, (2, 1)), (2, 2))]))
    groups = {name: world.panels()[name] for name in "AB"}
    found = look(world, groups | {"M": mixed.pseudo_haploid(world.random) if is_ancient else mixed})
    assert dropped(found, FOREIGN) == {"M30", "M31"} and "M30, M31" in found.cautions()[0]


@pytest.mark.parametrize("is_ancient", [False, True])
def test_villagers_and_hybrids_stay_and_siblings_go(is_ancient):
    world = World(np.random.default_rng(3), chromosomes=20, sites=8000)
    villages = np.vstack([world.unrelated(world.drifted(world.frequencies[0], 0.1), 10) for _ in range(6)])
    zone = world.cross(*[F1] * 10, *[(F1, F1)] * 10, *[("0a", "1a")] * 2, *[("1b", "1c")] * 2)
    groups = world.panels() | {"A": Seen(villages), "M": Seen(zone)}
    found = look(world, {name: own.pseudo_haploid(world.random) if is_ancient else own for name, own in groups.items()})
    assert found.relatives[["one", "other"]].to_numpy().tolist() == [["M20", "M21"], ["M22", "M23"]]
    assert len(dropped(found, RELATED)) == (~found.is_used).sum() == 2


def test_real_relatives_and_native_american_ancestry_are_found():
    if not (folder := ROOT.parent / "shared/data/kg3_combined").exists():
        pytest.skip("the real data are not in ../shared/data")
    found = pm.inspect(folder / "all.bed", admixed="ASW", sources=["YRI", "GBR"])
    known = pd.read_csv(folder / "relatives.tsv", sep="\t").query("population == 'ASW' and king_kinship > 0.0884")
    assert set(found.relatives["other"] + found.relatives["one"]) == set(known["sample1"] + known["sample2"])
    assert dropped(found, FOREIGN) == {"NA20314", "NA20274", "NA20299"}


@pytest.mark.parametrize("contigs", [None, 2000], ids=["chromosomes", "unplaced"])
def test_early_hybrids_are_classed_from_100_diagnostic_snps(contigs):
    world = World(np.random.default_rng(4), sites=100, chromosomes=20)
    world.frequencies[:] = [[0], [1]]
    file, named = world.write(
        ".", world.panels() | {"M": Seen(world.cross(*[*CLASSES.values()] * 12))}, contigs=contigs
    )
    people = pm.inspect(file, **named).people
    assert (people["status"] == "used").all() and np.mean(people["hybrid_class"][50:] == [*CLASSES] * 12) >= 0.95
    assert people["interclass_heterozygosity"][51::5].min() > 0.99


def test_an_old_even_mixture_is_not_taken_for_f2s(world):
    assert set(look(world, world.panels() | {"M": Seen(world.pulse(20, 30, 0.5))}).people["hybrid_class"][50:]) == {
        "later"
    }


@given(st.integers(0, 2**32))
def test_the_likelihood_of_a_cross_is_the_product_of_its_matrices(seed):
    random = np.random.default_rng(seed)
    likelihoods, distances = random.random((40, 3, 1), np.float32), np.append(np.inf, random.exponential(0.1, 39))
    cross, state = np.column_stack([random.choice([0, 0.3, 1], 2), random.uniform(1, 9, 2)]), np.full(4, 0.25)
    for own, distance in zip(likelihoods[:, :, 0], distances, strict=True):
        steps = [
            np.eye(2) * (kept := np.exp(-rate * distance)) + (1 - kept) * np.array([1 - m, m]) for m, rate in cross
        ]
        state = state @ np.kron(*steps) * own[[0, 1, 1, 2]]
    assert _log_likelihoods(likelihoods, distances, cross[None])[0, 0] == pytest.approx(np.log(state.sum()), abs=1e-4)


def test_every_way_of_observing_in_one_file(world):
    def ways(alleles):
        calls, ancient, reads, likelihoods, haploid, tetraploid = map(Seen, np.split(alleles, 6))
        low = [replace(reads, key="AD", depth=1), replace(likelihoods, key="PL", depth=1)]
        other = [Seen(haploid.alleles[:, :1]), replace(tetraploid.merged(4), key="AD", depth=20)]
        return [calls, ancient.pseudo_haploid(world.random, missing=0.7), *low, *other]

    groups = {name: ways(own.alleles) for name, own in (world.panels(36) | {"M": Seen(world.pulse(36, 30))}).items()}
    pulse, dating = dated(world, groups)
    people = dating.chain.data.inspection.people
    assert (
        people["observed"].tolist()
        == [*np.repeat(["calls", "one allele", "reads", "reads", "calls"], 6), *["reads"] * 3] * 3
    )
    assert people["ploidy"].tolist() == ([2] * 24 + [1] * 6 + [4] * 3) * 3
    assert (pulse["time"], pulse["share"]) == pytest.approx((30, 0.3), rel=0.2)


@pytest.mark.parametrize("ploidy", [1, 2])
def test_homozygous_calls_are_of_one_chromosome_or_of_one_read(world, ploidy):
    alleles = world.pulse(30, 30)
    seen = Seen(alleles[:, [0, 0]]) if ploidy == 1 else Seen(alleles).pseudo_haploid(world.random)
    pulse, dating = dated(world, world.panels() | {"M": seen})
    assert set(dating.chain.data.ploidies) == {ploidy}
    assert (pulse["time"], pulse["share"]) == pytest.approx((30, 0.3), rel=0.2)


def test_pools_are_known_by_their_reads_as_sources_too(world):
    groups = world.panels(10) | {"M": Seen(world.pulse(10, 30))}
    pulse, dating = dated(world, {name: replace(own.merged(20), key="AD", depth=60) for name, own in groups.items()}, 0)
    assert dating.chain.data.inspection.people["ploidy"].min() >= 12 and pulse["share"] == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize("error", [0, 0.01])
def test_the_error_rate_is_fitted(world, error):
    alleles = world.pulse(30, 30)
    pulse, dating = dated(
        world, world.panels() | {"M": Seen(alleles ^ (world.random.random(alleles.shape) < error))}, 0
    )
    assert dating.chain.data.errors[0, 0] == pytest.approx(error, abs=0.003)
    assert pulse["time"] == pytest.approx(30, rel=0.12)


def test_selfers_are_dated_in_real_generations(world):
    groups = world.panels() | {"M": Seen(world.pulse(40, 60, selfing=0.8))}
    pulse, dating = dated(world, groups)
    rate = dating.chain.data.inspection.selfing
    assert rate["lower"] < 0.8 < rate["upper"] < 0.95 and 30 < pulse["time_lower"] < 60 < pulse["time_upper"] < 150
    assert dated(world, groups, 0, selfing=0.8)[0]["time"] == pytest.approx(60, rel=0.2)


def test_a_pedigree_selfs_at_its_rate():
    history = pm.Scenario(name="x", generations=6, size=5000, sources=["A", "B"], founding={"A": 0.5}).histories(
        {}, rows=1
    )[0]
    pedigree = draw_pedigree(history, 500, seed=1, selfing=0.7)
    for parents in np.split(pedigree.parents, pedigree.generation_ends)[:5]:
        assert_mean_is(parents[:, 0] == parents[:, 1], 0.7)


def test_without_a_map_the_interval_holds_a_bees_date_and_morgans_narrows_it():
    world = World(np.random.default_rng(5), sites=4000, chromosomes=16, morgans=3, bases=14 * 10**6)
    groups = world.panels() | {"M": Seen(world.pulse(20, 8))}
    pulse, _ = dated(world, groups, 100, rate=None)
    assert pulse["time_lower"] < 8 and pulse["time_upper"] > 5 * pulse["time_lower"]
    assert dated(world, groups, 0, rate=None, morgans=48)[0]["time"] == pytest.approx(8, rel=0.2)


def test_short_contigs_give_no_date_and_say_why(world):
    file, named = world.write(".", world.panels() | {"M": Seen(world.pulse(10, 10))}, contigs=600)
    results = pm.date(file, **named, rate=1e-8, out="out", bootstrap=0)
    assert results.verdict == "does not fit" and results.dating.to_frame()["time"].isna().all()
    assert "contigs are too short" in results.warnings[0]


OBSERVED = {
    "one allele": lambda world, own: own.pseudo_haploid(world.random),
    "likelihoods": lambda world, own: replace(own, key="PL", depth=1),
    "haploid": lambda world, own: Seen(own.alleles[:, :1]),
    "tetraploid": lambda world, own: replace(own.merged(4), key="AD", depth=15),
    "selfing": lambda world, own: own,
}


@pytest.mark.parametrize("way", OBSERVED)
def test_simulations_of_the_true_history_resemble_data_however_they_were_observed(world, way):
    groups = world.panels(40) | {"M": Seen(world.pulse(40, 12, selfing=0.8 * (way == "selfing")))}
    world.write(".", {name: OBSERVED[way](world, own) for name, own in groups.items()})
    study = write_study("generations = 12\nsize = 2000\nfounding.A = [0.27, 0.33]", "rate = 1e-8\nmax_r2 = 1")
    table = pm.simulate_study(study, simulations=100)
    simulated = table.frame[list(table.default_statistics)]
    deviations = ((pd.Series(table.provenance.observed) - simulated.mean()) / simulated.std()).dropna().abs()
    assert len(deviations) > 100 and np.mean(deviations > 3) < 0.03, deviations.nlargest(8)
    assert pm.sample_study(study).people["ancestry.A"].iloc[-10:].between(0.1, 0.5).mean() > 0.5


def test_reading_alone_notices_pseudo_haploids(world):
    groups = world.panels() | {"M": Seen(world.pulse(20, 12)).pseudo_haploid(world.random, missing=0)}
    file, named = world.write(".", groups)
    scenario = pm.Scenario(name="x", generations=12, size=500, sources=["A", "B"])

    def heterozygotes(sample):
        return {name: np.mean(sample.dosages(name) == 1) for name in "AM"}

    table = pm.simulate(
        scenario, like=pm.read_genotypes(file, **named), simulations=5, seed=1, statistics=[heterozygotes]
    )
    assert table.frame["M"].max() == 0 and table.frame["A"].min() > 0.1


@pytest.mark.parametrize("contigs", [None, 2000], ids=["chromosomes", "unplaced"])
def test_without_a_map_simulations_vary_the_genomes_length(world, contigs):
    file, named = world.write(".", world.panels(10) | {"M": Seen(world.pulse(60, 15))}, contigs=contigs)
    scenario = pm.Scenario(name="x", generations=15, size=2000, sources=["A", "B"], founding={"A": 0.3})

    def spreads(**options):
        table = pm.simulate(scenario, like=pm.read_genotypes(file, **named, **options), simulations=60, seed=1)
        return np.log(table.frame["var.adm.props"])

    short, unknown, long = spreads(morgans=5), spreads(), spreads(morgans=50)
    assert short.mean() > unknown.mean() > long.mean() and unknown.std() > 1.5 * long.std()


def test_the_command_writes_the_table_of_people_and_the_plots(world, command):
    world.write(".", world.panels() | {"M": Seen(world.pulse(10, 30))})
    flags = ["--populations", "pops.tsv", "--admixed", "M", "--sources", "A", "B", "--out", "out"]
    assert not command("inspect", "data.vcf", *flags)[0]
    people = pd.read_csv("out/people.tsv", sep="\t", index_col="name")
    assert len(people) == 60 and people.query("population == 'M'")["ancestry.A"].mean() == pytest.approx(0.3, abs=0.05)
    assert "Principal components" in Path("out/report.html").read_text()
    assert json.loads(Path("out/results.json").read_text())["inspection"]["admixed"]


def test_a_released_table_takes_its_data_though_the_genomes_length_is_no_longer_assumed():
    data = pm.read_study(RELEASE / "study.toml").read_data()
    choice = pm.choose(RELEASE / "reference.arrow", data, statistics="paper", trees=50, engine="builtin")
    assert data.morgans == (0.8, 8) and choice.votes.sum() == pytest.approx(1)


def test_a_narrow_peaks_replicates_are_those_of_full_refits(world, monkeypatch):
    data = dated(world, world.panels() | {"M": Seen(world.pulse(40, 30))})[1].chain.data
    quick = pm.date_pulses(data, founder="B", method="likelihood", bootstrap=20)
    monkeypatch.setattr("pymethis.hmm.fitting._NARROW", 1e-9)
    full = pm.date_pulses(data, founder="B", method="likelihood", bootstrap=20)
    ours, theirs = (np.log([model.times[1] for model in own.replicates]) for own in (quick, full))
    assert 0 < np.abs(ours - theirs).mean() < 0.15 * theirs.std()  # a full refit stops that far from its own peak


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(st.integers(0, 2**32))
def test_any_tiny_sample_is_inspected_or_refused_by_a_message_of_ours(tmp_path_factory, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("tiny")
    world = World(
        random, int(random.choice([1, 3, 20, 200])), int(random.choice([1, 5])), sources=random.integers(2, 4)
    )

    def some(frequencies):
        alleles = world.unrelated(frequencies, random.choice([1, 2, 3, 7]))[:, : random.integers(1, 3)]
        return Seen(
            alleles, random.choice(["GT", "AD", "PL"]), random.choice([0.05, 3, 20]), random.choice([0, 0.6, 1])
        )

    means = [*world.frequencies, world.frequencies.mean(axis=0)]
    names = [*"ABC"[: world.sources], "M"]
    file, named = world.write(
        folder, {name: [some(own), some(own)][: random.integers(1, 3)] for name, own in zip(names, means, strict=True)}
    )
    with contextlib.suppress(pm.PymethisError):
        found = pm.inspect(file, **named)
        assert json.dumps(found.to_dict(), allow_nan=False) and repr(found)
        assert found.people.groupby("group")["status"].agg(lambda own: (own == "used").any()).all()
