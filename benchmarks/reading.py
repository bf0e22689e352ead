"""Time and peak memory of reading and screening a VCF, as `run` does, as the file grows; and bcftools on the same.

    python benchmarks/reading.py [--sites 1000000 4000000]

The file repeats the example's 343 people and 14,166 SNPs at new positions, compressed by bgzip.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from bed_reader import open_bed

import pymethis as pm

READ = "import sys, pymethis as pm; pm.set_quiet(); pm.read_study(sys.argv[1]).read_data()"


def write_vcf(folder: Path, sites: int) -> Path:
    bed = open_bed(folder / "genotypes.bed")
    rows = ["\t".join(row) for row in np.array(["0/0", "0/1", "1/1"], object)[bed.read(dtype="int8").T]]
    header = '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    header += "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *bed.iid]) + "\n"
    path = folder / "genotypes.vcf.gz"
    with path.open("wb") as file, subprocess.Popen(["bgzip", "-l1"], stdin=subprocess.PIPE, stdout=file) as bgzip:
        bgzip.stdin.write(header.encode())
        for site in range(sites):
            bgzip.stdin.write(f"1\t{1 + 50 * site}\t.\tA\tG\t.\t.\t.\tGT\t{rows[site % len(rows)]}\n".encode())
    return path


def measure(*command: str | Path) -> str:
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
    return f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1e3:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sites", type=int, nargs="+", default=[1_000_000, 4_000_000])
    with tempfile.TemporaryDirectory() as folder:
        study = pm.write_example(folder)
        study.write_text(study.read_text().replace("genotypes.bed", "genotypes.vcf.gz"))
        for sites in parser.parse_args().sites:
            vcf = write_vcf(Path(folder), sites)
            print(f"{sites:,} sites: pymethis {measure(sys.executable, '-c', READ, study)}", flush=True)
            if shutil.which("bcftools"):
                print(f"  bcftools, only decoding: {measure('bcftools', 'view', '-Ou', vcf)}", flush=True)


if __name__ == "__main__":
    main()
