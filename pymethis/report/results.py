"""Everything that one analysis found, and its machine-readable forms."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.people import ancestry_columns
from pymethis.hmm.dating import Dating
from pymethis.hmm.fitting import TOO_BROKEN
from pymethis.hmm.local_ancestry import LocalAncestry
from pymethis.hmm.pulse_choice import PulseChoice
from pymethis.inference.checks import GoodnessOfFit
from pymethis.inference.choice import Choice
from pymethis.inference.cross_validation import CrossValidation
from pymethis.inference.estimator import QUANTILE_NAMES
from pymethis.inference.posterior import Posterior
from pymethis.inference.stability import Stability
from pymethis.interpretation.diagnosis import Diagnosis
from pymethis.interpretation.flexible import Statements
from pymethis.interpretation.histories import InferredHistory
from pymethis.interpretation.mating_test import MatingTest
from pymethis.interpretation.predictive import PredictiveCheck
from pymethis.model.scenario import Scenario
from pymethis.model.truncation import Truncation
from pymethis.painting.painted import Painting
from pymethis.study import Study
from pymethis.tables.table import ReferenceTable
from pymethis.version import __version__

FITS, MISFITS, NOT_ADMIXED = "fits", "does not fit", "not admixed"

_DATING_FIELDS = ("pulses", "proportions", "contrast", "log_likelihood", "bootstrap", "models", "tests")


@dataclass(frozen=True)
class Repetition:
    """How to repeat an analysis: the command's `arguments`, without --out, and its input files' `checksums`."""

    arguments: Sequence[object]
    checksums: Mapping[Path, str]

    @property
    def command(self) -> str:
        return shlex.join(["pymethis", *map(str, self.arguments), "--out", "repeated"])

    @property
    def script(self) -> str:
        """A shell script that verifies the inputs' checksums and then runs the command."""
        lines = []
        for path, checksum in self.checksums.items():
            name = str(path).translate({ord("\\"): r"\\", ord("\n"): r"\n", ord("\r"): r"\r"})
            lines.append(f"{'\\' * (name != str(path))}{checksum}  {name}")  # sha256sum's mark for an escaped name
        return "\n".join(["sha256sum --check --quiet <<'END' &&", *lines, "END", self.command])

    def to_dict(self) -> dict[str, object]:
        return {"command": self.command, "sha256": {str(path): found for path, found in self.checksums.items()}}


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `run`, `date`, `paint` or `inspect` found. A part is None if its analysis did not apply.

    Attributes:
        cohort: The data. `people` gives its table of people, with their ancestry.
        study: The study file, if there was one.
        table: The simulations of every scenario.
        truncation: The bounds near the data of the simulations that the posterior is from; None for the whole prior.
        best: The name of the best scenario, or of the only one.
        choice: The choice among the scenarios, if there are several.
        resampled_votes: Its votes with the admixed people drawn again, a row for each draw.
        posterior: The parameters of the best scenario, if it has any.
        history: The history that they imply.
        statements: For the flexible model, the probabilities of plain statements, and how far back the data see.
        stability: For the `choice` and the `estimation`, if no number of simulations was given, whether they settled.
        diagnosis: If the history does not fit, the likely cause and the remedy.
        validation: How well such parameters are recovered from simulations.
        predictive: Whether simulations from the posterior resemble the data.
        fit: Whether the best scenario's simulations resemble the data.
        misfit: How many standard deviations each statistic lies from simulations with the observed ancestry.
        test_mse: For each scenario with `mating`, the networks' error on held-out simulations.
        mating: If a scenario has `mating`, whether the data show assortment and sex bias.
        dating: The dates of pulses.
        pulse_choice: The models of pulses that were compared.
        local_ancestry: Each sample's ancestry along the chromosomes, under the dated model.
        command: The name of the command.
        assumes_admixture: Whether the analysis was to go on even if the first look found no admixture.
        warnings: Every caution that the screen and the report give.
        settings: The options that the command was given.
        software: The versions of what ran.
        repetition: The command and the checksums that repeat the analysis.
    """

    cohort: Cohort
    study: Study | None = None
    table: ReferenceTable | None = None
    truncation: Truncation | None = None
    best: str | None = None
    choice: Choice | None = None
    resampled_votes: pd.DataFrame | None = None
    posterior: Posterior | None = None
    history: InferredHistory | None = None
    statements: Statements | None = None
    stability: dict[str, Stability] = field(default_factory=dict)
    diagnosis: Diagnosis | None = None
    validation: CrossValidation | None = None
    predictive: PredictiveCheck | None = None
    fit: GoodnessOfFit | None = None
    misfit: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    test_mse: dict[str, float] = field(default_factory=dict)
    mating: MatingTest | None = None
    dating: Dating | None = None
    pulse_choice: PulseChoice | None = None
    local_ancestry: LocalAncestry | None = None
    command: str = "run"
    assumes_admixture: bool = False
    warnings: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    software: dict[str, str] = field(default_factory=lambda: {"pymethis": __version__})
    repetition: Repetition | None = None

    @property
    def verdict(self) -> str:
        """Whether there is a finding: "fits", "does not fit" or "not admixed"."""
        if (found := self.cohort.inspection) and not (found.is_admixed or self.assumes_admixture):
            return NOT_ADMIXED
        if self.diagnosis:
            return MISFITS
        return MISFITS if self.dating and not (self.table or self.dates_fit) else FITS

    @property
    def dates_fit(self) -> bool:
        """Whether pulses were dated, and their model fits."""
        dating = self.dating
        return bool(dating and not (TOO_BROKEN in dating.verdicts or (dating.check and dating.check.fails)))

    @property
    def painting(self) -> Painting | None:
        """The ancestry along each haplotype, if the genotypes were painted."""
        painting: Painting | None = self.cohort.painting
        return painting

    @property
    def scenario(self) -> Scenario:
        """The best scenario."""
        if self.table is None or self.best is None:
            raise PymethisError("These results have no scenario. Only `run` chooses one, and only for admixed people.")
        return self.table.scenario(self.best)

    @property
    def headlines(self) -> pd.DataFrame:
        """Medians and 95% intervals of any estimated date, size and structure, and of the derived quantities."""
        if self.posterior is None or self.history is None:
            return pd.DataFrame()
        estimated = self.posterior.to_frame().filter(["generations", "size.people", "structure"], axis=0)
        return pd.concat([estimated, self.history.derived])[list(QUANTILE_NAMES)]

    @property
    def resampled_wins(self) -> pd.Series:
        """The fraction of resamples of the people that each scenario wins, for those that win any."""
        votes = self.resampled_votes
        return pd.Series(dtype=float) if votes is None else votes.idxmax(axis=1).value_counts(normalize=True)

    @cached_property
    def people(self) -> pd.DataFrame:
        """The cohort's table of people. Where there is local ancestry, their ancestry is its mean.

        With an unsampled source, the admixed people's ancestry is left out: the others would be given its share.
        """
        people = self.cohort.people
        if self.cohort.unsampled:
            unknown = people.filter(regex=r"^(ancestry\.|error\.|p\.|hybrid_|interclass_)").columns
            is_admixed = people["population"].isin(self.cohort.record().populations[self.cohort.admixed])
            people[unknown] = people[unknown].mask(is_admixed, axis=0)
        if self.local_ancestry and not self.painting:
            shares = self.local_ancestry.proportions()
            shares = ancestry_columns(shares.to_numpy(), shares.index, shares.columns)
            people[list(shares)] = shares.combine_first(people.reindex(columns=shares.columns))
        return people

    def to_json(self) -> str:
        """The text of results.json. docs/studies.md describes its fields."""
        provenance, dating = self.table.origin if self.table else None, self._dating()
        results = {
            "command": self.command,
            "verdict": self.verdict,
            "diagnosis": self.diagnosis and self.diagnosis._asdict(),
            "unsampled": self.cohort.unsampled and self.cohort.unsampled.to_dict(self.cohort.sources),
            "flexible": self.statements and self.statements.to_dict(),
            "stability": {step: own._asdict() | {"stable": own.is_stable} for step, own in self.stability.items()},
            "inspection": self.cohort.inspection and self.cohort.inspection.to_dict(),
            "choice": self._choice(),
            "posterior": _by_row(self.posterior.to_frame()) if self.posterior else {},
            "estimation": self._estimation(),
            "cross_validation": _by_row(self.validation.to_frame()) if self.validation else {},
            "calibration": _by_row(self.validation.calibration) if self.validation else {},
            "goodness_of_fit": self.fit and {"p_value": self.fit.p_value, "replicates": len(self.fit.null_distances)},
            "posterior_predictive": self.predictive
            and {"p_value": self.predictive.p_value, "deviations": self.predictive.deviations.to_dict()},
            "mating": self.mating and self.mating.to_dict(),
            "test_mse": self.test_mse,
            "misfit_given_ancestry": self.misfit.to_dict(),
            "history": self.history.bands.to_dict("records") if self.history else [],
            "founding": _by_row(self.history.founding) if self.history else {},
            "derived": _by_row(self.history.derived) if self.history else {},
            "typical_history": self.history.typical if self.history else {},
            "painting": self.painting and self.painting.to_dict(),
            "dating": dating,
            **{name: dating and dating[name] for name in _DATING_FIELDS},
            "why_undated": self.cohort.why_undated or None,
            "people": _records(self.people.reset_index()),
            "data": self._data(),
            "observed": provenance.observed if provenance else {},
            "warnings": self.warnings,
            "seed": provenance.seed if provenance else self.settings.get("seed"),
            "like_methis": bool(provenance and provenance.like_methis),
            "settings": dict(sorted(self.settings.items())),
            "software": self.software,
            "folders": ["figures", "tables"],
            "repeat": self.repetition and self.repetition.to_dict(),
        }
        return json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n"

    def _data(self) -> dict[str, Any]:
        cohort, counts = self.cohort, self.cohort.counts
        return (self.table.origin.data if self.table else cohort.record()).model_dump() | {
            "samples": counts and len(counts.samples),
            "sites": counts and len(counts.positions),
            "centimorgans": counts and 100 * counts.map_length,
            "dropped": cohort.losses.summary().to_dict("records"),
            "checks": cohort.checks,
        }

    def _dating(self) -> dict[str, Any] | None:
        if (dating := self.dating) is None:
            return None
        choice = self.pulse_choice
        values = (
            _records(dating.to_frame()),
            dating.proportions.to_dict(),
            dating.contrast,
            dating.log_likelihood,
            len(dating.replicates),
            _records(choice.models) if choice else [],
            _records(choice.tests.reset_index()) if choice else [],
        )
        return dict(zip(_DATING_FIELDS, values, strict=True)) | {
            "method": dating.method,
            "flow": dict(dating.flows),
            "check": _records(dating.check.to_frame()) if dating.check else [],
            "decay": _records(dating.check.curves()) if dating.check else [],
        }

    def _choice(self) -> dict[str, Any] | None:
        if self.table is None:
            return None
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
            "truncation": self.table.truncation and self.table.truncation.model_dump(),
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
            "simulations": posterior.simulations,
            "truncation": self.truncation and self.truncation.model_dump(),
            "tolerance": posterior.tolerance,
            "accepted": len(posterior.samples),
            "statistics": posterior.statistics,
            "outside_simulations": posterior.outside,
        }

    def __repr__(self) -> str:
        if self.verdict == NOT_ADMIXED:
            return repr(self.cohort.inspection)
        misfit = "The model does not fit, so what follows is no finding."
        first = [f"{misfit} {self.diagnosis or 'See the warnings.'}"] * (self.verdict == MISFITS)
        if self.statements and self.history:  # the flexible model's own parameters say less than these
            estimates = [f"The flexible model:\n{self.headlines.to_string(float_format='%.4g')}", repr(self.statements)]
        else:
            estimates = [repr(part) for part in (self.choice, self.posterior, self.validation, self.fit) if part]
        checks = (self.predictive, self.pulse_choice or self.dating, self.dating and self.dating.check)
        mating = [repr(self.mating)] if self.mating else []
        return "\n\n".join([*first, *mating, *estimates, *(repr(part) for part in checks if part)])


def _by_row(frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return frame.astype(object).where(frame.abs() < float("inf"), None).to_dict("index")


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
