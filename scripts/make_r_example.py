"""Make the small reference table of the R package's examples and tests."""

import tempfile
from pathlib import Path

import pymethis as pm

with tempfile.TemporaryDirectory() as folder:
    data = pm.read_study(pm.write_example(folder)).read_data()
shared = {"generations": 4, "size": 1000, "sources": data.sources}
pulse = pm.Pulses(pulses=[pm.Pulse(share=pm.Uniform(0.2, 0.6))])
pm.simulate(
    [
        pm.Scenario(name="isolation", **shared | {"generations": 20}),
        pm.Scenario(name="pulse", contributions={"Eur": pulse}, **shared),
    ],
    like=data,
    simulations=50,
    seed=1,
    out=Path(__file__).parents[1] / "r_bridge/inst/extdata/example.arrow",
    overwrite=True,
)
