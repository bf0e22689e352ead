"""Simulates the data of the "mating" and "tracts" examples from known parameters."""

from typing import Any

import pandas as pd

from pymethis.evidence.tracts.tract_data import TractData
from pymethis.io.chromosomes import X
from pymethis.io.genetic_map import HUMAN
from pymethis.model.contributions import Decreasing
from pymethis.model.mating import Mating, SecondPulse
from pymethis.model.scenario import Scenario
from pymethis.simulation.single_samples import simulate_tracts

_PEOPLE = 50
_TRUTHS: dict[str, dict[str, Any]] = {
    "mating": {
        "name": "two-pulses",
        "generations": 17,
        "sources": ["AFR", "NAT", "EUR"],
        "founding": {"AFR": 0.082, "NAT": 0.277},
        "mating": Mating(assortment={"AFR": 0.55, "NAT": 0.65, "EUR": 0.6}, sex_bias={"AFR": 0.0, "NAT": -0.3}),
        "second_pulse": SecondPulse(time=9, share={"AFR": 0.2, "NAT": 0.5, "EUR": 0.3}),
    },
    "tracts": {
        "name": "AfrDE-EurDE",
        "generations": 20,
        "founding": {"Afr": 0.5},
        "contributions": {
            "Afr": Decreasing(first=0.6, last=0.15, u=0.15),
            "Eur": Decreasing(first=0.2, last=0.02, u=0.4),
        },
    },
}


def simulated_files(example: str) -> dict[str, str]:
    """Return the text of the example's simulated tracts and of its true parameters, by file name."""
    truth = Scenario(size=1000, **_TRUTHS[example])
    chromosomes = {name: length for name, length in HUMAN.items() if name != X or truth.mating}
    data = TractData.of(simulate_tracts(truth, people=_PEOPLE, chromosomes=chromosomes, seed=2023))
    values = pd.Series({"scenario": truth.name} | {name: values[0] for name, values in truth.completed({}).items()})
    return {
        "simulated_tracts.bed": data.to_bed(),
        "truth.tsv": values.to_csv(sep="\t", header=False, lineterminator="\n"),
    }
