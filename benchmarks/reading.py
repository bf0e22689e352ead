"""Time and peak memory of reading a VCF as `run` does, as the file grows; and bcftools on the same.

    python benchmarks/reading.py [--sites 1000000 4000000]

The file has the example's 343 people, and is compressed by bgzip. Both times are of the whole process.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from feature_inputs import GROUPS, write_snps
from processes import measure

import pymethis as pm

OPTIONS = GROUPS | {"populations": "populations.tsv", "max_loci": 500_000}
READ = f"import pymethis as pm; pm.read_genotypes('snps.vcf.gz', **{OPTIONS})"
PROGRAMS = {
    "pymethis": [sys.executable, "-c", READ],
    "bcftools": ["bcftools", "view", "-Ou", "-o/dev/null", "snps.vcf.gz"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sites", type=int, nargs="+", default=[1_000_000, 4_000_000])
    for sites in parser.parse_args().sites:
        with tempfile.TemporaryDirectory() as folder:
            write_snps(pm.write_example(folder).parent, sites, np.random.default_rng(1))
            for name, command in PROGRAMS.items():
                usage = measure(*command, folder=Path(folder))
                print(f"{sites:,} sites, {name}: {usage.wall:.1f} s, {usage.cpu:.1f} CPU s, {usage.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
