"""Paints unphased genotypes with the model that dates pulses, which uses only the sources' allele frequencies."""

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm.dating import date_pulses
from pymethis.painting.ancestry_chain import as_deficits
from pymethis.painting.haplotypes import meeting_midway
from pymethis.painting.painted import Painting
from pymethis.painting.window_calls import ABSENT, phase_repairs


def paint_counts(counts: AlleleCounts, why_unphased: str, seed: int, workers: int | None) -> Painting:
    """Each site is a window. Its pair of sources is split between the haplotypes so as to change them least."""
    data = counts.everyone or counts
    if data.ploidies.max() > 2:
        raise PymethisError(f"{data.file} has polyploids or pools. `pymethis date` gives their local ancestry.")
    local = date_pulses(counts, method="likelihood", bootstrap=0, seed=seed, workers=workers).local_ancestry()
    calls = np.full((len(data.positions), 2, len(data.samples)), ABSENT, np.int8)
    deficits = np.empty((len(calls), len(data.sources), 2, len(data.samples)), np.uint8)
    for sample, _, sites, posteriors in local.by_source():
        states = local.states(sample)
        sources = np.array([np.repeat(np.arange(len(copies)), copies) for copies in states], np.int8)
        calls[sites, : sources.shape[1], sample] = sources[posteriors.argmax(axis=0)]
        for side, own in zip(range(2), (sources[:, 0], sources[:, -1]), strict=True):
            margins = posteriors.T @ np.eye(len(data.sources), dtype=np.float32)[own]
            deficits[sites, :, side, sample] = as_deficits(np.log2(margins + 1e-30))
    is_swapped = phase_repairs(calls, (slice(rows.start, rows.stop) for rows in data.chromosomes.values()))
    names, places = (
        pd.Index(list(data.chromosomes)).repeat(list(map(len, data.chromosomes.values()))),
        100 * data.morgans,
    )
    windows = pd.DataFrame({"chromosome": names, "start": (data.positions - 1).clip(0), "end": data.positions})
    windows = meeting_midway(windows.assign(start_cm=places, end_cm=places, sites=1, is_sex_linked=False))
    shares = local.proportions().to_numpy()
    return Painting(
        *(data.file, data.sources, data.admixed, data.names, windows, calls, deficits, is_swapped),
        shares=np.array([shares, shares * np.nan]),
        why_unphased=why_unphased,
        losses=counts.losses,
        inspection=counts.inspection,
    )
