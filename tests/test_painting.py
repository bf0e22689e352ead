"""`paint`, on mosaics of msprime's haplotypes."""

import gzip
import json
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from other_simulator import World
from phased_samples import RATE, Sample

import pymethis as pm
from pymethis.io.formats.vcf import VcfFile
from pymethis.painting import painter, reference_panels

pytestmark = pytest.mark.filterwarnings("error::pymethis.PymethisWarning")


def read_bed(path):
    return pd.read_csv(path, sep="\t").rename(columns={"#chromosome": "chromosome"})


def genotypes(path, people):
    return np.concatenate([block.calls for block in VcfFile(path).phased_blocks(people)], axis=1)


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    folder, sample = tmp_path_factory.mktemp("painted"), Sample()
    arguments = sample.write(folder)
    return sample, arguments, pm.paint(**arguments, out=folder / "out"), folder / "out"


def test_the_command_writes_each_haplotypes_tracts_and_each_persons_shares(painted, command, tmp_path):
    sample, arguments, painting, out = painted
    flags = ["--populations", arguments["populations"], "--admixed", "MIX", "--sources", "A", "B", "--rate", RATE]
    assert command("paint", arguments["source"], *flags, "--out", tmp_path, "--workers", 1, "--quiet")[0] == 0
    assert (tmp_path / "tracts.bed").read_text() == (out / "tracts.bed").read_text()
    assert np.mean(sample.called(read_bed(out / "tracts.bed")) != sample.truth) < 0.02
    shares = pd.read_csv(out / "ancestry.tsv", sep="\t", index_col="sample")
    assert np.abs(shares["B"] - sample.truth.mean(axis=(1, 2))).max() < 0.04
    results = json.loads((out / "results.json").read_text())
    assert results["painting"]["phase"] == "chromosome" and results["painting"]["repaired_switches"] == 0
    assert 0.4 < results["painting"]["miscalled"] / sample.miscalled(painting) < 2.5
    assert "mix1" in ET.parse(out / "karyogram-mix1.svg").getroot().itertext()


@pytest.mark.parametrize("file", ["painted.anc.vcf.gz", "painted.msp.tsv", "tracts.bed"])
def test_each_format_reads_back_as_the_same_ancestry(painted, file, tmp_path):
    (tmp_path / "map.txt").write_text("chr pos cM\n" + "".join(f"{n} 0 0\n{n} 25000000 100\n" for n in (1, 2)))
    ours, read = painted[2].tract_data(), pm.read_tracts(painted[3] / file, genetic_map=tmp_path / "map.txt")
    assert (read.names, read.sources) == (ours.names, ours.sources)
    assert (read.tracts.origins == ours.tracts.origins).all()
    assert np.median(np.abs(read.tracts.ends - ours.tracts.ends)) < 0.05
    assert read.design.errors == (ours.design.errors if file == "tracts.bed" else pm.CallerErrors.unknown(2))


def test_measured_errors_follow_the_sources_and_are_not_kept_for_an_edited_file(painted, tmp_path):
    _, _, painting, out = painted
    turned = pm.read_tracts(out / "tracts.bed", sources={"Second": "B", "First": "A"}).design.errors
    assert turned.lost[0][1] == painting.errors.lost[1][0] != painting.errors.lost[0][1]
    (tmp_path / "tracts.errors.json").write_bytes((out / "tracts.errors.json").read_bytes())
    (tmp_path / "tracts.bed").write_text((out / "tracts.bed").read_text().replace("mix1\t", "other\t"))
    assert pm.read_tracts(tmp_path / "tracts.bed").design.errors == pm.CallerErrors.unknown(2)
    assert pm.read_tracts(out / "tracts.bed", errors=False).design.errors is None


