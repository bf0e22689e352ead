import gzip
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymethis as pm
from pymethis.compat.methis.folders import read_par
from pymethis.evidence.genotypes.dataset import blank_sample
from pymethis.evidence.genotypes.genotype_design import GenotypeDesign
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.snps.unlinked import GENERATOR_WORDS
from pymethis.evidence.genotypes.statistics.genotype_columns import methis_statistics
from pymethis.evidence.genotypes.statistics.summarizer import Summarizer
from pymethis.evidence.losses import Losses
from pymethis.model.history import History
from pymethis.pedigree.descent import Descent
from pymethis.simulation.jobs import Job, Simulator

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ORACLE = ROOT / "tests/oracle"
RELEASE = ROOT / "tests/release"
REPLICATES = ORACLE / "methis/replicates"
SHARED_DATA = ROOT.parent / "shared/data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the real data sets are not in ../shared/data")

VCF_HEADER = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'


def as_cases(pages, slow=()):
    """A test's parameters for these pages, with those named in `slow` left to `make slow-tests`."""
    return [pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in slow)) for page in pages]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def abc_oracle(name):
    if name.endswith(".csv"):
        return pd.read_csv(ORACLE / f"abc/{name}.gz")
    return json.loads(gzip.decompress((ORACLE / f"abc/{name}.json.gz").read_bytes()))


def hmm_inputs(name):
    folder = ORACLE / "ancestry-hmm" / name
    return ["-i", str(folder / "input.panel.gz"), "-s", str(folder / "input.samples")]


def make_dosages(sizes, loci, seed=0):
    """Two diverged sources, and admixed people of about 60% from the first."""
    random = np.random.default_rng(seed)
    frequencies = random.beta(0.6, 0.6, (len(sizes) - 1, loci))
    if len(sizes) > 3:
        shares = [
            np.eye(len(frequencies)).repeat(sizes[:-1], axis=0),
            random.dirichlet([3] * len(frequencies), sizes[-1]),
        ]
        return random.binomial(2, (np.vstack(shares) @ frequencies).clip(0, 1)).astype(np.int8)
    shares = np.concatenate([np.ones(sizes[0]), np.zeros(sizes[1]), random.beta(12, 8, sizes[2])])
    return random.binomial(2, np.column_stack([shares, 1 - shares]) @ frequencies).astype(np.int8)


def make_lengths(sizes, loci, seed=0):
    """Dinucleotide microsatellites in diverged sources, and in an even mixture of them."""
    random = np.random.default_rng(seed)
    frequencies = random.dirichlet([0.7] * 9, (len(sizes) - 1, loci))
    by_person = np.repeat([*frequencies, frequencies.mean(axis=0)], sizes, axis=0).cumsum(axis=2)
    repeats = (random.random((sum(sizes), loci, 2, 1)) > by_person[:, :, None, :-1]).sum(axis=3)
    return np.sort(random.integers(80, 300, (loci, 1)) + 2 * repeats).astype(np.int16)


def as_dataset(genotypes, sizes, sources="ABCDE"):
    """From (people, loci) dosages or (people, loci, 2) lengths, with sites a kilobase apart."""
    loci, groups = genotypes.shape[1], [*sources[: len(sizes) - 1], "MIX"]
    if genotypes.ndim == 2:
        sample = SnpSample.from_dosages(genotypes, sizes)
    else:
        sample = MicrosatelliteSample(genotypes, sizes, np.full(loci, 2))
    labels = np.repeat(groups, sizes)
    people = pd.DataFrame({"name": [f"p{n}" for n in range(len(labels))], "population": labels, "group": labels})
    sites = pd.DataFrame(
        {"chromosome": "1", "position": 1000 * np.arange(1, loci + 1), "name": [f"L{n}" for n in range(loci)]}
    )
    return pm.Dataset(sample, {group: (group,) for group in groups}, people, sites, "made", Losses())


def history(size, founding, later, **mutation):
    contributions = np.array([founding, *later], float)
    rules = {name: np.array(float(prior.low)) for name, prior in pm.Mutation(**mutation).priors().items()}
    return History(np.full(len(contributions), size), contributions, rules)


