"""Time and memory of `inspect`, on 500 people at 500,000 SNPs and on 50 people of a file the size of the AADR.

python benchmarks/first_look.py FOLDER

The inputs are made in FOLDER and kept. The large ones are sparse files, in which only the 50 people have calls.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from bed_reader import to_bed
from processes import measure

PEOPLE, SITES = 500, 500_000
ALL_PEOPLE, ALL_SITES, CHOSEN = 20_000, 1_200_000, 50


def dosages(people: int, sites: int) -> np.ndarray:
    """(people, sites), of A, B and their mixture M in turn."""
    random = np.random.default_rng(1)
    one, other = random.beta(0.8, 0.8, (2, sites)).astype(np.float32)
    means = one, other, 0.3 * one + 0.7 * other
    return np.array(
        [(random.random((2, sites), np.float32) < means[n % 3]).sum(axis=0, dtype=np.int8) for n in range(people)]
    )


def places(sites: int) -> tuple[np.ndarray, np.ndarray]:
    numbers, rows = np.divmod(np.arange(sites), sites // 20)
    return numbers + 1, 1 + rows * (2 * 10**9 // sites)


def write_modern(folder: Path) -> None:
    values, (chromosomes, positions), populations = dosages(PEOPLE, SITES), places(SITES), np.resize([*"ABM"], PEOPLE)
    to_bed(
        folder / "x.bed", values, {"fid": populations, "chromosome": chromosomes.astype(str), "bp_position": positions}
    )
    names = [f"iid{n + 1}" for n in range(PEOPLE)]
    (folder / "pops.tsv").write_text("".join(f"{name}\t{own}\n" for name, own in zip(names, populations, strict=True)))
    with (folder / "x.vcf").open("wb") as file:
        file.write("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names]).encode() + b"\n")
        calls = np.array([b"\t0/0", b"\t0/1", b"\t1/1"])
        for number, position, row in zip(chromosomes, positions, values.T.copy(), strict=True):
            file.write(b"%d\t%d\t.\tA\tG\t.\t.\t.\tGT%s\n" % (number, position, calls[row].tobytes()))
    subprocess.run(["bgzip", "--compress-level=2", folder / "x.vcf"], check=True)


def write_ancient(folder: Path) -> None:
    step, (chromosomes, positions) = ALL_PEOPLE // CHOSEN, places(ALL_SITES)
    codes = dosages(CHOSEN, ALL_SITES).astype(np.uint8)
    groups = ["ABM"[n // step % 3] if n % step == 0 else "Other" for n in range(ALL_PEOPLE)]
    sites = "".join(
        f"rs{n} {own} {at * 1.3e-8:.6f} {at} A G\n"
        for n, (own, at) in enumerate(zip(chromosomes, positions, strict=True))
    )
    for form in ("TGENO", "GENO"):
        (folder / f"{form}.snp").write_text(sites)
        (folder / f"{form}.ind").write_text("".join(f"p{n} U {group}\n" for n, group in enumerate(groups)))
        start, shape = (
            (48, (ALL_PEOPLE, ALL_SITES // 4)) if form == "TGENO" else (ALL_PEOPLE // 4, (ALL_SITES, ALL_PEOPLE // 4))
        )
        records = np.memmap(folder / f"{form}.geno", np.uint8, "w+", start, shape)
        if form == "TGENO":
            records[::step] = codes.reshape(CHOSEN, -1, 4) @ np.array([64, 16, 4, 1], np.uint8)
        else:
            records[:, :: step // 4] = codes.T << 6
        with (folder / f"{form}.geno").open("r+b") as file:
            file.write(f"{form} {ALL_PEOPLE} {ALL_SITES} 0 0".encode())


if __name__ == "__main__":
    if not (folder := Path(sys.argv[1])).exists():
        folder.mkdir()
        write_modern(folder)
        write_ancient(folder)
    for name, *flags in (["x.bed"], ["x.vcf.gz", "--populations=pops.tsv"], ["TGENO.geno"], ["GENO.geno"]):
        command = [sys.executable, "-m", "pymethis", "inspect", name, *flags, "--admixed=M", "--sources", "A", "B"]
        usage = [measure(*command, "--out=out", "--overwrite", folder=folder) for _ in range(2)][-1]
        print(f"{name}: {usage.wall:.1f} s, {usage.megabytes:,.0f} MB", flush=True)
