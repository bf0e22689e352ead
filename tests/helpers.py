import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
ORACLE = ROOT / "tests/oracle"
SHARED_DATA = ROOT.parent / "shared/data"
needs_shared_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason="the real data sets are not in ../shared/data"
)

VCF_HEADER = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'


def abc_oracle(name):
    if name.endswith(".csv"):
        return pd.read_csv(ORACLE / f"abc/{name}.gz", float_precision="round_trip")
    return json.loads(gzip.decompress((ORACLE / f"abc/{name}.json.gz").read_bytes()))


def make_dosages(sizes, loci, seed=0):
    """Two diverged sources, and admixed people of about 60% from the first."""
    random = np.random.default_rng(seed)
    frequencies = random.beta(0.6, 0.6, (2, loci))
    shares = np.concatenate([np.ones(sizes[0]), np.zeros(sizes[1]), random.beta(12, 8, sizes[2])])
    return random.binomial(2, np.column_stack([shares, 1 - shares]) @ frequencies).astype(np.int8)


def vcf_text(names, records):
    """Each record is (chromosome, position, REF, ALT, FILTER, calls)."""
    lines = ["\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names])]
    for chromosome, position, reference, alternate, filters, calls in records:
        lines.append(
            "\t".join([chromosome, str(position), ".", reference, alternate, ".", filters, ".", "GT", *calls])
        )
    return VCF_HEADER + "\n".join(lines) + "\n"


def write_vcf(path, names, dosages):
    calls = np.array(["0/0", "0|1", "1/1", "./."])[dosages.T]
    records = [("1", 10 * (i + 1), "A", "G", "PASS", row) for i, row in enumerate(calls)]
    path.write_text(vcf_text(names, records), encoding="utf-8")


def write_populations(path, names, populations):
    path.write_text("".join(map("{}\t{}\n".format, names, populations)), encoding="utf-8")


def assert_mean_is(values, expected, *, errors=4.5):
    """Along the first axis, within a number of standard errors."""
    values = np.asarray(values, float)
    allowed = errors * values.std(axis=0, ddof=1) / np.sqrt(len(values)) + 1e-12
    np.testing.assert_array_less(np.abs(values.mean(axis=0) - expected), allowed)
