"""Simulations at given parameters, such as a posterior's."""

import numpy as np
import pandas as pd

from pymethis.data.evidence import Data, as_evidence
from pymethis.errors import PymethisError
from pymethis.progress import track
from pymethis.simulate.reference import prepare_job
from pymethis.simulate.rows import Simulator
from pymethis.sources.reservoir import Reservoir
from pymethis.statistics.observed import summarize
from pymethis.tables.table import ReferenceTable
from pymethis.tables.targets import target_for


def simulate_at(
    table: ReferenceTable,
    scenario: str,
    parameters: pd.DataFrame,
    like: Data,
    reservoir: Reservoir | None,
    workers: int | None,
) -> tuple[pd.DataFrame, pd.Series]:
    """The statistics of a new simulation for each row of `parameters`, made as the table's were; and the data's."""
    like, origin, model = as_evidence(like), table.origin, table.scenario(scenario)
    observed = summarize(like, like_methis=table.like_methis)
    target_for(table, observed)
    job, record = prepare_job(like, reservoir, origin.seed, table.like_methis)
    if (record and record.fingerprint) != (origin.reservoir and origin.reservoir.fingerprint):
        raise PymethisError("Give the same `reservoir` as the table was simulated with.")
    rows = []
    with track(f"Simulating {scenario} at the estimates", len(parameters)) as advance:
        for batch in Simulator(job, workers).simulate(model, np.arange(len(parameters)), parameters):
            rows.append(batch.values[:, len(model.parameters()) :])
            advance(len(batch.numbers))
    return pd.DataFrame(np.vstack(rows), columns=observed.index), observed
