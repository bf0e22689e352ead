"""The Reich lab's filesets and genotype likelihoods, written here from their definitions."""

import shutil
import subprocess
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.io.formats._records import equivalent_reads
from pymethis.io.formats.calls import READ_COUNTS
from pymethis.io.formats.genotype_files import open_genotypes

pytestmark = pytest.mark.usefixtures("in_tmp_path")
FORMS = ("text", "GENO", "TGENO")


def hash_of(names):
    hashes = (reduce(lambda total, byte: (23 * total + byte) % 2**32, name.encode(), 0) for name in names)
    return reduce(lambda total, own: 17 * total % 2**32 ^ own, hashes, 0)


def write_fileset(form, codes, chromosomes=None, morgans=2e-8):
    sites, people = [f"rs{n}" for n in range(len(codes))], [f"p{n}" for n in range(codes.shape[1])]
    Path("x.ind").write_text("".join(f"  {name} U {'ABM'[n % 3]}\n" for n, name in enumerate(people)))
    places = zip(sites, chromosomes or [1] * len(sites), 10**6 * np.arange(1, len(sites) + 1), strict=True)
    Path("x.snp").write_text("".join(f"  {name} {number} {at * morgans:.6f} {at} G A\n" for name, number, at in places))
    if form == "text":
        return Path("x.geno").write_text("".join("".join("0129"[code] for code in row) + "\r\n" for row in codes))
    rows = codes.T if form == "TGENO" else codes
    width = -(-rows.shape[1] // 4) if form == "TGENO" else max(48, -(-rows.shape[1] // 4))
    header = f"{form} {len(people):7} {len(sites):7} {hash_of(people):x} {hash_of(sites):x}".encode()
    packed = np.pad(rows, ((0, 0), (0, 4 * width - rows.shape[1]))).reshape(len(rows), -1, 4) @ [64, 16, 4, 1]
    return Path("x.geno").write_bytes(
        header.ljust(48 if form == "TGENO" else width, b"\0") + packed.astype("u1").tobytes()
    )


def read_all(path, people, field="copies"):
    blocks = open_genotypes(path)[1].blocks(people, counting=True, pairs=READ_COUNTS)
    return np.concatenate([getattr(block, field) for block in blocks], axis=1)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(7, 5), (30, 203), (20_001, 9)])
def test_each_encoding_gives_the_copies_of_the_first_allele(form, shape):
    codes = np.random.default_rng(1).integers(4, size=shape)
    write_fileset(form, codes)
    people = [shape[1] - 1, 0, 2]
    expected = np.where(codes == 3, 0, [codes, 2 - codes])[:, :, people]
    assert all(np.array_equal(read_all(name, people), expected) for name in ("x.geno", "x.snp", "x"))


def test_convertfs_own_files_agree():
    if not (folder := ROOT.parent / "shared/data/low_coverage_formats/eigenstrat").exists():
        pytest.skip("the real data are not in ../shared/data")
    text, *others = (read_all(folder / name, range(99)) for name in ("text", "packed", "transposed"))
    assert all(np.array_equal(text, other) for other in others)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", ["geno", "snp", "ind"])
def test_a_file_that_was_cut_is_refused(form, suffix):
    write_fileset(form, np.random.default_rng(1).integers(4, size=(30, 12)))
    path = Path(f"x.{suffix}")
    path.write_bytes(path.read_bytes()[:-5] if suffix == "geno" else b"".join(path.read_bytes().splitlines(True)[:-1]))
    with pytest.raises(pm.PymethisError, match="cut short"):
        read_all("x.geno", [0])


def test_people_in_another_order_are_refused():
    write_fileset("TGENO", np.zeros((30, 12), int))
    Path("x.ind").write_text("".join(sorted(Path("x.ind").read_text().splitlines(True))))
    with pytest.raises(pm.PymethisError, match=r"x\.ind has other names, or another order"):
        read_all("x.geno", [0])