def test_posteriors_tile_the_chromosomes_and_are_calibrated(tmp_path):
    sample = Sample(generations=60, panel=8)
    painting = pm.paint(**sample.write(tmp_path), out=tmp_path / "out")
    rows = pd.read_feather(tmp_path / "out/posteriors.arrow")
    pd.testing.assert_frame_equal(rows[rows["sample"] == "mix3"].reset_index(drop=True), painting.posteriors("mix3"))
    chances = np.full(sample.truth.shape, np.nan)
    for (name, side, chromosome), own in rows.groupby(["sample", "haplotype", "chromosome"]):
        sites = sample.chromosomes == chromosome
        chances[int(name[3:]), side, sites] = own["p.B"].to_numpy()[own["end"].searchsorted(sample.positions[sites])]
    for low, high in ((0, 0.05), (0.05, 0.3), (0.3, 0.7), (0.7, 0.95), (0.95, 1)):
        is_in = (low < chances) & (chances <= high)
        assert sample.truth[is_in].mean() == pytest.approx(chances[is_in].mean(), abs=0.1)


def test_switch_errors_are_measured_and_repaired_and_the_vcf_keeps_the_inputs_phase(tmp_path):
    sample = Sample(generations=4)
    sample.switch_phase(0.02)
    arguments = sample.write(tmp_path)
    painting = pm.paint(**arguments, out=tmp_path / "out")
    assert painting.fit.model.switch_rate == pytest.approx(0.02, rel=0.3) and painting.phase == "none"
    assert sample.miscalled(painting) < 0.02
    switches, true = np.count_nonzero(np.diff(painting.calls, axis=0)), np.count_nonzero(np.diff(sample.truth))
    assert len(painting.tracts()) - 80 < 1.6 * true < switches
    given = genotypes(arguments["source"], range(40, 60))
    assert (genotypes(tmp_path / "out/painted.anc.vcf.gz", range(20)) == given).all()
    pm.paint(**arguments, out=tmp_path / "rephased", rephase=True)
    rephased = genotypes(tmp_path / "rephased/painted.anc.vcf.gz", range(20))
    is_swapped = painting.is_swapped.repeat(painting.windows["sites"], axis=0)
    assert (rephased == np.where(is_swapped, given[::-1], given)).all() and (rephased != given).any()


def test_three_sources_with_missing_calls_and_some_unphased_ones(tmp_path):
    sample = Sample(shares=(0.5, 0.2, 0.3))
    calls = np.where(sample.random.random(sample.calls().shape) < 0.03, sample.calls("/"), sample.calls())
    calls[sample.random.random(calls.shape) < 0.1] = "./."
    calls[100:160, :20] = "./."  # a whole panel
    assert sample.miscalled(pm.paint(**sample.write(tmp_path, calls), out=tmp_path / "out")) < 0.05
    assert b"\t.|.:" in gzip.decompress((tmp_path / "out/painted.anc.vcf.gz").read_bytes())


def test_a_mislabelled_and_an_admixed_reference_are_named_and_do_no_harm(painted, tmp_path):
    sample, donors = Sample(), Sample(panel=24, seed=2)
    sample.groups["A"][:2], sample.groups["A"][2] = donors.groups["B"][-2:], donors.groups["MIX"][0]
    with pytest.warns(pm.PymethisWarning, match=r"other ancestry: a0 \(1?\d% A\), a1 \(1?\d% A\), a2 \([5-8]\d% A\)"):
        painting = pm.paint(**sample.write(tmp_path))
    assert sample.miscalled(painting) < 1.4 * sample.miscalled(painted[2])


def test_neighbours_in_a_large_panel_do_nearly_as_well_as_all_of_it(tmp_path, monkeypatch):
    sample = Sample(generations=80, panel=110, people=6)
    arguments, errors = sample.write(tmp_path), []
    for shared in (110, 10):
        monkeypatch.setattr(reference_panels, "_MOST_SHARED", shared)
        errors.append(sample.miscalled(painting := pm.paint(**arguments)))
    assert (painting.fit.panel_shares.max(axis=1) > 0.9).all()
    few = Sample(generations=80, panel=10, people=6)
    assert errors[1] < (errors[0] + few.miscalled(pm.paint(**few.write(tmp_path)))) / 2


