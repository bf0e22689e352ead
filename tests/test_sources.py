"""Reservoirs of every kind, and simulated samples as files."""

import msprime
import numpy as np
import pandas as pd
import pytest
from helpers import SHARED_DATA, as_dataset, assert_mean_is, make_dosages, make_lengths, needs_shared_data

import pymethis as pm
from pymethis.evidence.genotypes.snps.snp_sample import unpack_loci

SCENARIO = pm.Scenario(name="x", generations=4, size=80, contributions={"B": "constant"}, sources=["A", "B"])
PEOPLE = {"A": 6, "B": 5, "MIX": 8}


def haplotypes(reservoir, source):
    if reservoir.lengths is not None:
        return reservoir.lengths[:, source, : reservoir.rows[source]].T
    return unpack_loci(reservoir.haplotypes[source].swapaxes(0, 1), reservoir.loci)[: reservoir.rows[source]]


def arlequin(samples, diploid=False, bare=False):
    """As fastsimcoal2 writes it, or as little as MetHis needs."""
    lines = [] if bare else ["[Profile]", f"\tGenotypicData={int(diploid)}", "[Data]", "#1, 2, 3"]
    for number, rows in enumerate(samples, 1):
        lines += (
            ["{"]
            if bare
            else [f'\t\tSampleName="Sample {number}"', f"\t\tSampleSize={len(rows) >> diploid}", "\t\tSampleData= {"]
        )
        lines += [f"\t\t{row}" if diploid and i % 2 else f"{number}_{i + 1}\t1\t{row}" for i, row in enumerate(rows)]
        lines += ["", "}"]
    return "\r\n".join(lines) + "\r\n"


@pytest.mark.parametrize("layout", [{}, {"diploid": True}, {"bare": True}])
@pytest.mark.parametrize("separator", ["", " "])
def test_an_arlequin_reservoir_holds_its_haplotypes(tmp_path, layout, separator):
    random = np.random.default_rng(1)
    alleles = [random.integers(2, size=(rows, 1100)) + 498 * len(separator) for rows in (6, 4, 8)]
    (tmp_path / "x.arp").write_text(
        arlequin([[separator.join(map(str, row)) for row in rows] for rows in alleles], **layout)
    )
    reservoir = pm.read_reservoir(tmp_path / "x.arp", sources={"A": 3, "B": 1})
    np.testing.assert_array_equal(haplotypes(reservoir, 0), alleles[2])
    np.testing.assert_array_equal(haplotypes(reservoir, 1), alleles[0])


def test_sequence_keeps_its_sites_with_two_known_alleles(tmp_path):
    (tmp_path / "x.arp").write_text(arlequin([["AACAGAA", "ATGA?RC"], ["GTTAGAA", "GACAGAA"]]))
    reservoir = pm.read_reservoir(tmp_path / "x.arp", sources=["A", "B"])
    assert np.vstack([haplotypes(reservoir, s) for s in range(2)]).tolist() == [
        [0, 0, 0],
        [0, 1, 1],
        [1, 1, 0],
        [1, 0, 0],
    ]


WHOLE = arlequin([["0101", "0011", "1111", "0000"]] * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WHOLE[:-8], "cut short"),
        (WHOLE.replace("0011", "001", 1), "line 9: 3 loci, where the first haplotype has 4"),
        (WHOLE.replace("1_2\t1\t0011\r\n", ""), "a sample of 4 ends after 3"),
        (arlequin([["10 12", "10 ?"]] * 2), r"line 9: '\?' is not an allele's length"),
        (arlequin([["01"]] * 3), "Say which stands for each source"),
        ("Nothing here\n", "holds no haplotypes"),
    ],
    ids=range(6),
)
def test_a_faulty_reservoir_says_why(tmp_path, text, message):
    (tmp_path / "x.arp").write_text(text)
    with pytest.raises(pm.PymethisError, match=message):
        pm.read_reservoir(tmp_path / "x.arp", sources=["A", "B"])


@needs_shared_data
def test_the_public_arlequin_files_are_read():
    def opened(name):
        return pm.read_reservoir(SHARED_DATA / f"formats/arlequin/{name}.arp", sources={"A": 1, "B": 2})

    repeats, sequence, listed = map(opened, ("fastsimcoal2_microsat", "fastsimcoal2_dna", "haplotype_list"))
    assert (repeats.rows, repeats.loci, set(repeats.motifs)) == ((100, 100), 50, {1})
    assert haplotypes(repeats, 0)[:2, :3].tolist() == [[490, 500, 496], [492, 503, 494]]
    lines = (SHARED_DATA / "formats/arlequin/fastsimcoal2_dna.arp").read_text().splitlines()
    bases = np.array([list(line.split()[-1]) for line in lines if line.split() and len(line.split()[-1]) == 188])
    is_snp = [len(set(site)) <= 2 for site in bases.T]
    np.testing.assert_array_equal(haplotypes(sequence, 1), (bases != bases[0])[100:200, is_snp])
    assert listed.rows == (4, 6) and haplotypes(listed, 1)[:, 0].tolist() == [0, 1, 0, 1, 1, 1]
    for reservoir in (repeats, sequence):
        table = pm.simulate(
            SCENARIO,
            like=pm.planned_data(reservoir, people=PEOPLE, loci=40),
            reservoir=reservoir,
            simulations=20,
            seed=1,
        )
        assert np.isfinite(table.frame["Fst.s1.s2"]).all()


