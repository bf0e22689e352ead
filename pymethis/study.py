"""A study file: the data, the scenarios and the settings of one analysis."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from pymethis.errors import PymethisError, suggest
from pymethis.evidence.cohort import Cohort, Evidence, as_cohort
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.sources.reservoir_reading import read_reservoir
from pymethis.evidence.reads.count_reading import GENOTYPES, read_for_dating, read_for_inspection
from pymethis.evidence.registry import KINDS
from pymethis.evidence.study_keys import Request
from pymethis.evidence.user_statistics import StatisticFunction
from pymethis.io.files import PathLike, checksums_of, load_function, read_text, recording_inputs, require_file
from pymethis.io.genetic_map import read_genetic_map
from pymethis.model.catalog import SHARED_FIELDS, catalog
from pymethis.model.scenario import Scenario
from pymethis.settings import Settings
from pymethis.tables.given_history import read_history


@dataclass(frozen=True, repr=False)
class Study:
    """A study file, checked. docs/studies.md describes its keys.

    Attributes:
        path: The file.
        text: Its text.
        settings: Its keys, with their defaults.
        scenarios: Those of its catalog, and then its own.
        checksums: The SHA-256 of the file, and of each table of a history that it names.
    """

    path: Path
    text: str
    settings: Settings
    scenarios: tuple[Scenario, ...]
    checksums: dict[Path, str]

    @property
    def folder(self) -> Path:
        """The folder that its paths are relative to."""
        return self.path.parent

    def scenario(self, name: str | None = None) -> Scenario:
        """One scenario by its name, which a study with only one does not need."""
        by_name = {scenario.name: scenario for scenario in self.scenarios}
        if name is None and len(by_name) == 1:
            return self.scenarios[0]
        if name not in by_name:
            lack = "has several scenarios" if name is None else f"has no scenario {name!r}"
            raise PymethisError(f"{self.path} {lack}. {suggest(name or '', by_name)}")
        return by_name[name]

    def read_data(self) -> Evidence | Cohort:
        """Read, screen and subsample the data that are simulated: one kind of evidence, or a cohort of several."""
        cohort = self.read_cohort(dating=False)
        return cohort if len(cohort.parts) > 1 else cohort.parts[0]

    def read_cohort(self, *, dating: bool = True) -> Cohort:
        """Read, screen and subsample all the data. With `dating`, that includes the allele counts to date pulses by."""
        data, request, read = self.settings.data, self._request(dating=dating), list[Cohort]()
        for kind in KINDS:
            if (own := getattr(data, kind.key)) is not None:
                read.append(kind.read(own, replace(request, first=read[0].parts[0] if read else None)))
        matched, key = as_cohort([part for cohort in read for part in cohort.parts]), read[0].parts[0].key
        first = getattr(matched, key).subsample(people=data.max_people, loci=data.max_loci, seed=self.settings.seed)
        parts = as_cohort([first if part.key == key else part for part in matched.parts]).parts
        return replace(read[0], parts=parts)

    def read_counts(self) -> Cohort:
        """Read and screen only the allele counts to date pulses by."""
        return read_for_dating(self._genotype_file("pulses are dated"), self._request(dating=True))

    def read_inspection(self) -> Cohort:
        """Take only the first look at the genotypes."""
        return read_for_inspection(self._genotype_file("people are inspected"), self._request(dating=True))

    def _genotype_file(self, purpose: str) -> str:
        if (file := getattr(self.settings.data, GENOTYPES.key)) is None:
            raise PymethisError(f"{self.path}: {purpose} from genotypes. Add `genotypes` to [data].")
        return str(file)

    def read_statistics(self) -> tuple[StatisticFunction, ...]:
        """The user's own statistics, from running the Python files that the study names."""
        return tuple(load_function(reference, self.folder) for reference in self.settings.statistics)

    def _request(self, *, dating: bool) -> Request:
        settings, data = self.settings, self.settings.data
        genetic_map = read_genetic_map(list(map(self.locate, data.map)), unit=data.map_unit) if data.map else None
        wanted = settings.dating if dating else None
        return Request(
            data,
            wanted,
            self.folder,
            settings.seed,
            settings.like_methis,
            genetic_map,
            "dating" not in settings.model_fields_set,
        )

    def read_reservoir(self) -> Reservoir | None:
        """The sources, if the study does not take them from its data."""
        if (wanted := self.settings.reservoir) is None:
            return None
        sources = wanted.sources or list(self.settings.data.sources)
        return read_reservoir(self.locate(wanted.file), sources=sources, motif=wanted.motif)

    def locate(self, file: str) -> Path:
        """The path of a file that the study names."""
        return self.folder / Path(file).expanduser()

    def __repr__(self) -> str:
        return f"Study {self.path}: {', '.join(scenario.name for scenario in self.scenarios)}"


def as_study(study: Study | PathLike) -> Study:
    """A study that has scenarios to simulate."""
    study = study if isinstance(study, Study) else read_study(study)
    if not study.scenarios:
        raise PymethisError(
            f'{study.path}: there are no scenarios; add catalog = "fortes-lima-2021" or a [scenarios.NAME] table.'
        )
    return study


def read_study(path: PathLike) -> Study:
    """Read and check a study file. Its data are not read until they are needed.

    Args:
        path: The TOML file, whose keys docs/studies.md describes.

    Example:
        >>> len(pm.read_study("acb/study.toml").scenarios)
        9
    """
    path = require_file(path, "study file")
    text = read_text(path)
    try:
        settings = Settings(**tomllib.loads(text))
        with recording_inputs() as histories:
            scenarios = _scenarios(settings, path.parent)
        return Study(path, text, settings, scenarios, checksums_of([path, *histories]))
    except tomllib.TOMLDecodeError as error:
        raise PymethisError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in admixed = "ACB", and paths need '
            "forward slashes."
        ) from None
    except PymethisError as error:
        raise PymethisError(f"{path}: {str(error).rstrip('.')}.") from None


def _scenarios(settings: Settings, folder: Path) -> tuple[Scenario, ...]:
    sources = tuple(settings.data.sources)
    if len(sources) < 2:
        raise PymethisError(f"data.sources: an admixed population needs two sources or more, not {len(sources)}")
    shared = settings.model_dump(include=SHARED_FIELDS, exclude_none=True)
    scenarios = list(catalog(settings.catalog, sources=sources, **shared)) if settings.catalog else []
    for name, fields in settings.scenarios.items():
        try:
            if "table" not in fields:
                scenarios.append(Scenario(**{"sources": sources} | shared | fields | {"name": name}))
            elif others := sorted(fields.keys() - {"table", "mutation"}):
                raise PymethisError(f"`table` gives the whole history, so remove {others[0]}")
            else:
                table, mutation = folder / Path(str(fields["table"])).expanduser(), (shared | fields).get("mutation")
                scenarios.append(read_history(table, name=name, sources=sources, mutation=mutation))
        except PymethisError as error:
            raise PymethisError(f"in [scenarios.{name}], {error}") from None
    return tuple(scenarios)
