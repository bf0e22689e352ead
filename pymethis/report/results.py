"""Everything that one run of a study found, and its machine-readable forms."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pymethis.evidence.cohort import Evidence
from pymethis.inference.checks import GoodnessOfFit
from pymethis.inference.choice import Choice
from pymethis.inference.cross_validation import CrossValidation
from pymethis.inference.methods import Method
from pymethis.inference.posterior import Posterior
from pymethis.interpretation.inferred_history import InferredHistory
from pymethis.interpretation.predictive import PredictiveCheck
from pymethis.study import Study
from pymethis.tables.table import ReferenceTable


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The outcome of `run`.

    `choice` is None if the study has one scenario; `resampled_votes` are its votes with the people drawn again.
    `posterior`, `history`, `validation` and `predictive` are None if the best scenario has nothing to estimate.
    `misfit` is how many standard deviations each statistic lies from simulations with the observed ancestry
    proportions. `test_mse` is for scenarios with `mating`. `software` gives the versions of what ran.
    `warnings` has every caution that the screen and the report give.
    """

    study: Study
    evidence: Evidence
    table: ReferenceTable
    best: str
    method: Method
    fit: GoodnessOfFit
    misfit: pd.Series
    software: dict[str, str]
    repetition: Repetition
    test_mse: dict[str, float]
    choice: Choice | None = None
    resampled_votes: pd.DataFrame | None = None
    posterior: Posterior | None = None
    history: InferredHistory | None = None
    validation: CrossValidation | None = None
    predictive: PredictiveCheck | None = None
    warnings: tuple[str, ...] = ()

    @property
    def resampled_wins(self) -> pd.Series:
        """The share of resamples of the people that each scenario wins, for those that win any."""
        votes = self.resampled_votes
        return pd.Series(dtype=float) if votes is None else votes.idxmax(axis=1).value_counts(normalize=True)

    def to_json(self) -> str:
        """The text of results.json."""
        provenance = self.table.origin
        results = {
            "choice": self._choice(),
            "posterior": _by_row(self.posterior.to_frame()) if self.posterior else {},
            "estimation": self._estimation(),
            "cross_validation": _by_row(self.validation.to_frame()) if self.validation else {},
            "goodness_of_fit": {"p_value": self.fit.p_value, "replicates": len(self.fit.null_distances)},
            "posterior_predictive": self.predictive
            and {"p_value": self.predictive.p_value, "deviations": self.predictive.deviations.to_dict()},
            "test_mse": self.test_mse,
            "misfit_given_ancestry": self.misfit.to_dict(),
            "history": self.history.bands.to_dict("records") if self.history else [],
            "founding": _by_row(self.history.founding) if self.history else {},
            "typical_history": self.history.typical if self.history else {},
            "data": provenance.data.model_dump()
            | {"dropped": self.evidence.losses.summary().to_dict("records"), "checks": self.evidence.checks},
            "observed": provenance.observed,
            "warnings": self.warnings,
            "seed": provenance.seed,
            "like_methis": provenance.like_methis,
            "software": self.software,
            "repeat": self.repetition.to_dict(),
        }
        return json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    def _choice(self) -> dict[str, Any]:
        choice = self.choice
        return {
            "engine": choice and choice.engine,
            "method": choice and choice.method,
            "best": self.best,
            "votes": choice.votes.to_dict() if choice else {self.best: 1.0},
            "posterior_probability": choice and choice.posterior_probability,
            "prior_error": choice and choice.prior_error,
            "confusion": choice and _by_row(choice.confusion),
            "resampled_wins": self.resampled_wins.to_dict(),
            "calibration": choice and choice.calibration.to_dict("records"),
            "simulations": len(self.table) // len(self.table.scenarios),
            "trees": choice and choice.trees,
            "statistics": choice and choice.statistics,
        }

    def _estimation(self) -> dict[str, Any] | None:
        if (posterior := self.posterior) is None:
            return None
        return {
            "engine": posterior.engine,
            "method": posterior.method,
            "scenario": posterior.scenario,
            "simulations": len(posterior.prior),
            "tolerance": posterior.tolerance,
            "accepted": len(posterior.samples),
            "statistics": posterior.statistics,
            "outside_simulations": posterior.outside,
        }

    def __repr__(self) -> str:
        return "\n\n".join(
            repr(part) for part in (self.choice, self.posterior, self.validation, self.fit, self.predictive) if part
        )


def _by_row(frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return frame.astype(object).where(frame.abs() < float("inf"), None).to_dict("index")


@dataclass(frozen=True)
class Repetition:
    """`arguments` are the command's, without its output. Paths are as they were given."""

    arguments: Sequence[object]
    checksums: Mapping[Path, str]

    @property
    def command(self) -> str:
        return shlex.join(["pymethis", *map(str, self.arguments), "--out", "repeated"])

    @property
    def script(self) -> str:
        """For a shell: it checks the files, and then runs the command."""
        lines = []
        for path, checksum in self.checksums.items():
            name = str(path).translate({ord("\\"): r"\\", ord("\n"): r"\n", ord("\r"): r"\r"})
            lines.append(f"{'\\' * (name != str(path))}{checksum}  {name}")  # sha256sum's mark for an escaped name
        return "\n".join(["sha256sum --check --quiet <<'END' &&", *lines, "END", self.command])

    def to_dict(self) -> dict[str, object]:
        return {"command": self.command, "sha256": {str(path): found for path, found in self.checksums.items()}}