@pytest.mark.parametrize(("morgans", "is_mapped"), [(2e-8, True), (2e-6, True), (1e-8, False), (0, False)])
def test_the_files_map_is_used_unless_it_is_absent_or_made_up(morgans, is_mapped):
    write_fileset("GENO", np.random.default_rng(1).integers(3, size=(43, 30)), [1] * 40 + [23, 24, 90], morgans)
    data = pm.read_genotypes("x.geno", admixed="M", sources=["A", "B"])
    assert (data.sample.loci, data.is_mapped) == (40, is_mapped)
    assert not is_mapped or np.diff(data.sites["cM"]) == pytest.approx(2)


def log_likelihoods(first, second, error):
    return np.array([first * np.log(p) + second * np.log1p(-p) for p in (1 - error, 0.5, error)])


@given(st.integers(5, 40), st.integers(5, 40), st.floats(1e-5, 0.005))
def test_likelihoods_give_back_the_reads_behind_them(first, second, error):
    for reads, rate in (((first, second), 0.001), ((first - 5, 0), error), ((0, second), error)):
        one, mixed, other = log_likelihoods(*reads, rate)
        assert equivalent_reads(np.array([one - mixed]), np.array([other - mixed])).ravel().tolist() == list(reads)


@pytest.mark.parametrize("form", ["PL", "GL", "PL.bcf", "GL.bcf", "beagle"])
def test_each_file_of_likelihoods_gives_the_reads(form):
    reads = np.random.default_rng(1).poisson(0.4, (2, 60, 4)).clip(0, [[[2]], [[1]]])
    logs = np.moveaxis(log_likelihoods(*reads, 0.001), 0, 2)
    logs -= logs.max(axis=2, keepdims=True)
    if form == "beagle":
        rows = (np.exp(logs) / np.exp(logs).sum(axis=2, keepdims=True)).reshape(60, -1)
        lines = ["\t".join(["marker", "allele1", "allele2", *(f"Ind{n // 3}" for n in range(12))])]
        lines += [
            f"scaffold_1_{n + 1}\t0\t3\t" + "\t".join(f"{value:.6f}" for value in row) for n, row in enumerate(rows)
        ]
    else:
        key, values = (
            form[:2],
            (logs / np.log(10)).round(2) if "GL" in form else (-10 * logs / np.log(10)).round().astype(int),
        )
        lines = ["##fileformat=VCFv4.2", "##contig=<ID=scaffold_1>"]
        lines += [f'##FORMAT=<ID={key},Number=G,Type={"Float" if key == "GL" else "Integer"},Description="">']
        lines += ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\td"]
        start = "scaffold_1\t{}\t.\tA\tT\t.\t.\t.\t" + key
        lines += [
            "\t".join([start.format(n + 1), *(",".join(map(str, own)) for own in row)]) for n, row in enumerate(values)
        ]
    (path := Path("x.txt")).write_text("\n".join(lines) + "\n")
    if form.endswith(".bcf"):
        pytest.importorskip("cyvcf2")
        if not shutil.which("bcftools"):
            pytest.skip("there is no bcftools")
        subprocess.run(["bcftools", "view", "-Ob", "-o", path := "x.bcf", "x.txt"], check=True)
    assert np.array_equal(read_all(path, [3, 1], "pairs"), reads[:, :, [3, 1]])
    first = next(open_genotypes(path)[1].blocks([0])).sites.iloc[0]
    assert (first["chromosome"], first["position"], first["alleles"]) == ("scaffold_1", 1, "A,T")


def test_angsds_numbered_samples_are_named_in_order():
    if not (folder := ROOT.parent / "shared/data/low_coverage_formats/beagle").exists():
        pytest.skip("the real data are not in ../shared/data")
    listing = folder / "ngsadmix_demo1.pop.info"
    found = pm.inspect(folder / "ngsadmix_demo1.beagle.gz", populations=listing, admixed="CEU", sources=["YRI", "JPT"])
    means = found.people.groupby("population")["ancestry.YRI"].mean()
    assert found.people["population"]["smallNA19099"] == "YRI" and means["YRI"] > 0.85 and means["JPT"] < 0.15
