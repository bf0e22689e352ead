"""Wall time and peak memory of every feature, through Python, the command line and R, on small and large inputs.

    python benchmarks/features.py FOLDER [--only NAME...] [--sizes small large] [--interfaces python command r]

The inputs are made in FOLDER and kept; that needs bgzip. Python's time is of the call alone, after one on the small
input. The command's and R's are of the whole process. R needs the package r_bridge.
"""

import argparse
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from feature_inputs import GROUPS, PARAMS, SIZES, write_all
from processes import measure

import pymethis as pm

OF_SNPS = f"populations='populations.tsv', **{GROUPS}"
SNP_FLAGS = "--populations populations.tsv --admixed ACB --sources YRI GBR"
BUILTIN = "engine='builtin'"
SHAPE = "default/Dec/default/default"
OPEN_IN_R = "library(pymethis); table <- read_reference_table"

# Python, the command and R. FOLDERS stands for that size's number of MetHis simulations.
FEATURES = {
    "vcf": (f"pm.summarize(pm.read_genotypes('snps.vcf.gz', {OF_SNPS}))", f"stats snps.vcf.gz {SNP_FLAGS}", ""),
    "plink": (f"pm.summarize(pm.read_genotypes('snps.bed', {OF_SNPS}))", f"stats snps.bed {SNP_FLAGS}", ""),
    "genepop": (
        "pm.summarize(pm.read_genotypes('lengths.gen', admixed=3, sources=[1, 2]))",
        "stats lengths.gen --admixed 3 --sources 1 2",
        "",
    ),
    "structure": (
        "pm.summarize(pm.read_genotypes('lengths.str', admixed=3, sources=[1, 2]))",
        "stats lengths.str --admixed 3 --sources 1 2",
        "",
    ),
    "map": ("pm.read_genetic_map('map.txt')", "", ""),
    "tract-beds": ("pm.summarize(pm.read_tracts('beds'))", "", ""),
    "rfmix": ("pm.summarize(pm.read_tracts('rfmix'))", "", ""),
    "simulate": (
        "pm.simulate_study('snps.toml', simulations=20)",
        "simulate snps.toml --simulations 20 --out out/table.arrow",
        "",
    ),
    "sample": (
        "pm.sample_study('snps.toml', scenario='AfrDE-EurDE').write('out')",
        "sample snps.toml --scenario AfrDE-EurDE --out out",
        "",
    ),
    "arrow": ("pm.read_table('reference.arrow')", "", f"{OPEN_IN_R}('reference.arrow'); data <- abcrf_data(table)"),
    "csv": ("pm.read_table('reference.csv')", "", ""),
    "choose": (f"pm.choose('reference.arrow', {BUILTIN})", "choose reference.arrow --engine builtin", ""),
    "postpr": (f"pm.postpr('reference.arrow', {BUILTIN})", "postpr reference.arrow --engine builtin", ""),
    "estimate": (
        f"pm.estimate('winner.arrow', {BUILTIN}).to_frame()",
        "estimate winner.arrow --engine builtin",
        f"{OPEN_IN_R}('winner.arrow'); posterior <- estimate_parameters(table)",
    ),
    "deep": (
        "pm.estimate('reference.arrow', scenario='AfrDE-EurDE', method='deep').to_frame()",
        "estimate reference.arrow --scenario AfrDE-EurDE --method deep",
        "",
    ),
    "validate": (
        f"pm.cross_validate('winner.arrow', validations=10, {BUILTIN})",
        "validate winner.arrow --validations 10 --engine builtin",
        "",
    ),
    "check": (
        f"table = pm.read_table('reference.arrow'); pm.goodness_of_fit(table, {BUILTIN})\n"
        "pm.check_statistics(table).plot().savefig(io.BytesIO()); pm.pca(table).plot().savefig(io.BytesIO())",
        "check reference.arrow --engine builtin --out out",
        "",
    ),
    "preview": (
        "pm.plot_scenarios(pm.catalog('fortes-lima-2021')).savefig(io.BytesIO())",
        "preview snps.toml --out out/priors.png",
        "",
    ),
    "date": (
        f"pm.write_dating(pm.date_pulses(pm.read_allele_counts('snps.vcf.gz', rate=1e-8, {OF_SNPS})), 'out')",
        f"date snps.vcf.gz {SNP_FLAGS} --rate 1e-8 --pulses GBR --out out",
        "",
    ),
    "ancestry-hmm": (
        "pm.date_pulses(pm.read_panel('panel', samples='samples'), bootstrap=0).local_ancestry().dosages",
        "ancestry-hmm -i panel -s samples --out out",
        "",
    ),
    "run": (
        f"pm.run('snps.toml', out='out', simulations=20, {BUILTIN})",
        "run snps.toml --simulations 20 --engine builtin --out out",
        "",
    ),
    "methis-params": (
        f"pm.methis_params('out', simulations=FOLDERS, **{PARAMS})",
        f"methis-params -S FOLDERS -N 20 -P out --Ne 1000/Con/1000-1000 --contrib_s1 {SHAPE} --contrib_s2 {SHAPE}",
        "",
    ),
    "methis": (
        "pm.methis_simulate('reservoir.arp', prefix='methis', simulations=range(1, FOLDERS + 1), loci=10_000,"
        " overwrite=True)",
        "methis -f reservoir.arp -g methis -c FOLDERS -a 10000 -d 2 --overwrite",
        "",
    ),
    "methis-table": ("pm.read_methis('methis')", "methis-table methis --out out/table.arrow", ""),
}
INTERFACES = ("python", "command", "r")
TIMER = """
import io, os, shutil, sys, time
import pymethis as pm
for folder, code in zip(sys.argv[1::2], sys.argv[2::2]):
    os.chdir(folder)
    shutil.rmtree("out", ignore_errors=True)
    start = time.perf_counter()
    exec(code)
print(time.perf_counter() - start)
"""


