"""The error of local ancestry on mosaics, beside FLARE's and RFMix's.

The error is the fraction of ancestry that is miscalled at a site, whichever haplotype has it. For two sources that is
the mean absolute error of the dosage, over two.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from painting_cases import CASES, SOURCES, Case, write_case
from painting_peers import flare, flare_told, rfmix

import pymethis as pm
from pymethis.io.callers.rfmix import Version1
from pymethis.io.callers.tract_files import read_segments
from pymethis.painting.ancestry_chain import as_probabilities


def paint(case: Case, folder: Path) -> pm.Painting:
    files = {"populations": folder / "populations.tsv", "genetic_map": folder / "plink.map"}
    return pm.paint(folder / "all.vcf.gz", admixed="Mixed", sources=list(SOURCES[case.haplotypes]), **files)


def called_at_sites(file: Path, case: Case, sites: pd.DataFrame) -> np.ndarray:
    """(haplotypes, sites) numbers of sources from a peer's file; -1 on chromosomes that it lacks."""
    segments, calls = read_segments([file], Version1(None, None, None)), np.full((2 * case.people, len(sites)), -1)
    segments["code"] = pd.Index(list(SOURCES[case.haplotypes])).get_indexer(segments["label"])
    positions = dict(list(sites.groupby("chromosome")["position"]))
    for (sample, side, name), own in segments.groupby(["sample", "haplotype", "chromosome"]):
        own, places = own.sort_values("start"), positions[int(name)]
        rows = (own["start"].searchsorted(places, "right") - 1).clip(0)
        calls[2 * int(sample.removeprefix("Mixed")) + int(side), places.index] = own["code"].to_numpy()[rows]
    return calls


def miscalled(calls: np.ndarray, truth: np.ndarray) -> float:
    calls, truth = (values.reshape(-1, 2, values.shape[1]) for values in (calls, truth))
    return float(np.minimum((calls != truth).sum(axis=1), (calls[:, ::-1] != truth).sum(axis=1)).mean() / 2)


def reliability(painting: pm.Painting, truth: np.ndarray) -> pd.DataFrame:
    """By the probability given to the likeliest source: how many calls there are, and how many are right."""
    windows = np.repeat(np.arange(len(painting.windows)), painting.windows["sites"])[::10]
    chances = as_probabilities(painting.deficits[windows], painting.sharpness)
    stated, best = (values.transpose(2, 1, 0).ravel() for values in (chances.max(axis=1), chances.argmax(axis=1)))
    found = pd.DataFrame({"calls": 1, "stated": stated, "right": best == truth[:, ::10].ravel()})
    return found.groupby(pd.cut(stated, [0, 0.7, 0.9, 0.99, 1]), observed=False).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of kg3_chr1_phased and mozabite_100k")
    parser.add_argument("--work", type=Path, required=True, help="keeps the mosaics and the peers' calls")
    parser.add_argument("--flare", type=Path, help="its jar; without it, only calls that are in --work are scored")
    parser.add_argument("--rfmix", type=Path, help="its program; likewise")
    options, rows, reliabilities = parser.parse_args(), [], {}
    pm.set_quiet()
    for case in CASES:
        if not ((folder := options.work / case.name) / "truth.npz").exists():
            write_case(case, options.data, folder)
        truth, painting = np.load(folder / "truth.npz")["arr_0"], paint(case, folder)
        sites = pd.read_csv(folder / "rfmix.map", sep="\t", names=["chromosome", "position", "cM"])
        ours = painting.calls.repeat(painting.windows["sites"], axis=0).transpose(2, 1, 0).reshape(truth.shape)
        row = case._asdict() | {"ours": miscalled(ours, truth), "expected": painting.fit.measured.miscalled}
        peers = {
            "FLARE": flare(options.flare, folder),
            "FLARE told": flare_told(options.flare, folder, case.generations),
            "RFMix": rfmix(options.rfmix, folder, case.generations),
        }
        for name, file in peers.items():
            if file:
                theirs = called_at_sites(file, case, sites)
                is_called = theirs[0] >= 0
                row[name] = miscalled(theirs[:, is_called], truth[:, is_called])
                row[f"/ {name}"] = miscalled(ours[:, is_called], truth[:, is_called]) / row[name]
        rows.append(row)
        if not case.switches:  # the truth is then in the file's phase
            reliabilities[case.haplotypes] = reliabilities.get(case.haplotypes, 0) + reliability(painting, truth)
    table = pd.DataFrame(rows).drop(columns="people")
    print(table.to_string(float_format="%.3f"))
    for key in ("haplotypes", ["haplotypes", "generations"], "panel", table["switches"] > 0):
        print(table.groupby(key).mean(numeric_only=True).iloc[:, -8:].to_string(float_format="%.3f"))
    print(table.filter(like="/").agg(["count", "mean", "max"]).to_string(float_format="%.2f"))
    totals = pd.concat(reliabilities)
    print(totals.div(totals["calls"], axis=0).assign(calls=totals["calls"]).to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
