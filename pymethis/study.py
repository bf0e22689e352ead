"""A study file: the data, the scenarios and the settings of one analysis."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from pymethis.errors import PymethisError, suggest
from pymethis.evidence.cohort import Cohort, Evidence, as_cohort
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.sources.reservoir_reading import read_reservoir
from pymethis.evidence.inspection.inspection import FOREIGN
from pymethis.evidence.reads.count_reading import GENOTYPES, open_genotypes_of, read_for_dating, read_for_inspection
from pymethis.evidence.registry import KINDS
from pymethis.evidence.study_keys import Request
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.evidence.user_statistics import StatisticFunction
from pymethis.interpretation.flexible import flexible_scenario
from pymethis.io.files import PathLike, checksums_of, load_function, read_text, recording_inputs, require_file
from pymethis.io.genetic_map import read_genetic_map
from pymethis.model.catalog import SHARED_FIELDS, catalog
from pymethis.model.scenario import Scenario
from pymethis.painting.haplotype_reading import MOST_PAINTED, NotPhased, read_haplotypes
from pymethis.painting.painted import POOR, Painting
from pymethis.painting.painter import paint_haplotypes
from pymethis.painting.unphased import paint_counts
from pymethis.progress import say
from pymethis.settings import Settings
from pymethis.tables.given_history import read_history


@dataclass(frozen=True, repr=False)
class Study:
    """A study file, checked. docs/studies.md describes its keys.

    Attributes:
        path: The file.
        text: Its text.
        settings: Its keys, with their defaults.
        scenarios: Those of its catalog, and then its own. With none, it fits the flexible model.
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
        by_name = {scenario.name: scenario for scenario in self.scenarios_for()}
        if name is None and len(by_name) == 1:
            return by_name.popitem()[1]
        if name not in by_name:
            lack = "has several scenarios" if name is None else f"has no scenario {name!r}"
            raise PymethisError(f"{self.path} {lack}. {suggest(name or '', by_name)}")
        return by_name[name]

    def scenarios_for(self, cohort: Cohort | None = None) -> tuple[Scenario, ...]:
        """The study's scenarios; or if it has none, the flexible model, with priors that suit the `cohort`."""
        if self.scenarios:
            return self.scenarios
        shared = self.settings.model_dump(include=SHARED_FIELDS, exclude_none=True)
        try:
            return (flexible_scenario(cohort.all_sources if cohort else _sources(self.settings), shared, cohort),)
        except PymethisError as error:
            raise PymethisError(f"{self.path}: {str(error).rstrip('.')}.") from None

    def read_data(self) -> Evidence | Cohort:
        """Read, screen and subsample the data that are simulated: one kind of evidence, or a cohort of several."""
        cohort = self.read_cohort(dating=False)
        return cohort if len(cohort.parts) > 1 else cohort.parts[0]

    def read_cohort(self, *, dating: bool = True, workers: int | None = None) -> Cohort:
        """Read, screen and subsample all the data. With `dating`, that includes the allele counts to date pulses by.

        Phased genotypes with a map are painted with `workers` threads, and their tracts join the evidence.
        """
        data = self.settings.data
        request = replace(self._request(dating=dating), has_unsampled=bool(data.unsampled))
        read = self._read_kinds(request)
        if read[0].unsampled and not request.has_unsampled and _drops_foreign(read[0]):
            again = self._read_kinds(replace(request, has_unsampled=True))
            read = again if again[0].unsampled else read
        if not read[0].unsampled and (painting := self._painting_for(read, request, workers)):
            read = [replace(read[0], painting=painting), *read[1:], Cohort((painting.tract_data(),))]
        matched, key = as_cohort([part for cohort in read for part in cohort.parts]), read[0].parts[0].key
        first = getattr(matched, key).subsample(people=data.max_people, loci=data.max_loci, seed=self.settings.seed)
        parts = as_cohort([first if part.key == key else part for part in matched.parts]).parts
        return replace(read[0], parts=parts)

    def _read_kinds(self, request: Request) -> list[Cohort]:
        read = list[Cohort]()
        for kind in KINDS:
            if (own := getattr(self.settings.data, kind.key)) is not None:
                read.append(kind.read(own, replace(request, first=read[0].parts[0] if read else None)))
        return [self._with_unsampled(read[0]), *read[1:]]

    def _with_unsampled(self, cohort: Cohort) -> Cohort:
        """With any source that has no sample. Local ancestry would give it to the others, so pulses are not dated."""
        declared, first = self.settings.data.unsampled, cohort.parts[0]
        if declared and (self.settings.like_methis or not isinstance(first, Dataset)):
            raise PymethisError(f"{self.path}: `unsampled` needs genotypes, and MetHis has no such source. Remove it.")
        if declared is False or self.settings.like_methis or not isinstance(first, Dataset):
            return cohort
        if not (found := first.with_unsampled(declared)).unsampled:
            return cohort
        why = "A source has no sample, so its tracts would be taken for the others'."
        return replace(cohort, parts=(found,), counts=None, why_undated=why if cohort.counts else cohort.why_undated)

    def _painting_for(self, read: list[Cohort], request: Request, workers: int | None) -> Painting | None:
        """Paint the genotypes, or return None if that is unwanted, poor or impossible; [painting] insists on it."""
        parts, settings = {part.key: part for cohort in read for part in cohort.parts}, self.settings
        is_required, found = "painting" in settings.model_fields_set, read[0].inspection
        if settings.painting is None or TractData.key in parts or (settings.like_methis and not is_required):
            return None
        is_mapped = settings.data.map or settings.data.rate
        if not is_required and not (is_mapped and found and found.is_admixed and not found.outcrossing):
            return None
        try:
            painting = self._paint_by_copying(request, workers)
        except PymethisError as error:
            if is_required:
                raise PymethisError(
                    f"{self.path} has [painting], but its genotypes cannot be painted. {error}"
                ) from None
            say(f"The genotypes are not painted. {error}")
            return None
        assert painting.fit is not None
        if (miscalled := painting.fit.measured.miscalled) > POOR and not is_required:
            say(f"Tracts are not used, since painting would miscall {miscalled:.0%} of the ancestry.")
            return None
        return painting

    def _paint_by_copying(self, request: Request, workers: int | None) -> Painting:
        reader = open_genotypes_of(self._genotype_file("people are painted"), request, fewest=1, most=MOST_PAINTED)
        return paint_haplotypes(read_haplotypes(reader), seed=self.settings.seed, workers=workers)

    def read_painting(self, workers: int | None = None) -> Painting:
        """Paint the genotypes with `workers` threads: by copying if they are phased, and else from frequencies."""
        request = self._request(dating=True)
        try:
            return self._paint_by_copying(request, workers)
        except NotPhased as error:
            say(f"{error} Painting uses allele frequencies instead.")
            request = replace(request, data=request.data.model_copy(update={"assume_admixed": True}))
            counts = read_for_dating(self._genotype_file("people are painted"), request).counts
            assert counts is not None
            return paint_counts(counts, str(error), self.settings.seed, workers)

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
        return f"Study {self.path}: {', '.join(scenario.name for scenario in self.scenarios_for())}"


def _drops_foreign(cohort: Cohort) -> bool:
    return cohort.inspection is not None and bool((cohort.inspection.people["status"] == FOREIGN).any())


def as_study(study: Study | PathLike) -> Study:
    return study if isinstance(study, Study) else read_study(study)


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


def _sources(settings: Settings) -> tuple[str, ...]:
    """The names of the sampled sources, and then of any that is declared to have no sample."""
    sources, unsampled = tuple(settings.data.sources), settings.data.unsampled
    if len(sources) < 2:
        raise PymethisError(f"data.sources: an admixed population needs two sources or more, not {len(sources)}")
    if unsampled in sources:
        raise PymethisError(f"data.unsampled: {unsampled} is among the sources that have a sample; remove it there")
    return (*sources, unsampled) if isinstance(unsampled, str) else sources


def _scenarios(settings: Settings, folder: Path) -> tuple[Scenario, ...]:
    sources = _sources(settings)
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