def time_feature(interface: str, code: str, folder: Path, size: str) -> str:
    def of_size(name: str) -> str:
        shutil.rmtree(folder / name / "out", ignore_errors=True)
        return code.replace("FOLDERS", str(SIZES[name]["folders"]))

    if interface == "python":
        usage = measure(sys.executable, "-c", TIMER, folder / "small", of_size("small"), folder / size, of_size(size))
        usage = usage._replace(wall=float(usage.printed[-1]))
    elif interface == "command":
        usage = measure(sys.executable, "-m", "pymethis", *shlex.split(of_size(size)), folder=folder / size)
    else:
        usage = measure("Rscript", "-e", code, folder=folder / size)
    return f"{usage.wall:.2f} s, {usage.megabytes:,.0f} MB"


def time_start(folder: Path) -> None:
    """The help, and a first and a second trial run in an empty cache of kernels."""
    print(f"--help: {min(measure(sys.executable, '-m', 'pymethis', '--help').wall for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        program = ["env", f"NUMBA_CACHE_DIR={scratch}", sys.executable, "-m", "pymethis"]
        for turn in ("first", "second"):
            usage = measure(*program, "simulate", folder / "study.toml", "--simulations=1", f"--out={scratch}/{turn}")
            print(f"{turn} simulation of the example: {usage.wall:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--only", nargs="+", default=list(FEATURES), choices=FEATURES)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--interfaces", nargs="+", default=INTERFACES, choices=INTERFACES)
    arguments = parser.parse_args()
    pm.set_quiet()
    for size in dict.fromkeys(["small", *arguments.sizes]):
        if not (arguments.folder / size).exists():
            write_all(arguments.folder / size, size)
    if arguments.only == list(FEATURES):
        time_start(arguments.folder / "small")
    for name in arguments.only:
        for interface, code in zip(INTERFACES, FEATURES[name], strict=True):
            if code and interface in arguments.interfaces:
                times = [time_feature(interface, code, arguments.folder, size) for size in arguments.sizes]
                print(f"| {name} | {interface} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