@pytest.fixture(scope="module")
def trees():
    demography = msprime.Demography()
    for name in ("A", "B", "root"):
        demography.add_population(name=name, initial_size=1000)
    demography.add_population_split(400, derived=["A", "B"], ancestral="root")
    return msprime.sim_ancestry(
        {"A": 40, "B": 30}, demography=demography, sequence_length=3e5, recombination_rate=1e-7, random_seed=1
    )


def test_simulated_sources_have_the_diversity_that_tskit_finds(trees, tmp_path):
    mutated = msprime.sim_mutations(trees, rate=3e-7, discrete_genome=False, random_seed=1)
    mutated.dump(tmp_path / "x.trees")
    reservoir = pm.read_reservoir(tmp_path / "x.trees", sources=["B", "A"])
    assert reservoir.fingerprint() == pm.read_reservoir(mutated, sources=["B", "A"]).fingerprint()
    np.testing.assert_array_equal(haplotypes(reservoir, 0), mutated.genotype_matrix()[:, mutated.samples(1)].T)
    design = pm.planned_data(pm.read_reservoir(mutated, sources=["A", "B"]), people=PEOPLE, loci=300)
    table = pm.simulate(SCENARIO, like=design, reservoir=reservoir, simulations=1500, seed=1)
    diversity = mutated.diversity([mutated.samples(0), mutated.samples(1)], span_normalise=False) / mutated.num_sites
    assert_mean_is(table.frame[["mean.het.s1", "mean.het.s2"]], diversity)
    with pytest.raises(pm.PymethisError, match="does not record the observed"):
        pm.estimate(table, engine="builtin")


def test_a_tree_sequence_may_hold_microsatellites(trees):
    mutated = msprime.sim_mutations(
        trees.keep_intervals([[0, 12]]), rate=1e-3, model=msprime.SMM(lo=5, hi=40), random_seed=1
    )
    reservoir = pm.read_reservoir(mutated, sources=["A", "B"], motif=2)
    expected = [2 * variant.states()[:80].astype(int) for variant in mutated.variants()]
    np.testing.assert_array_equal(haplotypes(reservoir, 0).T, expected)


@pytest.mark.parametrize(
    "genotypes", [make_dosages((6, 5, 8), 60), make_lengths((6, 5, 8), 9)], ids=["snps", "lengths"]
)
def test_named_frequencies_are_matched_to_the_datas_loci(genotypes, tmp_path):
    data = as_dataset(genotypes, (6, 5, 8))
    if genotypes.ndim == 2:
        frame = pd.DataFrame({"SNP": data.sites["name"]})
        frame[["A", "B"]] = data.sample.frequencies()[:2].T
    else:
        alleles = data.sample.alleles()
        frame = pd.DataFrame({"Locus": data.sites["name"][alleles.loci], "Allele": alleles.lengths})
        frame[["A", "B"]] = alleles.dosages.frequencies()[:2].T
    extra = frame[frame.iloc[:, 0] == "L1"].replace("L1", "spare")
    pd.concat([extra, frame.sort_values(frame.columns[0], kind="stable")]).iloc[:, ::-1].to_csv(
        tmp_path / "f.csv", index=False
    )
    reservoir, job = (
        pm.read_reservoir(tmp_path / "f.csv", sources=["B", "A"]),
        {"like": data, "simulations": 20, "seed": 1},
    )
    given = pm.simulate(SCENARIO, reservoir=reservoir, out=tmp_path / "t.arrow", **job)
    pd.testing.assert_frame_equal(given.frame, pm.simulate(SCENARIO, reservoir=pm.Reservoir.of_data(data), **job).frame)
    with pytest.raises(pm.PymethisError, match="another reservoir"):
        pm.simulate(SCENARIO, out=tmp_path / "t.arrow", **job)
    with pytest.raises(pm.PymethisError, match="but not L0"):
        pm.simulate(SCENARIO, reservoir=pm.read_reservoir(frame[frame.iloc[:, 0] != "L0"], sources=["A", "B"]), **job)