def test_more_people_than_fit_the_parameters_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(painter, "_MOST_HELPERS", 16)
    sample = Sample(people=37)
    assert sample.miscalled(pm.paint(**sample.write(tmp_path))) < 0.02


def test_sparse_sites_do_not_hide_a_minor_source(tmp_path):
    sample, world = Sample(people=1), World(np.random.default_rng(1), sites=1500, fst=0.1)
    frequencies, share = world.frequencies, 0.12
    sample.chromosomes, sample.positions = (
        (1 + world.positions // world.bases).astype(str),
        1 + world.positions % world.bases,
    )
    sample.groups = {name: world.unrelated(own, 60) for name, own in zip("AB", frequencies, strict=True)}
    sample.groups["MIX"] = world.pulse(60, 7, share)
    contrast = frequencies[0] - frequencies[1]
    by_moments = (sample.groups["MIX"].mean(axis=(0, 1)) - frequencies[1]) @ contrast / (contrast @ contrast)
    painting = pm.paint(**sample.write(tmp_path) | {"rate": 1e-8})
    assert painting.proportions()["A"].mean() == pytest.approx(by_moments, abs=0.015)


def test_an_absent_source_is_not_found(tmp_path):
    sample = Sample(shares=(0.6, 0.4, 0))
    assert pm.paint(**sample.write(tmp_path)).proportions()["C"].mean() < 0.005


@pytest.mark.parametrize("form", ["{}", "{0}|{0}", "{}/."])
def test_males_have_one_x_however_it_is_written(tmp_path, form):
    sample = Sample(chromosomes=("1", "X"))
    calls, on_x = sample.calls(), sample.chromosomes == "X"
    calls[np.ix_(on_x, range(0, 60, 2))] = np.where(
        np.strings.startswith(calls[on_x, ::2], "1"), form.format(1), form.format(0)
    )
    arguments = sample.write(tmp_path, calls)
    painting = pm.paint(**arguments, out=tmp_path / "out")
    called, sample.truth[::2, 1, on_x] = sample.called(painting.tracts()), -1
    assert np.mean(called[..., on_x] != sample.truth[..., on_x]) < 0.03
    for data in (painting.tract_data(), pm.read_tracts(tmp_path / "out/tracts.bed")):
        assert data.tracts.males.tolist() == [True, False] * 10
    assert list(painting.proportions()) == ["A", "B", "X.A", "X.B"]
    (tmp_path / "sex.tsv").write_text("".join(f"{name}\tmale\n" for name in sample.names))
    with pytest.raises(pm.PymethisError, match=r"a1, a3.* should have one X"):
        pm.paint(**arguments, sexes=tmp_path / "sex.tsv")


def test_x_can_be_painted_alone(tmp_path):
    sample = Sample(chromosomes=("X",))
    for own in sample.groups.values():
        own[::2, 1] = own[::2, 0]
    painting = pm.paint(**sample.write(tmp_path), out=tmp_path / "out")
    assert painting.fit.measured.miscalled < 0.05 and list(painting.proportions()) == ["X.A", "X.B"]
    assert np.mean(sample.called(painting.tracts())[:, 0] != sample.truth[:, 0]) < 0.04


@pytest.mark.parametrize("cause", ["are not phased", "little better than random"])
def test_unphased_data_are_painted_from_frequencies(tmp_path, cause):
    sample = Sample(chromosomes=("1", "2", "3"))
    sample.switch_phase(0.5)
    arguments = sample.write(tmp_path, sample.calls("/" if cause == "are not phased" else "|"))
    with pytest.warns(pm.PymethisWarning) as caught:
        painting = pm.paint(**arguments, out=tmp_path / "out", max_kinship=1)
    assert any(cause in str(warning.message) for warning in caught)
    assert sample.miscalled(painting) < 0.1 and not (tmp_path / "out/painted.msp.tsv").exists()
    assert pm.read_tracts(tmp_path / "out/tracts.bed").design.phase == "none"


def test_bcf_and_pgen_give_the_vcfs_painting(tmp_path):
    cyvcf2, pgenlib = pytest.importorskip("cyvcf2"), pytest.importorskip("pgenlib")
    sample = Sample(chromosomes=("1",), people=8, panel=10)
    is_phased = sample.random.random(sample.calls().shape) < 0.95
    arguments = sample.write(tmp_path, np.where(is_phased, sample.calls(), sample.calls("/")))
    (reader := cyvcf2.VCF(arguments["source"])).add_to_header("##contig=<ID=1>")
    writer = cyvcf2.Writer(str(tmp_path / "data.bcf"), reader, "wb")
    for record in reader:
        writer.write_record(record)
    writer.close()
    alleles = np.concatenate(list(sample.groups.values())).reshape(56, -1).T.astype(np.int32, order="C")
    with pgenlib.PgenWriter(
        bytes(tmp_path / "data.pgen"), 28, len(alleles), False, hardcall_phase_present=True
    ) as pgen:
        pgen.append_partially_phased_batch(alleles, is_phased)
    (tmp_path / "data.psam").write_text("\n".join(["#IID", *sample.names, ""]))
    (tmp_path / "data.pvar").write_text(
        "#CHROM\tPOS\tID\tREF\tALT\n" + "".join(f"1\t{at}\t.\tA\tG\n" for at in sample.positions)
    )
    expected = pm.paint(**arguments).deficits
    for name in ("data.bcf", "data.pgen"):
        assert (pm.paint(**arguments | {"source": tmp_path / name}).deficits == expected).all()


def test_bad_input_names_its_cause(painted, tmp_path):
    sample, arguments = Sample(chromosomes=("1", "2", "1"), people=2, panel=3), painted[1]
    with pytest.raises(pm.PymethisError, match=r"out of order at 1:\d+\. Sort"):
        pm.paint(**sample.write(tmp_path))
    with pytest.raises(pm.PymethisError, match="needs genetic distances"):
        pm.paint(**arguments | {"rate": None})
    (tmp_path / "map.txt").write_text("chr pos cM\n7 0 0\n7 25000000 100\n")
    with pytest.raises(pm.PymethisError, match="are not on the map"):
        pm.paint(**arguments | {"rate": None, "genetic_map": tmp_path / "map.txt"})
    with pytest.raises(pm.PymethisError, match="no sample 'nobody'"):
        pm.paint(**arguments, karyograms=["nobody"], out=tmp_path / "out")
    assert not (tmp_path / "out/report.html").exists()


def test_a_study_with_phased_genotypes_needs_no_caller(tmp_path):
    Sample(chromosomes=("1", "2", "3"), generations=6).write(tmp_path)
    text = f"""catalog = "mas-sandoval-2023"\ngenerations = 6\nsize = 100\ndating = false
        [data]\ngenotypes = "data.vcf"\npopulations = "pops.tsv"\nadmixed = "MIX"\nsources = ["A", "B"]\nrate = {RATE}
        max_kinship = 1\nkeep_outliers = true\nmax_loci = 200
        [inference]\nengine = "builtin"\nmethod = "rejection"\nvalidations = 4\n"""
    (tmp_path / "study.toml").write_text(text)
    with pytest.warns(pm.PymethisWarning):
        results = pm.run(tmp_path / "study.toml", out=tmp_path / "out", simulations=40)
    assert results.table.origin.data.tracts.errors == results.painting.errors.model_dump()
    saved, report = json.loads((tmp_path / "out/results.json").read_text()), (tmp_path / "out/report.html").read_text()
    assert 0 < saved["mating"]["probability_assortative"] < 0.9 and saved["mating"]["strength"] is None
    assert "do not show that mates were chosen" in report and "no evidence of assortment" in report
    assert set(read_bed(tmp_path / "out/tracts.bed")["haplotype"]) == {0, 1}
    (tmp_path / "study.toml").write_text("painting = false\n" + text)
    assert [part.key for part in pm.read_study(tmp_path / "study.toml").read_cohort().parts] == ["genotypes"]
