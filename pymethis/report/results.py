"""Everything that one run of a study found, and its machine-readable forms."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pymethis.data.dataset import Dataset
from pymethis.inference.checks import GoodnessOfFit
from pymethis.inference.choice import Choice
from pymethis.inference.cross_validation import CrossValidation
from pymethis.inference.posterior import Posterior
from pymethis.report.history import InferredHistory
from pymethis.study import Study
from pymethis.tables.table import ReferenceTable


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The outcome of `run`.

    `choice` is None if the study has one scenario. `posterior`, `history` and `validation` are None if the
    best scenario has nothing to estimate. `misfit` is how many standard deviations each statistic lies from
    simulations with the observed ancestry proportions. `software` gives the versions of what ran.
    """

    study: Study
    data: Dataset
    table: ReferenceTable
    best: str
    choice: Choice | None
    posterior: Posterior | None
    history: InferredHistory | None
    validation: CrossValidation | None
    fit: GoodnessOfFit
    misfit: pd.Series
    software: dict[str, str]
    warnings: tuple[str, ...]

    def to_json(self) -> str:
        """The text of results.json."""
        provenance = self.table.origin
        results = {
            "choice": self._choice(),
            "posterior": _by_row(self.posterior.to_frame()) if self.posterior else {},
            "estimation": self._estimation(),
            "cross_validation": _by_row(self.validation.to_frame()) if self.validation else {},
            "goodness_of_fit": {"p_value": self.fit.p_value, "replicates": len(self.fit.null_distances)},
            "misfit_given_ancestry": self.misfit.to_dict(),
            "history": self.history.bands.to_dict("records") if self.history else [],
            "data": provenance.data.model_dump()
            | {"dropped": self.data.account().to_dict("records"), "checks": self.data.checks},
            "observed": provenance.observed,
            "warnings": self.warnings,
            "seed": provenance.seed,
            "like_methis": provenance.like_methis,
            "software": self.software,
        }
        return json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    def _choice(self) -> dict[str, Any]:
        choice = self.choice
        return {
            "engine": choice and choice.engine,
            "best": self.best,
            "votes": choice.votes.to_dict() if choice else {self.best: 1.0},
            "posterior_probability": choice and choice.posterior_probability,
            "prior_error": choice and choice.prior_error,
            "confusion": choice and _by_row(choice.confusion),
            "simulations": len(self.table) // len(self.table.scenarios),
            "trees": choice and choice.trees,
            "statistics": choice and choice.statistics,
        }

    def _estimation(self) -> dict[str, Any] | None:
        if (posterior := self.posterior) is None:
            return None
        return {
            "engine": posterior.engine,
            "scenario": posterior.scenario,
            "simulations": len(posterior.prior),
            "tolerance": posterior.tolerance,
            "accepted": len(posterior.samples),
            "statistics": posterior.statistics,
            "outside_simulations": posterior.outside,
        }

    def __repr__(self) -> str:
        return "\n\n".join(repr(part) for part in (self.choice, self.posterior, self.validation, self.fit) if part)


def _by_row(frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return frame.astype(object).where(frame.abs() < float("inf"), None).to_dict("index")