def test_a_reservoir_that_cannot_serve_says_why(tmp_path):
    (tmp_path / "x.arp").write_text(WHOLE)
    reservoir = pm.read_reservoir(tmp_path / "x.arp", sources=["A", "B"])
    for genotypes, message in [
        (make_dosages((6, 5, 8), 60), "has 4 loci, and 60 are to be simulated"),
        (make_dosages((6, 5, 8), 4), "4 haplotypes of A, and a sample of 6 needs 12"),
        (make_lengths((6, 5, 8), 4), "holds snps"),
    ]:
        with pytest.raises(pm.PymethisError, match=message):
            pm.simulate(SCENARIO, like=as_dataset(genotypes, (6, 5, 8)), reservoir=reservoir, seed=1)
    with pytest.raises(pm.PymethisError, match="row 1: a frequency is missing or outside 0 to 1"):
        pm.read_reservoir(pd.DataFrame({"A": [0.1, 35], "B": [0.2, 0.3]}), sources=["A", "B"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("locus,A,B\nrs1,#DIV/0!,0.5\nrs2,0.1,0.2\n", "line 2: A is '#DIV/0!'"),
        ("locus,GBR,YRI\nrs1,0.3,0.5\nrs2,0.1,0.2\n", "Say which stands for each source"),
        ("locus,allele,A,B\nx,100,0.3,0.5\nx,102,0.1,0.5\n", "frequencies of x do not sum to 1"),
    ],
)
def test_an_unclear_frequency_table_is_not_guessed_at(tmp_path, text, message):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(pm.PymethisError, match=message):
        pm.read_reservoir(tmp_path / "f.csv", sources=["A", "B"])


def test_a_reservoir_with_far_more_loci_is_thinned_alike_in_each_source():
    random = np.random.default_rng(1)
    rows = list(np.packbits([random.integers(2, size=40_000, dtype=bool)] * 12, axis=1, bitorder="little"))
    reservoir = pm.Reservoir.of_snps("x", {"A": rows, "B": rows[:10]}, 40_000)
    sample = pm.simulate_dataset(
        SCENARIO, like=pm.planned_data(reservoir, people=PEOPLE, loci=500), reservoir=reservoir, seed=1
    ).sample
    assert (sample.dosages() == sample.dosages()[0]).all() and 0.8 < sample.dosages().mean() < 1.2


@pytest.mark.parametrize(
    "genotypes", [make_dosages((6, 5, 7, 8), 3000), make_lengths((6, 5, 7, 8), 600)], ids=["snps", "lengths"]
)
def test_a_saved_sample_is_its_row_of_the_table_with_its_true_ancestry(genotypes, tmp_path):
    genotypes[2, 1] = genotypes[20, 5] = -1
    data = as_dataset(genotypes, (6, 5, 7, 8))
    scenario = pm.Scenario(
        name="x", generations=3, size=80, contributions={"C": pm.Constant(share=0.2)}, sources=data.sources
    )
    simulated = pm.simulate_dataset(scenario, like=data, seed=4, row=2)
    simulated.write(tmp_path)
    files = {"populations": tmp_path / "populations.tsv", "admixed": "MIX", "sources": data.sources}
    saved = pm.read_genotypes(tmp_path / "genotypes.vcf.gz", motif=2 if genotypes.ndim == 3 else None, **files)
    found = pd.concat([pd.read_csv(tmp_path / "parameters.tsv", sep="\t").iloc[0], pm.summarize(saved)])
    row = pm.simulate(scenario, like=data, simulations=3, seed=4).rows("x").iloc[2]
    pd.testing.assert_series_equal(found, row, check_names=False)

    cells = pd.read_csv(tmp_path / "genotypes.vcf.gz", sep="\t", comment="#", header=None).to_numpy()[6:, 9:]
    copies = np.array([[cell.partition(":")[2].split(",") for cell in row] for row in cells], int)
    assert (copies.sum(axis=2) == 2).all()
    assert_mean_is(copies / 2, pd.read_csv(files["populations"], sep="\t").filter(like="ancestry").to_numpy())
    with pytest.raises(pm.PymethisError, match="another job"):
        pm.simulate_dataset(scenario, like=data, seed=5).write(tmp_path)


@pytest.mark.parametrize("finite", [False, True])
def test_each_genotypes_ancestry_explains_its_alleles(finite):
    reservoir = pm.read_reservoir(pd.DataFrame({"A": [1.0] * 2000, "B": 0.0}), sources=["A", "B"])
    if finite:
        reservoir = pm.Reservoir.of_snps(
            "x", {"A": [np.full(250, 255, np.uint8)] * 20, "B": [np.zeros(250, np.uint8)] * 30}, 2000
        )
    truth = pm.simulate_dataset(
        SCENARIO, like=pm.planned_data(reservoir, people=PEOPLE, loci=900), reservoir=reservoir, seed=3, row=1
    )
    np.testing.assert_array_equal(truth.locus_ancestry(), [truth.sample.dosages(), 2 - truth.sample.dosages()])
    assert (truth.sample.dosages() == 1).any()