def simulated(inheritance, pedigree, random, past=None):
    return inheritance.sample(
        Descent(past, pedigree, None, random.integers(2**64, size=GENERATOR_WORDS, dtype=np.uint64))
    )


def methis_replicates(kind, name, loci, like_methis):
    """For each statistic that MetHis gets right, the p-value of a test that ours and its have one distribution."""
    reservoir = pm.read_reservoir(REPLICATES / f"reservoir_{kind}.arp.gz", sources=["s1", "s2"])
    past = replace(read_par(REPLICATES / f"{name}.par"), mutation=history(4, (1,), []).mutation)
    like = blank_sample(reservoir, (30, 28, 25), loci)
    job = Job((GenotypeDesign(like, reservoir.sources, like_methis, reservoir=reservoir),), 1, like_methis)
    simulator, folding = Simulator(job, 1), Summarizer(like, like_methis=True)
    rows = [folding(simulator.sample(past, state)[1]["genotypes"]) for state in job.random_states(rows=np.arange(3000))]
    ours, theirs = (
        pd.DataFrame(rows, columns=[known.name for known in methis_statistics(("s1", "s2", "adm"), like.markers)]),
        pd.read_csv(REPLICATES / f"{kind}_{name}.tsv.gz", sep="\t"),
    )
    if kind == "ms":
        theirs.loc[theirs["out_of_range"] == 1, theirs.columns.str.startswith("Fst")] = np.nan
        theirs = theirs.filter(regex="Fst|ASD|props")
    return pd.Series(
        {name: stats.ks_2samp(ours[name], theirs[name].dropna()).pvalue for name in theirs if name in ours}
    )


def vcf_text(names, records):
    """Each record is (chromosome, position, REF, ALT, FILTER, calls)."""
    lines = ["\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names])]
    for chromosome, position, reference, alternate, filters, calls in records:
        lines.append("\t".join([chromosome, str(position), ".", reference, alternate, ".", filters, ".", "GT", *calls]))
    return VCF_HEADER + "\n".join(lines) + "\n"


def write_vcf(path, names, dosages):
    calls = np.array(["0/0", "0|1", "1/1", "./."])[dosages.T]
    records = [("1", 10 * (i + 1), "A", "G", "PASS", row) for i, row in enumerate(calls)]
    path.write_text(vcf_text(names, records), encoding="utf-8")


def write_populations(path, names, populations):
    path.write_text("".join(map("{}\t{}\n".format, names, populations, strict=True)), encoding="utf-8")


def assert_mean_is(values, expected, *, errors=4.5):
    """Along the first axis, within a number of standard errors."""
    values = np.asarray(values, float)
    allowed = errors * values.std(axis=0, ddof=1) / np.sqrt(len(values)) + 1e-12
    np.testing.assert_array_less(np.abs(values.mean(axis=0) - expected), allowed)


PARAMETERS = [f"p{number}" for number in range(1, 8)]
BOUNDS = [(0, 1), (0, 1), (0, 1), (0, 0.5), (1, 20), (1, 20), (100, 10_000)]


def oracle_table(transform="logit", frame=None, parameters=PARAMETERS):
    """The table of the abc oracle. Its whole-number parameters are treated as R treats them: as any other."""
    frame = abc_oracle("table.csv") if frame is None else frame
    bounds = {
        "logit": [pm.Uniform(*pair) for pair in BOUNDS],
        "log": [(0, np.inf)] * 7,
        "none": [(-np.inf, np.inf)] * 7,
    }
    statistics = [name for name in frame if name not in PARAMETERS]
    return pm.read_table(
        frame, parameters=dict(zip(parameters, bounds[transform], strict=False)), statistics=statistics
    )


def assert_within_spread(ours, theirs, *, deviations=4.5):
    """Our mean over seeds (the first axis) and theirs agree within the standard errors."""
    spread = np.sqrt(np.var(theirs, axis=0, ddof=1) + np.var(ours, axis=0, ddof=1))
    allowed = deviations * spread / np.sqrt(min(len(ours), len(theirs))) + 1e-12
    np.testing.assert_array_less(np.abs(np.mean(ours, axis=0) - np.mean(theirs, axis=0)), allowed)


def run_r(*command, cwd=None):
    """R may lie beside Python, in an environment that was not activated."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "_R_CHECK_FORCE_SUGGESTS_": "false"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
