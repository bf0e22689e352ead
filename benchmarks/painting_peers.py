"""Runs FLARE and RFMix on a folder from painting_cases.py. Calls that are already there are not made again."""

from pathlib import Path

from processes import Usage, measure


def run_flare(jar: Path, folder: Path, out: str, *options: str) -> Usage:
    """`array=true` keeps its filter on allele counts from refusing small panels."""
    files = ("ref=panels.vcf.gz", "ref-panel=panels.tsv", "gt=admixed.vcf.gz", "map=plink.map", f"out={out}")
    return measure("java", "-Xmx12g", "-jar", jar, *files, "array=true", "nthreads=1", *options, folder=folder)


def flare(jar: Path | None, folder: Path) -> Path | None:
    """With its default settings."""
    if jar and not (folder / "flare.global.anc.gz").exists():
        run_flare(jar, folder, "flare")
    return folder / "flare.anc.vcf.gz" if (folder / "flare.global.anc.gz").exists() else None


def flare_told(jar: Path | None, folder: Path, generations: int) -> Path | None:
    """At its best: held to the true date, with each person's ancestry from a first run."""
    if jar and flare(jar, folder) and not (folder / "told.global.anc.gz").exists():
        run_flare(jar, folder, "told", f"gen={generations}", "em=false", "gt-ancestries=flare.global.anc.gz")
    return folder / "told.anc.vcf.gz" if (folder / "told.global.anc.gz").exists() else None


def rfmix(program: Path | None, folder: Path, generations: int) -> Path | None:
    """Told the true date. It takes minutes a chromosome, so it paints only the first."""
    if program and not (folder / "rfmix.rfmix.Q").exists():
        for name in ("admixed", "panels"):  # it can hang on a compressed file with further chromosomes
            measure("bcftools", "view", "-r", "1", "-o", f"{name}1.vcf", f"{name}.vcf.gz", folder=folder)
        files = ("-f", "admixed1.vcf", "-r", "panels1.vcf", "-m", "panels.tsv", "-g", "rfmix.map", "-o", "rfmix")
        measure(program, *files, "--chromosome=1", "-G", str(generations), "--n-threads=1", folder=folder)
    return folder / "rfmix.msp.tsv" if (folder / "rfmix.rfmix.Q").exists() else None
